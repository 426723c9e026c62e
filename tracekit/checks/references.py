"""The arguments of a call that name something which must already exist: ids, addresses and paths."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tracekit.claims.calls import leaves
from tracekit.core.jsontext import parsed
from tracekit.lexicon.names import split_name

Kind = Literal["id", "address", "path"]

_ID_WORDS = "id ids uuid sku isbn"  # The value is an id whatever it looks like.
_NUMBER_WORDS = """number num no code ref reference iban account phone zip zipcode postcode customer order user
ticket invoice booking reservation charge"""  # It is one if it holds a digit.
_RECIPIENT_WORDS = "to cc bcc recipient recipients email emails attendee attendees participant participants"
_PATH_WORDS = "path filepath file filename directory folder url"
# Under such a key, a number counts something and a path is a place to write to.
_OTHER_WORDS = "thought step line page version seat status exit output destination count max min"
_CHOSEN = frozenset(("new", "request", "idempotency", "correlation", "trace", "call", "session", "client"))
_IDS, _NUMBERS, _RECIPIENTS, _PATHS, _OTHER = (
    frozenset(words.split())
    for words in (_ID_WORDS, _NUMBER_WORDS, _RECIPIENT_WORDS, _PATH_WORDS, _OTHER_WORDS)
)

# A quick test of a call's arguments, for Polars.
MAY_REFER = rf'(?i)@|(?:{"|".join(sorted(_IDS | _NUMBERS | _RECIPIENTS | _PATHS))})":'

_EMAIL = re.compile(r"[\w.+%-]{1,64}@[\w-]+(?:\.[\w-]+)+")
_ID = re.compile(r"(?!.*[a-z]{2} )[#+(]?[^\W_][\w.:/() -]*")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[:/]\d\d?\b")
_MASKED = re.compile(r"\[\w+:[0-9a-f]{12}\]|redacted", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"<[^<>@\d]+>|\{\{?[^{}\d\":]+\}\}?|\[[a-z][a-z _'-]+\]|x{3,}|\?+|unknown|tbd|n/a"
    r"|(?:your|insert|enter)[ _-].+|.*placeholder.*|.+[ _-]here",
    re.IGNORECASE,
)
_DIGIT_OR_AT = re.compile(r"[\d@]")
_LONGEST = 200


class Reference(NamedTuple):
    key: str
    value: str
    kind: Kind

    @property
    def is_placeholder(self) -> bool:
        """As "<id>" is, and "user_id" passed as the user's id."""
        is_own_name = not _DIGIT_OR_AT.search(self.value) and split_name(self.value) == split_name(self.key)
        return self.kind != "path" and (is_own_name or bool(_PLACEHOLDER.fullmatch(self.value)))

    @property
    def may_be_chosen(self) -> bool:
        """Whether its key says that the caller may pick the value, as "request_id" does."""
        return not _CHOSEN.isdisjoint(split_name(self.key))


def references(arguments: str | None) -> Iterator[Reference]:
    for key, given in leaves(parsed(arguments)):
        if not isinstance(given, str | int) or isinstance(given, bool):
            continue
        value, noun = str(given).strip(), _noun(key)
        if noun is None and "@" not in value:
            continue
        if not 0 < len(value) <= _LONGEST or not value.isascii() or _MASKED.search(value):
            continue
        if "@" in value and all(map(_EMAIL.fullmatch, listed := re.split(r"\s*[,;]\s*", value))):
            yield from (Reference(key, address, "address") for address in listed)
        elif kind := noun and _kind(noun, value):
            yield Reference(key, value, kind)
        elif noun and noun not in _PATHS and Reference(key, value, "id").is_placeholder:
            yield Reference(key, value, "id")


@functools.lru_cache(maxsize=1024)
def _noun(key: str) -> str | None:
    """The last word of a key, if it is one for an id, a recipient or a path."""
    *others, noun = split_name(key[:100]) or [""]
    is_fitting = noun in _NUMBERS | _RECIPIENTS | _PATHS and _OTHER.isdisjoint(others)
    return noun if is_fitting or noun in _IDS else None


def _kind(noun: str, value: str) -> Kind | None:
    if noun in _PATHS:
        return "path" if re.search(r"\w[./]\w", value) and "*" not in value else None
    if _DATE.match(value) or not _ID.fullmatch(value):
        return None
    return "id" if noun in _IDS or any(map(str.isdigit, value)) else None
