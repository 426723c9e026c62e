"""Where the secrets in a text are. Each module finds one kind, and has a cheap screen that rules most text out."""

from __future__ import annotations

import re

from tracekit.privacy.finders import addresses, assignments, cards, credentials
from tracekit.privacy.finders.base import Finder, fold

# In this order: the password in a URL looks like an address, and a shape says more than a name.
FINDERS = (
    Finder("secret", credentials.may_hold_url_password, credentials.url_passwords),
    Finder("key", credentials.may_hold_key, credentials.keys),
    Finder("token", credentials.may_hold_token, credentials.tokens),
    Finder("email", addresses.may_hold, addresses.find),
    Finder("card", cards.may_hold, cards.find),
    Finder("secret", assignments.may_hold, assignments.find),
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
