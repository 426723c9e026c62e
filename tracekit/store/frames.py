"""Rows as Polars frames, which is how they enter DuckDB, and spans back from their rows."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec
import msgspec.inspect as shapes
import polars as pl

from tracekit.core.jsontext import dumps, encode
from tracekit.spans.span import Event, Span

Row = TypeVar("Row", bound=msgspec.Struct)

SPAN_COLUMNS = Span.__struct_fields__
_PIECE = 2048
_JSON_COLUMNS = ("attributes", "events", "resource", "links")
_SCALARS: dict[type, Any] = {
    shapes.StrType: pl.String,
    shapes.IntType: pl.Int64,
    shapes.FloatType: pl.Float64,
    shapes.BoolType: pl.Boolean,
}

_decode = msgspec.json.Decoder().decode
_decode_events = msgspec.json.Decoder(list[Event]).decode


@functools.cache
def _schema(row_type: type) -> dict[str, Any]:
    shape = shapes.type_info(row_type)
    assert isinstance(shape, shapes.StructType)
    return {field.name: _dtype(field.type) for field in shape.fields}


def _dtype(shape: shapes.Type) -> Any:
    if isinstance(shape, shapes.UnionType):
        return _dtype(shape.types[0])
    if isinstance(shape, shapes.ListType):
        return pl.List(_dtype(shape.item_type))
    return _SCALARS.get(type(shape), pl.String)


def _columns(rows: Sequence[msgspec.Struct], names: Sequence[str]) -> dict[str, Any]:
    cells: list[Any] = functools.reduce(operator.iadd, map(msgspec.structs.astuple, rows), [])
    return {name: cells[position :: len(names)] for position, name in enumerate(names)}


def _in_pieces(convert: Callable[[Sequence[Row]], pl.DataFrame], rows: Sequence[Row]) -> pl.DataFrame:
    """Rows that fit the processor's cache turn into columns twice as fast."""
    starts = range(0, max(len(rows), 1), _PIECE)
    return pl.concat([convert(rows[start : start + _PIECE]) for start in starts])


def of_rows(rows: Sequence[msgspec.Struct], row_type: type) -> pl.DataFrame:
    """Columns named `*_at` hold nanoseconds in the rows and become timestamps."""
    schema = _schema(row_type)
    lists = [name for name, dtype in schema.items() if isinstance(dtype, pl.List)]

    def convert(piece: Sequence[msgspec.Struct]) -> pl.DataFrame:
        columns = _columns(piece, list(schema))
        for name in lists:  # Polars builds a Series per row from Python lists; JSON is far quicker.
            columns[name] = [None if value is None else dumps(value) for value in columns[name]]
        return _frame(columns, schema | dict.fromkeys(lists, pl.String))

    return _in_pieces(convert, rows).with_columns(
        *(pl.col(name).str.json_decode(schema[name]) for name in lists),
        *((pl.col(name) // 1000).cast(pl.Datetime("us", "UTC")) for name in schema if name.endswith("_at")),
    )


def of_spans(spans: Sequence[Span]) -> pl.DataFrame:
    schema = _schema(Span) | dict.fromkeys(_JSON_COLUMNS, pl.String) | {"attributes": pl.Binary}

    def convert(piece: Sequence[Span]) -> pl.DataFrame:
        columns = _columns(piece, SPAN_COLUMNS)
        identities = list(map(id, columns["resource"]))  # Mostly one shared object
        resources = dict(zip(identities, columns["resource"], strict=True))
        spelled = {key: dumps(resource) for key, resource in resources.items()}
        columns["resource"] = list(map(spelled.__getitem__, identities))
        columns["attributes"] = list(map(encode, columns["attributes"]))
        for name in ("events", "links"):
            values = columns[name]
            columns[name] = [dumps(v) if v else None for v in values] if any(values) else [None] * len(values)
        return _frame(columns, schema)

    return _in_pieces(convert, spans).cast({"attributes": pl.String})


def _frame(columns: dict[str, Any], schema: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame([_series(name, values, schema[name]) for name, values in columns.items()])


def _series(name: str, values: list[Any], dtype: Any) -> pl.Series:
    if values and values[0] is None and values.count(None) == len(values):
        return _nulls(name, dtype, len(values))
    return pl.Series(name, values, dtype)


@functools.lru_cache(maxsize=256)
def _nulls(name: str, dtype: Any, length: int) -> pl.Series:
    """Polars is slow to make a column without values, since it searches for one in Python."""
    return pl.Series(name, [None] * length, dtype)


def to_span(row: Sequence[Any]) -> Span:
    """`row` holds SPAN_COLUMNS in order."""
    span = Span(*row)
    span.attributes, span.resource = _decode(row[8]), _decode(row[10])
    span.events = _decode_events(row[9]) if row[9] else []
    span.links = _decode(row[13]) if row[13] else []
    return span


def changed(rows: pl.DataFrame, change: Callable[[Span], Span]) -> pl.DataFrame:
    return of_spans([change(to_span(row)) for row in rows.iter_rows()])
