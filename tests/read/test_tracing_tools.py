"""One run, as each tracing tool exports it, must come out as the same run."""

import base64
import copy
import csv
import gzip
import io
import json
import random
import uuid
from datetime import UTC, datetime

import polars as pl
import pytest
from derive.support import derived, from_spans, lines, read, run_of, steps
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from tracekit.read.files import Unrecognised

TRACE = "5f0c1a2b3c4d5e6f708192a3b4c5d6e7"
START = 1_780_000_000
ASK = {"role": "user", "content": "Where is order 7?"}
CALL = {"id": "c1", "type": "function", "function": {"name": "find_order", "arguments": '{"id": 7}'}}
WANTS = {"role": "assistant", "content": None, "tool_calls": [CALL]}
SAYS = {"role": "assistant", "content": "I could not look it up."}
ERROR = "ConnectionError: no route"
# number, kind, name, input, output, tokens, error
WORK = [
    (1, "agent", "support", {"question": "Where is order 7?"}, "I could not look it up.", None, None),
    (2, "model", "chat", {"model": "gpt-4o", "messages": [ASK]}, WANTS, (100, 10), None),
    (3, "tool", "find_order", {"id": 7}, None, None, ERROR),
    (4, "model", "chat", {"model": "gpt-4o", "messages": [ASK, WANTS]}, SAYS, (150, 20), None),
]


def span_id(number):
    return f"{number:015x}a"


def seconds(number):
    return START + number, START + (9 if number == 1 else number + 1)


def iso(number):
    return [datetime.fromtimestamp(each, UTC).isoformat() for each in seconds(number)]


def genai(kind, name, given, returned, tokens):
    if kind == "agent":
        return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    if kind == "tool":
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": "c1",
        }
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.input.messages": json.dumps(given["messages"]),
        "gen_ai.output.messages": json.dumps([returned]),
        "gen_ai.usage.input_tokens": tokens[0],
        "gen_ai.usage.output_tokens": tokens[1],
    }


def jaeger():
    spans = []
    for n, *work, error in WORK:
        tags = genai(*work) | ({"error": True} if error else {})
        fields = {"event": "exception", "exception.type": "ConnectionError", "exception.message": "no route"}
        spans.append(
            {
                "traceID": TRACE[16:],
                "spanID": span_id(n).lstrip("0"),
                "operationName": work[1],
                "references": [{"refType": "CHILD_OF", "traceID": TRACE[16:], "spanID": "1a"}] * (n > 1),
                "startTime": seconds(n)[0] * 10**6,
                "duration": (seconds(n)[1] - seconds(n)[0]) * 10**6,
                "tags": [{"key": key, "value": value} for key, value in tags.items()],
                "logs": [{"fields": [{"key": k, "value": v} for k, v in fields.items()]}] * bool(error),
                "processID": "p1",
            }
        )
    return {"traceID": TRACE[16:], "spans": spans, "processes": {"p1": {"serviceName": "shop"}}}


def printed():
    """What the SDK's own console exporter prints, span by span."""
    out = io.StringIO()
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=out)))
    tracer = provider.get_tracer("test")

    def start(n, *work):
        return tracer.start_as_current_span(
            work[1], attributes=genai(*work), start_time=seconds(n)[0] * 10**9, end_on_exit=False
        )

    with start(*WORK[0][:-1]) as root:
        for *work, error in WORK[1:]:
            try:
                with start(*work) as span:
                    if error:
                        raise ConnectionError("no route")
            except ConnectionError:
                pass
            span.end(seconds(work[0])[1] * 10**9)
    root.end(seconds(1)[1] * 10**9)
    return [text + "\n}\n" for text in out.getvalue().replace("\r", "").split("\n}\n")[:-1]]


def dumped():
    spans = [json.loads(text) for text in printed()]
    for span in spans:
        parent = span.pop("parent_id")
        span["context"] = {key: int(span["context"][key], 16) for key in ("trace_id", "span_id")}
        span["parent"] = {"span_id": parent and int(parent, 16)}
    return spans


