"""Write one run's steps as turns and tool calls."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from tracekit.core.jsontext import as_text, first, parsed
from tracekit.read.tables import keywords, root_span
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs
from tracekit.spans.messages import Message, Request, Result, read_message
from tracekit.spans.span import ERROR, Span

_RANKS = {
    "system": 0,
    "user": 1,
    "request": 2,
    "thought": 2,
    "model": 3,
    "call": 4,
    "tool": 4,
    "result": 5,
    "note": 5,
    "end": 6,
}
_SPENT = (*root_span.TOKENS, "cost")


@dataclass(eq=False)
class Step:
    line: int
    kind: str
    tool: str | None
    values: dict[str, Any]
    others: dict[str, str]
    identifying: dict[str, Any] | None  # the values that the run's id is made from, if this row counts

    @property
    def rank(self) -> int:
        """Its place among the steps that share a number."""
        return _RANKS[self.kind]

    @property
    def number(self) -> int | None:
        """Its turn. Where rows have no kind, each step is a turn."""
        found: int | None = self.values.get(
            "turn", None if "kind" in self.values else self.values.get("step")
        )
        return found


@dataclass
class _Turn:
    opener: Step
    reply: Message
    spent: list[dict[str, Any]] = field(default_factory=list)
    unanswered: list[Request] = field(default_factory=list)
    results: list[tuple[Result, Step, Request]] = field(default_factory=list)


def write(transcript: Transcript, steps: list[Step]) -> dict[str, Any]:
    """Returns attributes for the run's root."""
    has_result_rows = any(step.kind in ("tool", "result") for step in steps)
    work = [step for step in steps if step.kind not in ("end", "note")]
    if work and all(
        s.kind in ("call", "tool") and s.number is None and s.values.keys().isdisjoint(_SPENT) for s in work
    ):
        for step in work:  # A log of tool calls alone: how many turns asked for them is not known.
            if span := transcript.result(_result(step, Request(step.tool or "unknown")), *_times(step)[::-1]):
                if "arguments" in step.values:
                    span.attributes[attrs.CALL_ARGUMENTS] = as_text(step.values["arguments"])
                _note_error(span, step)
        return {attrs.SUMMARY: True, attrs.TURNS: steps[-1].values.get("turns")}

    if not any(step.kind == "user" for step in steps):
        prompt = next(
            (root_span.text(step.values["prompt"]) for step in steps if "prompt" in step.values), None
        )
        if prompt:
            transcript.add(Message("user", prompt))
    turn: _Turn | None = None
    for step in work:
        if step.kind in ("user", "system"):
            _close(transcript, turn)
            turn = None
            said = _message(step, first(step.values, "text", "prompt", "arguments", "result"))
            transcript.add(said, step.values.get("time"))
            continue
        if turn is None or _starts_a_turn(step, turn):
            _close(transcript, turn)
            turn = _Turn(step, Message("assistant", name=step.values.get("agent")))
        _add(turn, step, has_result_rows)
    answer = next((root_span.text(s.values["answer"]) for s in reversed(steps) if "answer" in s.values), None)
    if answer and turn and not turn.reply.requests:
        turn.reply.text, answer = turn.reply.text or answer, None
    _close(transcript, turn)
    if answer:
        transcript.turn(Message("assistant", answer), model=work[-1].values.get("model") if work else None)
    times = [time for step in steps for time in _times(step) if time]
    transcript.root.start_ns, transcript.root.end_ns = min(times, default=None), max(times, default=None)
    return {}


def _starts_a_turn(step: Step, turn: _Turn) -> bool:
    opener = turn.opener
    if step.kind == "result" or (step.kind == "tool" and _awaited(turn, step)):
        return False
    if step.kind in ("model", "thought"):
        return opener.kind != "thought" or bool(turn.reply.requests) or turn.reply.text is not None
    if step.number is not None and opener.number is not None:
        return step.number != opener.number
    # Calls after a model's row are that turn's. Without such a row, a call needed a turn of its own.
    return opener.kind not in ("model", "thought") and not turn.unanswered


