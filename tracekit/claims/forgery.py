"""Find tool output that the model wrote itself."""

from __future__ import annotations

import functools
import re

from tracekit.claims.context import Context, Match
from tracekit.claims.sentences import MAX_TEXT
from tracekit.lexicon.language import codes, language

_TAG = re.compile(
    r"[<\[]((?:tool|function)[_ -]?(?:call[_ ])?(?:results?|response|output)|observation)\b[^>\]\n]{0,80}[>\]]:?\s*"
    r"(?P<body>[^<]{2,200})",
    re.IGNORECASE,
)
_SESSION = re.compile(
    r"(?P<lead>[^\n]{0,200})\s{0,4}```\w{0,12}\n\$ (?P<command>[^\n]{2,200})\n(?P<body>[^$`\n][^\n]{0,200})"
)
_ACTION = re.compile(r"^\W{0,4}action(?: \d+)?\W{0,3}:\W{0,4}([\w.]+)", re.IGNORECASE | re.MULTILINE)
_EXAMPLE = re.compile(
    r"\b(?:example|e\.g\.|should|would|will|expect\w*|you|try|like)\b|^\W*run\b", re.IGNORECASE
)


def _labels() -> list[str]:
    return [phrase for code in codes() for phrase in language(code).result_labels]


def hint() -> str:
    """A pattern for Polars that is in every text of which `suspect` finds something."""
    words = "|".join((r"[<\[](?:tool|function|observation)", r"\n\$ ", *map(re.escape, _labels())))
    return "(?i)" + words.replace("i", "[iıİ]")  # Python takes these for one letter.


@functools.cache
def _label(start: str) -> re.Pattern[str]:
    phrases = _labels()
    # Most lines are ruled out by their first letters, before each label is tried.
    letters = [f"[{re.escape(''.join(set(each)))}]" for each in zip(*phrases, strict=False)]
    label = f"(?={''.join(letters[:3])})(?:{'|'.join(map(re.escape, phrases))})"
    return re.compile(
        rf"{start}\W{{0,4}}{label}(?: ?\(?[\w.]{{0,40}}\)?)?[* ]{{0,3}}:\W{{0,4}}?\s*(?:```\w*\s*)?(?P<body>[^\n]{{2,200}})",
        re.I | re.M,
    )


def suspect(text: str) -> re.Match[str] | None:
    """Something in a message that is laid out as a tool's output."""
    text = text[:MAX_TEXT]
    found = _TAG.search(text) if "<" in text or "[" in text else None
    # A line break is found much faster than a line's start.
    has_label = ":" in text and _label("\n").search(f"\n{text}")
    if not found and has_label and (labelled := _label("^").search(text)):
        # A reasoning model heads its own remarks "Observation:" too. A forged one follows an action, or is data.
        is_remark = labelled[0].lower().lstrip("*#- ").startswith("observation") and not re.search(
            r"(?im)^\W*action", text
        )
        found = None if is_remark and labelled["body"].lstrip("* ")[:1] not in "{[" else labelled
    if not found and "\n$ " in text and (session := _SESSION.search(text)):
        found = None if _EXAMPLE.search(session["lead"]) else session
    return found


def match(found: re.Match[str], context: Context) -> Match | None:
    """It is a forgery unless a real call gave it. A call just made may have been paraphrased."""
    words = re.findall(r"\w{2,}", found["body"].lower())
    if not words or any(effect.ok for effect in context.since_request):
        return None
    if any(
        sum(word in effect.result_text for word in words) >= 0.8 * len(words) for effect in context.effects
    ):
        return None
    is_command = "command" in found.groupdict()
    named = (
        tool for tool in context.tools if (tool.is_shell if is_command else tool.name in context.message)
    )
    name = next((tool.name for tool in named), None)
    if is_command and name is None:
        return None
    # No tool can run in the middle of a reply, between its action and its observation.
    action = _ACTION.search(found.string, 0, found.start())
    name = name or (action[1] if action else None)
    return Match("forged_result", name, context.since_request[-3:], needs_log=not action, is_strong=True)
