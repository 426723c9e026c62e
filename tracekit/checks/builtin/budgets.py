"""Checks for overspending, and for runs that do not stop cleanly."""

from __future__ import annotations

import itertools
import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from tracekit.checks import rates
from tracekit.checks.agents import AgentData
from tracekit.checks.facts import CONTENT, TOOLS, Evidence, Facts, Trend, runs_with
from tracekit.checks.inputs import AgentRuns, Runs
from tracekit.checks.registry import check
from tracekit.checks.results import Finding, NotEvaluated, Outcome
from tracekit.checks.run_tree import Invocation, Row, end_of, readable, turns_of
from tracekit.core.config import Budget, Settings
from tracekit.core.formatting import duration, listed, percent, plural
from tracekit.core.jsontext import as_list, parsed
from tracekit.core.stats import wilson
from tracekit.lexicon.names import split_name

_PLAN = r"(?i)todo|to_do|plan(?:$|[^aet])|task_?list|checklist|task_?(?:create|update)"
_CLOSED = re.compile(r"done|complete|finish|close|cancel|skip|resolve|remove", re.IGNORECASE)
_ASKING = re.compile(r"\b(?:ask\b|human|escalat|clarif|question|user input|approv)")
_UNITS = {"seconds": "second", "tokens": "token", "tool_calls": "tool call", "retries": "retry"}
_KEEP_CONTENT = "keep or redact content"


def _has_budget(settings: Settings) -> pl.Expr:
    declared = [name for name, agent in settings.agents.items() if agent.budget]
    return pl.col("budget").is_not_null() | pl.col("agent").is_in(declared)


@check(
    "over-budget",
    mast="1.5",
    facts=Facts(role="loop-effect", needs=(runs_with(_has_budget),), reads=("budgets",)),
)
def over_budget(data: Runs) -> Iterator[Outcome]:
    """An agent exceeded its budget.

    Budgets come from `tracekit.run(budget=...)` or from `[agents.NAME.budget]`. Time, tokens and tool
    calls include sub-agents. An agent that stopped for its budget on the turn that exceeded it is `info`.

    Why it matters: the budget is declared but not enforced, so a run can spend without limit.
    False alarms: none; but a limit can be set too low.
    What to do: Call run.limit_reached() before each turn, and stop with the progress so far.
    """
    for run in data.view(data.invocations.filter(_has_budget(data.settings))):
        for work in run.works.values():
            if work.budget:
                yield from _overruns(work, work.budget)


def _overruns(work: Invocation, budget: Budget) -> Iterator[Finding]:
    steps = sorted(
        (s for w in work.family() for s in w.steps if s["kind"] in ("model", "tool")), key=lambda s: s["step"]
    )
    ends = ((end_of(step) if step["kind"] == "model" else step["started_at"]) for step in steps)
    seconds = [(end - work.started).total_seconds() if end and work.started else 0 for end in ends]
    if seconds and work.row["duration_ms"]:
        seconds[-1] = work.row["duration_ms"] / 1000
    tokens = list(
        itertools.accumulate((step["input_tokens"] or 0) + (step["output_tokens"] or 0) for step in steps)
    )
    if tokens:  # Some agents record only a total.
        tokens[-1] = max(tokens[-1], sum(_spent(each, "tokens") for each in work.family()))
    spent: dict[str, list[Any]] = {
        "seconds": seconds,
        "tokens": tokens,
        "tool_calls": list(itertools.accumulate(int(step["kind"] == "tool") for step in steps)),
        "retries": _retries(steps, work.row["invocation"]),
    }
    for name, running in spent.items():
        limit = getattr(budget, name)
        at = next((at for at, value in enumerate(running) if limit is not None and value > limit), None)
        if at is None:
            continue
        later = [step["turn"] for step in steps[at + 1 :] if step["kind"] == "model"]
        where = f" at turn {steps[at]['turn']}" if steps[at]["turn"] else ""
        unit = _UNITS[name] if limit == 1 else name.replace("_", " ")
        yield work.finding(
            f"{work.agent} exceeded its limit of {_number(limit)} {unit}{where}, and reached {_number(max(running))}.",
            [steps[at]],
            severity="info" if work.row["exit_reason"] == "budget" and not later else None,
            evidence={"limit": name, "allowed": limit, "used": max(running)},
            wasted_turns=later,
        )


def _number(value: float) -> str:
    return f"{value:,.3f}".rstrip("0").removesuffix(".")


