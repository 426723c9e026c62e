"""Read labels from named values: a row of a file, or the KEY=VALUE pairs of a command."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from tracekit.core.errors import suggest
from tracekit.core.formatting import clip
from tracekit.core.jsontext import as_list, as_text, parsed
from tracekit.diagnosis.mast import MODES
from tracekit.read import expected_fields
from tracekit.read.tables import cells, keywords, numbers
from tracekit.read.tables.fields import fold
from tracekit.read.tables.row_buffer import is_missing
from tracekit.spans import attrs, expected
from tracekit.validation.errors import BadLabel

BLAME = "blame"

_ALIASES = {
    fold(alias): name
    for name, aliases in {
        "success": "success passed is_correct correct resolved outcome",
        "failed": "failed failure",
        "score": "score",
        "reward": "reward",
        "list": "modes failure_modes mast mast_modes checks",
        "one": "mode failure_mode mast_mode check check_id",
        "repeated_turns": "repeated_turns",
        "blame_agent": "blame blame_agent blamed_agent mistake_agent",
        "blame_turn": "blame_turn blamed_turn mistake_turn",
        "blame_message": "mistake_message",
    }.items()
    for alias in aliases.split()
}
_DETAILS = ("present", "turns", "turn", "agent")  # of the one mode or check that a row names
_MODE = re.compile(r"(?:(?:modes?|mast|fm)[\s._:-]*)?(\d)[._,](\d)0*(?:[\s:]+(\D*))?", re.IGNORECASE)
_MODE_NAMES = {fold(name): mode for mode, name in MODES.items()}
_TURNS_OF = re.compile(r"(.+?)[\s._:]+turns?", re.IGNORECASE)
_MAX_TURN = 1_000_000


@dataclass
class Labels:
    """The labels of one run. A failure is {"present": bool}, with "turns" and "agent" if known."""

    values: dict[str, str] = field(default_factory=dict)
    failures: dict[str, dict[str, Any]] = field(default_factory=dict)
    others: dict[str, Any] = field(default_factory=dict)  # neither outcome nor failure: tags, perhaps
    listed: set[str] | None = None  # the names in its lists of modes and checks, if it has any

    def fail(self, key: str, failure: Mapping[str, Any]) -> None:
        self.failures[key] = merged(key, self.failures.get(key), failure)


def merged(key: str, old: Mapping[str, Any] | None, new: Mapping[str, Any]) -> dict[str, Any]:
    if old is None:
        return dict(new)
    if old["present"] != new["present"]:
        raise BadLabel(f"{key} is given as both present and absent", "keep one")
    if old.get("agent") and new.get("agent") and old["agent"] != new["agent"] and key == BLAME:
        raise BadLabel("two different agents are blamed", "keep one")
    turns = sorted({*old.get("turns", ()), *new.get("turns", ())})
    return {**new, **old} | ({"turns": turns} if turns else {})


class Reader:
    def __init__(self, check_ids: Collection[str], tools: Callable[[], Collection[str]] = tuple) -> None:
        """`tools` gives the names of the store's tools, which tell expected calls from an expected answer."""
        self._tools = tools
        self._checks = {fold(id): id for id in check_ids}

    def key(self, name: str) -> str | None:
        """The mode or check that a name stands for. A check's id wins over a mode's name."""
        if match := _MODE.fullmatch(name.strip()):
            mode = f"{match[1]}.{match[2]}"
            if mode not in MODES:
                raise BadLabel(f"{mode} is not a MAST mode", f"choose from: {', '.join(MODES)}")
            return mode
        bare = fold(re.sub(r"^checks?[.:]", "", name))
        return self._checks.get(bare) or _MODE_NAMES.get(bare)

    def stored_as(self, name: str) -> str:
        """The key under which a label of this name is kept."""
        role = _ALIASES.get(fold(name), "")
        if role in ("success", "score"):
            return role
        return BLAME if role.startswith(BLAME) else self.key(name) or name

    def read(self, row: Mapping[str, Any], *, has_blanks: bool = True) -> Labels:
        """Parse one row's labels. Raises BadLabel. In a file, a blank or "n/a" means unknown, never false."""
        labels, row = Labels(), dict(row)
        self._read_one(row, labels)
        for name, value in row.items():
            role = _ALIASES.get(fold(name))
            is_empty_list = role in ("list", "repeated_turns") and keywords.plain(value) == "none" and value
            if is_empty_list or not is_missing(value):
                self._read_field(name, role, [] if is_empty_list else value, row, labels)
            elif value is not None and not has_blanks:
                if role or self.key(name) or self._key_of_turns(name):
                    raise BadLabel(f"{name} cannot be {_shown(value)}", "to take a label off, use --remove")
                labels.others[name] = value
        reward = next((v for k, v in row.items() if fold(k) == "reward" and not is_missing(v)), None)
        if reward is not None:  # As in ingested logs, a reward of 1 is a success.
            number = _number("reward", reward)
            labels.values.setdefault("score", repr(number))
            labels.values.setdefault("success", str(abs(number - 1) <= 1e-6).lower())
        return labels

    def _read_one(self, row: dict[str, Any], labels: Labels) -> None:
        """Take out a `mode` or `check` column, with the columns that describe it."""
        name = next((k for k, v in row.items() if _ALIASES.get(fold(k)) == "one" and not is_missing(v)), None)
        if name is None:
            return
        text = str(row[name])
        if fold(name) == "mode" and not re.search(r"\d[.,]\d", text) and not self.key(text):
            return  # An ordinary tag, as in mode=fast.
        keys = self._keys(parsed(row.pop(name)))
        details = {fold(k): row.pop(k) for k in list(row) if fold(k) in _DETAILS}
        if "present" in details and is_missing(details["present"]):
            return
        for key in keys:
            labels.fail(key, _failure(key, details) or {"present": True})

    def _read_field(
        self, name: str, role: str | None, value: Any, row: Mapping[str, Any], labels: Labels
    ) -> None:
        if role in ("success", "failed"):
            success = str(_flag(name, value) == (role == "success")).lower()
            if labels.values.setdefault("success", success) != success:
                raise BadLabel("the run is given as both a success and a failure", "keep one")
        elif role == "score":
            labels.values["score"] = repr(_number(name, value))
        elif role == "list":
            self._read_list(parsed(value), labels)
        elif role == "blame_agent":
            given = parsed(value)
            details = given if isinstance(given, dict) else {"agent": value}
            if blamed := _failure(name, details):
                labels.fail(BLAME, blamed)
        elif role in ("blame_turn", "blame_message"):
            turns = _turns(name, value) if role == "blame_turn" else _turn_of(value, row.get("messages"))
            if turns:
                labels.fail(BLAME, {"present": True, "turns": turns})
        elif key := "1.3" if role == "repeated_turns" else self._key_of_turns(name):
            turns = _turns(name, value)
            labels.fail(key, {"present": bool(turns), "turns": turns})
        elif key := self.key(name):
            if failure := _failure(name, value):
                labels.fail(key, failure)
        elif role != "reward" and not self._read_expected(name, value, labels):
            labels.others[name] = value

    def _read_expected(self, name: str, value: Any, labels: Labels) -> bool:
        """Read expected calls, if these are any. False if the value is an ordinary tag, or one as well."""
        if not expected_fields.is_candidate(name):
            return False
        if not expected_fields.is_clear(name) and not expected_fields.holds_calls(value, self._tools()):
            return False
        try:
            calls = expected_fields.read(value)
        except ValueError as error:
            raise BadLabel(f"{name} cannot be read: {error}", expected.HINT) from None
        if calls:
            labels.values[attrs.EXPECTED] = max(labels.values.get(attrs.EXPECTED, ""), calls, key=len)
        return bool(calls) and (not isinstance(value, str) or value.lstrip().startswith(("[", "{")))

    def _key_of_turns(self, name: str) -> str | None:
        match = _TURNS_OF.fullmatch(name)
        return self.key(match[1]) if match else None

    def _read_list(self, value: Any, labels: Labels) -> None:
        if isinstance(value, dict):
            for name, each in value.items():
                key = self._known(name)
                if failure := _failure(key, each):
                    labels.fail(key, failure)
            return
        keys = self._keys(value)
        labels.listed = {*(labels.listed or ()), *keys}
        for key in keys:
            labels.fail(key, {"present": True})

    def _keys(self, value: Any) -> list[str]:
        if isinstance(value, list | tuple | set):
            return [self._known(each) for each in value]
        text = re.sub(r"(?<![\d.])(\d),(\d)(?![\d.])", r"\1.\2", str(value))  # 1.3, with a decimal comma
        parts = (part.strip(" []'\"") for part in re.split(r"[,;|+\n]|(?<=\d)\s+(?=\d|FM)", text))
        return [self._known(part) for part in parts if part]

    def _known(self, name: Any) -> str:
        key = self.key(str(name))
        if key is None:
            hint = suggest(str(name)[:60], [*MODES, *self._checks.values()]).removesuffix(".")
            raise BadLabel(f"{_shown(name)} is neither a MAST mode nor a check", hint)
        return key