def langfuse():
    return [
        {
            "id": f"step-{n}",
            "traceId": "order-7",
            "parentObservationId": "step-1" if n > 1 else None,
            "type": {"agent": "AGENT", "model": "GENERATION", "tool": "TOOL"}[kind],
            "name": name,
            "startTime": iso(n)[0],
            "endTime": iso(n)[1],
            "input": json.dumps(given),
            "output": json.dumps(returned),
            "level": "ERROR" if error else "DEFAULT",
            "statusMessage": error,
            "usageDetails": {"input": tokens[0], "output": tokens[1]} if tokens else {},
        }
        for n, kind, name, given, returned, tokens, error in WORK
    ]


def blob(rows):
    """Langfuse's export to blob storage: snake_case, and times without a zone."""
    return [
        {
            "".join(f"_{c.lower()}" if c.isupper() else c for c in key): (
                value[:19].replace("T", " ") + ".000000" if key.endswith("Time") else value or ""
            )
            for key, value in row.items()
        }
        for row in rows
    ]


LANGFUSE_TRACE = {"id": "order-7", "name": "orders", "timestamp": iso(1)[0], "bookmarked": False}


def run_id(number):
    return str(uuid.UUID(TRACE[:16] + span_id(number)))  # Time-ordered ids share their first half.


def langsmith():
    runs = []
    for n, kind, name, given, returned, tokens, error in WORK:
        if tokens:
            counts = {"input_tokens": tokens[0], "output_tokens": tokens[1]}
            returned = {"choices": [{"message": returned}], "usage_metadata": counts}
        runs.append(
            {
                "id": run_id(n),
                "trace_id": run_id(1),
                "parent_run_id": run_id(1) if n > 1 else None,
                "dotted_order": ".".join(f"20260528T000000Z{run_id(each)}" for each in sorted({1, n})),
                "name": name,
                "run_type": {"agent": "chain", "model": "llm", "tool": "tool"}[kind],
                "start_time": iso(n)[0],
                "end_time": iso(n)[1],
                "inputs": given,
                "outputs": returned if tokens else returned and {"output": returned},
                "error": error,
            }
        )
    return runs


def without(row, *keys):
    return {key: value for key, value in row.items() if key not in keys}


def halves():
    posts = [without(run, "end_time", "outputs", "error") for run in langsmith()]
    return posts, [without(run, "id", "run_type", "name", "start_time", "inputs") for run in langsmith()]


def tree():
    root, *children = [without(run, "trace_id", "dotted_order", "parent_run_id") for run in langsmith()]
    return root | {"child_runs": children}


def phoenix():
    rows = []
    for n, kind, name, given, returned, tokens, error in WORK:
        values = {"input.value": json.dumps(given)}
        if tokens:
            call = {"tool_call": {"id": "c1", "function": CALL["function"]}}
            reply = returned | ({"tool_calls": [call]} if "tool_calls" in returned else {})
            values |= {
                "llm.model_name": "gpt-4o",
                "llm.token_count.prompt": tokens[0],
                "llm.token_count.completion": tokens[1],
                "llm.output_messages": [{"message": reply}],
            }
        rows.append(
            {
                "name": name,
                "context": {"trace_id": TRACE, "span_id": span_id(n)},
                "span_kind": {"model": "LLM"}.get(kind, kind.upper()),
                "parent_id": span_id(1) if n > 1 else None,
                "start_time": iso(n)[0],
                "end_time": iso(n)[1],
                "status_code": "ERROR" if error else "OK",
                "status_message": error or "",
                "attributes": values,
            }
        )
    return rows


def nested(row):
    values = {}
    for key, value in row["attributes"].items():
        *path, last = key.split(".")
        at = values
        for part in path:
            at = at.setdefault(part, {})
        at[last] = value
    return row | {"attributes": values}


