"""The fields beside a conversation's messages, under the names and in the spellings that a table may use."""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import Any

from tracekit.core.jsontext import as_bool, as_dict, as_float, as_id, digest, first
from tracekit.read import expected_fields
from tracekit.read.base import Reading
from tracekit.read.chat import unread
from tracekit.read.chat.entries import USAGE_KEYS
from tracekit.read.chat.spelling import FileSpelling
from tracekit.read.tables import dates, keywords, numbers, root_span
from tracekit.read.tables.fields import FIELDS, claims, fold
from tracekit.read.tables.row_buffer import is_missing, is_short
from tracekit.read.tables.values import NEVER_TAGS, tag_name, tag_value
from tracekit.spans import attrs, usage, verdicts

_HOLDERS = ("scores", "evaluation", "metrics", "meta", "metadata")
_NAMES = ("agent", "model", "variant", "environment", "version")
_MILLISECONDS = {"duration_ms": 1.0, "duration_s": 1e3, "duration_min": 6e4, "duration": None}
# In the order of FIELDS, since the first field to claim a key has it.
_FIELDS = (
    *("id", "source_id", "conversation_id", "task_id", *_NAMES, "time", "end_time", *_MILLISECONDS),
    *(
        "max_turns",
        "cap_scope",
        *root_span.TOKENS,
        "cost",
        "success",
        "score",
        "exit_reason",
        "error",
        "tags",
    ),
)
_COUNTED = ("turns", "tool_calls", "tool_errors")  # The messages show these themselves.
_IDENTITY = ("id", "source_id", "conversation_id", "task_id", "agent", "variant")
_ENDINGS = ("success", "score", "exit_reason", "error", "end_time")
_TRIALS = frozenset(("trial", "epoch", "seed", "attempt", "repeat", "repetition", "sample", "userid"))
_PRIVATE = frozenset(("title", "name", "summary", "description", "email", "subject", "token", "system"))
_MAX_TAGS = 50
_DAY_NS = 86_400 * 10**9


def outcome(fields: dict[str, Any]) -> dict[str, Any]:
    """Score and success from the names that result files use. A reward of 1 is a success."""
    stated = fields.get("outcome")
    fields = fields | stated if isinstance(stated, dict) else fields
    success = as_bool(first(fields, "success", "passed", "is_correct", "correct", "resolved", "outcome"))
    reward = as_float(fields.get("reward"))
    if success is None and reward is not None:
        success = abs(reward - 1) <= 1e-6
    return {attrs.SCORE: as_float(first(fields, "score", "reward")), attrs.SUCCESS: success}


@functools.lru_cache(maxsize=1024)
def _offers(keys: tuple[str, ...]) -> dict[str, list[tuple[str, bool]]]:
    """Field -> the keys that may hold it, best first, each with whether it has other meanings."""
    ranked = sorted(
        (-1 if key == "id" else rank, key, field, is_weak)
        for key in keys
        for field, rank, is_weak in claims(key)
    )
    found = {field: [(key, weak) for _, key, each, weak in ranked if each == field] for field in _FIELDS}
    return {field: offers for field, offers in found.items() if offers}


def _is_chosen_name(key: str, value: Any) -> bool:
    """JSON has null for what is missing, so a variant or a task may be called "none"."""
    return isinstance(value, str) and bool(value.strip()) and key in ("variant", "task_id", "id")


