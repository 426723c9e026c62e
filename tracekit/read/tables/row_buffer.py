"""A table's rows, compressed in memory, so that they can be read twice without content reaching the disk."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tracekit.core.jsontext import encode, loads
from tracekit.read.base import BadRecord

Row = tuple[int, dict[str, Any]]  # the line, and the cells that are not empty

MAX_BUFFER_BYTES = 2**30
MAX_COLUMNS = 2000
_BLOCK_BYTES = 2**20
_SAMPLE = 200
_SHORT = re.compile(r"(?=.{0,80}\Z)\S*(?: \S+){0,3}")
_NOTHING = re.compile(
    r"|null|none|nil|nan|n/?a|<na>|nat|undefined|\\n|[-–—?]+|#(?:n/a|div/0!|value!|ref!|num!|name\?|null!)",
    re.IGNORECASE,
)


def is_missing(value: Any) -> bool:
    """Whether a cell is one of the ways of writing "not known"."""
    return value is None or (type(value) is str and len(value) < 10 and bool(_NOTHING.fullmatch(value)))


def is_short(value: Any) -> bool:
    """Whether a value is a label, as opposed to prose or a structure."""
    return bool(_SHORT.fullmatch(value)) if isinstance(value, str) else not isinstance(value, dict | list)


@dataclass
class Column:
    sample: list[Any] = field(default_factory=list)  # its first values
    filled: int = 0
    short: bool = True


class RowBuffer:
    def __init__(self, rows: Iterable[Row], names: Iterable[str] = ()) -> None:
        self.columns = {name: Column() for name in names}
        self.count = 0
        self._blocks: list[bytes] = []
        self._size = 0
        block = bytearray()
        for row in rows:
            self._note(row[1])
            block += encode(row) + b"\n"
            if len(block) > _BLOCK_BYTES:
                self._keep(block)
        self._keep(block)

    def __iter__(self) -> Iterator[Row]:
        for block in self._blocks:
            yield from map(loads, zlib.decompress(block).splitlines())

    def _keep(self, block: bytearray) -> None:
        self._blocks.append(zlib.compress(block, 1))
        self._size += len(self._blocks[-1])
        block.clear()
        if self._size > MAX_BUFFER_BYTES:
            raise BadRecord(
                f"the table takes over {MAX_BUFFER_BYTES >> 20} MB when compressed, so it was not read; split it between runs"
            )

    def _note(self, cells: dict[str, Any]) -> None:
        self.count += 1
        for name, value in cells.items():
            column = self.columns.get(name)
            if column is None:
                if len(self.columns) >= MAX_COLUMNS and "." in name:
                    continue
                column = self.columns[name] = Column()
            if not is_missing(value):
                column.filled += 1
                column.short = column.short and is_short(value)
                if len(column.sample) < _SAMPLE and (len(column.sample) < 3 or len(str(value)) < 2000):
                    column.sample.append(value)
