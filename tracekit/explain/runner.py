"""Explain a selection of runs."""

from __future__ import annotations

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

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
from tracekit.explain.pieces import mask
from tracekit.explain.result import Review, Why
from tracekit.explain.traits import KEY, Trait
from tracekit.explain.wording import Quoting
from tracekit.store import frames
from tracekit.store.database import Database
from tracekit.store.selection import Selection

if TYPE_CHECKING:
    from tracekit.explain.ranking import Model


def why(database: Database, selection: Selection, progress: Progress, review: bool = True) -> Why:
    with database.reading() as connection:
        everything = diagnosed.select_slim_runs(connection, selection)
    runs = diagnosed.settled(everything, database.settings)
    data = loading.load(database, runs, checking.findings_about(database, runs, progress))
    evidence = gathering.gather(data)
    found = of(evidence, Quoting(), (database, data) if review else None)
    if running := everything.height - runs.height:
        found.notes.append(f"Left out as still in progress: {plural(running, 'run')}.")
    return dataclasses.replace(found, _settings=database.settings)


def diagnose(database: Database, selection: Selection, check_ids: list[str], progress: Progress) -> Diagnosis:
    """A diagnosis, with the reasons for failure where there are outcomes."""
    analysis = checking.analyse(database, selection, check_ids, progress)
    if check_ids or not analysis.runs["success"].count():
        return analysis.diagnosis
    data = loading.load(database, analysis.runs, analysis.diagnosis.findings)
    found = dataclasses.replace(of(gathering.gather(data), Quoting()), _settings=database.settings)
    return dataclasses.replace(analysis.diagnosis, why=found)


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
    run_ids = found.run_ids(reason)
    if selection.run_ids is not None:
        run_ids = sorted(set(run_ids).intersection(selection.run_ids))
    return dataclasses.replace(selection, run_ids=run_ids)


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
    if not to_rank or not evidence.runs["success"].null_count():
        explained, model = reasons.explain(evidence, quoting), None
    elif len(to_rank[1].pieces) > 1:  # One after the other takes less memory.
        explained, model = reasons.explain(evidence, quoting), _learn(*to_rank, evidence)
    else:
        with ThreadPoolExecutor(1) as pool:  # NumPy and Polars let the two run side by side.
            learning = pool.submit(_learn, *to_rank, evidence)
            explained, model = reasons.explain(evidence, quoting), learning.result()
    shown_by = members(evidence, explained.traits)
    review = _review(model, evidence, explained, shown_by, quoting) if model else frames.of_rows([], Review)
    ranking = model.ranking if model else None
    run_ids = evidence.runs["run_id"]
    return Why(
        explained.agents, review, ranking, [], run_ids, shown_by, explained.traits, explained.unexplained
    )


def members(evidence: Evidence, traits: dict[str, list[int]]) -> dict[str, pl.Series]:
    """The rows of the runs that show each reason, in no order. Those of a single trait are not copied."""
    return {
        id: evidence.shown[own[0]] if len(own) == 1 else evidence.rows(pl.Series(own)).unique()
        for id, own in traits.items()
    }


def _learn(database: Database, data: RunData, evidence: Evidence) -> Model:
    from tracekit.explain.ranking import Model  # NumPy is slow to load.

    return Model(evidence, signs.measure(database, data, evidence))


def _review(
    model: Model,
    evidence: Evidence,
    explained: reasons.Explained,
    shown_by: dict[str, pl.Series],
    quoting: Quoting,
) -> pl.DataFrame:
    runs, keys = evidence.runs, evidence.traits.select(KEY)
    ids = pl.Series([reason.id for agent in explained.agents for reason in agent.reasons], dtype=pl.String)
    lists = pl.Series([shown_by[id] for id in ids], dtype=pl.List(pl.UInt32))
    listed = pl.DataFrame({"row": lists}).with_row_index("reason").explode("row")
    listed = listed.filter(runs["success"].is_null().gather(listed["row"]))
    is_peers = evidence.traits.select(expectations.is_peers).to_series()
    of_peers = pl.Series([is_peers[explained.traits[id][0]] for id in ids], dtype=pl.Boolean)
    unlike = mask(runs.height, listed["row"].filter(of_peers.gather(listed["reason"])))

    def words(number: int) -> str:
        trait = Trait(*keys.row(number))
        part = f": {wording.part_name(trait, quoting)}" if trait.kind in expectations.KINDS else ""
        return wording.clause(trait, quoting) + part

    def described(ranked: pl.DataFrame) -> pl.DataFrame:
        own = listed.filter(pl.col("row").is_in(ranked["row"].implode())).unique(maintain_order=True)
        named = own.with_columns(reasons=ids.gather(own["reason"])).group_by("row").agg("reasons")
        return (
            ranked.hstack(runs.select("run_id", "agent")[ranked["row"]])
            .join(named, on="row", how="left", maintain_order="left")
            .with_columns(pl.col("reasons", "signs").fill_null([]))
            .select(Review.__struct_fields__)
        )

    return pl.concat(map(described, model.rank(unlike, words)))