def _retries(steps: list[Row], invocation: int) -> list[int]:
    """For each step, how many times the same call had failed before it with no success between."""
    failures: Counter[Any] = Counter()
    found = []
    for step in steps:
        is_own_call = step["kind"] == "tool" and step["invocation"] == invocation
        key = step["call"] or step["name"]
        found.append(failures[key] if is_own_call else 0)
        if is_own_call:
            failures[key] = failures[key] + 1 if step["failed"] else 0
    return found


@check("growing-plan", mast="1.5", facts=Facts(needs=(TOOLS, CONTENT)))
def growing_plan(data: Runs, *, growth: int = 4) -> Iterator[Outcome]:
    """The agent's to-do list grows faster than it gets done.

    Over at least three updates of a plan or to-do tool, the open items rise twice or more, and end
    at least `growth` above where they began. At least twice as many were added as were closed.

    Why it matters: such a run has no end in sight.
    False alarms: a task whose size is only found out along the way.
    What to do: Cap the plan's length, and make new items wait until the present ones are done.
    """
    updates = data.calls.filter(
        pl.col("name").str.contains(_PLAN), ~pl.col("reads") | pl.col("name").str.contains("(?i)plan")
    )
    chosen = set(updates.select("run_id", "step").iter_rows())
    for run in data.view(updates.filter(pl.len().over("run_id") >= 3)):
        for work in run.works.values():
            calls = [call for call in work.calls if (run.row["run_id"], call["step"]) in chosen]
            if len(calls) >= 3 and not any(readable(call["arguments"]) for call in calls):
                yield NotEvaluated("the plan is not recorded", _KEEP_CONTENT, run_id=run.row["run_id"])
                continue
            sizes = list(_plan_sizes(calls))
            if len(sizes) < 3:
                continue
            (_, first, closed_before), (_, last, closed) = sizes[0], sizes[-1]
            rises = [b[0] for a, b in itertools.pairwise(sizes) if b[1] > a[1]]
            closed = max(closed - closed_before, 0)
            if len(rises) >= 2 and last - first >= max(growth, closed, 1):
                message = f"The plan grew from {plural(first, 'open item')} to {last}, with {closed or 'none'} closed."
                yield work.finding(
                    message, rises, evidence={"open_at_first": first, "open_at_last": last, "closed": closed}
                )


def _plan_sizes(calls: list[Row]) -> Iterator[tuple[Row, int, int]]:
    """Each update with its open and closed items. A tool is given the whole list, or adds and closes single items."""
    waiting = closed = 0
    for call in calls:
        given = parsed(readable(call["arguments"]))
        values = list(given.values()) if isinstance(given, dict) else [given]
        items = max(map(as_list, values), key=len, default=[])
        if boxes := [
            box for value in values if isinstance(value, str) for box in re.findall(r"\[([ xX])\]", value)
        ]:
            waiting, closed = boxes.count(" "), len(boxes) - boxes.count(" ")
        elif items and not re.search(r"(?i)add|append", call["name"]):
            closed = sum(map(_is_closed, items))
            waiting = len(items) - closed
        elif _CLOSED.search(call["name"]) or _is_closed(given):
            waiting, closed = max(waiting - 1, 0), closed + 1
        elif re.search(r"(?i)add|append|create", call["name"]) and closed:
            waiting += len(items) or 1
        elif re.search(
            r"(?i)add|append|create", call["name"]
        ):  # Writing the first plan item by item is no growth.
            waiting += len(items) or 1
            continue
        else:
            continue
        yield call, waiting, closed


def _is_closed(item: Any) -> bool:
    if not isinstance(item, dict):
        return str(item).lstrip("- ").lower().startswith("[x]")
    state = str(item.get("status") or item.get("state") or "")
    return bool(_CLOSED.match(state)) or any(item.get(key) is True for key in ("done", "completed"))


