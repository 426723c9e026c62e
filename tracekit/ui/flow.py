"""The common tool paths, laid out as a tree of bands that are as thick as their share of the runs."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field

from tracekit.store.connection import Connection
from tracekit.store.selection import Condition
from tracekit.ui.tool_calls import PATH

_DEPTH, _BRANCHES, _ROOTS = 5, 4, 12
_NAME = 28  # characters
_RARE = 0.02  # A path that a smaller share of the runs takes is left out.
# In pixels: the thickness of all runs together, the least room for a label, and the distances between bars.
_ALL, _LABEL, _GAP, _FIRST, _BAR = 300, 34, 8, 50, 8
_NARROWEST, _WIDEST, _LETTER = 180, 228, 8  # a column, and a letter of the names in it

Path = tuple[str | None, ...]  # None at the end: the run called no more tools.


@dataclass(frozen=True)
class Node:
    """The runs whose path starts with `tools`, and if `ends` goes no further."""

    tools: list[str]
    ends: bool
    runs: int
    failed: int
    x: float
    y: float
    height: float
    band: str  # an SVG path from its parent

    @property
    def label(self) -> str:
        if self.ends:
            return "no more calls" if self.tools else "no tool calls"
        name = self.tools[-1]  # Long names tend to share their start, such as a server's name.
        if len(name) <= _NAME:
            return name
        return "…" + re.split(r"\.|__|/", name[1 - _NAME :], maxsplit=1)[-1]


@dataclass
class Flow:
    nodes: list[Node] = field(default_factory=list)
    width: float = 0
    height: float = 0
    thickness: float = _ALL
    bar: float = _BAR


def of(connection: Connection, runs: Condition) -> Flow:
    sql = f"""
        SELECT {PATH}[:{_DEPTH}], sum(runs), sum(failed) FROM (
            SELECT tool_sequence, count(*) AS runs, count(*) FILTER (NOT success) AS failed
            FROM runs WHERE {runs[0]} GROUP BY ALL
        ) GROUP BY ALL
    """
    counts: dict[Path, list[int]] = defaultdict(lambda: [0, 0])
    for tools, number, failed in connection.execute(sql, runs[1]).fetchall():
        whole = (*tools, None)[:_DEPTH]
        for length in range(len(whole) + 1):
            counts[whole[:length]][0] += number
            counts[whole[:length]][1] += failed
    total, flow = counts[()][0], Flow()
    children: dict[Path, list[Path]] = defaultdict(list)
    common = [
        path for path, (number, _) in counts.items() if path and path[-1] != "" and number >= _RARE * total
    ]
    for path in sorted(common, key=lambda path: (-counts[path][0], path[-1] or "")):
        children[path[:-1]].append(path)

    longest = max((len(path[-1] or "") for path in common), default=0)
    column = min(max(longest * _LETTER + _FIRST, _NARROWEST), _WIDEST)

    def place(parent: Path, left: float, top: float) -> float:
        """Lay out what follows `parent`, whose bar is at this corner. Returns where the next free room begins."""
        x, y, leaves_at = _FIRST + len(parent) * column, top, top
        for path in children[parent][: _BRANCHES if parent else _ROOTS]:
            number, failed = counts[path]
            height = _ALL * number / total
            band = _band(left + _BAR, leaves_at, x, y, height)
            tools = [tool for tool in path if tool is not None]
            flow.nodes.append(Node(tools, path[-1] is None, number, failed, x, y, height, band))
            leaves_at += height
            y = max(place(path, x, y), y + max(height, _LABEL) + _GAP)
        return y

    flow.height = max(place((), 0, 0), _ALL)
    flow.width = max((node.x for node in flow.nodes), default=0) + column
    return flow


def _band(x0: float, y0: float, x1: float, y1: float, height: float) -> str:
    middle = (x0 + x1) / 2
    return (
        f"M{x0},{y0:.1f}C{middle},{y0:.1f} {middle},{y1:.1f} {x1},{y1:.1f}v{height:.1f}"
        f"C{middle},{y1 + height:.1f} {middle},{y0 + height:.1f} {x0},{y0 + height:.1f}z"
    )
