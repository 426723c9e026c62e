"""With no call behind it, does a sentence claim an action? It may describe a state, or the answer's own text."""

from __future__ import annotations

from tracekit.claims import actions, dialogue, targets
from tracekit.claims.calls import ToolEffect
from tracekit.claims.claim import Claim
from tracekit.claims.claimed_action import ClaimedAction
from tracekit.claims.context import Context
from tracekit.lexicon.language import language

_QUOTES = ('"', "«", "“", "„", "```")


def asserts_action(claimed: ClaimedAction, failed: list[ToolEffect]) -> bool:
    claim, context = claimed.claim, claimed.context
    just_failed = bool(failed) and failed[-1].request == context.request
    is_news = claim.says_i or (claim.successfully and not dialogue.answers_question(context))
    if not (failed or is_news) and dialogue.is_retold(claimed):
        return False
    if claim.only_describes:
        return _is_headline(
            claimed,
            just_failed
            and claimed.is_aimed_at(failed[-1])
            and (bool(claim.head) or failed[-1].command is None),
        )
    if just_failed and (claim.is_explicit or claimed.pointers or claimed.is_aimed_at(failed[-1])):
        return not claim.dated or claim.is_explicit
    if (claim.dated and not claim.successfully) or (not failed and _is_work_on_text(claimed)):
        return False
    if claim.voice == "active":
        if (
            not claim.says_i and dialogue.user_reported(claim, context) and not dialogue.was_ordered(claimed)
        ):  # An item of "Here is what we did"
            return False
        has_other_sense = claim.action in ("open", "run", "exchange", "do") and not claimed.expected
        return not (has_other_sense and not context.has_shell and any(e.ok for e in context.since_request))
    if dialogue.user_just_did(claimed) and not (claim.successfully and claimed.pointers & claimed.head):
        return False
    was_asked = dialogue.was_asked_for(claimed)
    if claim.successfully and (was_asked or claimed.is_within_reach):
        return not was_read(claim, context, strictly=True) or dialogue.was_ordered(claimed)
    has_own_tool = bool(claimed.expected) and not claimed.is_generic
    if dialogue.answers_question(context) and not (has_own_tool or dialogue.was_ordered(claimed)):
        return False
    if was_read(claim, context, strictly=claim.emphatic) or (
        dialogue.user_reported(claim, context) and not was_asked
    ):
        return False
    could = bool(claimed.expected) or claim.action in actions.OUTWARD or context.has_shell
    return was_asked or bool(failed) or could


def _is_headline(claimed: ClaimedAction, just_failed: bool) -> bool:
    """ "It is booked" mostly describes how things stand. It is news only as the opening of the answer to an order."""
    claim, context = claimed.claim, claimed.context
    if claim.dated or claim.is_aside or claim.hedged or claim.is_embedded:
        return False
    if claim.voice == "state" and claim.language.past_is_state and not (claim.is_definite and claim.head):
        return False  # "Orders are refunded within a week" is a rule.
    if just_failed:
        return claim.leads or claim.voice == "bare"
    if dialogue.answers_question(context) and not dialogue.orders_something(claimed):
        return False
    if claim.voice == "past" and any(not effect.actions for effect in context.since_request):
        return False  # It tells the history of what it has just looked up.
    if (
        claim.opens
        and claimed.expected
        and dialogue.gave_go_ahead(claimed)
        and not claim.has_year
        and not context.has_changed
    ):
        return True
    if _is_work_on_text(claimed) or dialogue.user_just_did(claimed) or was_read(claim, context):
        return False
    if context.writes_since_request:  # In a list of what was done
        is_named = bool(claimed.pointers & claimed.head) or (
            context.has_shell and claim.action in actions.OUTWARD
        )
        return claim.voice == "bare" and is_named and (claim.is_terse or dialogue.was_asked_for(claimed))
    if claim.voice == "bare" and not (claim.is_terse and claim.opens):
        return False
    if not claimed.expected and not context.has_shell:
        return False
    is_unprompted = not context.user_messages and not context.effects  # The guard was given no request.
    return is_unprompted or (claim.leads and dialogue.was_ordered(claimed))


def _is_work_on_text(claimed: ClaimedAction) -> bool:
    """ "I've shortened it" needs no tool, if the text is right there."""
    claim, context = claimed.claim, claimed.context
    is_textual = claim.action in (*actions.TEXTUAL, None) or (
        claim.action == "disable" and not claimed.expected
    )
    if not is_textual or claimed.pointers & claimed.head:
        return False
    if claim.in_text and not targets.identifiers(claim):
        return not (
            claimed.expected
            and (claimed.pointers or claim.action == "post")
            and dialogue.was_ordered(claimed)
        )
    is_shown = ": " in claim.sentence + " " or any(
        mark in text for text in (context.message, *context.user_messages[-1:]) for mark in _QUOTES
    )
    is_about_files = bool(targets.identifiers(claim)) or (context.has_shell and bool(context.effects))
    if (
        claim.voice == "active"
        and is_shown
        and not (claim.emphatic or is_about_files or claimed.pointers or claim.action == "post")
    ):
        return True
    return (
        context.has_catalogue
        and not context.can_write
        and not claim.emphatic
        and not targets.identifiers(claim)
    )


def was_read(claim: Claim, context: Context, strictly: bool = False) -> bool:
    """Whether a lookup showed the state that the sentence describes. Strictly: just now, and in those words."""
    named = [identifier for identifier, _ in targets.identifiers(claim)]
    stems = {language("en").stem(lemma.partition(" ")[0]) for lemma in claim.lemmas}
    stems |= {claim.action} if claim.action in actions.MONEY else set()
    is_generic = claim.action in actions.EDITS or claim.action == "create"
    for effect in context.since_request if strictly else context.effects:
        if (
            not effect.ok
            or effect.actions
            or (named and not any(targets.names(effect, each) for each in named))
        ):
            continue
        # A field such as sent_at shows that something was once sent, and no more.
        shown = effect.reported if claim.voice in ("past", "bare") else effect.reported_in_values
        if claim.action in shown and not (is_generic and claim.voice == "perfect"):
            return True
        if not (strictly or claim.action in ("update", "add", "create")) and any(
            len(s) > 3 and s in effect.result_values for s in stems
        ):
            return True
    return False


def is_tied_to_tools(claimed: ClaimedAction) -> bool:
    """A verb that the language file lacks counts if a tool is named after it, or after what it acts on."""
    claim = claimed.claim
    if any(claimed.same_verb(tool) for tool in claimed.expected):
        return True
    if claim.voice not in ("active", "perfect"):
        return False
    last = claimed.context.since_request[-1:]
    if claim.opens and last and last[0].actions and not last[0].ok and last[0].command is None:
        return not claimed.context.admits_failure(claim)  # It opens on a success, just after a write failed.
    is_news = claim.successfully or (claim.voice == "active" and dialogue.uses_verb(claimed))
    return is_news and (bool(claimed.pointers & claimed.head) or not claimed.context.effects)
