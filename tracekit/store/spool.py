"""Set frames aside, so that work on a large store holds only one piece of it in memory."""

from __future__ import annotations

import io
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Hashable

import polars as pl

from tracekit.core.errors import TracekitError

_IN_MEMORY = 16 * 2**20  # bytes, compressed


class Spool:
    """Compressed frames in a temporary file, which has no name and goes when the spool does."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._places: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def add(self, key: Hashable, rows: pl.DataFrame) -> None:
        data = rows.write_ipc(None, compression="lz4").getbuffer()
        try:
            with self._lock:
                self._places[key].append((self._file.seek(0, io.SEEK_END), self._file.write(data)))
                self._file.flush()
        except OSError as error:
            raise TracekitError(
                f"could not write a temporary file in {tempfile.gettempdir()}: {error.strerror}.",
                "free some space there, or set TMPDIR to another folder.",
            ) from None

    def __contains__(self, key: Hashable) -> bool:
        return key in self._places

    def read(self, key: Hashable) -> pl.DataFrame:
        """All that was added under this key, in order."""
        return pl.concat(pl.read_ipc(self._bytes(*place)) for place in self._places[key])

    def _bytes(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)
