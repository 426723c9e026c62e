import gzip
import json
import random
import select
import socket
import tracemalloc
import zlib

import pytest
from builders import otlp
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from receive.support import JSON, PROTOBUF, Receiver, a_run, as_json, as_protobuf, eventually

from tracekit.core.zstd import zstd
from tracekit.receive import compression
from tracekit.receive.replies import Refusal

MB = 2**20
PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}


def kept(receiver, trace):
    return [span["source"] for span in receiver.waiting() if span["trace_id"] == trace.id]


@pytest.mark.parametrize(
    ("headers", "encode", "reply"), [(JSON, as_json, b"{}"), (PROTOBUF, as_protobuf, b"")]
)
@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("identity", bytes),
        *PACKERS.items(),
        pytest.param("deflate", lambda body: zlib.compress(body, wbits=-15), id="bare-deflate"),
        pytest.param("GZIP", lambda body: gzip.compress(body[:99]) + gzip.compress(body[99:]), id="members"),
        pytest.param("zstd", lambda body: b"".join(map(zstd.compress, (body[:9], body[9:]))), id="frames"),
    ],
)
def test_a_batch_is_on_disk_when_it_is_acknowledged(receiver, headers, encode, reply, encoding, pack):
    trace = a_run()
    response = receiver.request(pack(encode(trace)), headers | {"Content-Encoding": encoding})
    assert (response.status, response.body) == (200, reply)
    assert response.headers["Content-Type"] == headers["Content-Type"]
    assert kept(receiver, trace) == ["receiver"] * 4


@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs"])
@pytest.mark.parametrize(
    ("body", "headers"), [(b"", PROTOBUF), (b"{}", JSON), (b'{"resourceSpans":[]}', JSON)]
)
def test_an_empty_request_succeeds(receiver, path, body, headers):
    assert receiver.request(body, headers, path).status == 200


def test_a_bad_span_costs_only_itself_and_is_logged(receiver):
    trace = a_run()
    trace.spans[1]["spanId"] = "abcd"
    partial = json.loads(receiver.request(as_json(trace)).body)["partialSuccess"]
    assert partial == {"rejectedSpans": "1", "errorMessage": "spanId has 4 hex digits; OTLP needs 16"}
    reply = ExportTraceServiceResponse.FromString(receiver.request(as_protobuf(trace), PROTOBUF).body)
    assert reply.partial_success.rejected_spans == 1
    assert len(kept(receiver, trace)) == 6
    assert "rejected 1 span so far: spanId has 4" in receiver.errors


def test_a_bad_log_record_is_reported_in_the_reply_for_logs(receiver):
    request = ExportLogsServiceRequest()
    records = request.resource_logs.add().scope_logs.add().log_records
    records.add(trace_id=b"short", span_id=b"12345678", event_name="gen_ai.choice")
    reply = receiver.request(request.SerializeToString(), PROTOBUF, "/v1/logs")
    assert ExportLogsServiceResponse.FromString(reply.body).partial_success.rejected_log_records == 1


@pytest.mark.parametrize("headers", [JSON, PROTOBUF])
@pytest.mark.parametrize(
    ("status", "code", "words", "sent"),
    [
        (400, 3, "not ", {"body": b"\xff\xff not otlp"}),
        (400, 3, "not valid gzip", {"body": b"plain", "encoding": "gzip"}),
        (400, 3, "cut off", {"body": zstd.compress(b"{}" * 99)[:-3], "encoding": "zstd"}),
        (400, 3, "cut off", {"body": gzip.compress(b"{}")[:-3], "encoding": "gzip"}),
        (404, 12, "/v1/traces", {"path": "/"}),
        (404, 12, "/v1/traces", {"path": "/v1/traces/"}),
        (404, 12, "OTEL_METRICS_EXPORTER", {"path": "/v1/metrics"}),
        (405, 12, "POST", {"method": "GET"}),
        (413, 8, "1 MB;", {"body": bytes(MB + 1)}),
        (413, 8, "after decompression", {"body": gzip.compress(bytes(MB + 1)), "encoding": "gzip"}),
        (415, 3, "Content-Encoding", {"encoding": "br"}),
    ],
)
def test_errors_are_a_status_in_the_type_of_the_request(receiver, headers, status, code, words, sent):
    sent = dict(sent)
    response = receiver.request(headers=headers | {"Content-Encoding": sent.pop("encoding", "")}, **sent)
    error = Status(**json.loads(response.body)) if headers is JSON else Status.FromString(response.body)
    assert (response.status, error.code) == (status, code)
    assert words in error.message
    assert f"with {status} so far" in receiver.errors


def test_another_content_type_is_refused(receiver):
    assert receiver.request(b"{}", {"Content-Type": "text/plain"}).status == 415
    assert receiver.request(b"{}", {"Content-Type": "Application/JSON; charset=utf-8"}).status == 200


