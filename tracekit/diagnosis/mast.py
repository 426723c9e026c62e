"""MAST: fourteen failure modes in three families (Cemri et al., arXiv 2503.13657)."""

from __future__ import annotations

from typing import Any

import polars as pl

from tracekit.checks import registry
from tracekit.core.config import Settings
from tracekit.core.stats import wilson
from tracekit.diagnosis.checked import is_unchecked

FAMILIES = {
    "1": (
        "Specification and system design",
        "Tighten the specification: the task, the roles and when to stop.",
    ),
    "2": (
        "Inter-agent misalignment",
        "Make shared state explicit, rather than leaving it in the conversation.",
    ),
    "3": ("Task verification", "Give the verifier a criterion that it can apply."),
}
MODES = {
    "1.1": "disobey task specification",
    "1.2": "disobey role specification",
    "1.3": "step repetition",
    "1.4": "loss of conversation history",
    "1.5": "unaware of termination conditions",
    "2.1": "conversation reset",
    "2.2": "fail to ask for clarification",
    "2.3": "task derailment",
    "2.4": "information withholding",
    "2.5": "ignored other agent's input",
    "2.6": "reasoning-action mismatch",
    "3.1": "premature termination",
    "3.2": "no or incomplete verification",
    "3.3": "incorrect verification",
}
FAMILY_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("agent", "family", "name"), pl.String),
    **dict.fromkeys(("runs", "of"), pl.Int64),
    **dict.fromkeys(("rate", "low", "high"), pl.Float64),
    "remedy": pl.String,
}


def _scores() -> dict[str, str]:
    """Mode -> how its check scored against published labels."""
    return {
        c.mast: c.facts.mast_score for c in registry.all_checks().values() if c.mast and c.facts.mast_score
    }


def basis(mode: str) -> str:
    has_check = any(check.mast == mode for check in registry.all_checks().values())
    return "measured" if mode in _scores() else "indicative" if has_check else "judge only"


def at_fault(invocations: pl.DataFrame, steps: pl.DataFrame, checks: list[registry.Check]) -> pl.DataFrame:
    """The last turn of each invocation that a check of its agent finds at fault."""
    found = [
        steps.join(invocations.filter(check.facts.at_fault), on=["run_id", "invocation"], how="semi")
        .group_by("run_id", "agent")
        .agg(pl.col("turn").max())
        .with_columns(check=pl.lit(check.id), severity=pl.lit(check.severity), mode=pl.lit(check.mast))
        for check in checks
        if check.mast and check.facts.at_fault is not None
    ]
    return pl.concat(found or [steps.select("run_id").clear()])


def evidence(
    findings: pl.DataFrame, invocations_at_fault: pl.DataFrame, verdicts: pl.DataFrame
) -> pl.DataFrame:
    """A row for each sign of a mode in a run: a finding, an invocation at fault, or a verdict of the judge."""
    own = findings.drop_nulls(["run_id", "mast"]).select(
        "run_id", "check", "agent", "severity", mode="mast", turn=pl.col("turns").list.min()
    )
    judged = verdicts.filter("present").select(
        "run_id", "agent", "mode", "turn", check=pl.lit("judge"), severity=pl.lit("warning")
    )
    return pl.concat([own, invocations_at_fault, judged], how="diagonal_relaxed")


def blame(signs: pl.DataFrame) -> pl.DataFrame:
    """Per run: its modes, and the first sign of trouble. What is only suggestive comes last."""
    ordered = signs.sort(pl.col("severity") == "info", "turn", "check", "agent", nulls_last=True)
    firsts = pl.col("turn", "agent", "check").first()
    return (
        ordered.group_by("run_id").agg(pl.col("mode").unique().sort().alias("modes"), firsts).sort("run_id")
    )


