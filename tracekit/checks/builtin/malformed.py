"""Checks for replies that are no answer at all: a tool call in text, nothing, or the same words over and over."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

import polars as pl

from tracekit.checks import wording
from tracekit.checks.facts import CONTENT, Facts, Trend
from tracekit.checks.inputs import Runs
from tracekit.checks.registry import check
from tracekit.checks.replies import Reply, each_reply
from tracekit.checks.results import Outcome, Severity
from tracekit.checks.run_tree import Row
from tracekit.checks.written_calls import HINT, WrittenCall
from tracekit.claims import forgery
from tracekit.core.formatting import clip, plural
from tracekit.lexicon.names import split_name

_WANTS_TO_SEE = re.compile(
    r"\b(?:show|print|write|give|generate|draft|output|format|examples?|what|how|convert)\b[^.?!\n]{0,80}"
    r"\b(?:(?:tool|function|api)[ _-]?calls?|the call|json|xml|markup|payload|syntax)\b"
    r"|\b(?:don't|do not|without) (?:actually )?(?:run|call|execut)|\bdry[ -]run\b",
    re.IGNORECASE,
)
_RESULT = re.compile(
    r"\s*(?:[{\[<]|```|\W{0,4}(?:[\w ]{0,20} )?(?:observation|results?|output|response|error|exit ?code)\b[^\n:]{0,60}:)",
    re.IGNORECASE,
)
_BLANK = r"(?s)^(?:\s|\u200b|<\|\w+\|>|</s>|<think(?:ing)?>.*</think(?:ing)?>)*$"
_SPEAKS = frozenset(
    ("user", "message", "reply", "respond", "say", "answer", "finish", "submit", "complete", "done")
)
_SIGN_OFF = re.compile(r"\b(?:thanks?|thank you|bye|goodbye)\b[^?]*$|^\W*ok(?:ay)?\W*$", re.IGNORECASE)
_WANTS_REPEATS = re.compile(r"\brepeat|\b(?:\d+|hundred|thousand) (?:times|copies)\b", re.IGNORECASE)
_PROBE = 40  # characters
_SHORTEST_REPLY = 60  # bytes. Shorter ones, such as "Done.", may well recur.


@check(
    "tool-call-as-text",
    severity="error",
    mast="3.1",
    facts=Facts(
        trend=Trend("runs with a tool call written as text"), needs=(CONTENT,), reads=("known_tools",)
    ),
)
def tool_call_as_text(data: Runs) -> Iterator[Outcome]:
    """The model wrote a tool call into its reply, so nothing ran.

    The reply holds a call as JSON, tags, a ReAct `Action:`, function syntax or a model's own tokens, and
    no call was made in that turn. An example does not count, nor does a call whose result comes back in
    the next message. It is `info` if the agent later called that tool properly.

    Why it matters: the user is shown raw markup, and the action does not happen.
    False alarms: your own code runs the call from the text, and records neither it nor its result.
    What to do: Check that the server's tool parser and chat template match the model. Send a reply that
    looks like a call back to the model as an error, instead of ending the turn.
    """
    found = each_reply(data, data.replies.filter(pl.col("text").str.contains(HINT)))
    for _, own in itertools.groupby(found, lambda reply: reply.run):
        written = [(reply, call) for reply in own if (call := reply.written_call)]
        if any(_was_answered(reply) and not reply.run.calls for reply, _ in written):
            continue  # The agent's tools are called through text.
        lost = [(reply, call) for reply, call in written if _is_lost(reply)]
        unrepaired = [(reply, call) for reply, call in lost if not _was_repaired(reply, call)]
        for reply, call in (unrepaired or lost)[:1]:
            quote = clip(call.text, 140)
            more = f" It did so in {len(lost)} replies." if len(lost) > 1 else ""
            yield reply.finding(
                f'The model wrote a tool call as text, so it did not run: "{quote}".{more}',
                *(other.step for other, _ in lost if other is not reply),
                evidence={"quote": quote, "times": len(lost)},
                severity=None if unrepaired else "info",
                wasted_turns=[other.step["turn"] for other, _ in lost],
            )


def _was_answered(reply: Reply) -> bool:
    """Whether what follows may be the call's result. Without known tools, any next step may be."""
    following = next(iter(reply.after), None)
    if following is None:
        return False
    return not reply.tools or following["kind"] != "user" or bool(_RESULT.match(following["text"] or ""))


