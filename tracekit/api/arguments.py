"""Arguments that several API methods share."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from tracekit.core.errors import TracekitError, suggest
from tracekit.store.selection import Moment, Selection

PathLike = str | os.PathLike[str]


class Filters(TypedDict, total=False):
    agent: str | None
    since: Moment | None
    until: Moment | None
    where: Mapping[str, Any] | str | Iterable[str] | None
    search: str | None
    check: str | None
    tool: str | None
    user: str | None
    conversation: str | None


def as_selection(filters: Filters) -> Selection:
    for name in filters.keys() - Filters.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}; {suggest(name, Filters.__annotations__)}")
    if filters.get("search") == "":  # As from an unset shell variable. It would match every run.
        raise TracekitError("the search text is empty.", "give some text, or leave the search out.")
    given: dict[str, Any] = dict(filters)
    where = given.pop("where", None) or {}
    if isinstance(where, Mapping):
        return Selection(**given, where=where)
    return Selection(**given, conditions=tuple(as_names(where)))


def as_names(given: Iterable[str]) -> list[str]:
    """One name or several, without repeats."""
    return list(dict.fromkeys(map(str, [given] if isinstance(given, str | float) else given)))


def as_paths(paths: Iterable[PathLike | Iterable[PathLike]]) -> list[PathLike]:
    return [each for path in paths for each in ([path] if isinstance(path, str | os.PathLike) else path)]
