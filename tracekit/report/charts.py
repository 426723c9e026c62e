"""Altair charts. Colours are Okabe and Ito's, which people with colour blindness can tell apart."""

from __future__ import annotations

import re
import textwrap
from typing import Any

import altair as alt
import vl_convert

from tracekit.core.formatting import clip, printable

AnyChart = alt.Chart | alt.LayerChart | alt.FacetChart
Rows = list[dict[str, Any]]
BLUE, ORANGE, GREY = "#2b8cc9", "#d55e00", "#8b949e"
PALETTE = [BLUE, ORANGE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", GREY, "#f0e442"]
_WIDTH = 340  # With its labels, so that a phone shows a chart at full size.
_LINE, _NAME_LINE = 15, 54  # pixels, and characters
_SPENDS = {
    "cost": ("cost per run (US dollars)", "$,~f"),
    "tokens": ("tokens per run", "~s"),
    "turns": ("turns (model calls) per run", ",~f"),
}
_GEOMETRY = re.compile(r' (?:d|transform)="[^"<>]*"')
_CONFIG = {
    "background": "transparent",
    "font": "sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 13,
        "titleFontSize": 13,
        "titleFontWeight": "normal",
        "labelLimit": 130,
        "labelOverlap": "greedy",
        "labelSeparation": 6,
        "aria": False,
    },
    "legend": {"orient": "bottom", "title": None, "labelFontSize": 13, "columns": 2, "aria": False},
    "text": {"fontSize": 13},
    "mark": {"aria": False},
}


def svg(chart: AnyChart) -> str:
    """Drawn ahead of time, so that the page needs no chart library and text from traces is escaped."""
    size = {"width": _WIDTH, "autosize": {"type": "fit-x", "contains": "padding"}}
    spec = chart.to_dict(validate=False) | size | {"config": _CONFIG}
    drawn = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    return _GEOMETRY.sub(lambda found: re.sub(r"(\.\d\d)\d+", r"\1", found[0]), drawn)


def with_tips(chart: alt.Chart) -> alt.Chart:
    """Give each mark its row's `tip` as a tooltip: on a page, which reads the mark's label, and in a notebook."""
    tipped: alt.Chart = chart.encode(tooltip="tip:N", description="tip:N")
    tipped.mark = (
        alt.MarkDef.from_dict({"type": chart.mark}) if isinstance(chart.mark, str) else chart.mark.copy()
    )
    tipped.mark.aria = True
    return tipped


def label(text: str, length: int = 28) -> str:
    return printable(clip(text, length))


def base(rows: Rows, height: int = 150) -> alt.Chart:
    return alt.Chart({"values": rows}, width=_WIDTH, height=height)


def line(chart: alt.Chart) -> AnyChart:
    """A line through points that have tooltips."""
    return alt.layer(chart.mark_line(), with_tips(chart.mark_point(filled=True, size=18, opacity=1)))


def ranked_bars(rows: Rows) -> AnyChart:
    """Rows have a name, runs, a count in words, a tip and a kind: main, weak or rest. Each name is above its bar."""
    placed, top = [], 0
    for row in rows:
        lines = textwrap.wrap(label(row["name"], 200), _NAME_LINE, max_lines=2, placeholder="…") or [""]
        bar = top + _LINE * len(lines) + 1
        placed.append(row | {"lines": lines, "top": top, "bar": bar, "end": bar + 11})
        top = bar + 17
    # The longest bar leaves room for the counts, at about 8 pixels a character.
    most = max(1, *(row["runs"] / (1 - (8 * len(row["count"]) + 10) / _WIDTH) for row in rows))
    x = alt.X(
        "runs:Q",
        axis=None,
        scale=alt.Scale(domain=[0, most], nice=False),
    )
    colours = alt.Scale(domain=["main", "weak", "rest"], range=[ORANGE, "#e69f00", GREY])
    chart, at = base(placed, top - 6), {name: alt.Y(f"{name}:Q", scale=None) for name in ("top", "bar")}
    return alt.layer(
        chart.mark_text(align="left", baseline="top", x=0, lineHeight=_LINE, limit=_WIDTH - 10).encode(
            y=at["top"], text="lines:N"
        ),
        with_tips(chart.mark_rect()).encode(
            x=x,
            x2=alt.X2Datum(0),
            y=at["bar"],
            y2="end:Q",
            color=alt.Color("kind:N", scale=colours, legend=None),
        ),
        chart.mark_text(align="left", baseline="middle", dx=5, dy=6, fontWeight="bold").encode(
            x=x, y=at["bar"], text="count:N"
        ),
    )


def intervals(rows: Rows, title: str, spelling: str) -> AnyChart:
    """Rows have a name, a difference, a low, a high and a tip. Each name is above its line, where it has room."""
    height = 46 * len(rows) + 10
    rows = [row | {"at": at, "name": label(row["name"], 36)} for at, row in enumerate(rows)]
    chart = base(rows, height).encode(y=alt.Y("at:O", axis=None))
    x = alt.X("low:Q", title=title, axis=alt.Axis(format=spelling, tickCount=5, grid=False))
    return alt.layer(
        base([{"zero": 0}], height).mark_rule(color=GREY, strokeDash=[4, 3]).encode(x="zero:Q"),
        chart.mark_rule(color=BLUE, strokeWidth=2, yOffset=8).encode(x=x, x2="high:Q"),
        with_tips(chart.mark_point(color=BLUE, filled=True, size=70, opacity=1, yOffset=8)).encode(
            x="difference:Q"
        ),
        chart.mark_text(align="left", x=4, dy=-9, limit=_WIDTH - 30).encode(text="name:N"),
    )


def trade_off(rows: Rows, spend: str, outcome: str) -> AnyChart:
    """Rows have a name, a spend, a value, a low, a high and a tip. `spend` is cost, tokens or turns."""
    title, spelling = _SPENDS[spend]
    is_share = outcome == "success"
    names = [row["name"] for row in rows]
    legend = alt.Legend(columns=1, labelLimit=250)
    chart = base(rows, 190).encode(
        x=alt.X("spend:Q", title=title, axis=alt.Axis(format=spelling, tickCount=4)),
        color=alt.Color("name:N", scale=alt.Scale(domain=names, range=PALETTE), legend=legend),
    )
    y = alt.Y(
        "value:Q",
        title="runs that did the task" if is_share else f"mean {outcome}",
        axis=alt.Axis(format="%" if is_share else ",~f", tickCount=5),
    )
    return alt.layer(
        chart.mark_rule().encode(y="low:Q", y2="high:Q"),
        with_tips(chart.mark_point(filled=True, size=80, opacity=1)).encode(y=y),
    )
