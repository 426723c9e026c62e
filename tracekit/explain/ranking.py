"""The risk that each run without an outcome failed: from the shipped weights, adjusted by the store's outcomes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tracekit.core.jsontext import loads
from tracekit.explain import logistic, pieces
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
# These signs say that a run has a trait of some kinds. The trait is named in their place.
_NAMED = {"finding": ["finding"], "bad-exit": ["exit"], "differs": list(OF_WRITES)}
_COLUMNS = {name: at for at, name in enumerate(SIGNS, 1)}


@functools.cache
def shipped() -> dict[str, Any]:
    return dict(loads(WEIGHTS_FILE.read_bytes()))


class Model:
    """The columns are: the base rate, the signs, each agent's base rate and signs, and then the traits."""

    def __init__(self, evidence: Evidence, signs: pl.DataFrame) -> None:
        runs = evidence.runs
        self.is_known = runs["success"].is_not_null().to_numpy()
        self.failed = (~runs["success"]).fill_null(False).to_numpy()
        self.agents = runs["agent"].rank("dense").to_numpy().astype(np.int32) - 1
        self._evidence, self._signs, self.size = evidence, signs, 1 + len(SIGNS)
        self.first_trait = self.size * (2 + int(self.agents.max()))
        self._traits = evidence.traits.filter(~is_peers)["trait"]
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

    def rank(self, unlike_peers: pl.Series, words: Callable[[int], str]) -> Iterator[pl.DataFrame]:
        """The runs without an outcome, riskiest first and a slice at a time: row, risk and signs.

        `unlike_peers` is a mask of the runs, and `words` describes a trait.
        """
        self._signs = self._signs.with_columns(unlike_peers.alias("unlike-peers"))
        by_traits, raising = self._by_traits()
        numbers = raising["trait"].unique().sort()
        phrases = pl.Series([words(number) for number in numbers], dtype=pl.String)
        raising = raising.with_columns(trait=numbers.search_sorted(raising["trait"]))
        size = max(pieces.SIZE // 3, 1)  # Each run has a number for every sign.
        runs = pl.DataFrame({"row": np.flatnonzero(~self.is_known)}, {"row": pl.UInt32})
        by_signs = [self._by_sign(each["row"].to_numpy())[1].sum(axis=1) for each in runs.iter_slices(size)]
        risks = logistic.probability(np.concatenate(by_signs) + by_traits[~self.is_known]).round(6)
        runs = runs.with_columns(risk=risks)[self._evidence.runs["run_id"].gather(runs["row"]).arg_sort()]
        for each in runs.sort("risk", descending=True, maintain_order=True).iter_slices(size):
            own = raising.filter(pl.col("row").is_in(each["row"].implode()))
            named = own.select("row", "push", signs=phrases.gather(own["trait"]))
            ordered = pl.concat([self._raising_signs(each["row"].to_numpy()), named]).sort(
                "push", "signs", descending=[True, False]
            )
            most = ordered.group_by("row").agg(pl.col("signs").unique(maintain_order=True).head(_SIGNS_SHOWN))
            yield each.join(most, on="row", how="left", maintain_order="left")

    def _general(self, rows: Any) -> Floats:
        """These runs' base rate and signs."""
        return np.column_stack([np.ones(len(rows)), self._signs[rows].cast(pl.Float64).to_numpy()])

    @functools.cached_property
    def _of_agents(self) -> Floats:
        """Each agent's weights for the base rate and the signs."""
        return self.weights[self.size : self.first_trait].reshape(-1, self.size) + self.weights[: self.size]

    def _by_sign(self, rows: Any) -> tuple[Floats, Floats]:
        """These runs' signs, and what each adds to the log-odds."""
        general = self._general(rows)
        return general, general * self._of_agents[self.agents[rows]]

    def _by_traits(self) -> tuple[Floats, pl.DataFrame]:
        """What its traits add to each run's log-odds, and those that raise it clearly: row, trait, push."""
        weights, kinds = self.weights[self.first_trait :], self._evidence.traits["kind"]
        covered = {name: kinds.is_in(own).to_numpy() for name, own in _NAMED.items()}
        values = {name: self._signs[name].to_numpy() for name in _NAMED}
        matters = (weights != 0) | np.logical_or.reduce(list(covered.values()))
        total, raising = np.zeros(len(self.agents)), []
        for shown in self._evidence.showing(self._traits.filter(matters[self._traits.to_numpy()])):
            shown = shown.filter(~self.is_known[shown["row"].to_numpy()])
            rows, traits = shown["row"].to_numpy(), shown["trait"].to_numpy()
            push = weights[traits]
            np.add.at(total, rows, push)
            for name, is_covered in covered.items():
                push += (
                    is_covered[traits]
                    * values[name][rows]
                    * self._of_agents[self.agents[rows], _COLUMNS[name]]
                )
            raising.append(shown.with_columns(push=push.round(6)).filter(push >= _LEAST_PUSH))
        return total, pl.concat(raising)

    def _raising_signs(self, rows: Any) -> pl.DataFrame:
        """The signs that clearly raise these runs' risks: row, push, signs."""
        general, by_sign = self._by_sign(rows)
        by_sign[:, [0, *(_COLUMNS[name] for name in _NAMED)]] = 0
        at, columns = np.nonzero(by_sign >= _LEAST_PUSH)
        phrases = pl.Series([text for sign in SIGNS.values() for text in (sign.high, sign.low)])
        signs = phrases.gather(2 * (columns - 1) + (general[at, columns] < 0))
        return pl.DataFrame({"row": rows[at], "push": by_sign[at, columns].round(6), "signs": signs})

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
        places = np.flatnonzero(chosen)
        general = self._general(places)
        rows, columns = np.nonzero(general)
        values = general[rows, columns]
        shown = pl.concat(
            each.filter(chosen[each["row"].to_numpy()]) for each in self._evidence.showing(self._traits)
        )
        shown = shown.with_columns(row=np.searchsorted(places, shown["row"].to_numpy())).sort("trait", "row")
        units = self._evidence.runs["unit"].gather(places).gather(shown["row"])
        traits = shown.with_columns(units).filter(pl.col("unit").n_unique().over("trait") >= _FEWEST_UNITS)
        every = np.concatenate(
            [
                columns,
                columns + self.size * (1 + self.agents[places][rows]),
                traits["trait"].to_numpy() + self.first_trait,
            ]
        )
        is_used = np.bincount(every) > 0
        features = Features(
            np.concatenate([rows, rows, traits["row"].to_numpy()]),
            (np.cumsum(is_used) - 1)[every],
            np.concatenate([values, values, np.ones(traits.height)]),
            len(places),
            int(is_used.sum()),
        )
        return features, np.flatnonzero(is_used)
