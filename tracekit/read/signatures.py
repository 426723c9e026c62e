"""Say what a file that no format reads seems to be, and what to do with it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from tracekit.core.formatting import listed
from tracekit.core.jsontext import as_dict
from tracekit.read.base import Unrecognised, has
from tracekit.read.io import decoding, delimited
from tracekit.spans.messages import looks_like_message

_AS_CHAT = 'write each conversation as a line of {"messages": [...]} (docs/sources-chat.md)'
_AS_TABLE = "if each row is a run or a step, name its columns with --map (docs/sources-tables.md)"
_AS_OTLP = "export the spans as OTLP, or send them to `tracekit serve` (docs/sources-tracing.md)"
_RECORD = "record the agent's own traces (docs/recording.md)"
_INSTRUMENT = "record the agent through OpenTelemetry (docs/frameworks.md)"
_CREWAI = "CrewAI's log of tasks, which has no model calls"
_UNPACK = "unpack it, and ingest the folder"
_SQLITE = rb"(?s)SQLite format 3\0"
_NAME = re.compile(r"[\w$@#./:-][\w$@#./: ()-]{0,39}")

# Each is a signature, what the file then seems to be, and the cure. The first that fits counts.
_BINARY = (
    (
        _SQLITE + rb".*(?:cursorDiskKV|CREATE TABLE blobs)",
        "a SQLite database of Cursor's",
        "ingest the JSON Lines files in Cursor's agent-transcripts folder instead",
    ),
    (
        _SQLITE + rb".*CREATE TABLE .{0,30}checkpoints.{0,200}checkpoint_ns",
        "a SQLite database of LangGraph checkpoints",
        f"take each thread's messages from graph.get_state(), and {_AS_CHAT}",
    ),
    (
        _SQLITE + rb".*CREATE TABLE .?(?:part|session_message)\b.{0,400}time_created",
        "a SQLite database of OpenCode's",
        "save each session with `opencode export ID`, and ingest those files",
    ),
    (
        _SQLITE,
        "a SQLite database",
        "use the export command of the tool that wrote it, or save its table of runs or steps as CSV",
    ),
    (rb"(?s).{8}DUCK.\0", "a DuckDB database", "open a store with --db, or save a table as Parquet"),
    (
        rb"\x80[\x02-\x05]",
        "a Python pickle, which tracekit never loads since it can run code",
        "load it yourself if you trust it, and save it as JSON Lines or Parquet",
    ),
    (rb"ARROW1\0|\xff{4}", "an Arrow file", "save it as Parquet"),
    (
        rb"(?s)PK\x03\x04.*conversations[-\d]*\.json",
        "the data export of a chat product, such as ChatGPT",
        _UNPACK,
    ),
    (rb"(?s)PK\x03\x04(?!.*\[Content_Types\])", "a ZIP archive", _UNPACK),
    (rb"(?s).{257}ustar[\0 ]", "a tar archive", _UNPACK),
    (
        rb"BZh\d1AY|\xfd7zXZ\0|7z\xbc\xaf|\x04\x22\x4d\x18",
        "compressed, but not with gzip or zstd",
        "decompress it",
    ),
)
_SPEAKER = r"(?:#+ |\*\*|_\*\*)?(?:{})(?: said)?(?:\**:|\*\*|\s*$)"
_USER, _ASSISTANT = map(
    _SPEAKER.format, ("User|Human|You|Prompt", "Assistant|AI|Agent|ChatGPT|Claude|Gemini|Cursor|Response")
)
_TEXT = (
    (
        r"^# aider chat started at ",
        "an Aider chat history, which records neither model calls nor tool calls",
        f"trace Aider's calls through LiteLLM (docs/frameworks.md), or {_AS_CHAT}",
    ),
    (r"^TO LLM \d{4}-", "Aider's LLM history", _AS_CHAT),
    (
        r"(?is)\A\s*<(?:!doctype html|html).*\b(?:chat|conversation|assistant)",
        "a chat saved as HTML",
        f"export it as JSON, or {_AS_CHAT}",
    ),
    (
        rf"(?s)\A(?=.*^{_USER})(?=.*^{_ASSISTANT})",
        "a chat saved as Markdown or text",
        f"export it as JSON, or {_AS_CHAT}",
    ),
    (
        r"^ +traceId: '[0-9a-f]{32}'",
        "the output of Node.js's console exporter, which is not JSON",
        _AS_OTLP,
    ),
    (r'^\d{4}-[\d :-]+ task_name=".*agent="', _CREWAI, _INSTRUMENT),
    (
        r'\A(?:\d{4}-\d\d-\d\dT\S+ \{".*\n)',
        "JSON lines with a time before each, as CloudWatch exports them",
        "remove the times, as with cut -d ' ' -f 2-",
    ),
    (r"^ScopeSpans #\d", "the output of the Collector's debug exporter", "use its file exporter"),
)
_LOG_LINE = re.compile(
    r"^(?:\W{0,2}\d{2,4}[-/:]\d\d[-/:]\d\d.{0,60}|\W?)\b(?:DEBUG|INFO|WARN|WARNING|ERROR)\b", re.MULTILINE
)
_JSON: tuple[tuple[Callable[[Any], bool], str, str], ...] = (
    (
        lambda value: has(value, "mapping", "current_node"),
        "a ChatGPT data export",
        f"follow each conversation's parents up from its current_node, and {_AS_CHAT}",
    ),
    (lambda value: has(value, "uuid", "chat_messages"), "a Claude.ai data export", _AS_CHAT),
    (
        lambda value: (
            has(value, "traceId", "id") and bool(value.keys() & {"localEndpoint", "binaryAnnotations"})
        ),
        "Zipkin spans",
        "pass them through an OpenTelemetry Collector, from its zipkin receiver to its file exporter",
    ),
    (
        lambda value: has(value.get("log"), "entries", "creator"),
        "a HAR file of HTTP traffic",
        'write the bodies of each model call as a line of {"request": ..., "response": ...} (docs/sources-chat.md)',
    ),
    (
        lambda value: has(value, "hook_event_name", "transcript_path"),
        "a log of a coding agent's hooks, which has no model calls",
        "ingest the files that its transcript_path fields name",
    ),
    (
        lambda value: value.get("type") == "thread.started" and "thread_id" in value,
        "the output of `codex exec --json`, which does not show the model calls",
        "ingest the session's rollout file (docs/sources-transcripts.md)",
    ),
    (
        lambda value: value.get("object") in ("trace", "trace.span"),
        "traces in the OpenAI Agents SDK's own form",
        _INSTRUMENT,
    ),
    (
        lambda value: has(value, "timestamp", "task_name", "task", "agent", "status") and len(value) < 7,
        _CREWAI,
        _INSTRUMENT,
    ),
    (
        lambda value: has(_first(_opening(value).get("parts")), "part_kind"),
        "Pydantic AI's messages",
        _INSTRUMENT,
    ),
    (
        lambda value: has(_opening(value), "source", "models_usage") or has(value, "llm_context"),
        "AutoGen's messages",
        _INSTRUMENT,
    ),
    (
        lambda value: has(_opening(value), "role", "blocks") or value.get("class_name") == "SimpleChatStore",
        "LlamaIndex's chat history",
        _INSTRUMENT,
    ),
    (lambda value: has(_opening(value), "role", "items"), "Semantic Kernel's chat history", _INSTRUMENT),
    (lambda value: has(value, "op_name", "project_id", "trace_id"), "calls exported from Weave", _INSTRUMENT),
    (
        lambda value: has(value, "custom_id") and (has(value, "url", "body") or has(value, "params")),
        "the input of a batch job, which has no replies",
        "ingest the batch's output file",
    ),
    (
        lambda value: str(_first(value.get("messages"))).startswith("content="),
        "LangChain's messages, saved with str()",
        "save them with langchain_core.load.dumpd",
    ),
    (
        lambda value: has(value, "trace_id", "span_id") or has(value, "traceId", "spanId"),
        "spans or log records in a layout that tracekit does not know",
        _AS_OTLP,
    ),
)


def _first(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value else value


def _opening(value: dict[str, Any]) -> dict[str, Any]:
    """The first of a record's messages, or else the record."""
    return as_dict(_first(value.get("messages"))) or value


