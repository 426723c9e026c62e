"""What reading a chat log's next line needs to know of the lines before it. It holds no text, only hashes."""

from __future__ import annotations

import msgspec

MEMORY_KEY = "earlier lines"  # in `Reading.memory`


class NeedsWholeFile(Exception):
    """A line that was appended cannot be read without those before it."""


class EarlierLines(msgspec.Struct):
    own_ids: dict[str, tuple[int, str]] = {}  # UUID -> the number of its messages, and their hash
    answered: set[str] = set()  # the hashes of conversations that a later one may repeat
    # The orders of day, month and year that fit every date
    date_orders: set[str] = msgspec.field(default_factory=lambda: {"dmy", "mdy", "ymd"})
    spellings: dict[str, str] = {}  # the hash of a name in plain form -> that of its first spelling
    has_unread_dates: bool = False  # A later line may show how to read them.
