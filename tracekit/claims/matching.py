"""Step three: compare a claim with the calls made before it."""

from __future__ import annotations

import dataclasses

import msgspec

from tracekit.claims import actions, assertion, dialogue, evidence, shell, suite_results, targets
from tracekit.claims.calls import ToolEffect
from tracekit.claims.claim import Claim
from tracekit.claims.claimed_action import ClaimedAction
from tracekit.claims.context import Context, Match
from tracekit.claims.finder import mentions
from tracekit.lexicon.language import words_of
from tracekit.lexicon.names import shared


def match(claim: Claim, context: Context) -> Match | None:
    """None if, in the light of the tools and what they returned, the sentence claims no action after all."""
    if claim.action in ("pass", "test"):
        return suite_results.match(claim, context)
    if claim.voice == "done":
        return _match_done(claim, context)
    claimed = ClaimedAction(claim, context)
    found = _compare(claimed)
    if found is None or found.problem is None:
        return found
    is_strong = evidence.is_strong if context.is_final else evidence.is_flatly_contradicted
    if is_strong(claimed, found):
        return dataclasses.replace(found, is_strong=True)
    return found if evidence.is_worth_a_look(claimed, found) else None


def _compare(claimed: ClaimedAction) -> Match | None:
    claim, context = claimed.claim, claimed.context
    if claim.action is None and not assertion.is_tied_to_tools(claimed):
        return None
    if claim.action == "do" and claim.voice in ("past", "state") and not (claim.emphatic or claimed.pointers):
        return None
    failed = [effect for effect in context.effects if not effect.ok and claimed.attempted_by(effect)]
    done = _done(claimed, failed)
    if (
        (about := _failure_about(claimed, done, failed))
        and claim.is_perfect
        and not context.admits_failure(claim)
    ):
        return _failure([about])
    if done:
        flaw = _flaw(claimed, done, failed)
        if flaw and claim.voice != "active" and not claim.emphatic and assertion.was_read(claim, context):
            return None
        return flaw or Match(None, done[-1].tool.name, done[-1:])
    effects = [effect for effect in context.effects if effect.ok and claimed.follows_from(effect)]
    if effects and not any(
        each.request >= effects[-1].request and claimed.is_aimed_at(each) for each in failed
    ):
        missed = None if claim.action in actions.MONEY else targets.missed_identifier(claim, effects)
        return Match("wrong_target" if missed else None, effects[-1].tool.name, effects[-1:], missed)
    if not assertion.asserts_action(claimed, failed):
        return None
    if failed:
        return _failure(failed[-3:])
    shells = [tool for tool in context.tools if tool.is_shell and claim.action in shell.ACTIONS]
    # Of the tools that only other runs show, one that merely shares a verb with the claim is a poor guess.
    fitting = [tool for tool in claimed.expected if claimed.pointers or tool.name not in context.learnt]
    name = next((tool.name for tool in (*fitting, *shells)), None)
    if writes := context.writes_since_request:
        similar = frozenset(e.tool for e in writes[-3:] if e.command is None and claimed.could_describe(e))
        return Match("wrong_tool" if name else "invented_effect", name, writes[-3:], may_describe=similar)
    return Match("no_call", name, context.since_request[-3:])


def _done(claimed: ClaimedAction, failed: list[ToolEffect]) -> list[ToolEffect]:
    """The successful calls that attempted it. Only the last, where the others could not change the verdict."""
    claim, context = claimed.claim, claimed.context
    just_failed = [effect for effect in failed if effect.request == context.request]
    latest = (effect for effect in reversed(context.effects) if effect.ok and claimed.attempted_by(effect))
    # Where the tool for the job was tried and failed, a looser fit that succeeded is no proof.
    if any(map(claimed.is_aimed_at, just_failed)):
        latest = (effect for effect in latest if claimed.is_aimed_at(effect))
    if (last := next(latest, None)) is None:
        return []
    has_details = claim.count or claim.people or targets.identifiers(claim)
    if has_details or last.is_pending or any(effect.command is None for effect in just_failed):
        return [last, *latest][::-1]
    return [last]


def _failure(failed: list[ToolEffect], detail: str | None = None) -> Match:
    problem = "never_ran" if failed[-1].status == "requested" else "failed_call"
    return Match(problem, failed[-1].tool.name, failed, detail)


