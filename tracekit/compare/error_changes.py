"""How a variant's errors differ from the baseline's: the new, the more common, and those that nobody could see."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from tracekit.compare import measures, stats
from tracekit.compare.arms import CRASHES, Arm
from tracekit.compare.error_findings import Gap
from tracekit.compare.measures import Match
from tracekit.compare.results import Count, Errors, NewError, Unchecked
from tracekit.compare.stats import Difference
from tracekit.explain.wording import Quoting

_EXAMPLES = 5
_KIND = ["check", "who", "tool", "action"]


@dataclass(frozen=True)
class Rise:
    """An error that significantly more of the variant's runs have, whether or not they failed."""

    check: str | None  # None for crashes and limits
    difference: Difference
    baseline: Count
    variant: Count
    example_run: str


def compare(before: Arm, after: Arm, quoting: Quoting) -> Errors:
    """Takes all the runs of each side: an error is no less real for being on a task that the other side lacks."""
    has_tools = any(arm.runs["records_tools"].any() for arm in (before, after))
    old_gaps, gaps = (
        [g for g in arm.errors.gaps if has_tools or not g.lacks_tools] for arm in (before, after)
    )
    # If the sides have no top-level agent in common, the variant goes by another name.
    is_renamed = not set(before.runs["agent"]) & set(after.runs["agent"])
    old, found = (_with_who(arm, is_renamed) for arm in (before, after))
    found = found.filter(severity="error").join(
        old.filter(~pl.col("is_dismissed")), on=_KIND, how="anti", nulls_equal=True
    )
    kept = _without_repeats(found.filter(~pl.col("is_dismissed")), old.filter("is_dismissed"))
    kinds = kept.group_by("check", "agent", "tool", "action").agg(
        pl.col("run_id").drop_nulls().unique().sort()
    )
    new = [
        NewError(
            check=check,
            title=after.errors.titles[check],
            agent=quoting.label(agent),
            tool=tool and quoting.label(tool),
            action=action,
            runs=Count(len(run_ids), after.runs.height),
            example_runs=run_ids[:_EXAMPLES],
            baseline_unchecked=_unchecked(before, old_gaps, check),
        )
        for check, agent, tool, action, run_ids in kinds.sort("check", "agent", "tool", "action").rows()
    ]
    unchecked = []
    gaps = [gap for gap in gaps if not gap.lacks_runs]
    for check in sorted({gap.check for gap in gaps} & (before.errors.watched | after.errors.watched)):
        main = max((gap for gap in gaps if gap.check == check), key=lambda g: (g.crashed, len(g.run_ids)))
        unchecked.append(
            Unchecked(
                check=check,
                baseline=_unchecked(before, [gap for gap in old_gaps if not gap.lacks_runs], check),
                variant=_unchecked(after, gaps, check),
                crashed=main.crashed,
                reason=quoting.name(main.reason),
                fix=quoting.name(main.fix),
                example_run=min(main.run_ids),
            )
        )
    return Errors(sorted(new, key=lambda each: -each.runs.runs), unchecked, found.height - kept.height)


def _with_who(arm: Arm, is_renamed: bool) -> pl.DataFrame:
    is_lead = pl.col("agent").is_in(arm.runs["agent"].unique().implode())
    return arm.errors.found.with_columns(who=pl.when(~(is_lead & is_renamed)).then("agent"))


def _without_repeats(found: pl.DataFrame, dismissed: pl.DataFrame) -> pl.DataFrame:
    """A dismissal in the baseline holds for the same error on the same task; without task ids, in the same words.

    So a rerun does not bring back a false alarm, and a false alarm does not excuse errors on other tasks.
    """
    case = pl.coalesce("task_id", "message").alias("case")
    return found.with_columns(case).join(
        dismissed.with_columns(case), on=[*_KIND, "case"], how="anti", nulls_equal=True
    )


def _unchecked(arm: Arm, gaps: list[Gap], check: str) -> Count:
    return Count(len({id for gap in gaps if gap.check == check for id in gap.run_ids}), arm.runs.height)


def rises(match: Match, has_outcomes: bool) -> list[Rise]:
    """The largest first. Without outcomes, bad endings are the only sign of failure, so they are tested too."""
    shown_by: dict[str | None, pl.Expr] = {
        check: pl.when(pl.col("errors").list.contains(check))
        .then(True)
        .when(~pl.col("unchecked").list.contains(check).fill_null(False))
        .then(False)
        for check in match.after.runs["errors"].explode().drop_nulls().unique().sort()
    }
    if not has_outcomes:
        ending = pl.col("exit_reason")
        shown_by[None] = pl.when(ending != "unknown").then(ending.is_in(CRASHES))
    tested = []
    for check, shows in shown_by.items():
        runs = pl.concat(
            arm.runs.select("run_id", "unit", part=part, is_counted=shows).drop_nulls("is_counted")
            for part, arm in enumerate((match.before, match.after))
        )
        if found := measures.share_difference(runs, "is_counted", match.paired):
            tested.append((check, found[0], runs))
    stats.adjust([difference for _, difference, _ in tested])
    return [
        Rise(check, difference, *measures.counts(runs), runs.filter("is_counted", part=1)["run_id"][0])
        for check, difference, runs in sorted(tested, key=lambda each: -each[1].difference)
        if difference.is_shown and difference.difference > 0
    ]
