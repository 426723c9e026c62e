"""A cheap first stage, which passes over the sentences that cannot be claims so that few are parsed."""

from __future__ import annotations

import functools
import itertools
import re

from tracekit.claims.tokens import AUXILIARIES, spelled_out
from tracekit.lexicon.language import Language, PhraseSearch, codes, language, words_of
from tracekit.lexicon.memo import Memo

_CUES = frozenset(("speaker", "perfect", "emphasis"))  # "I", "been", "successfully"
_DENIALS = frozenset(("modal", "negation"))
_HAVE = re.compile(r"['’]ve\b")
_REACH = 4  # words from a cue to its verb
_TERSE = 12  # words


def may_open_with_news(opening: str) -> bool:
    """Whether words between tool calls say "I have", "has been" or "passed", without which they claim nothing."""
    opening = opening.lower()
    return _HAVE.search(opening) is not None or _news().finds(opening)


def may_be_news(speech: str) -> bool:
    """The same question of a single sentence, as `tokenize` will read it in any language."""
    readings = (lang.respelled(spelled_out(speech, lang).lower()) for lang in _ways_of_spelling())
    return any(not _news_words().isdisjoint(words_of(each)) for each in set(readings))


def news_hint() -> str:
    """A pattern for Polars that is in every lower-case opening that may have news, or be that of JSON."""
    words = "|".join(map(re.escape, _news_phrases()))
    return rf"(?:['’]ve|(?:^|[^a-z])(?:{words}))(?:[^a-z]|$)|^\W*(?:\{{|$)"


@functools.cache
def _news_phrases() -> list[str]:
    kinds = {"speaker_auxiliary", "perfect", "passed"}
    return sorted(
        {word for code in codes() for word, names in language(code).classes.items() if names & kinds}
    )


@functools.cache
def _news() -> PhraseSearch:
    return PhraseSearch(_news_phrases())


@functools.cache
def _news_words() -> frozenset[str]:
    return frozenset(words_of(" ".join(_news_phrases())))


@functools.cache
def _ways_of_spelling() -> list[Language]:
    """One language for each."""
    return list({repr((lang.contractions, lang.spelling)): lang for lang in map(language, codes())}.values())


@functools.cache
def _is_key(lang: Language) -> Memo[bool]:
    """Whether a word could make its sentence a claim: a verb of doing, a state, or a word such as "passed"."""

    def is_key(word: str) -> bool:
        if verb := lang.verb(word):
            return word in lang.signals or verb.action != "read" or verb.lemmas[0] in lang.phrasal_verbs
        return word in lang.signals or word in lang.states

    return Memo(is_key)


def may_claim(words: list[str], lang: Language, leads: bool) -> bool:
    """`leads` says whether the sentence opens its message, where a mere "It is booked" can be news."""
    classes = lang.classes
    for at in itertools.compress(itertools.count(), map(_is_key(lang).__getitem__, words)):
        word, verb = words[at], lang.verb(words[at])
        if word in lang.signals:
            text = f" {' '.join(words)} "
            if any(f" {phrase} " in text for phrase in lang.signals[word]):
                return True
        if verb is None:
            if word in lang.states:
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
    return not _words_of_class(lang, names).isdisjoint(words)


@functools.cache
def _words_of_class(lang: Language, names: frozenset[str]) -> frozenset[str]:
    return frozenset(word for word, classes in lang.classes.items() if classes & names)