def _failure(name: str, value: Any) -> dict[str, Any] | None:
    """Parse a failure label: true or false, a list of turns, or an object with `present`, `turns` and `agent`."""
    value = parsed(value)
    if isinstance(value, list | tuple):
        return {"present": bool(value), "turns": _turns(name, value)}
    if not isinstance(value, dict):
        return None if is_missing(value) else {"present": _flag(name, value)}
    for unknown in value.keys() - set(_DETAILS):
        raise BadLabel(
            f"{name} has no {_shown(unknown)}", f"{suggest(str(unknown), _DETAILS).removesuffix('.')}"
        )
    given = {key: each for key, each in value.items() if not is_missing(each)}
    if not given:
        return None
    turns = _turns(name, given.get("turns", given.get("turn", [])))
    present = _flag(name, given["present"]) if "present" in given else bool(turns or "agent" in given)
    if turns and not present:
        raise BadLabel(f"{name} is absent but has turns", "remove one of the two")
    failure: dict[str, Any] = {"present": present} | ({"turns": turns} if turns else {})
    return failure | ({"agent": cells.label(given["agent"])} if "agent" in given else {})


def _flag(name: str, value: Any) -> bool:
    found = {"x": True, "present": True, "absent": False}.get(keywords.plain(value), keywords.flag(value))
    if found is None:
        raise BadLabel(f"{name} must be true or false, not {_shown(value)}")
    return found


