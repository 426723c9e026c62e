"""Line up the steps of two runs, and say how each pair differs."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from tracekit.core.jsontext import canonical

_AT_ONCE = 200  # steps of each run; difflib's time grows with the square of this, or worse
_ABSENT = object()


class Step(NamedTuple):
    number: int
    kind: str
    name: str | None  # of a tool, or of the agent that takes a turn
    status: str | None
    text: str | None
    arguments: str | None
    result: str | None

    @property
    def is_call(self) -> bool:
        return self.kind in ("tool", "history")


class Pair(NamedTuple):
    a: Step | None
    b: Step | None

    @property
    def difference(self) -> str | None:
        """`alone`, `tool`, `arguments`, `status`, `result` or `text`: the first that applies."""
        a, b = self
        if a is None or b is None:
            return "alone"
        if a.is_call and a.name != b.name:
            return "tool"
        return next(
            (
                name
                for name in ("arguments", "status", "result", "text")
                if getattr(a, name) != getattr(b, name)
            ),
            None,
        )

    @property
    def differs_in_action(self) -> bool:
        """Two runs rarely use the same words, so these are the differences to look at first."""
        is_call = any(step and step.is_call for step in self)
        return self.difference == "status" or (is_call and self.difference in ("alone", "tool", "arguments"))


# Equal calls are matched first, then calls of one tool in the gaps between them, and so on. None matches nothing.
_KEYS: tuple[Callable[[Step], Hashable], ...] = (
    lambda step: (step.name, step.arguments) if step.is_call else None,
    lambda step: step.name if step.is_call else None,
    lambda step: None if step.is_call else (step.kind, step.text),
    lambda step: step.kind,
)


def steps_of(steps: pl.DataFrame) -> list[Step]:
    """A turn that only makes calls is left out, as its calls say what it did."""
    is_turn = pl.col("kind") == "model"
    is_silent = is_turn & (pl.col("text").fill_null("") == "") & pl.col("status").ne_missing("failed")
    shown = steps.filter(~(is_silent & pl.col("kind").shift(-1).eq_missing("tool")))
    name = pl.when(is_turn).then("agent").otherwise("name")
    rows = shown.select("step", "kind", name, "status", "text", "arguments", pl.coalesce("error", "result"))
    return list(itertools.starmap(Step, rows.iter_rows()))


def align(a: Sequence[Step], b: Sequence[Step]) -> list[Pair]:
    """Every step appears once, in its order."""
    pairs: list[Pair] = []
    i = j = 0
    while i < len(a) or j < len(b):
        found = _best(a[i : i + _AT_ONCE], b[j : j + _AT_ONCE])
        if i + _AT_ONCE < len(a) or j + _AT_ONCE < len(b):  # The last steps' partners may lie beyond the cut.
            found = found[: max(len(found) * 3 // 4, 1)]
        pairs += found
        i, j = i + sum(each.a is not None for each in found), j + sum(each.b is not None for each in found)
    return pairs


def _best(a: Sequence[Step], b: Sequence[Step]) -> list[Pair]:
    """One equal call out of order can keep many calls of the same tools apart, so tools alone get a try too."""

    def score(pairs: list[Pair]) -> int:
        return sum(
            2 + (x.arguments == y.arguments) for x, y in pairs if x and y and x.is_call and x.name == y.name
        )

    by_call = list(_aligned(a, b, 0))
    if all(x and y and x.name == y.name for x, y in by_call):
        return by_call
    return max(by_call, list(_aligned(a, b, 1)), key=score)


def _aligned(a: Sequence[Step], b: Sequence[Step], level: int) -> Iterator[Pair]:
    if level == len(_KEYS) or not (a and b):
        yield from (Pair(step, None) for step in a)
        yield from (Pair(None, step) for step in b)
        return
    key = _KEYS[level]
    keyed = [
        [(at, each) for at, step in enumerate(side) if (each := key(step)) is not None] for side in (a, b)
    ]
    i = j = 0
    for x, y in _matches(*([each for _, each in side] for side in keyed)):
        at_a, at_b = keyed[0][x][0], keyed[1][y][0]
        yield from _aligned(a[i:at_a], b[j:at_b], level + 1)
        yield Pair(a[at_a], b[at_b])
        i, j = at_a + 1, at_b + 1
    yield from _aligned(a[i:], b[j:], level + 1)


def _matches(a: list[Hashable], b: list[Hashable]) -> Iterator[tuple[int, int]]:
    """A common start is matched as it is: difflib could prefer a longer stretch further on."""
    same = common_start(a, b)
    yield from ((at, at) for at in range(same))
    for i, j, size in difflib.SequenceMatcher(None, a[same:], b[same:], autojunk=False).get_matching_blocks():
        yield from ((same + i + at, same + j + at) for at in range(size))


def common_start(a: Sequence[Hashable], b: Sequence[Hashable]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False)))


def differing_values(a: Any, b: Any, path: str = "") -> Iterator[tuple[str, str | None, str | None]]:
    """The innermost places at which two JSON values differ, and the JSON of each there, or None if it has none."""
    if isinstance(a, dict) and isinstance(b, dict):
        for key in a | b:
            yield from differing_values(
                a.get(key, _ABSENT), b.get(key, _ABSENT), f"{path}.{key}" if path else key
            )
    elif isinstance(a, list) and isinstance(b, list):
        for at, (x, y) in enumerate(itertools.zip_longest(a, b, fillvalue=_ABSENT)):
            yield from differing_values(x, y, f"{path}[{at}]")
    else:
        left, right = (None if each is _ABSENT else canonical(each) for each in (a, b))
        if left != right:
            yield path, left, right
