"""Checks for runs that start over or forget earlier work."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from tracekit.checks.facts import CONTENT, TOOLS, Facts, Trend, runs_where
from tracekit.checks.inputs import Runs
from tracekit.checks.registry import check
from tracekit.checks.results import Outcome
from tracekit.checks.run_tree import Invocation, Row, RunView
from tracekit.core.config import Settings
from tracekit.core.formatting import clip, plural
from tracekit.privacy.dropping import DROPPED

_OPENING = 60  # characters
_AGAIN = re.compile(
    r"\b(?:again|once more|one more time|repeat|re-?(?:do|run|try|check)|still|same)\b", re.IGNORECASE
)
_HAS_TOKENS = runs_where(pl.col("input_tokens").is_not_null())


def _can_compare_replies(invocations: pl.DataFrame, settings: Settings) -> pl.Expr:
    return pl.col("has_content") | pl.col("run_id").is_in(invocations.filter("has_marks")["run_id"].implode())


@check(
    "conversation-reset",
    mast="2.1",
    version=2,
    facts=Facts(
        needs=(_can_compare_replies,), mast_score="right on all 3 labelled runs, too few for a score"
    ),
)
def conversation_reset(data: Runs, *, after_turns: int = 6) -> Iterator[Outcome]:
    """The conversation starts over.

    After at least `after_turns` turns of other work, and with no new message from a person, the first
    speaker gives its opening message again, or one that begins with the same 60 characters.

    Why it matters: what was learnt so far is thrown away and paid for again.
    False alarms: an agent that opens every message with a formula is recognised, but one that restates
    its plan now and then is not.
    What to do: Keep the state of the work outside the conversation, and restore it after a restart.
    """
    has_words = (pl.col("text").str.len_bytes() >= _OPENING) | pl.col("text").str.starts_with(DROPPED)
    said = data.turns.filter(has_words).select(
        "run_id", "agent", "turn", "step", opening=pl.col("text").str.slice(0, _OPENING)
    )
    first = pl.col("agent", "turn", "step", "opening").first().over("run_id").name.prefix("first_")
    again = said.with_columns(first).filter(
        pl.col("agent") == pl.col("first_agent"),
        pl.col("opening") == pl.col("first_opening"),
        pl.col("turn") > pl.col("first_turn") + after_turns,
        pl.col("first_turn") <= 2,
    )
    openings = dict(again.select("run_id", "first_step").iter_rows())
    for run in data.view(again):
        opening = run.steps[openings[run.row["run_id"]] - 1]
        talk = _until_next_request(run, opening["step"])
        if run.work_of(opening).parent:  # A sub-agent that is given another task is meant to start afresh.
            talk = (step for step in talk if step["invocation"] == opening["invocation"])
        own = [
            step
            for step in talk
            if step["kind"] == "model" and step["agent"] == opening["agent"] and step["text"]
        ]
        restarts = _restarts(opening, own, after_turns)
        if restarts:
            quote = clip(opening["text"], 100)
            yield run.work_of(restarts[0]).finding(
                f"{opening['agent']} started over {plural(len(restarts), 'time')}, "
                f'first at turn {restarts[0]["turn"]}: "{quote}".',
                restarts,
                evidence={"quote": quote, "times": len(restarts)},
                wasted_turns=list(range(opening["turn"], restarts[-1]["turn"])),
            )


def _restarts(opening: Row, later: list[Row], after_turns: int) -> list[Row]:
    """Returns to the opening with at least two different messages of the agent's own between."""
    found: list[Row] = []
    between: set[str] = set()
    for step in later:
        if step["text"][:_OPENING] != opening["text"][:_OPENING]:
            between.add(step["text"])
            continue
        if len(between) >= 2 and step["turn"] > (found[-1] if found else opening)["turn"] + after_turns:
            found.append(step)
        between.clear()
    return found


