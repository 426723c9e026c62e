"""One pass over a selection of runs, which serves the diagnosis, the reasons and the lists of runs."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl

from tracekit.checks import registry
from tracekit.checks.pieces import Piece
from tracekit.core.jsontext import as_dict, as_text
from tracekit.core.progress import no_progress
from tracekit.diagnosis import runner as checking
from tracekit.diagnosis.result import Analysis as Checked
from tracekit.diagnosis.result import Diagnosis, Problem
from tracekit.explain import evidence, loading, wording
from tracekit.explain import runner as explaining
from tracekit.explain.result import Why
from tracekit.explain.traits import KEY, Trait
from tracekit.explain.wording import Quoting
from tracekit.store import labels
from tracekit.store.database import Database
from tracekit.store.selection import Selection


@dataclass(frozen=True)
class Sighting:
    """Where one run shows a reason for failure or a finding."""

    id: str  # of the reason or the check
    run_id: str
    step: int | None
    text: str


@dataclass(frozen=True)
class Analysis:
    diagnosis: Diagnosis
    problems: list[Problem]
    why: Why
    run_ids: pl.Series
    flagged: pl.DataFrame  # check, run_id, step, message; also the runs behind findings about many
    _shown: pl.DataFrame  # id, run_id, step, seen, expected, and the columns of `Trait`
    _quoting: Quoting

    def has_reason(self, id: str) -> bool:
        return id in self.why._traits

    def reasons_in(self, run_ids: list[str], ids: list[str]) -> Iterator[Sighting]:
        """The first place in each run that shows each of these reasons."""
        rows = self._shown.filter(pl.col("run_id").is_in(run_ids), pl.col("id").is_in(ids))
        first = rows.sort("step", nulls_last=True).unique(["id", "run_id"], keep="first", maintain_order=True)
        for row in first.iter_rows(named=True):
            trait = Trait(*(row[name] for name in KEY))
            text = wording.example(trait, row["step"], row["seen"], row["expected"], self._quoting)
            yield Sighting(row["id"], row["run_id"], row["step"], text or "")

    def findings_in(self, run_ids: list[str], check: str) -> Iterator[Sighting]:
        """The worst finding of a check in each run."""
        rows = self.flagged.filter(pl.col("run_id").is_in(run_ids), check=check)
        return (Sighting(*row) for row in rows.unique("run_id", keep="first", maintain_order=True).rows())


def analyse(database: Database, selection: Selection, check_ids: list[str], quoting: Quoting) -> Analysis:
    checked = checking.analyse(database, selection, check_ids, no_progress)
    findings = checked.diagnosis.findings
    data = loading.load(database, checked.runs, findings)
    gathered = evidence.gather(data)
    why = explaining.of(gathered, quoting, (database, data))
    pairs = [(id, number) for id, numbers in why._traits.items() for number in numbers]
    named = pl.DataFrame(pairs, {"id": pl.String, "trait": pl.UInt32}, orient="row")
    shown = (
        named.join(gathered.sightings(pl.concat(gathered.showing(named["trait"].unique()))), on="trait")
        .join(gathered.traits.select("trait", *KEY), on="trait")
        .join(gathered.runs.select("row", "run_id"), on="row")
    )
    own = findings.drop_nulls("run_id").select("check", "run_id", pl.col("steps").list.first(), "message")
    about_many = findings.filter(pl.col("run_id").is_null()).iter_rows(named=True)
    flagged = [own, *(_runs_behind(checked, finding) for finding in about_many)]
    return Analysis(
        checked.diagnosis,
        checked.diagnosis.problems(),
        why,
        checked.runs["run_id"],
        pl.concat(flagged, how="vertical_relaxed").drop_nulls("run_id"),
        shown,
        quoting,
    )


def _runs_behind(checked: Checked, finding: dict[str, Any]) -> pl.DataFrame:
    """A finding about many runs names no steps. Take the last turn of the agent at fault, or its tool's failure."""
    runs = checked.runs_showing(finding["finding_id"]).unique().to_frame("run_id")
    check = registry.all_checks().get(finding["check"])
    tool = as_text(as_dict(finding["evidence"]).get("tool"))

    def places_in(piece: Piece) -> pl.DataFrame:
        if check and check.facts.at_fault is not None:
            work = piece.invocations.filter(check.facts.at_fault, agent=finding["agent"])
            turns = piece.steps.join(work, on=["run_id", "invocation"], how="semi").filter(kind="model")
            return turns.group_by("run_id").agg(steps=pl.col("step").max())
        failed = piece.steps.filter(name=tool, status="failed") if tool else piece.steps.clear()
        return failed.group_by("run_id").agg(steps=pl.col("step").min())

    places = checked.outlines.collect(places_in)
    return runs.join(places, on="run_id", how="left").select(
        pl.lit(finding["check"]).alias("check"), "run_id", "steps", message=pl.lit("")
    )


def version(database: Database, selection: Selection) -> Hashable:
    """Changes when an analysis of these runs would: not with other runs, nor with the assistant's labels."""
    settles = datetime.now(UTC) - timedelta(minutes=database.settings.settle_minutes)
    with database.reading() as connection:
        condition, parameters = selection.sql(connection)
        sql = f"""
            SELECT count(*), bit_xor(hash(run_id, batch)), count(*) FILTER (NOT finished AND last_seen_at > ?),
                (SELECT (count(*), max(labelled_at))::VARCHAR FROM labels WHERE NOT starts_with(key, ?))
            FROM runs WHERE {condition}
        """
        return tuple(connection.execute(sql, [settles, labels.MODEL_LABELLED, *parameters]).fetchall())
