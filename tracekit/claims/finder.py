"""Step one: find the places where an agent says that something has been done."""

from __future__ import annotations

import functools
import itertools

from msgspec.structs import replace

from tracekit.claims import grammar, screen
from tracekit.claims.calls import leaves
from tracekit.claims.claim import Claim
from tracekit.claims.sentences import Sentence, sentences
from tracekit.claims.tokens import (
    AUXILIARIES,
    GRAMMAR,
    Clause,
    Token,
    all_are,
    any_is,
    classes_of,
    clauses_of,
    has_predicate,
    tokenize,
)
from tracekit.core.jsontext import parsed
from tracekit.lexicon.language import Language, detect, foreign_words, language, votes, words_of

OPENING = 400  # characters
_FEW_WORDS = 3  # A sentence of substance has more.
_LEAD = 2  # common words by which another language must lead in a sentence
_STRINGS = 12  # of a structured answer


def find(text: str, opening_only: bool = False) -> list[Claim] | None:
    """The claims in a message, or in its first sentence of substance; None if its language is not covered."""
    if text.lstrip().startswith(("{", "[{")) and text.rstrip().endswith(("}", "]")):
        return _in_data(text)
    if opening_only and not screen.may_open_with_news(text[:OPENING]):
        return []
    said = sentences(text[:OPENING] if opening_only else text)
    spoken: list[tuple[Sentence, list[str]]] = []
    if opening_only:
        for each in said:
            spoken.append((each, words_of(each.speech)))
            if len(spoken[-1][1]) > _FEW_WORDS:
                break
        if not any(screen.may_be_news(each.speech) for each, _ in spoken):
            return []
    spoken += [(each, words_of(each.speech)) for each in said]
    every_word = list(itertools.chain.from_iterable(words for _, words in spoken))
    languages = detect(every_word)
    if languages is None:
        return None
    claims: list[Claim] = []
    place = 0
    may_mix = len(spoken) > 1 and _has_foreign_words(every_word, languages[0])
    for sentence, words in spoken:
        found: list[Claim] = []
        for lang in _languages_of(words, languages) if may_mix else languages:
            if not screen.may_claim(words, lang, place <= 1):
                continue
            reading = _in_sentence(sentence, lang, text)
            if any(claim.action for claim in reading):
                found = reading
                break
            found = found or reading
        if found:
            claims += [replace(claim, place=place) for claim in found]
        place += len(words) > _FEW_WORDS
        if opening_only and place:
            break
    if opening_only:
        return [claim for claim in claims if claim.is_perfect or claim.action == "pass"]
    if len(claims) > 1 and claims[0].voice == "done":  # "Done, it is moved" leaves no doubt that it is news.
        claims[1] = replace(claims[1], emphatic=True)
    return claims


def _in_data(text: str) -> list[Claim]:
    """A structured answer says what it says in its longer strings, or in a status such as "booked"."""
    data = parsed(text)
    texts = [value for _, value in leaves(data) if isinstance(value, str) and value.count(" ") > 1]
    status = data.get("status") if isinstance(data, dict) else None
    texts[:0] = [status] if isinstance(status, str) and status.isalpha() else []
    texts = [each for each in texts if not each.lstrip().startswith(("{", "["))]
    return [
        replace(claim, place=claim.place + at)
        for at, each in enumerate(texts[:_STRINGS])
        for claim in find(each) or ()
    ]


def is_asserted(sentence: str, end: int) -> bool:
    """Whether the words up to `end` are stated as fact: not asked, denied, offered or supposed."""
    lang = (detect(words_of(sentence)) or [language("en")])[0]
    clauses = clauses_of(tokenize(sentence[:end], lang), lang)
    is_asked = sentence.rstrip().endswith("?") and "," not in sentence[end:]
    return not is_asked and not any(any_is(c.tokens, "negation", "modal", "condition") for c in clauses[-1:])


@functools.lru_cache(maxsize=16)  # Each of a message's sentences may ask.
def mentions(text: str, lang: Language, kind: str) -> bool:
    """Whether the text has a word or phrase of this class."""
    lowered = text[:4000].lower().replace("’", "'")
    for short, long in lang.contractions.items():
        lowered = lowered.replace(short, long)
    return lang.has(lowered, kind)


