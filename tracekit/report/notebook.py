"""Results as HTML for a notebook's cell, with secrets masked as in reports."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

from tracekit.core.config import Settings
from tracekit.report import cost_section, html, result_pages
from tracekit.report.document import Document
from tracekit.report.screening import Screen

if TYPE_CHECKING:
    from tracekit.compare.results import Comparison
    from tracekit.diagnosis.result import Diagnosis
    from tracekit.explain.result import Why
    from tracekit.spending.result import Cost

_STYLE = (
    "width:100%;height:36rem;resize:vertical;border:1px solid #8884;border-radius:6px;box-sizing:border-box"
)


def frame(page: Document) -> str:
    """The page in a sandbox, so that it and the notebook share no styles, scripts or cookies."""
    return (
        f'<iframe sandbox="allow-scripts" title="{escape(page.title)}" style="{_STYLE}" '
        f'srcdoc="{escape(html.render(page))}"></iframe>'
    )


def screen(settings: Settings | None) -> Screen:
    return Screen(settings or Settings(), content=True)


def of_diagnosis(diagnosis: Diagnosis) -> str:
    return frame(result_pages.of_diagnosis(diagnosis, screen(diagnosis._settings)))


def of_why(why: Why) -> str:
    return frame(result_pages.of_why(why, screen(why._settings)))


def of_cost(cost: Cost) -> str:
    return frame(cost_section.page(cost, screen(cost._settings).name))


def of_comparison(result: Comparison) -> str:
    """What a comparison quotes from runs was masked when it was made."""
    from tracekit.report import comparison

    return frame(comparison.page(result))
