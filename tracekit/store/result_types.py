"""Any query's result as a frame. A column that Polars or Python cannot hold comes as DuckDB's text for it."""

from __future__ import annotations

from typing import Any

import duckdb
import polars as pl

_ALWAYS_FIT = {
    *("tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger", "ubigint"),
    *("null", "boolean", "float", "double", "decimal", "varchar", "blob", "uuid", "enum"),
}
_OUTSIDE_PYTHON = "{0} < '0001-01-01' OR {0} >= '10000-01-01'"
_BEYOND_64_BITS = "{0} IS NOT NULL AND TRY_CAST({0} AS BIGINT) IS NULL"
# For the types of which only some values fit: the condition that a value does not.
_MISFITS = {
    **dict.fromkeys(
        ("date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp with time zone"), _OUTSIDE_PYTHON
    ),
    **dict.fromkeys(("timestamp_ns", "timestamptz_ns"), "{0} IN ('infinity', '-infinity')"),
    **dict.fromkeys(("time", "time_ns"), "{0} >= '24:00:00'"),
    **dict.fromkeys(("hugeint", "uhugeint"), _BEYOND_64_BITS),
}
_NESTED = ("list", "array", "struct", "tuple", "map")
_TEXT, _INTEGER = duckdb.sqltype("VARCHAR"), duckdb.sqltype("BIGINT")


def as_frame(relation: Any) -> pl.DataFrame:
    """The query runs again if a value turns out not to fit, so that other queries need no text."""
    kinds = relation.types
    as_text: set[int] = set()
    while True:
        held = [_held(kind, at in as_text) for at, kind in enumerate(kinds)]
        conditions = {at: _misfit(f"#{at + 1}", kind) for at, kind in enumerate(kinds) if at not in as_text}
        checks = {at: condition for at, condition in conditions.items() if condition}
        if not checks and held == kinds:
            return pl.DataFrame(relation)
        columns = [
            f"#{at + 1}" if to == kind else f"TRY_CAST(#{at + 1} AS {to})"
            for at, (kind, to) in enumerate(zip(kinds, held, strict=True))
        ]
        selected = ", ".join(f"({sql}) AS c{at}" for at, sql in enumerate([*columns, *checks.values()]))
        found = pl.DataFrame(relation.project(selected)).get_columns()
        misfits = {at for at, flags in zip(checks, found[len(kinds) :], strict=True) if flags.any()}
        if not misfits:
            return pl.DataFrame(
                [each.alias(name) for each, name in zip(found, relation.columns, strict=False)]
            )
        as_text |= misfits


def _held(kind: Any, as_text: bool) -> Any:
    """The type to cast to. With `as_text`, the types of which only some values fit become text too."""
    if kind.id in _ALWAYS_FIT:
        return kind
    if kind.id in _MISFITS and not as_text:
        return _INTEGER if kind.id.endswith("hugeint") else kind
    if not _keeps_its_shape(kind):
        return _TEXT
    parts = [_held(part, as_text) for part in _parts(kind)]
    if parts == _parts(kind):
        return kind
    if kind.id == "map":
        return duckdb.map_type(*parts)
    if kind.id in ("list", "array"):
        return duckdb.list_type(parts[0])
    names = [name or f"element{number}" for number, (name, _) in enumerate(kind.children, 1)]
    return duckdb.struct_type(dict(zip(names, parts, strict=True)))


def _keeps_its_shape(kind: Any) -> bool:
    """A list or struct cannot be the key of a Python dict."""
    return kind.id in _NESTED and not (kind.id == "map" and _parts(kind)[0].id in _NESTED)


def _parts(kind: Any) -> list[Any]:
    return [part for _, part in kind.children[: 1 if kind.id == "array" else None]]


def _misfit(value: str, kind: Any, depth: int = 0) -> str | None:
    """An SQL condition that `value` or something in it does not fit, or None if all of this type does."""
    if kind.id in _MISFITS:
        return _MISFITS[kind.id].format(value)
    if not _keeps_its_shape(kind):
        return None
    conditions = []
    for number, part in enumerate(_parts(kind), 1):
        if kind.id in ("struct", "tuple"):
            conditions.append(_misfit(f"struct_extract_at({value}, {number})", part, depth))
        elif inner := _misfit(f"item{depth}", part, depth + 1):
            items = f"map_{'keys' if number == 1 else 'values'}({value})" if kind.id == "map" else value
            conditions.append(f"len(list_filter({items}, lambda item{depth}: {inner})) > 0")
    return " OR ".join(filter(None, conditions)) or None