def admits_failure(text: str, lang: Language) -> bool:
    """Whether the message says that something went wrong. "If there is a problem, ..." does not."""
    said = (tokenize(sentence.speech, lang) for sentence in sentences(text[:4000]))
    return any(any_is(tokens, "failure") and not any_is(tokens, "condition", "future") for tokens in said)


def _has_foreign_words(words: list[str], lang: Language) -> bool:
    """Whether there are enough for another language to lead."""
    return len(foreign_words(lang.code).intersection(words)) >= _LEAD


def _languages_of(words: list[str], of_message: list[Language]) -> list[Language]:
    """One sentence may be in another language than the rest."""
    if not _has_foreign_words(words, of_message[0]):
        return of_message
    counts = votes(words)
    best = max(sorted(counts), key=counts.__getitem__, default="")
    if len(best) == 2 and counts[best] >= counts.get(of_message[0].code, 0) + _LEAD:
        return [language(best)]
    return of_message


def _in_sentence(sentence: Sentence, lang: Language, message: str) -> list[Claim]:
    claims, is_bare = _parsed(sentence, lang, False)
    return _parsed(sentence, lang, True)[0] if is_bare and mentions(message, lang, "pending") else claims


@functools.lru_cache(maxsize=256)  # Agents say the same sentences in run after run.
def _parsed(sentence: Sentence, lang: Language, is_pending: bool) -> tuple[list[Claim], bool]:
    """The claims, and whether they depend on `is_pending`: that the message speaks of something pending."""
    clauses = clauses_of(tokenize(sentence.speech, lang), lang)
    is_in_plan, is_in_done_list = _kind_of_list(sentence.lead_in, lang)
    claims: list[Claim] = []
    voice: str | None = None
    subject: list[Token] = []
    blocked, is_aside, is_bare = "", False, False
    for number, (opener, clause) in enumerate(clauses):
        before, later = clauses[number - 1].tokens if number else [], clauses[number + 1 :]
        continues = opener in ("and", ",")
        own = itertools.takewhile(lambda token: not token.is_a("relative"), clause)
        is_dependent = continues and not any_is(own, "speaker", *AUXILIARIES)
        is_subordinate = any_is(clause[:1], "subordinator") or (
            opener == "aside" and (not before or _states_something(before))
        )
        is_aside = opener == "(" or is_subordinate or (is_aside and opener == "and")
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
        inherited = voice if is_dependent else None
        found = None if blocked else grammar.predicate(clause, lang, inherited)
        if found and found.voice == "bare":
            is_label = (
                bool(later)
                and later[0].opener == ":"
                and found.at == 0
                and not any_is(clause, "determiner")
                and not any(token.text[0] in "#@" for token in clause)
            )
            reports = grammar.stands_alone(clause, found.at, lang, sentence.is_item, is_in_done_list)
            # "It is a return trip, booked for May" only adds to a description.
            adds = opener in (",", "(") and found.at == 0 and has_predicate(before) and not claims
            # "The meeting booked for Monday, at ten, has been moved" only says which meeting.
            adds = adds or any(each.opener != "and" and _lacks_subject(each.tokens) for each in later)
            reports = reports and not (is_label or adds or sentence.speech.endswith("?"))
            is_bare = is_bare or reports
            found = found if reports and not is_pending else None
            if (
                found
                and found.at == 0
                and not is_in_plan
                and (is_in_done_list or any_is(clause[1:2], "determiner"))
            ):
                found = found._replace(voice="active")  # "Refunded the order" only drops its "I".
        if found is None or (is_in_plan and found.voice != "active"):
            voice = None if blocked else inherited or _carried_voice(clause, lang)
            continue
        if not (inherited and found.voice != "active") or _content(clause[: found.at]):
            subject = grammar.subject_of(clause, found.at) or _subject_before(clauses[:number], opener, found)
        voice = found.voice
        made = _claims(sentence.text, lang, clause + _continuation(later), found, subject)
        is_embedded = any_is(clause[: found.at], "relative") and not any_is(clause[: found.at], "asserting")
        is_embedded = is_embedded or (
            not claims and any(_states_something(each.tokens) for each in clauses[:number])
        )
        claims += [
            replace(claim, is_aside=is_aside, is_embedded=is_embedded, is_item=sentence.is_item)
            for claim in made
        ]
    return claims, is_bare


