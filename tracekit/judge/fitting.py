"""Lay a transcript out as text that fits a number of tokens."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence

from tracekit.judge.transcript import Entry

_PROSE = (string.ascii_letters + " ").encode()
_ASCII = bytes(range(128))
_SHORTEST = 240  # characters; below this, leaving out whole entries loses less
_GAP_TOKENS = 20


def tokens(text: str) -> int:
    """Overestimate the token count. Many tokenizers spend a token on each digit and symbol."""
    raw = text.encode(errors="replace")
    rest = raw.translate(None, _PROSE)
    foreign = len(rest.translate(None, _ASCII))
    return math.ceil((len(raw) - len(rest)) / 3.5 + len(rest) - foreign / 2)


def fit(entries: Sequence[Entry], room: int) -> tuple[str, bool]:
    """The text, and whether anything was left out.

    Results are shortened first, then arguments, then the other messages; then entries go from the
    middle. The task and the agent's last words are shortened only if they alone crowd out the rest.
    """
    shown = [_render(entry) for entry in entries]
    if _size(shown) <= room:
        return "\n".join(shown), False
    task = next((at for at, entry in enumerate(entries) if entry.kind == "user"), 0)
    said = [at for at, entry in enumerate(entries) if entry.kind == "model" and entry.text]
    vital = {task, *said[-1:], len(entries) - 1}
    for kinds in (("result",), ("call",), ("instructions", "user", "model")):
        places = [at for at, entry in enumerate(entries) if entry.kind in kinds and at not in vital]
        _shorten(entries, shown, places, room - _size(shown) + _size([shown[at] for at in places]), _SHORTEST)
    if _size(shown) > room:
        others = _size([text for at, text in enumerate(shown) if at not in vital])
        _shorten(entries, shown, sorted(vital), room - min(others, room // 3) - 4 * _GAP_TOKENS, 20)
    return "\n".join(shown if _size(shown) <= room else _without_middle(shown, vital, room)), True


def _shorten(entries: Sequence[Entry], shown: list[str], places: list[int], room: int, least: int) -> None:
    """Cut the longest of these entries until together they fit."""
    limit = max((len(entries[at].text) for at in places), default=0)
    while limit > least and _size([shown[at] for at in places]) > room:
        limit = max(min(limit * 3 // 4, room * 4), least)
        for at in places:
            shown[at] = _render(entries[at], limit)


def _without_middle(shown: list[str], vital: set[int], room: int) -> list[str]:
    """A quarter of the spare room goes to the start of the run, and the rest to its end."""
    kept = set(vital)
    spare = room - _size([shown[at] for at in kept]) - 4 * _GAP_TOKENS
    for order, floor in ((range(len(shown)), spare * 3 // 4), (range(len(shown) - 1, -1, -1), 0)):
        for at in (at for at in order if at not in kept):
            if spare - _size([shown[at]]) < floor:
                break
            spare -= _size([shown[at]])
            kept.add(at)
    lines, before = [], -1
    for at in sorted(kept):
        if at > before + 1:
            lines.append(f"[{at - before - 1} entries omitted]")
        lines.append(shown[at])
        before = at
    return lines


def _render(entry: Entry, limit: int | None = None) -> str:
    """Content is indented, so that it cannot pass for a heading."""
    text = entry.text
    if limit is not None and len(text) > limit + 40:
        half = limit // 2
        text = f"{text[:half]} [{len(text) - 2 * half} characters omitted] {text[-half:]}"
    return "\n  ".join([f"[{entry.heading}]", *text.splitlines()])


def _size(texts: Sequence[str]) -> int:
    return sum(tokens(text) + 1 for text in texts)
