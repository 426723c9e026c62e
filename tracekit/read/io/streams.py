"""Undo how a file was saved: its compression and its text encoding."""

from __future__ import annotations

import codecs
import gzip
import io
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

HEAD_BYTES = 1 << 16


class _Pulled(io.RawIOBase):
    """A raw stream over a function that returns the next bytes."""

    def __init__(self, pull: Callable[[int], bytes], first: bytes = b"") -> None:
        self._pull, self._ready = pull, memoryview(first)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._ready:
            self._ready = memoryview(self._pull(len(buffer)))
        size = min(len(buffer), len(self._ready))
        buffer[:size] = self._ready[:size]
        self._ready = self._ready[size:]
        return size


def pulled(pull: Callable[[int], bytes], first: bytes = b"") -> IO[bytes]:
    return cast(IO[bytes], io.BufferedReader(_Pulled(pull, first), 1 << 20))


def peek(stream: IO[bytes], size: int = HEAD_BYTES) -> tuple[bytes, IO[bytes]]:
    """The first bytes of a stream, and a stream that still starts with them.

    An error in a compressed stream is put off until the bytes before it have been read.
    """
    read = getattr(stream, "read1", stream.read)
    head, failure = b"", None
    try:
        while len(head) < size and (more := read(size - len(head))):
            head += more
    except (EOFError, gzip.BadGzipFile) as error:
        if not head:
            raise
        failure = error

    def pull(wanted: int) -> bytes:
        if failure:
            raise failure
        return bytes(read(wanted))

    return head, pulled(pull, head)


def decompressed(stream: IO[bytes]) -> tuple[bytes, IO[bytes], bool]:
    """The head of the content, the content, and whether it was compressed."""
    head, stream = peek(stream)
    if head.startswith(b"\x1f\x8b"):
        return *peek(cast(IO[bytes], gzip.GzipFile(fileobj=stream))), True
    if head.startswith(b"\x28\xb5\x2f\xfd") or head[1:4] == b"\x2a\x4d\x18":  # A frame, or a skippable one
        pieces = _zstd_pieces(stream)
        return *peek(pulled(lambda _: next(pieces, b""))), True
    return head, stream, False


def _zstd_pieces(stream: IO[bytes]) -> Iterator[bytes]:
    """zstandard's own reader takes a cut-off frame for a whole one. Small inputs keep each output bounded."""
    import zstandard

    decompressor, frame, data = zstandard.ZstdDecompressor(max_window_size=2**31), None, b""
    while data := data or stream.read(4096):
        frame = frame or decompressor.decompressobj()
        try:
            piece, data = frame.decompress(data), b""
        except zstandard.ZstdError as error:
            raise EOFError from error
        if frame.eof:
            data, frame = frame.unused_data, None
        if piece:
            yield piece
    if frame:
        raise EOFError


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, known by a byte order mark or by the zeros around ASCII."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = head[0:16:2], head[1:16:2]
    if len(head) >= 4 and 0 not in even and not any(odd):
        return "utf-16-le"
    if len(head) >= 4 and 0 not in odd and not any(even):
        return "utf-16-be"
    return None


def as_utf8(head: bytes, stream: IO[bytes]) -> tuple[bytes, IO[bytes], bool]:
    """The head and the stream as UTF-8 without a byte order mark, and whether they were recoded."""
    encoding = wide_encoding(head)
    bare_returns = b"\r" in head and b"\n" not in head
    if encoding or bare_returns:
        text = io.TextIOWrapper(stream, encoding or "utf-8-sig", errors="replace")
        return *peek(pulled(lambda size: text.read(size).encode())), True
    if head.startswith(codecs.BOM_UTF8):
        stream.read(3)
        head = head[3:]
    return head, stream, False
