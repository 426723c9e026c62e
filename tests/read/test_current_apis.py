"""The current APIs of Langfuse and LangSmith, and exports whose ids are not OTLP's."""

import io

import pytest
from derive.support import derived, from_spans, lines, run_of

from tracekit.read import files
from tracekit.read.base import Reading

TIMES = {"start_time": "2026-06-01T10:00:00Z", "end_time": "2026-06-01T10:00:02Z"}
REQUEST = {"model": "gpt-4o", "usageDetails": {"input": 9, "output": 1}}


def observation(id, kind, parent=None, **fields):
    return {"id": id, "traceId": "t", "type": kind, "parentObservationId": parent} | TIMES | fields


def score(**fields):
    return {"id": "s", "projectId": "p", "name": "success", "source": "API", "dataType": "BOOLEAN"} | fields


@pytest.mark.parametrize(
    ("subject", "success", "notes"),
    [({"kind": "trace", "id": "t"}, False, 0), ({"kind": "session", "id": "t"}, None, 1), (None, None, 1)],
)
def test_a_langfuse_score_names_its_trace_as_its_subject(subject, success, notes):
    reading = Reading("log")
    pages = (
        {"data": [observation("a", "GENERATION", **REQUEST)]},
        {"data": [score(value=False, subject=subject)]},
    )
    (run,) = from_spans(
        [span for page in pages for span in files.read(io.BytesIO(lines(page)), reading)]
    ).runs
    assert (run.success, len(reading.notes)) == (success, notes)


def test_a_bare_generation_is_a_turn_unless_it_wraps_one():
    inner = observation("b", "AGENT", "a"), observation("c", "GENERATION", "b", **REQUEST)
    assert run_of(observation("a", "GENERATION"), *inner).turns == 1
    assert run_of(observation("a", "GENERATION"), observation("b", "TOOL", "a", name="ls")).turns == 1


def test_a_langfuse_root_may_have_a_parent_that_was_never_sent():
    root = observation("a", "AGENT", "unsent", isRootObservation=True)
    assert not run_of(root, observation("b", "GENERATION", "a", **REQUEST)).spans_missing


def test_a_page_of_langsmiths_v2_query():
    details = {"raw": {"cache_read": 4, "cache_creation": 2}}
    items = [
        {"id": "a", "run_type": "CHAIN", "parent_run_ids": [], "thread_id": "chat-1"},
        {
            "id": "b",
            "run_type": "LLM",
            "parent_run_ids": ["a"],
            "prompt_tokens": 9,
            "prompt_token_details": details,
        },
        {"id": "c", "run_type": "TOOL", "parent_run_ids": ["a"], "name": "ls", "status": "ERROR"},
    ]
    run = run_of({"items": [item | TIMES for item in items], "next_cursor": None})
    assert (run.turns, run.tool_errors, run.conversation_id) == (1, 1, "chat-1")
    assert (run.input_tokens, run.cache_read_tokens, run.cache_write_tokens) == (9, 4, 2)


def phoenix(trace, own, parent, values):
    return sdk(trace, own, parent, values) | {"span_kind": "UNKNOWN"}


def sdk(trace, own, parent, values):
    context = {"trace_id": trace, "span_id": own}
    return {"name": "x", "context": context, "parent_id": parent, "attributes": values} | TIMES


def jaeger(trace, own, parent, values):
    tags = [{"key": key, "value": value} for key, value in values.items()]
    span = {"traceID": trace, "spanID": own, "parentSpanID": parent, "operationName": "x", "tags": tags}
    return {"traceID": trace, "spans": [span]}


def mlflow(trace, own, parent, values):
    span = {"span_id": own, "parent_id": parent, "name": "x", "attributes": values}
    return {"info": {"trace_id": trace}, "data": {"spans": [span]}}


@pytest.mark.parametrize("export", [phoenix, sdk, jaeger, mlflow])
@pytest.mark.parametrize(
    ("root", "as_parent", "child"),
    [("a" * 32, "a" * 32, "a" * 31 + "b"), ("step-1", "step-1", "step-2"), (1, 1.0, 2)],
)
def test_ids_of_any_form_keep_their_tree(export, root, as_parent, child):
    agent = export("run-7", root, None, {"gen_ai.operation.name": "invoke_agent"})
    (run,) = derived(agent, export("run-7", child, as_parent, {"gen_ai.operation.name": "chat"})).runs
    assert (run.turns, run.spans_missing) == (1, False)
