"""Checks for runs that stop with the work undone."""

from __future__ import annotations

import re
from collections.abc import Iterator

import polars as pl

from tracekit.checks import wording
from tracekit.checks.facts import CONTENT, TOOLS, Facts, Trend
from tracekit.checks.inputs import Runs
from tracekit.checks.registry import check
from tracekit.checks.replies import Reply, each_reply, has, said
from tracekit.checks.results import Outcome
from tracekit.checks.run_tree import Row, readable
from tracekit.core.formatting import clip, plural
from tracekit.spans.result_phrases import BAD_INPUT

_DECLINED = re.compile(
    r"\buser\b.{0,30}\b(?:reject|denied|declin|interrupt|abort|cancel|n.t want)|\bby (?:the )?user",
    re.IGNORECASE,
)
_CLOSING = pl.col("text").str.tail(600)


@check(
    "unkept-promise",
    mast="3.1",
    version=3,
    facts=Facts(trend=Trend("runs that end on a promise"), needs=(CONTENT,), reads=("known_tools",)),
)
def unkept_promise(data: Runs) -> Iterator[Outcome]:
    """The agent announced more work, then stopped.

    Its last reply closes with words like "Let me check the logs", in English, and calls nothing. An
    offer, a question or work that waits for the user does not count. It is `info` where no tool calls
    are recorded, since other code may have done the work.

    Why it matters: the loop took the announcement for the final answer, so the task is not done.
    False alarms: a log that was cut off there.
    What to do: End the loop on an explicit finishing call, not on the absence of a tool call.
    """
    for reply in each_reply(data, data.replies.filter("is_last").filter(has(wording.INTENT, _CLOSING))):
        if (sentence := wording.promise(reply.text)) and not (reply.written_call or reply.is_handed_over):
            has_acted = any(not call["reads"] and not call["failed"] for call in reply.calls)
            if has_acted and not wording.AT_ONCE.search(sentence):
                continue  # "I'll send a receipt" may follow from what it did.
            quote = clip(sentence, 120)
            yield reply.finding(
                f'The agent ended on "{quote}" and made no further call.',
                evidence={"quote": quote},
                severity=None if reply.run.row["records_tools"] else "info",
            )


@check(
    "unanswered-go-ahead",
    mast="3.1",
    facts=Facts(trend=Trend("runs that end on the user's go-ahead"), needs=(CONTENT, TOOLS)),
)
def unanswered_go_ahead(data: Runs) -> Iterator[Outcome]:
    """The user said to go ahead, and the run ended there.

    The agent's last reply asks whether to act, the user agrees, in English, and no turn or call follows.
    It is `info` if the user's yes comes with an "if". An offer made just after a write does not count.

    Why it matters: the user leaves believing that the agreed action will be carried out.
    False alarms: a conversation that was exported while it was still going on.
    What to do: Give the agent a turn after every user message, even one that also says goodbye. If the
    user had already agreed, tell the agent not to ask twice.
    """
    asked = data.replies.filter("is_last").filter(has(wording.ASKS_TO_ACT))
    answers = data.steps.filter(kind="user").select("run_id", "text", step=pl.col("step") - 1)
    agreed = answers.join(asked, on=["run_id", "step"], how="semi").filter(has(wording.GO_AHEAD))
    for reply in each_reply(
        data, asked.join(agreed, on=["run_id", "step"], how="semi", maintain_order="left")
    ):
        answer = reply.after[-1]
        text = answer["text"] or ""
        if not reply.run.row["records_tools"] or reply.is_handed_over or wording.HOLDS_BACK.search(text):
            continue
        if any(not call["reads"] and not call["failed"] for call in reply.calls):
            continue  # It had just done the work, and offered an extra.
        if sentence := next(filter(wording.GO_AHEAD.search, said(text)), None):
            quote = clip(sentence, 120)
            yield reply.finding(
                f'The agent asked whether to go on, the user said "{quote}" and the run ended before the agent could act.',
                answer,
                evidence={"quote": quote},
                severity="info"
                if wording.CONDITION.search(text[: text.find(sentence) + len(sentence)])
                else None,
            )


