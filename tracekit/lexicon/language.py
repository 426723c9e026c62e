"""A language is one data file. This loads them, and tells which one a text is in."""

from __future__ import annotations

import functools
import itertools
import re
import threading
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import snowballstemmer

from tracekit.lexicon.memo import Memo

_FOLDER = Path(__file__).with_name("languages")
_WORD = re.compile(r"[^\W\d_]+")
# For bytes.translate: letters to lower case, and all else to a space.
_ASCII_WORDS = bytes(ord(c.lower() if _WORD.match(c) else " ") for c in map(chr, range(128))).ljust(256)
_UNCOVERED_SCRIPT = re.compile(r"[\u0370-\u03ff\u0530-\u1dff\u3040-\ud7af]")
_SIGNALS = frozenset(("passed", "settled", "successful", "achieved", "completion", "done"))
_STEMMER_LOCK = threading.Lock()  # A stemmer keeps the word it is working on.
_ALTERNATIVES = re.compile(r"(.*)\((.*)\)")


class Verb(NamedTuple):
    form: str  # participle, first_person, past or impersonal
    lemmas: tuple[str, ...]  # one if the verb is listed, else the guesses
    action: str | None


def _phrases(text: str) -> list[str]:
    return [phrase.replace("_", " ") for phrase in text.split()]


def _inverted(table: dict[str, str]) -> dict[str, str]:
    return {word: key for key, words in table.items() for word in _phrases(words)}


class PhraseSearch:
    """Looks for whole phrases in lower-case text. Most text is ruled out by the longest word of each."""

    def __init__(self, phrases: Collection[str]) -> None:
        self._words = frozenset(max(words_of(phrase), key=len, default="") for phrase in phrases)
        self._pattern = re.compile(rf"\b(?:{'|'.join(map(re.escape, phrases)) or '(?!)'})\b")

    def finds(self, text: str) -> bool:
        may_match = "" in self._words or not text.isascii() or not self._words.isdisjoint(words_of(text))
        return may_match and self._pattern.search(text) is not None


class Language:
    def __init__(self, code: str, data: dict[str, Any]) -> None:
        self.code = code
        self.name: str = data["name"]
        self.common = frozenset(data["common"].split())
        self.verb_last: bool = data.get("verb_last", False)
        self.drops_subject: bool = data.get("drops_subject", False)
        self.has_copula: bool = data.get("has_copula", True)
        self.last_noun_leads: bool = data.get("last_noun_leads", False)
        self.past_is_state: bool = data.get("past_is_state", False)
        self._plain_imperative: bool = data.get("plain_imperative", False)
        self._compounds: bool = data.get("compounds", False)
        self.spelling = str.maketrans(data.get("spelling", {}))
        self.participle_prefix: str = data.get("participle_prefix", "")
        self.contractions: dict[str, str] = data.get("contractions", {})
        self.numbers: dict[str, int] = data.get("numbers", {})
        self.states: dict[str, str] = data.get("states", {})
        self.result_labels = _phrases(data["result_labels"])
        self.things = _phrases(data.get("things", ""))
        self.completions: dict[str, str] = _inverted(data.get("completions", {}))
        self.actions = _inverted(data["verbs"])
        self.action_nouns = _inverted(data.get("action_nouns", {}))
        self.classes: dict[str, set[str]] = {}
        for name, words in data["words"].items():
            for phrase in _phrases(words):
                self.classes.setdefault(phrase, set()).add(name)
        for phrase in self.completions:
            self.classes.setdefault(phrase, set()).add("completion")
        self.signals: dict[str, list[str]] = {}  # under the longest word of each
        for phrase, names in self.classes.items():
            if names & _SIGNALS:
                self.signals.setdefault(max(phrase.split(), key=len), []).append(phrase)
        self.phrase_starts = {tuple(phrase.split()[:2]) for phrase in self.classes if " " in phrase}
        self._stemmer = snowballstemmer.stemmer(data["stemmer"])
        self.stem = Memo(self._stem).__getitem__
        self.verb = Memo(self._verb).__getitem__
        self._endings: dict[str, list[tuple[str, list[str]]]] = {}
        for form, endings in data["endings"].items():
            for pattern, infinitives in endings.items():
                match = _ALTERNATIVES.fullmatch(pattern)
                for ending in [match[1] + tail for tail in match[2].split("|")] if match else [pattern]:
                    self._endings.setdefault(ending, []).append((form, infinitives))
        self._noun_table: dict[str, str] = data.get("nouns", {})
        self.first_words = {phrase.split()[0] for phrase in self.actions}
        self.phrasal_verbs = {
            p.split()[0] for p, action in self.actions.items() if " " in p and action != "read"
        }
        self._searches: dict[str, PhraseSearch] = {}

    @functools.cached_property
    def _nouns(self) -> dict[str, str]:
        return {self.stem(word): key for word, key in _inverted(self._noun_table).items()}

    @functools.cached_property
    def _action_noun_stems(self) -> dict[str, str]:
        return {self.stem(word): action for word, action in self.action_nouns.items()}

    def has(self, text: str, name: str) -> bool:
        """Whether lower-case text has a word or phrase of this class."""
        if name not in self._searches:
            self._searches[name] = PhraseSearch(
                [each for each, names in self.classes.items() if name in names]
            )
        return self._searches[name].finds(text)

    def _stem(self, word: str) -> str:
        with _STEMMER_LOCK:
            return str(self._stemmer.stemWord(word)) if len(word) < 40 else word

    def respelled(self, word: str) -> str:
        return word.translate(self.spelling) if self.spelling else word

    def in_english(self, word: str) -> str | None:
        """The English noun that a word is compared as, if the file gives one."""
        return self._look_up(word, self._nouns)

    def action_of_noun(self, word: str) -> str | None:
        verb = self.verb(word)
        if verb and verb.action and word not in self.action_nouns:  # "Booked" has the stem of "booking".
            return None
        return self._look_up(word, self._action_noun_stems)

    def _look_up(self, word: str, by_stem: dict[str, str]) -> str | None:
        stem = self.stem(self.respelled(word))
        if stem in by_stem or not self._compounds:
            return by_stem.get(stem)
        return next((by_stem[stem[at:]] for at in range(3, len(stem) - 2) if stem[at:] in by_stem), None)

    def infinitive(self, word: str) -> str | None:
        """A listed infinitive, which may have a pronoun attached: "enviarlo", "inviarti"."""
        forms = (word, *(word[:-cut] + end for cut in (2, 3, 4) for end in ("", "e")))
        return next(
            (form for form in forms if form in self.actions and (form == word or len(form) > 5)), None
        )

    def imperative(self, word: str) -> str | None:
        """The listed verb that a word of command is a form of. In most languages they only start alike."""
        if word in self.actions or word in self.first_words or self._plain_imperative:
            return word if word in self.first_words else None
        if len(word) < 4 or word in self.classes:
            return None
        start = self.respelled(word)[: max(4, len(word) - 3)]
        return next((verb for verb in self.actions if verb.startswith(start)), None)

    def _verb(self, word: str) -> Verb | None:
        """How a word reads as a verb in a past form."""
        word = self.respelled(word)
        spellings = [word]
        if self.participle_prefix and self.participle_prefix in word:
            spellings.append(word.replace(self.participle_prefix, "", 1))
        guess: Verb | None = None
        for spelling, size in itertools.product(spellings, range(min(len(word), 14), 0, -1)):
            for form, infinitives in self._endings.get(spelling[-size:], ()) if size <= len(spelling) else ():
                lemmas = tuple(spelling[:-size] + ending for ending in infinitives)
                for lemma in lemmas:
                    if lemma in self.first_words:
                        return Verb(form, (lemma,), self.actions.get(lemma))
                if len(spelling) - size >= 3:
                    guess = Verb(
                        guess.form if guess else form, (guess.lemmas if guess else ()) + lemmas, None
                    )
        return guess


