"""Let a sender finish sending a refused request, so that it can read the refusal.

Closing a socket with unread data resets the connection, and most clients send the whole body before they
read. On a connection that stays open, uvicorn discards the rest by itself.
"""

from __future__ import annotations

import asyncio
import contextlib

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Lingering:
    """Sends the reply at once, then discards the rest of the body for up to `seconds` before closing."""

    def __init__(self, app: ASGIApp, seconds: float) -> None:
        self._app, self._seconds = app, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _closes(scope):
            await self._app(scope, receive, send)
            return
        has_more = True

        async def receive_part() -> Message:
            nonlocal has_more
            message = await receive()
            has_more = message.get("more_body", False)
            return message

        async def send_and_linger(message: Message) -> None:
            if has_more and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._seconds):
                        while has_more:
                            await receive_part()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, receive_part, send_and_linger)


def _closes(scope: Scope) -> bool:
    """Whether the connection ends with this request."""
    asked = ",".join(Headers(scope=scope).getlist("connection"))
    return scope["http_version"] == "1.0" or "close" in asked.lower()
