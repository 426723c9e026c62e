"""A document as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import html
import itertools
from collections.abc import Sequence
from importlib import resources

from tracekit.core.formatting import printable
from tracekit.report import document as d

# Opens the fold that a link leads to, and every fold for printing.
_SCRIPT = """
const reveal = () => { const to = document.getElementById(location.hash.slice(1)); if (to) to.open = true; };
addEventListener("hashchange", reveal);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach(each => each.open = true));
reveal();
"""


def render(document: d.Document) -> str:
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{digest}'"
    title = _text(document.title)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">\n'
        f"<title>{title}</title><style>{style}</style></head>\n"
        f"<body><main><h1>{title}</h1>\n{_blocks(document.blocks)}</main><script>{_SCRIPT}</script></body></html>\n"
    )


def _text(text: str) -> str:
    return html.escape(printable(text))


def _id(anchor: str | None) -> str:
    return f' id="{_text(anchor)}"' if anchor else ""


def _line(line: d.Line) -> str:
    return "".join(map(_piece, d.pieces(line)))


def _piece(piece: d.Piece) -> str:
    match piece:
        case d.Link(text, target) if target.startswith(("#", "http://", "https://")):
            return f'<a href="{_text(target)}" rel="noreferrer">{_text(text)}</a>'
        case d.Badge(text, tone):
            return f'<span class="badge {_text(tone)}">{_text(text)}</span>'
        case d.Strong(text):
            return f"<strong>{_text(text)}</strong>"
        case _:
            return _text(d.plain(piece))


def _blocks(blocks: Sequence[d.Block]) -> str:
    parts = []
    for are_pictures, run in itertools.groupby(blocks, lambda block: isinstance(block, d.Picture)):
        inner = "\n".join(map(_block, run))
        parts.append(f'<div class="pictures">{inner}</div>' if are_pictures else inner)
    return "\n".join(parts)


def _block(block: d.Block) -> str:
    match block:
        case d.Heading(text, level, anchor):
            return f"<h{level}{_id(anchor)}>{_text(text)}</h{level}>"
        case d.Text(line, tone):
            return f'<p class="{_text(tone)}">{_line(line)}</p>'
        case d.Items(items, numbered):
            tag = "ol" if numbered else "ul"
            inner = "".join(f"<li>{''.join(f'<p>{_line(line)}</p>' for line in item)}</li>" for item in items)
            return f"<{tag}>{inner}</{tag}>"
        case d.Figures(figures):
            cells = (
                f"<div><dt>{_text(a)}</dt><dd><b>{_text(b)}</b>{_text(c)}</dd></div>" for a, b, c in figures
            )
            return f'<dl class="figures">{"".join(cells)}</dl>'
        case d.Table():
            return _table(block)
        case d.Picture(title, description, draw):
            from tracekit.report.charts import svg

            return (
                f'<figure><figcaption>{_text(title)}</figcaption><div role="img" aria-label="{_text(description)}">'
                f'{svg(draw())}</div><p class="quiet">{_text(description)}</p></figure>'
            )
        case d.Step():
            return _step(block)
        case d.Fold(summary, blocks, anchor):
            return f"<details{_id(anchor)}><summary>{_line(summary)}</summary>{_blocks(blocks)}</details>"


def _table(table: d.Table) -> str:
    """On a phone, each row of a wide table becomes a card whose cells carry their column's name."""
    sides = [' class="number"' if right else "" for right in d.numeric_columns(table)]
    names, is_wide = list(map(_text, table.header)), len(table.header) > 4
    head = "".join(f"<th{side}>{name}</th>" for name, side in zip(names, sides, strict=True))
    opens = [
        f'<td{side} data-name="{name}">' if is_wide else f"<td{side}>"
        for name, side in zip(names, sides, strict=True)
    ]
    rows = (
        "".join(f"{tag}{_line(cell)}</td>" for tag, cell in zip(opens, row, strict=True))
        for row in table.rows
    )
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return (
        f'<div class="table{" wide" * is_wide}" tabindex="0">'
        f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"
    )


def _step(step: d.Step) -> str:
    bar = (
        f'<span class="bar"><i style="left:{step.bar[0]:.1%};width:{step.bar[1]:.1%}"></i></span>'
        if step.bar
        else ""
    )
    body = "".join(f"<pre>{html.escape(printable(text), quote=False)}</pre>" for text in step.body)
    marks = "".join(f'<p class="mark">{_line(mark)}</p>' for mark in step.marks)
    classes = "step" + " failed" * step.failed + " marked" * bool(step.marks)
    return (
        f'<div class="{classes}" style="--depth:{min(step.depth, 6)}"><div class="head"><b>{_text(step.label)}</b>'
        f'<span class="quiet">{_text(step.facts)}</span>{bar}</div>{body}{marks}</div>'
    )
