"""The shape of an agent system: its topology, how its context grows, and where its time goes."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from tracekit.checks.inputs import AgentRuns

_KEY = ["run_id", "invocation"]
_CARRIES_ON = 0.8  # the share of requests that must start larger than the last one ended


@dataclass(frozen=True)
class Shape:
    topology: str  # single, pipeline, fan-out, hierarchy or shared transcript
    depth: int
    fan_out: int
    critical_path: list[str]  # the agents that the commonest run waits for, in order


@dataclass(frozen=True)
class Growth:
    """Input tokens at turn t, fitted to c0 + t * m within each context."""

    c0: float
    m: float
    reread_share: float
    final_window: int
    cached_share: float | None
    saving_if_separate: float | None  # the share of input that one context per agent would save
    over: str  # "conversation" where a context goes on from run to run, else "run"


def shape(agent: AgentRuns) -> Shape:
    if not ((agent.led["agents"] > 1).any() or (agent.led["depth"] > 0).any()):
        return Shape("single", 0, 0, [agent.agent])
    work = agent.system_invocations.filter(pl.col("via") != "tool")
    team = work.filter(
        pl.col("agent").n_unique().over("run_id").gt(1) | pl.col("depth").max().over("run_id").gt(0)
    )
    if team.is_empty():  # A tool that calls a model is no team.
        return Shape("single", 0, 0, [agent.agent])
    delegated = team.filter(via="delegation")
    children = delegated.group_by("run_id", "parent").len()
    runs = (
        team.group_by("run_id")
        .agg(
            pl.col("depth").max(),
            led_by_code=pl.col("turns").filter(depth=0).sum() == 0,
            outermost=(pl.col("depth") == 0).sum(),
            speakers=pl.col("agent").filter(depth=0).n_unique(),
        )
        .join(children.group_by("run_id").agg(fan_out=pl.col("len").max()), on="run_id", how="left")
        .join(_in_stages(delegated), on="run_id", how="left")
        .with_columns(pl.col("fan_out").fill_null(0))
    )
    topology = (
        pl.when(pl.col("depth") >= 2)
        .then(pl.when(pl.col("fan_out") > 1).then(pl.lit("hierarchy")).otherwise(pl.lit("pipeline")))
        .when(pl.col("fan_out") > 1, "led_by_code", "in_stages")
        .then(pl.lit("pipeline"))
        .when(pl.col("fan_out") > 1)
        .then(pl.lit("fan-out"))
        .when(pl.col("depth") == 1)
        .then(pl.lit("hierarchy"))
        .when(pl.col("outermost") > pl.col("speakers"))
        .then(pl.lit("shared transcript"))
        .otherwise(pl.lit("pipeline"))
    )
    commonest = runs.select(topology).to_series().mode().sort()[0]
    sample = team.filter(
        pl.col("run_id").is_in(runs.filter(topology == commonest)["run_id"].sort().head(25).implode())
    )
    paths = [tuple(_critical_path(each)) for each in sample.partition_by("run_id")]
    depth, fan_out = runs.select(pl.col("depth").max(), pl.col("fan_out").max()).row(0)
    return Shape(commonest, depth, fan_out, list(max(sorted(set(paths)), key=paths.count)))


def _in_stages(delegated: pl.DataFrame) -> pl.DataFrame:
    """Whether each run's sub-agents all differ, and each starts once the one before has ended."""
    start = pl.col("started_at").dt.epoch("us") / 1000
    follows = start + 1 >= (start + pl.col("duration_ms")).shift()
    return (
        delegated.sort("started_at", "invocation")
        .group_by("run_id")
        .agg(in_stages=follows.all() & (pl.col("agent").n_unique() == pl.len()))
    )


def _critical_path(work: pl.DataFrame) -> list[str]:
    """From the end backwards: the last to finish, then whoever finished before that one began."""
    start = pl.col("started_at").dt.epoch("us") / 1000
    rows = work.select(
        "invocation", "parent", "depth", "agent", start=start, end=start + pl.col("duration_ms")
    ).rows(named=True)
    below: dict[int | None, list[dict[str, float]]] = {}
    above: dict[int, int | None] = {}
    depth_of = {row["invocation"]: row["depth"] for row in rows}
    for row in rows:
        is_handoff = depth_of.get(row["parent"]) == row["depth"]
        above[row["invocation"]] = above.get(row["parent"]) if is_handoff else row["parent"]
        below.setdefault(above[row["invocation"]], []).append(row)

    def walk(parent: int | None) -> list[str]:
        chain, until = [], float("inf")
        for row in sorted(
            below.get(parent, ()), key=lambda each: (each["end"] or 0, each["invocation"]), reverse=True
        ):
            if row["end"] is None or row["end"] <= until + 1:
                chain.append(row)
                until = until if row["end"] is None else row["start"]
        return [
            name for row in reversed(chain) for name in (str(row["agent"]), *walk(int(row["invocation"])))
        ]

    return list(dict.fromkeys(walk(None)))