def examined(
    runs: pl.DataFrame,
    invocations: pl.DataFrame,
    unchecked: pl.DataFrame,
    checks: list[registry.Check],
    settings: Settings,
) -> pl.DataFrame:
    """For each run, a column per mode that says whether any check could look for it there.

    `unchecked` has the rows of `Checked.unchecked` for these runs.
    """
    columns = dict.fromkeys(MODES, pl.lit(False))
    for check in checks:
        if check.mast in MODES and check.is_per_run:
            was_run = pl.lit(~is_unchecked(unchecked, check.id))
            needs = (need(invocations, settings) for need in check.facts.needs)
            columns[check.mast] = columns[check.mast] | pl.all_horizontal(was_run, *needs)
    return runs.select("run_id", "agent", **columns)


def shows_mode(mode: pl.Expr) -> pl.Expr:
    """The findings that count for their mode: warnings and errors, and `info` in two cases.

    One is a check that declares `info_shows_mode`. The other is a mode whose checks are all `info`,
    which would always read zero.
    """
    is_scored = pl.col("check").is_in(
        [id for id, c in registry.all_checks().items() if c.facts.info_shows_mode]
    )
    return (pl.col("severity") != "info") | is_scored | mode.is_in(_only_hinted_at())


def modes(looked: pl.DataFrame, signs: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """All fourteen for each leading agent. `runs` is null, not zero, where nothing examined the mode.

    The judge's rate is apart, since it rests on a sample.
    """
    counted = signs.filter(shows_mode(pl.col("mode")), pl.col("check") != "judge")
    hits = {mode: pl.col("run_id").is_in(counted.filter(mode=mode)["run_id"].implode()) for mode in MODES}
    marked = looked.select("agent", *MODES, *(hit.alias(f"{mode} hit") for mode, hit in hits.items()))
    totals = marked.group_by("agent").agg(
        pl.struct(runs=pl.col(f"{mode} hit").sum(), of=(pl.col(mode) | pl.col(f"{mode} hit")).sum()).alias(
            mode
        )
        for mode in MODES
    )
    counts = totals.unpivot(index="agent", variable_name="mode").unnest("value")
    sample = (
        verdicts.filter("random")
        .select("run_id", "mode", "present")
        .join(looked.select("run_id", "agent"), on="run_id")
    )
    judged = sample.group_by("agent", "mode").agg(judge_runs=pl.col("present").sum(), judge_of=pl.len())
    return (
        counts.join(judged, on=["agent", "mode"], how="left")
        .with_columns(
            runs=pl.when(pl.col("of") > 0).then("runs"),
            name=pl.col("mode").replace(MODES),
            basis=pl.col("mode").replace({mode: basis(mode) for mode in MODES}),
            score=pl.col("mode").replace_strict(_scores(), default=None),
        )
        .select(
            "agent",
            "mode",
            "name",
            "basis",
            "score",
            pl.col("runs", "of", "judge_runs", "judge_of").cast(pl.Int64),
        )
        .sort("agent", "mode")
    )


def families(looked: pl.DataFrame, signs: pl.DataFrame) -> pl.DataFrame:
    rows, hinted = [], _only_hinted_at()
    for family, (name, remedy) in FAMILIES.items():
        hits = _counted(signs).filter(pl.col("mode").str.starts_with(family))["run_id"].implode()
        is_hit = pl.col("run_id").is_in(hits)
        own = [mode for mode in MODES if mode[0] == family and mode not in hinted]
        could = looked.filter(pl.any_horizontal(is_hit, *own))
        counts = dict.fromkeys(looked["agent"].unique(), (0, 0))
        counts |= {
            agent: (n, of) for agent, n, of in could.group_by("agent").agg(is_hit.sum(), pl.len()).iter_rows()
        }
        for agent, (n, of) in counts.items():
            figures = (n, of, n / of, *wilson(n, of)) if of else (None, 0, None, None, None)
            rows.append((agent, family, name, *figures, remedy))
    return pl.DataFrame(rows, FAMILY_SCHEMA, orient="row").sort("agent", "family")


def _only_hinted_at() -> list[str]:
    checks = registry.all_checks().values()
    firm = {check.mast for check in checks if check.severity != "info"}
    return [check.mast for check in checks if check.mast and check.mast not in firm]


def _counted(signs: pl.DataFrame) -> pl.DataFrame:
    """The rates of families leave out what is only suggestive, and the judge, which saw a sample."""
    return signs.filter(pl.col("severity") != "info", pl.col("check") != "judge")
