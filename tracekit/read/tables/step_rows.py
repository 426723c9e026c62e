"""Read tables with one row per step: group the rows by run and sort them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from tracekit.read.base import MALFORMED, BadRecord, Reading, uuid_hex
from tracekit.read.tables import cells, keywords, root_span, step_turns
from tracekit.read.tables.fields import fold
from tracekit.read.tables.row_buffer import is_missing
from tracekit.read.tables.values import Entry, Values
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs
from tracekit.spans.span import Span

_TRIALS = ("trial", "seed", "epoch", "repeat", "repetition")
_OF_THE_RUN = (
    "id source_id conversation_id task_id variant environment version score success exit_reason"
    " max_turns cap_scope tags"
)


def read(table: Values, reading: Reading) -> Iterator[Span]:
    """Yield each run at its last row, so only overlapping runs are in memory together."""
    columns, buffer = table.layout.columns, table.buffer
    apart = [
        columns.get("variant"),
        columns.get("task_id"),
        *(n for n in table.layout.others if fold(n) in _TRIALS),
    ]
    # One id under several variants or trials is several runs, provided that every row says which.
    keys = [columns["id"], *(name for name in apart if name and buffer.columns[name].filled == buffer.count)]

    def key_of(row: dict[str, Any]) -> tuple[str, ...]:
        own, *rest = (cells.read("id", row.get(name), cells.Spelling()) for name in keys)
        return uuid_hex(own) or own, *map(keywords.plain, rest)

    remaining = Counter(key_of(row) for _, row in buffer)
    uses = Counter(key[0] for key in remaining)
    gathered: dict[tuple[str, ...], list[Entry]] = {}
    for entry in table:
        if is_missing(entry.cells.get(columns["id"])):
            reading.reject(f"the step has nothing in column {columns['id']!r}; give every row its run's id")
            continue
        key = key_of(entry.cells)
        gathered.setdefault(key, []).append(entry)
        remaining[key] -= 1
        if remaining[key]:
            continue
        entries = gathered.pop(key)
        # With a step missing, the run would seem to claim what it never did.
        if all(each.values is not None for each in entries):
            try:
                yield from _run(entries, uses[key[0]] == 1, table, reading)
            except MALFORMED as error:
                reading.reject(reading.explain(error))


def _run(entries: list[Entry], is_only_use: bool, table: Values, reading: Reading) -> list[Span]:
    steps = _in_order([step for entry in entries if (step := _step(entry, table, reading))], reading)
    if not steps:
        return []
    whole = {field: s.values[field] for s in steps for field in _OF_THE_RUN.split() if field in s.values}
    _drop_step_level_fields(whole, steps)
    last = steps[-1]
    if last.kind == "end":
        whole |= {
            f: last.values[f] for f in (*root_span.TOKENS, "cost", "error", "turns") if f in last.values
        }
        said = (last.values.get(field) for field in ("status", "text", "result"))
        if reason := next(
            (
                each
                for each in said
                if isinstance(each, str) and len(each) < 40 and keywords.exit_reason(each)
            ),
            None,
        ):
            whole.setdefault("exit_reason", reason)
        if keywords.plain(last.values.get("kind")) == "error":
            whole.setdefault("error", root_span.text(last.values.get("text")) or "error")
        elif (text := last.values.get("text")) and text != reason:
            last.values.setdefault("answer", text)
    if totals := [
        s.values["total_tokens"]
        for s in steps
        if "total_tokens" in s.values and not root_span.usage(s.values)
    ]:
        whole.setdefault("total_tokens", sum(totals))

    # A dated first step identifies a run that is still growing. Without one, all its steps must.
    known_by = steps[:1] if root_span.is_dated(steps[0].values) else steps
    own_id = uuid_hex(whole["id"]) if is_only_use else None
    same = [root_span.identity(step.values, step.others) for step in known_by]
    if len(known_by) == 1:
        same += [{name: keywords.plain(value) for name, value in steps[0].others.items() if name in _TRIALS}]
    agent = next(
        (step.values["agent"] for step in steps if "agent" in step.values and step.kind != "user"), None
    )
    transcript = Transcript(reading.trace_id(own_id, same), reading.name, agent)
    stated = step_turns.write(transcript, steps)
    seen = {name: {s.others[name] for s in steps if name in s.others} for name in table.tags}
    tags = {name: min(found) for name, found in seen.items() if len(found) == 1}
    stated[attrs.RECORDS_TOOLS] = bool(table.layout.columns.keys() & {"tool", "name", "requests"}) or None
    stated |= table.evaluation.attributes([entry.cells for entry in entries])
    spans = transcript.spans(root_span.attributes(whole, tags) | stated, whole.get("error"))
    if transcript.root.start_ns == transcript.root.end_ns:
        transcript.root.end_ns = None  # One time, repeated on each row, says nothing about how long it took.
    return spans


def _drop_step_level_fields(whole: dict[str, Any], steps: list[step_turns.Step]) -> None:
    """Ignore run-level fields that describe single steps here, such as a `success` that only tool calls have."""
    marked = [step for step in steps if "success" in step.values]
    if len({s.values["success"] for s in marked}) > 1 or (
        marked and len(marked) < len(steps) and all(s.tool for s in marked) and marked != steps[-1:]
    ):
        del whole["success"]
        for step in marked:
            step.values.setdefault("status", str(step.values["success"]))
    if fold(whole.get("exit_reason", "")) in ("toolcalls", "tooluse", "functioncall"):
        del whole["exit_reason"]


def _step(entry: Entry, table: Values, reading: Reading) -> step_turns.Step | None:
    values = entry.values or {}
    kind = keywords.kind(values.get("kind"))
    if values.get("tool") and (kind is None or keywords.plain(values["kind"]) == "error"):
        kind = "call" if "kind" not in values else "tool"
    if kind is None and "kind" in values:
        reading.line = entry.line
        reading.reject(
            f"{values['kind'][:30]!r} in column {table.layout.columns['kind']!r} is no known kind of step, so the row "
            "was left out; write user, assistant, tool_call, tool_result or end"
        )
        return None
    if kind is None:
        has_work = values.keys() & {"text", "result", "answer", "requests", *root_span.TOKENS}
        kind = "end" if "exit_reason" in values and not has_work else "model"
    tool = values.get("tool") or (values.get("name") if kind in ("call", "tool", "result") else None)
    return step_turns.Step(entry.line, kind, tool, values, entry.others)


def _in_order(steps: list[step_turns.Step], reading: Reading) -> list[step_turns.Step]:
    for field in ("step", "turn"):
        if all(field in step.values for step in steps):
            numbers = [step.values[field] for step in steps]
            if numbers == sorted(numbers):
                return steps
            if _is_numbered_once(steps, field, reading):
                is_timed = all("time" in step.values for step in steps)
                return sorted(
                    steps, key=lambda s: (s.values[field], s.values["time"] if is_timed else 0, s.rank)
                )
    if all("time" in step.values for step in steps):
        return sorted(steps, key=lambda step: step.values["time"])
    return steps


def _is_numbered_once(steps: list[step_turns.Step], field: str, reading: Reading) -> bool:
    """False where each agent or request counts from the start. Raises if two runs seem to share an id."""
    kinds = {step.kind for step in steps}
    leading = "model" if "model" in kinds and (field == "turn" or "kind" in steps[0].values) else None
    lines: dict[int, step_turns.Step] = {}
    for step in steps:
        if step.kind == leading or (leading is None and field == "step" and step.kind != "result"):
            earlier = lines.setdefault(step.values[field], step)
            if earlier is step:
                continue
            if earlier.values.get("agent") != step.values.get("agent") or (
                field == "turn" and "user" in kinds
            ):
                return False
            reading.line = step.line
            raise BadRecord(
                f"{field} {step.values[field]} of this run is also on line {earlier.line}, so the run was left out; "
                f"give each run its own id, or keep the file's order with --map {field}="
            )
    return True
