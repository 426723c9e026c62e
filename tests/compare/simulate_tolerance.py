"""How often does a gate with a tolerance of 10% fail? Seeded simulations with a known truth.

python tests/compare/simulate_tolerance.py [DRAWS]
"""

import random
import sys
from collections import Counter
from types import SimpleNamespace

import polars as pl

from tracekit.compare import gates, measures

GATE = gates.Gate("cost", 10)
# Tasks, trials, the log-normal sigma of a trial, and how many times more three of the variant's tasks cost.
CASES = [(30, 3, 0.5, 1), (30, 3, 1, 1), (30, 1, 0.5, 1), (10, 3, 0.5, 1), (10, 1, 0.5, 1), (10, 1, 1, 1)]
CASES += [(30, 3, 0.5, 100), (30, 1, 0.5, 100)]


def draw(chance, tasks, trials, sigma, factor):
    """The gate's status, and whether the test across tasks would have tripped it alone."""
    sizes = [chance.lognormvariate(0, 0.7) for _ in range(tasks)]

    def side(factor):
        rows = [
            (task, task, size * chance.lognormvariate(0, sigma) * (factor if task < 3 else 1))
            for task, size in enumerate(sizes)
            for _ in range(trials)
        ]
        return SimpleNamespace(runs=pl.DataFrame(rows, ["task_id", "unit", "cost"], orient="row"))

    match = measures.Match(side(1), side(factor), True)
    found = measures.difference(match, "cost")
    if found.difference <= GATE.tolerance / 100 * found.baseline:
        return "passed", False
    if found.is_shown:
        return "tripped", True
    return gates.over_tolerance(GATE, found, measures.over_trials(match, "cost")), False


def shares(case, draws):
    chance, counts = random.Random(str(case)), Counter()
    for _ in range(draws):
        status, across_tasks = draw(chance, *case)
        counts.update({status: 1, "across tasks": across_tasks})
    return {name: counts[name] / draws for name in ("tripped", "not checked", "across tasks")}


if __name__ == "__main__":
    for case in CASES:
        found = shares(case, int(sys.argv[1]) if sys.argv[1:] else 1000)
        print(case, ", ".join(f"{name} {share:.1%}" for name, share in found.items()), flush=True)