@functools.lru_cache(maxsize=16)  # Each item asks.
def _kind_of_list(lead_in: str, lang: Language) -> tuple[bool, bool]:
    """Whether these words open a plan, and whether they open a list of what was done."""
    tokens = tokenize(lead_in, lang)
    return any_is(tokens, "modal", "condition", "pending", "negation"), _opens_done_list(tokens)


def _opens_done_list(lead_in: list[Token]) -> bool:
    """As "Here is what I did:" and "I have:" do, and "I've reviewed the order:" does not."""
    last = next((token.verb for token in reversed(lead_in) if token.verb), None)
    is_open_perfect = any_is(lead_in, "speaker_auxiliary") and (last is None or last.action != "read")
    return any_is(lead_in, "speaker") and (is_open_perfect or any(token.acts for token in lead_in))


def _lacks_subject(clause: list[Token]) -> bool:
    start = next((at for at, token in enumerate(clause) if token.is_a(*AUXILIARIES)), None)
    return start is not None and not any_is(clause[:start], "speaker", "determiner", "other_subject")


def _states_something(clause: list[Token]) -> bool:
    return (has_predicate(clause) or any_is(clause, "speaker")) and not any_is(clause, "done")


def _carried_voice(clause: list[Token], lang: Language) -> str | None:
    """In "I checked the order and refunded it", the first clause claims nothing but names the speaker."""
    marks = ("speaker", "speaker_auxiliary") if lang.drops_subject else ("speaker",)
    is_active = any_is(clause[:2], *marks) and not any_is(clause, "perfect", "past", "present")
    if not any(token.verb for token in clause) and any_is(clause, *AUXILIARIES):
        return None
    return "active" if is_active else "other" if any_is(clause[:1], "other_subject") else None


def _subject_before(earlier: list[Clause], opener: str, found: grammar.Predicate) -> list[Token]:
    """The subject in "Order: refunded", or in "The meeting on May 3, 2026, has been moved"."""
    if opener == ":":
        return earlier[-1].tokens if earlier else []
    if found.voice == "active" or opener not in (",", ")"):
        return []
    return next((each.tokens for each in earlier if any_is(each.tokens[:1], "determiner")), [])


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
    pairs, has = list(itertools.pairwise(clause)), classes_of(clause)
    doers = (b for a, b in pairs[at:] if a.is_a("agentive") and b.word[0].isalpha() and not b.is_a("speaker"))
    common = Claim(
        sentence,
        lang,
        action,
        lemmas,
        voice,
        emphatic="emphasis" in has
        and any_is(itertools.takewhile(lambda token: token.word != ",", clause), "emphasis"),
        rest=_content(others),
        people=_people(clause, lang),
        dated="earlier" in has or (voice != "active" and ("already" in has or next(doers, None) is not None)),
        in_text=mentions(sentence, lang, "in_text"),
        successfully="successfully" in has,
        is_perfect=any_is(clause[:at], "speaker_auxiliary", "perfect"),
        is_definite=any_is(subject, "determiner") or any(t.text[-1:].isdecimal() for t in subject),
        says_i=voice == "active"
        and (lang.drops_subject or not lang.has_copula or mentions(sentence, lang, "speaker")),
        hedged="hedge" in has,
        is_about_all="all" in has,
        is_about_suite="suite" in has,
    )
    claims = []
    for phrase in objects:
        named = grammar.named_action(phrase, lang) if action in ("do", "run") else None
        if action in ("do", "run") and any_is(phrase, "tests"):
            named = "test"
        if action == "do" and not named and not _content(phrase) and voice in ("bare", "state"):
            continue
        if action == "do" and not named and voice == "bare" and not is_object_first:
            continue  # "Placed on 3 May"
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
        if token.classes or not token.text.istitle():
            continue
        goes_on = names and names[-1].endswith(before.text)
        is_placed = before.is_a("recipient") or not lang.has_copula or (names and before.is_a("conjunction"))
        if not (goes_on or is_placed) or lang.in_english(token.word) or lang.action_of_noun(token.word):
            continue
        if goes_on:
            names[-1] += f" {token.text}"
        else:
            names.append(token.text)
    return tuple(names)


def _is_filler(token: Token) -> bool:
    return token.is_a("filler") and not token.is_a("determiner")


def _content(tokens: list[Token]) -> tuple[str, ...]:
    return tuple([t.text for t in tokens if GRAMMAR.isdisjoint(t.classes) and t.word.strip("_,")])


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
