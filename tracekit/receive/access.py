"""Who may send: the address that is listened on, and the bearer token."""

from __future__ import annotations

import errno
import hmac
import ipaddress
import socket

from tracekit.core.errors import TracekitError
from tracekit.receive.replies import Refusal

LOOPBACK = "127.0.0.1"


def permitted_host(host: str, token: str | None, allow_unauthenticated: bool) -> str:
    """The host to bind. No name is looked up: only `localhost` and loopback addresses count as local."""
    host = host.strip().removeprefix("[").removesuffix("]")
    if not host:
        raise TracekitError("--host is empty.", f"name an address, such as {LOOPBACK}.")
    if host.lower() == "localhost":
        return LOOPBACK
    if token or allow_unauthenticated or _is_loopback(host):
        return host
    raise TracekitError(
        f"listening on {host} would let other machines write to the store, and no token is set.",
        "set TRACEKIT_TOKEN to a secret, or pass --allow-unauthenticated if the network is trusted.",
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def usable_token(token: str | None) -> str | None:
    """The token without surrounding whitespace, since secrets read from files often end in a newline."""
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise TracekitError("the token has characters that a header cannot carry.", "use printable ASCII.")
    return token or None


def authorize(header: str, token: str | None) -> None:
    if token is None:
        return
    scheme, _, given = header.strip().partition(" ")
    matches = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
    if not matches or scheme.lower() != "bearer":
        raise Refusal(401, "the token is missing or wrong; send the header `Authorization: Bearer TOKEN`")


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int, flag: str) -> socket.socket:
    """`flag` is the option that chose the port."""
    if not 0 <= port <= 65535:
        raise TracekitError(f"{flag} is {port}.", "choose from 1 to 65535, or 0 for any free port.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, UnicodeError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            hint = f"stop the program that has it, such as a Collector, or choose another {flag}; 0 takes a free one."
            raise TracekitError(f"{address(host, port)} is already in use.", hint) from None
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        hint = f"check that --host is an address of this machine and that you may use that {flag}."
        raise TracekitError(f"cannot listen on {address(host, port)}: {reason}.", hint) from None
    # Connections inherit this. Without it, a reply's body waits some 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
