"""Apply the checks of single runs to the runs that have not had them, and keep the outcomes."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import polars as pl

from tracekit.checks import keeping, outcomes, rounds
from tracekit.checks.registry import Check
from tracekit.checks.rounds import Checked, Round
from tracekit.core.progress import Progress
from tracekit.store.database import Database
from tracekit.store.refresh import FROZEN

SHARED_FROM = 30_000  # steps. Fewer are checked before another process has started.
_MOST_STEPS = 100_000  # in a round
_ROUNDS_PER_WORKER = 3
_STEPS = pl.col("turns").fill_null(0) + pl.col("tool_calls") + 1


class Checking:
    """Other processes begin at once. This one joins them when it asks for the `result`."""

    def __init__(self, database: Database, runs: pl.DataFrame, checks: list[Check]) -> None:
        self._database = database
        self._keys = {check.id: outcomes.key_of(check, database.settings) for check in checks}
        with database.reading() as connection:
            self._stored, marks = keeping.stored(connection, runs, list(self._keys))
        due = list(self._due(runs, marks))
        steps = sum(each.runs.select(_STEPS.sum()).item() for each in due)
        is_shared = (
            database.workers.count > 1 and steps >= SHARED_FROM and all(each.is_importable for each in checks)
        )
        size = (
            min(steps // (database.workers.count * _ROUNDS_PER_WORKER) + 1, _MOST_STEPS)
            if is_shared
            else _MOST_STEPS
        )
        self._rounds = [part for each in due for part in _cut(each, size)]
        work = functools.partial(rounds.check, database=database)
        self._answers = database.workers.map(work, self._rounds) if is_shared else map(work, self._rounds)

    def _due(self, runs: pl.DataFrame, marks: pl.DataFrame) -> Iterator[Round]:
        # Whether a source records tools is learnt from its other runs too, so it is part of the mark.
        runs = runs.join(marks, on="run_id", how="left", maintain_order="left").with_columns(
            pl.col("check_keys").fill_null(""),
            prefix=pl.when("records_tools").then(pl.lit("tools")).otherwise(pl.lit("no-tools")),
        )
        groups = runs.sort("batch", maintain_order=True).group_by("check_keys", "prefix", maintain_order=True)
        for (mark, prefix), group in groups:
            kept = mark.split()[1:] if mark.split()[:1] == [prefix] else []
            ids = [id for id, key in self._keys.items() if key not in kept]
            if ids and mark != FROZEN:
                yield Round(group.drop("check_keys", "prefix"), ids, prefix, kept)

    def result(self, progress: Progress) -> Checked:
        keeper, found, old = keeping.Keeper(self._database, self._keys), [], self._stored
        done, total = 0, sum(each.runs.height for each in self._rounds)
        for each, new in zip(self._rounds, self._answers, strict=True):
            keeper.add(each, new)
            is_kept = ~(
                pl.col("run_id").is_in(each.runs["run_id"].implode()) & pl.col("check").is_in(each.ids)
            )
            old = Checked(old.findings.filter(is_kept), old.notes.filter(is_kept))
            found.append(new)
            progress("Checking runs", done := done + each.runs.height, total)
        keeper.save()
        return Checked.joined([old, *found])


def _cut(whole: Round, steps: int) -> Iterator[Round]:
    numbered = whole.runs.with_columns(round=_STEPS.cum_sum() // steps)
    for runs in numbered.partition_by("round", include_key=False):
        yield Round(runs, whole.ids, whole.prefix, whole.kept)