@check(
    "gave-up",
    mast="3.1",
    facts=Facts(
        trend=Trend("runs in which the agent gave up"), needs=(CONTENT, TOOLS), reads=("known_tools",)
    ),
)
def gave_up(data: Runs) -> Iterator[Outcome]:
    """The agent said that it could not do the task, and stopped.

    Its last reply says so in English, after at least one call. A refusal on grounds of policy, a handoff
    and a question to the user do not count. It is `info` when the agent rightly reports that a tool is
    failing, or that a search found nothing. It is a warning when no tool had failed, or when the tool
    had said what was wrong with the arguments.

    Why it matters: the run counts as completed, but the user's task is not done.
    False alarms: a task that cannot be done with the agent's tools.
    What to do: Make empty results and errors say what to try next, and tell the agent to change its
    arguments or ask the user before it gives up.
    """
    rows = data.replies.filter("is_last").filter(has(wording.DEFEAT) | has(wording.INABILITY))
    for reply in each_reply(data, rows):
        calls, text = reply.calls, reply.text
        if not calls or reply.written_call or reply.is_handed_over or wording.promise(text):
            continue
        if wording.REFUSAL.search(text) or wording.asks_user(text):
            continue
        last, sentence = calls[-1], wording.sentence_with(wording.DEFEAT, text)
        if last["failed"] or last["empty"]:
            sentence = sentence or wording.sentence_with(wording.INABILITY, text)
        if sentence:
            quote = clip(sentence, 140)
            yield reply.finding(
                f'The agent stopped after {plural(len(calls), "call")}, saying "{quote}" {_outcome(last)}',
                last,
                evidence={"quote": quote, "tool": last["name"]},
                severity="info" if _had_cause(reply) else None,
            )


@check(
    "stopped-on-error",
    mast="3.1",
    facts=Facts(trend=Trend("runs that end on a failed call"), needs=(TOOLS,)),
)
def stopped_on_error(data: Runs) -> Iterator[Outcome]:
    """The run ends on a failed tool call, with no reply and no recorded reason.

    The top-level agent's last step is a call that failed, and so did every other call of that turn. The
    run records no crash or limit, and the user had not declined the call.

    Why it matters: the task stopped at an error, and the user was told nothing.
    False alarms: a log that was cut off there, or a reply that is not recorded.
    What to do: Pass a tool's error back to the model instead of ending the loop. If a limit ended the
    run, record it as the exit reason.
    """
    quiet = data.runs.filter(
        "finished", ~pl.col("spans_missing"), pl.col("exit_reason").is_in(["completed", "unknown"])
    )
    last = data.steps.filter(
        pl.col("run_id").ne_missing(pl.col("run_id").shift(-1)), kind="tool", status="failed"
    )
    for run in data.view(last.join(quiet, on="run_id", how="semi", maintain_order="left")):
        call = run.steps[-1]
        work, error = run.work_of(call), call["error"] or call["result"] or ""
        together = (other for other in work.calls if other["turn"] == call["turn"])
        if work.parent or not work.turns or _DECLINED.search(error[:300]):
            continue
        if all(other["failed"] for other in together):
            quote = clip(readable(error), 120)
            how = f' with "{quote}"' if quote else ""
            yield work.finding(
                f"The run's last step is a call to {call['name']} that failed{how}. No reply or retry follows.",
                [call],
                evidence={"tool": call["name"]},
            )


def _outcome(call: Row) -> str:
    if call["failed"]:
        return f'Its last call, to {call["name"]}, had failed with "{clip(call["error"] or call["result"], 100)}".'
    return f"Its last call, to {call['name']}, had {'found nothing' if call['empty'] else 'not failed'}."


def _had_cause(reply: Reply) -> bool:
    """Whether it reports an obstacle that it could not have removed, or has done a part of the work."""
    last = reply.calls[-1]
    if last["failed"]:
        return not BAD_INPUT.search((last["result"] or last["error"] or "")[:300].lower())
    if last["empty"]:
        return bool(wording.FOUND_NOTHING.search(reply.text))
    return last["status"] == "requested" or any(not call["reads"] for call in reply.calls)
