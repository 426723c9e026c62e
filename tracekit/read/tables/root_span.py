"""Build a run's root span, with its id, totals and outcome, from run rows or step rows."""

from __future__ import annotations

import re
from typing import Any

from tracekit.core.jsontext import as_text, parsed
from tracekit.read.tables import keywords
from tracekit.read.tables.fields import FIELDS
from tracekit.read.tables.row_buffer import is_missing
from tracekit.spans import attrs
from tracekit.spans.usage import Usage, from_response

_DAY_NS = 86_400 * 10**9
# A duration may be read only on a second try, when its unit is given, and must not make a new run then.
_NOT_IDENTITY = ("duration", "time_of_day", "tags")
TOKENS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "total_tokens",
)


def is_dated(values: dict[str, Any]) -> bool:
    """Whether a row has an id and a time of day, which together tell it from the rows of other files."""
    return "id" in values and bool(values.get("time", 0) % _DAY_NS)


def identity(values: dict[str, Any], others: dict[str, str]) -> dict[str, Any]:
    """A row's values in a normal form, so that its hash does not depend on how the file was saved."""
    same: dict[str, Any] = {}
    for field, value in values.items():
        kind = FIELDS[field].kind
        if field in _NOT_IDENTITY:
            continue
        if kind == "time":
            value = (value + 5 * 10**8) // 10**9
        elif kind in ("label", "tool", "sequence"):
            value = keywords.plain(value)
        elif kind == "exit":
            value = keywords.exit_reason(value) or keywords.plain(value)
        elif kind == "kind":
            value = keywords.kind(value)
        elif kind in ("content", "requests"):
            value = parsed(value)
            value = value if isinstance(value, dict | list) else " ".join(str(as_text(value)).split())
        same[field] = value
    if not is_dated(values):
        rest = others | {key: str(value) for key, value in values.get("tags", {}).items()}
        same["others"] = {
            key: re.sub(r"[.,]0$|[\s.,]", "", keywords.plain(value)) for key, value in rest.items()
        }
    return same


def usage(values: dict[str, Any]) -> Usage | None:
    counts = {field: values[field] for field in TOKENS if field in values}
    for known, missing in (("input_tokens", "output_tokens"), ("output_tokens", "input_tokens")):
        if known in counts and counts.get("total_tokens", -1) >= counts[known]:
            counts.setdefault(missing, counts["total_tokens"] - counts[known])
    return from_response(counts) if counts else None


def interval(values: dict[str, Any]) -> tuple[int | None, int | None]:
    start, end = values.get("time"), values.get("end_time")
    if "duration" in values:
        length = round(values["duration"] * 1e6)
        if start and start + length < 2**63:
            return start, start + length
        if end and end > length:
            return end - length, end
    return start, end


def text(value: Any) -> str | None:
    return None if is_missing(value) else as_text(value)


def attributes(values: dict[str, Any], tags: dict[str, str]) -> dict[str, Any]:
    tags = tags | values.get("tags", {})
    stated = values.get("exit_reason")
    reason = keywords.exit_reason(stated) if stated else None
    if stated and reason is None and re.fullmatch(r"[\w -]{1,40}", stated):
        tags["exit_reason_as_written"] = keywords.plain(stated)
    total = usage(values)
    if total is None and "total_tokens" in values:
        tags["total_tokens"] = str(values["total_tokens"])
    is_inferred = values.get("exit_stated") is False or (stated and not reason)
    return {
        attrs.SOURCE_ID: values.get("source_id") or values.get("id"),
        attrs.CONVERSATION_ID: values.get("conversation_id"),
        attrs.REQUEST_MODEL: values.get("model"),
        attrs.TASK_ID: values.get("task_id"),
        attrs.VARIANT: values.get("variant"),
        attrs.SCORE: values.get("score"),
        attrs.SUCCESS: values.get("success"),
        attrs.EXIT_REASON: reason or ("unknown" if stated and "error" not in values else None),
        attrs.EXIT_INFERRED: True if is_inferred else None,
        attrs.MAX_TURNS: values.get("max_turns"),
        attrs.CAP_SCOPE: values.get("cap_scope"),
        attrs.COST: values.get("cost"),
        "deployment.environment.name": values.get("environment"),
        "gen_ai.agent.version": values.get("version"),
        **(total.attributes() if total else {}),
        **{attrs.TAG_PREFIX + key: as_text(value) for key, value in tags.items()},
    }
