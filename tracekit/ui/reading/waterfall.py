"""Steps and the agents that took them, as bars on a time scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tracekit.core.formatting import clip, duration
from tracekit.report.transcript import Excerpt

Row = dict[str, Any]
_COLOURS, _DEPTHS = 5, 4  # As many as page.css has classes for.
_MOST_TICKS, _LONGEST_LABEL = 4, 6  # Longer labels get twice the room.
_UNITS = (("h", 3_600_000), ("min", 60_000), ("s", 1000), ("ms", 1))
_INTERVALS = sorted(
    [count * size for size in (1, 1000, 60_000) for count in (1, 2, 5, 10, 20)]
    + [50, 100, 200, 500, 30_000, 1_800_000]
    + [count * 3_600_000 * 10**power for power in range(8) for count in (1, 2, 5)]
)


@dataclass
class Bar:
    name: str
    step: int  # where it leads
    classes: str
    start_ms: float | None  # since the run began
    duration_ms: float | None
    left: float = 0  # percent of the scale
    width: float = 0

    @property
    def took(self) -> str:
        return "" if self.duration_ms is None else duration(self.duration_ms)


@dataclass(frozen=True)
class Waterfall:
    bars: list[Bar]
    ticks: list[tuple[float, str]]  # percent of the scale, and label; empty if the log has no times


def of(excerpt: Excerpt) -> Waterfall:
    """The scale spans the excerpt's steps, so that they stay apart in a long run."""
    invocations = excerpt.detail.invocations
    works = invocations.join(excerpt.steps, on="invocation", how="semi").rows_by_key(
        "invocation", named=True, unique=True
    )
    origin = excerpt.detail.run["started_at"] or excerpt.detail.steps["started_at"].min()
    is_team = len(excerpt.colours) > 1 or any(excerpt.depths.values())

    def bar(row: Row, name: str, step: int, depth: int, *classes: object) -> Bar:
        start = (row["started_at"] - origin).total_seconds() * 1000 if row["started_at"] else None
        own = (
            *classes,
            f"colour-{excerpt.colours.get(row['agent'], 0) % _COLOURS}",
            f"depth-{min(depth, _DEPTHS)}",
        )
        return Bar(name, step, " ".join(str(each) for each in own if each), start, row["duration_ms"])

    bars, steps = [], []
    for step in excerpt.steps.iter_rows(named=True):
        number, depth = step["step"], excerpt.depths.get(step["invocation"], 0)
        speaker = excerpt.speakers[number]
        if is_team and (work := works.pop(step["invocation"], None)):
            bars.append(bar(work, clip(work["agent"], 40), number, depth, "work"))
        name = f"Turn {step['turn']}" if step["kind"] == "model" and step["turn"] else speaker.name
        name = "Message" if step["kind"] == "user" and speaker.role != "user" else name
        flags = (step["status"] == "failed" and "failed", number in excerpt.faults and "flagged")
        bars.append(bar(step, name, number, depth + is_team, f"of-{step['kind']}", *flags))
        steps.append(bars[-1])
    timed = [
        (each.start_ms, each.start_ms + (each.duration_ms or 0))
        for each in steps
        if each.start_ms is not None
    ]
    first, last = min((start for start, _ in timed), default=0), max((end for _, end in timed), default=0)
    if last <= first:
        return Waterfall(bars, [])
    if steps[0].step == 1:
        first = min(first, 0)
    for each in bars:
        if each.start_ms is not None:
            left, right = (
                min(max((ms - first) / (last - first), 0), 1) * 100
                for ms in (each.start_ms, each.start_ms + (each.duration_ms or 0))
            )
            each.left, each.width = min(left, 99), max(right - left, 1)
    return Waterfall(bars, _ticks(first, last))


def _ticks(first: float, last: float) -> list[tuple[float, str]]:
    length = last - first
    interval = next((each for each in _INTERVALS if length / each <= _MOST_TICKS), _INTERVALS[-1])
    unit, size = next(each for each in _UNITS if interval >= each[1])
    times = range(-int(-first // interval) * interval, int(last) + 1, interval)
    ticks = [((ms - first) / length * 100, f"{ms // size:,} {unit}" if ms else "0") for ms in times]
    return ticks[:: 2 if any(len(label) > _LONGEST_LABEL for _, label in ticks) else 1]
