"""The shape of an agent system: its topology, how its context grows, and where its time goes."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from tracekit.checks import averages
from tracekit.checks.agents import AgentData, once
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


@once
def shape(agent: AgentData) -> Shape:
    has_team = (agent.led["agents"] > 1).any() or (agent.led["depth"] > 0).any()
    if not has_team or (runs := agent.collect(_teams)).is_empty():  # A tool that calls a model is no team.
        return Shape("single", 0, 0, [agent.agent])
    commonest = runs["topology"].mode().sort()[0]
    is_sampled = pl.col("run_id").is_in(runs.filter(topology=commonest)["run_id"].bottom_k(25).implode())
    sample = agent.collect(lambda part: part.system_invocations.filter(is_sampled, pl.col("via") != "tool"))
    paths = [tuple(_critical_path(each)) for each in sample.partition_by("run_id")]
    depth, fan_out = runs.select(pl.col("depth").max(), pl.col("fan_out").max()).row(0)
    return Shape(commonest, depth, fan_out, list(max(sorted(set(paths)), key=paths.count)))


def _teams(part: AgentRuns) -> pl.DataFrame:
    """The topology, depth and fan-out of each run in which several agents worked."""
    work = part.system_invocations.filter(pl.col("via") != "tool")
    team = work.filter(
        pl.col("agent").n_unique().over("run_id").gt(1) | pl.col("depth").max().over("run_id").gt(0)
    )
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
    return runs.select("run_id", "depth", "fan_out", topology=topology)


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


def _turns(agent: AgentRuns) -> pl.DataFrame:
    """The turns by conversation and `owner`. One is `inside` a request, or starts the next, and says if it `grew`.

    A run's outermost agents share a context, and each call of a sub-agent has its own.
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
    return turns.with_columns(
        inside=same("run", "call"), grew=pl.when(is_next_request).then(is_later & (tokens > tokens.shift()))
    )


@once
def _carrying_on(agent: AgentData) -> pl.Series:
    """The owners whose requests nearly all start larger than the last one ended. A null is the outermost."""
    grew = agent.collect(lambda part: _turns(part).select("owner", "grew").drop_nulls("grew"))
    return grew.group_by("owner").mean().filter(pl.col("grew") >= _CARRIES_ON)["owner"]


def _contexts(agent: AgentData, part: AgentRuns) -> pl.DataFrame:
    """Sums over the turns of each context, in which `t` counts them from 1."""
    tokens, place, turns = pl.col("input_tokens"), pl.int_range(pl.len()), _turns(part)
    is_next = pl.col("inside")
    if turns["grew"].any():
        carries_on = pl.col("owner").is_in(_carrying_on(agent).implode(), nulls_equal=True)
        is_next |= (pl.col("grew") & carries_on).fill_null(False)
    turns = turns.with_columns(
        context=(~is_next).cum_sum(),
        t=place + 1 - pl.when(is_next).then(None).otherwise(place).forward_fill(),
        # A context that shrank was replaced, and nothing of it is read again.
        reread=pl.when(is_next, tokens >= tokens.shift()).then(tokens.shift()).otherwise(0),
    )
    own = turns.group_by("context", "agent").len()
    alone = own.group_by("context").agg(
        t_alone=(pl.col("len").cast(pl.Int64) * (pl.col("len") + 1) // 2).sum()
    )
    sums = (
        turns.with_columns(moment=pl.col("t") * tokens)
        .group_by("context")
        .agg(
            pl.col("t", "input_tokens", "moment", "reread", "cache_read_tokens").sum(),
            pl.col("run", "conversation").last(),
            first_run=pl.col("run").first(),
            turns=pl.len().cast(pl.Int64),
            cached_turns=pl.col("cache_read_tokens").count(),
            final=tokens.last(),
        )
    )
    return sums.join(alone, on="context")


@once
def growth(agent: AgentData) -> Growth | None:
    n, sums = pl.col("turns"), []
    finals: dict[str, list[pl.Series]] = {"run": [], "conversation": []}
    for part in agent.parts():
        contexts = _contexts(agent, part)
        for over, found in finals.items():
            found.append(contexts.group_by(over).agg(pl.col("final").max())["final"])
        sums.append(
            contexts.select(
                pl.col(
                    "turns", "t", "t_alone", "input_tokens", "reread", "cache_read_tokens", "cached_turns"
                ).sum(),
                # Centred on each context, or long contexts that merely start larger would pass for growth.
                covariance=(pl.col("moment") - (n + 1) / 2 * pl.col("input_tokens")).sum(),
                variance=((n * n - 1) / 12 * n).sum(),
                longer_than_a_run=(pl.col("run") != pl.col("first_run")).sum(),
            )
        )
    total = pl.concat(sums).sum().row(0, named=True)
    spent, shared = total["input_tokens"], total["t"] - total["t_alone"]
    if not spent or not total["variance"]:
        return None
    m, over = total["covariance"] / total["variance"], "conversation" if total["longer_than_a_run"] else "run"
    return Growth(
        c0=(spent - m * total["t"]) / total["turns"],
        m=m,
        reread_share=total["reread"] / spent,
        final_window=round(averages.median(pl.concat(finals[over]))),
        cached_share=total["cache_read_tokens"] / spent if total["cached_turns"] else None,
        saving_if_separate=min(m * shared / spent, 1) if shared and m > 0 else None,
        over=over,
    )


def alone(agent: AgentData) -> tuple[float, pl.DataFrame] | None:
    """The serial fraction of the system's work, and each agent's share of the time when only one thing ran."""
    work, times = 0.0, []
    for steps, spells in map(_spells, agent.parts()):
        work += float(steps["duration_ms"].sum())
        own = spells.group_by("who").agg(pl.col("ms").sum())
        times.append(pl.DataFrame([own["ms"], steps["agent"].unique().sort().gather(own["who"] - 1)]))
    if not work:
        return None
    by_agent = pl.concat(times).group_by("agent").sum()
    serial = float(by_agent["ms"].sum())
    shares = by_agent.select("agent", share=pl.col("ms") / (serial or 1))
    return min(serial / work, 1), shares.sort("share", "agent", descending=True)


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