def frame(rows):
    flat = [
        without(row, "context", "attributes")
        | {f"{part}.{key}": value for part in ("context", "attributes") for key, value in row[part].items()}
        for row in rows
    ]
    names = dict.fromkeys(key for row in flat for key in row)
    return [{name: row.get(name) for name in names} for row in flat]


def mlflow(native=True):
    def spelled(number):
        return base64.b64encode(bytes.fromhex(span_id(number))).decode() if native else span_id(number)

    spans = []
    for n, kind, name, given, returned, tokens, error in WORK:
        values = {
            "mlflow.spanType": {"model": "CHAT_MODEL"}.get(kind, kind.upper()),
            "mlflow.spanInputs": given,
            "mlflow.spanOutputs": {"choices": [{"message": returned}]} if tokens else returned,
            "mlflow.chat.tokenUsage": tokens and {"input_tokens": tokens[0], "output_tokens": tokens[1]},
        }
        spans.append(
            {
                "span_id": spelled(n),
                "parent_span_id": spelled(1) if n > 1 else None,
                "name": name,
                "start_time_unix_nano": seconds(n)[0] * 10**9,
                "end_time_unix_nano": seconds(n)[1] * 10**9,
                "status": {"code": "STATUS_CODE_ERROR" if error else "STATUS_CODE_OK", "message": error},
                "attributes": {key: json.dumps(value) if native else value for key, value in values.items()},
            }
        )
    info = {"trace_id": f"tr-{TRACE}", "state": "OK"}
    return {"info": info, "data": {"spans": spans}} if native else info | {"spans": spans}


def searched():
    return [{"trace_id": f"tr-{TRACE}", "trace": json.dumps(mlflow()), "tags": "{}", "spans": "[...]"}]


def document(value):
    return json.dumps(value, indent=2).encode()


def as_text(rows, spell=json.dumps):
    return [{k: spell(v) if isinstance(v, dict | list) else v for k, v in row.items()} for row in rows]


def table(rows, spell=json.dumps, delimiter=","):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(as_text(rows, spell))
    return out.getvalue().encode()


def parquet(rows):
    out = io.BytesIO()
    times = pl.selectors.ends_with("_time").str.to_datetime(time_zone="UTC")
    pl.DataFrame(rows).with_columns(times).write_parquet(out)
    return out.getvalue()


def by_column(rows):
    return {name: {str(at): row[name] for at, row in enumerate(rows)} for name in rows[0]}


NOISE = 'starting {\n[INFO] ready\n{\n    "name": "a setting of the program"\n}\n'
JSON_FORMS = {
    "jaeger-api": lambda: {"data": [jaeger()], "errors": None},
    "jaeger-bare": jaeger,
    "console-array": lambda: [json.loads(text) for text in printed()],
    "span-dump": lambda: {"spans": dumped()},
    "langfuse-download": lambda: {"trace": LANGFUSE_TRACE, "observations": langfuse()},
    "langfuse-api-trace": lambda: LANGFUSE_TRACE | {"observations": langfuse()},
    "langfuse-api-page": lambda: {"data": langfuse(), "meta": {"page": 1}},
    "langfuse-blob": lambda: blob(langfuse()),
    "langsmith-batch": lambda: dict(zip(("post", "patch"), halves(), strict=True)),
    "langsmith-query": lambda: {"runs": langsmith(), "cursors": {}},
    "langsmith-tree": tree,
    "phoenix-api": lambda: {"data": phoenix(), "next_cursor": None},
    "phoenix-nested": lambda: [nested(row) for row in phoenix()],
    "phoenix-pandas": lambda: by_column(frame(phoenix())),
    "mlflow-native": mlflow,
    "mlflow-flat": lambda: mlflow(native=False),
    "mlflow-list": lambda: {"traces": [mlflow()]},
    "mlflow-search": searched,
}
FORMS = {name: lambda make=make: document(make()) for name, make in JSON_FORMS.items()} | {
    "console": lambda: "".join(printed()).encode(),
    "console-among-output": lambda: (NOISE + NOISE.join(printed()) + "done").encode(),
    "console-after-a-progress-bar": lambda: "working... ".join(["", *printed()]).encode(),
    "console-prefixed": lambda: "".join(f"app | {x}\n" for x in "".join(printed()).splitlines()).encode(),
    "console-powershell": lambda: (NOISE + "".join(printed())).replace("\n", "\r\n").encode("utf-16"),
    "console-padded": lambda: (NOISE + "".join(printed())).replace("\n", "  \r").encode(),
    "langfuse-lines": lambda: lines(*blob(langfuse())),
    "langfuse-csv": lambda: table(blob(langfuse())),
    "langfuse-spreadsheet": lambda: b"\xef\xbb\xbf" + table(langfuse(), delimiter=";"),
    "langfuse-titled": lambda: b"sep=;\r\nLast week\r\n\r\n" + table(langfuse(), delimiter=";"),
    "langsmith-patches-first": lambda: lines(*halves()[1], *halves()[0]),
    "langsmith-parquet": lambda: parquet(as_text(langsmith())),
    "phoenix-lines": lambda: lines(*frame(phoenix())),
    "phoenix-parquet": lambda: parquet(frame(phoenix())),
    "phoenix-parquet-gzip": lambda: gzip.compress(parquet(frame(phoenix()))),
    "phoenix-csv": lambda: table(frame(phoenix()), repr),
    "mlflow-csv": lambda: table(searched()),
}


