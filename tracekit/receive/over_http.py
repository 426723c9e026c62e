"""OTLP/HTTP, on Starlette and uvicorn."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Generator
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from uvicorn.protocols.http.h11_impl import H11Protocol

from tracekit.receive import compression
from tracekit.receive.intake import Intake
from tracekit.receive.limits import GRACE_SECONDS, RETRY_AFTER_SECONDS
from tracekit.receive.lingering import Lingering
from tracekit.receive.replies import JSON, PROTOBUF, Refusal, Signal, too_large
from tracekit.receive.tls import Tls

_MEDIA_TYPES = {JSON: JSON, PROTOBUF: PROTOBUF, "application/protobuf": PROTOBUF}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": str(RETRY_AFTER_SECONDS)}}
_CLOSING_SECONDS = 1
_ROUTES = "POST to /v1/traces or /v1/logs"


def server(intake: Intake, tls: Tls | None) -> uvicorn.Server:
    config = uvicorn.Config(
        Lingering(application(intake), intake.limits.client_timeout),
        http=_Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=math.ceil(intake.limits.client_timeout),
        timeout_graceful_shutdown=GRACE_SECONDS,
        ssl_certfile=tls.cert_file if tls else None,
        ssl_keyfile=tls.key_file if tls else None,
    )
    return _Server(config)


def application(intake: Intake) -> Starlette:
    def refuse(request: Request, refusal: Refusal, headers: dict[str, str] | None = None) -> Response:
        intake.tally.refused(refusal)
        media_type = _media_type(request) or JSON
        headers = headers or _HEADERS.get(refusal.status)
        return Response(refusal.encoded(media_type), refusal.status, headers, media_type)

    async def export(signal: Signal, request: Request) -> Response:
        try:
            with intake.admitted(request.headers.get("authorization", "")) as hold:
                if (media_type := _media_type(request)) is None:
                    raise Refusal(415, f"Content-Type must be {PROTOBUF} or {JSON}")
                encoding = compression.encoding_of(request.headers.get("content-encoding", ""))
                if int(request.headers.get("content-length", 0)) > intake.limits.request_bytes:
                    raise too_large(intake.limits.request_bytes)
                body = await _body(request, hold, intake.limits.client_timeout)
                receipt = await intake.accept(signal, body, media_type, encoding)
        except Refusal as refusal:
            return refuse(request, refusal)
        return Response(receipt.encoded(media_type), media_type=media_type)

    async def health(request: Request) -> Response:
        state = {"status": "full" if intake.is_full() else "ok", "inbox_bytes": intake.inbox_bytes}
        return JSONResponse(state | dataclasses.asdict(intake.tally.received))

    async def no_route(request: Request, error: Any) -> Response:
        if request.url.path.endswith("/metrics"):
            return refuse(request, Refusal(404, "metrics are not stored; set OTEL_METRICS_EXPORTER=none"))
        return refuse(request, Refusal(error.status_code, f"no such route; {_ROUTES}"), error.headers)

    routes = [
        Route("/v1/traces", functools.partial(export, "traces"), methods=["POST"]),
        Route("/v1/logs", functools.partial(export, "logs"), methods=["POST"]),
        Route("/health", health),
    ]
    app = Starlette(routes=routes, exception_handlers={404: no_route, 405: no_route})
    app.router.redirect_slashes = False  # Some exporters take a redirect for success.
    return app


def _media_type(request: Request) -> str | None:
    return _MEDIA_TYPES.get(request.headers.get("content-type", "").partition(";")[0].strip().lower())


async def _body(request: Request, hold: Callable[[int], None], seconds: float) -> bytes:
    parts = []
    try:
        async with asyncio.timeout(seconds):
            async for part in request.stream():
                hold(len(part))
                parts.append(part)
    except TimeoutError:
        raise Refusal(408, f"the body did not arrive within {seconds:g} seconds") from None
    except ClientDisconnect:
        raise Refusal(400, "the sender hung up before the end of the body") from None
    return b"".join(parts)


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None]:
        """Leave signals to `serve`, which has more to do after uvicorn stops."""
        yield


class _Connection(H11Protocol):
    """Closes stalled connections. uvicorn alone waits forever for headers, or for the rest of a refused body."""

    _watch: asyncio.TimerHandle | None = None
    _is_stopping = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_watch()

    def on_response_complete(self) -> None:
        self._start_watch()
        super().on_response_complete()

    def shutdown(self) -> None:
        """Closing a TLS connection waits for the client's answer, which an idle exporter never gives."""
        self._is_stopping = True
        self._start_watch()
        super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._watch:
            self._watch.cancel()
        super().connection_lost(exc)

    def _start_watch(self) -> None:
        if self._watch:
            self._watch.cancel()
        seconds = _CLOSING_SECONDS if self._is_stopping else self.config.timeout_keep_alive
        self._watch = self.loop.call_later(seconds, self._close_if_stalled)

    def _close_if_stalled(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.abort()
