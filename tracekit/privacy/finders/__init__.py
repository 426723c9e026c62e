"""Where the secrets in a text are. Each module finds one kind, and has a cheap screen that rules most text out."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tracekit.privacy.finders import addresses, assignments, cards, commands, credentials, hints
from tracekit.privacy.finders.base import Finder, Found, fold


def _may_hold_named(text: str, folded: bytes) -> bool:
    return assignments.may_hold(text, folded) or hints.may_hold(text, folded)


def _named(text: str, blanked: str) -> Iterable[Found]:
    """These two share most names, and so one screen. Hints wait for the pass in which no assignment is left."""
    return [*assignments.find(text, blanked)] or hints.find(text, blanked)


# In this order: the password in a URL looks like an address, and a shape says more than a name.
FINDERS = (
    Finder("secret", credentials.may_hold_url_password, credentials.url_passwords),
    Finder("key", credentials.may_hold_key, credentials.keys),
    Finder("token", credentials.may_hold_token, credentials.tokens),
    Finder("secret", commands.may_hold, commands.find),
    Finder("email", addresses.may_hold, addresses.find),
    Finder("card", cards.may_hold, cards.find),
    Finder("secret", _may_hold_named, _named),
)
# JSON may write any character as an escape, which would hide it from the screens.
_ESCAPED_ASCII = re.compile(r"\\u00[2-7]")


def may_hold_secret(text: str) -> bool:
    """False only if there is no secret in the text nor, if it is JSON, in any name or value inside it."""
    folded = fold(text)
    for finder in FINDERS:
        if finder.screen(text, folded):
            return True
    return bool(_ESCAPED_ASCII.search(text))
