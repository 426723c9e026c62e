"""The cost estimate and the result of a judge job."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracekit.core.stats import wilson
from tracekit.diagnosis.chunks import ChunkResult
from tracekit.judge.prompt import CLAIMS, NAMES

VERDICT_SCHEMA: dict[str, Any] = {
    "run_id": pl.String,
    "mode": pl.String,
    "present": pl.Boolean,
    "turn": pl.Int64,
    "agent": pl.String,
    "quote": pl.String,
    "reason": pl.String,
    "problem": pl.String,
    "shortened": pl.Boolean,
}
_RATE_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("mode", "name"), pl.String),
    **dict.fromkeys(("runs", "of", "unjudged"), pl.Int64),
    **dict.fromkeys(("rate", "low", "high"), pl.Float64),
}


@dataclass(frozen=True)
class Estimate:
    """What a job would send and cost, available as `Job.estimate` before anything is sent.

    `worst_cost_usd` assumes one call per run. Retries can add to it, but never beyond the spending limit.
    """

    model: str
    endpoint: str
    modes: list[str]
    selected: int
    in_flight: int
    without_content: int
    sampled: int
    already_judged: int
    to_judge: int
    shortened: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    worst_cost_usd: float | None
    max_cost_usd: float | None
    max_tokens: int | None


@dataclass(frozen=True)
class Judged:
    """The judge's verdicts, as returned by `Job.run`.

    Attributes:
        verdicts: One row per run and failure mode. `present` is null if the model gave no usable answer.
        claims: For each run, whether the judge and the phantom-action check found a false claim.
        stopped: None if the whole sample was judged, "cap" at the spending limit, or "error".

    Example:
        done = store.judge("gpt-4o-mini", base_url=url, max_cost=2).run()
        print(done.rates, done.verdicts.filter("present"))
    """

    verdicts: pl.DataFrame
    claims: pl.DataFrame
    judged: int
    reused: int
    failed: int
    not_reached: int
    calls: int
    assumed_calls: int
    tokens: int
    cost_usd: float | None
    stopped: str | None
    error: str | None
    hint: str | None

    @property
    def rates(self) -> pl.DataFrame:
        """The share of judged runs in which the judge saw each mode, with its 95% interval."""
        present = pl.col("present")
        counts = self.verdicts.group_by("mode").agg(
            runs=present.sum(), of=present.count(), no=present.null_count()
        )
        rows = [
            (
                mode,
                NAMES[mode],
                *((n, of, no, n / of, *wilson(n, of)) if of else (None, 0, no, None, None, None)),
            )
            for mode, n, of, no in counts.sort("mode").iter_rows()
        ]
        return pl.DataFrame(rows, _RATE_SCHEMA, orient="row")

    def to_dict(self) -> dict[str, Any]:
        """The `result` that `tracekit judge --json` prints."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)} | {
            "rates": self.rates
        }
        return {
            key: value.to_dicts() if isinstance(value, pl.DataFrame) else value
            for key, value in values.items()
        }


def second_opinion(verdicts: pl.DataFrame, phantoms: ChunkResult) -> pl.DataFrame:
    """Compare the judge with phantom-action for each run. `check` is null where the check could not tell."""
    found = phantoms.findings.group_by("run_id").agg(check_message=pl.col("message").first())
    unsure = phantoms.not_evaluated["run_id"].implode()
    check = (
        pl.when(pl.col("check_message").is_not_null())
        .then(True)
        .when(~pl.col("run_id").is_in(unsure))
        .then(False)
    )
    return (
        verdicts.filter(pl.col("present").is_not_null(), mode=CLAIMS)
        .join(found, on="run_id", how="left", maintain_order="left")
        .with_columns(check=check, judge="present", agree=check == pl.col("present"))
        .select("run_id", "judge", "check", "agree", "quote", "check_message")
    )
