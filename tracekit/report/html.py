"""A document as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import html
import itertools
import re
from collections.abc import Sequence
from importlib import resources

from tracekit.core.formatting import printable
from tracekit.report import document as d

_LONG_CHARACTERS, _LONG_LINES = 600, 7  # Longer texts start folded.
_COLOURS, _DEPTHS = 5, 4  # As many as page.css has classes for.


def render(document: d.Document) -> str:
    style, script = (
        resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
        for name in ("page.css", "page.js")
    )
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
    title, writer = _text(document.title), Writer()
    body = writer.blocks(document.blocks)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">\n'
        f"<title>{title}</title><style>{style}</style></head>\n"
        f'<body>{writer.contents()}<main><h1 id="top">{title}</h1>\n{body}</main>'
        f"<script>{script}</script></body></html>\n"
    )


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _text(text: str) -> str:
    return html.escape(printable(text))


def _id(anchor: str | None) -> str:
    return f' id="{_text(anchor)}"' if anchor else ""


class Writer:
    """Writes the blocks of one page, and keeps track of its headings and of the links within it."""

    def __init__(self) -> None:
        self._headings: dict[str, d.Heading] = {}
        self._first_links: dict[str, str] = {}
        self._numbers = itertools.count(1)

    def blocks(self, blocks: Sequence[d.Block]) -> str:
        parts = []
        for are_pictures, run in itertools.groupby(blocks, lambda block: isinstance(block, d.Picture)):
            inner = "\n".join(map(self._block, run))
            parts.append(f'<div class="pictures">{inner}</div>' if are_pictures else inner)
        return "\n".join(parts)

    def contents(self) -> str:
        """The table of contents of what has been written."""
        if not self._headings:
            return ""
        links = "".join(
            f'<a class="level-{each.level}" href="#{_text(anchor)}">{_text(each.text)}</a>'
            for anchor, each in self._headings.items()
        )
        return (
            '<nav aria-label="Contents"><details><summary>Contents</summary>'
            f'<div><a href="#top">Summary</a>{links}</div></details></nav>'
        )

    def _line(self, line: d.Line) -> str:
        return "".join(map(self._piece, d.pieces(line)))

    def _paragraph(self, line: d.Line, tone: str = "") -> str:
        """A <p> cannot hold <details>."""
        tag = "div" if any(isinstance(piece, d.More) for piece in d.pieces(line)) else "p"
        classes = f' class="{_text(tone)}"' if tone else ""
        return f"<{tag}{classes}>{self._line(line)}</{tag}>"

    def _piece(self, piece: d.Piece) -> str:
        match piece:
            case d.Link(text, target) if target.startswith("#"):
                own = f"link-{next(self._numbers)}"
                self._first_links.setdefault(target[1:], own)
                return f'<a id="{own}" href="{_text(target)}">{_text(text)}</a>'
            case d.Link(text, target) if target.startswith(("http://", "https://")):
                return f'<a href="{_text(target)}" rel="noreferrer">{_text(text)}</a>'
            case d.Badge(text, tone):
                return f'<span class="badge {_text(tone)}">{_text(text)}</span>'
            case d.Strong(text):
                return f"<strong>{_text(text)}</strong>"
            case d.Code(text):
                words = (
                    f"<span>{_text(word)}</span>" for word in text.split(" ")
                )  # Lines break between them.
                return f"<code>{' '.join(words)}</code>"
            case d.More(text, line):
                return f'<details class="more"><summary>{_text(text)}</summary>{self._line(line)}</details>'
            case _:
                return _text(d.plain(piece))

    def _block(self, block: d.Block) -> str:
        match block:
            case d.Heading():
                return self._heading(block)
            case d.Text(line, tone):
                return self._paragraph(line, tone)
            case d.Items(items, numbered):
                tag = "ol" if numbered else "ul"
                inner = "".join(f"<li>{''.join(map(self._paragraph, item))}</li>" for item in items)
                return f"<{tag}>{inner}</{tag}>"
            case d.Figures(figures):
                cells = (
                    f"<div><dt>{_text(a)}</dt><dd><b>{_text(b)}</b>{_text(c)}</dd></div>"
                    for a, b, c in figures
                )
                return f'<dl class="figures">{"".join(cells)}</dl>'
            case d.Table():
                return self._table(block)
            case d.Picture(title, description, draw, note):
                from tracekit.report.charts import svg

                return (
                    f"<figure><figcaption>{_text(title)}</figcaption>"
                    f'<div class="chart" role="img" aria-label="{_text(description)}">{svg(draw())}</div>'
                    f'<p class="quiet">{_text(description if note is None else note)}</p></figure>'
                )
            case d.Overview(blocks):
                return f'<div class="overview">{self.blocks(blocks)}</div>'
            case d.Tickets(heading, tickets):
                inner = "".join(
                    f'<li><details class="ticket" open><summary>{self._line(each.title)}</summary>'
                    f"{''.join(map(self._paragraph, each.lines))}</details></li>"
                    for each in tickets
                )
                return (
                    f'<section class="tickets">{self._heading(d.Heading(heading))}<ol>{inner}</ol></section>'
                )
            case d.Fault():
                return self._fault(block)
            case d.Step():
                return self._step(block)
            case d.Fold(summary, blocks, anchor):
                return (
                    f'<details class="fold"{_id(anchor)}><summary>{self._line(summary)}</summary>'
                    f"{self.blocks(blocks)}</details>"
                )

    def _heading(self, heading: d.Heading) -> str:
        anchor = heading.anchor
        if heading.level <= 3:
            anchor = anchor or "-".join(["section", *re.findall("[a-z0-9]+", heading.text.lower())[:6]])
            anchor += f"-{next(self._numbers)}" if anchor in self._headings else ""
            self._headings[anchor] = heading
        return f"<h{heading.level}{_id(anchor)}>{_text(heading.text)}</h{heading.level}>"

    def _table(self, table: d.Table) -> str:
        """On a phone, each row of a wide table becomes a card whose cells carry their column's name."""
        sides = [' class="number"' if right else "" for right in d.numeric_columns(table)]
        names, is_wide = list(map(_text, table.header)), len(table.header) > 4
        head = "".join(f"<th{side}>{name}</th>" for name, side in zip(names, sides, strict=True))
        opens = [
            f'<td{side} data-name="{name}">' if is_wide else f"<td{side}>"
            for name, side in zip(names, sides, strict=True)
        ]
        rows = (
            "".join(f"{tag}{self._line(cell)}</td>" for tag, cell in zip(opens, row, strict=True))
            for row in table.rows
        )
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return (
            f'<div class="table{" wide" * is_wide}" tabindex="0">'
            f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"
        )

    def _fault(self, fault: d.Fault) -> str:
        evidence = f'<div class="evidence">{self.blocks(fault.evidence)}</div>' if fault.evidence else ""
        return (
            f'<div class="fault {_text(fault.tone)}"{_id(fault.anchor)}>{self._paragraph(fault.line)}'
            f"{evidence}{self._way_back(fault)}{self._line(fault.footer)}</div>"
        )

    def _way_back(self, fault: d.Fault) -> str:
        return f'<a class="back" href="#{self._first_links.get(fault.anchor, "top")}">← Back</a>'

    def _step(self, step: d.Step) -> str:
        bar = (
            f'<svg class="bar" aria-hidden="true"><rect x="{step.bar[0]:.1%}" width="{max(step.bar[1], 0.01):.1%}"'
            ' height="8"/></svg>'
            if step.bar
            else ""
        )
        classes = [
            f"step {step.role}",
            step.colour % _COLOURS and f"colour-{step.colour % _COLOURS}",
            step.depth and f"depth-{min(step.depth, _DEPTHS)}",
            not step.body and "silent",
            step.failed and "failed",
            step.faults and "marked",
        ]
        badges = "".join(self._piece(d.Badge(f"part of {name}", "warning")) for name in step.part_of)
        return (
            f'<div{_id(step.anchor)} class="{" ".join(str(each) for each in classes if each)}">'
            f"{''.join(map(self._fault, step.faults))}"
            f'<div class="head"><b>{_text(step.speaker)}</b><span class="quiet">{_text(step.facts)}</span>'
            f"{badges}{bar}{self._controls(step)}</div>{''.join(map(self._message, step.body))}</div>"
        )

    def _controls(self, step: d.Step) -> str:
        """HTML for the end of a step's heading. A static page has none."""
        return ""

    def _message(self, text: str) -> str:
        is_long = len(text) > _LONG_CHARACTERS or text.count("\n") >= _LONG_LINES
        opening = '<pre class="long">' if is_long else "<pre>"
        return f"{opening}{self._content(text)}</pre>"

    def _content(self, text: str) -> str:
        return html.escape(printable(text), quote=False)
