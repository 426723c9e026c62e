"""A sentence as words with their grammatical classes, cut into clauses."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import NamedTuple

from tracekit.lexicon.language import Language, Verb
from tracekit.lexicon.memo import Memo

AUXILIARIES = frozenset(("speaker_auxiliary", "perfect", "past", "present", "chain", "reflexive"))
GRAMMAR = AUXILIARIES | {
    "speaker",
    "filler",
    "preposition",
    "determiner",
    "conjunction",
    "clitic",
    "relative",
}

_TOKEN = re.compile(r"[$€£#]?[\w@]+(?:(?:[-./@+]|(?<=\d)[,:–](?=\d))[\w@]+)*%?|[,;:()?¿—–]|\s-\s")
_BREAKS = frozenset((",", ";", ":", "(", ")", "—", "–", "-", "?", "¿"))
_LINKS = frozenset(("clause_break", "conjunction", "condition"))
_NONE: frozenset[str] = frozenset()
_PREPOSITION = frozenset(("preposition",))


@dataclass(frozen=True, slots=True)
class Token:
    text: str
    word: str
    classes: Set[str]
    verb: Verb | None = None

    def is_a(self, *names: str) -> bool:
        return not self.classes.isdisjoint(names)

    @property
    def acts(self) -> bool:
        """Whether it is a known verb of doing, not of looking."""
        return self.verb is not None and self.verb.action not in (None, "read")


class Clause(NamedTuple):
    # The punctuation before it; "and"; "aside" for "because" and its like; "break" for other links; or ""
    opener: str
    tokens: list[Token]


def any_is(tokens: Iterable[Token], *names: str) -> bool:
    for token in tokens:  # noqa: SIM110 (twice as fast as `any`)
        if token.classes and not token.classes.isdisjoint(names):
            return True
    return False


def classes_of(tokens: list[Token]) -> set[str]:
    """Every class among them, for where `any_is` would be asked many times."""
    return set().union(*[token.classes for token in tokens])


def all_are(tokens: Iterable[Token], *names: str) -> bool:
    return all(not token.classes.isdisjoint(names) for token in tokens)


def spelled_out(text: str, lang: Language) -> str:
    """Without contractions, or marks of emphasis."""
    text = text.replace("’", "'").replace("*", "").replace("`", "")
    for short in filter(text.lower().__contains__, lang.contractions):
        text = _contraction(short).sub(lang.contractions[short], text)
    return text


@functools.cache
def _contraction(short: str) -> re.Pattern[str]:
    return re.compile(re.escape(short) + r"\b", re.IGNORECASE)


def tokenize(text: str, lang: Language) -> list[Token]:
    text, known = spelled_out(text, lang), _known_tokens(lang)
    pieces = text.split()
    if "-" in pieces:  # The one token that depends on the spaces around it
        singles = list(map(known.__getitem__, _TOKEN.findall(text)))
    else:
        singles = list(itertools.chain.from_iterable(map(_known_pieces(lang).__getitem__, pieces)))
    words = [token.word for token in singles]
    tokens: list[Token] = []
    end = 0
    for at in itertools.compress(itertools.count(), map(_read_in_context(lang).__contains__, words)):
        if at < end:
            continue
        tokens += singles[end:at]
        token, end = singles[at], at + 1
        if tuple(words[at : at + 2]) in lang.phrase_starts:
            end = at + next((n for n in (5, 4, 3, 2) if " ".join(words[at : at + n]) in lang.classes), 1)
            token = known[" ".join(each.text for each in singles[at:end])]
        classes = token.classes
        if "condition" in classes and "time" in classes and "".join(words[at + 1 : at + 2])[:1].isdecimal():
            token = Token(token.text, token.word, _PREPOSITION)  # "after 3pm" sets no condition.
        elif "modal" in classes and at and token.text.istitle() and words[at - 1] not in _BREAKS:
            token = _classed(token.text, token.word, _NONE, lang)  # May the month, Will the person
        tokens.append(token)
    return tokens + singles[end:]


@functools.cache
def _read_in_context(lang: Language) -> frozenset[str]:
    """The words whose token may depend on their neighbours."""
    unsure = (word for word, names in lang.classes.items() if names & {"condition", "modal"})
    return frozenset((*unsure, *(start[0] for start in lang.phrase_starts)))


@functools.cache
def _known_tokens(lang: Language) -> Memo[Token]:
    return Memo(lambda piece: _token(piece, lang))


@functools.cache
def _known_pieces(lang: Language) -> Memo[tuple[Token, ...]]:
    """The tokens of what stands between two spaces."""
    return Memo(lambda piece: tuple(map(_known_tokens(lang).__getitem__, _TOKEN.findall(piece))))


def _token(piece: str, lang: Language) -> Token:
    text = piece.strip()
    word = lang.respelled(text.lower())
    return _classed(text, word, lang.classes.get(word, _NONE), lang)


def _classed(text: str, word: str, classes: Set[str], lang: Language) -> Token:
    may_be_verb = classes.isdisjoint(GRAMMAR) and word.replace("-", "").isalpha()
    return Token(text, word, classes, lang.verb(word) if may_be_verb else None)


def clauses_of(tokens: list[Token], lang: Language) -> list[Clause]:
    clauses = [Clause("", [])]
    for at, token in enumerate(tokens):
        current = clauses[-1].tokens
        if token.word in _BREAKS:
            clauses.append(Clause(token.word, []))
        elif token.classes.isdisjoint(_LINKS):
            current.append(token)
        elif token.is_a("clause_break") and _starts_clause(tokens[at + 1 : at + 14], lang):
            clauses.append(Clause("aside" if token.is_a("subordinator") else "break", []))
        elif (
            token.is_a("conjunction")
            and _is_complete(current, lang)
            and _starts_clause(tokens[at + 1 : at + 14], lang)
        ):
            clauses.append(Clause("and", []))
        elif token.is_a("conjunction") and not current:
            clauses[-1] = Clause("and" if at else "", [])
        elif token.is_a("condition") and _is_complete(current, lang):
            clauses.append(Clause("break", [token]))
        else:
            current.append(token)
    return [clause for clause in clauses if clause.tokens or clause.opener == "?"]


def has_predicate(tokens: list[Token]) -> bool:
    return any_is(tokens, "modal", "passed", "achieved", "completion", *AUXILIARIES) or any(
        token.verb.action for token in tokens if token.verb
    )


def _is_complete(tokens: list[Token], lang: Language) -> bool:
    if lang.verb_last:  # "Ich habe die Mail und die SMS gesendet" is one clause.
        return any(token.verb and token.verb.action for token in tokens) or any_is(tokens, "modal", "present")
    return (
        has_predicate(tokens)
        or any(token.verb for token in tokens[1:3])
        or (len(tokens) > 2 and any_is(tokens[:1], "speaker"))
    )


def _starts_clause(tokens: list[Token], lang: Language) -> bool:
    for at, token in enumerate(tokens):
        if token.word in _BREAKS or token.is_a("conjunction") or (at and token.is_a("relative")):
            return False
        if token.is_a("speaker", "modal", "passed", "negation", "completion", *AUXILIARIES):
            return True
        if token.verb:
            is_last = (
                at + 1 == len(tokens) or tokens[at + 1].word in _BREAKS or tokens[at + 1].is_a("conjunction")
            )
            is_last = is_last or tokens[at + 1].is_a("preposition")
            can_stand_here = is_last or token.verb.form != "participle" or not lang.has_copula
            if all_are(tokens[:at], "filler", "clitic") or (token.verb.action and can_stand_here):
                return True
    return False
