"""Read one clause: does it say that something was done, and in whose voice?"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from tracekit.claims.tokens import AUXILIARIES, Token, all_are, any_is, has_predicate
from tracekit.lexicon.language import Language, Verb

_PEOPLE = ("customer", "user", "contact")
_NO_PARTICIPLE = frozenset(("passed", "successful", "settled", "completion", "achieved"))


class Predicate(NamedTuple):
    """`voice` is active (I did), perfect (it has been), past (it was), state (it is) or bare (no auxiliary)."""

    at: int
    action: str | None
    lemmas: tuple[str, ...]
    voice: str


def blocker(clause: list[Token], lang: Language) -> str:
    """Why nothing in the clause is a claim: "denied" (or only wished for), or "supposed" (or reported)."""
    if not any_is(clause, "negation", "modal", "condition", "hearsay"):
        return ""
    auxiliary = next((at for at, token in enumerate(clause) if token.is_a(*AUXILIARIES)), 0)
    end = next(
        (at for at, t in enumerate(clause) if at >= auxiliary and (t.acts or t.is_a("passed"))), len(clause)
    )
    if any_is(clause[end + 1 : end + 2], "negation"):
        return "denied"
    before = clause if lang.verb_last else clause[:end]
    for at, token in enumerate(before):
        if token.is_a("condition") or (token.is_a("hearsay") and _is_reported(clause, at, before)):
            return "supposed"
        # "I can confirm that it has been sent" asserts what follows.
        asserts = token.is_a("modal") and any_is(before[at + 1 : -1], "asserting")
        if token.is_a("negation", "modal") and not asserts:
            return "denied"
    return ""


def _is_reported(clause: list[Token], at: int, before_verb: list[Token]) -> bool:
    """Whether a word such as "says" or "found" governs a statement. In "I found the message" it governs none."""
    is_own_step = any_is(clause[:1], "speaker") and not any(
        t.acts or t.is_a("modal", "passed", *AUXILIARIES) for t in clause[at + 1 :]
    )
    return not (is_own_step or any_is(before_verb[at + 1 :], "speaker"))


def predicate(clause: list[Token], lang: Language, inherited: str | None) -> Predicate | None:
    """`inherited` is the voice of the clause before, which a verb with no subject of its own continues."""
    bare = unknown = None
    for at, token in enumerate(clause):
        may_stand_in = not token.classes.isdisjoint(_NO_PARTICIPLE) or token.word in lang.states
        if may_stand_in and (found := _without_participle(clause, at, lang)):
            return found
        if token.verb is None or (
            token.is_a("aspect") and any(t.word.endswith("ing") for t in clause[at + 1 : at + 2])
        ):
            continue  # "I've started searching" starts nothing.
        lemmas, action = _with_particle(token.verb, clause, at, lang)
        voice = _voice_of_verb(clause, at, lang, action)
        opens = lang.verb_last or all_are(clause[:at], "filler", "clitic")
        if voice is None and inherited and opens and token.verb.form == "participle":
            voice = inherited
        if voice == "other" or action == "read":
            continue
        if voice and (action or not lang.verb_last):
            return Predicate(at, action, lemmas, voice)
        if voice:  # Where the verb comes last, any word before it may look like one.
            unknown = Predicate(at, action, lemmas, voice)
        elif action is None:
            unknown = unknown or Predicate(at, action, lemmas, "bare")
        elif action != "call" and (bare is None or at == len(clause) - 1):
            bare = Predicate(at, action, lemmas, "bare")
    return bare or unknown


def _without_participle(clause: list[Token], at: int, lang: Language) -> Predicate | None:
    """The tests pass; the booking was successful; the lights are off; I managed to send it."""
    token, after = clause[at], clause[at + 1 :]
    if (
        token.is_a("passed")
        and any_is(clause, "tests")
        and not any_is(clause[at - 1 : at], "preposition", "determiner")
    ):
        is_verb = not any_is(after[:1], "determiner") or any_is(after[:4], "tests")
        return Predicate(at, "pass", (), "perfect") if is_verb else None
    if token.is_a("successful") and not (after and not after[0].classes):
        action = named_action(subject_of(clause, at), lang)
        is_terse = not after and at <= 3 and not any_is(clause, "determiner")  # "Refund complete."
        is_said = " " in token.word or is_terse or _voice(clause, at, lang) in ("past", "state", "perfect")
        return Predicate(at, action, (), "perfect") if action and is_said else None
    if token.is_a("settled") and (action := named_action(subject_of(clause, at), lang)):
        voice = _voice(clause, at, lang) or ("bare" if not after and at <= 3 else None)
        if voice in ("state", "perfect", "bare") and (not after or after[0].classes):
            return Predicate(at, action, (), voice)
    if (
        token.is_a("completion")
        and (subject := subject_of(clause, at))
        and not any_is(subject, "other_subject", "relative")
    ):
        action = lang.completions[token.word]
        named = named_action(subject, lang)
        # A parcel that is on its way was not sent by the agent.
        if action == "do" or named == action or any_is(after[:1], "recipient"):
            return Predicate(at, named if action == "do" and named else action, (), "perfect")
    if token.word in lang.states and _ends_state(after) and _voice(clause, at, lang) == "state":
        return Predicate(at, lang.states[token.word], (), "state")
    if token.is_a("achieved"):
        for offset, verb in enumerate(after[:4], 1):
            if (lemma := lang.infinitive(verb.word)) and lang.actions[lemma] != "read":
                return Predicate(at + offset, lang.actions[lemma], (lemma,), "active")
    return None


def _ends_state(after: list[Token]) -> bool:
    """ "It is on" and "it is on in the kitchen" are states; "it is on the table" is not."""
    return not after or after[0].is_a("filler", "preposition", "conjunction")


def _with_particle(
    verb: Verb, clause: list[Token], at: int, lang: Language
) -> tuple[tuple[str, ...], str | None]:
    """ "Turned the lights off" is "turn off"."""
    near = clause[max(at - 1, 0) : at] if lang.verb_last else clause[at + 1 : at + 9]
    for offset, token in enumerate(near):
        phrase = f"{verb.lemmas[0]} {token.word}"
        # Away from its verb, a preposition is a particle only if no noun follows it.
        is_particle = offset == 0 or not token.is_a("preposition") or _ends_state(clause[at + offset + 2 :])
        if phrase in lang.actions and is_particle:
            return (phrase,), lang.actions[phrase]
    return verb.lemmas, verb.action


def _voice_of_verb(clause: list[Token], at: int, lang: Language, action: str | None) -> str | None:
    verb, voice = clause[at].verb, _voice(clause, at, lang)
    assert verb is not None
    if verb.form == "participle":
        return voice
    if not action or (at and clause[at - 1].is_a("relative") and at > 1):
        return "other"
    if verb.form == "first_person":
        return "active"
    if voice or verb.form == "impersonal":
        return voice or "perfect"
    if lang.has_copula:
        return "other"
    # Russian drops "I" before a past tense, also after the object. Any other word there may be the doer.
    doers = (t for t in clause[:at] if not t.is_a("filler", "clitic", "determiner", "acknowledgement"))
    is_speaker = any_is(clause[:at], "speaker") or all(
        lang.in_english(t.word) not in (None, *_PEOPLE) for t in doers
    )
    return "active" if is_speaker else "other"


def _voice(clause: list[Token], at: int, lang: Language) -> str | None:
    """Read the auxiliaries of a verb. "other" means that someone else did it, or that it only describes."""
    start = 0 if lang.verb_last else at
    while start and clause[start - 1].is_a("filler", "clitic", "speaker", *AUXILIARIES):
        start -= 1
    group = clause if lang.verb_last else clause[start:at]
    before = clause[:start]
    classes = {name for token in group for name in token.classes}
    is_passive = not classes.isdisjoint(("perfect", "past", "present"))
    if is_passive and "speaker" in classes and lang.past_is_state:
        return "other"  # "I've been assigned the task"
    if not is_passive and ("speaker" in classes or (lang.drops_subject and "speaker_auxiliary" in classes)):
        # "The file I created" mentions an action without reporting it.
        describes = len(before) > 1 and not before[-1].classes and before[-2].is_a("determiner")
        return "other" if describes and "speaker_auxiliary" not in classes else "active"
    if group and len(before) > 1 and before[-1].is_a("relative") and not any_is(before[-3:], "asserting"):
        return "other"
    if "perfect" in classes or {"reflexive", "chain"} <= classes:
        return "perfect"
    if "past" in classes or "reflexive" in classes:
        return "past"
    if "present" in classes:
        return "state"
    is_others = not classes.isdisjoint(("chain", "speaker_auxiliary", "other_subject"))
    return "other" if is_others or any_is(before[-1:], "other_subject") else None


def stands_alone(clause: list[Token], at: int, lang: Language, is_item: bool, is_in_done_list: bool) -> bool:
    """Whether a participle with no auxiliary reports an action ("Email sent"), or is only an adjective."""
    before = [token for token in clause[:at] if not token.is_a("filler", "acknowledgement")]
    after = [token for token in clause[at + 1 :] if not token.is_a("filler")]
    if any_is(before, "other_subject", "relative"):
        return False
    if not lang.has_copula:
        return len(before) <= 10
    ends_phrase = not after or after[0].is_a("preposition") or not after[0].text[0].islower()
    if before:
        is_short = len(before) <= (8 if lang.verb_last else 5) and not any_is(clause, *AUXILIARIES, "speaker")
        return is_short and ends_phrase and not before[-1].is_a("determiner", "preposition")
    if clause[at].word in lang.first_words and not is_in_done_list:
        return False  # "Set the mode to 4G" is an instruction.
    own_words = list(itertools.takewhile(lambda token: not token.is_a("relative"), after))
    if any_is(own_words[:5], *AUXILIARIES, "modal") and not any_is(after[:1], "determiner"):
        return False  # "Cancelled flights are refunded."
    is_heading = is_item and bool(after) and after[0].text.istitle()
    is_terse = len(own_words) <= 8 and not has_predicate(own_words) and not is_item
    return is_in_done_list or is_terse or any_is(after[:1], "determiner") or (ends_phrase and not is_heading)


def subject_of(clause: list[Token], at: int) -> list[Token]:
    start = max((i + 1 for i, token in enumerate(clause[:at]) if token.is_a("asserting")), default=0)
    return [
        t
        for t in clause[start:at]
        if t.is_a("determiner") or not t.is_a("filler", "speaker", "acknowledgement", *AUXILIARIES)
    ]


def named_action(phrase: list[Token], lang: Language) -> str | None:
    """The action that a noun phrase names, as "the booking cancellation" names a cancelling."""
    found = None
    for at, token in enumerate(phrase):
        if token.is_a("preposition", "relative") and not token.is_a("determiner") and at:
            break
        if action := lang.action_of_noun(token.word):
            found = action if lang.last_noun_leads else found or action
    return found
