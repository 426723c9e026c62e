"""Altair charts. Colours are Okabe and Ito's, which people with colour blindness can tell apart."""

from __future__ import annotations

import re
from typing import Any

import altair as alt
import vl_convert

from tracekit.core.formatting import clip, printable

AnyChart = alt.Chart | alt.LayerChart | alt.FacetChart
Rows = list[dict[str, Any]]
BLUE, ORANGE, GREY = "#2b8cc9", "#d55e00", "#8b949e"
PALETTE = [BLUE, ORANGE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", GREY, "#f0e442"]
_CONFIG = {
    "background": "transparent",
    "font": "sans-serif",
    "view": {"stroke": None},
    "axis": {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal", "labelLimit": 150},
    "legend": {"orient": "bottom", "title": None, "labelFontSize": 12, "columns": 3},
    "aria": False,  # The page describes each chart in words.
}


def svg(chart: AnyChart) -> str:
    """Drawn ahead of time, so that the page needs no script and text from traces is escaped."""
    spec = chart.to_dict(validate=False)
    drawn = vl_convert.vegalite_to_svg(spec | {"config": _CONFIG}, allowed_base_urls=[])
    return re.sub(r"(\.\d\d)\d{6,}", r"\1", drawn)


def label(text: str, length: int = 28) -> str:
    return printable(clip(text, length))


def base(rows: Rows, height: int = 150) -> alt.Chart:
    return alt.Chart({"values": rows}, width=340, height=height)


def intervals(rows: Rows, title: str, spelling: str) -> AnyChart:
    """Rows have a name, a difference, a low and a high."""
    chart = base(rows, 28 * len(rows) + 10).encode(y=alt.Y("name:N", title=None, sort=None))
    x = alt.X("low:Q", title=title, axis=alt.Axis(format=spelling, tickCount=5))
    return alt.layer(
        chart.mark_rule(color=BLUE, strokeWidth=2).encode(x=x, x2="high:Q"),
        chart.mark_point(color=BLUE, filled=True, size=70, opacity=1).encode(x="difference:Q"),
        base([{"zero": 0}], 28 * len(rows) + 10).mark_rule(color=GREY, strokeDash=[4, 3]).encode(x="zero:Q"),
    )


def trade_off(rows: Rows, spend: str, outcome: str) -> AnyChart:
    """Rows have a name, a spend, a value, a low and a high."""
    chart = base(rows, 190).encode(x=alt.X("spend:Q", title=spend, axis=alt.Axis(tickCount=5)))
    y = alt.Y(
        "value:Q", title=outcome, axis=alt.Axis(format="%" if outcome == "success" else "~g", tickCount=5)
    )
    return alt.layer(
        chart.mark_rule(color=BLUE).encode(y="low:Q", y2="high:Q"),
        chart.mark_point(color=BLUE, filled=True, size=80, opacity=1).encode(y=y),
        chart.mark_text(align="left", dx=8).encode(y=y, text="name:N"),
    )
