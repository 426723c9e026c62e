"""Replay recorded runs under other limits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import msgspec
import polars as pl

from tracekit.checks.averages import percentile
from tracekit.checks.inputs import TOKENS
from tracekit.checks.pieces import Piece, Pieces
from tracekit.checks.rates import MIN_RUNS
from tracekit.core.formatting import percent, plural
from tracekit.core.stats import rounded_up
from tracekit.store.connection import frame, in_batches, register_ids
from tracekit.store.database import Database

LIMITS = ("turns", "seconds", "tokens", "tool_calls", "retries")
# The runs that a limit should not cut off, by `Caps.success_means`.
GOOD_RUNS = {
    "success": "that did the task",
    "completed": "that ended normally",
    "no error": "with no recorded error",
}
_STOPS = ("max_turns", "budget", "timeout")
_QUANTILES = (0.75, 0.9, 0.95, 0.99, 1.0)
_HEADROOM = 1.2
_MOST = 0.9
_UNITS = {
    "turns": "turn",
    "seconds": "second",
    "tokens": "token",
    "tool_calls": "tool call",
    "retries": "retry",
}


class Replay(msgspec.Struct):
    limit: str
    value: float
    runs_cut: int
    successes_cut: int
    turns_saved: float  # this and the next are shares of the agent's total
    tokens_saved: float | None
    usd_saved: float | None
    summary: str


class Caps(msgspec.Struct):
    agent: str
    runs: int
    successes: int
    success_means: str  # "success"; without outcomes "completed", or "no error" if endings are unknown too
    already_stopped: int
    recommended: dict[str, int | None]
    replays: list[Replay]
    notes: list[str]


def replay(everyone: Pieces, asked: Mapping[str, Sequence[float]], database: Database) -> list[Caps]:
    """Replay the runs of each top-level agent. Limits cover a whole run, with its sub-agents."""
    steps = everyone.collect(lambda piece: _steps(piece, database))
    own = steps.partition_by("lead", as_dict=True)
    return [_agent(agent, led, own.get((agent,), steps.clear()), asked) for agent, led in _by_lead(everyone)]


def recommend(everyone: Pieces, database: Database) -> list[Caps]:
    """The recommended limits of `replay` alone, for any number of runs."""
    peaks = everyone.collect(lambda piece: _peaks(_steps(piece, database), "lead"))
    own = peaks.partition_by("lead", as_dict=True, include_key=False)
    return [_advice(agent, led, own.get((agent,), peaks.clear()))[0] for agent, led in _by_lead(everyone)]


def _by_lead(everyone: Pieces) -> list[tuple[str, pl.DataFrame]]:
    """The finished runs of each top-level agent, the busiest first."""
    columns = ("run_id", "agent", "exit_reason", "success", "duration_ms", "input_tokens", "output_tokens")
    runs = everyone.runs.select(columns).filter(everyone.runs["finished"])
    return sorted(
        ((agent, led) for (agent,), led in runs.group_by("agent")),
        key=lambda each: (-each[1].height, each[0]),
    )


def _steps(piece: Piece, database: Database) -> pl.DataFrame:
    runs = piece.runs.filter("finished")
    steps = piece.steps.select(
        "run_id", "invocation", "step", "kind", "status", "started_at", "cost_usd", spent=TOKENS
    ).join(runs.select("run_id", lead="agent", began="started_at"), on="run_id", maintain_order="left")
    return _retries(_needs(steps), runs, database)


def _peaks(steps: pl.DataFrame, *keys: str) -> pl.DataFrame:
    return steps.group_by("run_id", *keys).agg(pl.col(LIMITS).max())


def _needs(steps: pl.DataFrame) -> pl.DataFrame:
    """For each step, the lowest limit of each kind under which it would still have begun."""
    is_turn, is_tool = pl.col("kind") == "model", pl.col("kind") == "tool"
    spent = pl.col("spent").fill_null(0)
    return steps.with_columns(
        turns=pl.when(is_turn).then(is_turn.cum_sum().over("run_id")),
        tool_calls=pl.when(is_tool).then(is_tool.cum_sum().over("run_id")),
        # A loop looks at its budget between steps, so the step that passes a limit is still paid for.
        tokens=pl.when(is_turn & (pl.col("spent").count().over("run_id") > 0)).then(
            spent.cum_sum().over("run_id") - spent + 1
        ),
        seconds=(pl.col("started_at") - pl.col("began")).dt.total_milliseconds() / 1000,
    )


def _retries(steps: pl.DataFrame, runs: pl.DataFrame, database: Database) -> pl.DataFrame:
    """A retry has the name and arguments of a call that failed, with no success of it between.

    A call needs a limit of as many retries as it had failures, as in `over-budget`. So does the next
    turn, since the live budget stops once a call has had its retries and still fails.
    """
    is_tool, failed = pl.col("kind") == "tool", pl.col("status").eq_missing("failed")
    with_failures = runs.join(steps.filter(is_tool, failed), on="run_id", how="semi")
    if with_failures.is_empty():
        return steps.with_columns(retries=pl.when(is_tool).then(pl.lit(0, pl.Int64)))
    with database.reading() as connection:
        register_ids(connection, "chosen", with_failures["run_id"])
        mine = f"{in_batches(with_failures['batch'].unique())} AND run_id IN (FROM chosen) AND kind = 'tool'"
        keys = frame(
            connection, f"SELECT run_id, step, hash(name, arguments) AS call FROM steps WHERE {mine}"
        )
    work = ("run_id", "invocation")
    count = (is_tool & failed).cast(pl.Int64).cum_sum()
    streak = count - pl.when(~failed).then(count).forward_fill().fill_null(0)
    return (
        steps.join(keys, on=["run_id", "step"], how="left", maintain_order="left")
        .with_columns(streak=streak.over(*work, "call"))
        .with_columns(
            retries=pl.when(is_tool)
            .then(pl.col("streak").shift(fill_value=0).over(*work, "call"))
            .otherwise(pl.col("streak").cum_max().over(work))
        )
        .drop("call", "streak")
    )


def _advice(agent: str, runs: pl.DataFrame, peaks: pl.DataFrame) -> tuple[Caps, pl.Series]:
    """The limits to recommend, and the ids of the runs that they should not cut off."""
    is_open = pl.col("exit_reason").is_in(["unknown", "needs_input"])
    if runs["success"].count() * 2 > runs.height:
        means, good = "success", runs.filter("success")
    elif runs.filter(is_open).height * 2 > runs.height:
        means, good = "no error", runs.filter(is_open | (pl.col("exit_reason") == "completed"))
    else:
        means, good = "completed", runs.filter(exit_reason="completed")
    used = peaks.join(good.select("run_id", total=TOKENS, took=pl.col("duration_ms") / 1000), on="run_id")
    used = used.with_columns(tokens="total", seconds=pl.when(pl.col("took") > 0).then("took"))
    recommended = {name: _recommend(name, percentile(used[name], 0.99)) for name in LIMITS}
    stopped = int(runs["exit_reason"].is_in(_STOPS).sum())
    return Caps(agent, runs.height, good.height, means, stopped, recommended, [], []), good["run_id"]


def _agent(agent: str, runs: pl.DataFrame, steps: pl.DataFrame, asked: Mapping[str, Sequence[float]]) -> Caps:
    peaks = _peaks(steps)
    caps, good = _advice(agent, runs, peaks)
    is_good = pl.col("run_id").is_in(good.implode())
    steps, peaks = steps.with_columns(good=is_good), peaks.filter(is_good)
    counted = f"{plural(caps.successes, 'run')} {GOOD_RUNS[caps.success_means]}"
    replays, notes = [], []
    for unit, recorded in (
        runs.select(tokens=TOKENS.count(), times=(pl.col("duration_ms") > 0).sum()).row(0, named=True).items()
    ):
        if 0 < recorded < _MOST * runs.height:
            notes.append(
                f"Only {recorded:,} of {runs.height:,} runs record {unit}: the figures for {unit} use only those."
            )
    for name in LIMITS:
        if not steps[name].count() or (name == "seconds" and not steps[name].max()):
            notes += [f"The runs do not record {name.replace('_', ' ')}."] * bool(asked.get(name))
            continue
        usual = (
            {rounded_up(percentile(peaks[name], q) or 0) for q in _QUANTILES}
            if peaks[name].count()
            else set()
        )
        values = asked.get(name, ()) if any(asked.values()) else sorted(usual)
        replays += [_replay(steps, name, value, counted) for value in values]
    if stopped := caps.already_stopped:
        notes.append(
            f"{plural(stopped, 'run')} already stopped at a limit, so the effect of a higher limit is unknown."
        )
    if caps.successes < MIN_RUNS:
        notes.append(f"With only {counted}, the recommendation is rough.")
    return msgspec.structs.replace(caps, replays=replays, notes=notes)


def _recommend(name: str, p99: float | None) -> int | None:
    return None if p99 is None else max(rounded_up(p99 * (1 if name == "retries" else _HEADROOM)), 1)


def _replay(steps: pl.DataFrame, name: str, value: float, successes: str) -> Replay:
    first = steps.filter(pl.col(name) > value).group_by("run_id").agg(cut=pl.col("step").min())
    lost = steps.join(first, on="run_id").filter(pl.col("step") >= pl.col("cut"))
    turns = lost["turns"].count() / max(steps["turns"].count(), 1)
    spent = float(steps["spent"].sum())
    tokens = float(lost["spent"].sum()) / spent if spent else None
    usd = float(lost["cost_usd"].sum()) if steps["cost_usd"].count() else None
    cut = lost.filter("good")["run_id"].n_unique()
    saved = f"{percent(turns)} of model calls"
    if tokens is not None and steps["spent"].count() >= _MOST * steps["turns"].count():
        saved = f"{percent(tokens)} of tokens"
    unit = _UNITS[name] if value == 1 else name.replace("_", " ")
    summary = f"A limit of {value:,.10g} {unit} would have saved {saved} and cut off {cut:,} of {successes}."
    return Replay(name, value, first.height, cut, turns, tokens, usd, summary)
