"""Look at the start of a stream that cannot seek."""

from __future__ import annotations

import io
from collections.abc import Callable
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

    An error, as in a damaged compressed stream, is put off until the bytes before it have been read.
    """
    read = getattr(stream, "read1", stream.read)
    head, failure = bytearray(), None
    try:
        while len(head) < size and (more := read(size - len(head))):
            head += more
    except Exception as error:
        if not head:
            raise
        failure = error

    def pull(wanted: int) -> bytes:
        if failure:
            raise failure
        return bytes(read(wanted))

    return bytes(head), pulled(pull, bytes(head))
