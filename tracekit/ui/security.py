"""Who may read and write: the Host header, the token, and requests that other sites make the browser send."""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

WRITE_HEADER = "x-tracekit"  # Another site cannot add a header without our consent, which we never give.
_COOKIE = "tracekit"
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, hosts: Collection[str], read_only: bool) -> None:
        self._app, self._token, self._read_only = app, token, read_only
        self._hosts = {"localhost", *(host.lower() for host in hosts)}
        # Browsers send a cookie to every port of a host, so it must not be the token, which also lets one send spans.
        self._pass = hashlib.sha256(f"explorer {token}".encode()).hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in (_HEADERS | {"cache-control": "no-store"}).items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        if not self._is_ours(host):
            return PlainTextResponse(
                "The explorer does not answer to this host name. Allow it with --allow-host.", 400
            )
        if self._token:
            if _same(request.query_params.get("token", ""), self._token) and request.method == "GET":
                rest = request.url.remove_query_params("token")
                response = RedirectResponse(
                    f"/{rest.path.lstrip('/' + chr(92))}?{rest.query}".removesuffix("?"), 303
                )
                is_tls = request.url.scheme == "https"
                response.set_cookie(_COOKIE, self._pass, secure=is_tls, httponly=True, samesite="lax")
                return response
            has_pass = _same(request.cookies.get(_COOKIE, ""), self._pass)
            if not (has_pass or _same(request.headers.get("authorization", ""), f"Bearer {self._token}")):
                return PlainTextResponse("Add ?token= and the value of TRACEKIT_TOKEN to the address.", 401)
        if request.method in ("GET", "HEAD"):
            return None
        if self._read_only:
            return PlainTextResponse("The explorer was started with --read-only.", 403)
        origin = request.headers.get("origin", f"http://{host}").lower()
        if origin.partition("://")[2] != host or WRITE_HEADER not in request.headers:
            return PlainTextResponse("Only the explorer's own pages may change the store.", 403)
        return None

    def _is_ours(self, host: str) -> bool:
        """A name could be another site's, pointed at this machine. An address cannot."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        try:
            return ipaddress.ip_address(name).is_loopback or self._token is not None
        except ValueError:
            return name in self._hosts


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