class RunFields:
    """`elsewhere` are the keys of `record` that the caller reads itself."""

    def __init__(self, record: dict[str, Any], elsewhere: Collection[str] = ()) -> None:
        self.all: dict[str, Any] = {}
        for holder in _HOLDERS:
            self.all |= as_dict(record.get(holder))
        self.all |= record | as_dict(record.get("outcome"))
        self._given = {
            key: value.strip() if isinstance(value, str) else value
            for key, value in self.all.items()
            if key not in elsewhere
            and (not is_missing(value) or _is_chosen_name(key, value))
            and not (isinstance(value, dict) and key in (*_HOLDERS, "outcome"))
        }
        self._offers = _offers(tuple(self._given))

    def cells(self, *fields: str) -> list[tuple[str, Any]]:
        return [(key, self._given[key]) for field in fields for key, _ in self._offers.get(field, ())]

    @property
    def has_ending(self) -> bool:
        return any(not is_weak for field in _ENDINGS for _, is_weak in self._offers.get(field, ()))

    @property
    def has_time_of_saving(self) -> bool:
        return any(not _is_start(key) for key, _ in self.cells("time"))

    def identity(self) -> str:
        """A hash of what tells this conversation from another, and stays the same as it grows."""
        same = {key: value for key, value in self.cells(*_IDENTITY) if fold(key) != "requestid"}
        same |= {key: value for key, value in self._given.items() if fold(key) in _TRIALS}
        # A plain `timestamp` may be when the conversation was last saved.
        same |= {key: value if _is_start(key) else _day(value) for key, value in self.cells("time")}
        return digest(same)

    def read(self, reading: Reading, spelling: FileSpelling) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values by a table's names for them, and the root span's attributes."""
        values: dict[str, Any] = {}
        used = {key for key in self._given if key in USAGE_KEYS or fold(key) == "userid"}
        for field, offers in self._offers.items():
            name = "duration" if field in _MILLISECONDS else field
            for key, is_weak in offers:
                if key in used or name in values:
                    continue
                try:
                    value = self._value(field, key, is_weak, spelling)
                except (ValueError, OverflowError):
                    if is_weak:
                        continue
                    spelling.note_unreadable(key, FIELDS[field].kind)
                    value = None
                used.add(key)
                if value is not None:
                    values[name] = value
        found = root_span.attributes(values, self._tags(used, reading))
        found[attrs.USER_ID] = as_id(next((v for k, v in self._given.items() if fold(k) == "userid"), None))
        if found[attrs.SUCCESS] is None:
            found[attrs.SUCCESS] = outcome(self.all)[attrs.SUCCESS]
        return values, found | self._usage(reading)

    def _value(self, field: str, key: str, is_weak: bool, spelling: FileSpelling) -> Any:
        value, kind = self._given[key], FIELDS[field].kind
        if kind == "label" and isinstance(value, dict):
            value = first(value, "name", "modelId", "id") or value
        if is_weak and kind in ("id", "label", "exit") and not is_short(value):
            raise ValueError(kind)
        if field in _NAMES:
            return spelling.name(field, value)
        if kind == "time":
            if is_weak:
                dates.read(value, None)
            return spelling.time(key, value)
        if kind == "duration":
            length = numbers.milliseconds(value, _MILLISECONDS[field], None)
            if length is None:
                raise ValueError(kind)
            return length
        if kind == "exit" and keywords.exit_reason(value) is None:
            raise ValueError(kind)
        return spelling.value(kind, key, value)

    def _tags(self, used: set[str], reading: Reading) -> dict[str, str]:
        """The other short fields, as a table's other columns are."""
        tags: dict[str, str] = {}
        for key, value in self._given.items():
            if key in used:
                continue
            name, may_be_tag, matters = _other_key(key)
            is_tag = may_be_tag and is_short(value) and len(tags) < _MAX_TAGS
            if is_tag:
                tags[name] = tag_value(value)
            if matters and unread.is_filled(value) and not (is_short(value) and _is_counted(key)):
                unread.field(reading, key, "a conversation", is_tag)
            elif may_be_tag:
                unread.inner_fields(reading, key, value, "a conversation")
        return tags

    def _usage(self, reading: Reading) -> dict[str, Any]:
        stated = [key for key in USAGE_KEYS if unread.is_filled(self._given.get(key))]
        total = usage.from_body(self.all) if stated or "eval_count" in self._given else None
        if stated and total is None:
            unread.field(reading, stated[0], "a conversation")
        return total.attributes() if total else {}


@functools.lru_cache(maxsize=4096)
def _other_key(key: str) -> tuple[str, bool, bool]:
    """Its name as a tag, whether it may be one, and whether it seems to hold something that counts."""
    name = tag_name(key)
    if expected_fields.is_candidate(key) or verdicts.is_feedback_field(key):
        return name, False, False
    may_be_tag = bool(name) and name not in _PRIVATE and not NEVER_TAGS.search(name)
    return name, may_be_tag and not name.endswith(("_at", "_token")), unread.meaning(key) is not None


def _is_counted(key: str) -> bool:
    return any(field in _COUNTED for field, _, _ in claims(key))


def _is_start(key: str) -> bool:
    return fold(key).startswith(("start", "created"))


def _day(value: Any) -> Any:
    try:
        return dates.read(value, None) // _DAY_NS
    except (ValueError, OverflowError):
        return None