def assert_is_the_run(result):
    (run,) = result.runs
    assert (run.agent, run.exit_reason, run.turns) == ("support", "completed", 2)
    assert (run.input_tokens, run.output_tokens) == (250, 30)
    assert (run.started_at, run.duration_ms, run.spans_missing) == ((START + 1) * 10**9, 8000, False)
    assert steps(result, "user", "text") == [ASK["content"]]
    assert steps(result, "model", "name", "text") == [("gpt-4o", None), ("gpt-4o", SAYS["content"])]
    assert steps(result, "tool", "name", "arguments", "error") == [("find_order", '{"id":7}', ERROR)]


@pytest.mark.parametrize("form", FORMS)
def test_every_export_gives_the_same_run(form):
    assert_is_the_run(derived(FORMS[form]()))


@pytest.mark.slow
@pytest.mark.parametrize("form", JSON_FORMS)
def test_mutated_exports_never_raise(form):
    chance, sound = random.Random(form), JSON_FORMS[form]()
    rejected = 0
    for _ in range(60):
        value = at = copy.deepcopy(sound)
        while True:
            key = chance.choice(list(at) if isinstance(at, dict) else range(len(at)))
            if not (at[key] and isinstance(at[key], dict | list) and chance.random() < 0.8):
                break
            at = at[key]
        at[key] = chance.choice([None, "", "x", -1, 1e300, True, [], [1], {}, {"a": []}])
        try:
            spans, problems = read(document(value))
        except Unrecognised:
            continue
        rejected += len(problems)
        for span in spans:
            assert (len(span.trace_id), len(span.span_id)) == (32, 16)
            assert {type(span.name), type(span.status_message), type(span.scope)} == {str}
    assert rejected < 60 * len(WORK)


def test_a_bad_row_costs_only_itself():
    rows = phoenix()
    rows[3]["context"]["span_id"] = ""
    spans, (problem,) = read(lines(*rows))
    assert len(spans) == 3
    assert problem.startswith("log:4:")
    assert "context.span_id" in problem


def test_a_printed_span_that_is_cut_off_is_reported():
    first, second, *rest = printed()
    spans, (problem,) = read("".join([first, second[:300] + "\n", *rest]).encode())
    assert len(spans) == 3
    assert problem == f"log:{first.count(chr(10)) + 1}: a printed span is cut off"


def test_a_date_that_a_spreadsheet_rewrote_is_refused():
    root, *rest = blob(langfuse())
    spans, (problem,) = read(table([root | {"start_time": "05/06/2026 10:00"}, *rest]))
    assert len(spans) == 3
    assert "start_time is not an ISO 8601 or Unix time" in problem


