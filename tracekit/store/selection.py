"""Which runs a command is about, as a condition in SQL."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any

from tracekit.core.errors import TracekitError, suggest
from tracekit.core.formatting import age
from tracekit.core.jsontext import as_bool, as_float, as_text, digest, dumps, valid_text
from tracekit.spans.attrs import USER_KEYS
from tracekit.store.connection import Connection, column, register_ids
from tracekit.store.search import matching_runs

Moment = datetime | date | str
Condition = tuple[str, list[Any]]  # SQL and its parameters

_CONDITION = re.compile(r"([^<>=]+?)(<=|>=|!=|==|=|<|>)(.*)", re.DOTALL)
_TIME = "TIMESTAMP WITH TIME ZONE"
_SCALAR_TYPES = ("VARCHAR", "BIGINT", "DOUBLE", "BOOLEAN", _TIME)
_JSON_COLUMNS = ("tags", "attributes")
_HAS_FINDING = """run_id IN (
    SELECT run_id FROM findings
    WHERE "check" = ? AND finding_id NOT IN (SELECT key FROM labels WHERE kind = 'dismissal')
)"""


@dataclass(frozen=True)
class Selection:
    """Runs that pass every filter that is given."""

    agent: str | None = None  # as the top-level agent; as a sub-agent if it is never at the top
    since: Moment | None = None
    until: Moment | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    run_ids: Sequence[str] | None = None
    search: str | None = None
    check: str | None = None  # by the stored findings that are not dismissed
    tool: str | None = None
    user: str | None = None
    conversation: str | None = None
    conditions: Sequence[str] = ()  # such as turns>10
    check_run_ids: Sequence[str] | None = None  # the runs with `check`, if known, instead of stored findings

    def sql(self, connection: Connection) -> Condition:
        """A condition on `runs`, and its parameters."""
        conditions = [("true", []), *self._conditions(connection)]
        return " AND ".join(sql for sql, _ in conditions), [
            value for _, values in conditions for value in values
        ]

    def flags(self) -> list[tuple[str, str]]:
        """The filters other than the period and the run ids, as command-line options and their values."""
        named = ("agent", "search", "check", "tool", "user", "conversation")
        wheres = (*(f"{key}={value}" for key, value in self.where.items()), *self.conditions)
        given = [(f"--{name}", str(value)) for name in named if (value := getattr(self, name)) is not None]
        return given + [("--where", text) for text in wheres]

    def _conditions(self, connection: Connection) -> Iterator[Condition]:
        if self.agent is not None:
            yield _of_agent(connection, valid_text(self.agent))
        if self.since is not None:
            yield "started_at >= ?", [moment(self.since)]
        if self.until is not None:
            yield "started_at < ?", [moment(self.until)]
        for name, ids in (("selected_runs", self.run_ids), ("flagged_runs", self.check_run_ids)):
            if ids is not None:
                register_ids(connection, name, ids)
                yield f"run_id IN (FROM {name})", []
        if self.check is not None and self.check_run_ids is None:
            yield _HAS_FINDING, [valid_text(self.check)]
        for sql, value in (
            ("list_contains(tool_sequence, ?)", self.tool),
            ("user_id = ?", self.user),
            ("conversation_id = ?", self.conversation),
        ):
            if value is not None:
                yield sql, [valid_text(str(value))]
        for key, value in self.where.items():
            yield _comparison(connection, key, "=", value)
        for text in self.conditions:
            yield _comparison(connection, *parse_condition(text))
        if self.search:
            yield f"run_id IN (FROM {matching_runs(connection, self.search)})", []


def _of_agent(connection: Connection, agent: str) -> Condition:
    if column(connection, "SELECT 1 FROM runs WHERE agent = ? LIMIT 1", [agent]):
        return "agent = ?", [agent]
    _require_agent(connection, agent)
    return "run_id IN (SELECT run_id FROM invocations WHERE agent = ?)", [agent]


def _require_agent(connection: Connection, agent: str) -> None:
    """A mistyped name would select nothing, and so pass every gate."""
    if not column(connection, "SELECT 1 FROM runs WHERE agent = ? LIMIT 1", [agent]):
        known = column(connection, "SELECT agent FROM runs UNION SELECT agent FROM invocations")
        if agent not in known and not column(
            connection, "FROM meta WHERE key = ?", [pruned_agent_key(agent)]
        ):
            hint = suggest(agent, known) if known else "there are no runs yet."
            raise TracekitError(f"no run has an agent called {agent!r}.", hint)


def pruned_agent_key(agent: str) -> str:
    """In `meta`, for an agent whose runs were pruned. Its name stays valid, so that the same prune can run again."""
    return f"pruned_agent {digest(agent)}"


def parse_condition(text: str) -> tuple[str, str, str]:
    """Split a text such as turns>10 into its key, operator and value."""
    match = _CONDITION.fullmatch(valid_text(text))
    if not match or not match[1].strip():
        raise TracekitError(
            f"{text!r} is not KEY=VALUE, or a comparison.",
            "write it as in variant=baseline or turns>10, with quotes around it in a shell.",
        )
    key, operator, value = match.groups()
    is_spaced = key != key.rstrip() or operator not in ("=", "!=")
    return key.strip(), operator.replace("==", "="), value.strip() if is_spaced else value


def _comparison(connection: Connection, key: str, operator: str, value: Any) -> Condition:
    expression, path, kind = key_sql(connection, key)
    if operator in ("=", "!="):
        typed = _typed(key, value, kind)
        if key == "run_id" and typed:
            typed = find_run(connection, typed) or typed
        elif key == "agent" and typed is not None:
            _require_agent(connection, typed)
        return f"{expression} IS {'NOT ' if operator == '=' else ''}DISTINCT FROM ?", [*path, typed]
    typed = _typed(key, value, kind)
    if typed in (None, "") or kind == "BOOLEAN":
        hint = f"write {key}=true or {key}=false." if kind == "BOOLEAN" else f"put a value after {operator}."
        raise TracekitError(f"{key}{operator}{value} is not a range.", hint)
    if kind == "VARCHAR" and (number := as_float(value)) is not None:  # Tags are text, but 10 is more than 9.
        expression, typed = f"try_cast({expression} AS DOUBLE)", number
    return f"{expression} {operator} ?", [*path, typed]


def key_sql(connection: Connection, key: str) -> tuple[str, list[Any], str]:
    """The expression for a column, else a tag, else an attribute of `runs`; its parameters; its SQL type."""
    described = connection.execute("DESCRIBE runs").fetchall()
    kinds = {name: kind for name, kind, *_ in described if kind in _SCALAR_TYPES}
    if key in kinds:
        return f'"{key}"', [], kinds[key]
    key = valid_text(key)
    path = "/" + key.replace("~", "~0").replace("/", "~1")
    # Looking for the key as text first saves parsing the JSON of every run.
    holders = [
        name
        for name in _JSON_COLUMNS
        if column(
            connection,
            f"SELECT 1 FROM runs WHERE contains({name}, ?) AND json_exists({name}, ?) LIMIT 1",
            [dumps(key) + ":", path],
        )
    ]
    if holders:
        values = ", ".join(f"json_extract_string({name}, ?)" for name in holders)
        return f"coalesce({values})", [path] * len(holders), "VARCHAR"
    if key in USER_KEYS:  # Under whichever name the source recorded it.
        return '"user_id"', [], "VARCHAR"
    keys = " UNION ".join(
        f"SELECT unnest(json_keys({name})) FROM (SELECT DISTINCT {name} FROM runs)" for name in _JSON_COLUMNS
    )
    raise TracekitError(
        f"runs have no column or tag called {key!r}, and no such attribute.",
        suggest(key, [*kinds, *column(connection, keys)]),
    )


def _typed(key: str, value: Any, kind: str) -> Any:
    if value is None or kind == "VARCHAR":
        return None if value is None else valid_text(as_text(value) or "")
    if kind == _TIME:
        return None if str(value).lower() in ("null", "") else moment(value)
    typed = as_bool(value) if kind == "BOOLEAN" else as_float(value)
    if typed is None and str(value).lower() not in ("null", ""):
        raise TracekitError(
            f"{key} must be {'true or false' if kind == 'BOOLEAN' else 'a number'}, not {value!r}."
        )
    return typed


def moment(value: Moment) -> datetime:
    """A date, a time, or a span before now such as 7d. Without a zone it is UTC."""
    if isinstance(value, str):
        if (ago := age(value)) is not None:
            return datetime.now(UTC) - ago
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
    if not (text := valid_text(text)):
        return None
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


def is_conversation(connection: Connection, text: str) -> bool:
    """Whether `text` is a conversation's id, and not also the whole id of one run."""
    sql = """
        SELECT bool_or(conversation_id = $1) AND count(*) FILTER (run_id = $1 OR source_id = $1) != 1 FROM runs
    """
    return bool(column(connection, sql, [valid_text(text)])[0])
