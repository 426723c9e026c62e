"""Keep a conversation that has no id of its own as one run while it grows.

Such a record's trace id is a hash of the record, so it changes with each new message. A record takes over an
earlier trace id only if the same file held that conversation when it was last read, the file no longer holds
it as it was, and the record repeats all of its messages. Opening alike is not enough.
"""

from __future__ import annotations

import functools
import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from tracekit.core.jsontext import canonical_bytes

MEMORY_KEY = "growth"  # in `Reading.memory`
_CLOCK = re.compile(r"\d(?:\d{3}-\d\d-\d\d|\d?:\d\d[\d:.]*(?: ?[AP]M)?)")


class Seen(msgspec.Struct, array_like=True, gc=False):
    """A conversation as a file held it."""

    trace_id: str
    messages_hash: str
    has_ending: bool


class Grown(msgspec.Struct, gc=False):
    """A record that took over a trace id. A copy of it, in any file, has that id too."""

    record_id: str
    trace_id: str
    messages_hash: str


@dataclass
class Version:
    """A conversation as it is now. `next_id` gives the record's id, then those of its identical twins."""

    hashes: list[str]  # of its first message, its first two, and so on
    has_ending: bool
    has_time_of_saving: bool
    next_id: Callable[[], str]
    record_id: str
    trace_id: str = ""


@dataclass
class GrownIndex:
    """Every conversation in the store that has grown."""

    traces: dict[str, str] = field(default_factory=dict)  # by record id
    latest: dict[str, str] = field(default_factory=dict)  # trace id -> the hash of its messages

    def add(self, grown: Grown) -> None:
        self.traces[grown.record_id] = grown.trace_id
        self.latest[grown.trace_id] = grown.messages_hash


@functools.lru_cache(maxsize=64)
def without_clock(prompt: str | None) -> str:
    """An application may write the time into its system prompt anew for each turn."""
    return _CLOCK.sub("", prompt or "")


def hashes(identity: Any, messages: Iterable[Any]) -> list[str]:
    running, found = hashlib.blake2b(canonical_bytes(identity), digest_size=12), []
    for message in messages:
        running.update(canonical_bytes(message))
        found.append(running.hexdigest())
    return found or [running.hexdigest()]


class Growth:
    """Gives trace ids during one reading of one file. `seen` and `grown` are for the store to remember."""

    def __init__(self, before: Iterable[Seen] = (), index: GrownIndex | None = None) -> None:
        self._index = index or GrownIndex()
        self.before = {each.trace_id: each for each in before}
        self.seen: dict[str, Seen] = {}
        self.grown: list[Grown] = []
        self._waiting: list[Version] = []
        self._by_hash: dict[str, list[Seen]] = {}
        for each in reversed(self.before.values()):
            # It may have grown in a copy of this file.
            latest = self._index.latest.get(each.trace_id, each.messages_hash)
            self._by_hash.setdefault(latest, []).append(each)

    def skip_unchanged(self) -> None:
        """Say that the file still holds all that it held, and that only the lines after those will be added."""
        self.seen |= self.before

    def add(self, version: Version) -> None:
        """Set the trace id, unless the rest of the file has to show it. Then `settle` does."""
        trace_id = self._index.traces.get(version.record_id, version.record_id)
        is_outgrown = self._index.latest.get(trace_id, version.hashes[-1]) != version.hashes[-1]
        may_continue = trace_id not in self.before and not self._by_hash.keys().isdisjoint(version.hashes)
        if is_outgrown or may_continue or trace_id in self.seen:
            self._waiting.append(version)
        else:
            self._take(version, trace_id)

    def settle(self) -> None:
        for version in self._waiting:
            if earlier := self._continued_by(version):
                self._take(version, earlier.trace_id)
                self.grown.append(Grown(version.record_id, earlier.trace_id, version.hashes[-1]))
                self._index.add(self.grown[-1])
        for version in self._waiting:
            record_id = version.record_id
            while not version.trace_id:
                trace_id = self._index.traces.get(record_id, record_id)
                if trace_id in self.seen:  # A new conversation is as another one in this file once was.
                    record_id = version.next_id()
                else:
                    self._take(version, trace_id)
        self._waiting = []

    def _continued_by(self, version: Version) -> Seen | None:
        """The longest conversation that has left the file, and that this one repeats."""
        for messages_hash in reversed(version.hashes):
            candidates = self._by_hash.get(messages_hash, [])
            while candidates and candidates[-1].trace_id in self.seen:
                candidates.pop()
            if candidates and (messages_hash != version.hashes[-1] or _is_amended(candidates[-1], version)):
                return candidates.pop()
        return None

    def _take(self, version: Version, trace_id: str) -> None:
        version.trace_id = trace_id
        self.seen[trace_id] = Seen(trace_id, version.hashes[-1], version.has_ending)


def _is_amended(earlier: Seen, version: Version) -> bool:
    """Whether equal messages with other fields are the same conversation, and not another trial."""
    return not earlier.has_ending and (version.has_ending or not version.has_time_of_saving)