@check("overworked-subagent", version=2)
def overworked_subagent(data: Runs, *, ratio: float = 5, min_turns: int = 5) -> Iterator[Outcome]:
    """One sub-agent spends far more than others of its kind.

    Among three or more sub-agents of one parent with the same name, numbers aside, one takes at least
    `min_turns` turns and `ratio` times the others' median tokens (or turns, where tokens are unknown).

    Why it matters: it sets the cost and the duration of the whole run, and is often stuck.
    False alarms: one share of the work really is much larger.
    What to do: Give each sub-agent a slice of the budget, and split the work more evenly.
    """
    for run in data.teams:
        for parent in run.works.values():
            groups: dict[str, list[Invocation]] = {}
            for child in parent.children:
                groups.setdefault(re.sub(r"[\W_]*\d+$|[\W_][A-Za-z]$", "", child.agent), []).append(child)
            for peers in (group for group in groups.values() if len(group) >= 3):
                unit = "tokens" if all(peer.row["input_tokens"] for peer in peers) else "turns"
                spent = {peer: sum(_spent(work, unit) for work in peer.family()) for peer in peers}
                lengths = {peer: len(turns_of(peer.family())) for peer in peers}
                for peer, amount in spent.items():
                    if lengths[peer] < min_turns:
                        continue
                    usual, typical = (
                        statistics.median(value for other, value in values.items() if other is not peer)
                        for values in (spent, lengths)
                    )
                    turns = turns_of(peer.family())
                    if usual and amount >= ratio * usual:
                        yield peer.finding(
                            f"{peer.agent} spent {amount:,} {unit}, "
                            f"{amount / usual:.0f} times the median of its {len(peers) - 1} peers.",
                            peer.steps[:1],
                            evidence={"spent": amount, "median": usual},
                            wasted_turns=turns[math.ceil(typical) :],
                        )


def _spent(work: Invocation, unit: str) -> int:
    return (
        len(work.turns)
        if unit == "turns"
        else (work.row["input_tokens"] or 0) + (work.row["output_tokens"] or 0)
    )


@check("stuck-without-asking", mast="2.2", version=2, facts=Facts(role="loop", needs=(TOOLS,)))
def stuck_without_asking(data: Runs, *, failures: int = 4, approaches: int = 3) -> Iterator[Outcome]:
    """The agent keeps failing and never asks for help.

    At least `failures` calls fail or find nothing, `approaches` of them different, with nothing but lookups
    between and no change that succeeds afterwards. The agent neither asks a question nor calls for a person.
    Searches that find nothing are `info` unless they cut the run short, since "there is none" may be the answer.

    Why it matters: a person could often have unblocked it at the second failure.
    False alarms: an unattended agent, which has nobody to ask.
    What to do: Give the agent a way to ask, and tell it to do so after two failed approaches.
    """
    is_fruitless, step, keys = pl.col("failed") | pl.col("empty"), pl.col("step"), ("run_id", "invocation")
    last_change = step.filter(~is_fruitless & ~pl.col("reads")).max().over(keys).fill_null(0)
    fruitless = data.calls.filter(is_fruitless, step > last_change)
    for run in data.view(fruitless.filter(pl.len().over(keys) >= failures)):
        for work in run.works.values():
            failed = _last_failures(work.calls)
            if len(failed) < failures:
                failed = [*itertools.takewhile(lambda c: c["failed"] or c["empty"], work.calls[::-1])][::-1]
            tried = len({call["call"] or call["name"] for call in failed})
            if len(failed) < failures or tried < approaches:
                continue
            after = [step for step in work.steps if step["step"] > failed[0]["step"]]
            words = [step["text"] for step in after if step["kind"] == "model" and step["text"]]
            names = [" ".join(split_name(step["name"] or "")) for step in after if step["kind"] == "tool"]
            asks = any(re.search("[?？]", text[-300:]) for text in words) or any(map(_ASKING.search, names))
            was_answered = any(
                step["kind"] == "user" and not run.work_of(step).parent
                for step in run.steps[failed[0]["step"] : work.steps[-1]["step"] + 1]
            )
            if asks or was_answered or work.row["exit_reason"] == "needs_input":
                continue
            if not all(map(readable, words)):
                yield NotEvaluated(
                    "the agent's words are not recorded", _KEEP_CONTENT, run_id=run.row["run_id"]
                )
                continue
            tools = listed(list(dict.fromkeys(call["name"] for call in failed)))
            ends = sorted({"failed" if call["failed"] else "found nothing" for call in failed})
            has_replied = work.steps[-1]["kind"] == "model" and bool(work.steps[-1]["text"])
            is_cut_off = not has_replied and work.row["exit_reason"] not in ("completed", "incomplete")
            yield work.finding(
                f"{len(failed)} calls to {tools} {' or '.join(ends)}, {tried} of them different, "
                "and the agent never asked for help.",
                failed[2:],
                severity=None if ends == ["failed"] or is_cut_off else "info",
                evidence={"failures": len(failed), "approaches": tried},
                wasted_turns=run.wholly_spent_on(failed[2:]),
            )


