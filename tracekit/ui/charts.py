"""Altair charts for the browser to draw. static/app.js finds their specs in `data-chart`."""

from __future__ import annotations

import functools
import subprocess
import sys
import threading
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response

from tracekit.core.jsontext import dumps

if TYPE_CHECKING:
    from tracekit.report.charts import AnyChart

_PREPARING = threading.Lock()


def spec(chart: AnyChart) -> str:
    """A chart as wide as its place. A mark with an `href` is a link, and one with a `tooltip` has one."""
    return dumps(
        chart.to_dict(validate=False)
        | {"width": "container", "autosize": {"type": "fit-x", "contains": "padding"}}
    )


def _script() -> bytes:
    """Vega, Vega-Lite and Vega-Embed as one script. Another process makes it, as that takes seconds and 200 MB."""
    with _PREPARING:
        return _bundle()


@functools.cache
def _bundle() -> bytes:
    code = "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle(None).encode())"
    return subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, check=True).stdout


def bundle(request: Request) -> Response:
    return Response(
        _script(), media_type="text/javascript", headers={"cache-control": "private, max-age=86400"}
    )
