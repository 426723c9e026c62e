"""Normalise trace and span ids to lower-case hex."""

from __future__ import annotations

import base64
import binascii
import re
from typing import Any

from tracekit.read.base import BadRecord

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


def parent_id(value: Any, field: str = "parentSpanId") -> str | None:
    """None for a root, which sources mark with nothing, an empty value or zeros."""
    if not value or (isinstance(value, str) and (not value.strip("0x") or value == "AAAAAAAAAAA=")):
        return None
    return None if isinstance(value, bytes) and not any(value) else hex_id(value, 16, field)
