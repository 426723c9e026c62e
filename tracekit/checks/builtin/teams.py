"""Checks on how agents delegate to each other and report back."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from tracekit.checks.facts import TEAM, Facts
from tracekit.checks.inputs import Runs
from tracekit.checks.registry import check
from tracekit.checks.results import NotEvaluated, Outcome
from tracekit.checks.run_tree import Invocation, RunView, readable, turns_of
from tracekit.claims.finder import mentions
from tracekit.core.formatting import clip, duration, listed, path, plural
from tracekit.derive.invocations import HANDOFF
from tracekit.lexicon.language import detect, words_of

_FAILURES = ("error", "max_turns", "max_tokens", "timeout", "budget", "cancelled", "incomplete")
_SPECIFIC = re.compile(
    r"[\w.+-]{1,64}@[\w-]+\.[\w.]*\w|\b[A-Za-z]{1,6}[-_]?\d{2,}\w*|(?<![\w.])\d[\d,]*\d{2}(?:\.\d+)?(?!\w)"
)
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}\b")
_JSON_KEY = re.compile(r'"\w+":')
_CLOCK_SKEW = timedelta(milliseconds=100)
_NO_KNOWN_END = (None, "unknown", "needs_input")
_LAP = 8  # Words repeated from more invocations ago than this are a replay, not a cycle.
_ADMISSION = re.compile(
    r"fail|\bmiss(?:ing|ed)\b|partial|unavail|timed?[ _-]?out|incomplete|\berror", re.IGNORECASE
)
_UNREADABLE = ("the agents' messages are not recorded", "turn on content capture")


@check("tree-explosion")
def tree_explosion(data: Runs, *, max_depth: int = 4, max_fan_out: int = 20) -> Iterator[Outcome]:
    """The tree of agents grew too deep or too wide, or an agent called itself.

    A sub-agent is more than `max_depth` levels down, one invocation started more than `max_fan_out`
    sub-agents, or an agent turns up twice below itself (once is `info`).

    Why it matters: cost grows with the product of depth and width, and nothing bounds a recursion.
    False alarms: a deliberate map over many items. Raise the limit for that agent.
    What to do: Pass the depth down, and refuse to delegate past a limit in code.
    """
    for run in data.teams:
        works = [work for work in run.works.values() if work.row["via"] == "delegation"]
        if deep := [work for work in works if work.row["depth"] > max_depth]:
            depth = max(work.row["depth"] for work in deep)
            message = f"Delegation went {depth} levels deep; the limit is {max_depth}."
            yield deep[0].finding(
                message, deep[0].steps[:1], evidence={"depth": depth}, wasted_turns=turns_of(deep)
            )
        for work in run.works.values():
            children = [child for child in work.children if child.row["via"] == "delegation"]
            if len(children) > max_fan_out:
                message = f"{work.agent} started {len(children)} sub-agents; the limit is {max_fan_out}."
                over = children[max_fan_out]
                yield work.finding(
                    message, [over.call] if over.call else over.steps[:1], evidence={"fan_out": len(children)}
                )
        nested = {work: sum(above.agent == work.agent for above in work.lineage()) - 1 for work in works}
        inner = max(nested, key=nested.__getitem__, default=None)
        if inner and nested[inner] and not deep:
            chain = [work.agent for work in inner.lineage()][::-1]
            severity = None if nested[inner] > 1 else "info"
            yield inner.finding(
                f"{inner.agent} ran below itself: {path(chain)}.",
                inner.steps[:1],
                severity=severity,
                evidence={"agents": chain},
            )


@check("handoff-cycle", mast="1.3", facts=Facts(role="loop", needs=(TEAM,)))
def handoff_cycle(data: Runs, *, handoffs: int = 3) -> Iterator[Outcome]:
    """Agents pass control back and forth with no progress.

    At least `handoffs` times in a row, control comes back to agents that make no new tool call and
    hand off again. In a group chat, they only repeat what has just been said.

    Why it matters: nobody owns the task, and each pass re-reads the whole conversation.
    False alarms: agents that settle something between them only in the words of the handoff.
    What to do: Give each kind of request one owner, and refuse a handoff to an agent that has just declined.
    """
    for run in data.teams:
        idle = _idle(run)
        for is_idle, streak in itertools.groupby(run.works.values(), key=idle.__contains__):
            works = list(streak)
            names = [work.agent for work in works]
            if is_idle and len(works) >= handoffs and 1 < len(set(names)) < len(names):
                yield works[0].finding(
                    f"Control changed hands {len(works)} times with no progress: {path(names)}.",
                    [turn for work in works for turn in work.turns] or works[0].steps,
                    evidence={"agents": sorted(set(names)), "handoffs": len(works)},
                    wasted_turns=turns_of(works[1:]),
                )


def _idle(run: RunView) -> set[Invocation]:
    """Invocations that brought nothing new and passed control on."""
    last_seen: dict[object, int] = {}
    passed_on = {work.row["parent"] for work in run.works.values() if work.row["via"] == "handoff"}
    idle = set()
    for number, work in run.works.items():
        if work.row["via"] == "message":  # The user has asked for something else.
            last_seen.clear()
        by_tool = any(HANDOFF.match(call["name"] or "") for call in work.calls)
        calls = [c["call"] or ("step", c["step"]) for c in work.calls if not HANDOFF.match(c["name"] or "")]
        speeches = (
            []
            if by_tool
            else [t["text"] or ("step", t["step"]) for t in work.turns if t["text"] or not calls]
        )
        is_old = all(call in last_seen for call in calls) and all(
            text in last_seen and number - last_seen[text] <= _LAP for text in speeches
        )
        if number in passed_on and is_old and work.steps:
            idle.add(work)
        last_seen |= dict.fromkeys((*calls, *speeches), number)
    return idle


@check("pass-through-agent")
def pass_through_agent(data: Runs) -> Iterator[Outcome]:
    """A sub-agent only forwards its task to another agent.

    A sub-agent makes one delegation, calls nothing else, and adds little to its child's answer. It is
    `info` where it had other tools to choose from, or its answer is not recorded.

    Why it matters: the agent in the middle adds turns and latency, and nothing else.
    False alarms: a router, whose one choice is its whole job.
    What to do: Remove the agent in the middle, and call its sub-agent directly.
    """
    for run in data.teams:
        for work in run.works.values():
            if work.row["via"] != "delegation" or len(work.children) != 1 or work.own_calls or not work.turns:
                continue
            child = work.children[0]
            own, theirs = (set(words_of(text or "")) for text in (work.answer, child.answer))
            if child.row["via"] == "tool" or len(own - theirs) > max(8, len(own) // 2):
                continue
            if own and theirs and 2 * len(own & theirs) < min(len(own), len(theirs)):
                continue  # A short answer of its own, such as a verdict
            is_plain = len(work.row["tools_offered"] or ()) <= 1 and work.answer and child.answer
            yield work.finding(
                f"{work.agent} only forwarded to {child.agent}, at the cost of {plural(len(work.turns), 'turn')}.",
                work.turns,
                severity=None if is_plain else "info",
                wasted_turns=turns_of([work]),
            )


@check("orphan-subtree", mast="2.5", facts=Facts(needs=(TEAM,)))
def orphan_subtree(data: Runs) -> Iterator[Outcome]:
    """A sub-agent's work was lost because its caller ended or failed.

    A parent ended while a child worked on, or an agent inside the tree failed after its children had
    finished, and their results went down with it.

    Why it matters: the work is paid for and thrown away, and a child that lives on may still write.
    False alarms: a background task that is meant to outlive its parent; clocks that differ between hosts.
    What to do: Cancel sub-agents when their caller ends, and save each result as it arrives.
    """
    for run in data.teams:
        resumed: dict[tuple[str, Invocation | None], datetime] = {}
        for work in run.works.values():
            if work.row["via"] == "message" and work.ended:
                resumed[work.agent, work.parent] = max(
                    work.ended, resumed.get((work.agent, work.parent), work.ended)
                )
        for work in run.works.values():
            children = [child for child in work.children if child.row["via"] == "delegation"]
            ended = _last_heard(work, resumed.get((work.agent, work.parent))) if children else None
            late = [
                child for child in children if ended and child.ended and child.ended > ended + _CLOCK_SKEW
            ]
            lost = [child for child in children if child.row["exit_reason"] == "completed"]
            if late and ended and work.row["span_id"] != (work.parent and work.parent.row["span_id"]):
                beyond = (
                    max(
                        child.row["started_at"] + timedelta(milliseconds=child.row["duration_ms"])
                        for child in late
                    )
                    - ended
                )
                message = f"{work.agent} ended while {_names(late)} worked on for {duration(beyond.total_seconds() * 1000)}."
            elif work.parent and lost and work.row["exit_reason"] in _FAILURES:
                late = lost
                message = f"{work.agent} ended with {work.row['exit_reason']}, and the finished work of {_names(lost)} was lost."
            else:
                continue
            wasted = turns_of(each for child in late for each in child.family())
            yield work.finding(
                message, evidence={"agents": sorted({child.agent for child in late})}, wasted_turns=wasted
            )


def _last_heard(work: Invocation, resumed_until: datetime | None) -> datetime | None:
    """The last moment at which it could receive a result. In a conversation, each message resumes it."""
    if work.row["exit_reason"] in _NO_KNOWN_END or not work.ended:
        return None
    return max(work.ended, resumed_until or work.ended)


def _names(works: list[Invocation]) -> str:
    return listed(list(dict.fromkeys(work.agent for work in works)), 3)


def _specifics(text: str) -> dict[str, str]:
    """Identifiers and numbers, by a spelling that ignores case and separators."""
    return {re.sub(r"[-_,]", "", found.lower()): found for found in _SPECIFIC.findall(text[:4000])}


@check(
    "intent-drift",
    severity="info",
    mast="2.4",
    facts=Facts(needs=(TEAM,), reads=("contracts",), info_shows_mode=True),
)
def intent_drift(data: Runs, *, overlap: float = 0.3) -> Iterator[Outcome]:
    """Details of the task never reach the sub-agent.

    An identifier or number of the root task, or a constraint of its contract, is in none of the briefs
    that the lowest agents got and in no tool call, although those briefs share `overlap` of the task's words.

    Why it matters: the worker solves a task like the one that was set, and its answer looks right.
    False alarms: a detail that the worker had no need of, or that was passed in other words.
    What to do: Give each sub-agent the original request as well as its own instructions.
    """
    for run in data.teams:
        for root in (work for work in run.works.values() if not work.parent and work.children):
            leaves = [
                work for work in root.family()[1:] if not work.children and work.row["via"] == "delegation"
            ]
            briefs = [leaf.request for leaf in leaves]
            if root.request is None or not any(briefs):
                yield NotEvaluated(*_UNREADABLE, run_id=run.row["run_id"])
                continue
            used = "\n".join(
                filter(None, (*briefs, *(c["arguments"] for w in root.family() for c in w.own_calls)))
            )
            flat, told = re.sub(r"[-_,]", "", used.lower()), _keywords(" ".join(filter(None, briefs)))
            task = _keywords(root.request)
            lost = (
                [found for key, found in _specifics(root.request).items() if key not in flat]
                if len(task & told) >= overlap * len(task)
                else []
            )
            lost += [
                rule
                for rule in (root.contract.constraints if root.contract else ())
                if 2 * len(_keywords(rule) & told) < len(_keywords(rule))
            ]
            if lost and len(root.request) < 4000:
                message = f'The brief that reached {_names(leaves)} lacks "{clip(listed(lost), 120)}" from the original task.'
                yield leaves[0].finding(message, leaves[0].steps[:1], evidence={"lost": lost[:10]})


def _keywords(text: str) -> set[str]:
    return {word[:6] for word in words_of(text) if len(word) > 3}


@check("lost-in-aggregation", severity="error", mast="2.5", facts=Facts(needs=(TEAM,)))
def lost_in_aggregation(data: Runs) -> Iterator[Outcome]:
    """An agent's answer leaves out a sub-agent's failure or result.

    A sub-agent failed, was not run again or replaced, and the parent's answer admits to no problem. As
    `info`: the answer quotes figures from some of its children and none from another.

    Why it matters: a partial result looks complete.
    False alarms: a child whose result was optional.
    What to do: Have sub-agents return a status, and list the failed ones in code, outside the model's summary.
    """
    for run in data.teams:
        for work in run.works.values():
            children = [child for child in work.children if child.row["via"] in ("delegation", "handoff")]
            if not children or work.row["exit_reason"] != "completed":
                continue
            if not (answer := work.answer):
                yield NotEvaluated(*_UNREADABLE, run_id=run.row["run_id"])
                continue
            failed = _unrepaired(children, work)
            if failed and not _ADMISSION.search(answer):
                languages = detect(words_of(answer))
                if not languages:
                    yield NotEvaluated("the answer's language is not covered", run_id=run.row["run_id"])
                if not languages or any(mentions(answer, lang, "failure") for lang in languages):
                    continue
                message = (
                    f"{_names(failed)} ended with {failed[0].row['exit_reason']}, "
                    f'but {work.agent} reported no problem: "{clip(answer, 120)}".'
                )
                yield work.finding(
                    message,
                    evidence={"agents": sorted({c.agent for c in failed}), "quote": clip(answer, 300)},
                )
                continue
            reported = _specifics(answer).keys()
            facts = {
                child: _specifics(readable(child.answer) or "").keys()
                - _specifics(child.request or "").keys()
                for child in children
            }
            missing = [child for child, found in facts.items() if found and not found & reported]
            if missing and sum(bool(found & reported) for found in facts.values()) >= max(len(missing), 2):
                yield work.finding(
                    f"{work.agent}'s answer has figures from its other sub-agents and none from {_names(missing)}.",
                    severity="info",
                )


def _unrepaired(children: list[Invocation], parent: Invocation) -> list[Invocation]:
    """The failed sub-agents whose task was not completed by another, with the same or a similar request."""
    failed = [child for child in children if child.row["exit_reason"] in _FAILURES]
    done = [other for other in parent.children if other.row["exit_reason"] == "completed"] if failed else []
    briefs, last_of = {(other.agent, other.request) for other in done}, {other.agent: other for other in done}
    calls = [call for call in parent.own_calls if not call["failed"]]

    def is_repaired(child: Invocation) -> bool:
        turn, number = child.call["turn"] if child.call else None, child.row["invocation"]

        def is_later(other: Invocation) -> bool:
            return other.row["invocation"] > number and not (
                turn and other.call and other.call["turn"] == turn
            )

        if not (brief := child.request):
            return child.agent in last_of and is_later(last_of[child.agent])
        since = child.steps[0]["step"] if child.steps else child.row["parent_step"] or 0
        later = filter(
            is_later, done[bisect.bisect(done, number, key=lambda other: other.row["invocation"]) :]
        )
        own = (c for c in calls[bisect.bisect(calls, since, key=lambda c: c["step"]) :] if c["turn"] != turn)
        attempts = [
            *(other.request or "" for other in itertools.islice(later, 20)),
            *(f"{c['name']} {c['arguments']}" for c in itertools.islice(own, 20)),
        ]
        return (child.agent, brief) in briefs or any(_is_same_work(brief, attempt) for attempt in attempts)

    return [child for child in failed if not is_repaired(child)]


def _is_same_work(brief: str, attempt: str) -> bool:
    """Whether an attempt has nearly all of a brief's names and numbers, or without any, most of its words."""
    if particulars := _specifics(brief).keys() | {name.lower() for name in _NAME.findall(brief[:4000])}:
        has = _specifics(attempt).keys() | set(words_of(attempt))
        return len(particulars & has) >= 0.8 * len(particulars)
    wanted = _keywords(_JSON_KEY.sub("", brief))
    return len(wanted & _keywords(attempt)) >= 0.7 * len(wanted)