def test_cut_off_parquet_is_reported():
    assert read(parquet(frame(phoenix()))[:-20]) == (
        [],
        ["log: the Parquet data is cut off or damaged; export it again"],
    )


@pytest.mark.parametrize("order", [1, -1])
def test_langfuse_tables_in_separate_files_make_one_run(order):
    trace = LANGFUSE_TRACE | {"sessionId": "s1", "environment": "prod", "metadata": {"task_id": 7}}
    score = {"id": "1", "trace_id": "order-7", "source": "API", "data_type": "BOOLEAN", "value": 1}
    scores = [
        score | {"name": "success"},
        score | {"name": "toxicity", "data_type": "NUMERIC", "value": 0.25},
    ]
    files = [lines(*rows) for rows in ([trace], blob(langfuse()), scores)][::order]
    result = from_spans([span for data in files for span in read(data)[0]])
    assert_is_the_run(result)
    (run,) = result.runs
    assert (run.source_id, run.conversation_id, run.environment, run.task_id) == (
        "order-7",
        "s1",
        "prod",
        "7",
    )
    assert (run.success, run.score, json.loads(run.tags)["score.toxicity"]) == (True, None, "0.25")


@pytest.mark.parametrize(
    "details",
    [
        pytest.param(
            {"input": 40, "input_cached_tokens": 60, "output": 4, "output_reasoning": 6}, id="apart"
        ),
        pytest.param({"input": 100, "input_cache_read": 60, "output": 10, "total": 110}, id="included"),
    ],
)
def test_langfuse_cached_tokens_count_once(details):
    run = run_of(langfuse()[1] | {"usageDetails": details})
    assert (run.input_tokens, run.cache_read_tokens, run.output_tokens) == (100, 60, 10)


def test_a_langfuse_graph_that_hit_its_limit_says_so():
    root, *rest = langfuse()
    error = "GraphRecursionError: Recursion limit of 2 reached without hitting a stop condition."
    run = run_of(root | {"type": "SPAN", "level": "ERROR", "statusMessage": error}, *rest)
    assert (run.agent, run.exit_reason) == ("support", "max_turns")


def test_a_request_is_found_when_each_block_of_a_response_is_its_own_call():
    root, asks, tool, _ = langfuse()
    other = CALL | {"id": "c2", "function": {"name": "find_order", "arguments": '{"id": 8}'}}
    again = asks | {"id": "again", "startTime": iso(2)[0].replace("+", ".5+"), "input": None}
    result = derived(root, asks, again | {"output": WANTS | {"tool_calls": [other]}}, tool)
    assert steps(result, "tool", "arguments", "status") == [('{"id":7}', "failed"), ('{"id":8}', "requested")]


@pytest.mark.parametrize("order", [1, -1])
def test_langsmith_posts_and_patches_may_be_in_different_files(order):
    assert_is_the_run(from_spans([span for half in halves()[::order] for span in read(lines(*half))[0]]))


def test_a_langsmith_run_without_its_patch_is_incomplete():
    assert run_of(*halves()[0]).exit_reason == "incomplete"


def test_langchains_own_shapes_and_an_experiments_feedback_are_read():
    root, asks, tool, _ = langsmith()
    fields = {"content": "", "tool_calls": [{"id": "c1", "name": "find_order", "args": {"id": 7}}]}
    message = {"lc": 1, "id": ["AIMessage"], "kwargs": fields | {"usage_metadata": {"input_tokens": 9}}}
    answer = {"type": "tool", "tool_call_id": "c1", "content": "SQL Error: no such table"}
    generation = {"message": message, "generation_info": {"finish_reason": "tool_calls"}}
    result = derived(
        root | {"reference_example_id": "e1", "feedback_stats": {"correctness": {"n": 2, "avg": 0.5}}},
        asks | {"outputs": {"generations": [[generation]]}},
        tool | {"inputs": {"input": "{'id': 7}"}, "outputs": {"output": answer}, "error": None},
    )
    assert (result.runs[0].task_id, result.runs[0].score) == ("e1", 0.5)
    assert steps(result, "model", "input_tokens", "finish_reason") == [(9, "tool_calls")]
    assert steps(result, "tool", "result", "status") == [(answer["content"], "failed")]


