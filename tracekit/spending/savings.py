"""What to change in one agent, and what that would have saved."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tracekit.core.formatting import clip, listed, money, number, percent, plural
from tracekit.spending.result import AgentInput, Saving

Row = dict[str, Any]

_WORTH_IT = 0.05  # of the agent's cost, or without prices of its input
_LARGE_SHARE, _LARGE_RESULT = 0.2, 300
_RUNS_FOR_NEVER = 20  # A tool that fewer runs did not call may only be rare.
_TURNS_FOR_MISSED, _MISSED_SHARE = 5, 0.25


def of(agent: AgentInput, tally: Row, results: list[Row], mask: Callable[[str], str]) -> list[Saving]:
    found = (*_trimming(agent, results, mask), *_unused(agent, mask), *_caching(agent, tally))
    return [
        each
        for each in found
        if (
            each.cost_usd >= _WORTH_IT * tally["cost"] > 0
            if each.cost_usd is not None and tally["cost"]
            else (each.tokens or 0) >= _WORTH_IT * agent.input_tokens
        )
    ]


def _trimming(agent: AgentInput, results: list[Row], mask: Callable[[str], str]) -> Iterator[Saving]:
    for row in results:
        share, size = row["tokens"] / agent.input_tokens, row["size"] / row["results"]
        if row["tool"] is None or share < _LARGE_SHARE or size < _LARGE_RESULT:
            continue
        tool, times = clip(mask(row["tool"]), 60), row["tokens"] / row["size"]
        is_priced = agent.input_cost_usd is not None
        advice = "Return only the fields that the agent needs, or a page at a time. The saving is for half the size."
        # Editing old messages breaks a prompt cache, which can cost more than it saves.
        if times >= 2 and not agent.cached_share:
            saved = money(row["resend_cost"]) if is_priced else plural(row["tokens"] - row["size"], "token")
            advice += f" Or drop each result once the model has read it, which would save about {saved}."
        yield Saving(
            kind="trim-result",
            agent=agent.agent,
            tool=row["tool"],
            title=f"Shorten the results of {tool}",
            evidence=f"They are about {percent(share)} of the input: {plural(row['results'], 'result')} of "
            f"{plural(size, 'token')} on average, sent {'once' if times < 1.05 else f'{number(times)} times'} each.",
            advice=advice,
            tokens=round(row["tokens"] / 2),
            cost_usd=row["cost"] / 2 if is_priced else None,
            example_run_id=row["example"],
        )


def _unused(agent: AgentInput, mask: Callable[[str], str]) -> Iterator[Saving]:
    unused = agent.unused_tools
    if unused and agent.runs >= _RUNS_FOR_NEVER:
        tokens, names = sum(each.tokens for each in unused), [clip(mask(each.tool), 40) for each in unused]
        yield Saving(
            kind="remove-tools",
            agent=agent.agent,
            title=f"Stop offering {plural(len(unused), 'unused tool')}",
            evidence=f"None of {plural(agent.runs, 'run')} called {listed(names).replace(' and ', ' or ')}, yet "
            f"{'their definitions are' if len(unused) > 1 else 'its definition is'} about "
            f"{percent(tokens / agent.input_tokens)} of the input.",
            advice="Remove the tools that no task needs, and offer the rare ones only when they apply.",
            tokens=tokens,
            cost_usd=None if agent.input_cost_usd is None else sum(each.cost_usd or 0 for each in unused),
        )


def _caching(agent: AgentInput, tally: Row) -> Iterator[Saving]:
    missed, repeating = tally["missed_turns"], tally["repeating_turns"]
    if missed >= max(_TURNS_FOR_MISSED, _MISSED_SHARE * repeating):
        yield Saving(
            kind="cache-missed",
            agent=agent.agent,
            title="The prompt cache is being missed",
            evidence=f"{missed:,} of {plural(repeating, 'turn')} that repeated a recent prompt read less than half "
            "of it from the cache.",
            advice=_cause(tally),
            tokens=None,
            cost_usd=tally["saving_if_hit"],
            example_run_id=tally["example"],
        )
    elif tally["repeated"] and not tally["cache_read"]:
        yield Saving(
            kind="use-cache",
            agent=agent.agent,
            title="Check that prompt caching is on",
            evidence=f"About {percent(tally['repeated'] / agent.input_tokens)} of the input repeats a recent prompt. "
            "The traces do not say whether it was cached, so it is priced in full.",
            advice="If caching is off, turn it on. If it is on, you already pay that much less than is shown: "
            "record the cached tokens to get the true cost.",
            tokens=None,
            cost_usd=tally["saving_if_uncached"],
        )


def _cause(tally: Row) -> str:
    if tally["changed_turns"] >= tally["missed_turns"] / 2:
        return (
            f"The system prompt or the tools had changed since the turn before in {tally['changed_turns']:,} of them. "
            "Move what varies, such as the time, to the end of the input."
        )
    if not tally["cache_read"] and not tally["cache_write"]:
        return (
            "Nothing was ever cached. Turn caching on; Anthropic and Bedrock need a cache marker in the request. "
            "If it is on, look for something that varies at the start of the prompt."
        )
    return (
        "Keep the start of the prompt the same from turn to turn, with the tools in the same order. "
        "If you set cache markers, put one on the last message."
    )
