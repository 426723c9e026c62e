"""Variants against their baseline, in the words of `tracekit compare`."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec

from tracekit.api.session import compare_variants
from tracekit.compare.results import Comparison
from tracekit.mcp.masking import Masker
from tracekit.mcp.pages import Reply
from tracekit.mcp.reader import Call
from tracekit.report import comparison
from tracekit.report import document as d
from tracekit.store.selection import Selection, key_sql


def reply(
    call: Call, selection: Selection, variants: list[str], by: str, metric: str | None, full: bool
) -> Reply:
    if not variants:
        return _choices(call, selection, by)
    reader = call.reader
    result = call.kept(
        reader.comparisons,
        (repr(selection), by, metric, *variants),
        selection,
        lambda: compare_variants(reader.database, variants, by, selection, metric, call.masker.quoting()),
    )
    if full:
        return Reply(_figures(call.masker, result))
    notes = ["With full=true, compare lists every changed task, reason and figure."]
    return Reply(_words(call.masker, comparison.page(call.masker.strings(result))), notes)


def _choices(call: Call, selection: Selection, by: str) -> Reply:
    with call.reader.database.reading() as connection:
        key, path, _ = key_sql(connection, by)
        condition, parameters = selection.sql(connection)
        sql = f"""
            SELECT ({key})::VARCHAR AS choice, count(*) FROM runs WHERE {condition} AND choice IS NOT NULL
            GROUP BY ALL ORDER BY 2 DESC, 1
        """
        found = connection.execute(sql, [*path, *parameters]).fetchall()
    if not found:
        return Reply((), ["No run has a value for `by`. Try version, model, agent or a tag."])
    lines = (f"{call.masker.line(value, None)}: {count:,} runs" for value, count in found)
    return Reply(
        lines, ["Next: compare(variants=[BASELINE, VARIANT]) with two or more of these, and the same by."]
    )


def _words(masker: Masker, page: d.Document) -> Iterator[str]:
    def line(words: d.Line) -> str:
        text = masker.line(d.plain(words), None)
        return text.replace("--json has", "full=true has").replace("tracekit show RUN", "read_run")

    for block in page.blocks:
        match block:
            case d.Heading(text):
                yield f"\n{line(text)}"
            case d.Text(text):
                yield line(text)
            case d.Items(items):
                yield from (f"- {' '.join(map(line, item))}" for item in items)
            case d.Table(header, rows):
                yield "\n".join(["", *(" | ".join(map(line, row)) for row in (header, *rows))])


def _figures(masker: Masker, result: Comparison) -> Iterator[str]:
    figures = msgspec.to_builtins(result)
    for part in (figures, *figures.pop("comparisons")):
        yield from (f"{key}: {masker.json('', value, None)}" for key, value in part.items())
