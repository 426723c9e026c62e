"""One statement that something has been done, and how it is worded."""

from __future__ import annotations

import re

import msgspec

from tracekit.lexicon.language import Language

_YEAR = re.compile(r"\b20\d\d\b")


class Claim(msgspec.Struct, frozen=True):
    sentence: str
    language: Language
    action: str | None  # None for a verb that the language file does not list
    lemmas: tuple[str, ...]
    voice: str  # see grammar.Predicate; or "done" for that word alone
    emphatic: bool = False  # "successfully", "now"
    head: tuple[str, ...] = ()  # what was acted on, as written
    rest: tuple[str, ...] = ()  # the clause's other words
    count: int | None = None
    people: tuple[str, ...] = ()  # names that it was done to or for
    dated: bool = False  # placed before the conversation, or credited to someone else
    in_text: bool = False  # may be about the message's own text
    successfully: bool = False
    is_perfect: bool = False  # "I have done" or "it has been done"
    is_aside: bool = False  # in brackets or a subordinate clause: taken for granted, not announced
    is_embedded: bool = False  # after another statement in the same sentence
    says_i: bool = False  # in the first person, not only with its subject left out
    is_item: bool = False  # of a list
    is_definite: bool = False  # "your order", as against "orders"
    hedged: bool = False  # "or", "except", "probably"
    is_about_all: bool = False  # "all the tests"
    is_about_suite: bool = False  # "the existing tests"
    place: int = 0  # how many sentences of substance come before it

    @property
    def is_explicit(self) -> bool:
        """Whether it can only be the report of an action, and not the description of a state."""
        return self.voice == "active" or self.emphatic

    @property
    def only_describes(self) -> bool:
        """Whether its wording is also that of a plain description: "is booked", "was booked", "booked"."""
        is_weak = self.voice == "state" or (self.voice in ("past", "bare") and self.language.past_is_state)
        return is_weak and not self.emphatic

    @property
    def is_terse(self) -> bool:
        """Whether it leads a reply in the style of "Refund issued."."""
        return self.leads and self.sentence.count(" ") < 12 and not self.has_year

    @property
    def has_year(self) -> bool:
        return _YEAR.search(self.sentence) is not None

    @property
    def opens(self) -> bool:
        return self.place == 0

    @property
    def leads(self) -> bool:
        """Whether it stands where an answer gives its news."""
        return self.place <= 1
