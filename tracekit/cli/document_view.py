"""A document in the terminal. Charts and transcripts are left out."""

from __future__ import annotations

from tracekit.cli import output
from tracekit.core.formatting import clip, printable
from tracekit.report import document as d


def print_document(document: d.Document) -> None:
    for block in document.blocks:
        match block:
            case d.Heading(text):
                output.paragraph(text, bold=True)
                continue
            case d.Text(line, "code"):
                output.say("\n".join(f"    {row}" for row in d.plain(line).splitlines()))
            case d.Text(line, tone):
                output.paragraph(d.plain(line), bold=tone == "lead")
            case d.Items(items, numbered):
                for number, item in enumerate(items, 1):
                    output.paragraph(
                        f"{f'{number}.' if numbered else '-'} {' '.join(map(d.plain, item))}",
                        hang=2 + numbered,
                    )
            case d.Figures(figures):
                output.paragraph("; ".join(f"{a} {b}{f' ({c})' if c else ''}" for a, b, c in figures))
            case d.Table():
                _print_table(block)
            case _:
                continue
        output.say()


def _print_table(table: d.Table) -> None:
    lines = [[printable(clip(d.plain(cell), 70)) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    sides = d.numeric_columns(table)
    for line in lines:
        cells = (
            text.rjust(w) if right else text.ljust(w)
            for text, w, right in zip(line, widths, sides, strict=True)
        )
        output.say("  " + "  ".join(cells).rstrip(), bold=line is lines[0])
