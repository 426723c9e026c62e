"""Parse --map: which column holds each field, and options such as the date order."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from tracekit.core.errors import TracekitError, suggest
from tracekit.read.base import BadRecord
from tracekit.read.tables.fields import FIELDS, claims, fold

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}
_CHOICES = {
    "dates": {"dmy": "dmy", "mdy": "mdy", "ymd": "ymd"},
    "decimal": {"point": ".", "dot": ".", ".": ".", "comma": ",", ",": ","},
    "rows": {"runs": "runs", "run": "runs", "steps": "steps", "step": "steps"},
}
_OPTIONS = (*_CHOICES, "separator")
_FIELDS = {fold(field): field for field in FIELDS}


@dataclass(frozen=True)
class Mapping:
    pairs: tuple[tuple[str, str], ...] = ()
    dates: str | None = None
    decimal: str | None = None
    rows: str | None = None
    separator: str | None = None

    @classmethod
    def of(cls, given: dict[str, str]) -> Mapping:
        options, pairs = {}, []
        for key, value in given.items():
            if key.strip().lower() in ("encoding", "sheet"):
                continue  # `read.io` applies them.
            if fold(key) in _OPTIONS:
                options[fold(key)] = _option(fold(key), value)
            elif _field(key) or _field(value):
                pairs.append((key, value))
            else:
                hint = suggest(key.lower(), [*FIELDS, *_OPTIONS, "encoding", "sheet"])
                raise TracekitError(f"--map {key}={value}: {key!r} is not a field.", hint)
        return cls(tuple(pairs), **options)

    def columns(self, names: Collection[str]) -> dict[str, str | None]:
        """Field -> column. None, from `FIELD=`, keeps a field from being read."""
        found: dict[str, str | None] = {}
        for key, value in self.pairs:
            field, reverse = _field(key), _field(value)
            if field and (not value or _column(value, names)):
                found[field] = _column(value, names) if value else None
            elif reverse and _column(key, names):
                found[reverse] = _column(key, names)
            elif field:
                raise BadRecord(f"--map {key}={value}: there is no column {value!r}; {suggest(value, names)}")
            else:
                hint = suggest(key, [*FIELDS, *names])
                raise BadRecord(f"--map {key}={value}: {key!r} is neither a field nor a column; {hint}")
        return found


def _field(name: str) -> str | None:
    """A field by its own name, or by a column name that can mean nothing else."""
    meanings = {field for field, _, _ in claims(name)}
    return _FIELDS.get(fold(name)) or (meanings.pop() if len(meanings) == 1 else None)


def _column(name: str, names: Collection[str]) -> str | None:
    return name if name in names else next((each for each in names if fold(each) == fold(name) != ""), None)


def _option(name: str, value: str) -> str:
    if name == "separator" and len(value) == 1 and value not in '"\r\n':
        return value
    choices = _CHOICES.get(name, SEPARATORS)
    if value.lower() not in choices:
        raise TracekitError(
            f"--map {name}={value}: unknown choice.", suggest(value, filter(str.isalpha, choices))
        )
    return choices[value.lower()]
