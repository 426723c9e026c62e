"""Two runs with their steps aligned."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from markupsafe import Markup
from starlette.responses import Response

from tracekit.core.errors import TracekitError
from tracekit.core.formatting import clip
from tracekit.core.jsontext import parsed
from tracekit.report.run_view import RunDetail
from tracekit.report.screening import Screen
from tracekit.ui.page import NotFound, Page, route
from tracekit.ui.reading import alignment, partner
from tracekit.ui.reading.alignment import Pair
from tracekit.ui.reading.reader import Reader
from tracekit.ui.views import run

_WINDOW = 150  # rows on a page
_MOST_ARGUMENTS, _VALUE_LENGTH = 12, 240
_WORDS = {
    "tool": "Different tools",
    "arguments": "Different arguments",
    "status": "Ended differently",
    "result": "Same call, different result",
    "text": "Different words",
}


@dataclass(frozen=True)
class Row:
    number: int
    words: str  # how the two steps differ; empty if they do not
    is_difference: bool  # One of those that the page counts and jumps to.
    steps: list[Markup | None]
    arguments: list[tuple[str, str, str]]  # those that differ: the name, and each run's value


def view(page: Page) -> Response:
    screen = page.explorer.screen
    name_a, name_b = (page.query.get(side, "").strip() for side in "ab")
    if not name_a:
        raise TracekitError(
            "there is no run to compare.", "open a run and press Compare, or use /compare?a=RUN&b=RUN."
        )
    with page.explorer.database.held():
        a = run.load(page, run.resolve(page, name_a))
        id_b, why = (run.resolve(page, name_b), None) if name_b else _partner(page, a)
        b = run.load(page, id_b)
    readers = [Reader(detail, screen, is_alone=False) for detail in (a, b)]
    pairs = alignment.align(*(alignment.steps_of(each.detail.steps) for each in readers))
    in_action = [at for at, pair in enumerate(pairs, 1) if pair.differs_in_action]
    differences = in_action or [at for at, pair in enumerate(pairs, 1) if pair.difference]
    wanted = min(page.number("row", next(iter(differences), 1)), len(pairs))
    first = max(wanted - 1, 0) // _WINDOW * _WINDOW + 1
    last, counted = min(first + _WINDOW - 1, len(pairs)), set(differences)
    return page.render(
        "side_by_side.html",
        sides=[
            (letter, each, run.facts(each.detail.run, screen))
            for letter, each in zip("AB", readers, strict=True)
        ],
        why=why,
        rows=[_row(at, pairs[at - 1], at in counted, readers, screen) for at in range(first, last + 1)],
        differences=differences,
        in_action=bool(in_action),
        window={"first": first, "last": last, "total": len(pairs), "size": _WINDOW},
    )


def _partner(page: Page, detail: RunDetail) -> tuple[str, str]:
    with page.explorer.database.reading() as connection:
        chosen = partner.choose(connection, detail.run)
    if chosen is None:
        raise NotFound("there is no other finished run to compare this one with.")
    return chosen


def _row(number: int, pair: Pair, is_difference: bool, readers: list[Reader], screen: Screen) -> Row:
    difference = pair.difference
    words = f"Only in {'A' if pair.a else 'B'}" if difference == "alone" else _WORDS.get(difference or "", "")
    steps = [
        reader.step(reader.row(step.number)) if step else None
        for reader, step in zip(readers, pair, strict=True)
    ]
    return Row(
        number, words, is_difference, steps, _arguments(pair, screen) if difference == "arguments" else []
    )


def _arguments(pair: Pair, screen: Screen) -> list[tuple[str, str, str]]:
    """Masked before they are taken apart, as a key may be all that gives a secret away."""
    a, b = (screen.value("", parsed(step.arguments or "")) for step in pair if step)
    found = []
    for path, *values in itertools.islice(alignment.differing_values(a, b), _MOST_ARGUMENTS):
        texts = ["not given" if each is None else screen.name(each) for each in values]
        is_long = max(map(len, texts)) > _VALUE_LENGTH
        start = max(alignment.common_start(*texts) - _VALUE_LENGTH // 4, 0) * is_long
        left, right = ("…" * (start > 0) + clip(each[start:], _VALUE_LENGTH) for each in texts)
        found.append((clip(path, 80) or "arguments", left, right))
    return found


ROUTES = [route("/compare", view)]
