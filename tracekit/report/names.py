"""Mask the secrets in the names of agents, tools and models, once, in a finished page or its data.

Names stand all over a report and key its tables, so they are not masked as it is built. Only the names that hold a
secret are then looked for: running every pattern over the page's own words and figures could mask those.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from tracekit.report.document import Picture
from tracekit.store.connection import Connection, column

if TYPE_CHECKING:
    from tracekit.report.charts import AnyChart

T = TypeVar("T")
_SHORTEST_PART = 8  # A shorter part of a name, such as a number, also occurs by chance.
_LAYOUT = ("anchor", "target", "tone", "role")


def names_in_store(connection: Connection) -> list[str]:
    sql = """
        SELECT agent FROM invocations UNION SELECT unnest(tools_offered) FROM invocations
        UNION SELECT name FROM steps UNION SELECT unnest([agent, model]) FROM runs
    """
    return [name for name in column(connection, sql) if name]


def _shared_start(a: str, b: str) -> str:
    return a[: next((at for at, letter in enumerate(a) if not b.startswith(letter, at)), len(a))]


class NameMask:
    def __init__(self, names: Iterable[str], mask: Callable[[str], str]) -> None:
        shown: dict[str, str] = {}
        self._starts: dict[str, str] = {}  # a name that was cut inside its secret, and what stays of it
        for whole in names:
            if mask(whole) == whole:
                continue
            # A page puts a name on one line, and a chart wraps it at its spaces.
            words = [word for word in whole.split() if len(word) >= _SHORTEST_PART]
            for name in (whole, " ".join(whole.split()), *words):
                if (masked := mask(name)) != name:
                    shown[name] = masked
                    kept = _shared_start(name, masked)
                    ends = range(max(len(kept) + 1, _SHORTEST_PART), min(len(name), 200))
                    self._starts |= {name[:end]: kept for end in ends}
        self._shown = sorted(shown.items(), key=lambda each: -len(each[0]))
        self._longest_start = max(map(len, self._starts), default=0)

    def __call__(self, value: T) -> T:
        """A document, or JSON data, with those names masked."""
        return cast("T", self._within(value)) if self._shown else value

    def _within(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict):
            return {self._within(key): self._within(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._within(item) for item in value]
        if not dataclasses.is_dataclass(value) or isinstance(value, type):
            return value
        parts = {name: self._within(part) for name, part in vars(value).items() if name not in _LAYOUT}
        if isinstance(value, Picture):
            parts["draw"] = lambda: self._chart(value.draw())
        return dataclasses.replace(value, **parts)

    def _chart(self, chart: AnyChart) -> AnyChart:
        return type(chart).from_dict(self._within(chart.to_dict(validate=False)))

    def _text(self, text: str) -> str:
        for name, masked in self._shown:
            if name in text:
                text = re.sub(
                    rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", masked.replace("\\", r"\\"), text
                )
        *cut, rest = text.split("…")
        return "…".join([*map(self._before_cut, cut), rest])

    def _before_cut(self, text: str) -> str:
        for start in range(max(0, len(text) - self._longest_start), len(text)):
            if (kept := self._starts.get(text[start:])) is not None:
                return text[:start] + kept
        return text
