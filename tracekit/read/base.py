"""The types that a file format is written with: `Format`, `Record` and `Reading`."""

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
    """Raise this in a format to report the current record by file and line, and go on to the next.

    Args:
        message: What was expected and how to fix it. Never quote the record, which may be private.

    Example:
        raise BadRecord("the ticket has no answer; export closed tickets only")
    """


class Unrecognised(Exception):
    """The file is in no known format. `is_log` says that it may hold an agent's runs all the same."""

    def __init__(self, message: str, is_log: bool = False) -> None:
        super().__init__(message)
        self.is_log = is_log


@dataclass(frozen=True)
class Problem:
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.line else f"{self.file}: {self.message}"


class Record:
    """One JSON value of a file: a line, an array's item or a whole document.

    Args:
        line: The line where it starts, from 1. In Parquet, the row.
        raw: Its JSON as UTF-8, if it has not been decoded yet.
        value: The decoded value. Reading `.value` decodes `raw`, and raises BadRecord if that fails.

    Example:
        Record(1, b'{"question": "Hi"}').value["question"]
    """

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
    """The state of reading one file. tracekit passes it to a format's functions.

    Args:
        name: The file's name, for messages and for `Span.source`.
        variant: Returns the variant label, which keeps identical conversations of two variants apart.
        format: The format's name, once known.
        path: The local path, for formats whose runs span several files. None for a pipe or a URL.
        mapping: The pairs given with --map.
        line: The current line, which `reject` reports.
        rejected: How many records were skipped.
        problems: The messages for the first 20 of them.
        memory: Free for a format to keep state in between records.
        notes: How often each message was given to `note`.
        is_detected: Whether the format was told from the content, and not named by the user.

    Example:
        def read_file(records, reading):
            for ticket in reading.values(records):
                if "answer" not in ticket:
                    reading.reject("the ticket has no answer")
    """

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
    notes: Counter[str] = field(default_factory=Counter)
    is_detected: bool = False

    def note(self, message: str, count: int = 1) -> None:
        """Report something that was present but not understood. Unlike `reject`, this is no error.

        Equal messages are counted, so name the field or type and never quote its value.
        """
        if message in self.notes or len(self.notes) < MAX_PROBLEMS_KEPT:
            self.notes[message] += count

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
    """A file format. Register it under the `tracekit.formats` entry point.

    Args:
        name: The name for --from.
        about: A one-line description.
        detects: Given one of the file's first JSON values, says whether the file is in this format.
        read_record: Turns one record into spans. Use it if records are independent.
        read_file: Turns all the records into spans. Use it if they depend on each other.
        detects_bytes: For a format that is not JSON: like `detects`, given the file's first bytes.
        read_bytes: For a format that is not JSON: turns the decompressed binary stream into spans.
        splittable: Whether any range of lines can be read without the others, and so in parallel.
        accepts_bytes: A looser `detects_bytes`, used when the user names the format.

    Example:
        Format("acme", "Acme tickets", lambda value: has(value, "question", "answer"), read_ticket)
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
    """Whether `value` is a JSON object with all of `keys`.

    Args:
        value: Any decoded JSON value.
        keys: The keys that it must have.

    Example:
        has({"question": "Hi", "answer": None}, "question", "answer")  # True
    """
    return isinstance(value, dict) and all(key in value for key in keys)
