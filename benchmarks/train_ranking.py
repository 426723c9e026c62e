"""Train the weights that rank runs in a store with no outcomes, and measure them on corpora held out in turn.

    python -m benchmarks.train_ranking FOLDER

FOLDER holds chat logs with outcomes, one corpus in each *.jsonl.gz. docs/accuracy.md credits those used.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tracekit
from tracekit.diagnosis import runner
from tracekit.diagnosis.loading import select_runs
from tracekit.explain import evidence, loading, logistic, ranking, signs
from tracekit.store.selection import Selection

# The other signs point different ways for different agents, so only a store's own outcomes can weigh them.
GENERAL = (
    "finding",
    "bad-exit",
    "no-tool",
    "turns",
    "last-reply",
    "rare-tools",
    "found-nothing",
    "several-writes",
)
RUNS_EACH = 250  # Each corpus counts as this many runs, so that the largest does not decide.
PENALTY = 3.0


class Corpus(NamedTuple):
    agents: frozenset[str]
    signs: np.ndarray
    failed: np.ndarray


def read(path: Path) -> Corpus:
    with tempfile.TemporaryDirectory() as folder:
        store = tracekit.open(Path(folder, "runs.duckdb"))
        store.ingest(path)
        database = store._database
        with database.reading() as connection:
            runs = select_runs(connection, Selection()).drop_nulls("success")
        data = loading.load(database, runs, runner.findings_about(database, runs))
        measured = signs.measure(database, data, evidence.gather(data))
    return Corpus(
        frozenset(runs["agent"]), measured.select(GENERAL).cast(float).to_numpy(), ~runs["success"].to_numpy()
    )


def train(corpora: list[Corpus]) -> tuple[float, np.ndarray]:
    """Each corpus has a base rate of its own, so that no sign is rewarded for telling corpora apart."""
    sizes = [len(corpus.failed) for corpus in corpora]
    matrix = np.hstack(
        [np.vstack([corpus.signs for corpus in corpora]), np.repeat(np.eye(len(corpora)), sizes, axis=0)]
    )
    rows, columns = np.nonzero(matrix)
    features = logistic.Features(rows, columns, matrix[rows, columns], *matrix.shape)
    failed, start = np.concatenate([corpus.failed for corpus in corpora]) * 1.0, np.zeros(features.width)
    weights = logistic.fit(features, failed, RUNS_EACH / np.repeat(sizes, sizes), start, start + PENALTY)
    return float(weights[len(GENERAL) :].mean()), weights[: len(GENERAL)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    corpora = {path.name: read(path) for path in sorted(parser.parse_args().folder.glob("*.jsonl.gz"))}
    scores = []
    for name, corpus in corpora.items():
        # Two corpora of one agent are held out together.
        _, weights = train([other for other in corpora.values() if other.agents.isdisjoint(corpus.agents)])
        scores.append(logistic.auc(corpus.signs @ weights, corpus.failed))
        print(f"{name}: AUC {scores[-1]:.2f} when held out")
    base, weights = train(list(corpora.values()))
    named = dict(zip(GENERAL, weights.round(3).tolist(), strict=True))
    # Not learned: a difference from the expected calls counts as much as a finding, and one from other runs half.
    named |= {"differs": named["finding"], "unlike-peers": round(named["finding"] / 2, 3)}
    shipped = {"auc": round(float(np.mean(scores)), 2), "base": round(base, 3), "weights": named}
    ranking.WEIGHTS_FILE.write_text(json.dumps(shipped, indent=2) + "\n")
    print(shipped)


if __name__ == "__main__":
    main()
