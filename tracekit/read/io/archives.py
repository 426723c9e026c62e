"""JSON members of ZIP archives."""

from __future__ import annotations

import copy
import lzma
import struct
import zipfile
import zlib
from typing import IO, Any

from tracekit.core.jsontext import loads
from tracekit.read.base import BadRecord
from tracekit.read.io import compression
from tracekit.read.io.json_records import MAX_RECORD_BYTES

_ZIP_ZSTD = 93
_DAMAGE = (*compression.DAMAGE, zipfile.BadZipFile, lzma.LZMAError, struct.error, OSError, RuntimeError)
_DAMAGED = "the ZIP archive is cut off, damaged or encrypted; copy it again once it has been written"


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        try:
            self._zip = zipfile.ZipFile(file)
        except _DAMAGE:
            raise BadRecord(_DAMAGED) from None
        self.names = list(dict.fromkeys(self._zip.namelist()))

    def json(self, name: str) -> Any:
        """The member's value. Of several members with one name, the last counts."""
        member = self._zip.getinfo(name)
        if member.file_size > MAX_RECORD_BYTES:
            raise BadRecord(f"it unpacks to more than the limit of {MAX_RECORD_BYTES >> 20} MB")
        try:
            if member.compress_type == _ZIP_ZSTD:
                raw = self._read_zstd(member)
            else:
                with self._zip.open(member) as content:
                    raw = content.read(member.file_size)
        except _DAMAGE:
            raise BadRecord(_DAMAGED) from None
        try:
            return loads(raw)
        except ValueError:
            raise BadRecord("not valid JSON") from None

    def _read_zstd(self, member: zipfile.ZipInfo) -> bytes:
        """`zipfile`, even with zstd support, stops after a member's first frame, and Inspect writes several."""
        stored = copy.copy(member)
        stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
        del stored.CRC  # It is that of the decompressed bytes.
        with self._zip.open(stored) as packed:
            raw = compression.open_zstd(packed).read(member.file_size)
        if zlib.crc32(raw) != member.CRC:
            raise BadRecord(_DAMAGED)
        return raw
