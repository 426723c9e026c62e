"""The static pages' HTML for a transcript, with what only the explorer has: links, and marks on matches."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence

from markupsafe import Markup

from tracekit.report import document as d
from tracekit.report.html import Writer

CUT_NOTE = " [cut short]"  # run.js puts a button under a text that ends with this.


class StepWriter(Writer):
    def __init__(self, address: str, matches: re.Pattern[str] | None = None, is_alone: bool = True) -> None:
        """`address` is that of the run's page. Steps keep their ids only if the run `is_alone` on this page."""
        super().__init__()
        self._address, self._matches, self._is_alone = html.escape(address), matches, is_alone
        self._number = 0

    def markup(self, blocks: Sequence[d.Block]) -> Markup:
        return Markup(self.blocks(blocks))

    def step(self, number: int, step: d.Step) -> Markup:
        self._number = number
        return self.markup([step])

    def _piece(self, piece: d.Piece) -> str:
        if isinstance(piece, d.Link) and piece.target.startswith("#step-"):
            return self._link(int(piece.target.removeprefix("#step-")), piece.text)
        return super()._piece(piece)

    def _link(self, step: int, text: str) -> str:
        here = f' data-step="{step}"' * self._is_alone
        return f'<a href="{self._address}?step={step}#step-{step}"{here}>{html.escape(text)}</a>'

    def _way_back(self, fault: d.Fault) -> str:
        return ""

    def _controls(self, step: d.Step) -> str:
        return (
            f'<span class="controls"><a href="{self._address}/steps/{self._number}" data-raw'
            f' aria-label="Raw attributes of step {self._number}">raw</a>{self._link(self._number, f"#{self._number}")}</span>'
        )

    def _content(self, text: str) -> str:
        escaped, parts, end = super()._content, [], 0
        for found in self._matches.finditer(text) if self._matches else ():
            parts += [escaped(text[end : found.start()]), f"<mark>{escaped(found[0])}</mark>"]
            end = found.end()
        return "".join([*parts, escaped(text[end:])])
