"""tracekit serve"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from tracekit.cli import options, output
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import age, plural
from tracekit.receive.limits import CLIENT_TIMEOUT_SECONDS, MAX_REQUEST_MB

if TYPE_CHECKING:
    from tracekit.receive.server import Listening

_GRPC_PORT = 4317


def command(
    host: Annotated[
        str,
        typer.Option(
            "--host",
            metavar="ADDRESS",
            help="The address to listen on. A non-loopback address needs TRACEKIT_TOKEN.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", metavar="N", help="The OTLP/HTTP port; 0 picks a free one.")
    ] = 4318,
    grpc: Annotated[
        bool, typer.Option("--grpc", help=f"Also receive OTLP/gRPC, on port {_GRPC_PORT}.")
    ] = False,
    grpc_port: Annotated[
        int | None, typer.Option("--grpc-port", metavar="N", help="Also receive OTLP/gRPC, on this port.")
    ] = None,
    allow_unauthenticated: Annotated[
        bool, typer.Option("--allow-unauthenticated", help="Listen beyond this machine without a token.")
    ] = False,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    no_drain: Annotated[
        bool,
        typer.Option(
            "--no-drain", help="Leave spans in the inbox folder; the next command moves them into the store."
        ),
    ] = False,
    max_request_mb: Annotated[
        int,
        typer.Option(
            "--max-request-mb", metavar="N", help="The largest request in MB, before and after decompression."
        ),
    ] = MAX_REQUEST_MB,
    client_timeout: Annotated[
        float, typer.Option("--client-timeout", metavar="SECONDS", help="How long to wait for a slow sender.")
    ] = CLIENT_TIMEOUT_SECONDS,
    alert_every: Annotated[
        str | None,
        typer.Option(
            "--alert-every", metavar="TIME", help="Also run `tracekit alert` this often, such as 15m or 1h."
        ),
    ] = None,
    group_by: options.GroupBy = None,
    db: options.Db = None,
    config: options.Config = None,
) -> None:
    """Receive OTLP traces and logs from agents in any language, until SIGTERM or Ctrl-C."""
    from tracekit.receive.server import serve

    received = serve(
        db,
        host=host,
        port=port,
        grpc_port=_GRPC_PORT if grpc and grpc_port is None else grpc_port,
        allow_unauthenticated=allow_unauthenticated,
        max_request_mb=max_request_mb,
        client_timeout=client_timeout,
        alert_every=None if alert_every is None else _alert_seconds(alert_every, config),
        ready=_announce,
        config_file=config,
        group_by=group_by,
        tls_cert=tls_cert,
        tls_key=tls_key,
        drain=False if no_drain else None,
    )
    output.say(
        f"Received {plural(received.spans, 'span')} and {plural(received.log_records, 'log record')}; "
        f"rejected {received.rejected:,}, and refused {plural(received.refused, 'request')}."
    )


def _alert_seconds(every: str, config_file: str | None) -> float:
    """A wrong destination or a missing extra is an error now, and not a warning at every look."""
    from tracekit.alerts import delivery
    from tracekit.core import config_loading

    if not (interval := age(every)):
        raise TracekitError(f"--alert-every {every} is not a length of time.", "write it as in 15m or 1h.")
    delivery.destinations(config_loading.load(config_file).alert_to)
    return interval.total_seconds()


def _announce(listening: Listening) -> None:
    output.say(f"OTLP/HTTP on {listening.http}")
    if listening.grpc:
        output.say(f"OTLP/gRPC on {listening.grpc}")
    output.say(f"Receiving for {listening.db}. Ctrl-C stops.")
