"""Serve the explorer until Ctrl-C or SIGTERM."""

from __future__ import annotations

import contextlib
import signal
import socket
from collections.abc import Callable, Collection

import uvicorn

from tracekit.core.errors import TracekitError
from tracekit.receive import access, tls
from tracekit.ui import app
from tracekit.ui.explorer import Explorer

PORT = 4320
_PORTS_TRIED = 10


def listen(host: str, port: int | None, token: str | None) -> socket.socket:
    """Without a port, the first free one from the usual port on, so that two stores can be open at once."""
    try:
        host = access.permitted_host(host, token, allow_unauthenticated=False)
    except TracekitError:
        raise TracekitError(
            f"listening on {host!r} would let other machines read every run, and no token is set.",
            "set TRACEKIT_TOKEN to a secret, or leave out --host.",
        ) from None
    for each in range(PORT, PORT + _PORTS_TRIED) if port is None else ():
        with contextlib.suppress(TracekitError):
            return access.listen(host, each, "--port")
    return access.listen(host, port or 0, "--port")


def serve(
    explorer: Explorer,
    listener: socket.socket,
    token: str | None,
    hosts: Collection[str],
    ready: Callable[[str], None],
    certificate: tls.Tls | None = None,
) -> None:
    """`ready` is given the address. The socket already listens, so a browser's request waits its turn."""
    host, port = listener.getsockname()[:2]
    shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    config = uvicorn.Config(
        app.create(explorer, token, hosts),
        log_level="error",
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=2,
        ssl_certfile=certificate.cert_file if certificate else None,
        ssl_keyfile=certificate.key_file if certificate else None,
    )
    # Uvicorn raises the signal again once it has stopped. As an exception, it lets a temporary store be deleted.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.closing(explorer.analyst), contextlib.suppress(KeyboardInterrupt):
        with contextlib.suppress(TracekitError):  # The pages say what is wrong with the store.
            explorer.analyst.get()
        ready(f"{tls.scheme(certificate)}://{access.address(shown, port)}/")
        uvicorn.Server(config).run([listener])