def test_mlflow_functions_typed_llm_beside_real_calls_are_not_turns():
    trace = mlflow(native=False)
    helper = trace["spans"][1] | {"span_id": span_id(9), "attributes": {"mlflow.spanType": "LLM"}}
    assert run_of(trace | {"spans": [*trace["spans"], helper]}).turns == 2
    assert run_of(trace | {"spans": [trace["spans"][0], helper]}).turns == 1


def test_mlflow_feedback_session_and_state_describe_the_run():
    trace = mlflow()
    trace["data"]["spans"][0]["status"] = {}
    trace["info"] |= {
        "state": "ERROR",
        "tags": {"variant": "short"},
        "trace_metadata": {"mlflow.trace.session": "s1"},
        "assessments": [{"assessment_name": "correctness", "feedback": {"value": "no"}}],
    }
    run = run_of(trace)
    assert (run.trace_id, run.variant, run.conversation_id) == (TRACE, "short", "s1")
    assert (run.success, run.exit_reason) == (False, "error")


@pytest.mark.parametrize(
    ("score", "found"),
    [
        ({"name": "user-feedback", "dataType": "BOOLEAN", "value": 0}, (False, "feedback")),
        ({"name": "correctness", "dataType": "CATEGORICAL", "stringValue": "correct"}, (True, "evaluation")),
        ({"name": "user-feedback", "dataType": "NUMERIC", "value": 1}, (None, None)),
        ({"name": "hallucination", "dataType": "BOOLEAN", "value": 1}, (None, None)),
    ],
)
def test_langfuse_verdicts(score, found):
    run = run_of(LANGFUSE_TRACE | {"scores": [score], "observations": langfuse()})
    assert (run.success, run.outcome_source) == found


@pytest.mark.parametrize(
    ("stats", "success"),
    [
        ({"thumbs": {"n": 1, "avg": 0.0}}, False),
        ({"thumbs": {"n": 2, "avg": 0.5}}, None),
        ({"correctness": {"n": 2, "avg": None, "values": {"correct": 2}}}, True),
        ({"correctness": {"n": 2, "avg": None, "values": {"correct": 1, "incorrect": 1}}}, None),
    ],
)
def test_langsmith_verdicts(stats, success):
    root, *rest = langsmith()
    assert run_of(root | {"feedback_stats": stats}, *rest).success is success


def test_mlflow_user_feedback_and_expected_calls():
    trace = mlflow()
    calls = '[{"name": "refund", "arguments": {"id": 7}}]'
    trace["info"]["assessments"] = [
        {"assessment_name": "user_feedback", "feedback": {"value": False}},
        {"assessment_name": "safety", "feedback": {"value": "yes"}},
        {"assessment_name": "expected_tool_calls", "expectation": {"serialized_value": {"value": calls}}},
    ]
    run = run_of(trace)
    assert (run.success, run.outcome_source) == (False, "feedback")
    assert json.loads(run.expected) == [{"tool": "refund", "arguments": {"id": 7}}]


@pytest.mark.parametrize(
    ("fields", "success"),
    [
        ({"annotations": [{"name": "correctness", "result": {"label": "incorrect", "score": 0}}]}, False),
        ({"annotation_name": "thumbs", "result.label": None, "result.score": 1.0}, True),
        ({"eval.QA Correctness.label": "correct", "eval.QA Correctness.score": 1}, True),
        ({"eval.Hallucination.label": "yes", "eval.Hallucination.score": 1}, None),
    ],
)
def test_phoenix_annotations(fields, success):
    root, *rest = phoenix()
    assert run_of(root | fields, *rest).success is success