def _awaited(turn: _Turn, step: Step) -> Request | None:
    if call_id := step.values.get("call_id"):
        named = next((request for request in turn.unanswered if request.id == call_id), None)
        if named:
            return named
    return next((request for request in turn.unanswered if step.tool in (None, request.name)), None)


def _message(step: Step, content: Any) -> Message:
    role = step.kind if step.kind in ("user", "system") else "assistant"
    if isinstance(content, dict) or (isinstance(content, str) and content.startswith("[")):
        content = _blocks_with_tools(parsed(content)) or content
    raw = {"role": role, "content": content, "tool_calls": parsed(step.values.get("requests"))}
    if not isinstance(content, list):
        raw["content"] = root_span.text(content)
    return read_message(raw, role) or Message(role)


def _blocks_with_tools(value: Any) -> list[Any] | None:
    """A message's blocks, where a cell has them as JSON text or inside the whole message."""
    found = first(value, "parts", "content") if isinstance(value, dict) and "role" in value else value
    message = read_message({"role": "assistant", "content": found}) if isinstance(found, list) else None
    return found if message and (message.requests or message.results) else None


def _add(turn: _Turn, step: Step, has_result_rows: bool) -> None:
    values, reply = step.values, turn.reply
    spent = {name: values[name] for name in _SPENT if name in values}
    if spent and spent not in turn.spent:  # Parallel calls may each repeat their turn's figures.
        turn.spent.append(spent)
    if step.kind == "thought":
        reply.reasoning = root_span.text(values.get("text"))
    elif step.kind == "model" or "kind" not in values:
        said = _message(step, first(values, "text") or (None if step.tool else values.get("result")))
        reply.text = reply.text or said.text
        reply.requests += said.requests
        turn.unanswered += said.requests
        if not step.tool or said.requests:
            return
    if step.kind == "thought" and not step.tool:
        return
    request = _awaited(turn, step) if step.kind in ("tool", "result") else None
    if request is None:
        arguments = (
            first(values, "arguments")
            if step.kind != "call" or "kind" not in values
            else first(values, "arguments", "text")
        )
        request = Request(step.tool or "unknown", values.get("call_id"), parsed(arguments))
        reply.requests.append(request)
        turn.unanswered.append(request)
    elif request.arguments is None:
        request.arguments = parsed(values.get("arguments"))
    has_outcome = "result" in values or "error" in values
    if step.kind in ("tool", "result") or has_outcome or not has_result_rows:
        turn.unanswered = [each for each in turn.unanswered if each is not request]
        turn.results.append((_result(step, request), step, request))


def _result(step: Step, request: Request) -> Result:
    values = step.values
    text = first(values, "result", "text") if step.kind in ("tool", "result") else values.get("result")
    failed = keywords.has_failed(values["status"]) if "status" in values else None
    is_error = "error" in values or keywords.plain(values.get("kind")).endswith(
        ("error", "failed", "failure")
    )
    return Result(as_text(text), request.id, request.name, True if is_error else failed)


def _times(step: Step) -> tuple[int | None, int | None]:
    """A step's start and end. A single timestamp is taken as the end, when the row was logged."""
    start, end = root_span.interval(step.values)
    return (start, end) if end else (None, start)


def _note_error(span: Span, step: Step) -> None:
    if "error" in step.values:
        span.status, span.status_message = ERROR, step.values["error"]


def _close(transcript: Transcript, turn: _Turn | None) -> None:
    if turn is None:
        return
    opener, values = turn.opener, turn.opener.values
    spent = {
        name: sum(each[name] for each in turn.spent if name in each) for name in set().union(*turn.spent)
    }
    is_own_row = opener.kind in ("model", "thought") and not opener.tool
    start, end = _times(opener) if is_own_row else (None, None)
    failed = is_own_row and "status" in values and keywords.has_failed(values["status"])
    transcript.turn(
        turn.reply,
        usage=root_span.usage(spent),
        model=values.get("model"),
        cost_usd=spent.get("cost"),
        start_ns=start,
        end_ns=end,
        error=values.get("error", "error" if failed else None) if is_own_row else None,
    )
    for result, step, request in turn.results:
        result.id = request.id  # The transcript has by now given one to each request that had none.
        if span := transcript.result(result, *_times(step)[::-1]):
            _note_error(span, step)