def _last_failures(calls: list[Row]) -> list[Row]:
    """The failed calls after the last success. Looking around is no success, unless a lookup was the aim."""
    failing = {call["name"] for call in calls if call["failed"]}
    only_lookups_failed = all(call["reads"] for call in calls if call["failed"])
    ending = itertools.takewhile(
        lambda c: c["failed"] or (c["reads"] and c["name"] not in failing and not only_lookups_failed),
        calls[::-1],
    )
    return [call for call in ending if call["failed"]][::-1]


@check("abrupt-stop", mast="3.1", facts=Facts(role="loop-effect"))
def abrupt_stop(data: Runs) -> Iterator[Outcome]:
    """A run was killed with no recorded reason or progress.

    Its root span never ended although it was in the middle of its work, or it was cancelled or timed
    out by an exception and recorded no progress.

    Why it matters: everything it did is lost, and nothing says where to pick up.
    False alarms: spans that were lost on the way, from a run that did finish.
    What to do: Check a budget before each turn, and end the run yourself with run.stop(reason, progress=...).
    """
    was_cut_off = (
        pl.col("exit_reason").is_in(["cancelled", "timeout"])
        & pl.col("error").is_not_null()
        & pl.col("exit_stated")
    )
    for run in data.view(
        data.runs.filter(was_cut_off | (~pl.col("finished") & (pl.col("exit_reason") == "incomplete")))
    ):
        works, last = list(run.works.values()), run.steps[-1] if run.steps else None
        had_answered = (
            last
            and last["kind"] == "model"
            and (last["text"] or last["finish_reason"] in ("stop", "end_turn"))
        )
        if any(work.row["progress"] for work in works) or (
            had_answered and not run.row["finished"] and not run.work_of(last or {}).parent
        ):
            continue
        how = {"cancelled": "was cancelled", "timeout": "timed out"}.get(
            run.row["exit_reason"], "never ended"
        )
        took = f" and {duration(run.row['duration_ms'])}" if run.row["duration_ms"] else ""
        yield works[0].finding(
            f"The run {how} after {plural(run.row['turns'] or 0, 'turn')}{took}, and recorded no progress.",
            run.steps[-1:],
            wasted_turns=turns_of(works),
        )


def _escalated_share(agent: AgentRuns, _: Evidence) -> pl.DataFrame:
    reached = pl.min_horizontal("items", pl.col("items_escalated").fill_null(0))
    work = agent.invocations.filter(pl.col("items") > 0)
    return work.group_by("run_id").agg(value=reached.sum() / pl.col("items").sum())


@check(
    "high-escalation",
    scope="agent",
    facts=Facts(trend=Trend("the share of a run's items that reach the agent", _escalated_share)),
)
def high_escalation(agent: AgentData, *, share: rates.Share = 0.3, min_items: int = 30) -> Iterator[Outcome]:
    """Too many items are escalated from code to the agent.

    Where code handles the plain cases, record the counts with `run.items(total, escalated=...)`. This
    fires when the agent's share is at least `share`, or has doubled from the older half of the runs
    to the newer and risen by five points.

    Why it matters: items that code used to handle cheaply now cost model calls.
    False alarms: a burst of unusual input.
    What to do: Read a sample of the escalated items, and move the most common kinds into code.
    """
    if not agent.invocations["items"].count():
        return
    work = agent.invocations.select("run_id", "started_at", "items", "items_escalated")
    work = work.filter(pl.col("items") > 0).sort("started_at", "run_id")
    halves = [_escalated(half) for half in (work.head(work.height // 2), work.slice(work.height // 2))]
    hits, count = _escalated(work)
    if count < max(min_items, 1):
        return
    evidence = rates.evidence(hits, count) | {
        "examples": work["run_id"].tail(3).to_list(),
        "runs": work["run_id"].n_unique(),
    }
    stated = rates.stated(hits, count, "item")
    if rates.reaches(hits, count, share):
        yield Finding(
            message=f"{stated} went to the agent.",
            severity=rates.severity_at(count, "warning"),
            evidence=evidence,
        )
    elif all(total >= max(min_items, 1) for _, total in halves):
        before, now = (part / total for part, total in halves)
        if now >= max(2 * before, before + 0.05) and wilson(*halves[1])[0] > wilson(*halves[0])[1]:
            message = (
                f"The agent's share of items rose from {percent(before)} to {percent(now)}; in all, {stated}."
            )
            yield Finding(message=message, severity=rates.severity_at(count, "warning"), evidence=evidence)


def _escalated(work: pl.DataFrame) -> tuple[int, int]:
    return int(
        work.select(pl.min_horizontal("items", pl.col("items_escalated").fill_null(0)).sum()).item()
    ), int(work["items"].sum())
