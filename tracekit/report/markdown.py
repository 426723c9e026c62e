"""A document as Markdown, for a pull request, an issue or chat. Charts and transcripts are left out."""

from __future__ import annotations

import re
from urllib.parse import quote

from tracekit.core.formatting import printable
from tracekit.report import document as d

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=#](?![\d$])|(?<=^\d)[.)](?= )")
# What hosts would turn into a mention, an issue reference or a link. A zero-width space prevents it.
_ACTIVE = re.compile(r"@(?=\w)|<(?![\d\s])|#(?=\d)|:(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def escape(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", re.sub(r"\s+", " ", printable(text)))
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return without_mentions(text)


def without_mentions(text: str) -> str:
    return _ACTIVE.sub("\\g<0>\u200b", text)


def render(document: d.Document) -> str:
    parts = [f"# {escape(document.title)}", *map(_block, document.blocks)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _line(line: d.Line) -> str:
    return "".join(map(_piece, d.pieces(line))).rstrip()


def _piece(piece: d.Piece) -> str:
    if isinstance(piece, str):
        return escape(piece)
    if isinstance(piece, d.More):
        return ""
    if isinstance(piece, d.Code):
        text = " ".join(printable(piece.text).split())
        fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
        return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
    if not isinstance(piece, d.Link):
        return f"**{escape(piece.text)}**"
    if piece.target.startswith("#"):
        return escape(piece.text)
    return f"[{escape(piece.text)}]({quote(piece.target, safe=':/?&=#%+,;@')})"


def _block(block: d.Block) -> str:
    match block:
        case d.Heading(text, level):
            return f"{'#' * level} {escape(text)}"
        case d.Text(line, "code"):
            return "\n".join(f"    {row}" for row in printable(d.plain(line)).splitlines())
        case d.Text(line, tone):
            return f"**{_line(line)}**" if tone == "lead" else _line(line)
        case d.Items(items, numbered):
            return "\n".join(
                f"{f'{n}.' if numbered else '-'} {' '.join(map(_line, item))}"
                for n, item in enumerate(items, 1)
            )
        case d.Overview(blocks):
            return "\n\n".join(filter(None, map(_block, blocks)))
        case d.Tickets(heading, tickets):
            written = (
                f"{n}. {_line(each.title)}" + "".join(f"\n   - {_line(line)}" for line in each.lines)
                for n, each in enumerate(tickets, 1)
            )
            return f"## {escape(heading)}\n\n" + "\n".join(written)
        case d.Figures(figures):
            return " · ".join(
                f"{escape(label)} **{escape(value)}**{f' ({escape(note)})' if note else ''}"
                for label, value, note in figures
            )
        case d.Table(header, rows):
            rule = ["---:" if right else "---" for right in d.numeric_columns(block)]
            lines = [list(map(escape, header)), rule, *(list(map(_line, row)) for row in rows)]
            return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        case _:
            return ""
