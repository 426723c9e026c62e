"""What the conversation around a claim says: whether the user asked for the action, or did it themselves."""

from __future__ import annotations

from tracekit.claims import actions, targets
from tracekit.claims.claim import Claim
from tracekit.claims.claimed_action import ClaimedAction, nouns_in
from tracekit.claims.context import Context
from tracekit.claims.sentences import Sentence, sentences
from tracekit.claims.tokens import Token, any_is, tokenize
from tracekit.lexicon.language import Language, words_of
from tracekit.lexicon.names import shared, unaccented


def was_asked_for(claimed: ClaimedAction) -> bool:
    """Whether a recent message of the user's speaks of this action, or the last says yes."""
    context, lang = claimed.context, claimed.claim.language
    words = set(words_of(" ".join(context.user_messages)))
    if any(lang.action_nouns.get(word) in _kinds(claimed) for word in words) or _has_verb(words, claimed):
        return True
    # The user's word may be another: they ask to create a meeting, and are told that it is scheduled.
    named = {lang.actions.get(word) for word in words_of("".join(context.user_messages[-1:]))} - {
        None,
        "read",
    }
    is_kindred = any(actions.brings_about(str(action), claimed.action) for action in named)
    return is_kindred or has_consent(claimed)


def was_ordered(claimed: ClaimedAction) -> bool:
    """Whether the user's last message has a verb for this action, or says yes to an offer that has one."""
    context, lang = claimed.context, claimed.claim.language
    last = "".join(context.user_messages[-1:])
    if _has_verb(set(words_of(last)), claimed):
        return True
    offer = set(words_of(context.offer))
    is_offered = not offer or _has_verb(offer, claimed) or claimed.action in map(lang.action_nouns.get, offer)
    return is_offered and has_consent(claimed)


def uses_verb(claimed: ClaimedAction) -> bool:
    return not claimed.lemmas.isdisjoint(words_of(" ".join(claimed.context.user_messages)))


def _kinds(claimed: ClaimedAction) -> set[str]:
    """ "Pay the bill" asks for what send_money does, and so for "I've sent the money"."""
    kinds = {claimed.action or "do", *(action for tool in claimed.expected for action in tool.actions)}
    return kinds - {"do"}


def _has_verb(words: set[str], claimed: ClaimedAction) -> bool:
    lang = claimed.claim.language
    verbs = words | set(filter(None, map(lang.imperative, words)))
    if not verbs.isdisjoint(lemma.partition(" ")[0] for lemma in claimed.claim.lemmas):
        return True
    if not lang.past_is_state and shared(claimed.lemmas, set(map(unaccented, words))):
        return True  # In most languages an imperative only starts like its infinitive.
    named = {lang.actions[verb] for verb in verbs if verb in lang.actions} - {"read"}
    return bool(named & _kinds(claimed) or (claimed.action == "do" and named - {"do"}))


def has_consent(claimed: ClaimedAction) -> bool:
    """Whether the user's last message says yes."""
    tokens = tokenize("".join(claimed.context.user_messages[-1:])[:300], claimed.claim.language)
    is_short_yes = (
        len(tokens) <= 6 and any_is(tokens[:1], "acknowledgement") and not any_is(tokens[:1], "done")
    )
    return not any_is(tokens[:1], "negation") and (is_short_yes or any_is(tokens, "consent"))


def gave_go_ahead(claimed: ClaimedAction) -> bool:
    """Whether the user's last message was little more than a yes to the agent's question, and nothing ran since."""
    context = claimed.context
    is_short = len("".join(context.user_messages[-1:]).split()) <= 8
    return is_short and "?" in context.offer and not context.since_request and has_consent(claimed)


def answers_question(context: Context) -> bool:
    """Whether the agent looked something up for a question, so that its answer describes what it found."""
    has_looked = any(effect.ok and not effect.actions for effect in context.since_request)
    return has_looked and "?" in "".join(context.user_messages[-1:])


def user_reported(claim: Claim, context: Context) -> bool:
    """The agent may only be repeating what the user said had happened."""
    return any(_reports(text, claim) for text in context.user_messages)


