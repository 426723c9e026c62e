"""Traits: the things that a run either shows or does not. Every reason is one trait, or a few of a kind."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from tracekit.core.jsontext import dumps
from tracekit.explain.loading import Piece, RunData

KEY = ("kind", "subject", "detail", "value")
# One row for each trait that a run shows. `seen` and `expected` quote the run, for examples.
SCHEMA: dict[str, Any] = {
    "row": pl.UInt32,
    **dict.fromkeys(KEY, pl.String),
    "step": pl.Int64,
    "seen": pl.String,
    "expected": pl.String,
}
BAD_EXITS = ("error", "timeout", "incomplete", "max_turns", "max_tokens", "budget", "guardrail")
CLEARLY_MORE = 1.5  # times as common in failed runs as in successful ones


class Trait(NamedTuple):
    kind: str
    subject: str = ""  # a tool, a check, an exit reason or a tag
    detail: str = ""  # an argument's name, an error signature or another tool
    value: str = ""

    def id(self, agent: str) -> str:
        """The same in every store and period, and safe to paste into a shell."""
        digest = hashlib.sha256(dumps([agent, *self]).encode()).hexdigest()
        return f"{self.kind}-{digest[:8]}"


@dataclass(frozen=True)
class Counts:
    failed: int
    succeeded: int
    no_outcome: int

    @property
    def known(self) -> int:
        return self.failed + self.succeeded

    @property
    def total(self) -> int:
        return self.known + self.no_outcome


def of(rows: pl.DataFrame, kind: str | pl.Expr, **columns: str | pl.Expr) -> pl.DataFrame:
    """Rows as traits. `columns` says where each column of `SCHEMA` comes from; the others stay empty."""
    given = {"row": "row", "kind": pl.lit(kind) if isinstance(kind, str) else kind} | columns
    sources = {name: given.get(name, pl.lit("" if name in KEY else None)) for name in SCHEMA}
    return rows.select(**sources).cast(SCHEMA)  # type: ignore[arg-type]


def of_findings(data: RunData, piece: Piece) -> pl.DataFrame:
    """Warnings and errors as "finding", the doubtful rest as "hint", and bad exits."""
    # The worst comes first.
    found = piece.share(data.findings).unique(["row", "check"], keep="first", maintain_order=True)
    kind = pl.when(severity="info").then(pl.lit("hint")).otherwise(pl.lit("finding"))
    stopped = data.runs_of(piece, "exit_reason", "error").filter(pl.col("exit_reason").is_in(BAD_EXITS))
    return pl.concat(
        [
            of(found, kind, subject="check", step=pl.col("steps").list.first(), seen="message"),
            of(stopped, "exit", subject="exit_reason", seen="error"),
        ]
    )


def favours_failure(
    failed: Any, all_failed: Any, succeeded: Any, all_succeeded: Any, times: float = CLEARLY_MORE
) -> Any:
    """Whether a trait is clearly more common in failed runs. Takes numbers or expressions."""
    return failed * all_succeeded >= times * succeeded * all_failed
