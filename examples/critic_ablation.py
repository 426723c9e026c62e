"""Does the critic earn its place? Record an agent with and without one, then compare.

    python examples/critic_ablation.py

The model is scripted, so this needs no key. The runs go to a new store, critic.duckdb.
"""

import random
import sys
from pathlib import Path

import tracekit

STORE = Path("critic.duckdb")
TASKS, TRIALS = 40, 4


class ScriptedModel:
    """Adds two numbers. It slips now and then, and mostly forgets a carry unless it is told of it."""

    def __init__(self) -> None:
        self.chance = random.Random(1)

    def solve(self, a: int, b: int, hint: str) -> str:
        forgets = a % 10 + b % 10 > 9 and not hint and self.chance.random() < 0.95
        slips = self.chance.random() < 0.05
        return str(a + b - 10 * forgets + slips)

    def review(self, a: int, b: int, answer: str) -> str:
        notices = int(answer) != a + b and self.chance.random() < 0.9
        return "Wrong: check the carry." if notices else "Approved."


def record_reply(prompt: str, reply: str, tokens: int) -> str:
    with tracekit.turn(model="gpt-4o-mini", messages=[{"role": "user", "content": prompt}]) as turn:
        turn.record(reply, finish_reason="stop")
        turn.usage(input_tokens=tokens, output_tokens=10)
    return reply


def attempt(model: ScriptedModel, a: int, b: int, variant: str) -> None:
    question = f"What is {a} + {b}?"
    with tracekit.run("solver", task_id=f"{a}+{b}", variant=variant, input=question, db=STORE) as run:
        answer = record_reply(question, model.solve(a, b, ""), 300)
        if variant == "with-critic":
            request = f"Is {a} + {b} = {answer}?"
            with tracekit.run("critic", input=request):
                review = record_reply(request, model.review(a, b, answer), 100)
            if review != "Approved.":
                answer = record_reply(f"{question} {review}", model.solve(a, b, review), 320)
        run.output = answer
        run.outcome(success=int(answer) == a + b)


def main() -> None:
    if STORE.exists():
        sys.exit(f"{STORE} exists already. Delete it, or its runs would count as further trials.")
    model, numbers = ScriptedModel(), random.Random(0)
    for a, b in zip(
        numbers.sample(range(10, 100), TASKS), numbers.sample(range(10, 100), TASKS), strict=True
    ):
        for variant in ("without-critic", "with-critic") * TRIALS:
            attempt(model, a, b, variant)

    with tracekit.open(STORE) as store:
        (pair,) = store.compare("without-critic", "with-critic").comparisons
    print(pair.summary)
    print(f"At equal budget: {pair.equal_budget.verdict}, as {pair.equal_budget.why}.")
    if pair.role:
        print(f"The role {pair.role.name}: {pair.role.verdict}. It fixed {len(pair.role.rescued)} tasks.")
    print(f"For the whole report: tracekit compare without-critic with-critic --db {STORE}")


if __name__ == "__main__":
    main()
