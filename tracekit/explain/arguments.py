"""Whether a call's arguments are the expected ones."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from tracekit.core.jsontext import as_dict, as_float, canonical, parsed
from tracekit.lexicon.names import split_name
from tracekit.privacy.dropping import DROPPED

_FREE_TEXT = frozenset(
    "answer body comment content description details explanation message msg note notes reason reply summary text thought".split()  # noqa: SIM905
)
_PROSE_WORDS = 6
_DEEPEST = 20  # Below this, values must be equal.


def wrong(given: dict[str, Any], expected: dict[str, Any]) -> list[str]:
    """The names of the expected arguments that were not given so. Others are free."""
    return [name for name, value in expected.items() if not _fits(name, given.get(name), value)]


def _fits(name: str, seen: Any, expected: Any, depth: int = 0) -> bool:
    """The order of a list, how a number is written and the wording of a message do not matter."""
    if seen == expected or depth > _DEEPEST:
        return bool(seen == expected)
    if seen is not None and _is_dropped(seen) != _is_dropped(expected):
        return True  # Only one of the two runs was pruned, so nothing can be said.
    if isinstance(expected, dict):
        return all(_fits(key, as_dict(seen).get(key), value, depth + 1) for key, value in expected.items())
    if isinstance(expected, list):
        if not isinstance(seen := parsed(seen), list) or len(seen) != len(expected):
            return False
        left = list(seen)
        for item in sorted(expected, key=lambda each: -len(as_dict(each))):  # The most specific choose first.
            at = next((at for at, each in enumerate(left) if _fits(name, each, item, depth + 1)), None)
            if at is None:
                return False
            del left[at]
        return True
    if isinstance(expected, str) and isinstance(seen, str):
        return seen.strip() == expected.strip() or _is_prose(name, seen, expected)
    return None not in (as_float(seen), as_float(expected)) and _exact(seen) == _exact(expected)


def _is_dropped(value: Any) -> bool:
    """Of a dropped object, the keys are marks too."""
    text = next(iter(value), None) if isinstance(value, dict) else value
    return isinstance(text, str) and text.startswith(DROPPED)


def _is_prose(name: str, *texts: str) -> bool:
    is_long = any(
        _is_dropped(text) or len(text.split(maxsplit=_PROSE_WORDS)) >= _PROSE_WORDS for text in texts
    )
    return is_long and not _FREE_TEXT.isdisjoint(split_name(name)[-1:])


def _exact(number: Any) -> Decimal:
    """A float would make two long ids equal."""
    text = str(number).strip()
    return Decimal(text if text.isascii() and text.isdigit() else str(as_float(number)))


def contrast(name: str, seen: Any, expected: Any) -> tuple[str, str]:
    """The innermost part in which two values differ: `path = seen`, and the expected value."""
    path = name
    for _ in range(_DEEPEST):
        if isinstance(expected, dict) and isinstance(seen, dict) and (keys := wrong(seen, expected)):
            name = keys[0]
            path, seen, expected = f"{path}.{name}", seen.get(name), expected[name]
        elif isinstance(expected, list) and isinstance(seen, list) and len(seen) == len(expected) > 0:
            at = next((at for at, item in enumerate(expected) if not _fits(name, seen[at], item)), 0)
            path, seen, expected = f"{path}[{at}]", seen[at], expected[at]
        else:
            break
    return f"no {path}" if seen is None else f"{path} = {canonical(seen)}", canonical(expected)


def spelled(arguments: dict[str, Any]) -> str:
    """Short arguments first: they are the ones that say which call it was."""
    pairs = [f"{name}={canonical(value)}" for name, value in arguments.items()]
    return ", ".join(sorted(pairs, key=lambda pair: len(pair) > 40))
