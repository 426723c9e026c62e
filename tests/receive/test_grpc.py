import threading

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from receive.support import Receiver, a_run, as_protobuf, eventually

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def export(receiver, body, **options):
    """The status code and the reply."""
    with grpc.insecure_channel(receiver.grpc_address) as channel:
        try:
            return grpc.StatusCode.OK, channel.unary_unary(EXPORT)(body, timeout=60, **options)
        except grpc.RpcError as error:
            return error.code(), error.details()


def test_success_and_partial_success(receiver):
    assert export(receiver, b"") == (grpc.StatusCode.OK, b"")
    trace = a_run()
    trace.spans[1]["spanId"] = "abcd"
    reply = ExportTraceServiceResponse.FromString(export(receiver, as_protobuf(trace))[1])
    assert reply.partial_success.rejected_spans == 1
    assert sum(span["trace_id"] == trace.id for span in receiver.waiting()) == 3


def test_bad_data_is_an_invalid_argument(receiver):
    assert export(receiver, b"\xff\xff")[0] == grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_the_size_limit_holds_after_decompression_too(receiver, compression):
    code, _ = export(receiver, as_protobuf(a_run("x" * 2**21)), compression=compression)
    assert code == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "larger than 1 MB" in eventually(lambda: receiver.errors.partition("with 413")[2])


@pytest.mark.slow
def test_a_wrong_token_a_stalled_call_and_a_full_inbox(tmp_path):
    options = ("--no-drain", "--grpc-port", "0", "--client-timeout", "2")
    token = [("authorization", "Bearer sesame")]
    with Receiver(tmp_path, *options, TRACEKIT_TOKEN="sesame", TRACEKIT_INBOX_MAX_MB="1") as receiver:
        assert export(receiver, as_protobuf(a_run()))[0] == grpc.StatusCode.UNAUTHENTICATED
        assert receiver.waiting() == []

        over = threading.Event()
        with grpc.insecure_channel(receiver.grpc_address) as channel, pytest.raises(grpc.RpcError) as stalled:
            channel.stream_unary(EXPORT)(iter(over.wait, True), metadata=token, timeout=60)
        over.set()
        assert "did not arrive" in stalled.value.details()

        # Larger than gRPC's own default limit.
        assert export(receiver, as_protobuf(a_run("x" * 5 * 2**20)), metadata=token)[0] == grpc.StatusCode.OK
        assert export(receiver, as_protobuf(a_run()), metadata=token)[0] == grpc.StatusCode.UNAVAILABLE
