"""LangSmith runs: posts and patches, run lists, trees of child runs, and the bulk export."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_list, as_text, dumps, first, parsed
from tracekit.read import exports, step_attributes
from tracekit.read.base import Format, Reading, Record, has
from tracekit.spans import attrs, usage
from tracekit.spans.span import ERROR, OK, UNSET, Span

_LISTS = ("post", "patch", "runs", "items")
_KINDS = {"retriever": "RETRIEVER", "embedding": "EMBEDDING"}


def _detects(value: Any) -> bool:
    row = exports.first_row(value, *_LISTS)
    is_run = has(row, "run_type", "id", "start_time") and bool(
        row.keys() & {"inputs", "parent_run_ids", "is_root"}
    )
    return is_run or "dotted_order" in row


def _read_file(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    """Merge each run's post, which has its type, with its patch, which has its result."""
    halves: dict[str, dict[str, Any]] = {}

    def read(raw: dict[str, Any], reading: Reading) -> Iterator[Span]:
        run = _with_ids(raw)
        key = exports.span_id(run.get("id"), "id")
        run = _joined(halves.pop(key), run) if key in halves else run
        if run.get("run_type") and run.get("end_time"):
            yield from _span(run, reading)
        else:
            halves[key] = run

    def read_tree(root: dict[str, Any], reading: Reading) -> Iterator[Span]:
        runs = [root]
        for run in runs:
            if children := as_list(as_dict(run).get("child_runs")):
                own = _with_ids(run)
                inherited = {"parent_run_id": own.get("id"), "trace_id": own.get("trace_id")}
                runs += [inherited | exports.present(as_dict(child)) for child in children]
        return reading.each(runs, read, "run") if len(runs) > 1 else read(root, reading)

    yield from exports.each_record(read_tree, "run", *_LISTS)(records, reading)
    reading.line = None
    yield from reading.each(halves.values(), _span, "unfinished run")


def _with_ids(raw: dict[str, Any]) -> dict[str, Any]:
    """Fill in missing ids from `dotted_order`, which lists a timestamp and an id for each ancestor.

    The v2 API has no `parent_run_id`, but lists the ancestors from the root down in `parent_run_ids`.
    """
    run = exports.present(raw)
    line = [part.partition("Z")[2] for part in exports.text(run.get("dotted_order")).split(".")]
    if all(line):
        run = {"id": line[-1], "trace_id": line[0], "parent_run_id": line[-2] if line[1:] else None} | run
    elif ancestors := as_list(exports.structured(run.get("parent_run_ids"))):
        run = {"trace_id": ancestors[0], "parent_run_id": ancestors[-1]} | run
    elif run.get("is_root") is False:
        run = {"parent_run_id": run.get("trace_id")} | run
    if not run.get("trace_id") and not run.get("parent_run_id"):
        run["trace_id"] = run.get("id")
    return run


def _joined(a: dict[str, Any], b: dict[str, Any]) -> dict[str, Any]:
    post, patch = (a, b) if "run_type" in a else (b, a)
    extra = as_dict(post.get("extra")) | as_dict(patch.get("extra"))
    return post | {key: value for key, value in patch.items() if value} | {"extra": extra}


def _span(run: dict[str, Any], reading: Reading) -> Iterator[Span]:
    extra = as_dict(exports.structured(run.get("extra")))
    metadata = exports.present(as_dict(extra.get("metadata") or exports.structured(run.get("metadata"))))
    values = _work(run, extra, metadata)
    if metadata:
        values["metadata"] = dumps(metadata)
    parent, error = run.get("parent_run_id"), exports.text(run.get("error"))
    status = exports.text(run.get("status")).lower()
    if not parent:
        feedback = as_dict(exports.structured(run.get("feedback_stats")))
        own = {attrs.SOURCE_ID: run["id"], attrs.TASK_ID: run.get("reference_example_id")}
        own[attrs.CONVERSATION_ID] = run.get("thread_id")
        own[attrs.EXIT_REASON] = "cancelled" if status == "cancelled" else None
        values |= exports.present(own) | step_attributes.identity(metadata)
        values |= step_attributes.outcome(
            {name: _feedback(as_dict(stats)) for name, stats in feedback.items()}
        )
    project = exports.text(run.get("session_name"))
    library = exports.text(as_dict(extra.get("runtime")).get("library"))
    yield Span(
        exports.trace_id(run.get("trace_id"), "trace_id"),
        exports.span_id(run["id"], "id"),
        exports.span_id(parent, "parent_run_id") if parent else None,
        exports.text(run.get("name")),
        exports.time(run, "start_time"),
        exports.time(run, "end_time"),
        ERROR if error or status == "error" else OK if run.get("end_time") else UNSET,
        error,
        values,
        resource={"service.name": project} if project not in ("", "default") else {},
        scope="langsmith.langchain" if library.startswith("langchain") else "langsmith",
        source=reading.name,
    )


def _feedback(stats: dict[str, Any]) -> Any:
    """The mean score or, for feedback in words, the word that all of it agrees on."""
    words = list(as_dict(stats.get("values")))
    return words[0] if stats.get("avg") is None and len(words) == 1 else stats.get("avg")


def _work(run: dict[str, Any], extra: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    kind = exports.text(run.get("run_type")).lower()
    given, returned = (exports.structured(run.get(key)) or None for key in ("inputs", "outputs"))
    if kind == "llm":
        parameters = as_dict(extra.get("invocation_params"))
        return step_attributes.model_call(
            given,
            returned,
            model=metadata.get("ls_model_name") or first(parameters, "model", "model_name"),
            provider=metadata.get("ls_provider"),
            tokens=step_attributes.usage_in(as_dict(returned)) or _counted(run, metadata),
            cost=run.get("total_cost"),
            tools=parameters.get("tools"),
        )
    if kind == "tool":
        arguments = _only(given, "input")
        if isinstance(arguments, str):  # LangChain records the arguments as Python prints them.
            arguments = exports.structured(arguments)
        name = exports.text(run.get("name"))
        return step_attributes.tool_call(
            name, arguments, _only(returned, "output"), extra.get("tool_call_id")
        )
    if kind:
        return step_attributes.step(_KINDS.get(kind, "CHAIN"), given, returned)
    # A patch whose post is in another file. These names count only if the post says "llm".
    tokens = step_attributes.usage_in(as_dict(returned))
    counts = {
        key.replace("gen_ai.usage.", "llm.usage."): count
        for key, count in (tokens.attributes() if tokens else {}).items()
    }
    return step_attributes.step("", None, as_text(_only(returned, "output"))) | counts


def _only(value: Any, key: str) -> Any:
    """Unwrap a value that LangSmith put in a single-key object."""
    return value[key] if isinstance(value, dict) and value.keys() == {key} else parsed(value)


def _counted(run: dict[str, Any], metadata: dict[str, Any]) -> usage.Usage | None:
    """Token counts from the LangSmith server. Zero means unknown."""
    if stated := usage.from_response(metadata.get("usage_metadata")):
        return stated
    given, written = as_count(run.get("prompt_tokens")), as_count(run.get("completion_tokens"))
    counts: dict[str, Any] = {"input_tokens": given, "output_tokens": written}
    for side, key in (("input", "prompt_token_details"), ("output", "completion_token_details")):
        details = as_dict(exports.structured(run.get(key)))
        counts[f"{side}_token_details"] = as_dict(details.get("raw")) or details
    return usage.from_response(counts) if given or written else None


FORMAT = exports.also_csv(
    Format(
        "langsmith",
        "LangSmith runs as JSON, JSON Lines, Parquet or CSV",
        detects=_detects,
        read_file=_read_file,
    )
)