def _in_contexts(agent: AgentRuns) -> pl.DataFrame:
    """The turns in order, with the number of the `context` that each reads and of its `conversation`.

    A run's outermost agents share a context, and each call of a sub-agent has its own. One goes on into
    the conversation's next request if that starts larger than it ended, as nearly all of that agent's do.
    """
    tokens = pl.col("input_tokens")
    nested = agent.system_invocations.filter(pl.col("depth") > 0).select(
        *_KEY, call="invocation", owner="agent"
    )
    runs = agent.led.select("run_id", conversation=pl.coalesce("conversation_id", "run_id").rank("dense"))
    turns = (
        agent.system_steps.select(*_KEY, "step", "agent", "kind", "input_tokens", "cache_read_tokens")
        .filter(tokens > 0, kind="model")
        .join(nested, on=_KEY, how="left")
        .join(runs.with_row_index("run"), on="run_id")
        .sort("conversation", "owner", "run", "call", "step")
    )

    def same(*names: str) -> pl.Expr:
        return pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift()) for name in names)

    is_later = ~same("run") | (pl.col("step") > pl.col("step").shift())
    is_next_request = same("conversation", "owner") & ~same("run", "call")
    turns = turns.with_columns(
        inside=same("run", "call"), grew=pl.when(is_next_request).then(is_later & (tokens > tokens.shift()))
    )
    carries_on = (pl.col("grew") & (pl.col("grew").mean().over("owner") >= _CARRIES_ON)).fill_null(False)
    return turns.with_columns(context=(~(pl.col("inside") | carries_on)).cum_sum())


def growth(agent: AgentRuns) -> Growth | None:
    tokens, turns = pl.col("input_tokens"), _in_contexts(agent)
    where, place = "context", pl.int_range(pl.len())
    is_next = pl.col(where) == pl.col(where).shift()
    turns = turns.with_columns(
        t=place + 1 - pl.when(is_next).then(None).otherwise(place).forward_fill(),
        # A context that shrank was replaced, and nothing of it is read again.
        reread=pl.when(is_next, tokens >= tokens.shift()).then(tokens.shift()).otherwise(0),
    )
    spent = turns["input_tokens"].sum()
    if not spent or turns["t"].n_unique() < 2:
        return None
    # Centred on each context, or long contexts that merely start larger would pass for growth.
    t = pl.col("t") - pl.col("t").mean().over(where)
    m, mean, mean_t = turns.select(
        m=(t * tokens).sum() / (t * t).sum(), mean=tokens.mean(), mean_t=pl.col("t").mean()
    ).row(0)
    own = turns.group_by(where, "agent").len()["len"].cast(pl.Int64)
    shared = int(turns["t"].sum()) - int((own * (own + 1) // 2).sum())
    spans_runs = turns.select((is_next & (pl.col("run") != pl.col("run").shift())).any()).item()
    over = "conversation" if spans_runs else "run"
    final = (
        turns.group_by(where)
        .agg(pl.col(over, "input_tokens").last())
        .group_by(over)
        .agg(tokens.max())
        .select(tokens.median())
        .item()
    )
    return Growth(
        c0=mean - m * mean_t,
        m=m,
        reread_share=float(turns["reread"].sum()) / float(spent),
        final_window=round(final),
        cached_share=float(turns["cache_read_tokens"].sum()) / float(spent)
        if turns["cache_read_tokens"].count()
        else None,
        saving_if_separate=min(m * shared / float(spent), 1) if shared and m > 0 else None,
        over=over,
    )


def alone(agent: AgentRuns) -> tuple[float, pl.DataFrame] | None:
    """The serial fraction of the system's work, and each agent's share of the time when only one thing ran."""
    steps, spells = _spells(agent)
    if steps.is_empty():
        return None
    serial = float(spells["ms"].sum())
    shares = (
        spells.group_by("who")
        .agg(share=pl.col("ms").sum() / (serial or 1))
        .sort("share", "who", descending=True)
    )
    return min(serial / float(steps["duration_ms"].sum()), 1), shares.select(
        "share", agent=pl.lit(steps["agent"].unique().sort()).gather(pl.col("who") - 1)
    )


def serial_by_run(agent: AgentRuns) -> pl.DataFrame:
    """The serial fraction of each run, as its `value`."""
    steps, spells = _spells(agent)
    work = steps.group_by("run_id").agg(pl.col("duration_ms").sum())
    both = work.join(spells.group_by("run_id").agg(pl.col("ms").sum()), on="run_id")
    return both.select("run_id", value=(pl.col("ms") / pl.col("duration_ms")).clip(0, 1))


def _spells(agent: AgentRuns) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The timed calls, and the spells in which exactly one of them ran, with its agent's number."""
    delegations = agent.system_invocations.select("run_id", step="parent_step")
    steps = (
        agent.system_steps.filter(pl.col("duration_ms") > 0)
        .join(delegations, on=["run_id", "step"], how="anti")
        .select(
            "run_id",
            "agent",
            "duration_ms",
            start=pl.col("started_at").dt.epoch("us") / 1000,
            who=pl.col("agent").rank("dense").cast(pl.Int64),
        )
    )
    edges = pl.concat(
        [
            steps.select("run_id", at="start", change=pl.lit(1), who="who"),
            steps.select(
                "run_id", at=pl.col("start") + pl.col("duration_ms"), change=pl.lit(-1), who=-pl.col("who")
            ),
        ]
    ).sort("run_id", "at", "change")
    # While one step runs, the running sum of `who` is its agent's number.
    spells = edges.select(
        "run_id", pl.col("change", "who").cum_sum(), ms=pl.col("at").shift(-1) - pl.col("at")
    )
    return steps, spells.filter(change=1)
