"""The filters beside the list of runs: those that are set, and those that would narrow it, with their counts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracekit.checks import registry
from tracekit.core.formatting import collapsed, duration, ending, path
from tracekit.store.connection import Connection, register
from tracekit.ui import tool_calls
from tracekit.ui.filters import OUTCOMES
from tracekit.ui.listing import Listing
from tracekit.ui.page import Page

_MOST = 40  # values of one filter
_TITLES = {
    "success": "Outcome",
    "agent": "Agent",
    "check": "Finding",
    "exit_reason": "Ending",
    "variant": "Variant",
    "model": "Model",
    "version": "Version",
    "environment": "Environment",
    "tool": "Tool",
    "user_id": "User",
}
_PARAMETERS = {"success": "outcome", "agent": "agent", "check": "check", "tool": "tool", "user_id": "user"}
_OUTCOME_NAMES = {value: name for name, value in OUTCOMES.items()}


@dataclass(frozen=True)
class Choice:
    text: str
    href: str
    runs: int = 0
    tip: str = ""


def counted(
    page: Page, connection: Connection, listing: Listing, total: int, findings: pl.DataFrame | None
) -> dict[str, list[Choice]]:
    """By title, the values among the listed runs. Each count is the length of the list it opens."""
    keys = [key for key in _TITLES if _PARAMETERS.get(key) not in page.filters]
    columns = [key for key in _TITLES if key not in ("tool", "check")]
    listed = ", ".join(columns)
    groups = f"SELECT {listed}, count(*) AS runs {listing.runs} GROUP BY ALL"
    queries = [
        f"WITH groups AS MATERIALIZED ({groups}) {' UNION ALL '.join(_commonest(key, 'groups') for key in columns)}"
    ]
    if "tool" in keys:
        paths = f"SELECT tool_sequence, count(*) AS runs {listing.runs} GROUP BY ALL"
        queries.append(
            _commonest("tool", f"(SELECT unnest(list_distinct(tool_sequence)) AS tool, runs FROM ({paths}))")
        )
    if "check" in keys and findings is not None:
        register(connection, "flagged", findings.select("run_id", "check").unique())
        flagged = f"(SELECT *, 1 AS runs FROM flagged WHERE run_id IN (SELECT run_id {listing.runs}))"
        queries.append(_commonest("check", flagged))
    rows = [row for sql in queries for row in connection.execute(sql, listing.parameters).fetchall()]
    found: dict[str, list[Choice]] = {_TITLES[key]: [] for key in keys}
    for key, value, runs in sorted(rows, key=lambda row: (-row[2], row[1] or "")):
        if key == "success":
            value = _OUTCOME_NAMES[value and value == "true"]
        # A value that every run has narrows nothing, and one that is masked must not appear in a link.
        if (
            key in keys
            and value
            and (runs < total or key == "check")
            and page.explorer.screen.name(value) == value
        ):
            found[_TITLES[key]].append(_choice(page, key, value, runs))
    return {title: choices for title, choices in found.items() if choices}


def _commonest(key: str, source: str) -> str:
    return f"""(
        SELECT '{key}', "{key}"::VARCHAR, sum(runs) FROM {source} GROUP BY "{key}" ORDER BY 3 DESC, 2 LIMIT {_MOST}
    )"""


def _choice(page: Page, key: str, value: str, runs: int) -> Choice:
    change: dict[str, Any] = (
        {_PARAMETERS[key]: value}
        if key in _PARAMETERS
        else {"where": [*page.filters.get("where", ()), f"{key}={value}"]}
    )
    check = registry.all_checks().get(value) if key == "check" else None
    return Choice(_words(key, value), link(page, **change), runs, check.title if check else value)


def _words(key: str, value: str) -> str:
    if key == "exit_reason":
        return ending(value)
    return "no outcome" if (key, value) == ("success", "none") else value


def link(page: Page, /, **changes: Any) -> str:
    """Like `Page.here`, but always to the list, also from the part of it that is loaded again."""
    return "/runs" + "".join(page.here(**changes).partition("?")[1:])


def active(page: Page, listing: Listing | None = None, reason: str | None = None) -> Iterator[Choice]:
    """The filters that are set, each with the address that lacks it. The agent and period have their own controls."""
    given, screen = page.filters, page.explorer.screen

    def chip(text: str, **without: Any) -> Choice:
        return Choice(screen.name(text), link(page, **without))

    if "q" in given:
        yield chip(f"Search: {given['q']}", q=None)
    if "reason" in given:
        yield chip(f"Reason: {reason or given['reason']}", reason=None)
    for key, name in (_PARAMETERS | {"conversation": "conversation"}).items():
        if name in given and name != "agent":
            also = tool_calls.NAMES if name == "tool" else ()
            text = f"{_TITLES.get(key, 'Conversation')}: {_words(key, given[name])}"
            yield chip(text, **dict.fromkeys((name, *also)))
    if listing and (calls := listing.calls):
        if calls.kind:
            yield chip("A call failed" if calls.kind == "failed" else "A call found nothing", calls=None)
        if calls.error:
            words = calls.error if listing.signature is None else listing.signature or "no message"
            yield chip(f"Error: {words}", error=None)
        if calls.slower is not None:
            yield chip(f"A call took {duration(calls.slower)} or more", slower=None)
    if (tools := page.query.getlist("path")) or page.query.get("ends"):
        start = "Path" if page.query.get("ends") else "Path starts"
        yield chip(f"{start}: {path(collapsed(tools))}", path=None, ends=None)
    for text in given.get("where", ()):
        yield chip(_condition_words(text), where=[each for each in given["where"] if each != text])


def _condition_words(text: str) -> str:
    key, _, value = text.partition("=")
    title = _TITLES.get(name := key.removesuffix("!"))
    return f"{title}{'' if name == key else ' is not'}: {_words(name, value)}" if title and value else text
