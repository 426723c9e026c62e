"""What the user wrote in a run, without the messages of sub-agents and frameworks."""

from __future__ import annotations

from tracekit.cases.calls import is_recorded
from tracekit.report import speakers
from tracekit.report.run_view import RunDetail
from tracekit.spans import content
from tracekit.spans.messages import Message
from tracekit.store import refresh
from tracekit.store.database import Database


def of_run(database: Database, detail: RunDetail) -> list[str]:
    """Steps hold what a model was sent. Where they show no request, the agent's own span may."""
    who = speakers.of_steps(detail.steps, detail.invocations)
    written = detail.steps.filter(kind="user").select("step", "text").iter_rows()
    found = [text for step, text in written if who[step].role == "user" and is_recorded(text)]
    if found or detail.invocations.is_empty():
        return found
    given = _input_of(database, detail, detail.invocations["span_id"][0])
    return _by_user(given[_after_last_reply(given) :])


def before_run(database: Database, detail: RunDetail) -> list[str]:
    """The user's messages in the history that the run's first model call was given."""
    turns = detail.steps.filter(kind="model")["span_id"]
    given = _input_of(database, detail, turns[0] if turns.len() else None)
    own = set(detail.steps.filter(kind="user")["text"])
    return [text for text in _by_user(given[: _after_last_reply(given)]) if text not in own]


def _input_of(database: Database, detail: RunDetail, span_id: str | None) -> list[Message]:
    with database.reading() as connection:
        traces = refresh.load_spans(connection, detail.run["trace_ids"])
    span = next((span for spans in traces.values() for span in spans if span.span_id == span_id), None)
    return content.input_messages(span) if span else []


def _after_last_reply(messages: list[Message]) -> int:
    return max((at + 1 for at, message in enumerate(messages) if message.role == "assistant"), default=0)


def _by_user(messages: list[Message]) -> list[str]:
    return [each.text for each in messages if each.role == "user" and each.text and is_recorded(each.text)]
