"""The filters that an address holds. Every view keeps its state in its address."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from starlette.datastructures import QueryParams

from tracekit.core.errors import TracekitError, suggest
from tracekit.store.selection import Selection

SCOPE = ("agent", "since", "until")  # These follow the user from view to view.
NAMES = (*SCOPE, "q", "outcome", "check", "reason", "tool", "user", "conversation", "where")
OUTCOMES = {"failed": False, "succeeded": True, "none": None}


def url(path: str, /, *segments: str, **query: Any) -> str:
    """`segments` may be any text. A list in `query` repeats its name, and None or "" leaves it out."""
    pairs = [
        (name, each)
        for name, value in query.items()
        for each in (value if isinstance(value, list | tuple) else [value])
        if each not in (None, "")
    ]
    return "/".join([path, *(quote(each, safe="") for each in segments)]) + f"?{urlencode(pairs)}" * bool(
        pairs
    )


def given(query: QueryParams) -> dict[str, Any]:
    """The filters that are set. `where` is a list of conditions such as turns>10; the others are text."""
    found: dict[str, Any] = {name: query.get(name) for name in NAMES}
    found["where"] = [each.strip() for each in query.getlist("where") if each.strip()]
    return {name: value for name, value in found.items() if value}


def selection(filters: Mapping[str, Any]) -> Selection:
    """All but `reason`, which needs the analysis."""
    outcome = filters.get("outcome")
    if outcome and outcome not in OUTCOMES:
        raise TracekitError(f"{outcome!r} is not an outcome.", suggest(outcome, OUTCOMES))
    return Selection(
        **{name: filters.get(name) for name in SCOPE},
        where={"success": OUTCOMES[outcome]} if outcome else {},
        search=filters.get("q"),
        check=filters.get("check"),
        tool=filters.get("tool"),
        user=filters.get("user"),
        conversation=filters.get("conversation"),
        conditions=filters.get("where", ()),
    )
