import csv
import io
import json

import polars as pl
import pytest
from derive.support import derived, from_spans, lines, read, run_of, steps

from tracekit.read import files
from tracekit.read.base import Reading, Unrecognised

START = 1_780_000_000
ASK = {"role": "user", "content": "Where is order 7?"}
CALL = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": '{"id": 7}'}}
USED = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_cached_tokens": 40}


def span(number, kind, name, parent=1, metrics=None, **fields):
    times = {"start": START + number, "end": START + (20 if number == 1 else number + 0.5)}
    return {
        "id": f"row-{number}",
        "span_id": f"span-{number}",
        "root_span_id": "span-1",
        "span_parents": [f"span-{parent}"] if number > 1 else None,
        "span_attributes": {"name": name, "type": kind},
        "metrics": times | (metrics or {}),
    } | fields


def llm(number, parent=1, **reply):
    output = [{"index": 0, "message": {"role": "assistant"} | reply}]
    return span(number, "llm", "Chat", parent, USED, input=[ASK], output=output, metadata={"model": "gpt-4o"})


TRACE = [
    span(1, "eval", "support", input="Where is order 7?", tags=["vip"], metadata={"task_id": "t7"}),
    llm(2, tool_calls=[CALL]),
    span(3, "tool", "track", input={"id": 7}, error="ConnectionError: no route"),
    llm(4, content="I could not look."),
    span(5, "score", "judge", scores={"correctness": 0.25}),
    llm(6, parent=5, content="Poor."),
]


def as_text_cells(rows):
    names = sorted({name for row in rows for name in row})
    return [
        {n: v if isinstance(v := row.get(n), str | None) else json.dumps(v) for n in names} for row in rows
    ]


def as_csv(rows):
    text, cells = io.StringIO(), as_text_cells(rows)
    writer = csv.DictWriter(text, list(cells[0]))
    writer.writeheader()
    writer.writerows(cells)
    return text.getvalue().encode()


def as_parquet(rows):
    pl.DataFrame(as_text_cells(rows)).write_parquet(data := io.BytesIO())
    return data.getvalue()


def in_pieces(rows):
    late = ("output", "error", "scores")
    opened = [{key: value for key, value in row.items() if key not in late} for row in rows]
    closed = [{"id": row["id"], "_is_merge": True} | {k: row[k] for k in late if k in row} for row in rows]
    return lines({"rows": opened, "api_version": 2}, {"rows": closed, "api_version": 2})


def with_old_versions(rows):
    old = rows[4] | {"_xact_id": "999", "scores": {"correctness": 1}}
    return lines({"events": [row | {"_xact_id": "1000"} for row in rows], "cursor": "x"}, {"events": [old]})


@pytest.mark.parametrize(
    "save",
    [
        lambda rows: lines(*reversed(rows)),
        lambda rows: json.dumps({"data": rows, "schema": {}}, indent=1).encode(),
        as_csv,
        as_parquet,
        in_pieces,
        with_old_versions,
    ],
)
def test_every_export_gives_the_same_run_without_the_scorers_calls(save):
    result = derived(save(TRACE))
    (run,) = result.runs
    assert (run.agent, run.turns, run.input_tokens, run.cache_read_tokens) == ("support", 2, 200, 80)
    assert (run.score, run.task_id, json.loads(run.tags)["vip"]) == (0.25, "t7", "true")
    assert steps(result, "tool", "name", "status", "arguments") == [("track", "failed", '{"id":7}')]
    assert steps(result, "model", "text") == [None, "I could not look."]


PART = {"toolCallId": "c1", "toolName": "track"}
RESULT = {
    "steps": [
        {
            "content": [
                PART | {"type": "tool-call", "input": {}},
                PART | {"type": "tool-result", "output": "Leeds"},
            ],
            "finishReason": "tool-calls",
            "usage": {"inputTokens": 5, "outputTokens": 1},
        },
        {"text": "In Leeds.", "finishReason": "stop", "usage": {"inputTokens": 7, "outputTokens": 2}},
    ]
}


@pytest.mark.parametrize(
    "inside",
    [
        [],
        [span(3, "tool", "track", output="Leeds")],
        [llm(2, tool_calls=[CALL]), span(3, "tool", "track", output="Leeds"), llm(4, content="In Leeds.")],
    ],
)
def test_the_steps_of_a_result_count_once_whatever_spans_are_inside_it(inside):
    result = derived(span(1, "llm", "generateText", input={"prompt": "Where?"}, output=RESULT), *inside)
    assert (result.runs[0].turns, steps(result, "tool", "name", "result")) == (2, [("track", "Leeds")])


@pytest.mark.parametrize(
    "output",
    [
        {
            "content": [PART | {"type": "tool-call", "input": {}}],
            "finishReason": "tool-calls",
            "response": {},
        },
        {"parts": [{"part_kind": "tool-call", "tool_name": "track", "tool_call_id": "c1", "args": "{}"}]},
        [{"type": "function_call", "call_id": "c1", "name": "track", "arguments": "{}"}],
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "track", "input": {}}]},
    ],
)
def test_a_span_without_ids_is_a_run_in_each_integrations_shape(output):
    run = run_of({"input": [ASK], "output": output})
    assert (run.turns, run.tool_calls) == (1, 1)


def test_a_data_set_of_inputs_and_outputs_is_not_taken():
    with pytest.raises(Unrecognised):
        read(lines({"input": "2 + 2", "output": "4"}))


@pytest.mark.parametrize(("start", "calls"), [(2.9, 1), (7, 2)])
def test_spans_with_one_call_id_are_one_call_if_they_overlap(start, calls):
    call = TRACE[2] | {"metadata": {"tool_call_id": "c1"}}
    times = {"start": START + start, "end": START + start + 0.8}
    again = span(7, "tool", "track", 8, times, metadata=call["metadata"])
    assert run_of(*TRACE[:2], call, TRACE[3], again, span(8, "task", "agent_run [b]")).tool_calls == calls


def test_embeddings_and_guardrails_are_neither_turns_nor_tool_calls():
    others = span(7, "llm", "Embedding", metrics=USED), span(8, "tool", "pii", metadata={"triggered": False})
    run = run_of(*TRACE, *others)
    assert (run.turns, run.tool_calls) == (2, 1)


@pytest.mark.parametrize(
    ("rows", "noted"),
    [
        (TRACE[:1], "export all spans"),
        ([*TRACE, span(7, "hologram", "x")], "'hologram'"),
        ([TRACE[1] | {"output": {"odd": 1}}], "unknown form"),
        ([*TRACE[1:], TRACE[0] | {"metrics": "{cut"}], "metrics is not a JSON object"),
        ([*TRACE[:3], TRACE[3] | {"metrics": None}], "has no time"),
        ([*TRACE, {"id": "elsewhere", "_is_merge": True}], "not in the same file"),
    ],
)
def test_what_was_not_understood_is_noted(rows, noted):
    reading = Reading("log")
    from_spans(list(files.read(io.BytesIO(lines(*rows)), reading)))
    (note,) = reading.notes
    assert noted in note and not reading.rejected