def seems(what: str, cure: str, is_log: bool = True) -> Unrecognised:
    return Unrecognised(f"the format was not recognised: it seems to be {what}; {cure}", is_log)


def of_binary(head: bytes) -> Unrecognised | None:
    return next((seems(what, cure) for magic, what, cure in _BINARY if re.match(magic, head)), None)


def of_text(head: bytes) -> Unrecognised:
    """For a file that is neither JSON nor a known table."""
    text = decoding.preview(head)
    if "\0" in text:
        return seems("binary data", "docs/ingest.md lists the formats", is_log=False)
    for pattern, what, cure in _TEXT:
        if re.search(pattern, text, re.MULTILINE):
            return seems(what, cure)
    lines = delimited.first_lines(head)
    if 3 * len(_LOG_LINE.findall("".join(lines))) >= max(len(lines), 1):
        return seems("an application's plain log, from which turns cannot be counted", _RECORD)
    columns = max((header.cells for header in delimited.possible_headers(lines[:1])), key=len, default=[])
    if len(columns) > 1 and 2 * sum(map(_is_name, columns)) > len(columns):
        return of_columns(columns)
    return seems("plain text", "docs/ingest.md lists the formats", is_log=False)


def of_columns(columns: list[str]) -> Unrecognised:
    return seems(f"a table with the columns {names(columns)}", _AS_TABLE, is_log=False)


