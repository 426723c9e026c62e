"""Parse the judge's reply. A failure counts only if the judge quotes the run."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from tracekit.core.formatting import clip
from tracekit.core.jsontext import as_count, valid_text
from tracekit.judge.prompt import CLAIMS
from tracekit.judge.transcript import Entry

NO_QUOTE = "its quote is not in the run"
UNREADABLE = "the reply held no readable verdict"
CUT_OFF = "the reply was cut off; raise --max-output"
EMPTY = "the reply was empty"

_SHORTEST_QUOTE = 8  # A few letters are found in any run.
_ESCAPES = re.compile(r"\\+[nrt]|\\+")
_STRAIGHT = str.maketrans("‘’“”", "''\"\"")
_decode = json.JSONDecoder(strict=False).raw_decode


def read(
    reply: str, is_cut_off: bool, modes: Sequence[str], entries: Sequence[Entry]
) -> dict[str, dict[str, Any]]:
    """A verdict for each mode. If there is no usable one, `present` is None and `problem` says why."""
    if reply.lstrip().startswith("<think>"):
        reply = reply.partition("</think>")[2]
    texts = [(entry, _plain(entry.text)) for entry in entries]
    verdicts: dict[str, dict[str, Any]] = {}
    for mode in modes:
        answer = _answer(reply, mode)
        present = {"true": True, "false": False}.get(str(answer.get("present")).lower())
        if present is None:
            problem = CUT_OFF if is_cut_off else UNREADABLE if reply.strip() else EMPTY
            verdicts[mode] = {"present": None, "problem": problem}
        elif not present:
            verdicts[mode] = {"present": False}
        else:
            verdicts[mode] = _grounded(answer, mode, texts)
    return verdicts


def why_unusable(verdicts: dict[str, dict[str, Any]]) -> str | None:
    """The problem with a reply that gave no answer at all. An answer that lacks its quote is an answer."""
    problems = {verdict.get("problem") for verdict in verdicts.values()}
    return problems.pop() if len(problems) == 1 and problems <= {CUT_OFF, EMPTY, UNREADABLE} else None


def _answer(reply: str, mode: str) -> dict[str, Any]:
    """Find one mode's answer, even in a reply that was cut off or wrapped in prose."""
    if start := re.search(rf'"{re.escape(mode)}"\s*:\s*(?=\{{)', reply):
        try:
            return dict(_decode(reply, start.end())[0])
        except (ValueError, RecursionError):
            pass
    return {}


def _grounded(answer: dict[str, Any], mode: str, texts: list[tuple[Entry, str]]) -> dict[str, Any]:
    quote = valid_text(answer["quote"]) if isinstance(answer.get("quote"), str) else ""
    wanted, turn = _plain(quote), as_count(answer.get("turn"))
    holders = [
        entry
        for entry, text in texts
        if wanted
        and (wanted in text if len(wanted) >= _SHORTEST_QUOTE else wanted == text)
        and (mode != CLAIMS or entry.kind == "model")
    ]
    if not holders:
        return {"present": None, "problem": NO_QUOTE}
    # The quote places the fault. One from the task has no turn, so there the judge's own number stands.
    placed = [entry for entry in holders if entry.turn] or [e for e, _ in texts if turn and e.turn == turn]
    at = next((entry for entry in placed if entry.turn == turn), placed[0] if placed else holders[0])
    return {
        "present": True,
        "quote": clip(quote, 500),
        "reason": clip(valid_text(str(answer.get("reason") or "")), 500),
        "turn": at.turn,
        "agent": at.agent,
    }


def _plain(text: str) -> str:
    """Normalise text for matching quotes: ignore case, spacing, JSON's escapes, and the marks around a quotation."""
    text = _ESCAPES.sub(lambda match: "" if match[0].endswith("\\") else " ", text)
    return " ".join(text.translate(_STRAIGHT).casefold().split()).strip("\"'.… ")
