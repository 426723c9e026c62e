"""Read tables with one row per step: group the rows by run and sort them."""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from tracekit.read.base import BadRecord, Reading, uuid_hex
from tracekit.read.chat import growth
from tracekit.read.signatures import names
from tracekit.read.tables import cells, keywords, root_span, step_kinds, step_turns
from tracekit.read.tables.fields import fold
from tracekit.read.tables.row_buffer import is_missing
from tracekit.read.tables.values import Entry, Values
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs
from tracekit.spans.span import Span

_Run = Callable[[str], list[Span]]  # is given the trace id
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
    kinds = step_kinds.columns_of(buffer, table.layout)
    _note_inferred_turns(table, kinds, reading)
    ids: growth.Growth = reading.memory.get(growth.MEMORY_KEY) or growth.Growth()
    held: list[tuple[growth.Version, _Run]] = []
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
            with reading.attempt():
                if found := _run(entries, uses[key[0]] == 1, table, kinds, ids, reading):
                    version, spans = found
                    if version.trace_id:
                        yield from spans(version.trace_id)
                    else:
                        held.append(found)
    ids.settle()
    for version, spans in held:
        with reading.attempt():
            yield from spans(version.trace_id)


def _note_inferred_turns(table: Values, kinds: list[str], reading: Reading) -> None:
    """Say so where the count of turns rests on a guess about what the kinds of row mean."""
    labels = {step_kinds.label_of(row, kinds) or "" for _, row in table.buffer} if kinds else set()
    found = {step_kinds.of_label(label) for label in labels}
    of_turns = {fold(label): label for label in sorted(labels) if step_kinds.of_label(label) == "model"}
    if any(map(step_kinds.is_response, of_turns.values())):
        of_turns = {key: label for key, label in of_turns.items() if not step_kinds.is_call(label)}
    if len(of_turns) > 1:
        reading.note(f"rows of the kinds {names(list(of_turns.values()))} were each counted as a turn")
    has_turns = found & {"model", "thought", step_kinds.REQUEST} or "turn" in table.layout.columns
    if not has_turns and "call" in found and found & {"user", "result"}:
        reading.note("no row is a model call, so turns were counted from the tool calls")


def _run(
    entries: list[Entry],
    is_only_use: bool,
    table: Values,
    kinds: list[str],
    ids: growth.Growth,
    reading: Reading,
) -> tuple[growth.Version, _Run] | None:
    rows = _in_order([_step(entry, kinds, reading) for entry in entries], reading)
    if all(step.identifying is None and step.kind == "note" for step in rows):
        return None
    steps = _paired(rows)
    whole = {field: s.values[field] for s in rows for field in _OF_THE_RUN.split() if field in s.values}
    _drop_step_level_fields(whole, steps)
    last = next((step for step in reversed(steps) if step.kind != "note"), steps[-1])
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
    known_by = [step for step in rows if step.identifying is not None] or rows
    if is_dated := root_span.is_dated(known_by[0].values):
        del known_by[1:]
    own_id = uuid_hex(whole["id"]) if is_only_use else None
    same = [root_span.identity(step.identifying or step.values, step.others) for step in known_by]
    is_chat = not (own_id or is_dated) and any(s.kind == "user" and "text" in s.values for s in known_by)
    hashes = growth.hashes(reading.variant(), same) if is_chat else []
    if len(known_by) == 1:
        same += [
            {name: keywords.plain(value) for name, value in known_by[0].others.items() if name in _TRIALS}
        ]
    next_id = functools.partial(reading.trace_id, own_id, same)
    version = growth.Version(hashes, True, False, next_id, next_id())
    if is_chat:  # Its words tell it from another run, as those of a message list do.
        ids.add(version)
    else:
        version.trace_id = version.record_id
    return version, functools.partial(_spans, entries, steps, whole, table, reading)


def _spans(
    entries: list[Entry],
    steps: list[step_turns.Step],
    whole: dict[str, Any],
    table: Values,
    reading: Reading,
    trace_id: str,
) -> list[Span]:
    agent = next(
        (step.values["agent"] for step in steps if "agent" in step.values and step.kind != "user"), None
    )
    transcript = Transcript(trace_id, reading.name, agent)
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


def _step(entry: Entry, kinds: list[str], reading: Reading) -> step_turns.Step:
    values = identifying = entry.values or {}
    label = step_kinds.label_of(entry.cells, kinds)
    kind = step_kinds.of_label(label) if label else None
    # Ids must not change as more kinds are understood, so they rest on the fixed words in `keywords`.
    is_identifying = "kind" not in values or keywords.kind(values["kind"]) or values.get("tool")
    if label and label != values.get("kind"):
        values = values | {"kind": label}
    if values.get("tool") and (kind is None or keywords.plain(label) == "error"):
        if label and kind is None:
            reading.note(
                f"rows of the kind {names([label]) or 'given'} name a tool, so each was counted as a call"
            )
        kind = "tool" if label else "call"
    if kind is None and label:
        kind = "note"
        reading.note(
            f"rows of the kind {names([label]) or 'given'} were skipped; if they are steps, write user, "
            "assistant, tool_call, tool_result or end"
        )
    if kind == "model" and keywords.plain(label).endswith(("error", "failed", "failure")):
        values = {"error": "error"} | values
    if kind is None:
        has_work = values.keys() & {"text", "result", "answer", "requests", *root_span.TOKENS}
        kind = "end" if "exit_reason" in values and not has_work else "model"
    tool = values.get("tool") or (values.get("name") if kind in ("call", "tool", "result") else None)
    return step_turns.Step(
        entry.line, kind, tool, values, entry.others, identifying if is_identifying else None
    )


def _paired(rows: list[step_turns.Step]) -> list[step_turns.Step]:
    """Join the row that opens a model call to the row that has its response."""
    steps: list[step_turns.Step] = []
    opened: list[step_turns.Step] = []
    for step in rows:
        label = step.values.get("kind", "")
        if step.kind == "model" and opened and (opened[0].kind != "model" or step_kinds.is_response(label)):
            steps.remove(request := opened.pop(0))
            asked = {f: v for f, v in request.values.items() if f not in ("text", "status")}
            step = dataclasses.replace(step, values=asked | step.values)
            if "time" in asked and step.values["time"] > asked["time"]:
                step.values |= {"time": asked["time"], "end_time": step.values["time"]}
        elif step.kind == step_kinds.REQUEST or (step.kind == "model" and step_kinds.is_call(label)):
            opened.append(step)
        elif step.kind not in ("note", "thought"):
            opened.clear()
        steps.append(step)
    return [dataclasses.replace(s, kind="model") if s.kind == step_kinds.REQUEST else s for s in steps]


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
