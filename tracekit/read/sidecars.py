"""Read metadata files stored next to a log, such as a `result.json`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tracekit.core.jsontext import as_dict, as_list, loads
from tracekit.read.base import Reading
from tracekit.read.io import decoding
from tracekit.read.io.json_records import MAX_RECORD_BYTES


def read_sidecar(path: Path, first_line: bool = False) -> dict[str, Any]:
    """The JSON object in a file, or on its first line. Empty if the file is absent or holds none."""
    return as_dict(_value(path, first_line))


def read_sidecar_list(path: Path) -> list[Any]:
    """The JSON array in a file. Empty if the file is absent or holds none."""
    return as_list(_value(path, False))


def _value(path: Path, first_line: bool) -> Any:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            _, text, _ = decoding.as_utf8(file, Reading(str(path)))
            return loads((text.readline if first_line else text.read)(MAX_RECORD_BYTES))
    except (OSError, ValueError):
        return None
