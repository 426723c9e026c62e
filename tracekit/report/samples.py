"""Which runs and steps show each entry of the weekly report."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import polars as pl

from tracekit.checks import registry
from tracekit.core.jsontext import as_dict
from tracekit.diagnosis.result import Analysis
from tracekit.report import example
from tracekit.report.entries import Entry
from tracekit.report.example import Example
from tracekit.report.gallery import LISTED, Sample
from tracekit.report.screening import Screen

Row = dict[str, Any]


def key(entry: Entry) -> Hashable:
    """What the entry's sample is kept under in the gallery."""
    return entry.agent, entry.title, entry.severity, *entry.checks, entry.example_run_id


def gather(
    entries: Sequence[Entry], quotes: pl.DataFrame, analysis: Analysis, screen: Screen
) -> dict[Hashable, Sample]:
    """A sample for each entry, and one under the id of each quoted finding."""
    leads = analysis.diagnosis.findings.unique("cause_id", keep="first", maintain_order=True)
    samples = {key(entry): _of_entry(entry, leads, analysis, screen) for entry in entries}
    steps = analysis.outlines.of_runs(quotes["run_id"]).steps
    for found in quotes.iter_rows(named=True):
        samples[found["finding_id"]] = Sample([example.of_finding(found, screen, steps)])
    return samples


def _of_entry(entry: Entry, leads: pl.DataFrame, analysis: Analysis, screen: Screen) -> Sample:
    if entry.example_run_id is None:
        return Sample(())
    if not entry.checks:
        return Sample([_of_change(entry, entry.example_run_id, analysis)])
    own = leads.filter(agent=entry.agent, check=entry.checks[0], severity=entry.severity)
    if entry.example_run_id in own["run_id"]:
        rows = own.drop_nulls("run_id").unique("run_id", keep="first", maintain_order=True).head(LISTED)
        steps = analysis.outlines.of_runs(rows["run_id"]).steps
        found = [example.of_finding(row, screen, steps) for row in rows.iter_rows(named=True)]
    else:
        general = own.filter(pl.col("run_id").is_null()).head(LISTED).iter_rows(named=True)
        in_turn = itertools.zip_longest(*(_across_runs(row, analysis, screen) for row in general))
        found = [each for rank in in_turn for each in rank if each]
    by_run: dict[str, Example] = {}
    for each in sorted(found, key=lambda each: each.run_id != entry.example_run_id):
        by_run.setdefault(each.run_id, each)
    return Sample(list(by_run.values()), entry.runs)


def _across_runs(finding: Row, analysis: Analysis, screen: Screen) -> Iterator[Example]:
    """A finding about many runs shows in the runs that it names, and in the turns that it counts as wasted."""
    evidence = as_dict(finding["evidence"])
    wasted = analysis.wasted_turns.filter(finding_id=finding["finding_id"]).select("run_id", "turn")
    named = [each for each in map(str, evidence.get("examples", ())) if each in analysis.runs["run_id"]]
    others = analysis.runs.select("run_id").filter(
        pl.col("run_id").is_in(analysis.runs_showing(finding["finding_id"]).implode())
    )
    run_ids = list(dict.fromkeys([*named, *others["run_id"].tail(LISTED).reverse()]))[:LISTED]
    steps = analysis.outlines.of_runs(run_ids).steps.filter(pl.col("run_id").is_in(run_ids))
    steps = steps.join(wasted, on=["run_id", "turn"], how="semi").sort("step")
    for run_id in run_ids:
        turns = steps.filter(run_id=run_id, kind="model")["step"]
        calls = steps.filter(run_id=run_id, kind="tool", status="failed")
        if isinstance(tool := evidence.get("tool"), str):
            calls = calls.filter(name=tool)
        if len(turns) and finding["check"] in registry.with_role("turn-cap"):
            yield example.out_of_turns(run_id, turns[-1])
        else:
            marked = calls["step"].to_list() or turns.to_list()
            yield example.of_finding(finding | {"run_id": run_id, "steps": marked}, screen, steps)


def _of_change(entry: Entry, run_id: str, analysis: Analysis) -> Example:
    """A rise in runs out of turns, in errors or in failed calls has a step to show. One in cost has none."""
    piece = analysis.outlines.of_runs([run_id])
    signal, steps = entry.changes[0].signal, piece.steps.filter(run_id=run_id)
    if signal in registry.with_role("turn-cap"):
        capped = piece.invocations.filter(run_id=run_id, exit_reason="max_turns")
        if len(turns := steps.filter(kind="model").join(capped, on="invocation", how="semi")["step"].sort()):
            return example.out_of_turns(run_id, turns[-1])
    failed = steps.filter(status="failed")["step"].to_list()
    check = registry.all_checks().get(signal)
    is_about_calls = bool(check and check.facts.trend and check.facts.trend.always)
    marked = failed[-1:] if signal == "errors" else failed * is_about_calls
    return Example(
        run_id, "This is one of the runs behind it.", tuple(marked), entry.title, tone=entry.severity
    )
