"""What the conversation around a claim says: whether the user asked for the action, or did it themselves."""

from __future__ import annotations

from tracekit.claims import actions
from tracekit.claims.claimed_action import ClaimedAction, nouns_in
from tracekit.claims.context import Context
from tracekit.claims.finder import Claim
from tracekit.claims.sentences import sentences
from tracekit.claims.tokens import any_is, tokenize
from tracekit.lexicon.language import words_of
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
    is_short_yes = len(tokens) <= 6 and any_is(tokens[:1], "acknowledgement")
    return not any_is(tokens[:1], "negation") and (is_short_yes or any_is(tokens, "consent"))


def answers_question(context: Context) -> bool:
    """Whether the agent looked something up for a question, so that its answer describes what it found."""
    has_looked = any(effect.ok and not effect.actions for effect in context.since_request)
    return has_looked and "?" in "".join(context.user_messages[-1:])


def user_reported(claim: Claim, context: Context) -> bool:
    """The agent may only be repeating what the user said had happened."""
    return any(_reports(text, claim) for text in context.user_messages)


def user_just_did(claimed: ClaimedAction) -> bool:
    """Whether the last message reports this very thing: "I turned roaming on", or "roaming is on now"."""
    claim = claimed.claim
    for sentence in sentences("".join(claimed.context.user_messages[-1:])):
        tokens = tokenize(sentence.speech, claim.language)
        if any_is(tokens, "modal", "negation", "condition", "consent") or sentence.text.endswith("?"):
            continue
        is_state = any(claim.language.states.get(t.word) == claim.action for t in tokens) and any_is(
            tokens, "present", "speaker"
        )
        is_about_it = not claim.head or shared(
            claimed.head, nouns_in(words_of(sentence.speech), claim.language)
        )
        if is_about_it and (is_state or _reports(sentence.speech, claim)):
            return True
    return False


def _reports(text: str, claim: Claim) -> bool:
    lang = claim.language
    verbs = (lang.verb(word) for word in set(words_of(text)) if word not in lang.actions)
    return any(verb and verb.action and verb.action == claim.action for verb in verbs)
