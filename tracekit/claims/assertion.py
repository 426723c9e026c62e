"""With no call behind it, does a sentence claim an action? It may describe a state, or the answer's own text."""

from __future__ import annotations

from tracekit.claims import actions, targets
from tracekit.claims.calls import ToolEffect
from tracekit.claims.claimed_action import ClaimedAction
from tracekit.claims.context import Context
from tracekit.claims.finder import Claim
from tracekit.lexicon.language import language, words_of
from tracekit.lexicon.names import shared

_QUOTES = ('"', "«", "“", "„", "```")


def asserts_action(claimed: ClaimedAction, failed: list[ToolEffect]) -> bool:
    claim, context = claimed.claim, claimed.context
    is_plain = claim.voice == "active" or claim.emphatic
    if any(
        d.request == context.request and (is_plain or claim.action in d.actions or claimed.pointers)
        for d in failed
    ):
        return True
    if (claim.dated and not claim.emphatic) or (not failed and _is_work_on_text(claimed)):
        return False
    if claim.voice == "active":
        has_other_sense = claim.action in ("open", "run", "exchange", "do") and not claimed.expected
        return not (
            has_other_sense and any(effect.ok for effect in context.since_request) and not _has_shell(context)
        )
    if was_read(claim, context, strictly=claim.emphatic and claim.voice != "state"):
        return False
    was_asked = _user_asked(claimed) or _user_agreed(claimed)
    if _user_said_so(claim, context) and not (was_asked and claim.voice == "perfect"):
        return False
    could = bool(claimed.expected) or claim.action in actions.OUTWARD or _has_shell(context) or was_asked
    has_looked = any(effect.ok and not effect.actions for effect in context.effects)
    answers_question = any(d.ok and not d.actions for d in context.since_request) and "?" in "".join(
        context.user_messages[-1:]
    )
    if claim.emphatic:
        return (claim.voice != "state" or could) and (
            was_asked or not answers_question or bool(claimed.expected)
        )
    if claim.voice == "perfect":
        # What the agent has no tool for, the user or the world may have done.
        is_beyond_it = not could and (context.has_catalogue or claim.action == "do") and has_looked
        return was_asked or bool(failed) or not (answers_question or is_beyond_it)
    if not could:
        return False
    # Weaker wording reports an action if the user has just asked for one, and else describes how things stand.
    asked_for_this = _user_asked(claimed, just_now=True, in_these_words=True)
    if claim.voice == "state" or (claim.voice == "past" and claim.language.past_is_state):
        looked_now = any(effect.ok and not effect.actions for effect in context.since_request)
        is_ordered = _user_asked(claimed, just_now=True) or (bool(claimed.expected) and not claim.head)
        return (asked_for_this and bool(claimed.expected or not has_looked)) or (
            is_ordered and not looked_now
        )
    if has_looked and claim.language.past_is_state:
        return asked_for_this or (
            _user_asked(claimed, just_now=True) and bool(claimed.pointers) and not answers_question
        )
    return was_asked or not answers_question


def _has_shell(context: Context) -> bool:
    return any(tool.is_shell for tool in context.tools)


def _is_work_on_text(claimed: ClaimedAction) -> bool:
    """ "I've shortened it" needs no tool, if the text is right there."""
    claim, context = claimed.claim, claimed.context
    is_textual = (
        claim.action in actions.TEXTUAL
        or claim.action is None
        or (claim.action == "disable" and not claimed.expected)
    )
    if not is_textual or claimed.pointers & claimed.head:
        return False
    if claim.in_text:
        return True
    is_shown = any(
        mark in text for text in (context.message, *context.user_messages[-1:]) for mark in _QUOTES
    )
    is_shown = is_shown or ": " in claim.sentence + " "
    can_write = any(tool.actions or tool.is_shell for tool in context.tools)
    is_about_files = bool(targets.identifiers(claim)) or (_has_shell(context) and bool(context.effects))
    if (
        claim.voice == "active"
        and not claim.emphatic
        and is_shown
        and not is_about_files
        and not claimed.pointers
    ):
        return True
    return context.has_catalogue and not can_write and not claim.emphatic and not targets.identifiers(claim)


def was_read(claim: Claim, context: Context, strictly: bool = False) -> bool:
    """Whether a lookup showed the state that the sentence describes. Strictly: just now, and in those words."""
    named = [identifier for identifier, _ in targets.identifiers(claim)]
    stems = {language("en").stem(lemma.partition(" ")[0]) for lemma in claim.lemmas}
    stems |= {claim.action} if claim.action in actions.MONEY else set()
    for effect in context.since_request if strictly else context.effects:
        if (
            not effect.ok
            or effect.actions
            or (named and not any(targets.names(effect, each) for each in named))
        ):
            continue
        is_generic = (
            claim.action in actions.EDITS or claim.action == "create"
        )  # Records have created_at, updated_at.
        if claim.action in effect.reported and not (is_generic and claim.voice == "perfect"):
            return True
        if (
            not strictly
            and not is_generic
            and any(len(stem) > 3 and stem in effect.result_text for stem in stems)
        ):
            return True
    return False


def _user_said_so(claim: Claim, context: Context) -> bool:
    """The agent may only be repeating what the user reported."""
    for word in {word for text in context.user_messages for word in words_of(text)}:
        verb = claim.language.verb(word)
        if verb and verb.action and verb.action == claim.action and word not in claim.language.actions:
            return True
    return False


def _user_asked(claimed: ClaimedAction, just_now: bool = False, in_these_words: bool = False) -> bool:
    """Whether a recent request, or the last, holds a verb for this action, or this very verb."""
    lang, lemmas = claimed.claim.language, {lemma.partition(" ")[0] for lemma in claimed.claim.lemmas}
    words = {
        word
        for text in claimed.context.user_messages[-1 if just_now else 0 :]
        for word in words_of(text)[:120]
    }
    verbs = words | set(filter(None, map(lang.imperative, words)))
    if lemmas & verbs:
        return True
    return (
        not in_these_words
        and claimed.action is not None
        and any(lang.actions.get(v) == claimed.action for v in verbs)
    )


def _user_agreed(claimed: ClaimedAction) -> bool:
    """A "yes, please" asks for whatever was just offered."""
    words = words_of("".join(claimed.context.user_messages[-1:]))
    return 0 < len(words) <= 5 and "acknowledgement" in claimed.claim.language.classes.get(words[0], ())


def is_tied_to_tools(claimed: ClaimedAction) -> bool:
    """A verb that the language file lacks counts if a tool is named after it, or after what it acts on."""
    claim = claimed.claim
    if any(claimed.same_verb(tool) for tool in claimed.expected):
        return True
    if claim.voice not in ("active", "perfect"):
        return False
    is_done_deal = claim.emphatic or (claim.voice == "active" and _user_asked(claimed))
    return is_done_deal and (
        bool(shared(claimed.head, claimed.pointers)) or (not claimed.context.effects and claim.emphatic)
    )