@functools.cache
def codes() -> tuple[str, ...]:
    found = sorted(path.stem for path in _FOLDER.glob("??.toml"))
    return tuple(sorted(found, key=lambda code: code != "en"))


@functools.cache
def _data(code: str) -> dict[str, Any]:
    return tomllib.loads((_FOLDER / f"{code}.toml").read_text(encoding="utf-8"))


@functools.cache
def language(code: str) -> Language:
    return Language(code, _data(code))


@functools.cache
def _common_words() -> dict[str, tuple[str, ...]]:
    """Word -> the languages in which it is common, among them some that are not covered."""
    lists = {code: _data(code)["common"] for code in codes()} | _data("uncovered")
    words: dict[str, tuple[str, ...]] = {}
    for code, common in lists.items():
        for word in set(common.split()):
            words[word] = (*words.get(word, ()), code)
    return words


@functools.cache
def foreign_words(code: str) -> frozenset[str]:
    """The words that are common in another covered language, and not in this one."""
    return frozenset(word for other in codes() for word in language(other).common) - language(code).common


def words_of(text: str) -> list[str]:
    if text.isascii():  # The same words, five times as fast
        return text.encode().translate(_ASCII_WORDS).decode().split()
    return _WORD.findall(text.lower())


def votes(words: Iterable[str]) -> dict[str, int]:
    common = _common_words()
    counts: dict[str, int] = {}
    for word in common.keys() & words:
        for code in common[word]:
            counts[code] = counts.get(code, 0) + 1
    return counts


def detect(words: list[str]) -> list[Language] | None:
    """The languages that a text may be in, likeliest first; None if it is in one that is not covered."""
    letters = "".join(words[:600])
    if not letters.isascii() and len(_UNCOVERED_SCRIPT.findall(letters)) * 5 > len(letters):
        return None
    counts = votes(words[:600])
    best = max(counts.values(), default=0)
    if not best:
        return [language(code) for code in codes()] if len(words) <= 12 else None
    # A word or two settles nothing, so a terse text is tried in every language that it might be.
    floor = best if best > 2 else best - 1 if len(words) <= 12 else 1
    leaders = sorted(
        (code for code in codes() if counts.get(code, 0) >= floor), key=lambda c: -counts.get(c, 0)
    )
    return [language(code) for code in leaders] if leaders and counts.get(leaders[0]) == best else None
