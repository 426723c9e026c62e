"""What a format is, and what it is handed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from tracekit.core.jsontext import digest, loads
from tracekit.spans.span import Span

MAX_PROBLEMS_KEPT = 20
UNDECODABLE = (
    "the text has bytes that are not valid in the encoding of the rest of the file; "
    "save the file as UTF-8, or name its encoding, as in --map encoding=cp1252"
)
_UUID = re.compile(r"[0-9a-f]{8}(-?)[0-9a-f]{4}\1[0-9a-f]{4}\1[0-9a-f]{4}\1[0-9a-f]{12}", re.IGNORECASE)
_UNREAD = object()
# What a reader trips over when a field holds the wrong type. The record is at fault, not the file.
MALFORMED = (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError, RecursionError)


class BadRecord(ValueError):
    """A record that cannot be read. The message says what was expected and never quotes content."""


@dataclass(frozen=True)
class Problem:
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.line else f"{self.file}: {self.message}"


class Record:
    """One JSON value of a file, decoded on first use."""

    __slots__ = ("_value", "line", "raw")

    def __init__(self, line: int, raw: bytes | None = None, value: Any = _UNREAD) -> None:
        self.line, self.raw, self._value = line, raw, value

    @property
    def value(self) -> Any:
        if self._value is _UNREAD:
            try:
                self._value = loads(self.raw or b"")
            except UnicodeError:
                raise BadRecord(UNDECODABLE) from None
            except ValueError as error:
                column = getattr(error, "colno", None)
                reason = (
                    f"{getattr(error, 'msg', '').removesuffix(' at')} at column {column}" if column else error
                )
                raise BadRecord(f"not valid JSON ({reason})") from None
        return self._value


@dataclass
class Reading:
    """The state of reading one file."""

    name: str
    variant: Callable[[], str] = str  # what sets this file's conversations apart from identical ones
    format: str | None = None
    path: Path | None = None  # where the file is local, for formats whose runs span several files
    mapping: dict[str, str] = field(default_factory=dict)  # --map: our name for a column -> the file's
    line: int | None = None
    rejected: int = 0
    problems: list[Problem] = field(default_factory=list)
    memory: dict[str, Any] = field(default_factory=dict)  # for a format's own use between records
    _seen: Counter[str] = field(default_factory=Counter)

    def reject(self, message: str) -> None:
        """Report that something at the current line was left out."""
        self.rejected += 1
        if len(self.problems) < MAX_PROBLEMS_KEPT:
            self.problems.append(Problem(self.name, self.line, message))

    def values(self, records: Iterable[Record]) -> Iterator[dict[str, Any]]:
        """The records that are JSON objects. Others are rejected."""
        for record in records:
            self.line = record.line
            try:
                value = record.value
            except BadRecord as error:
                self.reject(str(error))
                continue
            if isinstance(value, dict):
                yield value
            else:
                self.reject("expected a JSON object")

    def each(
        self, items: Iterable[Any], read: Callable[[Any, Reading], Iterable[Span]], noun: str
    ) -> Iterator[Span]:
        """Read the items of one record, so that a bad one costs only itself."""
        for number, item in enumerate(items, 1):
            try:
                yield from read(item, self)
            except MALFORMED as error:
                self.reject(f"{noun} {number}: {self.explain(error)}")

    @contextmanager
    def attempt(self, place: str = "", line: int | None = None) -> Iterator[None]:
        """Read one part of a conversation. If it is malformed, reject it and carry on after the block."""
        try:
            yield
        except MALFORMED as error:
            self.line = line or self.line
            self.reject(f"{place}: {self.explain(error)}" if place else self.explain(error))

    def explain(self, error: Exception) -> str:
        if isinstance(error, BadRecord):
            return str(error)
        if isinstance(error, KeyError):
            return f"a {self.format} record needs the field {str(error)[:40]}"
        return f"a field does not have the type that {self.format} gives it ({type(error).__name__})"

    def trace_id(self, own_id: Any, record: Any) -> str:
        """A conversation's trace id: its own id if that is globally unique, else a hash of the record.

        A copied, renamed, grown or repaired file then adds nothing twice, while identical
        conversations within a file or across variants stay apart.
        """
        if unique := uuid_hex(own_id):
            return unique
        key = digest(record, size=16)
        self._seen[key] += 1
        return digest(key, self._seen[key], self.variant(), size=16)


def uuid_hex(value: Any) -> str | None:
    if isinstance(value, str) and _UUID.fullmatch(value) and value.strip("0-"):
        return value.replace("-", "").lower()
    return None


@dataclass(frozen=True)
class Format:
    """A file format. Give `read_record` if records stand alone, or `read_file` if they build on each other.

    `detects` is asked about the first few decoded records. A format that is not JSON gives
    `detects_bytes`, which is asked about the file's first bytes, and `read_bytes`.
    """

    name: str
    about: str
    detects: Callable[[Any], bool] | None = None
    read_record: Callable[[Record, Reading], Iterable[Span]] | None = None
    read_file: Callable[[Iterator[Record], Reading], Iterable[Span]] | None = None
    detects_bytes: Callable[[bytes], bool] | None = None
    read_bytes: Callable[[IO[bytes], Reading], Iterable[Span]] | None = None
    splittable: bool = False  # any range of lines can be read without the others
    accepts_bytes: Callable[[bytes], bool] | None = None  # a laxer `detects_bytes`, for when it is named


def has(value: Any, *keys: str) -> bool:
    """Whether `value` is an object with all of these keys."""
    return isinstance(value, dict) and all(key in value for key in keys)