def of_known_json(value: Any) -> Unrecognised | None:
    row = _first(value)
    fitting = (seems(what, cure) for fits, what, cure in _JSON if isinstance(row, dict) and fits(row))
    return next(fitting, None)


def of_json(values: list[Any]) -> Unrecognised:
    """Given the first values of a file."""
    if known := next(filter(None, map(of_known_json, values)), None):
        return known
    rows = [as_dict(value) for value in values]
    keys = names(list(dict.fromkeys(key for row in rows for key in row)))
    what = f"JSON with the keys {keys}" if keys else "JSON"
    if place := next(filter(None, map(_place_of_messages, rows)), None):
        return seems(f"{what}, with chat messages under {place!r}", _AS_CHAT)
    if len(rows) > 1 and any(all(key in row for row in rows) for key in ("type", "event", "kind")):
        cure = "write one row for each step, with its run's id (docs/sources-tables.md)"
        return seems(f"a log of events, as {what}", f"{cure}, or {_RECORD}")
    if rows and all(row.keys() & {"level", "levelname", "severity"} for row in rows):
        return seems(f"an application's log, as {what}", _RECORD)
    return seems(what, f"{_AS_TABLE}, or name its format with --from", is_log=False)


def _place_of_messages(row: dict[str, Any], depth: int = 3) -> str | None:
    for key, value in row.items():
        if _is_name(key):
            item = _first(value)
            if looks_like_message(item) and item.keys() & {"content", "parts", "text", "value"}:
                return key
            if depth > 1 and isinstance(item, dict) and (inner := _place_of_messages(item, depth - 1)):
                return f"{key}.{inner}"
    return None


def names(found: list[str], most: int = 8) -> str:
    """Keys, columns or types, for a message. Whatever may be content is left out."""
    return listed([repr(name) for name in found if _is_name(name)], most)


def _is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text)) and text.count(" ") < 3 and "@" not in text[1:]
