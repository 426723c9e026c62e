"""Which runs a command is about: --agent, --since, --until and --where."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any

from tracekit.core.errors import TracekitError, suggest
from tracekit.core.jsontext import as_bool, as_float, as_text
from tracekit.store.connection import Connection, column, register_ids

Moment = datetime | date | str

_AGO = re.compile(r"(\d{1,5})\s*([mhdw])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True)
class Selection:
    agent: str | None = None
    since: Moment | None = None
    until: Moment | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    run_ids: Sequence[str] | None = None

    def sql(self, connection: Connection) -> tuple[str, list[Any]]:
        """A condition on `runs`, and its parameters."""
        conditions: list[tuple[str, list[Any]]] = [("true", [])]
        if self.agent is not None:
            leads = column(connection, "SELECT 1 FROM runs WHERE agent = ? LIMIT 1", [self.agent])
            works = "run_id IN (SELECT run_id FROM invocations WHERE agent = ?)"
            conditions.append(("agent = ?" if leads else works, [self.agent]))
        if self.since is not None:
            conditions.append(("started_at >= ?", [moment(self.since)]))
        if self.until is not None:
            conditions.append(("started_at < ?", [moment(self.until)]))
        if self.run_ids is not None:
            register_ids(connection, "selected_runs", self.run_ids)
            conditions.append(("run_id IN (FROM selected_runs)", []))
        for key, value in self.where.items():
            expression, names, kind = key_sql(connection, key)
            conditions.append((f"{expression} IS NOT DISTINCT FROM ?", [*names, _typed(key, value, kind)]))
        return " AND ".join(sql for sql, _ in conditions), [
            value for _, values in conditions for value in values
        ]


def key_sql(connection: Connection, key: str) -> tuple[str, list[Any], str]:
    """The expression for a column or tag of `runs`, its parameters and its SQL type."""
    described = connection.execute("DESCRIBE runs").fetchall()
    kinds = {name: kind for name, kind, *_ in described if kind in ("VARCHAR", "BIGINT", "DOUBLE", "BOOLEAN")}
    if key in kinds:
        return f'"{key}"', [], kinds[key]
    tags = column(connection, "SELECT DISTINCT unnest(json_keys(tags)) FROM (SELECT DISTINCT tags FROM runs)")
    if key not in tags:
        raise TracekitError(f"runs have no column or tag called {key!r}.", suggest(key, [*kinds, *tags]))
    return "json_extract_string(tags, ?)", ["/" + key.replace("~", "~0").replace("/", "~1")], "VARCHAR"


def _typed(key: str, value: Any, kind: str) -> Any:
    if value is None or kind == "VARCHAR":
        return as_text(value)
    typed = as_bool(value) if kind == "BOOLEAN" else as_float(value)
    if typed is None and str(value).lower() not in ("null", ""):
        raise TracekitError(
            f"{key} must be {'true or false' if kind == 'BOOLEAN' else 'a number'}, not {value!r}."
        )
    return typed


def moment(value: Moment) -> datetime:
    """A date, a time, or a span before now such as 7d. Without a zone it is UTC."""
    if isinstance(value, str):
        if ago := _AGO.fullmatch(value.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        try:
            return moment(datetime.fromisoformat(value.strip())).astimezone(UTC)
        except (ValueError, OverflowError):
            hint = "write a date (2026-06-15), a time (2026-06-15T09:00+02:00) or an age (36h, 7d, 2w)."
            raise TracekitError(f"{value!r} is not a time.", hint) from None
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    return value if value.tzinfo else value.replace(tzinfo=UTC)


def find_run(connection: Connection, text: str) -> str | None:
    """Find a run by its id, the start of that id, the source's own id or a trace id."""
    for condition in (
        "run_id = $1",
        "source_id = $1",
        "starts_with(run_id, lower($1))",
        "list_contains(trace_ids, $1)",
    ):
        found = column(connection, f"SELECT run_id FROM runs WHERE {condition} ORDER BY 1 LIMIT 4", [text])
        if len(found) == 1:
            return str(found[0])
        if found:
            raise TracekitError(
                f"{text!r} matches several runs.", f"give one of their ids: {', '.join(found)}"
            )
    return None