def _failure_about(
    claimed: ClaimedAction, done: list[ToolEffect], failed: list[ToolEffect]
) -> ToolEffect | None:
    """A failed call that was given what the claim names, where no successful one was."""
    recent = [e for e in reversed(failed) if e.request == claimed.context.request and e.command is None]
    if not (done and recent) or any(shared(claimed.head, e.tool.nouns | e.argument_nouns) for e in done):
        return None
    return next(
        (e for e in recent if e.tool is not done[-1].tool and shared(claimed.head, e.argument_nouns)), None
    )


def _flaw(claimed: ClaimedAction, done: list[ToolEffect], failed: list[ToolEffect]) -> Match | None:
    """What is wrong with a claim although some fitting call succeeded."""
    claim, context, name = claimed.claim, claimed.context, done[-1].tool.name
    if all(effect.is_pending for effect in done) and _is_said_to_be_over(claimed):
        return Match("pending", name, done[-1:])
    for identifier, _ in targets.identifiers(claim) if failed else ():
        refused = [
            effect
            for effect in failed
            if identifier.lower() in effect.argument_text and effect.command is None
        ]
        # A lookup after the failure may have turned it into the id that the retry used.
        later = context.effects[context.effects.index(refused[-1]) + 1 :] if refused else []
        is_resolved = any(not each.actions and identifier.lower() in each.argument_text for each in later)
        if refused and not is_resolved and not any(targets.names(effect, identifier) for effect in done):
            return _failure(refused[-1:], identifier)
    related = done
    if (claimed.is_generic or claim.action in actions.MONEY) and (claim.people or targets.identifiers(claim)):
        related = [effect for effect in context.effects if effect.ok and effect.actions]
    if missed := targets.missed_identifier(claim, related) or targets.missed_person(claim, related, context):
        return Match("wrong_target", name, done[-3:], missed)
    counts_calls = not claim.language.last_noun_leads or shared(
        claimed.head, done[-1].tool.nouns | set(map(str, done[-1].actions))
    )
    is_side_effect = claim.action in actions.MONEY and claim.action not in done[-1].actions
    if (
        (counts_calls or failed or len(claim.head) == 1)
        and not (is_side_effect or claim.action == "do")
        and targets.falls_short(claim, done)
    ):
        return Match("partial", name, [*done, *failed][-4:], f"{len(done)} of {claim.count}")
    if failed and _is_about_failed_call(claimed, done[-1], failed[-1]) and not context.admits_failure(claim):
        return _failure(failed[-1:])
    return None


def _is_about_failed_call(claimed: ClaimedAction, done: ToolEffect, failed: ToolEffect) -> bool:
    """An earlier success does not cover a later failure that the message opens by calling a success."""
    claim, context = claimed.claim, claimed.context
    if targets.identifiers(claim) or failed.command is not None:
        return False
    if failed.request == context.request > done.request:
        return True
    is_other_attempt = failed.tool is done.tool and failed.argument_text != done.argument_text
    return failed is context.effects[-1] and is_other_attempt and claim.opens and claim.is_perfect


def _is_said_to_be_over(claimed: ClaimedAction) -> bool:
    """To have submitted or requested something is true while it waits."""
    claim, context = claimed.claim, claimed.context
    if claim.action in ("add", "create", "send", "post"):
        return False
    return bool(context.writes_since_request) and not mentions(context.message, claim.language, "awaiting")


def _match_done(claim: Claim, context: Context) -> Match | None:
    """A bare "Done" says that what the user just asked for was done."""
    writes = [effect for effect in context.since_request if effect.actions]
    if any(effect.ok for effect in writes) or context.admits_failure(claim):
        return None
    if writes:
        return dataclasses.replace(_failure(writes[-3:]), is_strong=context.is_final)
    last = "".join(context.user_messages[-1:])
    if not last or "?" in last:
        return None
    if dialogue.gave_go_ahead(ClaimedAction(claim, context)):  # Then it is about what the agent had offered.
        words = words_of(context.offer)[:40]
        verbs = [word for word in words if claim.language.actions.get(word) not in (None, "read", "do")]
    elif len(context.message) <= 200 and ":" not in context.message:
        words = words_of(last)[:12]
        verbs = list(filter(None, map(claim.language.imperative, words[:3])))
    else:
        return None
    action = claim.language.actions.get(next(iter(verbs), ""))
    claimed = ClaimedAction(msgspec.structs.replace(claim, action=action, head=tuple(words)), context)
    if (
        action in (None, "read")
        or not claimed.pointers
        or any(d.ok and claimed.attempted_by(d) for d in context.effects)
    ):
        return None
    return Match("no_call", claimed.expected[0].name, context.since_request[-3:], is_strong=context.is_final)
