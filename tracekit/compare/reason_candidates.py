"""The failure reasons of two variants, each with the runs that show it and the runs that could have."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from tracekit.compare.measures import Match
from tracekit.explain import evidence as gathering
from tracekit.explain import expectations, loading, reasons, runner
from tracekit.explain.evidence import Evidence
from tracekit.explain.result import Reason
from tracekit.explain.traits import KEY, Trait, favours_failure
from tracekit.explain.wording import Quoting

_KINDS = ("expectation", "finding", "pattern")  # the most direct evidence first
_SAME_RUNS = 0.8  # Two reasons that share this much of their runs are one.
_QUOTE_CONTENT = ("wrong-argument", "error", "value")


@dataclass
class Candidate:
    """`runs` are those that could have shown it: row, run_id, part, unit, success, shows and is_counted."""

    id: str
    agent: str
    reason: Reason
    runs: pl.DataFrame
    name: str = ""  # of the tool or argument, if it is a part of the reason
    parts: list[Candidate] = field(default_factory=list)

    @property
    def counted(self) -> set[int]:
        return set(self.runs.filter("is_counted")["row"])


def gather(match: Match, uses_outcomes: bool) -> Evidence:
    """`runs.part` is 0 for the baseline and 1 for the variant."""
    arms = (match.before, match.after)
    data = loading.joined([arm.data for arm in arms])
    judged = pl.concat(
        arm.runs.select("run_id", "success", "unchecked", part=number) for number, arm in enumerate(arms)
    )
    runs = data.runs.drop("success").join(judged, on=["part", "run_id"], how="left", maintain_order="left")
    if not uses_outcomes:
        runs = runs.with_columns(success=pl.lit(None, pl.Boolean))
    before, after = (set(arm.runs["agent"]) for arm in arms)
    if not before & after:  # The variant goes by another name.
        runs = runs.with_columns(agent=pl.lit(" or ".join(sorted(before))))
    runs = runs.with_columns(has_outcomes=(pl.col("success").count() > 0).over("agent"))
    evidence = gathering.gather(dataclasses.replace(data, runs=runs))
    evidence = evidence.only(
        pl.col("row").is_in(runs.join(judged, on=["part", "run_id"], how="semi")["row"].implode())
    )
    return _without_names_of_variants(evidence)


def _without_names_of_variants(evidence: Evidence) -> Evidence:
    """Leave out each model, version or tag of which the two sides have no value in common."""
    settings = evidence.traits.filter(kind="setting")
    sides = pl.concat(
        shown.with_columns(evidence.runs["part"].gather(shown["row"]))
        .group_by("trait")
        .agg(is_shared=pl.col("part").n_unique() > 1)
        for shown in evidence.showing(settings["trait"])
    )
    names = settings.join(sides, on="trait").filter(~pl.col("is_shared").any().over("agent", "subject"))
    return evidence.without(names["trait"])


def candidates(evidence: Evidence, quoting: Quoting, uses_outcomes: bool) -> Iterator[Candidate]:
    """Reasons are sought in both sides together, and in each alone, where the other's runs cannot dilute them."""
    scopes = [evidence, *(evidence.only(pl.col("part") == part) for part in (0, 1) if uses_outcomes)]
    found: dict[str, tuple[str, Reason]] = {}
    parts: dict[str, dict[str, str]] = {}
    traits: dict[str, list[int]] = {}
    for scope in scopes:
        explained = reasons.explain(scope, quoting)
        for id, numbers in explained.traits.items():
            traits.setdefault(id, []).extend(numbers)
        for own in explained.agents:
            for reason in own.reasons:
                found.setdefault(reason.id, (own.agent, reason))
                parts.setdefault(reason.id, {}).update({part.id: part.name for part in reason.parts})
    members = runner.members(evidence, traits)
    runs = evidence.runs.drop_nulls("success" if uses_outcomes else "agent")

    def candidate(id: str, agent: str, reason: Reason, name: str = "") -> Candidate:
        trait = Trait(*evidence.traits.select(KEY).row(traits[id][0]))
        shows = pl.col("row").is_in(members[id].implode())
        own = runs.filter(agent=agent).filter(shows | _could_show(trait))
        is_counted = shows & ~pl.col("success").fill_null(False)
        own = own.select("row", "run_id", "part", "unit", "success", shows=shows, is_counted=is_counted)
        return Candidate(id, agent, reason, own, name)

    kept: list[set[int]] = []
    for agent, reason in sorted(found.values(), key=lambda each: _KINDS.index(each[1].kind)):
        each = candidate(reason.id, agent, reason)
        rows = each.counted
        if not rows or (reason.kind == "pattern" and not sides_where_it_holds(each.runs)):
            continue
        if reason.kind != "expectation" and any(
            len(rows & other) >= _SAME_RUNS * len(rows | other) for other in kept
        ):
            continue
        # A finding says something else than a difference from the expected calls, also about the same runs.
        if reason.kind != "expectation":
            kept.append(rows)
        each.parts = [candidate(id, agent, reason, name) for id, name in sorted(parts[reason.id].items())]
        yield each


def _could_show(trait: Trait) -> pl.Expr:
    """Whether a run records what it takes. A side that does not record something has not got rid of it."""
    if trait.kind in ("finding", "hint"):
        return ~pl.col("unchecked").list.contains(trait.subject).fill_null(False)
    if trait.kind == "exit":
        return (pl.col("exit_reason") != "unknown").any().over("part")
    if trait.kind == "setting":
        return pl.lit(True)
    could = pl.col("records_tools") & ~pl.col("spans_missing")
    if trait.kind in _QUOTE_CONTENT:
        could &= pl.col("has_content") | ~pl.col("has_content").any()
    if trait.kind not in expectations.KINDS:
        return could
    if trait.value == expectations.STATED:
        return could & pl.col("basis").eq_missing(trait.value)
    # A task's only success has nothing to be compared with, but leaving it out would hide that it did not fail.
    return could & pl.col("expected").is_null() & pl.col("basis").eq_missing(trait.value).any().over("unit")


def sides_where_it_holds(runs: pl.DataFrame) -> set[int]:
    """Where a pattern goes with failure. With both pooled, whatever only the worse side does would."""
    shows, failed = pl.col("shows"), ~pl.col("success")
    counts = [each.sum().cast(pl.Int64) for each in (shows & failed, failed, shows & ~failed, ~failed)]
    holds = favours_failure(counts[0], counts[1], counts[2], counts[3]) & (counts[0] > 0) & (counts[3] > 0)
    return set(runs.group_by("part").agg(holds=holds).filter("holds")["part"])
