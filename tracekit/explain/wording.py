"""Traits and their counts in words, with what to try."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tracekit.checks import registry
from tracekit.core.formatting import clip, ending, percent, plural
from tracekit.explain.expectations import PEERS
from tracekit.explain.mining import Check
from tracekit.explain.traits import Counts, Trait
from tracekit.privacy.dropping import DROPPED


class _Words(NamedTuple):
    clause: str  # completes "the runs that ..."
    advice: str


_QUOTED, _MASKED = 110, 2000  # characters
_WORDS = {
    "missing-write": _Words(
        "left out a required write",
        "Read how these runs end: the agent may refuse, hand off or stop after the first of several changes. "
        "Say in the prompt when the change is allowed, and have it check that every request is done before it closes.",
    ),
    "extra-write": _Words(
        "made a write that the task did not call for",
        "Enforce the conditions for this write in the tool, so that it refuses and says why. A rule that is only "
        "in the prompt gets skipped.",
    ),
    "wrong-argument": _Words(
        "made the right call with a wrong argument",
        "Say in the tool's description where each of these values comes from, and work out in code those that "
        "follow from the rest.",
    ),
    "missing-call": _Words(
        "left out an expected call, such as a lookup or a handoff",
        "Say in the prompt when this call is needed, or make it in code before the agent acts.",
    ),
    "no-tool": _Words(
        "called no tool", "Read what the agent said instead: it may be refusing, asking or guessing."
    ),
    "no-write": _Words(
        "made no write (no call that changes something)",
        "Read where these runs stop, and tell the agent to act once it has what it needs.",
    ),
    "any-write": _Words(
        "made a write (a call that changes something)",
        "Check the changes in a few of these runs against what was asked and allowed. With expected calls "
        "(`tracekit label RUN expected=...`), this names the wrong call or argument.",
    ),
    "several-writes": _Words(
        "made more than one write",
        "Have the agent list the requested changes first, and check each one's result before it closes.",
    ),
    "any-error": _Words(
        "got an error from a tool",
        "`tracekit sql --saved tool-reliability` shows which tools fail. Make their errors say what to change.",
    ),
    "any-empty": _Words(
        "got an empty result from a tool",
        "Make an empty result say what to try instead, and check the queries that the agent sends.",
    ),
    "called": _Words(
        "called {tool}",
        "Check its arguments and results in a few of these runs. It may also just mark the harder requests.",
    ),
    "never-called": _Words(
        "never called {tool}",
        "Check whether these runs needed it. If so, say when to use it, or call it in code.",
    ),
    "called-without": _Words(
        "called {tool} without first calling {detail}",
        "Have {tool} refuse until {detail} has been called, or call {detail} in code first.",
    ),
    "repeated": _Words(
        "called {tool} three times or more",
        "Read what the first calls returned: the tool may not give the agent what it needs.",
    ),
    "found-nothing": _Words(
        "got an empty result from {tool}",
        "Make an empty result say what to try instead, and check the queries that the agent sends.",
    ),
    "error": _Words(
        "got an error from {tool}{error}",
        "Fix the cause in the tool, or make the error say what the agent should change.",
    ),
    "value": _Words(
        "called {tool} with {detail} = {value}",
        "Check what the tool does with this value, and whether the agent should have chosen it.",
    ),
    "omitted": _Words(
        "called {tool} without the argument {detail}",
        "Make the argument required, or check that its default is what these requests need.",
    ),
    "setting": _Words(
        "had {setting}",
        "Find what is different there. If the same tasks also ran elsewhere, `tracekit compare --by` tests it.",
    ),
}
_AGAINST_PEERS = {
    "missing-write": "left out a write that successful runs of the task made",
    "extra-write": "made a write that successful runs of the task did not",
    "wrong-argument": "used other arguments than successful runs of the task",
}
_EXIT_ADVICE = {
    "max_turns": "Read what these runs repeat, and give the agent a way to stop or ask for help.",
    "max_tokens": "Raise the output limit, or ask for the work in smaller pieces.",
    "budget": "Read where the spending goes. `tracekit whatif caps` shows what another limit would do.",
    "timeout": "Find the slow step with `tracekit show`, and give it a time limit of its own.",
    "guardrail": "Check whether the guardrail was right in a few of these runs.",
    "incomplete": "Check whether the process was killed, or spans were lost on the way.",
}


@dataclass(frozen=True)
class Quoting:
    """How text from runs is shown. A page that is shared masks secrets, or leaves content out."""

    content: Callable[[str | None, int], str] = clip
    name: Callable[[str], str] = str

    def label(self, text: str) -> str:
        """The name of a tool, an argument or a tag. It is masked first, since a cut secret fits no pattern."""
        return clip(self.name(text[:_MASKED]), 60)

    def value(self, name: str, text: str | None, length: int) -> str:
        """A value, masked beside its name: only the name shows that `"hunter2"` is a password."""
        return self.content(text and f"{name} = {text}", len(name) + 3 + length).partition(" = ")[2]


def clause(trait: Trait, quoting: Quoting) -> str:
    """Completes "the runs that ...". For a finding, it is the check's title instead."""
    if trait.kind in ("finding", "hint"):
        check = registry.all_checks().get(trait.subject)
        return check.title if check else trait.subject
    if trait.kind == "exit":
        return ending(trait.subject)
    if trait.value == PEERS and trait.kind in _AGAINST_PEERS:
        return _AGAINST_PEERS[trait.kind]
    return _filled(_WORDS[trait.kind].clause, trait, quoting)


