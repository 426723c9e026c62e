"""Normalise trace and span ids to lower-case hex."""

from __future__ import annotations

import base64
import binascii
import re
from typing import Any

from tracekit.core.jsontext import as_id, digest
from tracekit.read.base import BadRecord, uuid_hex

_HEX = re.compile(r"[0-9a-fA-F]*")


def hex_id(value: Any, digits: int, field: str) -> str:
    """Read hex, 0x-prefixed hex, base64, an integer or bytes. `field` names it in the error."""
    if isinstance(value, bytes):
        text = value.hex()
    elif isinstance(value, int) and value >= 0:
        text = f"{value:0{digits}x}"
    elif not isinstance(value, str) or not value:
        raise BadRecord(f"{field} is missing")
    elif _HEX.fullmatch(bare := value.removeprefix("0x")):
        text = bare.lower()
    else:
        try:
            text = base64.b64decode(value + "=" * (-len(value) % 4), altchars=b"-_", validate=False).hex()
        except (binascii.Error, ValueError):
            text = ""
        if len(text) != digits:
            raise BadRecord(f"{field} is neither {digits} hex digits nor their base64")
    if len(text) != digits:
        raise BadRecord(f"{field} has {len(text)} hex digits; OTLP needs {digits}")
    if not text.strip("0"):
        raise BadRecord(f"{field} is all zeros")
    return text


def any_id(value: Any, digits: int, field: str) -> str:
    """As `hex_id`, but an id of another length or form is hashed. Only OTLP itself must have OTLP's ids."""
    if isinstance(value, float) and value.is_integer():  # A data frame's column of numbers, with a gap in it
        value = int(value)
    try:
        return hex_id(value, digits, field)
    except BadRecord:
        text = as_id(value) if isinstance(value, str | int) else None
        if not text or not text.strip("0x"):
            raise
    text = re.sub(r"^(\d+)\.0$", r"\1", text)
    unique = uuid_hex(text)
    return unique if unique and digits == len(unique) else digest(unique or text, size=digits // 2)


def any_parent_id(value: Any, field: str) -> str | None:
    return None if _is_root(value) or value in ("None", "null", "NaN", "nan") else any_id(value, 16, field)


def parent_id(value: Any, field: str = "parentSpanId") -> str | None:
    return None if _is_root(value) else hex_id(value, 16, field)


def _is_root(value: Any) -> bool:
    """Sources mark a root's parent with nothing, an empty value or zeros."""
    if not value or (isinstance(value, str) and (not value.strip("0x") or value == "AAAAAAAAAAA=")):
        return True
    return isinstance(value, bytes) and not any(value)
