"""Split a stream into JSON records: lines, the items of an array, or documents one after another."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from tracekit.core.jsontext import loads, plain
from tracekit.read.base import UNDECODABLE, BadRecord, Reading, Record
from tracekit.read.io import decoding
from tracekit.spans.messages import looks_like_message

MAX_RECORD_BYTES = 512 * 2**20
TOO_LARGE = f"one record is larger than the limit of {MAX_RECORD_BYTES >> 20} MB; write one record per line"

_BLANK = re.compile(r"[\s\ufeff\x1a\x1e\0]*")
_NEEDS_REPAIR = re.compile(r"\\u[dD][89a-fA-F]|NaN|Infinity")
_PADDING = b" \t\r\n\x00\x1a\x1e"


def is_json_lines(head: bytes) -> bool:
    """Whether each line holds a whole value, going by the first few."""
    lines = [line for line in head.split(b"\n")[:40] if line.strip(_PADDING)]
    if len(lines) < 2:
        return not head.lstrip().startswith(b"[")
    if lines[0].strip() in (b"[", b"{"):
        return False
    for line in lines:
        if line.startswith((b"{", b"[")) and line.rstrip().endswith((b"}", b"]")):
            try:
                loads(decoding.utf8_decoder().decode(line))
            except ValueError:
                continue
            return True
    # Either one indented document, or a broken line before one too long to be seen whole.
    return lines[-1].startswith(b'{"') and not lines[0].startswith(b"[")


def lines(stream: IO[bytes], reading: Reading, limit: int | None = None, after: int = 0) -> Iterator[Record]:
    """A record for each line, up to about `limit` bytes. Leaves the number of lines in `reading.memory`.

    `after` is the number of lines that come before the stream.
    """
    number, used = after, 0
    while (limit is None or used < limit) and (raw := stream.readline(MAX_RECORD_BYTES + 1)):
        number += 1
        used += len(raw)
        reading.memory["lines"] = number
        if len(raw) > MAX_RECORD_BYTES:
            reading.line = number
            raise BadRecord(TOO_LARGE)
        if not raw.startswith(b"{"):
            raw = raw.removeprefix(codecs.BOM_UTF8).strip(_PADDING)
        if raw.startswith(b"["):
            yield from _items(Record(number, raw))
        elif raw:
            yield Record(number, raw)


def _items(record: Record) -> Iterator[Record]:
    try:
        items = record.value
    except BadRecord:
        items = None
    if items is None or (items and looks_like_message(items[0])):
        yield record
    else:
        yield from (Record(record.line, value=item) for item in items)


def documents(stream: IO[bytes], reading: Reading) -> Iterator[Record]:
    """A record for each document, or for each item where it is an array. A message list stays whole."""
    text = _Window(stream, reading)
    while opening := text.next_character():
        if opening != "[":
            yield Record(text.line, value=text.value())
            continue
        line, messages = text.line, list[Any]()
        text.advance(1)
        is_first = True
        while (mark := text.next_character()) != "]":
            if mark == "," and not is_first:
                text.advance(1)
                continue
            item = Record(text.line, value=text.value())
            if messages or (is_first and looks_like_message(item.value)):
                messages.append(item.value)
            else:
                yield item
            is_first = False
        text.advance(1)
        if messages:
            yield Record(line, value=messages)


class _Window:
    """A window on a stream that grows until it holds a whole JSON value."""

    def __init__(self, stream: IO[bytes], reading: Reading) -> None:
        self._stream, self._reading = stream, reading
        self._decoder = decoding.utf8_decoder()
        self._scan = json.JSONDecoder(strict=False).raw_decode
        self._window, self._at = "", 0
        self.line = 1

    def next_character(self) -> str:
        while True:
            blank = _BLANK.match(self._window, self._at)
            self.advance(len(blank[0]) if blank else 0)
            if self._at < len(self._window) or not self._grow():
                return self._window[self._at : self._at + 1]

    def advance(self, count: int) -> None:
        self.line += self._window.count("\n", self._at, self._at + count)
        self._at += count

    def value(self) -> Any:
        self._reading.line = self.line
        while True:
            try:
                value, end = self._scan(self._window, self._at)
            except RecursionError:
                raise BadRecord("the JSON is nested too deeply") from None
            except json.JSONDecodeError as error:
                ran_out = error.pos > len(self._window) - 16 or error.msg.startswith("Unterminated")
                if ran_out and self._grow():
                    continue
                self._reading.line = self.line + self._window.count("\n", self._at, error.pos)
                is_cut = error.msg.startswith("Unterminated") or not self._window[error.pos :].strip()
                reason = "the file ends early" if is_cut else error.msg.removesuffix(" at")
                raise BadRecord(f"not valid JSON ({reason}); nothing after this point was read") from None
            if (bad := self._window.find(decoding.MARK, self._at, end)) >= 0:
                self._reading.line = self.line + self._window.count("\n", self._at, bad)
                raise BadRecord(f"{UNDECODABLE}; nothing after this point was read")
            if _NEEDS_REPAIR.search(self._window, self._at, end):
                value = plain(value)
            self.advance(end - self._at)
            return value

    def _grow(self) -> bool:
        held = len(self._window) - self._at
        if held > MAX_RECORD_BYTES:
            raise BadRecord(TOO_LARGE)
        more = getattr(self._stream, "read1" if held < 1 << 20 else "read")(max(1 << 20, held * 2))
        if more:
            self._window, self._at = self._window[self._at :] + self._decoder.decode(more), 0
        return bool(more)
