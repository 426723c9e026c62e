"""Explain a selection of runs."""

from __future__ import annotations

import dataclasses

import polars as pl

from tracekit.core.errors import TracekitError
from tracekit.core.formatting import plural
from tracekit.core.progress import Progress
from tracekit.diagnosis import loading as diagnosed
from tracekit.diagnosis import runner as checking
from tracekit.diagnosis.result import Diagnosis
from tracekit.explain import evidence as gathering
from tracekit.explain import expectations, loading, reasons, signs, summary, wording
from tracekit.explain.evidence import Evidence
from tracekit.explain.loading import RunData
from tracekit.explain.result import Ranking, Review, Why
from tracekit.explain.traits import KEY, Trait
from tracekit.explain.wording import Quoting
from tracekit.store import frames
from tracekit.store.database import Database
from tracekit.store.selection import Selection


def why(database: Database, selection: Selection, progress: Progress, review: bool = True) -> Why:
    with database.reading() as connection:
        everything = diagnosed.select_runs(connection, selection)
    runs = diagnosed.settled(everything, database.settings)
    data = loading.load(database, runs, checking.findings_about(database, runs, progress))
    evidence = gathering.gather(data)
    found = of(evidence, Quoting(), (database, data) if review else None)
    if running := everything.height - runs.height:
        found.notes.append(f"Left out as still in progress: {plural(running, 'run')}.")
    return found


def diagnose(database: Database, selection: Selection, check_ids: list[str], progress: Progress) -> Diagnosis:
    """A diagnosis, with the reasons for failure where there are outcomes."""
    analysis = checking.analyse(database, selection, check_ids, progress)
    if check_ids or not analysis.runs["success"].count():
        return analysis.diagnosis
    data = loading.load(database, analysis.runs, analysis.diagnosis.findings)
    return dataclasses.replace(analysis.diagnosis, why=of(gathering.gather(data), Quoting()))


def narrowed(database: Database, selection: Selection, reason: str | None, progress: Progress) -> Selection:
    """The selected runs that show a reason. It may have been found in them, in their period or in the whole store."""
    if reason is None:
        return selection
    scopes = [selection, Selection(since=selection.since, until=selection.until), Selection()]
    for at, scope in enumerate(scopes):
        if scope not in scopes[:at]:
            found = why(database, scope, progress, review=False)
            if reason in found._traits:
                break
    return dataclasses.replace(selection, run_ids=found.run_ids(reason))


def unexplained(database: Database, selection: Selection, progress: Progress) -> Selection:
    """The selected runs that failed and show no reason."""
    found = why(database, selection, progress, review=False)
    if not found.unexplained:
        raise TracekitError(
            f"no failed run is unexplained. {summary.headline(found.agents)}", "see `tracekit why`."
        )
    return dataclasses.replace(selection, run_ids=found.unexplained)


def of(evidence: Evidence, quoting: Quoting, to_rank: tuple[Database, RunData] | None = None) -> Why:
    """The reasons, and the review order too if `to_rank` says where the runs came from."""
    explained = reasons.explain(evidence, quoting)
    shown_by = members(evidence, explained.traits)
    review, ranking = frames.of_rows([], Review), None
    if to_rank and evidence.runs["success"].null_count():
        listed = pl.DataFrame(
            {"id": [r.id for agent in explained.agents for r in agent.reasons]}, {"id": pl.String}
        )
        own = listed.join(shown_by, on="id", maintain_order="left").group_by("row").agg(reasons="id")
        measured = signs.measure(
            *to_rank, evidence, {n for numbers in explained.traits.values() for n in numbers}
        )
        review, ranking = _review(evidence, measured, own)
    return Why(explained.agents, review, ranking, [], shown_by, explained.traits, explained.unexplained)


def members(evidence: Evidence, traits: dict[str, list[int]]) -> pl.DataFrame:
    """The runs that show each reason: id, row, run_id."""
    pairs = [(id, number) for id, numbers in traits.items() for number in numbers]
    return (
        pl.DataFrame(pairs, {"id": pl.String, "trait": pl.UInt32}, orient="row")
        .join(evidence.shown, on="trait")
        .select("id", "row")
        .unique()
        .join(evidence.runs.select("row", "run_id"), on="row")
        .sort("row", "id")
    )


def _review(evidence: Evidence, measured: pl.DataFrame, shown: pl.DataFrame) -> tuple[pl.DataFrame, Ranking]:
    from tracekit.explain import ranking  # NumPy is slow to load.

    keys = evidence.traits.select(KEY)

    def words(number: int) -> str:
        trait = Trait(*keys.row(number))
        part = f": {wording.part_name(trait, Quoting())}" if trait.kind in expectations.KINDS else ""
        return wording.clause(trait, Quoting()) + part

    risks, how = ranking.rank(evidence, measured, words)
    rows = risks.join(evidence.runs.select("row", "run_id", "agent"), on="row").join(
        shown, on="row", how="left"
    )
    rows = rows.with_columns(pl.col("reasons", "signs").fill_null([]))
    return rows.sort("risk", "run_id", descending=[True, False]).select(Review.__struct_fields__), how
