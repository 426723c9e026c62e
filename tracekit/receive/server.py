"""Run the receiver until it is told to stop."""

from __future__ import annotations

import asyncio
import contextlib
import importlib.util
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracekit.core import config_loading
from tracekit.core.errors import TracekitError
from tracekit.receive import access, over_http, tls
from tracekit.receive.alerting import AlertSchedule
from tracekit.receive.intake import Intake
from tracekit.receive.limits import CLIENT_TIMEOUT_SECONDS, GRACE_SECONDS, MAX_REQUEST_MB, Limits
from tracekit.receive.tally import Received
from tracekit.store.drain.supervisor import DrainSupervisor

_TICK_SECONDS = 0.1


@dataclass(frozen=True)
class Listening:
    """Where a receiver listens, as values for OTEL_EXPORTER_OTLP_ENDPOINT, and the store it fills."""

    http: str
    grpc: str | None
    db: Path


def serve(
    db: str | os.PathLike[str] | None = None,
    *,
    host: str = access.LOOPBACK,
    port: int = 4318,
    grpc_port: int | None = None,
    allow_unauthenticated: bool = False,
    max_request_mb: int = MAX_REQUEST_MB,
    client_timeout: float = CLIENT_TIMEOUT_SECONDS,
    alert_every: float | None = None,
    ready: Callable[[Listening], object] | None = None,
    stop: threading.Event | None = None,
    config_file: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Received:
    """Receive OTLP traces and logs into a store, and return counts of what was received.

    Runs until `stop` is set or, in the main thread, until SIGTERM or Ctrl-C.

    Args:
        db: The store; by default the `db` setting.
        host: The address to listen on. Any but a loopback address needs the `token` setting.
        port: The port for OTLP/HTTP; 0 picks a free one.
        grpc_port: Also receive OTLP/gRPC on this port. Needs the grpc extra.
        allow_unauthenticated: Listen on a non-loopback address without a token.
        max_request_mb: The largest request, before and after decompression.
        client_timeout: Seconds to wait for a slow sender.
        alert_every: Look for alerts this often, in seconds, and send them to the `alert_to` setting.
        ready: Called with the listening addresses once requests are accepted.
        stop: Set this event to stop the receiver.
        config_file: The settings file; by default tracekit.toml.
        **settings: Overrides for settings, such as `drain=False`, or `tls_cert` and `tls_key` to speak TLS.

    Example:
        tracekit.serve("agents.duckdb", port=0, ready=lambda listening: print(listening.http))
    """
    loaded = config_loading.load(config_file, db=db, **settings)
    host = access.permitted_host(host, access.usable_token(loaded.token), allow_unauthenticated)
    limits, certificate = Limits(max_request_mb, client_timeout), tls.load(loaded)
    if grpc_port is not None and importlib.util.find_spec("grpc") is None:
        raise TracekitError("OTLP/gRPC needs the grpc extra.", "pip install 'tracekit-agents[grpc]'")
    with contextlib.ExitStack() as stack:
        signals = stack.enter_context(_caught_signals())
        listener = stack.enter_context(access.listen(host, port, "--port"))
        intake = stack.enter_context(contextlib.closing(Intake(loaded, limits)))
        _check_inbox(intake)
        supervisor = None
        if loaded.drain:
            supervisor = DrainSupervisor(loaded, intake.inbox.db)
            stack.callback(supervisor.finish, lambda: len(signals) > 1)
            supervisor.wait_until_ready()
        alerts = None
        if alert_every is not None:
            alerts = AlertSchedule(loaded, intake.inbox.db, alert_every)
            stack.callback(alerts.stop)

        def keep_running() -> bool:
            intake.tally.report()
            if supervisor:
                supervisor.restart_if_dead()
            if alerts:
                alerts.look_if_due()
            return not signals and not (stop and stop.is_set())

        asyncio.run(_receive(intake, listener, grpc_port, certificate, ready, keep_running))
    return intake.tally.received


def _check_inbox(intake: Intake) -> None:
    hint = "name a store in a folder that you may write with --db."
    try:
        intake.inbox.create()
    except OSError as error:
        raise TracekitError(f"{intake.inbox.folder}: {error.strerror}.", hint) from None
    if not os.access(intake.inbox.folder, os.W_OK):
        raise TracekitError(f"{intake.inbox.folder} cannot be written.", hint)


async def _receive(
    intake: Intake,
    listener: socket.socket,
    grpc_port: int | None,
    certificate: tls.Tls | None,
    ready: Callable[[Listening], object] | None,
    keep_running: Callable[[], bool],
) -> None:
    host, port = listener.getsockname()[:2]  # gRPC gets the very address that HTTP got.
    scheme = tls.scheme(certificate)
    grpc_server = grpc_url = None
    if grpc_port is not None:
        from tracekit.receive import over_grpc

        grpc_server, grpc_port = over_grpc.server(intake, host, grpc_port, certificate)
        grpc_url = f"{scheme}://{access.address(host, grpc_port)}"
        await grpc_server.start()
    http_server = over_http.server(intake, certificate)
    serving = asyncio.create_task(http_server.serve([listener]))
    try:
        while not http_server.started and not serving.done():
            await asyncio.sleep(0.005)
        if ready and http_server.started:
            ready(Listening(f"{scheme}://{access.address(host, port)}", grpc_url, intake.inbox.db))
        while keep_running() and not serving.done():
            await asyncio.sleep(_TICK_SECONDS)
    finally:
        http_server.should_exit = True
        if grpc_server:
            await grpc_server.stop(GRACE_SECONDS)
        await serving


@contextlib.contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """A list that collects SIGINT and SIGTERM. Outside the main thread it stays empty."""
    caught: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
