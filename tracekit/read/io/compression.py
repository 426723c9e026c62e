"""Decompress gzip and zstd streams."""

from __future__ import annotations

import gzip
import zlib
from typing import IO, cast

from tracekit.core.zstd import zstd
from tracekit.read.io.streams import peek

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError)
DAMAGED = "the compressed data is cut off or damaged; nothing after this point was read"


def decompressed(stream: IO[bytes]) -> tuple[bytes, IO[bytes], bool]:
    """The head of the content, the content, and whether it was compressed. Reading it may raise `DAMAGE`."""
    head, stream = peek(stream)
    if head.startswith(b"\x1f\x8b"):
        return *peek(cast(IO[bytes], gzip.GzipFile(fileobj=stream))), True
    if head.startswith(ZSTD_MAGIC) or head[1:4] == b"\x2a\x4d\x18":  # A frame, or a skippable one
        return *peek(open_zstd(stream)), True
    return head, stream, False


def open_zstd(stream: IO[bytes]) -> IO[bytes]:
    largest_window = {zstd.DecompressionParameter.window_log_max.value: 31}  # for `zstd --long=31`
    return cast(IO[bytes], zstd.ZstdFile(stream, options=largest_window))
