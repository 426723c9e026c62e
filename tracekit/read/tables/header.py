"""Find the header row of a home-made CSV table."""

from __future__ import annotations

import re

from tracekit.read.io import delimited
from tracekit.read.io.delimited import Header
from tracekit.read.tables import fields
from tracekit.read.tables.mapping import Mapping


def is_agent_table(head: bytes) -> bool:
    lines = delimited.first_lines(head)
    header = find_header(lines, Mapping()) if delimited.is_text(head) else None
    if header is None or not fields.is_agent_log(header.cells):
        return False
    # A document that shows a table is not one: it has prose or JSON above, or Markdown's rule below.
    above, below = lines[: header.line - 1], lines[header.line : header.line + 1]
    is_markdown = any(line.startswith("# ") for line in above) and any(
        line.startswith(("```", "|")) for line in above + below
    )
    return (
        not is_markdown
        and not any(map(delimited.JSON_START.match, filter(str.strip, above)))
        and _is_names(header.cells)
    )


def _is_names(cells: list[str]) -> bool:
    return 2 * sum(bool(re.search(r'["\'={}]|(?:\S+ ){5}', cell)) for cell in cells) < len(cells) - 1


def find_header(lines: list[str], mapping: Mapping) -> Header | None:
    """The line and separator that give the most known column names, else the most cells."""
    mapped = {fields.fold(name) for pair in mapping.pairs for name in pair}
    best, found = (0, 0), None
    for header in delimited.possible_headers(lines, mapping.separator):
        if found and header.line > found.line and fields.is_agent_log(found.cells) and best[1] > 2:
            break
        names = {cell for cell in header.cells if 0 < len(cell) < 100}
        known = sum(bool(fields.claims(name)) + 2 * (fields.fold(name) in mapped) for name in names)
        if (known, len(names)) > best:
            best, found = (known, len(names)), header
    return found