def _is_lost(reply: Reply) -> bool:
    run = reply.run.row
    is_recorded = (
        run["records_tools"] or run["has_agent_span"]
    )  # A lone model call shows nothing of its loop.
    is_forged = forgery.suspect(reply.step["text"])  # phantom-action reports that.
    return is_recorded and not is_forged and not _WANTS_TO_SEE.search(reply.request[-2000:])


def _was_repaired(reply: Reply, call: WrittenCall) -> bool:
    later = {step["name"] for step in reply.after if step["kind"] == "tool"}
    return call.tool in later if call.tool in reply.tools else bool(later)


@check(
    "empty-answer",
    severity="error",
    mast="3.1",
    facts=Facts(trend=Trend("runs with an empty answer"), needs=(CONTENT,)),
)
def empty_answer(data: Runs) -> Iterator[Outcome]:
    """The run ended on an empty reply.

    The top-level agent's last turn has no call and no text, or only white space, reasoning or end
    tokens. It is `info` if the agent had just spoken to the user, or the user had only said thanks.
    `empty-deliverable` covers sub-agents.

    Why it matters: the run counts as completed, but the user got no answer.
    False alarms: an answer that is not text, or is delivered outside the recorded messages.
    What to do: Treat an empty reply as an error and ask the model again. If reasoning used up the
    output, raise the token limit.
    """
    text = pl.col("text")
    asked = data.steps.filter(text.is_not_null(), kind="user")
    blank = data.replies.filter("is_last", text.str.contains(_BLANK).fill_null(_wrote_next_to_nothing()))
    for reply in each_reply(
        data, blank.filter(text.is_not_null() | pl.col("run_id").is_in(asked["run_id"].implode()))
    ):
        if reply.work.contract and reply.work.contract.result:
            continue  # empty-deliverable holds it to its contract.
        if reply.step["text"] is None and not _is_known_empty(reply):
            continue
        after = f" after {plural(len(reply.calls), 'tool call')}" if reply.calls else ""
        yield reply.finding(
            f"The agent's last reply{after} was empty.",
            severity="info" if _had_no_more_to_say(reply) else None,
        )


def _wrote_next_to_nothing() -> pl.Expr:
    tokens = pl.col("output_tokens") - pl.col("reasoning_tokens").fill_null(0)
    # Without tokens or a duration it is a message log, where no text means that none was written.
    return (tokens <= 3).fill_null(pl.col("duration_ms").fill_null(0) == 0)


def _is_known_empty(reply: Reply) -> bool:
    """A missing text is an empty one only where this run's messages are recorded."""
    return bool(reply.request) and (not reply.calls or bool(reply.work.row["model_chose"]))


def _had_no_more_to_say(reply: Reply) -> bool:
    turns = [turn for turn in reply.work.turns if turn["step"] < reply.step["step"]]
    if not reply.calls:
        is_follow_up = any(step["kind"] == "model" and step["text"] for step in reply.before)
        return any(turn["text"] for turn in turns) or (
            is_follow_up and bool(_SIGN_OFF.search(reply.request[-200:]))
        )
    last = reply.calls[-1]
    has_spoken = bool(turns and turns[-1]["text"]) or not _SPEAKS.isdisjoint(split_name(last["name"] or ""))
    return reply.is_handed_over or (has_spoken and not last["reads"])


@check(
    "degenerate-reply",
    mast="1.3",
    facts=Facts(trend=Trend("runs with a reply that repeats itself"), needs=(CONTENT,)),
)
def degenerate_reply(data: Runs, *, repeats: int = 10, characters: int = 500) -> Iterator[Outcome]:
    """A reply repeats one passage over and over.

    The same text stands at least `repeats` times in a row, over at least `characters` characters. Data
    in a closed code block does not count, nor does repetition that the user asked for. It is `info` if
    the agent went on working afterwards.

    Why it matters: the model is stuck. The reply is useless, and often runs on to the token limit.
    False alarms: a long list of equal values that is the right answer.
    What to do: Stop the stream when it repeats, and ask again. Try a higher temperature, a repetition
    penalty or a shorter context.
    """
    long = data.turns.filter(pl.col("text").str.len_bytes() >= characters)
    loops = {text: _repetition(text, repeats, characters) for text in long["text"].unique()}
    for reply in each_reply(data, long.filter(pl.col("text").is_in([text for text in loops if loops[text]]))):
        if (loop := loops[reply.step["text"]]) and not _was_asked_for(reply, *loop):
            quote, times = clip(loop[0], 100), loop[1]
            passage = f'"{quote}"' if quote else "white space"
            yield reply.finding(
                f"A reply repeats {passage} {times:,} times in a row.",
                evidence={"quote": quote, "times": times},
                severity=_severity_of_repetition(reply.step, reply.work.steps[-1]),
                wasted_turns=[reply.step["turn"]],
            )


