"""A cheap first stage, which passes over the sentences that cannot be claims so that few are parsed."""

from __future__ import annotations

import functools
import re

from tracekit.claims.tokens import AUXILIARIES
from tracekit.lexicon.language import Language, PhraseSearch, codes, language

_CUES = frozenset(("speaker", "perfect", "emphasis"))  # "I", "been", "successfully"
_DENIALS = frozenset(("modal", "negation"))
_HAVE = re.compile(r"['’]ve\b")
_REACH = 4  # words from a cue to its verb
_TERSE = 12  # words


def may_open_with_news(opening: str) -> bool:
    """Whether words between tool calls say "I have", "has been" or "passed", without which they claim nothing."""
    opening = opening.lower()
    return _HAVE.search(opening) is not None or _news().finds(opening)


@functools.cache
def _news() -> PhraseSearch:
    kinds = {"speaker_auxiliary", "perfect", "passed"}
    return PhraseSearch(
        {word for code in codes() for word, names in language(code).classes.items() if names & kinds}
    )


def may_claim(words: list[str], lang: Language, leads: bool) -> bool:
    """`leads` says whether the sentence opens its message, where a mere "It is booked" can be news."""
    for word in filter(lang.signals.__contains__, words):
        text = f" {' '.join(words)} "
        if any(f" {phrase} " in text for phrase in lang.signals[word]):
            return True
    if not any(map(lang.verb, words)) and lang.states.keys().isdisjoint(words):
        return False
    classes = lang.classes
    for at, verb in enumerate(map(lang.verb, words)):
        if verb is None:
            if words[at] in lang.states:
                before = classes.get(words[at - 1], ())
                if "emphasis" in before or (leads and not AUXILIARIES.isdisjoint(before)):
                    return True
        elif verb.action == "read" and verb.lemmas[0] not in lang.phrasal_verbs:
            continue
        elif not lang.past_is_state:
            if (
                verb.lemmas[0] in lang.first_words
                or len(words) <= 8
                or _has_any(words, lang, AUXILIARIES | _CUES)
            ):
                return True
        elif _has_any([*words[max(at - 2, 0) : at], " ".join(words[at : at + 2])], lang, _DENIALS):
            continue  # "can be sent", "let me"
        elif _has_any(words[max(at - _REACH, 0) : at + 2], lang, _CUES):
            return True
        elif verb.lemmas[0] in lang.first_words:
            is_joined = at > 0 and "conjunction" in classes.get(
                words[at - 1], ()
            )  # "I looked it up and sent it"
            if leads or at == 0 or len(words) <= _TERSE or is_joined:
                return True
        elif leads and len(words) <= 8:  # A verb that only a tool's name may know
            return True
    return False


def _has_any(words: list[str], lang: Language, names: frozenset[str]) -> bool:
    return not all(map(names.isdisjoint, filter(None, map(lang.classes.get, words))))