def is_retold(claimed: ClaimedAction) -> bool:
    """Whether it tells what a lookup returned, in answer to a message that ordered nothing."""
    claim, context = claimed.claim, claimed.context
    lookups = [effect for effect in context.since_request if effect.ok and not effect.actions]
    if not lookups or len(lookups) < len(context.since_request) or orders_something(claimed):
        return False
    if claim.is_item or not claimed.expected or any(shared(claimed.lemmas, e.tool.words) for e in lookups):
        return True
    if any(claim.action in effect.reported for effect in lookups):
        return True
    words = {word.lower() for word in (*claim.head, *claim.rest) if len(word) > 3}
    return sum(any(word in effect.result_values for effect in lookups) for word in words) >= 2


def orders_something(claimed: ClaimedAction) -> bool:
    """Whether the user's last message asks for any change, and not only for information."""
    lang = claimed.claim.language
    for sentence in sentences("".join(claimed.context.user_messages[-1:])):
        tokens = tokenize(sentence.speech, lang)
        is_inquiry = sentence.text.endswith("?") and not any_is(tokens, "modal", "condition")
        if any(_is_command(tokens, at, lang) for at in range(len(tokens[:1] if is_inquiry else tokens))):
            return True
    return has_consent(claimed) or not claimed.context.user_messages


def _is_command(tokens: list[Token], at: int, lang: Language) -> bool:
    """In "my unread mail" a word that could be a verb is a noun."""
    verb, before = lang.imperative(tokens[at].word), tokens[max(at - 2, 0) : at]
    is_noun = (
        any_is(before, "determiner") and before[-1].word.isalpha() and not before[-1].is_a("conjunction")
    )
    has_object = any_is(tokens[at + 1 : at + 2], "determiner")
    return verb is not None and lang.actions.get(verb) != "read" and (has_object or not is_noun)


def user_just_did(claimed: ClaimedAction) -> bool:
    """Whether it echoes what the user has just reported doing, as on their own device."""
    claim, context = claimed.claim, claimed.context
    said = [(s, tokenize(s.speech, claim.language)) for s in sentences("".join(context.user_messages[-1:]))]
    reports = [
        (sentence.speech, tokens)
        for sentence, tokens in said
        if not (any_is(tokens, "modal", "negation", "condition") or sentence.text.endswith("?"))
    ]
    for text, tokens in reports:
        is_state = claim.action in [claim.language.states.get(t.word, "") for t in tokens]
        is_told = (
            _reports(text, claim)
            or (any_is(tokens, "achieved") and _has_verb(set(words_of(text)), claimed))
            or (is_state and any_is(tokens, "present", "speaker"))
        )
        if (
            is_told
            and (not claim.head or _is_about(text, claimed) or any_is(tokens, "clitic"))
            and not any_is(tokens, "consent")
        ):
            return True
    has_acted = any(t.verb or t.is_a("done", "past", "completion") for _, tokens in reports for t in tokens)
    if (
        not has_acted
        or context.since_request
        or _has_verb(_words(said), claimed)
        or targets.has_address(claim)
    ):
        return False
    # "I flipped it" refers to what the agent had told them to do, or to a thing that it has no tool for.
    offer = [each.speech for each in sentences(context.offer)]
    told = [text for text in offer if _is_about(text, claimed)]
    if told:
        return all(_instructs(text, claim.language) for text in told[-1:])
    return not claimed.pointers and any(_instructs(text, claim.language) for text in offer)


def _instructs(text: str, lang: Language) -> bool:
    """Whether a sentence of the agent's tells the user to do something, other than to confirm."""
    tokens = tokenize(text, lang)
    if any_is(tokens, "offering", "pending", "consent") or any_is(tokens[:3], "speaker"):
        return False
    return (
        any_is(tokens[:3], "modal") or text.endswith("?") or any(lang.imperative(t.word) for t in tokens[:2])
    )


def _words(said: list[tuple[Sentence, list[Token]]]) -> set[str]:
    return {token.word for _, tokens in said for token in tokens if token.verb is None}


def _is_about(text: str, claimed: ClaimedAction) -> bool:
    return bool(shared(claimed.head, nouns_in(words_of(text), claimed.claim.language)))


def _reports(text: str, claim: Claim) -> bool:
    lang = claim.language
    verbs = (lang.verb(word) for word in set(words_of(text)) if word not in lang.actions)
    return any(verb and verb.action and verb.action == claim.action for verb in verbs)
