"""Keys with a well-known shape, the credentials of an Authorization header, and passwords in URLs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tracekit.privacy.finders.base import COLOUR, MARKED, PERCENT, UNSPACED, WIDE_PUNCTUATION, Found

SCHEME = r"(?i:bearer|basic|token|api-?key|key|bot|jwt|oauth|negotiate|ntlm|ssws)"

_ARMOUR = r"[A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
# Names such as pk_order_items and npm_config_cache start as keys do, but go on in words.
_WORD = r"(?:[a-z]{1,14}+[0-9]{0,2}+|[0-9]{1,4}+|(?:[A-Z][a-z]{2,14}+){1,8}+)"
_NAME_IN_CODE = rf"(?:[pr]k|hf|npm|xai|pypi)(?:[-_]{_WORD}){{1,12}}+(?![\w-])"
_KEY = re.compile(
    # A private key that was cut short takes the rest of the text, or of a long text the Base64 that follows.
    rf"-----BEGIN {_ARMOUR}(?:(?:[^-]++|-(?!----(?:BEGIN|END) ))*+-----END {_ARMOUR}"
    r"|(?s:.{0,16000}+)\Z|(?:\s*+[A-Za-z0-9+/=]{16,}+)*+)"
    rf"|(?<![A-Za-z0-9])(?<!\w_)(?!{_NAME_IN_CODE})"
    r"(?:(?:sk|pk|rk)[-_](?=[\w-]{0,60}[\dA-Z])[\w-]{16,}"
    r"|(?:gh[pousr]|github_pat|hf|npm|gsk|lsv2|whsec)_\w{20,}|(?:glpat|xox[abeprs]|xai|pypi)-[\w-]{10,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|SG\.[\w-]{16,}+\.[\w-]{16,}"
    r"|eyJ(?=[\w-]{8})(?:\w++|-(?!_?eyJ))++\.[\w-]{8,}+\.[\w-]*)"
    # Whoever has the address of a webhook or a bot can post to it.
    r"|(?:hooks\.slack\.com/services/\w{1,20}+/\w{1,20}+/|discord(?:app)?\.com/api/webhooks/[0-9]{1,30}+/"
    r"|api\.telegram\.org/bot[0-9]{1,20}+:)([\w-]{20,})",
    re.ASCII,
)
_KEY_WORDS = ("PRIVATE KEY", "AKIA", "ASIA", "AIza", "ya29.", "SG.", "eyJ")
_WEBHOOK_WORDS = ("hooks.slack.com", "webhooks", "api.telegram.org")
# It starts at the separator, since a pattern that starts with one fixed character is searched many times faster.
_KEY_PREFIX = re.compile(
    rb"_(?<=[sprhaopvxe][kpousrtfmiabec0]_)(?=\w{10})"
    rb"(?:(?<=[spr]k_)|(?<=gh[pousr]_)|(?<=pat_)|(?<=hf_)|(?<=npm_)|(?<=lsv0_)|(?<=xox._)|(?<=xai_)|(?<=pypi_)"
    rb"|(?<=whsec_))"
)

_GAP = rf"[ \t{COLOUR}{PERCENT}]{{1,80}}+"
_QUOTES = rf"[ \t\\\"'\]{COLOUR}{PERCENT}]{{0,80}}+"
_NO_CREDENTIAL = r"(?!token=|oauth_|(?:auth[a-z]{0,12}|header|scheme|tokens|credentials)\b)"
_TOKEN = re.compile(
    rf"\b[Bb]earer{_GAP}(?=[\w.~+/=-]{{0,40}}(?:[\d_-]|\.[\w.~+/=-]))([\w.~+/=-]{{8,}})"
    rf"|\bBasic{_GAP}(?!(?:[A-Z][a-z]{{2,14}}+){{1,8}}+(?![\w+/=]))(?=(?:[a-z_]*+[\d=A-Z]){{2}})([A-Za-z0-9+/]{{12,}}=*)"
    rf"|(?i:authorization){_QUOTES}(?:=>|[:=,]){_QUOTES}{SCHEME}{_GAP}{_NO_CREDENTIAL}([\w.~+/=:-]{{6,}})",
    re.ASCII,
)
_PROSE = f"{UNSPACED}{WIDE_PUNCTUATION}"
_URL_PASSWORD = re.compile(
    rf"://[^\s/:@\"{_PROSE}]{{0,100}}+:(?!\[|\$?\{{\w+\}}@|[0-9]{{2,5}}[{_PROSE}{COLOUR}])"
    # A password may hold an @ of its own. The host follows the last.
    rf"([^\s/@\"{MARKED}]{{1,200}}+(?:@[A-Za-z0-9!$*_-]{{0,60}}+(?=@)){{0,3}})@"
)


def may_hold_key(text: str, folded: bytes) -> bool:
    if any(map(text.__contains__, _KEY_WORDS)) or _KEY_PREFIX.search(folded):
        return True
    return "/" in text and any(map(text.__contains__, _WEBHOOK_WORDS))


def keys(text: str, blanked: str) -> Iterator[Found]:
    return _matches(_KEY, text, blanked)


def may_hold_token(text: str, folded: bytes) -> bool:
    return "Basic" in text or folded.find(b"bearer") >= 0 or folded.find(b"authorization") >= 0


def tokens(text: str, blanked: str) -> Iterator[Found]:
    return _matches(_TOKEN, text, blanked)


def may_hold_url_password(text: str, folded: bytes) -> bool:
    return "@" in text and ("://" in text or "\\/" in text)


def url_passwords(text: str, blanked: str) -> Iterator[Found]:
    return _matches(_URL_PASSWORD, text, blanked)


def _matches(pattern: re.Pattern[str], text: str, blanked: str) -> Iterator[Found]:
    """The group that took part in each match, or else the whole of it."""
    for match in pattern.finditer(blanked):
        start, end = match.span(match.lastindex or 0)
        yield start, end, text[start:end]
