"""What the traces are missing, and how to record it."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from tracekit.core.formatting import listed, plural


@dataclass(frozen=True)
class Gap:
    id: str
    runs: int
    agents: list[str]
    problem: str
    fix: str
    skews_results: bool  # it makes figures wrong, where others only leave them out


_HAS_TURNS = pl.col("turns") > 0
# id, which runs, what they lack, the cure, whether it skews results
_GAPS = (
    (
        "dropped-attributes",
        pl.col("attributes_dropped") & (pl.col("tokens_partial") | pl.col("input_tokens").is_null()),
        "lost token counts when the SDK dropped span attributes, so totals are partial",
        "Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000 in the agent's environment.",
        True,
    ),
    (
        "no-root",
        ~pl.col("finished"),
        "never got a finished root span, and are left out of turn statistics",
        "Shut the tracer provider down before the process exits, and export every service's spans.",
        True,
    ),
    (
        "sampled",
        pl.col("sampled"),
        "come from sampled traces, so rates may be biased",
        "Send tracekit every trace: OTEL_TRACES_SAMPLER=always_on.",
        True,
    ),
    (
        "no-model-calls",
        pl.col("turns").is_null(),
        "have no model calls, so turns are unknown",
        "Instrument the model client as well as the framework.",
        False,
    ),
    (
        "no-usage",
        _HAS_TURNS
        & ~pl.col("attributes_dropped")
        & (pl.col("input_tokens").is_null() | pl.col("tokens_partial")),
        "lack token counts for some or all calls",
        'Record usage; for streamed OpenAI calls pass stream_options={"include_usage": True}.',
        False,
    ),
    (
        "no-price",
        pl.col("input_tokens").is_not_null()
        & (pl.col("cost_usd").is_null() | (pl.col("cost_partial") & ~pl.col("tokens_partial"))),
        "use a model with no known price, so cost is unknown or partial",
        'Add [prices."MODEL"] with input and output to tracekit.toml.',
        False,
    ),
    (
        "no-content",
        ~pl.col("has_content") & pl.col("turns").ne_missing(0),
        "have no messages, arguments or results, so false claims cannot be found",
        "Turn on content capture, such as OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY.",
        False,
    ),
    (
        "no-tools",
        ~pl.col("records_tools"),
        "have no recorded tools, so claimed actions cannot be checked",
        "If the agent has tools, instrument them or record its tool definitions.",
        False,
    ),
    (
        "no-cap",
        (pl.col("turns") > 1) & pl.col("turn_cap").is_null().all().over("agent"),
        "have no recorded turn limit, so running out of turns may go unnoticed",
        "Pass max_turns to tracekit.run, or set it under [agents.NAME] in tracekit.toml.",
        False,
    ),
    (
        "no-time",
        pl.col("started_at").is_null(),
        "have no timestamps, so --since and --until leave them out",
        "Add a timestamp to each conversation or message.",
        False,
    ),
    (
        "no-outcome",
        (pl.col("success").is_null() & pl.col("score").is_null()).all().over("agent"),
        "have no outcome (success or score), so success rates are unknown",
        "Call run.outcome(success=...), or put success or score in the log.",
        False,
    ),
)


def gaps(runs: pl.DataFrame) -> list[Gap]:
    found = []
    lone_calls = runs.select("agent", "exit_reason").filter(~runs["has_agent_span"] & (runs["turns"] == 1))
    # A lone call that asks for a tool, and never hears back, is one turn of a longer run.
    if lone_calls.height > 1 and not lone_calls.filter(exit_reason="unknown").is_empty():
        fix = "Wrap the loop in tracekit.run(), or join the traces by an attribute: tracekit sync --group-by session.id"
        found.append(
            _gap(
                "one-trace-per-call",
                lone_calls,
                "are single model calls, each in a trace of its own",
                fix,
                True,
            )
        )
    for id, condition, problem, fix, skews in _GAPS:
        if not (affected := runs.select(pl.col("agent").filter(condition))).is_empty():
            found.append(_gap(id, affected, problem, fix, skews))
    return found


def _gap(id: str, runs: pl.DataFrame, problem: str, fix: str, skews: bool) -> Gap:
    agents = runs["agent"].unique().sort().to_list()
    if runs.height == 1:
        verb, _, rest = problem.partition(" ")
        singular = {"have": "has", "are": "is", "lost": "lost", "never": "never"}.get(verb, f"{verb}s")
        problem = f"{singular} {rest}".replace("and are", "and is")
    return Gap(
        id, runs.height, agents, f"{plural(runs.height, 'run')} ({listed(agents, 3)}) {problem}.", fix, skews
    )
