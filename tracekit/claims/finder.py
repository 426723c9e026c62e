"""Step one: find the places where an agent says that something has been done."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, replace

from tracekit.claims import grammar
from tracekit.claims.calls import leaves
from tracekit.claims.sentences import Sentence, sentences
from tracekit.claims.tokens import (
    AUXILIARIES,
    GRAMMAR,
    Clause,
    Token,
    all_are,
    any_is,
    clauses_of,
    has_predicate,
    tokenize,
)
from tracekit.core.jsontext import parsed
from tracekit.lexicon.language import Language, detect, language, votes, words_of


@dataclass(frozen=True, slots=True)
class Claim:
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


def find(text: str) -> list[Claim] | None:
    """The claims in a message; None if its language is not covered."""
    if text.lstrip().startswith(("{", "[{")) and text.rstrip().endswith(("}", "]")):
        return _in_data(text)
    spoken = [(sentence, words_of(sentence.speech)) for sentence in sentences(text)]
    languages = detect([word for _, words in spoken for word in words])
    if languages is None:
        return None
    claims: list[Claim] = []
    for sentence, words in spoken:
        found: list[Claim] = []
        for lang in _languages_of(words, languages) if len(spoken) > 1 else languages:
            reading = _in_sentence(sentence, lang, text) if _may_claim(words, lang) else []
            if any(claim.action for claim in reading):
                found = reading
                break
            found = found or reading
        claims += found
    if len(claims) > 1 and claims[0].voice == "done":  # "Done, it is moved" leaves no doubt that it is news.
        claims[1] = replace(claims[1], emphatic=True)
    return claims


def _in_data(text: str) -> list[Claim]:
    """A structured answer says what it says in its longer strings."""
    texts = [value for _, value in leaves(parsed(text)) if isinstance(value, str) and value.count(" ") > 1]
    return [claim for each in texts if not each.lstrip().startswith(("{", "[")) for claim in find(each) or ()]


def is_asserted(sentence: str, end: int) -> bool:
    """Whether the words up to `end` are stated as fact: not asked, denied, offered or supposed."""
    lang = (detect(words_of(sentence)) or [language("en")])[0]
    clauses = clauses_of(tokenize(sentence[:end], lang), lang)
    is_asked = sentence.rstrip().endswith("?") and "," not in sentence[end:]
    return not is_asked and not any(any_is(c.tokens, "negation", "modal", "condition") for c in clauses[-1:])


def mentions(text: str, lang: Language, kind: str) -> bool:
    return any_is(tokenize(text[:4000], lang), kind)


def _languages_of(words: list[str], of_message: list[Language]) -> list[Language]:
    """One sentence may be in another language than the rest."""
    counts = votes(words)
    best = max(sorted(counts), key=counts.__getitem__, default="")
    if len(best) == 2 and counts[best] >= counts.get(of_message[0].code, 0) + 2:
        return [language(best)]
    return of_message


def _may_claim(words: list[str], lang: Language) -> bool:
    """A quick test that spares most sentences the parsing."""
    has_auxiliary = has_guess = False
    for word in words:
        verb, classes = lang.verb(word), lang.classes.get(word)
        if word in lang.signal_words or (verb and verb.lemmas[0] in lang.first_words):
            return True
        has_guess = has_guess or verb is not None or word in lang.states
        has_auxiliary = has_auxiliary or bool(classes and ("speaker" in classes or classes & AUXILIARIES))
    return has_guess and (has_auxiliary or len(words) <= 8)


def _in_sentence(sentence: Sentence, lang: Language, message: str) -> list[Claim]:
    found = _parsed(sentence, lang, None)
    if found is None:
        found = _parsed(sentence, lang, mentions(message, lang, "pending"))
    return list(found or ())


@functools.lru_cache(maxsize=256)  # Agents say the same sentences in run after run.
def _parsed(sentence: Sentence, lang: Language, is_pending: bool | None) -> list[Claim] | None:
    """None if it depends on whether the message speaks of something pending, and that was not given."""
    clauses = clauses_of(tokenize(sentence.speech, lang), lang)
    lead_in = tokenize(sentence.lead_in, lang) if sentence.lead_in else []
    is_in_plan = any_is(lead_in, "modal", "condition", "pending", "negation")
    claims: list[Claim] = []
    voice: str | None = None
    subject: list[Token] = []
    blocked = ""
    for number, (opener, clause) in enumerate(clauses):
        before, later = clauses[number - 1].tokens if number else [], clauses[number + 1 :]
        continues = opener in ("and", ",")
        is_dependent = not any_is(clause, "speaker", *AUXILIARIES)
        stays_blocked = blocked and continues and (is_dependent or (opener, blocked) == ("and", "supposed"))
        if stays_blocked or (opener == "," and _reports(before, clause)):
            continue
        is_question = opener == "¿" or (
            bool(later) and later[0].opener == "?" and not any_is(clause[:1], "speaker")
        )
        blocked = "supposed" if is_question else grammar.blocker(clause, lang)
        if not blocked and number == 0 and any_is(clause, "done") and all_are(clause, "done", *GRAMMAR):
            claims.append(Claim(sentence.text, lang, "do", (), "done"))
            continue
        inherited = voice if continues and is_dependent else None
        found = None if blocked else grammar.predicate(clause, lang, inherited)
        if found and found.voice == "bare":
            is_label = (
                bool(later) and later[0].opener == ":" and found.at == 0 and not any_is(clause, "determiner")
            )
            reports = grammar.stands_alone(
                clause, found.at, lang, sentence.is_item, any_is(lead_in, "speaker")
            )
            # "It is a return trip, booked for May" only adds to a description.
            adds = opener in (",", "(") and found.at == 0 and has_predicate(before) and not claims
            if is_pending is None:
                return None
            is_offered = sentence.speech.endswith("?") or is_pending
            found = found if reports and not (is_label or adds or is_offered) else None
        if found is None or (is_in_plan and found.voice != "active"):
            voice = None if blocked else inherited or _carried_voice(clause, lang)
            continue
        if not (inherited and found.voice != "active") or _content(clause[: found.at]):
            subject = grammar.subject_of(clause, found.at) or (before if opener == ":" else [])
        voice = found.voice
        claims += _claims(sentence.text, lang, clause + _continuation(later), found, subject)
    return claims


def _carried_voice(clause: list[Token], lang: Language) -> str | None:
    """In "I checked the order and refunded it", the first clause claims nothing but names the speaker."""
    marks = ("speaker", "speaker_auxiliary") if lang.drops_subject else ("speaker",)
    is_active = any_is(clause[:2], *marks) and not any_is(clause, "perfect", "past", "present")
    if not any(token.verb for token in clause) and any_is(clause, *AUXILIARIES):
        return None
    return "active" if is_active else "other" if any_is(clause[:1], "other_subject") else None


def _reports(before: list[Token], clause: list[Token]) -> bool:
    """As in "According to the log, it was sent"."""
    return (
        any_is(before, "hearsay")
        and not any(token.acts for token in before)
        and not any_is(clause, "speaker")
    )


def _continuation(clauses: list[Clause]) -> list[Token]:
    """The verbless pieces that follow a claim: the rest of a list of objects, or an aside."""
    tokens: list[Token] = []
    for opener, clause in clauses:
        if opener not in (",", "and", "(", ")") or len(clause) > 6:
            break
        if has_predicate(clause) or any_is(clause, "negation", "condition"):
            break
        is_object = opener in (",", "and") and any_is(clause[:1], "determiner")
        tokens += [Token(opener, ",", {"conjunction" if is_object else "preposition"}), *clause]
    return tokens


def _claims(
    sentence: str, lang: Language, clause: list[Token], found: grammar.Predicate, subject: list[Token]
) -> list[Claim]:
    """One claim for each thing that the verb is said of."""
    at, action, lemmas, voice = found
    particles = lemmas[0].split()[1:] if lemmas else []
    after = [token for token in clause[at + 1 :] if not _is_filler(token) and token.word not in particles]
    is_object_first = bool(_content(subject)) and (voice != "active" or lang.verb_last or not _content(after))
    objects, others = _objects(*((subject, after) if is_object_first else (after, subject)))
    pairs = list(itertools.pairwise(clause))
    doers = (b for a, b in pairs[at:] if a.is_a("agentive") and b.word[0].isalpha() and not b.is_a("speaker"))
    common = Claim(
        sentence,
        lang,
        action,
        lemmas,
        voice,
        emphatic=any_is(clause, "emphasis"),
        rest=_content(others),
        people=_people(clause, lang),
        dated=any_is(clause, "earlier") or (voice != "active" and next(doers, None) is not None),
        in_text=any_is(clause, "in_text"),
    )
    claims = []
    for phrase in objects:
        named = grammar.named_action(phrase, lang) if action in ("do", "run") else None
        if action in ("do", "run") and any_is(phrase, "tests"):
            named = "test"
        if action == "do" and not named and not _content(phrase) and voice in ("bare", "state"):
            continue
        if any_is(phrase, "no_deed") or (action == "do" and any_is(clause[:at], "relative")):  # "What I did"
            continue
        claim = replace(common, head=_content(phrase), count=_count(phrase, lang))
        claims.append(replace(claim, action=named, lemmas=()) if named else claim)
    return claims


def _objects(phrase: list[Token], others: list[Token]) -> tuple[list[list[Token]], list[Token]]:
    """Split "the email and the SMS to Ana" into its things, and the words that only qualify them."""
    objects: list[list[Token]] = [[]]
    for at, token in enumerate(phrase):
        qualifies = token.is_a("preposition", "relative", "clause_break") and not token.is_a("determiner")
        if qualifies and _content(objects[-1]):
            others = [*phrase[at:], *others]
            break
        if token.is_a("conjunction"):
            objects.append([])
        else:
            objects[-1].append(token)
    return [each for each in objects if _content(each)] or objects[:1], others


def _people(clause: list[Token], lang: Language) -> tuple[str, ...]:
    """Capitalised words after "to", and those listed with them. Russian marks a recipient by case alone."""
    names: list[str] = []
    for before, token in itertools.pairwise(clause):
        if (
            not token.text.istitle()
            or token.classes
            or lang.in_english(token.word)
            or lang.action_of_noun(token.word)
        ):
            continue
        if names and names[-1].endswith(before.text):
            names[-1] += f" {token.text}"
        elif before.is_a("recipient") or not lang.has_copula or (names and before.is_a("conjunction")):
            names.append(token.text)
    return tuple(names)


def _is_filler(token: Token) -> bool:
    return token.is_a("filler") and not token.is_a("determiner")


def _content(tokens: list[Token]) -> tuple[str, ...]:
    return tuple(t.text for t in tokens if t.classes.isdisjoint(GRAMMAR) and t.word.strip("_,"))


def _count(phrase: list[Token], lang: Language) -> int | None:
    """A number that counts the things, and so stands before the noun."""
    for at, token in enumerate(phrase):
        if token.word in lang.numbers:
            return lang.numbers[token.word]
        if token.word.isdecimal() and len(token.word) < 3 and at + 1 < len(phrase):
            return int(token.word)
        if not token.is_a("determiner", "filler", "conjunction"):
            break
    return None
