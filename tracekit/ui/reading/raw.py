"""What was recorded for a step or a run, with secrets masked and nothing cut."""

from __future__ import annotations

import json
from typing import Any

from tracekit.core.jsontext import parsed
from tracekit.report.screening import Screen
from tracekit.store import frames
from tracekit.store.connection import Connection, frame

Row = dict[str, Any]
Section = tuple[str, list[tuple[str, str]]]  # a heading, and names with their values
_TEXTS = ("text", "arguments", "result", "error")


def of_step(connection: Connection, run: Row, step: Row, screen: Screen) -> list[Section]:
    """A step without a span of its own, such as a user's message, has only its row."""
    spans = _spans(connection, run, "span_id = ?", [step["span_id"]], screen) if step["span_id"] else []
    shown = {name: value for name, value in step.items() if not (spans and name in _TEXTS)}
    return [*spans, ("Step", _pairs(shown, screen))]


def of_run(connection: Connection, run: Row, screen: Screen) -> list[Section]:
    return [
        *_spans(connection, run, "coalesce(parent_id, '') = ''", [], screen),
        ("Run", _pairs(run, screen)),
    ]


def _spans(connection: Connection, run: Row, where: str, values: list[Any], screen: Screen) -> list[Section]:
    traces = ", ".join("?" * len(run["trace_ids"]))
    sql = (
        f"SELECT {', '.join(frames.SPAN_COLUMNS)} FROM spans WHERE trace_id IN ({traces}) AND {where} LIMIT 1"
    )
    sections = []
    for span in map(frames.to_span, frame(connection, sql, [*run["trace_ids"], *values]).iter_rows()):
        own = ("name", "trace_id", "span_id", "parent_id", "scope", "status_message")
        parts = [
            ("Attributes", span.attributes),
            *(
                (f"Event: {screen.name(event.name)}", event.attributes or {"name": event.name})
                for event in span.events
            ),
            *(("Link", link) for link in span.links),
            ("Resource", span.resource),
            ("Span", {name: getattr(span, name) or None for name in own}),
        ]
        sections += [(heading, _pairs(part, screen)) for heading, part in parts if part]
    return sections


def _pairs(values: Row, screen: Screen) -> list[tuple[str, str]]:
    return [
        (screen.name(name), _shown(name, value, screen))
        for name, value in values.items()
        if value is not None
    ]


def _shown(name: str, value: Any, screen: Screen) -> str:
    """Masked by key first, so that the value of `password` is hidden whatever it looks like."""
    value = screen.value(name, value if isinstance(value, str | int | float | list | dict) else str(value))
    inner = parsed(value) if isinstance(value, str) else value
    if isinstance(inner, list | dict):
        return screen.name(json.dumps(inner, indent=2, ensure_ascii=False, default=str))
    return screen.name(str(value))