def test_a_chunked_body_has_the_same_limit(receiver):
    assert receiver.request(iter([b"{}", b" " * (MB - 2)])).status == 200
    assert receiver.request(iter([b"{}", b" " * (MB - 1)])).status == 413


@pytest.mark.parametrize("connection", ["close", "keep-alive"])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_sender_that_reads_only_after_sending_gets_its_413(receiver, connection, is_chunked):
    body = iter([bytes(MB)] * 40) if is_chunked else bytes(40 * MB)
    response = receiver.request(body, JSON | {"Connection": connection})
    assert (response.status, b"1 MB" in response.body) == (413, True)


@pytest.mark.slow
@pytest.mark.parametrize("connection", [b"close", b"keep-alive"])
def test_a_refused_body_is_not_read_for_ever(tmp_path, connection):
    head = b"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nConnection: %s\r\n"
    with (
        Receiver(tmp_path, "--no-drain", "--client-timeout", "0.5") as receiver,
        socket.create_connection(("127.0.0.1", receiver.port), timeout=60) as sender,
    ):
        sender.sendall(head % connection + b"Content-Length: %d\r\n\r\n" % 2**50)
        assert sender.recv(12) == b"HTTP/1.1 413"
        with pytest.raises(ConnectionError):
            eventually(lambda: sender.sendall(bytes(1000)))


def test_a_large_resource_cannot_be_multiplied_onto_the_disk(receiver):
    trace = a_run()
    request = otlp(trace.spans * 10)
    large = {"key": "large", "value": {"stringValue": "x" * (MB // 2)}}
    request["resourceSpans"][0]["resource"] = {"attributes": [large]}
    assert receiver.request(json.dumps(request)).status == 413
    assert kept(receiver, trace) == list(receiver.inbox.glob("*.partial")) == []


@pytest.mark.slow
@pytest.mark.parametrize("encoding", PACKERS)
def test_a_bomb_is_refused_without_being_unpacked(encoding):
    bomb = PACKERS[encoding](bytes(100 * MB))
    tracemalloc.start()
    try:
        with pytest.raises(Refusal, match="after decompression"):
            compression.decompressed(bomb, encoding, MB)
        assert tracemalloc.get_traced_memory()[1] < 50 * MB
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize(("headers", "encode"), [(JSON, as_json), (PROTOBUF, as_protobuf)])
def test_damaged_requests_never_cause_a_server_error(receiver, headers, encode):
    chance, statuses = random.Random(4), set()
    for _ in range(60):
        body = bytearray(encode(a_run()))
        body[chance.randrange(len(body))] = chance.randrange(256)
        statuses.add(receiver.request(bytes(body), headers).status)
    statuses.add(receiver.request(b'{"resourceSpans":' + b"[" * 100_000, headers).status)
    assert statuses == {200, 400}


def test_too_many_bytes_in_flight_give_503_until_they_are_gone(receiver):
    stalled = [receiver.begin(MB, b" " * (MB - 1)) for _ in range(5)]
    refused = select.select(stalled, [], [], 60)[0][0].recv(1000)
    assert refused.startswith(b"HTTP/1.1 503")
    assert b"retry-after: 1" in refused
    for connection in stalled:
        connection.close()
    eventually(lambda: receiver.request(b"{}".ljust(MB)).status == 200)


@pytest.mark.slow
def test_a_full_or_unwritable_inbox_gives_503_and_recovers(tmp_path):
    with Receiver(tmp_path, "--no-drain", TRACEKIT_INBOX_MAX_MB="1") as receiver:
        receiver.inbox.rename("aside")
        receiver.inbox.touch()
        assert receiver.request(as_json(a_run())).status == 503
        receiver.inbox.unlink()
        assert receiver.request(as_json(a_run("x" * MB))).status == 200
        response = receiver.request(as_json(a_run()))
        assert (response.status, response.headers["Retry-After"]) == (503, "1")
        assert receiver.health().items() >= {"status": "full", "spans": 4, "refused": 2}.items()
        for path in receiver.inbox.glob("*.spans"):
            path.unlink()
        eventually(lambda: receiver.health()["status"] == "ok")
        assert receiver.request(as_json(a_run())).status == 200
    assert "refused 2 requests with 503 so far: the inbox has reached 1 MB" in receiver.errors
    assert not receiver.db.exists()


@pytest.mark.slow
def test_a_client_that_stalls_is_let_go(tmp_path):
    with (
        Receiver(tmp_path, "--no-drain", "--client-timeout", "0.5") as receiver,
        receiver.begin(100, b"{") as in_body,
        socket.create_connection(("127.0.0.1", receiver.port), timeout=60) as in_headers,
    ):
        in_headers.sendall(b"POST /v1/tra")
        assert in_body.recv(12) == b"HTTP/1.1 408"
        assert in_headers.recv(1) == b""
