"""An agent's most common tool sequences, and the model calls that putting each in code would save."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
import polars as pl

from tracekit.checks.agents import AgentData, once
from tracekit.checks.inputs import TOKENS, AgentRuns
from tracekit.core.jsontext import as_dict, canonical, parsed
from tracekit.privacy.dropping import DROPPED

_KEY = ["run_id", "invocation"]
_IS_USABLE = (pl.col("tool_calls") > 0) & pl.col("exit_reason").is_in(["completed", "needs_input", "unknown"])
_SAMPLE = 200
_AGREEMENT = 0.9
_FEWEST = 3
_SHORTEST_MATCH = 3
MODEL, UNKNOWN, REQUEST, CONSTANT = "written by the model", "not recorded", "the request", "a constant"
SOMEWHERE = "somewhere in the result"  # at no fixed place, so picking it may still take a model


class Flow(msgspec.Struct):
    """Where one argument of one call comes from."""

    call: int
    tool: str
    argument: str | None
    source: str
    share: float


class Route(msgspec.Struct):
    tools: list[str]
    requests: int
    share: float
    flows: list[Flow]
    model_calls: int
    model_calls_saved: int
    tokens_saved: int | None
    usd_saved: float | None


@once
def commonest(agent: AgentData, top: int) -> list[Route]:
    work = agent.collect(
        lambda part: (
            part.invocations.select(*_KEY, "batch", "tool_path", usable=_IS_USABLE)
            .filter("usable")
            .group_by("tool_path")
            .agg(pl.len(), *_KEY, "batch")
        )
    )
    counts = work.group_by("tool_path").agg(pl.col("len").sum()).filter(pl.col("len") >= _FEWEST)
    paths = sorted(counts.rows(), key=lambda row: (-row[1], row[0]))[:top]
    if not paths:
        return []
    samples = [
        work.filter(pl.col("tool_path") == tools)
        .select(*_KEY, "batch")
        .explode(*_KEY, "batch")
        .sort(_KEY)
        .sample(min(_SAMPLE, count), seed=0)
        for tools, count in paths
    ]
    contents = agent.everyone.contents(pl.concat(samples))
    flows = [_flows(contents.join(sample, on=_KEY, how="semi")) for sample in samples]
    sums = agent.collect(
        lambda part: pl.concat(
            _savings(part, tools, own).with_columns(route=at)
            for at, ((tools, _), own) in enumerate(zip(paths, flows, strict=True))
        )
    )
    return [
        _route(
            tools, count, agent.invocations.height, flows[at], sums.filter(route=at).sum().row(0, named=True)
        )
        for at, (tools, count) in enumerate(paths)
    ]


def lack_turns(paths: list[Route]) -> bool:
    """Whether the saving is unknown, as in a table that only counts each run's model calls."""
    return bool(paths) and not any(route.model_calls for route in paths)


def _savings(part: AgentRuns, tools: list[str], flows: list[Flow]) -> pl.DataFrame:
    """A model still reads the request, writes the answer, and writes each argument that code cannot."""
    work = part.invocations.filter(_IS_USABLE, pl.col("tool_path") == tools)
    own = part.everyone.steps.select(*_KEY, "step", "turn", "kind", "name", "cost_usd", tokens=TOKENS).join(
        work, on=_KEY, how="semi"
    )
    written = [flow.call for flow in flows if flow.source == MODEL]
    kept = _numbered(own.filter(kind="tool") if written else own.clear()).filter(
        pl.col("call").is_in(written)
    )
    turns, turn = own.filter(kind="model"), pl.col("turn")
    saved = turns.filter(turn > turn.min().over(_KEY), turn < turn.max().over(_KEY)).join(
        kept, on=[*_KEY, "turn"], how="anti"
    )
    return saved.select(
        pl.col("tokens", "cost_usd").sum(),
        saved=pl.len(),
        turns=turns.height,
        with_tokens=turns["tokens"].count(),
        with_cost=turns["cost_usd"].count(),
    )


def _route(tools: list[str], requests: int, total: int, flows: list[Flow], sums: dict[str, Any]) -> Route:
    return Route(
        tools,
        requests,
        requests / total,
        flows,
        sums["turns"],
        sums["saved"],
        sums["tokens"] if sums["with_tokens"] else None,
        sums["cost_usd"] if sums["with_cost"] else None,
    )


def _numbered(calls: pl.DataFrame) -> pl.DataFrame:
    """Number calls as a tool path lists them: those of one turn by name."""
    return calls.sort(*_KEY, "turn", "name", "step").with_columns(
        call=pl.int_range(1, pl.len() + 1).over(_KEY)
    )


def _flows(steps: pl.DataFrame) -> list[Flow]:
    asked = steps.filter(kind="user").group_by(_KEY).agg(pl.col("text").str.join(" ").str.to_lowercase())
    requests = {(run_id, number): text for run_id, number, text in asked.iter_rows()}
    seen: dict[tuple[int, str, str | None], list[tuple[str, list[str]]]] = {}
    for key, calls in _numbered(steps.filter(kind="tool")).partition_by(_KEY, as_dict=True).items():
        rows = calls.rows(named=True)
        for row in rows:
            if row["arguments"] is None or DROPPED in row["arguments"]:
                seen.setdefault((row["call"], row["name"], None), []).append(("", []))
                continue
            earlier = [
                each
                for each in rows
                if each["call"] < row["call"] and (row["turn"] is None or each["turn"] != row["turn"])
            ]
            given = parsed(row["arguments"])
            for name, value in (given if isinstance(given, dict) else {"input": given}).items():
                origins = list(_origins(value, requests.get((key[0], key[1]), ""), earlier))
                seen.setdefault((row["call"], row["name"], name), []).append((canonical(value), origins))
    return [
        Flow(*where, *(_source(values) if where[2] else (UNKNOWN, 1.0)))
        for where, values in sorted(seen.items(), key=lambda item: item[0][0])
    ]


def _source(values: list[tuple[str, list[str]]]) -> tuple[str, float]:
    counts = Counter(origin for _, origins in values for origin in dict.fromkeys(origins))
    counts[CONSTANT] = Counter(value for value, _ in values).most_common(1)[0][1] * (len(values) >= _FEWEST)
    source, count = counts.most_common(1)[0]
    return (
        (source, count / len(values))
        if count >= _AGREEMENT * len(values)
        else (MODEL, 1 - count / len(values))
    )


def _origins(value: Any, request: str, earlier: list[dict[str, Any]]) -> Iterator[str]:
    """Every place where this value appeared before the call, most reliable first."""
    text = value if isinstance(value, str) else canonical(value)
    is_distinct = len(text) >= _SHORTEST_MATCH
    for call in earlier:
        for place, leaf in _leaves(parsed(call["result"]), "result"):
            if leaf == value and type(leaf) is type(value):
                yield f"{place} of call {call['call']}"
    if is_distinct and text.lower() in request:
        yield REQUEST
    for call in earlier:
        for name, given in as_dict(parsed(call["arguments"])).items():
            if given == value:
                yield f"argument {name} of call {call['call']}"
        if is_distinct and text in (call["result"] or ""):
            yield f"{SOMEWHERE} of call {call['call']}"


def _leaves(value: Any, place: str, depth: int = 4) -> Iterator[tuple[str, Any]]:
    yield place, value
    if depth and isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{place}.{key}", depth - 1)
    elif depth and isinstance(value, list):
        for at, item in enumerate(value[:20]):
            yield from _leaves(item, f"{place}[{at}]", depth - 1)
