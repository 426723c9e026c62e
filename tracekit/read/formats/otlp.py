"""OTLP traces and logs: JSON, JSON Lines and protobuf."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import IO, Any

from tracekit.read import otlp_json
from tracekit.read.base import BadRecord, Format, Reading, Record
from tracekit.read.io import compression, decoding, streams
from tracekit.read.io.json_records import MAX_RECORD_BYTES, TOO_LARGE
from tracekit.spans.span import Span


def _detects(value: Any) -> bool:
    return isinstance(value, dict) and bool(otlp_json.TOP_KEYS & otlp_json.unwrapped(value).keys())


def _is_length_prefixed(head: bytes) -> bool:
    """The Collector's file exporter puts four bytes of length before each message."""
    return (
        head[4:].startswith((b"\n", compression.ZSTD_MAGIC, b'{"resource'))
        and head[0] < 0x20
        and head[0] != 0x0A
    )


def _detects_bytes(head: bytes) -> bool:
    if _is_length_prefixed(head):
        return True
    is_binary = any(byte < 9 or 13 < byte < 32 for byte in head[:2000])
    is_utf16 = head.startswith(b"\n\0") and decoding.encoding_of(head) != "utf-8"
    return head.startswith(b"\n") and is_binary and not is_utf16


def _read_bytes(stream: IO[bytes], reading: Reading) -> Iterator[Span]:
    from tracekit.read import otlp_protobuf

    head, stream = streams.peek(stream)
    if not _is_length_prefixed(head):
        body = stream.read(MAX_RECORD_BYTES + 1)
        if len(body) > MAX_RECORD_BYTES:
            raise BadRecord(TOO_LARGE)
        yield from otlp_protobuf.traces_or_logs(body, reading)
        return
    offset = 0
    while prefix := stream.read(4):
        size = int.from_bytes(prefix, "big")
        if size > MAX_RECORD_BYTES or len(body := stream.read(size)) < size or len(prefix) < 4:
            raise BadRecord(f"the protobuf message at byte {offset} is cut off; nothing after it was read")
        try:
            body = _decompressed(body) if body.startswith(compression.ZSTD_MAGIC) else body
            if body.startswith(b"{"):
                yield from otlp_json.spans(Record(0, body), reading)
            else:
                yield from otlp_protobuf.traces_or_logs(body, reading)
        except BadRecord as error:
            reading.reject(f"at byte {offset}: {error}")
        offset += 4 + size


def _decompressed(body: bytes) -> bytes:
    """With `compression: zstd` the Collector compresses each message by itself, JSON or protobuf."""
    try:
        found = compression.open_zstd(io.BytesIO(body)).read(MAX_RECORD_BYTES + 1)
    except EOFError:
        raise BadRecord("the compressed message is cut off") from None
    except compression.DAMAGE:
        raise BadRecord("the compressed message is damaged") from None
    if len(found) > MAX_RECORD_BYTES:
        raise BadRecord(TOO_LARGE)
    return found


FORMAT = Format(
    "otlp",
    "OTLP as JSON, JSON Lines or protobuf",
    detects=_detects,
    read_record=otlp_json.spans,
    detects_bytes=_detects_bytes,
    read_bytes=_read_bytes,
    splittable=True,
)
