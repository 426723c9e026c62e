"""The charts of one agent, each with a text description."""

from __future__ import annotations

import math
from collections.abc import Iterator

import altair as alt
import polars as pl

from tracekit.checks import averages, topology
from tracekit.checks.agents import AgentData
from tracekit.checks.inputs import TOKENS, AgentRuns
from tracekit.core.formatting import ending, listed, money, number, percent, plural
from tracekit.report import charts
from tracekit.report.charts import BLUE, GREY, ORANGE, AnyChart
from tracekit.report.document import Picture
from tracekit.report.weekly import Weekly

_MOST_BARS = 40
_MOST_POINTS = 60
_CHARTED = ("run_id", "invocation", "exit_reason", "started_at", "cost_usd", "input_tokens", "output_tokens")
_REASONS = ["completed", "max_turns", "error", "needs_input", "timeout", "budget", "other", "unknown"]


def pictures(weekly: Weekly, agent: AgentData) -> Iterator[tuple[str, Picture]]:
    periods = [*weekly.earlier, (weekly.period.label, weekly.analysis)]
    work = pl.concat(
        piece.invocations.filter(agent=agent.agent).select(*_CHARTED, period=pl.lit(label))
        for label, d in periods
        for piece in d.outlines.holding_agent(agent.agent)
    )
    made = {
        "turns": _turns(agent),
        "exits": _exits(work),
        "cost": _cost(work, weekly.zone),
        "context": _context(agent),
    }
    yield from ((name, picture) for name, picture in made.items() if picture)


