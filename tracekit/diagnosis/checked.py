"""Add up what the checks of single runs say, so that their notes on each run need not be kept."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from tracekit.checks import registry
from tracekit.diagnosis.chunks import ChunkResult

_VERDICTS = ("supported", "phantom", "unverifiable")


@dataclass(frozen=True)
class Checked:
    findings: pl.DataFrame
    unchecked: pl.DataFrame  # run_id, in order, and a Boolean column for each check that missed any run
    skipped: pl.DataFrame  # check, agent, reason, fix, runs
    # The verdicts on claims by agent and tool, and the share of the checkable ones that were false
    claims: pl.DataFrame
    crashed: set[str]


def add_up(results: Iterable[tuple[pl.Series, ChunkResult]]) -> Checked:
    findings, unchecked, skipped, claims, crashed = [], [], [], [], set[str]()
    for run_ids, result in results:
        findings.append(result.findings)
        notes = result.not_evaluated
        by_check = notes.select("check", "run_id").partition_by("check", as_dict=True)
        missed = (
            run_ids.is_in(rows["run_id"].implode()).alias(_flag(id)) for (id,), rows in by_check.items()
        )
        unchecked.append(pl.DataFrame([run_ids, *missed]))
        skipped.append(
            notes.group_by("check", "agent", reason="subject", fix="detail").agg(
                runs=pl.col("run_id").n_unique().cast(pl.Int64)
            )
        )
        claims.append(
            result.notes.filter(pl.col("check").is_in(registry.with_role("claims")), kind="tally")
            .group_by("agent", tool=pl.col("subject").replace("", None))
            .agg((pl.col("detail") == name).sum().cast(pl.Int64).alias(name) for name in _VERDICTS)
        )
        crashed |= result.crashed
    checkable = pl.col("supported") + pl.col("phantom")
    return Checked(
        pl.concat(findings),
        pl.concat(unchecked, how="diagonal").with_columns(pl.col(pl.Boolean).fill_null(False)),
        pl.concat(skipped).group_by("check", "agent", "reason", "fix").sum(),
        pl.concat(claims)
        .group_by("agent", "tool")
        .sum()
        .with_columns(phantom_rate=pl.when(checkable > 0).then(pl.col("phantom") / checkable))
        .sort("phantom", "agent", "tool", descending=[True, False, False]),
        crashed,
    )


def is_unchecked(unchecked: pl.DataFrame, check: str) -> pl.Series:
    """For each row of `Checked.unchecked`, whether this check could not look at the run."""
    return unchecked.get_column(_flag(check), default=pl.repeat(False, unchecked.height, eager=True))


def _flag(check: str) -> str:
    return f"missed by {check}"
