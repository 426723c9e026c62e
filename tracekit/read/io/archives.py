"""JSON members of ZIP archives, including zstd ones, which `zipfile` cannot read before Python 3.14."""

from __future__ import annotations

import io
import lzma
import struct
import zipfile
import zlib
from typing import IO, Any

from tracekit.core.jsontext import loads
from tracekit.read.base import BadRecord
from tracekit.read.io.json_records import MAX_RECORD_BYTES

_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError, OSError, RuntimeError)
_DAMAGED = "the ZIP archive is cut off, damaged or encrypted; copy it again once it has been written"


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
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
            if member.compress_type == _ZSTANDARD:
                raw = self._zstandard(member)
            else:
                with self._zip.open(member) as content:
                    raw = content.read(member.file_size)
        except _DAMAGE:
            raise BadRecord(_DAMAGED) from None
        try:
            return loads(raw)
        except ValueError:
            raise BadRecord("not valid JSON") from None

    def _zstandard(self, member: zipfile.ZipInfo) -> bytes:
        try:
            import zstandard
        except ImportError:
            raise BadRecord(
                "it is compressed with zstd; run `pip install zstandard` and ingest again"
            ) from None
        self._file.seek(member.header_offset)
        self._file.seek(sum(_LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
        packed = io.BytesIO(self._file.read(min(member.compress_size, MAX_RECORD_BYTES)))
        try:
            raw = (
                zstandard.ZstdDecompressor()
                .stream_reader(packed, read_across_frames=True)
                .read(member.file_size)
            )
        except zstandard.ZstdError:
            raise BadRecord(_DAMAGED) from None
        if zlib.crc32(raw) != member.CRC:
            raise BadRecord(_DAMAGED)
        return raw
