"""Work on any number of runs in bounded memory: a piece at a time, with the other pieces set aside."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator

import polars as pl

from tracekit.store.spool import Spool

SIZE = 150_000  # rows that are worked on at once: runs and their calls, or the runs of some traits

Stored = Callable[[], pl.DataFrame]


class Shelf:
    """Keeps frames for later. Those of an only piece just stay in memory."""

    def __init__(self, pieces: int) -> None:
        self._spool = Spool() if pieces > 1 else None
        self._keys = itertools.count()

    def put(self, rows: pl.DataFrame) -> Stored:
        if self._spool is None or rows.is_empty():
            kept = rows.clear() if rows.is_empty() else rows
            return lambda: kept
        self._spool.add(key := next(self._keys), rows)
        return functools.partial(self._spool.read, key)


def slices(rows: pl.DataFrame, sizes: pl.Series) -> Iterator[pl.DataFrame]:
    """The frame in slices whose `sizes` add up to about `SIZE`. An empty frame is one slice."""
    sizes = sizes.cast(pl.Int64)
    lengths = ((sizes.cum_sum() - sizes) // SIZE).rle().struct.field("len").to_list() or [0]
    for end, length in zip(itertools.accumulate(lengths), lengths, strict=True):
        yield rows.slice(end - length, length)


def showing(shown: pl.Series, numbers: pl.Series) -> Iterator[pl.DataFrame]:
    """The runs that show some traits, for a few traits at a time: trait, row. `shown` has each trait's rows."""
    for each in slices(numbers.to_frame("trait"), shown.list.len().gather(numbers)):
        yield each.with_columns(row=shown.gather(each["trait"])).explode("row")


def hashed(*columns: str) -> pl.Expr:
    """One number for several columns. It is quicker to group and join by, and takes far less memory."""
    return functools.reduce(operator.xor, (pl.col(name).hash(at) for at, name in enumerate(columns)))


def mask(size: int, rows: pl.Series) -> pl.Series:
    """A set of runs in one bit for each: true at these positions."""
    return pl.Series([False]).new_from_index(0, size).scatter(rows, True)


def count(rows: pl.Series) -> int:
    """The number of runs in a `mask`."""
    return int(rows.sum())