def title(trait: Trait, quoting: Quoting) -> str:
    text = clause(trait, quoting)
    if trait.kind in ("finding", "hint"):
        return text
    is_about_run = trait.kind == "setting" or (trait.kind == "exit" and not text.startswith("ran "))
    return f"The {'run' if is_about_run else 'agent'} {text}"


def part_name(trait: Trait, quoting: Quoting) -> str:
    return quoting.label(trait.subject) + (f"({quoting.label(trait.detail)})" if trait.detail else "")


def advice(trait: Trait, quoting: Quoting) -> str:
    if trait.kind == "exit":
        return _EXIT_ADVICE.get(trait.subject, "Read the errors, and retry or handle the commonest in code.")
    return _filled(_WORDS[trait.kind].advice, trait, quoting)


def _filled(template: str, trait: Trait, quoting: Quoting) -> str:
    error = quoting.content(trait.detail, 100)
    return template.format(
        tool=quoting.label(trait.subject),
        detail=quoting.label(trait.detail),
        error=f': "{error}"' if error else "",
        value=quoting.value(trait.detail, f'"{trait.value}"', 60) * (DROPPED not in trait.value)
        or "one particular value",
        setting=clip(quoting.name(f"{trait.subject} = {trait.value[:_MASKED]}"), 120),
    )


def example(
    trait: Trait, step: int | None, seen: str | None, expected: str | None, quoting: Quoting
) -> str | None:
    """What happened in one run."""
    tool = quoting.label(trait.subject)
    if DROPPED in f"{seen}{expected}":
        seen = expected = None
    if trait.kind == "wrong-argument":
        source = "a successful run had" if trait.value == PEERS else "expected"
        name = quoting.label(trait.detail)
        path, is_given, value = quoting.content(seen, _MASKED).partition(" = ")
        value, right = _from_difference(value, quoting.value(path, expected, _MASKED))
        return (
            f"{tool} got {path}{is_given}{value}; {source} {right}."
            if path
            else f"{tool} got a wrong {name}."
        )
    seen = quoting.content(seen, 300 if trait.kind in ("finding", "hint") else _QUOTED)
    expected = quoting.content(expected, _QUOTED)
    if trait.kind in ("missing-write", "missing-call"):
        return f"{tool}({expected}) {'is missing' if step is None else 'failed, and was not put right'}."
    if trait.kind == "extra-write":
        return f"{tool}({seen}) was not expected."
    return seen or None


def _from_difference(first: str, second: str) -> tuple[str, str]:
    """Two values, shortened so that the place where they differ is in view."""
    same = next((at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), 0)
    start = max(same - _QUOTED // 2, 0)
    return clip("…" * bool(start) + first[start:], _QUOTED), clip("…" * bool(start) + second[start:], _QUOTED)


def rates(mine: Counts, everyone: Counts, is_everyone: bool) -> str:
    """A reason's share of failed runs against its share of successful ones."""
    opening = "In" if is_everyone else "Of the runs that could be compared, in"
    if not everyone.known:
        return f"{opening} {mine.total:,} of {plural(everyone.total, 'run')} ({percent(mine.total / everyone.total)})."
    sides = (
        (mine.failed, everyone.failed, "failed run"),
        (mine.succeeded, everyone.succeeded, "successful run"),
    )
    shares = [
        f"{count:,} of {plural(total, noun)} ({percent(count / total)})"
        if count
        else f"none of {plural(total, noun)}"
        for count, total, noun in sides
        if total
    ]
    return f"{opening} {' and '.join(shares)}.{_unjudged(mine)}"


def contrast(text: str, mine: Counts, everyone: Counts) -> str:
    """A pattern's rate of failure against that of the other runs."""
    others = (everyone.failed - mine.failed) / (everyone.known - mine.known)
    return (
        f"{mine.failed:,} of the {mine.known:,} runs that {text} failed ({percent(mine.failed / mine.known)}); "
        f"{percent(others)} of the others did.{_unjudged(mine)}"
    )


def _unjudged(mine: Counts) -> str:
    return f" Also in {plural(mine.no_outcome, 'run')} without an outcome." if mine.no_outcome else ""


def association(check: Check, units: str) -> str:
    if check.how == "fixed":
        return f"An association, not a proven cause. It holds in both halves of the {units}, and is unlikely to be chance."
    which = "" if check.how == "mined" else " runs with no finding"
    return (
        f"An association, not a proven cause. It also held on {units} that it was not found on: "
        f"{check.failed:,} of {check.runs:,}{which} failed, against {check.other_failed:,} of {check.other_runs:,}."
    )


PEERS_CAVEAT = (
    "Weaker evidence: no expected calls are recorded, so successful runs of the same task stand in for them."
)