@check(
    "lost-history",
    severity="info",
    mast="1.4",
    version=3,
    facts=Facts(role="loop-effect", needs=(TOOLS, _HAS_TOKENS), info_shows_mode=True),
)
def lost_history(data: Runs, *, shrinks_to: float = 0.5, repeats: int = 2) -> Iterator[Outcome]:
    """After its context shrank, an agent redid what it had done.

    A turn's input falls to `shrinks_to` of the one before, and at least `repeats` later calls repeat
    calls from before the fall, with the same results.

    Why it matters: truncation or compaction dropped something that the agent still needed.
    False alarms: re-reading a file on purpose after compaction.
    What to do: Make the summary keep what was tried and found.
    """
    tokens, context = pl.col("input_tokens"), pl.struct("run_id", "invocation").rle_id()
    before, after = (pl.when(context == context.shift(n)).then(tokens.shift(n)) for n in (1, -1))
    turns = data.turns.filter(tokens > 0).select("run_id", "invocation", "step", "turn", "input_tokens")
    turns = turns.sort(pl.col("run_id").rle_id(), "invocation", "step")
    # One small call on the side, after which the context is back, is no fall.
    falls = turns.filter(tokens <= shrinks_to * before, (after < before).fill_null(True))
    runs = {run.row["run_id"]: run for run in data.view(falls)}
    for (run_id, invocation), own in falls.group_by("run_id", "invocation", maintain_order=True):
        work, first = runs[run_id].works[invocation], dict[tuple[int, int], int]()
        again = [
            (step, call)
            for call in work.calls
            if call["call"] and call["outcome"]
            if (step := first.setdefault((call["call"], call["outcome"]), call["step"])) < call["step"]
        ]
        firsts, seconds = sorted(step for step, _ in again), [call["step"] for _, call in again]
        for fall, turn in own.select("step", "turn").iter_rows():
            if bisect.bisect(firsts, fall) - bisect.bisect(seconds, fall) >= repeats:
                redone = [call for step, call in again if step < fall < call["step"]]
                message = f"The context shrank at turn {turn}, and {len(redone)} earlier calls were then made again."
                wasted = runs[run_id].wholly_spent_on(redone)
                yield work.finding(message, redone, evidence={"turn": turn}, wasted_turns=wasted)
                break


@check(
    "stale-request",
    mast="1.4",
    facts=Facts(trend=Trend("runs that went back to an old request"), needs=(TOOLS, CONTENT, _HAS_TOKENS)),
)
def stale_request(data: Runs, *, shrinks_to: float = 0.5) -> Iterator[Outcome]:
    """After its context was compacted, an agent answered an earlier request instead of the current one.

    A turn's input falls to `shrinks_to` of the one before. The agent then ends on calls that it made for an
    earlier request of the run, and gives much the same answer as it did then, although the user has since asked
    for something else.

    Why it matters: the current request goes unanswered, and old actions may be done twice.
    False alarms: a user who asks for the same thing in other words.
    What to do: Put the user's latest request after the summary word for word, and mark earlier ones as done.
    """
    chats = data.invocations.filter(via="message")
    turns = data.turns.join(chats, on="run_id", how="semi", maintain_order="left").filter(
        pl.col("input_tokens") > 0
    )
    has_fallen = pl.col("input_tokens") <= shrinks_to * pl.col("input_tokens").shift().over("run_id", "agent")
    falls = turns.filter(has_fallen)
    runs = {run.row["run_id"]: run for run in data.view(falls)}
    last_falls = falls.unique(["run_id", "invocation"], keep="last", maintain_order=True)
    for run_id, invocation, step, turn in last_falls.select(
        "run_id", "invocation", "step", "turn"
    ).iter_rows():
        run = runs[run_id]
        work = run.works[invocation]
        since = [call for call in work.calls if call["step"] > step]
        if work.row["via"] != "message" or not since or work.steps[-1]["kind"] != "model":
            continue
        for old in reversed([w for n, w in run.works.items() if n < invocation and w.agent == work.agent]):
            made = {call["call"] for call in old.calls} - {None}
            redone = [call for call in since if call["call"] in made]
            likeness = 0.4 if len(redone) == len(since) >= 2 else 0.7
            if since[-1]["call"] in made and _answers_instead(work, old, likeness):
                quote = clip(old.request, 100)
                yield work.finding(
                    f"The context shrank at turn {turn}. The agent then redid {plural(len(redone), 'call')} of an "
                    f'earlier request, and answered that instead of the current one: "{quote}".',
                    [*redone, work.steps[-1]],
                    evidence={"turn": turn, "quote": quote},
                    wasted_turns=[*run.wholly_spent_on(redone), work.steps[-1]["turn"]],
                )
                break


def _answers_instead(work: Invocation, old: Invocation, likeness: float) -> bool:
    """Whether its answer shares this much of the old one's words, and hardly any that are new in its request."""
    if not old.request or _AGAIN.search(work.request or ""):
        return False
    answer, old_answer = _words(work.answer), _words(old.answer)
    asked = {word for word in _words(work.request) - _words(old.request) if len(word) > 3}
    is_alike = bool(answer) and len(answer & old_answer) >= likeness * len(answer | old_answer)
    return is_alike and len(asked) >= 2 and 3 * len(asked & answer) < len(asked)


def _words(text: str | None) -> set[str]:
    return set(re.findall(r"\w+", (text or "")[:5000].lower()))


def _until_next_request(run: RunView, start: int) -> Iterator[dict[str, Any]]:
    return itertools.takewhile(
        lambda s: s["kind"] != "user" or s["name"] or run.work_of(s).parent, run.steps[start:]
    )
