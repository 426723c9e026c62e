"""The Collector's file exporter, Tempo, and log records that carry the messages of spans."""

import base64
import copy
import json
from pathlib import Path

import pytest
from builders import Trace, any_value, otlp
from derive.support import derived, lines, read, steps
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import tracekit
from tracekit.core.zstd import zstd
from tracekit.read.formats import otlp as otlp_format

CLAIM = "I have sent the email to Ann."


@pytest.fixture
def trace():
    trace = Trace()
    trace.turn(trace.agent(), attributes={"gen_ai.tool.definitions": [{"name": "send_email"}]})
    return trace


def as_json(request):
    return json.dumps(request).encode()


def as_protobuf(request):
    def with_base64(value):
        if isinstance(value, list):
            return [with_base64(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: base64.b64encode(bytes.fromhex(item)).decode() if key.endswith("Id") else with_base64(item)
            for key, item in value.items()
        }

    kind = ExportLogsServiceRequest if "resourceLogs" in request else ExportTraceServiceRequest
    return ParseDict(with_base64(request), kind()).SerializeToString()


def framed(bodies):
    return b"".join(len(body).to_bytes(4, "big") + body for body in bodies)


def logs(trace):
    ids = {key: trace.spans[1][key] for key in ("traceId", "spanId")}

    def record(name, body):
        pairs = [{"key": key, "value": any_value(value)} for key, value in body.items()]
        event = [{"key": "event.name", "value": {"stringValue": name}}]
        return ids | {"attributes": event, "body": {"kvlistValue": {"values": pairs}}}

    records = [
        record("gen_ai.user.message", {"content": "Please email Ann."}),
        ids | {"body": {"stringValue": "an ordinary log line"}},
        record("gen_ai.choice", {"finish_reason": "stop", "message": json.dumps({"content": CLAIM})}),
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


@pytest.mark.parametrize("encode", [as_json, as_protobuf])
@pytest.mark.parametrize("pack", [bytes, zstd.compress])
def test_messages_of_traces_and_logs_share_a_file(trace, encode, pack):
    requests = [otlp(trace.spans[1:]), logs(trace), otlp(trace.spans[:1])]
    result = derived(framed(pack(encode(each)) for each in requests))
    assert steps(result, "model", "agent", "text") == [("support", CLAIM)]


def test_a_damaged_compressed_message_costs_only_itself(trace):
    first, second = (zstd.compress(as_protobuf(otlp([span]))) for span in trace.spans)
    spans, (problem,) = read(framed([first[:-5], second]))
    assert len(spans) == 1
    assert "at byte 0: the compressed message is cut off" in problem


def test_the_size_limit_holds_after_decompression(monkeypatch):
    monkeypatch.setattr(otlp_format, "MAX_RECORD_BYTES", 1000)
    _, (problem,) = read(framed([zstd.compress(bytes(5000))]))
    assert "larger than the limit" in problem


@pytest.mark.parametrize(
    "wrap",
    [
        pytest.param(lambda groups: {"batches": groups}, id="tempo"),
        pytest.param(lambda groups: {"trace": {"resourceSpans": groups}, "metrics": {}}, id="tempo-v2"),
        pytest.param(lambda groups: {"result": {"resourceSpans": groups}}, id="jaeger-v3"),
    ],
)
def test_query_apis_give_the_same_run(trace, wrap):
    groups = copy.deepcopy(otlp(trace.spans)["resourceSpans"])
    assert derived(wrap(groups)).runs == derived(lines(trace)).runs


@pytest.mark.slow
@pytest.mark.parametrize(("encode", "order"), [(as_json, 1), (as_protobuf, -1)])
def test_a_claim_in_log_records_is_caught_whichever_file_comes_first(trace, encode, order):
    store, found = tracekit.open("runs.duckdb"), []
    for number, request in enumerate([otlp(trace.spans), logs(trace)][::order]):
        path = Path(f"file{number}")
        path.write_bytes(encode(request))
        assert store.ingest(path).problems == []
        found.append(store.runs().height and "phantom-action" in store.diagnose().findings["check"])
    assert found == [False, True]
