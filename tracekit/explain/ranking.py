"""The risk that each run without an outcome failed: from the shipped weights, adjusted by the store's outcomes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tracekit.core.jsontext import loads
from tracekit.explain import logistic
from tracekit.explain.evidence import Evidence
from tracekit.explain.expectations import OF_WRITES, is_peers
from tracekit.explain.loading import FOLDS
from tracekit.explain.logistic import Features, Floats
from tracekit.explain.result import Ranking
from tracekit.explain.signs import SIGNS

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
_LEARNS_FROM, _MEASURES_FROM = 3, 10  # failed runs, and as many successful ones
_MOST_OF_EACH = 1500  # More outcomes than this are sampled: they would add time, but no accuracy.
_FEWEST_UNITS = 3  # tasks or conversations with a trait, for it to get a weight
# How strongly each kind of weight is held to its starting value.
_BASE_RATE, _AGENT, _SIGN, _AGENT_SIGN, _TRAIT = 0.05, 0.5, 10.0, 20.0, 12.0
_SIGNS_SHOWN, _LEAST_PUSH = 3, 0.1


@functools.cache
def shipped() -> dict[str, Any]:
    return dict(loads(WEIGHTS_FILE.read_bytes()))


class Model:
    """The columns are: the base rate, the signs, each agent's base rate and signs, and then the traits."""

    def __init__(self, evidence: Evidence, signs: pl.DataFrame) -> None:
        runs = evidence.runs
        self.is_known = runs["success"].is_not_null().to_numpy()
        self.failed = (~runs["success"]).fill_null(False).to_numpy()
        self.agents = runs["agent"].rank("dense").to_numpy().astype(np.int64) - 1
        self.general = np.column_stack([np.ones(runs.height), signs.to_numpy()])
        self.size = self.general.shape[1]
        self.first_trait = self.size * (2 + int(self.agents.max()))
        peers = evidence.traits.filter(is_peers)["trait"].implode()
        self.shown = evidence.shown.select("row", "trait", "kind").filter(~pl.col("trait").is_in(peers))
        self.trait_rows, self.traits = (
            self.shown[name].to_numpy().astype(np.int64) for name in ("row", "trait")
        )
        self._units = runs.select("row", "unit")
        self.start = np.zeros(self.first_trait + evidence.traits.height)
        self.start[: self.size] = [shipped()["base"], *(shipped()["weights"].get(name, 0) for name in SIGNS)]
        self._penalty = np.concatenate(
            [
                [_BASE_RATE, *[_SIGN] * len(SIGNS)],
                np.tile([_AGENT, *[_AGENT_SIGN] * len(SIGNS)], self.first_trait // self.size - 1),
                np.full(evidence.traits.height, _TRAIT),
            ]
        )

        failures = int(self.failed.sum())
        outcomes = int(self.is_known.sum())
        fewest = min(failures, outcomes - failures)
        self.weights, self.ranking = self.start, Ranking(model="shipped", outcomes=0, auc=shipped()["auc"])
        if fewest >= _LEARNS_FROM:
            self.weights, quality = self._learn(runs["fold"].to_numpy() if fewest >= _MEASURES_FROM else None)
            self.ranking = Ranking(model="learned", outcomes=outcomes, auc=quality)

    def rank(self, unlike_peers: pl.Series, words: Callable[[int], str]) -> pl.DataFrame:
        """The runs without an outcome: row, risk and signs. `words` describes a trait."""
        self.general[unlike_peers.to_numpy(), 1 + list(SIGNS).index("unlike-peers")] = 1
        own = self.weights[self.size : self.first_trait].reshape(-1, self.size) + self.weights[: self.size]
        by_sign, by_trait = self.general * own[self.agents], self.weights[self.first_trait + self.traits]
        log_odds = by_sign.sum(axis=1) + np.bincount(self.trait_rows, by_trait, len(by_sign))
        risks = pl.DataFrame({"risk": logistic.probability(log_odds).round(6)}).with_row_index("row")
        return risks.filter(~self.is_known).join(
            _signs_behind(self, by_sign, by_trait, words), on="row", how="left"
        )

    def _sample(self) -> tuple[Any, float]:
        """The runs to learn from, and the log-odds that correct for sampling the two outcomes unevenly."""
        chosen, shares = np.zeros_like(self.is_known), []
        for outcome in (self.failed, self.is_known & ~self.failed):
            rows = np.random.default_rng(0).permutation(np.flatnonzero(outcome))
            chosen[rows[:_MOST_OF_EACH]] = True
            shares.append(min(_MOST_OF_EACH / len(rows), 1))
        return chosen, float(np.log(shares[1] / shares[0]))

    def _learn(self, folds: Any | None) -> tuple[Floats, float | None]:
        """The weights, and with `folds` their mean AUC on each fold when it is held out."""
        chosen, correction = self._sample()
        features, used = self._features(chosen)
        failed = self.failed[chosen]

        def fit(counts: Floats) -> Floats:
            return logistic.fit(features, failed * 1.0, counts, self.start[used], self._penalty[used])

        held_out = [] if folds is None else [folds[chosen] == fold for fold in range(FOLDS)]
        scores = [
            logistic.auc(features.times(fit(~tested * 1.0))[tested], failed[tested])
            for tested in held_out
            if len(set(failed[tested])) == 2 and not tested.all()
        ]
        weights = self.start.copy()
        weights[used] = fit(np.ones(features.height))
        weights[0] += correction
        return weights, round(sum(scores) / len(scores), 3) if scores else None

    def _features(self, chosen: Any) -> tuple[Features, Any]:
        """The chosen runs' features, and which of the model's columns they use."""
        rows, columns = np.nonzero(self.general * chosen[:, None])
        values = self.general[rows, columns]
        traits = (
            self.shown.select("row", "trait")
            .filter(chosen[self.trait_rows])
            .join(self._units, on="row", maintain_order="left")
            .filter(pl.col("unit").n_unique().over("trait") >= _FEWEST_UNITS)
        )
        every = np.concatenate(
            [
                columns,
                columns + self.size * (1 + self.agents[rows]),
                traits["trait"].to_numpy() + self.first_trait,
            ]
        )
        is_used = np.bincount(every) > 0
        features = Features(
            (np.cumsum(chosen) - 1)[np.concatenate([rows, rows, traits["row"].to_numpy()])],
            (np.cumsum(is_used) - 1)[every],
            np.concatenate([values, values, np.ones(traits.height)]),
            int(chosen.sum()),
            int(is_used.sum()),
        )
        return features, np.flatnonzero(is_used)


def _signs_behind(
    model: Model, by_sign: Floats, by_trait: Floats, words: Callable[[int], str]
) -> pl.DataFrame:
    """What raised each run's risk the most. A finding or a difference is named, not only said to exist."""
    kinds = model.shown["kind"]
    named: dict[str, Sequence[str]] = {
        "finding": ["finding"],
        "bad-exit": ["exit"],
        "differs": OF_WRITES,
    }
    for name, covered in named.items():
        column = 1 + list(SIGNS).index(name)
        by_trait = by_trait + kinds.is_in(covered).to_numpy() * by_sign[model.trait_rows, column]
        by_sign[:, column] = 0
    by_sign[:, 0] = 0
    rows, columns = np.nonzero((by_sign >= _LEAST_PUSH) & ~model.is_known[:, None])
    raising = (by_trait >= _LEAST_PUSH) & ~model.is_known[model.trait_rows]
    phrases = pl.Series([text for sign in SIGNS.values() for text in (sign.high, sign.low)])
    traits = pl.Series(model.traits[raising])
    described = traits.replace_strict({each: words(each) for each in traits.unique()}, return_dtype=pl.String)
    pushes = pl.DataFrame(
        {
            "row": pl.Series(np.concatenate([rows, model.trait_rows[raising]]), dtype=pl.UInt32),
            "push": np.concatenate([by_sign[rows, columns], by_trait[raising]]).round(6),
            "signs": pl.concat(
                [
                    phrases.gather(2 * (columns - 1) + (model.general[rows, columns] < 0)),
                    described.cast(pl.String),
                ]
            ),
        }
    )
    ordered = pushes.sort("push", "signs", descending=[True, False])
    return ordered.group_by("row").agg(pl.col("signs").unique(maintain_order=True).head(_SIGNS_SHOWN))
