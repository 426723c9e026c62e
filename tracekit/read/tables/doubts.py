"""Check that a table was understood: refuse one whose counts would be wrong, and note columns left unread."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any

from tracekit.core.jsontext import parsed
from tracekit.read.base import Reading, Unrecognised
from tracekit.read.signatures import names
from tracekit.read.tables import cells, step_kinds
from tracekit.read.tables.fields import FIELDS, claims, fold
from tracekit.read.tables.layout import Layout
from tracekit.read.tables.row_buffer import RowBuffer, is_missing
from tracekit.spans.messages import vercel

_CALL_TYPE = re.compile(r"(?:server|mcp)?(?:tool|function)(?:call|use|invocation)?")
_CALL_KEYS = frozenset(("tool", "toolname", "toolcalls", "tooluse", "functioncall"))
_MESSAGE_KEYS = frozenset(("role", "message", "content", "parts", "usage"))
_CALLS = "tool_calls tool_sequence tool requests"
_DURATIONS = "duration duration_ms duration_s duration_min"
_NOT_SPENT = re.compile(r"max|limit|budget|cap$|per|remaining|first|threshold|expected|zone|timeout")
# What a column's name suggests, the field to map it to, and the fields that would make it redundant.
_LOOKS = tuple(
    (re.compile(pattern), what, field, set((redundant or field).split()))
    for pattern, what, field, redundant in (
        (r"cache.*(?:writ|creat).*tok|tok.*cache.*(?:writ|creat)|cachewrites?$", "usage", "cache_write_tokens", ""),
        (r"cache.*tok|tok.*cache|cachereads?$", "usage", "cache_read_tokens", ""),
        (r"(?:output|completion|generated|response|candidates).*tok|tok.*out", "usage", "output_tokens", ""),
        (r"token|^toks?|toks?$|usage", "usage", "input_tokens", ""),
        (r"cost|usd|spend", "a cost", "cost", ""),
        (r"(?:llm|model|api)(?:calls|requests)|turns|iterations", "a count of turns", "turns", "turns turn step kind"),
        (r"(?:tool|function)s?(?:call|use|invo|count)|tools$", "tool calls", "tool_calls", _CALLS),
        (r"duration|latency|elapsed", "a duration", "duration_ms", f"{_DURATIONS} end_time"),
        (r"time|date|edat|^ts|ts$", "a time", "time", "time end_time"),
        (r"score|reward|grade", "a score", "score", "score success"),
        (r"success|passed|correct|solved", "an outcome", "success", "score success status"),
    )
)  # fmt: skip


def refuse_if_misread(buffer: RowBuffer, layout: Layout) -> None:
    """Raises Unrecognised. This is for a file that the user did not say is a table."""
    reasons = _against_runs if layout.rows == "runs" else _against_steps
    if reason := next(reasons(buffer, layout), None):
        raise refusal(reason)


def refusal(reason: str) -> Unrecognised:
    return Unrecognised(
        f"the format was not recognised: {reason}, so its counts as a table would be wrong; write one row for "
        "each run or step (docs/sources-tables.md), or read it as it is with --from table",
        is_log=True,
    )


def _against_runs(buffer: RowBuffer, layout: Layout) -> Iterator[str]:
    for name in step_kinds.columns_of(buffer, layout):
        labels = sorted({str(value) for value in buffer.columns[name].sample})
        if len(labels) > 1 and not _is_on_most_rows("turns", buffer, layout):
            yield f"it seems to be a log of events ({names(labels, 3)}) that no run id joins"
    of_a_run = ("id", "task_id", "turns", "success", "score", "exit_reason")
    for name in () if any(_is_on_most_rows(field, buffer, layout) for field in of_a_run) else layout.others:
        numbers = [str(value) for value in buffer.columns[name].sample[:3]]
        if numbers in (["0", "1", "2"], ["1", "2", "3"]) and any(each[0] == "step" for each in claims(name)):
            yield f"its rows seem to be steps, numbered in {name!r}, that no run id joins"
    sequence = layout.columns.get("tool_sequence")
    if sequence and any(map(_is_definition, _objects(buffer.columns[sequence].sample, 1))):
        yield f"it seems to be a model's request or response, since {sequence!r} defines tools and lists no calls"
    if not sequence and "turns" not in layout.columns:
        for name, column in buffer.columns.items():
            if any(_is_call(each) or _is_message(each) for each in _objects(column.sample)):
                yield f"it has messages or calls inside {name!r}, in a form that tracekit does not know"


def _against_steps(buffer: RowBuffer, layout: Layout) -> Iterator[str]:
    kinds, id_column = step_kinds.columns_of(buffer, layout), layout.columns["id"]
    tool = layout.columns.get("tool", "")
    of_work = [layout.columns.get(field, "") for field in ("requests", "input_tokens", "output_tokens")]
    labels, unknown, ids, is_repeated = set(), dict[str, None](), set(), False
    for _, row in buffer if kinds else ():
        if label := step_kinds.label_of(row, kinds):
            labels.add(label)
        if label and not step_kinds.of_label(label):
            if is_missing(row.get(tool)):
                if step_kinds.suggests_work(label) or any(not is_missing(row.get(name)) for name in of_work):
                    unknown[label] = None
            elif step_kinds.has_phase(label):
                unknown[label] = None
        if not is_repeated and id_column in row:
            is_repeated = str(row[id_column]) in ids
            ids.add(str(row[id_column]))
    if unknown:
        yield f"it seems to be a log of events, with calls or usage in unknown kinds of row ({names(list(unknown), 3)})"
    if len(labels) > 1 and len(ids) > 2 and not is_repeated:
        yield f"it seems to be a log of events, in which {id_column!r} is each event's id and not its run's"
    text = layout.columns.get("text")
    if text and any(map(vercel.tool_call_in, _objects(buffer.columns[text].sample))):
        yield f"it has Vercel's UI messages inside {text!r}, each of which may be several turns"
    if not layout.columns.keys() & {"tool", "name", "requests"}:
        for name in layout.others:
            if "expected" not in fold(name) and any(map(_is_call, _objects(buffer.columns[name].sample))):
                yield f"it has tool calls inside {name!r}, in a form that tracekit does not know"


def _is_on_most_rows(field: str, buffer: RowBuffer, layout: Layout) -> bool:
    return field in layout.columns and 2 * buffer.columns[layout.columns[field]].filled > buffer.count


def _objects(values: list[Any], depth: int = 4) -> Iterator[dict[str, Any]]:
    """The JSON objects in some cells, down to `depth` levels."""
    for value in map(parsed, values):
        for item in value[:20] if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                yield item
                if depth > 1 and not _is_definition(item):
                    yield from _objects([v for v in item.values() if isinstance(v, dict | list)], depth - 1)


def _is_definition(item: dict[str, Any]) -> bool:
    inner = item["function"] if isinstance(item.get("function"), dict) else item
    schema = inner.get("parameters") or inner.get("input_schema")
    return isinstance(schema, dict) and schema.get("type") == "object"


def _is_call(item: dict[str, Any]) -> bool:
    if _is_definition(item):
        return False
    keys = {fold(key) for key, value in item.items() if value and not isinstance(value, int | float)}
    is_typed = isinstance(item.get("type"), str) and _CALL_TYPE.fullmatch(fold(item["type"]))
    return bool(is_typed or keys & _CALL_KEYS or ("name" in keys and keys & {"args", "arguments"}))


def _is_message(item: dict[str, Any]) -> bool:
    return len(item.keys() & _MESSAGE_KEYS) > 1 or item.get("type") in ("text", "message", "output_text")


def note_unread(buffer: RowBuffer, layout: Layout, used: Collection[str], reading: Reading) -> None:
    """Note the columns that look like a field which the table lacks. `used` are columns and fields to pass over."""
    known = {*layout.columns, *used}
    for name in layout.others:
        folded, sample = fold(name), buffer.columns[name].sample
        if name in used or _NOT_SPENT.search(folded) or isinstance(sample[0], dict):
            continue
        if isinstance(parsed(sample[0]), list | dict) and any(map(_is_call, _objects(sample))):
            if not known & {"tool_sequence", "tool", "requests"} and (shown := names([name])):
                field = "tool_sequence" if layout.rows == "runs" else "requests"
                reading.note(f"the tool calls in column {shown} were not read; try --map {field}={name}")
            continue
        what, field, redundant = next(
            (look[1:] for look in _LOOKS if look[0].search(folded)), ("", "", known)
        )
        if field and not known & redundant and layout.rows in FIELDS[field].rows and (shown := names([name])):
            if cells.is_readable(FIELDS[field].kind, sample[0]):
                reading.note(
                    f"column {shown} looks like {what}, but was not read as such; if it is, add --map {field}={name}"
                )
            elif folded.endswith(("usage", "tokens", "timestamp", "toolcalls", "score", "scores")):
                reading.note(f"column {shown} looks like {what}, but its values were not understood")
