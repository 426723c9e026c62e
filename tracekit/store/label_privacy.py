"""Labels are stored as they are given, except expected calls, whose arguments are content."""

from __future__ import annotations

import dataclasses

from tracekit.core.jsontext import as_dict, canonical, dumps, loads
from tracekit.privacy.policy import Privacy
from tracekit.spans import attrs
from tracekit.spans.span import Span
from tracekit.store import labels
from tracekit.store.connection import Connection, register_ids

_VERDICT_FACTS = frozenset(
    ("present", "turn", "step", "agent", "model", "prompt", "random", "run_id", "problem", "shortened")
)
_MODES = rf"""
    SELECT run_id, CASE
        WHEN bool_or(contains(attributes, '"{attrs.CONTENT_DROPPED}"')) THEN 'drop'
        WHEN bool_or(regexp_matches(
            concat(attributes, events), '\[(key|token|secret|card|redacted):[0-9a-f]{{12}}\]|@redacted\.invalid'
        )) THEN 'redact'
        ELSE 'keep'
    END
    FROM spans JOIN (SELECT run_id, unnest(trace_ids) AS trace_id FROM runs WHERE run_id IN (FROM chosen))
    USING (trace_id) GROUP BY ALL
"""


def verdict_facts(verdict: str) -> str:
    """A verdict without its quote and reason."""
    return dumps({key: value for key, value in as_dict(verdict).items() if key in _VERDICT_FACTS})


def tool_names(calls: str) -> str:
    """Expected calls without their arguments."""
    return canonical([{"tool": call["tool"]} for call in loads(calls)])


def protected(calls: str, privacy: Privacy) -> str:
    """Expected calls as a span would store them."""
    return str(privacy.apply(Span("", "", attributes={attrs.EXPECTED: calls})).attributes[attrs.EXPECTED])


def like_their_runs(
    connection: Connection, changes: list[labels.Change], privacy: Privacy
) -> list[labels.Change]:
    """Redact or drop expected arguments as each run's own were, which today's settings may not say."""
    run_ids = {run_id for run_id, _, key, value in changes if key == attrs.EXPECTED and value}
    if not run_ids:
        return changes
    register_ids(connection, "chosen", run_ids)
    modes = dict(connection.execute(_MODES).fetchall())
    return [
        (
            run_id,
            kind,
            key,
            _stored(value, modes.get(run_id, "keep"), privacy) if key == attrs.EXPECTED and value else value,
        )
        for run_id, kind, key, value in changes
    ]


def _stored(calls: str, run_mode: str, privacy: Privacy) -> str:
    if privacy.mode == "drop" and run_mode != "drop":  # Hashes would differ from each of the run's values.
        calls = tool_names(calls)
    return protected(calls, privacy if run_mode == "keep" else dataclasses.replace(privacy, mode=run_mode))
