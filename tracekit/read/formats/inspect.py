"""Inspect's evaluation logs, as JSON or as `.eval` archives. Each sample in each epoch is a run."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import IO, Any

from tracekit.core.jsontext import as_bool, as_dict, as_float, as_id, as_list, as_text, digest, dumps
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.io.archives import Archive
from tracekit.read.sessions import note_unknown
from tracekit.read.times import to_ns
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs, exits, usage
from tracekit.spans.messages import Message, Result, content_text, read_message, read_tools
from tracekit.spans.span import Span

_HEADERS = ("header.json", "_journal/start.json")  # The first is written when the evaluation ends.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_LIMITS = {
    "message": "max_turns",
    "turn": "max_turns",
    "context": "max_tokens",
    "time": "timeout",
    "working": "timeout",
    "operator": "cancelled",
}
_NOT_THE_AGENT = ("scorer", "scorers", "scanner", "scanners")
_OTHER_EVENTS = re.compile(
    r"(?:sample|span|score)_\w+|anchor|approval|branch|checkpoint|communication|compaction|error|info|input"
    r"|interrupt|logger|review|sandbox|score|sentinel|state|step|store|swarm"
)


@dataclass
class _Actor:
    """The solver, or whatever called a model inside one tool call."""

    transcript: Transcript
    heard: set[str] = field(default_factory=set)
    tools: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class _Within:
    """The actor that owns the events inside an Inspect span."""

    tool_span: str = ""
    speaker: str | None = None
    is_scoring: bool = False


class _Sample:
    def __init__(self, sample: dict[str, Any], transcript: Transcript, reading: Reading) -> None:
        self._attachments, self._reading = as_dict(sample.get("attachments")), reading
        self._pool = as_list(sample.get("message_pool") or as_dict(sample.get("events_data")).get("messages"))
        self.actors = {"": _Actor(transcript)}
        self._spans: dict[str, _Within] = {}
        self._unclaimed: list[tuple[str, Any, _Within]] = []  # tool spans whose tool event is yet to come
        self._callers: dict[str, tuple[Transcript, str | None, str | None]] = {}
        self._in_scorer_step = False

    def take(self, events: list[Any], around: _Within) -> None:
        for number, event in enumerate(events, 1):
            with self._reading.attempt(f"event {number}"):
                kind, within = event["event"], self._spans.get(event.get("span_id"), around)
                if kind == "span_begin":
                    self._begin(event, self._spans.get(event.get("parent_id"), around))
                elif kind == "step" and event.get("type") == "scorer":
                    self._in_scorer_step = event.get("action") == "begin"
                elif within.is_scoring or self._in_scorer_step:
                    continue
                elif kind == "model":
                    self._model(event, within)
                elif kind == "tool":
                    self._tool(event, within)
                elif kind == "subtask":
                    self.take(as_list(event.get("events")), within)
                elif not _OTHER_EVENTS.fullmatch(str(kind)):
                    note_unknown(self._reading, "an event", kind)

    def sub_agents(self) -> Iterator[Span]:
        for key, actor in self.actors.items():
            if key:
                if key in self._callers:
                    caller, call_id, tool = self._callers[key]
                    actor.transcript.agent = actor.transcript.first_speaker or tool
                    caller.delegated(call_id, key)
                actor.transcript.started_by(key)
        for key, actor in self.actors.items():
            if key:
                yield from actor.transcript.spans(_catalogue(actor))

    def messages(self, messages: list[Any], actor: _Actor) -> None:
        """Add the messages not seen yet. Tools that ran outside Inspect appear only here."""
        for raw in messages:
            message = self.message(raw)
            results, message.results = message.results, []
            for result in results:
                if actor.transcript.awaits(result.id):
                    actor.transcript.result(result)
            if message.role == "assistant":
                actor.transcript.turn(message, model=as_text(raw.get("model")))
            elif message.role != "tool":
                actor.transcript.add(message)

    def message(self, raw: dict[str, Any]) -> Message:
        raw = self._resolved(raw)
        message = read_message(raw) or Message("user")
        thoughts = (part for part in as_list(raw.get("content")) if has(part, "reasoning"))
        message.reasoning = next((as_text(p["reasoning"]) for p in thoughts if not p.get("redacted")), None)
        for result in message.results:
            result.text = result.text or as_text(as_dict(raw.get("error")).get("message"))
        return message

    def _begin(self, event: dict[str, Any], within: _Within) -> None:
        kind = event.get("type")
        if kind in _NOT_THE_AGENT:
            within = replace(within, is_scoring=True)
        elif kind == "agent":
            within = replace(within, speaker=as_text(event.get("name")))
        elif kind == "tool":
            self._unclaimed.append((event["id"], event.get("name"), within))
            within = replace(within, tool_span=event["id"], speaker=None)
        self._spans[event["id"]] = within

    def _actor(self, within: _Within) -> _Actor:
        if within.tool_span not in self.actors:
            root = self.actors[""].transcript.root
            self.actors[within.tool_span] = _Actor(
                Transcript(root.trace_id, root.source, key=within.tool_span)
            )
        return self.actors[within.tool_span]

    def _model(self, event: dict[str, Any], within: _Within) -> None:
        actor, output = self._actor(within), as_dict(event.get("output"))
        pooled = [each for start, end in as_list(event.get("input_refs")) for each in self._pool[start:end]]
        given = as_list(event.get("input")) or pooled
        replies = [position for position, raw in enumerate(given) if raw.get("role") == "assistant"]
        start = replies[-1] + 1 if replies and actor.transcript.turns else 0
        for position, raw in enumerate(given[start:], start):
            mark = digest(raw.get("id") or position, raw.get("content"))
            if mark not in actor.heard and raw.get("role") != "assistant":
                actor.heard.add(mark)
                self.messages([raw], actor)
        reply, choices, error = (
            None,
            as_list(output.get("choices")),
            event.get("error") or output.get("error"),
        )
        if choices and not event.get("error"):
            reply = self.message(choices[0]["message"])
            reply.name, reply.finish_reason = within.speaker, as_text(choices[0].get("stop_reason"))
        actor.tools = self._resolved(event.get("tools")) or actor.tools
        counts = as_dict(output.get("usage"))
        is_replayed = event.get("cache") == "read"
        actor.transcript.turn(
            reply,
            usage=usage.Usage(0, 0) if is_replayed else usage.from_response(counts),
            model=as_text(output.get("model") or event.get("model")),
            cost_usd=None if is_replayed else as_float(counts.get("total_cost")),
            start_ns=to_ns(event.get("timestamp")),
            end_ns=to_ns(event.get("completed")),
            error=as_text(self._resolved(error)),
        )

    def _tool(self, event: dict[str, Any], within: _Within) -> None:
        name, call_id = as_text(event["function"]), as_text(event.get("id"))
        key = f"call {len(self._callers)}"
        if own := next((each for each in reversed(self._unclaimed) if each[1] == name), None):
            self._unclaimed.remove(own)
            key, _, within = own
        transcript = self._actor(within).transcript
        self._callers[key] = transcript, call_id, name
        error = as_dict(event.get("error"))
        if not event.get("pending"):
            text = content_text(self._resolved(event.get("result") or error.get("message") or ""))
            result = Result(text, call_id, name, True if error or event.get("failed") else None)
            start_ns = to_ns(event.get("timestamp"))
            transcript.result(result, to_ns(event.get("completed")) or start_ns, start_ns)
        self.take(as_list(event.get("events")), _Within(key))

    def _resolved(self, value: Any) -> Any:
        """Replace references to attachments, where Inspect stores long texts, with the text."""
        if isinstance(value, str) and value.startswith(("attachment://", "tc://")):
            return self._attachments.get(value.partition("://")[2], value)
        if isinstance(value, dict):
            return {key: self._resolved(each) for key, each in value.items()}
        return [self._resolved(each) for each in value] if isinstance(value, list) else value


def _catalogue(actor: _Actor) -> dict[str, Any]:
    tools = read_tools(actor.tools)
    return {attrs.RECORDS_TOOLS: True, attrs.TOOL_DEFINITIONS: dumps(tools) if tools else None}


def _sample(sample: dict[str, Any], spec: dict[str, Any], reading: Reading) -> list[Span]:
    own_id, epoch, task = as_id(sample["id"]), as_id(sample.get("epoch")), as_text(spec.get("task"))
    # A retried evaluation copies its finished samples, which keep their uuid.
    identity = sample.get("uuid") or [
        spec.get("run_id"),
        spec.get("task_id"),
        spec.get("created"),
        own_id,
        epoch,
    ]
    transcript = Transcript(digest("inspect", identity, size=16), reading.name)
    events = as_list(sample.get("events") or as_dict(sample.get("transcript")).get("events"))
    walk = _Sample(sample, transcript, reading)
    walk.take(events, _Within())
    main, messages = walk.actors[""], as_list(sample.get("messages"))
    totals = {}
    if transcript.turns:
        walk.messages([raw for raw in messages if as_dict(raw).get("role") == "tool"][-20:], main)
    elif len(walk.actors) == 1:
        walk.messages(messages, main)
        total = usage.from_response(as_dict(sample.get("model_usage")).get(str(spec.get("model"))))
        totals = total.attributes() if total else {}
    transcript.agent = transcript.first_speaker or as_text(spec.get("solver")) or task
    inner = list(walk.sub_agents())
    error, limit = as_text(as_dict(sample.get("error")).get("message")), as_dict(sample.get("limit"))
    reason = _LIMITS.get(str(limit.get("type")), "budget") if limit else None
    values: dict[str, Any] = {
        attrs.SOURCE_ID: own_id,
        attrs.TASK_ID: f"{task}/{own_id}" if task else own_id,
        attrs.REQUEST_MODEL: as_text(spec.get("model")),
        attrs.EXIT_REASON: exits.exit_reason_of_error(error) if error else reason,
        f"{attrs.TAG_PREFIX}trial": epoch,
    }
    values |= (
        totals | _catalogue(main) | _scores(as_dict(sample.get("scores")) or {"score": sample.get("score")})
    )
    return [*transcript.spans(values, error), *inner]


def _scores(scores: dict[str, Any]) -> dict[str, Any]:
    """The first score is the run's. Where there are several, each is also a tag."""
    numbers: dict[str, float] = {}
    for name, score in scores.items():
        value = as_dict(score).get("value")
        parts = {f"{name}.{key}": v for key, v in value.items()} if isinstance(value, dict) else {name: value}
        for key, each in parts.items():
            found = (_GRADES.get(str(each)), as_float(each), as_bool(each))
            if (number := next((n for n in found if n is not None), None)) is not None:
                numbers[key] = float(number)
    lead = next(iter(numbers.values()), None)
    tags = {f"{attrs.TAG_PREFIX}score.{name}": str(n) for name, n in numbers.items() if len(numbers) > 1}
    return {
        attrs.SCORE: lead,
        attrs.SUCCESS: lead == 1 if lead is not None and 0 <= lead <= 1 else None,
        **tags,
    }


