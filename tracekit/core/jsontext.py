"""JSON helpers that tolerate NaN, lone surrogates, truncated text and arbitrary objects."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Mapping
from typing import Any

import msgspec

MAX_DEPTH = 200

_SURROGATE = re.compile("[\ud800-\udfff]")
_OPENS_AS_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*[-\d"\[\]{tfnNI])').match
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def valid_text(text: str) -> str:
    """`text` with lone surrogates, which no UTF-8 store accepts, replaced."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def plain(value: Any, depth: int = 0) -> Any:
    """Any Python value without cycles as one that JSON can hold. Never raises."""
    if isinstance(value, str):
        return valid_text(str.__str__(value))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if value.bit_length() < 10_000 else hex(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else json.dumps(value)
    if depth >= MAX_DEPTH:
        return "[nested too deeply]"
    if isinstance(value, bytes | bytearray):
        return value.decode("utf-8", "backslashreplace")
    try:
        if isinstance(value, Mapping):
            return {valid_text(str(key)): plain(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [plain(item, depth + 1) for item in value]
        return valid_text(str(value))
    except Exception:
        return f"[unprintable {type(value).__name__}]"


def loads(raw: str | bytes) -> Any:
    """Decode JSON, repairing what strict JSON forbids but writers emit. Bytes must be UTF-8. Raises ValueError."""
    try:
        try:
            return _decode(raw)
        except (msgspec.DecodeError, UnicodeError):
            return plain(json.loads(raw if isinstance(raw, str) else raw.decode(), strict=False))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def parsed(value: Any) -> Any:
    """Parse a string that holds a JSON object or array. Other values pass through."""
    if isinstance(value, str) and _OPENS_AS_JSON(value):
        try:
            return loads(value)
        except ValueError:
            return value
    return value


def encode(value: Any) -> bytes:
    try:
        return _encode(value)
    except (TypeError, ValueError, RecursionError):
        return _encode(plain(value))


def dumps(value: Any) -> str:
    try:
        return _encode(value).decode()
    except (TypeError, ValueError, RecursionError):
        return _encode(plain(value)).decode()


def canonical(value: Any) -> str:
    """JSON with sorted keys, so that equal values give equal text."""
    return canonical_bytes(value).decode()


def canonical_bytes(value: Any) -> bytes:
    try:
        return _encode_sorted(value)
    except (TypeError, ValueError, RecursionError):
        return _encode_sorted(plain(value))


def as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else dumps(value)


def as_id(value: Any) -> str | None:
    """An identifier as text. A data frame turns 17 into 17.0, which is still the same one."""
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_dict(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        value = parsed(value)
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        value = parsed(value)
    return value if isinstance(value, list) else []


def as_float(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_count(value: Any) -> int | None:
    """A plausible count of tokens or turns, however it is spelled."""
    if type(value) is not int:
        number = None if value is None or isinstance(value, bool) else as_float(value)
        if number is None:
            return None
        value = int(number)
    return value if 0 <= value < 2**40 else None


def as_bool(value: Any) -> bool | None:
    word = str(value).strip().lower()
    if word in ("true", "1", "1.0", "yes", "y", "pass", "passed", "success", "succeeded", "resolved"):
        return True
    if word in ("false", "0", "0.0", "no", "n", "fail", "failed", "failure", "unresolved"):
        return False
    return None


def first(mapping: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first key that holds anything but null or an empty string."""
    for key in keys:
        value = mapping.get(key)
        if value is not None and value != "":
            return value
    return None


def digest(*parts: Any, size: int = 8) -> str:
    """A stable hash of JSON values, as `2 * size` hex digits."""
    return hashlib.blake2b(canonical_bytes(parts), digest_size=size).hexdigest()
