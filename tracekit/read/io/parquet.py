"""Split a Parquet file into records, one for each row, as if it had been JSON Lines."""

from __future__ import annotations

import contextlib
import math
import shutil
import tempfile
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from tracekit.core.jsontext import plain
from tracekit.read.base import BadRecord, Reading, Record

MAGIC = b"PAR1"
_BATCH_ROWS = 2000


def is_parquet(head: bytes) -> bool:
    """The magic is followed by binary data, which a text that happens to start with PAR1 lacks."""
    return head.startswith(MAGIC) and (len(head) == 4 or any(b < 9 or 13 < b < 32 for b in head[:64]))


def rows(stream: IO[bytes], reading: Reading) -> Iterator[Record]:
    """Yield a record for each row, numbered from 1. Times become ISO text and NaN becomes null."""
    import polars as pl

    number = 0
    with _on_disk(stream, reading.path) as path:
        try:
            table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            table = table.with_columns(pl.selectors.datetime().dt.to_string("iso:strict"))
            for batch in table.collect_batches(chunk_size=_BATCH_ROWS):
                for row in batch.iter_rows(named=True):
                    number += 1
                    yield Record(number, value=_as_json(row))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            reading.line = None
            kept = f"after row {number} " if number else ""
            raise BadRecord(f"the Parquet data {kept}is cut off or damaged; export it again") from None


@contextlib.contextmanager
def _on_disk(stream: IO[bytes], path: Path | None) -> Iterator[Path]:
    """Parquet is read from its end, so a pipe, a download or a compressed file is copied first."""
    if path and path.is_file():
        with path.open("rb") as file:
            is_bare = file.read(len(MAGIC)) == MAGIC
        if is_bare:
            yield path
            return
    with tempfile.TemporaryDirectory(prefix="tracekit-") as folder:
        copy = Path(folder, "rows.parquet")
        with copy.open("wb") as file:
            shutil.copyfileobj(stream, file)
        yield copy


def _as_json(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return None if isinstance(value, float) and math.isnan(value) else plain(value)
