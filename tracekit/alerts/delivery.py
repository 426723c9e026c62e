"""Send a message with apprise. A destination's URL holds its secret, so it is never shown or stored."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import digest

_SECONDS = 60
_STATUS = re.compile(r"\berror=([1-5]\d\d)\b")


@dataclass(frozen=True)
class Destination:
    key: str
    name: str  # such as "destination 2 (Slack)"
    _sender: Any = field(repr=False)

    def send(self, subject: str, body: str, is_problem: bool) -> str | None:
        """What went wrong, if anything did. The words of apprise's log may quote the URL, so they stay out."""
        kind = "warning" if is_problem else "info"
        result = self._sender.notify(body, subject, notify_type=kind, body_format="text", timeout=_SECONDS)
        if result:
            return None
        status = _STATUS.search(" ".join(entry.message for entry in result.logs()))
        return (
            f"it answered with HTTP status {status[1]}"
            if status
            else "it could not be reached, or refused the message"
        )


def destinations(urls: str | Iterable[str] | None) -> list[Destination]:
    given = dict.fromkeys(urls.split() if isinstance(urls, str) else (each.strip() for each in urls or ()))
    if not given:
        return []
    try:
        import apprise
    except ImportError:
        raise TracekitError(
            "sending alerts needs the alerts extra.", "pip install 'tracekit-agents[alerts]'"
        ) from None
    # Without these, chat messages carry apprise's name, and its logo from a third party's host.
    asset = apprise.AppriseAsset(
        app_id="tracekit", app_desc="tracekit", app_url="", image_url_mask="", image_url_logo=""
    )
    asset.http_redirects = False  # A redirect to a login page would count as delivered.
    found = []
    for number, url in enumerate(given, 1):
        service = apprise.Apprise.instantiate(url, asset) or apprise.Apprise.instantiate(
            _as_webhook(url), asset
        )
        if service is None:
            raise TracekitError(
                f"destination {number} is not a URL that alerts can be sent to. It is not shown, as it may hold a secret.",
                "use a webhook's https:// address, mailtos://USER:PASSWORD@HOST?to=ADDRESS, or another URL of apprise.",
            )
        service.overflow_mode = (
            apprise.OverflowMode.SPLIT
        )  # Or a service would refuse a long message every time.
        name = f"destination {number} ({service.service_name})"
        found.append(Destination(digest(url), name, apprise.Apprise(service, asset=asset)))
    return found


def _as_webhook(url: str) -> str:
    """An address that belongs to no known service gets JSON. For apprise, a parameter to pass on starts with -."""
    if not (found := re.fullmatch(r"http(s?)(://[^?#]+)(?:\?([^#]*))?(?:#.*)?", url, re.IGNORECASE)):
        return ""
    query = [(f"-{name}", value) for name, value in parse_qsl(found[3] or "", keep_blank_values=True)]
    return f"json{found[1].lower()}{found[2]}?{urlencode(query, quote_via=quote)}".removesuffix("?")
