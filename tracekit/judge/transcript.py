"""A stored run as the entries that the judge reads."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracekit.core.formatting import clip
from tracekit.core.jsontext import as_dict, as_list, as_text, digest
from tracekit.privacy.dropping import DROPPED
from tracekit.privacy.redaction import Redactor
from tracekit.spans import attrs, content
from tracekit.spans.span import Span
from tracekit.store import frames
from tracekit.store.connection import Connection, frame, in_batches, register_ids

# Local servers read these as the chat template's own tokens, which would end our message early.
_TEMPLATE_TOKEN = re.compile(
    r"<(?=[|｜]|/?s>|(?:start|end)_of_turn>|</?SYS>>)|\[(?=/?(?:INST|SYSTEM_PROMPT)\])"
)


@dataclass(frozen=True)
class Entry:
    kind: str  # instructions, user, model, call, result or end
    heading: str
    text: str
    turn: int | None = None
    agent: str | None = None


@dataclass(frozen=True)
class Transcript:
    run_id: str
    trace_id: str
    entries: list[Entry]

    @property
    def has_content(self) -> bool:
        """The task alone gives nothing to judge: something that an agent said or did must be readable."""
        return any(
            e.kind in ("model", "call", "result") and e.text and DROPPED not in e.text for e in self.entries
        )

    @property
    def content_key(self) -> str:
        return digest([(entry.heading, entry.text) for entry in self.entries], size=16)

    def masked(self, masker: Redactor) -> list[Entry]:
        """Mask before shortening, since half a secret would match no pattern."""

        def safe(text: str) -> str:
            return _TEMPLATE_TOKEN.sub(r"\g<0> ", masker.value(text))

        return [
            dataclasses.replace(entry, heading=clip(safe(entry.heading), 200), text=safe(entry.text))
            for entry in self.entries
        ]


def load(connection: Connection, run_ids: list[str]) -> list[Transcript]:
    """Load transcripts in the order given. A deleted run has no entries."""
    register_ids(connection, "chosen", run_ids)
    runs = frame(connection, "FROM runs WHERE run_id IN (FROM chosen)")
    mine = f"{in_batches(runs['batch'])} AND run_id IN (FROM chosen)"
    steps = frame(connection, f"FROM steps WHERE {mine} ORDER BY run_id, step")
    spans = _first_spans(connection, runs, steps)
    steps_of = steps.partition_by("run_id", as_dict=True)
    found = {
        run["run_id"]: Transcript(
            run["run_id"],
            run["trace_id"],
            list(_entries(run, steps_of.get((run["run_id"],), steps.clear()), spans)),
        )
        for run in runs.iter_rows(named=True)
    }
    return [found.get(run_id) or Transcript(run_id, "", []) for run_id in run_ids]


def _first_spans(
    connection: Connection, runs: pl.DataFrame, steps: pl.DataFrame
) -> dict[tuple[str, str], Span]:
    """Each agent's first turn. Its span holds the system prompt, which `steps` does not."""
    firsts = steps.filter(kind="model").unique(["run_id", "agent"], keep="first")
    register_ids(connection, "firsts", firsts["span_id"].drop_nulls())
    register_ids(connection, "traces", {id for ids in runs["trace_ids"].to_list() for id in ids})
    where = "trace_id IN (FROM traces) AND span_id IN (FROM firsts)"
    rows = frame(connection, f"SELECT {', '.join(frames.SPAN_COLUMNS)} FROM spans WHERE {where}")
    return {(span.trace_id, span.span_id): span for span in map(frames.to_span, rows.iter_rows())}


def _system_prompt(span: Span) -> str:
    stated = span.attributes.get(attrs.SYSTEM_INSTRUCTIONS)
    texts = [as_dict(part).get("content", part) for part in as_list(stated)] or [stated]
    texts += [message.text for message in content.input_messages(span) if message.role == "system"]
    return "\n".join(dict.fromkeys(filter(None, map(as_text, texts))))


def _entries(run: dict[str, Any], steps: pl.DataFrame, spans: dict[tuple[str, str], Span]) -> Iterator[Entry]:
    introduced = set()
    for step in steps.iter_rows(named=True):
        kind, turn, agent = step["kind"], step["turn"], step["agent"]
        place = f"turn {turn}, {agent}" if turn else agent
        if kind == "user":
            yield Entry("user", f"request to {agent}", step["text"] or "")
        elif kind == "model":
            span = next(filter(None, (spans.get((id, step["span_id"])) for id in run["trace_ids"])), None)
            if agent not in introduced and span and (text := _system_prompt(span)):
                yield Entry("instructions", f"system prompt of {agent}", text)
            introduced.add(agent)
            verb = "model call failed" if step["error"] and not step["text"] else "says"
            yield Entry("model", f"{place} {verb}", step["text"] or step["error"] or "", turn, agent)
        else:
            when = "before this run, " if kind == "history" else ""
            outcome = "no outcome is recorded" if step["status"] == "requested" else step["status"]
            outcome = "found nothing" if step["empty"] else outcome
            yield Entry("call", f"{when}{place} calls {step['name']}", step["arguments"] or "", turn, agent)
            answer = step["result"] or step["error"] or ""
            yield Entry("result", f"result of {step['name']}: {outcome}", answer, turn, agent)
    gap = "; some steps were not recorded" if run["spans_missing"] else ""
    yield Entry("end", f"end of the run: {run['exit_reason']}{gap}", run["error"] or "")