def _turns(agent: AgentData) -> Picture | None:
    work, unit = agent.counted, agent.unit
    if work.is_empty():
        return None
    if "run" in work["cap_scope"]:  # The cap counts the turns of a whole chat.
        last = pl.col("exit_reason", "turn_cap").sort_by("invocation").last()
        work, unit = work.group_by("run_id").agg(pl.col("turns").sum(), last), "run"
    p50 = number(averages.median(work["turns"]))
    p95, most = (int(averages.percentile(work["turns"], q) or 0) for q in (0.95, 1))
    hits = work.filter(exit_reason="max_turns").height
    caps = work["turn_cap"].drop_nulls().mode()
    cap = int(caps.sort()[0]) if len(caps) else None
    cap = cap if cap and cap <= 4 * max(most, 5) else None  # A far cap would squeeze the bars out of sight.
    size, kinds = math.ceil((most + 1) / _MOST_BARS), ["usual", "longest 5%", "ran out of turns"]
    kind = pl.when(exit_reason="max_turns").then(2).when(pl.col("turns") > p95).then(1).otherwise(0)
    bins = work.group_by(at=pl.col("turns") // size * size, kind=kind).len().sort("at", "kind")
    stacked = bins.with_columns(top=pl.col("len").cum_sum().over("at"))

    def tip(at: int, kind: int, count: int) -> str:
        turns = plural(at, "turn") if size == 1 else f"{at} to {at + size - 1} turns"
        return f"{turns}: {plural(count, unit)}" + f" ({kinds[kind]})" * bool(kind)

    rows = [
        {
            "x": at - 0.42 * size,
            "x2": at + 0.42 * size,
            "y": top - n,
            "y2": top,
            "kind": kinds[k],
            "tip": tip(at, k, n),
        }
        for at, k, n, top in stacked.rows()
    ]

    def draw() -> AnyChart:
        used = sorted(set(bins["kind"]))
        colours = alt.Scale(domain=[kinds[k] for k in used], range=[(BLUE, GREY, ORANGE)[k] for k in used])
        scale = alt.Scale(domain=[0, max(most, cap or 0) + size], nice=False)
        bars = charts.with_tips(charts.base(rows).mark_rect()).encode(
            x=alt.X(
                "x:Q",
                title="turns",
                scale=scale,
                axis=alt.Axis(tickMinStep=1, format="d", grid=False, tickCount=min(most + 1, 8)),
            ),
            x2="x2:Q",
            y=alt.Y("y:Q", title=f"{unit}s", axis=alt.Axis(tickMinStep=1, tickCount=4)),
            y2="y2:Q",
            color=alt.Color("kind:N", scale=colours),
        )
        rule = charts.base([{"x": cap, "text": f"limit {cap}"}] if cap else []).encode(x="x:Q")
        return alt.layer(
            bars,
            rule.mark_rule(color=ORANGE, strokeDash=[4, 3]),
            rule.mark_text(y=0, dy=-7).encode(text="text:N"),
        )

    return Picture(
        f"Turns (model calls) per {unit}",
        f"Median {p50}, 95% within {p95}, longest {most}; {hits:,} of {work.height:,} ran out of turns.",
        draw,
    )


def _exits(work: pl.DataFrame) -> Picture:
    reason = pl.when(pl.col("exit_reason").is_in(_REASONS)).then("exit_reason").otherwise(pl.lit("other"))
    ends = work.filter(pl.col("invocation") == pl.col("invocation").max().over("run_id"))
    shares = ends.group_by("period", reason=reason, maintain_order=True).len()
    shares = shares.with_columns(
        share=pl.col("len") / pl.col("len").sum().over("period"),
        rank=pl.col("reason").replace_strict({r: n for n, r in enumerate(_REASONS)}),
    )
    present = [each for each in _REASONS if each in shares["reason"]]
    last = shares.filter(period=shares["period"][-1]).sort("share", descending=True)

    def draw() -> AnyChart:
        palette = dict(zip(_REASONS, [*charts.PALETTE[:6], charts.PALETTE[7], GREY], strict=True))
        colours = alt.Scale(domain=list(map(ending, present)), range=[palette[each] for each in present])
        rows = shares.to_dicts()
        for row in rows:
            row["reason"] = ending(row["reason"])
            row["tip"] = (
                f"{row['period']}, {row['reason']}: {plural(row['len'], 'run')} ({percent(row['share'])})"
            )
        chart: AnyChart = charts.with_tips(
            charts.base(rows, 30 * shares["period"].n_unique()).mark_bar()
        ).encode(
            x=alt.X(
                "share:Q", title="share of runs", axis=alt.Axis(format="%", values=[0, 0.25, 0.5, 0.75, 1])
            ),
            y=alt.Y("period:N", title=None, sort=None, axis=alt.Axis(labelLimit=100)),
            color=alt.Color("reason:N", scale=colours, legend=alt.Legend(columns=1)),
            order=alt.Order("rank:Q", sort="descending"),
        )
        return chart

    words = listed(
        [f"{percent(row['share'])} {ending(row['reason'])}" for row in last.iter_rows(named=True)], 7
    )
    return Picture("How runs ended", f"In {last['period'][0]}: {words}.", draw)


def _cost(work: pl.DataFrame, zone: str) -> Picture | None:
    is_priced = work["cost_usd"].count() * 2 > work.height
    spent = work.select(
        "run_id",
        day=pl.col("started_at").dt.convert_time_zone(zone).dt.date(),
        spend=pl.col("cost_usd") if is_priced else TOKENS,
    ).drop_nulls()
    every = "1d" if spent["day"].n_unique() <= _MOST_POINTS else "1mo"
    days = (
        spent.group_by(pl.col("day").dt.truncate(every))
        .agg(pl.col("spend").sum() / pl.col("run_id").n_unique())
        .sort("day")
        .tail(_MOST_POINTS)
    )
    if days.height < 2:
        return None
    formatter = money if is_priced else "{:,.0f}".format

    def draw() -> AnyChart:
        unit, when = "" if is_priced else " tokens", "%Y-%m-%d" if every == "1d" else "%B %Y"
        rows = [
            {"day": str(day), "spend": spend, "tip": f"{day:{when}}: {formatter(spend)}{unit} per run"}
            for day, spend in days.rows()
        ]
        return charts.line(
            charts.base(rows).encode(
                x=alt.X(
                    "day:T",
                    title=None,
                    scale=alt.Scale(type="utc"),
                    axis=alt.Axis(
                        format="%-d %b" if every == "1d" else "%b %Y",
                        tickCount=min(days.height - 1, 4),
                        grid=False,
                    ),
                ),
                y=alt.Y(
                    "spend:Q",
                    title="US dollars per run" if is_priced else "tokens per run",
                    axis=alt.Axis(format="$,~f" if is_priced else "~s", tickCount=4),
                ),
                color=alt.value(BLUE),
            )
        )

    (first, a), (last, b) = days.row(0), days.row(-1)
    return Picture(
        f"{'Cost' if is_priced else 'Tokens'} per run, over time",
        f"From {formatter(a)} on {first} to {formatter(b)} on {last}.",
        draw,
    )


def _inputs_by_turn(part: AgentRuns) -> pl.DataFrame:
    turns = part.system_steps.filter(kind="model").drop_nulls("input_tokens")
    numbered = turns.with_columns(t=pl.int_range(1, pl.len() + 1).over("run_id", "agent"))
    return numbered.group_by("agent", "t").agg("input_tokens")


def _context(agent: AgentData) -> Picture | None:
    growth = topology.growth(agent) if agent.delegates and agent.led.height else None
    if growth is None:
        return None
    turns = agent.collect(_inputs_by_turn)
    counts = turns.group_by("agent").agg(pl.col("input_tokens").list.len().sum().alias("len"))
    busiest = counts.sort("len", "agent", descending=True).head(6)
    points = (
        turns.filter(pl.col("t") <= _MOST_BARS)
        .join(busiest, on="agent", how="semi")
        .group_by("agent", "t")
        .agg(pl.col("input_tokens").explode().median())
        .sort("agent", "t")
    )

    def draw() -> AnyChart:
        rows = points.to_dicts()
        for row in rows:
            row["agent"] = charts.label(row["agent"], 60)
            row["tip"] = f"{row['agent']}, turn {row['t']}: a median of {row['input_tokens']:,.0f} tokens"
        return charts.line(
            charts.base(rows).encode(
                x=alt.X(
                    "t:Q", title="the agent's turn", axis=alt.Axis(tickMinStep=1, format="d", grid=False)
                ),
                y=alt.Y(
                    "input_tokens:Q", title="median tokens read", axis=alt.Axis(format="~s", tickCount=4)
                ),
                color=alt.Color(
                    "agent:N",
                    scale=alt.Scale(range=charts.PALETTE),
                    legend=alt.Legend(columns=1, labelLimit=250),
                ),
            )
        )

    return Picture(
        "Context growth",
        f"About {growth.m:,.0f} more tokens each turn; {percent(growth.reread_share)} of input is read again.",
        draw,
    )