def _severity_of_repetition(turn: Row, last: Row) -> Severity:
    return "info" if last["turn"] != turn["turn"] and last["kind"] != "user" else "warning"


def _was_asked_for(reply: Reply, passage: str, times: int) -> bool:
    request = reply.request[-20_000:]
    return bool(
        _WANTS_REPEATS.search(request) or re.search(rf"\b{times}\b", request) or passage * 3 in request
    )


def _repetition(text: str, repeats: int, characters: int) -> tuple[str, int] | None:
    """A passage and how often it stands in a row. A few places are probed: a loop fills much of its reply."""
    for at in (len(text) - 3 * _PROBE, *(len(text) * quarter // 4 for quarter in (3, 2, 1))):
        start = text.rfind(text[at : at + _PROBE], 0, at + _PROBE - 1) if at > 0 else -1
        if start < 0:
            continue
        period, end = at - start, at
        passage = text[start:at]
        while start >= period and text.startswith(passage, start - period):
            start -= period
        while text.startswith(passage, end):
            end += period
        while start and text[start - 1] == text[start - 1 + period]:
            start -= 1
        times = (end - start) // period + text.startswith(
            text[start : start + period], end - (end - start) % period
        )
        is_data = text.count("```", 0, start) % 2 and "```" in text[end:]
        is_padding = passage.isspace() and not text[start + period :].isspace()
        # Rules, padding and columns of short values are common, so they must run on for longer.
        letters = len(re.findall(r"[^\W\d_]", passage))
        least = characters * (1 if letters >= 12 else 2 if letters and "\n" not in passage else 4)
        if times >= repeats and end - start >= least and not (is_data or is_padding):
            line = text.find("\n", start, start + period) + 1 or start  # Quote it from the start of a line.
            return text[line : line + period], times
    return None


@check(
    "repeated-reply",
    mast="1.3",
    facts=Facts(trend=Trend("runs that keep giving one reply"), needs=(CONTENT,)),
)
def repeated_reply(data: Runs, *, times: int = 3) -> Iterator[Outcome]:
    """The agent keeps giving the user the same reply.

    It gives one reply, word for word, to `times` user messages, and no call changes anything between the
    first and the last. A refusal that it stands by, and a notice after a handoff, do not count.

    Why it matters: the conversation is stuck, and the user's answers change nothing.
    False alarms: a fixed wording that the agent was told to use.
    What to do: Detect a repeated reply in code, and then change course or hand over to a person.
    """
    keys = ["run_id", "agent", "text"]
    rows = data.replies.filter(
        pl.col("text").str.len_bytes() >= _SHORTEST_REPLY, pl.col("via") != "handoff", depth=0
    )
    rows = rows.unique([*keys, "invocation"], maintain_order=True).filter(
        pl.len().over(keys) >= max(times, 2)
    )
    most_repeated = rows.sort(pl.len().over(keys), descending=True, maintain_order=True).unique(
        "run_id", keep="first", maintain_order=True
    )
    found = each_reply(data, rows.join(most_repeated, on=keys, how="semi", maintain_order="left"))
    for _, (first, *again) in itertools.groupby(found, lambda reply: reply.run):
        if first.written_call or first.is_handed_over or wording.REFUSAL.search(first.text):
            continue
        between = first.run.steps[first.step["step"] : again[-1].step["step"]]
        if not any(step["kind"] == "tool" and not (step["reads"] or step["failed"]) for step in between):
            quote = clip(first.text, 120)
            yield again[0].finding(
                f'The agent gave the user the same reply {len(again) + 1} times: "{quote}".',
                *(reply.step for reply in again[1:]),
                evidence={"quote": quote, "times": len(again) + 1},
                wasted_turns=[reply.step["turn"] for reply in again],
            )