def _read_json(record: Record, reading: Reading) -> Iterator[Span]:
    spec, samples = as_dict(record.value["eval"]), as_list(record.value.get("samples"))
    if not samples:
        raise BadRecord("the log holds no samples; run the evaluation without --no-log-samples")
    yield from reading.each(samples, lambda sample, _: _sample(sample, spec, reading), "sample")


def _read_archive(stream: IO[bytes], reading: Reading) -> Iterator[Span]:
    path = reading.path
    with (
        path.open("rb")
        if path and path.is_file() and zipfile.is_zipfile(path)
        else io.BytesIO(stream.read()) as file
    ):
        archive = Archive(file)
        header = next((name for name in _HEADERS if name in archive.names), None)
        if header is None:
            raise BadRecord("the archive has no header.json, so it is not an Inspect log")
        spec = as_dict(archive.json(header)["eval"])
        names = [name for name in archive.names if name.startswith("samples/") and name.endswith(".json")]
        yield from reading.each(names, lambda name, _: _sample(archive.json(name), spec, reading), "sample")


def _is_archive(head: bytes) -> bool:
    members = (b"_journal/", b"header.json", b"summaries.json", b"_epoch_")
    return head.startswith(b"PK\x03\x04") and any(name in head[30:330] for name in members)


FORMAT = Format(
    "inspect",
    "Inspect logs, as .json or .eval",
    lambda value: has(value, "eval") and has(value["eval"], "task", "model"),
    _read_json,
    detects_bytes=_is_archive,
    read_bytes=_read_archive,
)
