"""OTLP/gRPC. Needs the `grpc` extra."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator
from typing import Any

import grpc

from tracekit.core.errors import TracekitError
from tracekit.receive import access
from tracekit.receive.intake import BUSY, Intake
from tracekit.receive.limits import GRPC_READERS
from tracekit.receive.replies import PROTOBUF, Refusal, Signal, too_large
from tracekit.receive.tls import Tls

_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}
_STATUS_CODES = {code.value[0]: code for code in grpc.StatusCode}
_QUEUE_SECONDS = 2
_DEADLINE_SLACK_SECONDS = 0.1


def server(intake: Intake, host: str, port: int, tls: Tls | None) -> tuple[grpc.aio.Server, int]:
    """A server that is bound but not started, and its port."""
    access.listen(host, port, "--grpc-port").close()  # gRPC does not say why it cannot bind.
    options = {
        "grpc.so_reuseport": 0,  # Or two receivers would share a port, and each get some of the spans.
        "grpc.max_receive_message_length": intake.limits.request_bytes,
        "grpc.server_handshake_timeout_ms": max(int(intake.limits.client_timeout * 1000), 1),
    }
    service = _Service(intake)
    # On the wire a unary call is a stream of one. As a stream, it can be refused before its message is read.
    handlers = [
        grpc.method_handlers_generic_handler(
            name, {"Export": grpc.stream_unary_rpc_method_handler(functools.partial(service.export, signal))}
        )
        for signal, name in _SERVICES.items()
    ]
    made = grpc.aio.server(handlers=handlers, options=list(options.items()))
    address = access.address(host, port)
    try:
        if tls:
            return made, made.add_secure_port(address, grpc.ssl_server_credentials([(tls.key, tls.cert)]))
        return made, made.add_insecure_port(address)
    except RuntimeError:
        hint = (
            "gRPC takes fewer kinds of key than HTTP; use RSA or P-256."
            if tls
            else "choose another --grpc-port."
        )
        raise TracekitError(f"cannot listen on {address}.", hint) from None


class _Service:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        # A message's size is known only once it has been read, so few are read at a time.
        self._readers = asyncio.Semaphore(GRPC_READERS)

    async def export(self, signal: Signal, messages: AsyncIterator[bytes], context: Any) -> bytes:
        authorization = dict(context.invocation_metadata() or ()).get("authorization", "")
        try:
            with self._intake.admitted(authorization) as hold:
                body = await self._read(messages, context)
                hold(len(body))
                return (await self._intake.accept(signal, body, PROTOBUF)).encoded(PROTOBUF)
        except Refusal as refusal:
            self._intake.tally.refused(refusal)
            await context.abort(_STATUS_CODES[refusal.code], refusal.message)
            raise

    async def _read(self, messages: AsyncIterator[bytes], context: Any) -> bytes:
        limits = self._intake.limits
        try:
            async with asyncio.timeout(_QUEUE_SECONDS):
                await self._readers.acquire()
        except TimeoutError:
            raise Refusal(503, BUSY) from None
        try:
            async with asyncio.timeout(limits.client_timeout):
                return await anext(messages)
        except TimeoutError:
            raise Refusal(
                408, f"the message did not arrive within {limits.client_timeout:g} seconds"
            ) from None
        except StopAsyncIteration:
            # gRPC has ended the call by itself, and does not say why.
            if (left := context.time_remaining()) is not None and left < _DEADLINE_SLACK_SECONDS:
                raise Refusal(408, "the message did not arrive before the sender's deadline") from None
            raise too_large(limits.request_bytes, ", unless its sender hung up") from None
        finally:
            self._readers.release()
