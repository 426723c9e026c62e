"""Altair charts for the browser to draw. static/app.js finds their specs in `data-chart`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response

from tracekit.core.jsontext import dumps

if TYPE_CHECKING:
    from tracekit.report.charts import AnyChart


def spec(chart: AnyChart) -> str:
    """A chart as wide as its place. A mark with an `href` is a link, and one with a `tooltip` has one."""
    return dumps(
        chart.to_dict(validate=False)
        | {"width": "container", "autosize": {"type": "fit-x", "contains": "padding"}}
    )


@functools.cache
def _bundle() -> str:
    import vl_convert

    return str(vl_convert.javascript_bundle(None))


def bundle(request: Request) -> Response:
    return Response(
        _bundle(), media_type="text/javascript", headers={"cache-control": "private, max-age=86400"}
    )
