"""Checks for loops.

They compare values for equality, which redacted and dropped content allow. Only results that differ in
nothing but timings and the like must be readable to be seen as equal.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator

import polars as pl

from tracekit.checks.facts import TOOLS, Facts
from tracekit.checks.inputs import Runs
from tracekit.checks.registry import check
from tracekit.checks.results import NotEvaluated, Outcome
from tracekit.checks.run_tree import Invocation, Row, RunView
from tracekit.core.formatting import clip, listed, path, plural
from tracekit.core.jsontext import as_dict, canonical
from tracekit.derive.invocations import HANDOFF

_CAPTURE = 'turn on content capture; with content = "drop" no text is stored'
_PAGING = re.compile(r"range|page|offset|limit|cursor|start|end|line|next", re.IGNORECASE)


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def _with_repeats(data: Runs, *keys: str) -> list[RunView]:
    """The runs in which some call was made twice."""
    known = data.calls.drop_nulls("call")
    return data.view(known.filter(pl.struct("run_id", "call", *keys).is_duplicated()))


def _without_arguments(data: Runs) -> Iterator[NotEvaluated]:
    for run_id in data.without_arguments:
        yield NotEvaluated("tool arguments are not recorded", _CAPTURE, run_id=run_id)


@check("retry-storm", mast="1.3", version=2, facts=Facts(role="loop", needs=(TOOLS,)))
def retry_storm(data: Runs, *, times: int = 3) -> Iterator[Outcome]:
    """The agent keeps retrying a call that fails the same way.

    One call fails `times` times with the same error, and nothing else is changed in between.

    Why it matters: the retries cost a turn each and cannot succeed.
    False alarms: deliberate backoff on a rate limit, made through the model.
    What to do: Limit retries in code, and make the tool's error tell the model what to do instead.
    """
    yield from _without_arguments(data)
    failures = data.calls.filter("failed").drop_nulls("call")
    for run in data.view(failures.filter(pl.len().over("run_id", "invocation", "call") >= times)):
        for work in run.works.values():
            for storm in _storms(work.calls, times):
                tool, error = storm[0]["name"], clip(storm[0]["result"] or storm[0]["error"], 120)
                same_error = f' and the same error: "{error}"' if error else ""
                yield work.finding(
                    f"{tool} failed {_times(len(storm))} with the same arguments{same_error}.",
                    storm[1:],
                    evidence={"tool": tool, "times": len(storm), "error": error},
                    wasted_turns=run.wholly_spent_on(storm[1:]),
                )


def _storms(calls: list[Row], times: int) -> Iterator[list[Row]]:
    storms: dict[tuple[int, int, int | None], list[Row]] = {}
    last_success: dict[int | None, int] = {}  # of each call; under None, of any call that changes things
    for call in calls:
        if not call["failed"]:
            last_success[call["call"] if call["reads"] and call["call"] else None] = call["step"]
        elif call["call"] is not None:
            since = max(last_success.get(None, 0), last_success.get(call["call"], 0))
            storms.setdefault((since, call["call"], call["outcome"]), []).append(call)
    return (storm for storm in storms.values() if len(storm) >= times)


@check("tool-loop", mast="1.3", version=2, facts=Facts(role="loop", needs=(TOOLS,)))
def tool_loop(data: Runs, *, longest_cycle: int = 6) -> Iterator[Outcome]:
    """The agent loops over the same calls and gets the same results.

    A sequence of up to `longest_cycle` calls comes again with the same arguments and the same
    results; a single call must come three times. Polling that ends with a new result is not a loop. Timings,
    clock times and counters in a result are ignored, unless content is dropped. A change that is made and
    undone twice, then made again, is a loop whatever the results.

    Why it matters: the agent is stuck, and pays for the whole context on every repeat.
    False alarms: polling that was still waiting when the run ended.
    What to do: Tell the model when it repeats itself, and give it a way to stop or ask for help.
    """
    yield from _without_arguments(data)
    for run in _with_repeats(data, "outcome"):
        for work in run.works.values():
            calls = [call for call in work.calls if not HANDOFF.match(call["name"] or "")]
            cycles = list(_cycles(calls, longest_cycle))
            if not cycles and (edits := _undone(calls)):
                yield work.finding(
                    f"{edits[0]['name']} made the same change {_times((len(edits) + 1) // 2)}, undoing it in between.",
                    edits[2:],
                    evidence={"tools": [edits[0]["name"]], "laps": len(edits) // 2},
                    wasted_turns=run.wholly_spent_on(edits[2:]),
                )
            for period, lap in cycles:
                tools = [call["name"] for call in lap[:period]]
                is_one_tool = period > 1 and len(set(tools)) == 1
                cycle = f"A cycle of {period} calls to {tools[0]}" if is_one_tool else path(tools)
                yield work.finding(
                    f"{cycle} ran {_times(len(lap) // period)} in a row with the same arguments and results.",
                    lap[period:],
                    evidence={"tools": tools, "laps": len(lap) // period},
                    wasted_turns=run.wholly_spent_on(lap[period:]),
                )


def _undone(calls: list[Row]) -> list[Row]:
    """Five or more successive changes of which each undoes the last: the same values, in other places."""
    changes = [call for call in calls if not call["reads"] and call["status"] == "succeeded"]
    counts = Counter(call["call"] for call in changes)
    for tool in dict.fromkeys(call["name"] for call in changes if call["call"] and counts[call["call"]] >= 3):
        pairs = itertools.pairwise(call for call in changes if call["name"] == tool)
        for is_undo, streak in itertools.groupby(pairs, key=lambda pair: _is_swap(*pair)):
            if is_undo and len(undos := list(streak)) >= 4:
                return [undos[0][0], *(now for _, now in undos)]
    return []


def _values(call: Row) -> set[str]:
    return {canonical(value) for value in as_dict(call["arguments"]).values()}


def _is_swap(a: Row, b: Row) -> bool:
    """Whether two calls have the same values under the same names, but paired differently."""
    has_same_names = as_dict(a["arguments"]).keys() == as_dict(b["arguments"]).keys()
    return a["call"] != b["call"] and has_same_names and _values(a) == _values(b)


def _cycles(calls: list[Row], longest: int) -> Iterator[tuple[int, list[Row]]]:
    keys = [(c["call"], c["outcome"]) if None not in (c["call"], c["outcome"]) else c["step"] for c in calls]
    at = 0
    while at < len(calls):
        for period in range(1, longest + 1):
            end = at + period
            while end < len(keys) and keys[end] == keys[end - period]:
                end += 1
            lap = calls[at:end]
            if len(lap) >= max(2 * period, 3) and (
                lap[0]["turn"] is None or lap[0]["turn"] != lap[-1]["turn"]
            ):
                inside = {call["call"] for call in lap}
                was_polling = any(
                    c["call"] in inside and keys[i] not in keys[at : at + period]
                    for i, c in enumerate(calls[end : end + period], end)
                )
                if not was_polling:
                    yield period, lap
                at = end - 1
                break
        at += 1


@check(
    "redundant-read", severity="info", mast="1.3", version=2, facts=Facts(role="loop-effect", needs=(TOOLS,))
)
def redundant_read(data: Runs) -> Iterator[Outcome]:
    """The same data is fetched again although nothing has changed.

    A lookup returns what the same lookup returned before, in any agent of the run, with no write and
    no message from the user in between.

    Why it matters: the answer was already in the context, or could have been passed down.
    False alarms: polling, and a re-read after the context was compacted.
    What to do: Cache lookups within a run, and hand sub-agents what their parent has already read.
    """
    yield from _without_arguments(data)
    reads = data.calls.filter("reads", status="succeeded").drop_nulls(["call", "outcome"])
    for run in data.view(reads.filter(pl.struct("run_id", "call", "outcome").is_duplicated())):
        delegations = {work.row["parent_step"] for work in run.works.values()}
        known: dict[int, int] = {}
        again: dict[str, list[Row]] = {}
        for step in run.steps:
            is_write = (
                step["kind"] == "tool"
                and not step["reads"]
                and not step["failed"]
                and step["step"] not in delegations
            )
            if is_write or (step["kind"] == "user" and not run.work_of(step).parent):
                known.clear()
            elif (
                step["reads"]
                and step["status"] == "succeeded"
                and None not in (step["call"], step["outcome"])
            ):
                if known.get(step["call"]) == step["outcome"]:
                    again.setdefault(step["name"], []).append(step)
                known[step["call"]] = step["outcome"]
        for tool, repeats in again.items():
            yield run.work_of(repeats[0]).finding(
                f"{plural(len(repeats), 'call')} to {tool} fetched what the run had already read.",
                repeats,
                evidence={"tool": tool, "times": len(repeats)},
                wasted_turns=run.wholly_spent_on(repeats),
            )


@check(
    "step-repetition",
    mast="1.3",
    version=2,
    facts=Facts(
        role="loop",
        needs=(TOOLS,),
        mast_score="precision 0.97, recall 0.64 on 135 repeated turns in 60 runs",
        info_shows_mode=True,
    ),
)
def step_repetition(data: Runs) -> Iterator[Outcome]:
    """The agent repeats its previous step.

    A turn makes the calls of the turn before, perhaps with an argument added or left out, or changes one
    argument and fails the same way; or an agent says the same thing three times in a row. Results are
    compared as for `tool-loop`. It is `info` when the repeats end in a new result, as polling and retries do,
    when a changed call did not fail, and when the agent got further after one repeat. Reading another page
    or range is not reported, nor is a single retry that succeeds.

    Why it matters: it is the most common failure in the MAST study of agent failures, and every repeat costs a turn.
    False alarms: polling, and actions that are meant to be repeated, such as scrolling.
    What to do: Keep a record of what has been tried where the model can see it, and say when to move on.
    """
    yield from _without_arguments(data)
    for run in data.view(_candidates(data.calls.drop_nulls("call"))):
        for work in run.works.values():
            yield from _repeated_calls(work)
    talk = data.turns.filter(pl.col("text").str.len_bytes() > 0)
    for run in data.view(talk.filter(pl.len().over("run_id", "agent", "text") >= 3)):
        yield from _repeated_words(run)


def _candidates(calls: pl.DataFrame) -> pl.DataFrame:
    """Calls that were made twice, or that follow a call of the same tool and have several arguments."""
    follows = (pl.col("name") == pl.col("name").shift()) & (pl.col("run_id") == pl.col("run_id").shift())
    has_several = pl.col("arguments").str.contains(',"', literal=True)
    return calls.filter(pl.struct("run_id", "call").is_duplicated() | (follows & has_several))


def _repeated_calls(work: Invocation) -> Iterator[Outcome]:
    rounds = [
        list(calls)
        for _, calls in itertools.groupby(work.calls, key=lambda call: call["turn"] or -call["step"])
    ]
    pairs = [(before, now) if _repeats(before, now) else None for before, now in itertools.pairwise(rounds)]
    for is_repeat, streak in itertools.groupby(pairs, key=bool):
        found = [pair for pair in streak if pair] if is_repeat else []
        has_recovered = bool(found) and _any_failed(found[-1][0]) and not _any_failed(found[-1][1])
        if has_recovered:
            found.pop()
        if not found:
            continue
        idle = [
            now for before, now in found if _outcomes(before) == _outcomes(now) and None not in _outcomes(now)
        ]
        is_polling = len(idle) < len(found) and not (len(idle) > 1 and idle[-1] is found[-1][1])
        changed = [now for before, now in found if _made(before) != _made(now)]
        # Two searches that both find nothing are still two searches.
        futile = [now for now in idle if now not in changed or _any_failed(now)]
        last = found[-1][1][-1]["step"]
        is_slip = len(found) == 1 and any(
            call["step"] > last and _got_something(call) and call["call"] not in _made(found[0][1])
            for call in work.calls
        )
        is_harmless = has_recovered or is_polling or is_slip or not futile
        tools = list(dict.fromkeys(call["name"] for call in found[0][1]))
        if has_recovered:
            ending = "before it succeeded"
        elif len(idle) == len(found):
            ending = "and gave the same result"
        elif any(None in _outcomes(now) for _, now in found):
            ending = "and not every result is recorded"
        elif not is_polling:
            ending = "and went on after the result stopped changing"
        else:
            ending = "and the result changed"
        yield work.finding(
            f"The call to {listed(tools)} was repeated {_times(len(found))} with "
            f"{'nearly ' if changed else ''}the same arguments, {ending}.",
            [call for _, now in found for call in now],
            severity="info" if is_harmless else None,
            evidence={"tool": tools[0], "times": len(found)},
            wasted_turns=[] if is_harmless else [now[0]["turn"] for now in futile if now[0]["turn"]],
        )


def _got_something(call: Row) -> bool:
    is_handoff = HANDOFF.match(call["name"] or "")
    return call["status"] == "succeeded" and not call["empty"] and not is_handoff


def _any_failed(calls: list[Row]) -> bool:
    return any(call["failed"] for call in calls)


def _made(calls: list[Row]) -> set[int | None]:
    return {call["call"] for call in calls}


def _outcomes(calls: list[Row]) -> set[int | None]:
    return {call["outcome"] for call in calls}


def _repeats(before: list[Row], now: list[Row]) -> bool:
    made = _made(now)
    if None in made or any(HANDOFF.match(call["name"] or "") for call in now):
        return False
    if made == _made(before):
        return True
    if len(before) > 1 or len(now) > 1 or before[0]["name"] != now[0]["name"]:
        return False
    fails_alike = before[0]["outcome"] == now[0]["outcome"] is not None and now[0]["failed"]
    renamed = as_dict(before[0]["arguments"]).keys() ^ as_dict(now[0]["arguments"]).keys()
    if not (fails_alike or renamed):
        return False
    old, new = _values(before[0]), _values(now[0])
    if fails_alike:
        return len(old & new) >= 2 and (len(old ^ new) <= 2 or old <= new or new <= old)
    reads_on = before[0]["outcome"] != now[0]["outcome"] and any(map(_PAGING.search, renamed))
    is_reworded = min(len(old), len(new)) >= 2 and (old <= new or new <= old)
    return is_reworded and (before[0]["failed"] or not reads_on)


def _repeated_words(run: RunView) -> Iterator[Outcome]:
    """A person's message resets the count. A user message with a speaker's name comes from another agent."""
    acting = {call["turn"] for call in run.calls}
    requests = itertools.accumulate(step["kind"] == "user" and step["name"] is None for step in run.steps)
    said: dict[tuple[str, int], list[Row]] = {}
    for step, request in zip(run.steps, requests, strict=True):
        if step["kind"] == "model":
            said.setdefault((step["agent"], request), []).append(step)
    for (agent, _), turns in said.items():
        for text, same in itertools.groupby(
            turns, key=lambda turn: turn["turn"] not in acting and turn["text"]
        ):
            if text and len(repeats := list(same)[1:]) >= 2:
                yield run.work_of(repeats[0]).finding(
                    f'{agent} said the same thing {len(repeats) + 1} times in a row: "{clip(text, 100)}".',
                    repeats,
                    evidence={"quote": clip(text, 100), "times": len(repeats)},
                    wasted_turns=[turn["turn"] for turn in repeats],
                )
