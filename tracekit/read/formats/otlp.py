"""OTLP traces and logs: JSON, JSON Lines and protobuf."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO, Any

from tracekit.read import otlp_json
from tracekit.read.base import BadRecord, Format, Reading, Record
from tracekit.read.io import streams
from tracekit.read.io.json_records import MAX_RECORD_BYTES, TOO_LARGE
from tracekit.spans.span import Span

_ZSTD = b"\x28\xb5\x2f\xfd"


def _detects(value: Any) -> bool:
    return isinstance(value, dict) and bool(otlp_json.TOP_KEYS & otlp_json.unwrapped(value).keys())


def _is_length_prefixed(head: bytes) -> bool:
    """The Collector's file exporter puts four bytes of length before each message."""
    return (
        head[4:].startswith((b"\n", _ZSTD, b'{"resource'))
        and head[0] < 0x20
        and head[0] != 0x0A
        and streams.wide_encoding(head) is None
    )


def _detects_bytes(head: bytes) -> bool:
    if _is_length_prefixed(head):
        return True
    is_binary = any(byte < 9 or 13 < byte < 32 for byte in head[:2000])
    return head.startswith(b"\n") and is_binary and streams.wide_encoding(head) is None


def _read_bytes(stream: IO[bytes], reading: Reading) -> Iterator[Span]:
    from tracekit.read import otlp_protobuf

    head, stream = streams.peek(stream)
    if not _is_length_prefixed(head):
        body = stream.read(MAX_RECORD_BYTES + 1)
        if len(body) > MAX_RECORD_BYTES:
            raise BadRecord(TOO_LARGE)
        yield from otlp_protobuf.either(body, reading)
        return
    offset = 0
    while prefix := stream.read(4):
        size = int.from_bytes(prefix, "big")
        if size > MAX_RECORD_BYTES or len(body := stream.read(size)) < size or len(prefix) < 4:
            raise BadRecord(f"the protobuf message at byte {offset} is cut off; nothing after it was read")
        try:
            body = _inflated(body) if body.startswith(_ZSTD) else body
            if body.startswith(b"{"):
                yield from otlp_json.spans(Record(0, body), reading)
            else:
                yield from otlp_protobuf.either(body, reading)
        except BadRecord as error:
            reading.reject(f"at byte {offset}: {error}")
        offset += 4 + size


def _inflated(body: bytes) -> bytes:
    """With `compression: zstd` the Collector compresses each message by itself, JSON or protobuf."""
    import zstandard

    decompressor, found = zstandard.ZstdDecompressor().decompressobj(), bytearray()
    try:
        for at in range(0, len(body), 1024):  # Small steps, since a few bytes can stand for gigabytes.
            found += decompressor.decompress(body[at : at + 1024])
            if len(found) > MAX_RECORD_BYTES:
                raise BadRecord(TOO_LARGE)
    except zstandard.ZstdError:
        raise BadRecord("the compressed message is damaged") from None
    if not decompressor.eof:
        raise BadRecord("the compressed message is cut off")
    return bytes(found)


FORMAT = Format(
    "otlp",
    "OTLP as JSON, JSON Lines or protobuf",
    detects=_detects,
    read_record=otlp_json.spans,
    detects_bytes=_detects_bytes,
    read_bytes=_read_bytes,
    splittable=True,
)