def _number(name: str, value: Any) -> float:
    if isinstance(value, str) and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", value):
        raise BadLabel(
            f"{name} {value!r} may have a decimal comma or a thousands separator", "use a point or nothing"
        )
    try:
        return numbers.read(value, "score", None)
    except (ValueError, OverflowError):
        raise BadLabel(f"{name} must be a number, not {_shown(value)}") from None


def _turns(name: str, value: Any) -> list[int]:
    """Parse turn numbers from a list, or from text such as "3, 5-7"."""
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    found: set[int] = set()
    for part in re.findall(r"[^\s,;|\[\]]+", re.sub(r"\s*[-–]\s*", "-", text)):
        match = re.fullmatch(r"(\d{1,7})(?:\.0+)?(?:-(\d{1,7}))?", part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= _MAX_TURN:
            raise BadLabel(
                f"the turns of {name} must be whole numbers from 1, as in 3,5-7, not {_shown(part)}"
            )
        found.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(found)


def _turn_of(index: Any, messages: Any) -> list[int]:
    """The turn number of a message in the row's `messages`. Only assistant messages have one."""
    roles = [each.get("role") if isinstance(each, dict) else None for each in as_list(messages)]
    if not re.fullmatch(r"\d{1,7}", str(index)) or int(index) >= len(roles):
        raise BadLabel("mistake_message must be an index into the row's messages", "or give blame_turn")
    return [roles[: int(index) + 1].count("assistant")] if roles[int(index)] == "assistant" else []


def _shown(value: Any) -> str:
    return repr(clip(as_text(value), 40))
