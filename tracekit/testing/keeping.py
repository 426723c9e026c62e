"""Keep the tests' runs in a store, with the test as the task and its result as the outcome."""

from __future__ import annotations

import uuid
from pathlib import Path

import msgspec

from tracekit.core import config
from tracekit.core.formatting import plural
from tracekit.core.jsontext import digest
from tracekit.privacy.policy import Privacy
from tracekit.record.inbox import Inbox, encode_span
from tracekit.spans import attrs
from tracekit.spans.span import Span


def keep(spans: list[Span], db: Path, settings: config.Settings, labels: dict[str, object]) -> None:
    """Write to the inbox, which any number of xdist workers can do at once.

    Traces and conversations get new ids, as tests repeat theirs: by seeding `random`, or with a fixed "c-1".
    """
    privacy, salt = Privacy.of(settings, db), uuid.uuid4().hex
    known = {span.span_id for span in spans}
    carried = {attrs.LABEL_PREFIX + name: value for name, value in labels.items() if value is not None}
    lines = []
    for span in map(privacy.apply, spans):
        values = span.attributes | {
            key: f"{span.attributes[key]}@{salt[:8]}"
            for key in attrs.CONVERSATION_KEYS
            if key in span.attributes
        }
        if span.parent_id not in known:
            values |= carried | {attrs.SOURCE_ID: span.trace_id}
        trace_id = digest(span.trace_id, salt, size=16)
        kept = msgspec.structs.replace(span, trace_id=trace_id, attributes=values, source="pytest")
        lines.append(encode_span(kept))
    Inbox(db).write(lines, fsync=False)


def finish(db: Path, variant: str | None) -> str:
    """Move the inbox into the store, and say what the store then holds."""
    from tracekit import api

    if not Inbox(db).files() and not db.exists():
        return "No run was kept: only tests that use agent_trace are recorded."
    store = api.open(db)
    count = store.session(sync=True).count(where={"variant": variant} if variant else None)
    return f"{db} holds {plural(count, 'run')}" + (f" of the variant {variant}." if variant else ".")
