"""Write to the terminal. Everything passes through here, because text from traces is untrusted."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import math
import os
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import typer

from tracekit.core.formatting import clip, printable
from tracekit.core.progress import Progress

COLOURS = {"error": "red", "warning": "yellow", "info": "blue"}
_QUIET_SECONDS = 1.0


def width() -> int:
    return max(min(shutil.get_terminal_size((110, 24)).columns, 120), 50)


def is_terminal() -> bool:
    return sys.stderr.isatty()


def say(text: str = "", *, colour: str | None = None, bold: bool = False, err: bool = False) -> None:
    _write(typer.style(printable(text), fg=colour, bold=bold or None), err)


def _write(line: str, err: bool = False, ends: bool = True) -> None:
    try:
        typer.echo(line, err=err, nl=ends)
    except BrokenPipeError:  # As with `| head`. Go on, so that the exit status still means what it should.
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())


def paragraph(
    text: str, indent: int = 0, *, colour: str | None = None, bold: bool = False, hang: int = 0
) -> None:
    lines = textwrap.wrap(
        printable(text),
        width(),
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hang),
        break_on_hyphens=False,
    )
    say("\n".join(lines), colour=colour, bold=bold)


def error(message: str, hint: str | None = None) -> None:
    say(f"error: {message}", colour="red", err=True)
    if hint:
        say(f"hint: {hint}", err=True)


def as_json(value: Any) -> None:
    _write(_json(value))


def as_long_json(value: dict[str, Any], slices: Iterable[list[Any]]) -> None:
    """As `as_json`, where the last field is an empty list that the `slices` fill, one at a time."""
    start, _, end = _json(value).rpartition("[]")
    _write(f"{start}[", ends=False)
    comma = space = ""
    for items in slices:
        text = _json({"": items}).partition("[")[2].rpartition("]")[0]
        _write(comma + text.rstrip(), ends=False)
        space = text[len(text.rstrip()) :]
        comma = "," if space else ", "
    _write(f"{space}]{end}")


def _json(value: Any) -> str:
    indent = 1 if sys.stdout.isatty() else None
    try:
        return json.dumps(value, default=_plain, allow_nan=False, indent=indent)
    except (ValueError, TypeError):  # NaN, or a key that is no string: rare, and slow to look for.
        return json.dumps(_plain(value), indent=indent)


def _plain(value: Any) -> Any:
    """The nearest thing that JSON has."""
    if isinstance(value, dict):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, date):
        return value.isoformat()
    return value if value is None or isinstance(value, int) else str(value)


def cell(value: Any, length: int) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%d %H:%M")
    if isinstance(value, float):
        return f"{value:,.4g}" if abs(value) < 1000 else f"{value:,.0f}"
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    return printable(clip(str(value), length))


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    longest: int = 60,
    indent: int = 0,
    below: Sequence[str] = (),
) -> None:
    """Print a table. `below` has a line to print under each row, or an empty text."""
    values = list(rows)
    lines = [
        [printable(clip(name, longest)) for name in header],
        *([cell(v, longest) for v in row] for row in values),
    ]
    widths = [max(len(line[at]) for line in lines) for at in range(len(header))]
    numeric = [any(type(row[at]) in (int, float, Decimal) for row in values) for at in range(len(header))]
    for line, remark in itertools.zip_longest(lines, ("", *below)):
        padded = (
            text.rjust(w) if right else text.ljust(w)
            for text, w, right in zip(line, widths, numeric, strict=True)
        )
        say(" " * indent + "  ".join(padded).rstrip(), bold=line is lines[0])
        if remark:
            say(remark)


class Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"warning: {record.getMessage()}", colour="yellow", err=True)


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on stderr that appears only on a terminal, and only once the work has taken a moment."""
    started = time.monotonic()
    bar: Any = None

    def report(task: str, done: float, total: float | None) -> None:
        nonlocal bar
        if bar is None:
            if time.monotonic() - started < _QUIET_SECONDS or not sys.stderr.isatty():
                return
            from rich import console, progress

            bar = progress.Progress(
                console=console.Console(stderr=True), transient=True, redirect_stdout=False
            )
            bar.add_task(task)
            bar.start()
        bar.update(bar.task_ids[0], description=task, completed=done, total=total)

    try:
        yield report
    finally:
        if bar is not None:
            bar.stop()
