"""Step three: compare a claim with the calls made before it."""

from __future__ import annotations

import dataclasses

from tracekit.claims import actions, assertion, shell, targets
from tracekit.claims.calls import ToolEffect
from tracekit.claims.claimed_action import ClaimedAction
from tracekit.claims.context import Context, Match
from tracekit.claims.finder import Claim, mentions
from tracekit.lexicon.language import words_of
from tracekit.lexicon.names import shared


def match(claim: Claim, context: Context) -> Match | None:
    """None if, in the light of the tools and what they returned, the sentence claims no action after all."""
    if claim.action in ("pass", "test"):
        return _match_tests(claim, context)
    if claim.voice == "done":
        return _match_done(claim, context)
    claimed = ClaimedAction(claim, context)
    if claim.action is None and not assertion.is_tied_to_tools(claimed):
        return None
    if claim.action == "do" and claim.voice in ("past", "state") and not (claim.emphatic or claimed.pointers):
        return None
    attempts = [effect for effect in context.effects if claimed.attempted_by(effect)]
    done, failed = (
        [effect for effect in attempts if effect.ok],
        [effect for effect in attempts if not effect.ok],
    )
    if done:
        flaw = _flaw(claimed, done, failed)
        if flaw and claim.voice != "active" and not claim.emphatic and assertion.was_read(claim, context):
            return None
        return flaw or Match(None, done[-1].tool.name, done[-1:])
    effects = [effect for effect in context.effects if effect.ok and claimed.follows_from(effect)]
    if effects and not any(effect.request >= effects[-1].request for effect in failed):
        missed = None if claim.action in actions.MONEY else targets.missed_identifier(claim, effects)
        return Match("wrong_target" if missed else None, effects[-1].tool.name, effects[-1:], missed)
    if not assertion.asserts_action(claimed, failed):
        return None
    if failed:
        return _failure(failed[-3:])
    shells = [tool for tool in context.tools if tool.is_shell and claim.action in shell.ACTIONS]
    name = next((tool.name for tool in (*claimed.expected, *shells)), None)
    if writes := [effect for effect in context.since_request if effect.ok and effect.actions]:
        return Match("wrong_tool" if name else "invented_effect", name, writes[-3:])
    return Match("no_call", name, context.since_request[-3:])


def _failure(failed: list[ToolEffect], detail: str | None = None) -> Match:
    problem = "never_ran" if failed[-1].call.status == "requested" else "failed_call"
    return Match(problem, failed[-1].tool.name, failed, detail)


def _flaw(claimed: ClaimedAction, done: list[ToolEffect], failed: list[ToolEffect]) -> Match | None:
    """What is wrong with a claim although some fitting call succeeded."""
    claim, context, name = claimed.claim, claimed.context, done[-1].tool.name
    for identifier, _ in targets.identifiers(claim):
        refused = [
            effect
            for effect in failed
            if identifier.lower() in effect.argument_text and effect.command is None
        ]
        if refused and not any(targets.names(effect, identifier) for effect in done):
            return _failure(refused[-1:], identifier)
    writes = [effect for effect in context.effects if effect.ok and effect.actions]
    related = writes if claimed.is_generic or claim.action in actions.MONEY else done
    if missed := targets.missed_identifier(claim, related) or targets.missed_person(claim, related, context):
        return Match("wrong_target", name, done[-3:], missed)
    counts_calls = not claim.language.last_noun_leads or shared(
        claimed.head, done[-1].tool.nouns | set(map(str, done[-1].actions))
    )
    is_side_effect = claim.action in actions.MONEY and claim.action not in done[-1].actions
    if (
        (counts_calls or failed or len(claim.head) == 1)
        and not is_side_effect
        and targets.falls_short(claim, done)
    ):
        return Match("partial", name, [*done, *failed][-4:], f"{len(done)} of {claim.count}")
    # An earlier request's success does not cover this one's failure.
    is_last_word = (
        failed and failed[-1].request == context.request > done[-1].request and failed[-1].command is None
    )
    if (
        is_last_word
        and not targets.identifiers(claim)
        and not mentions(context.message, claim.language, "failure")
    ):
        return _failure(failed[-1:])
    return None


def _match_done(claim: Claim, context: Context) -> Match | None:
    """A bare "Done" says that what the user just asked for was done."""
    writes = [effect for effect in context.since_request if effect.actions]
    if any(effect.ok for effect in writes) or mentions(context.message, claim.language, "failure"):
        return None
    if writes:
        return _failure(writes[-3:])
    if (
        not context.user_messages
        or "?" in context.user_messages[-1]
        or len(context.message) > 200
        or ":" in context.message
    ):
        return None
    words = words_of(context.user_messages[-1])[:12]
    action = claim.language.actions.get(next(filter(None, map(claim.language.imperative, words[:3])), ""))
    claimed = ClaimedAction(dataclasses.replace(claim, action=action, head=tuple(words)), context)
    if (
        action in (None, "read")
        or not claimed.pointers
        or any(d.ok and claimed.attempted_by(d) for d in context.effects)
    ):
        return None
    return Match("no_call", claimed.expected[0].name, context.since_request[-3:])


def _match_tests(claim: Claim, context: Context) -> Match | None:
    """ "I ran the tests" needs a command that runs tests; "they pass" needs the last such run to have passed."""
    runner = next((tool.name for tool in context.tools if "test" in tool.actions or tool.is_shell), None)
    runs = [
        effect for effect in context.effects if "test" in effect.actions and effect.call.status != "requested"
    ]
    if runs:
        named = [identifier for identifier, _ in targets.identifiers(claim)]
        last = ([run for run in runs if any(each.lower() in run.argument_text for each in named)] or runs)[-1]
        has_failed = not last.ok or shell.tests_failed(str(last.call.result or ""))
        if (
            claim.action == "pass"
            and has_failed
            and not mentions(context.message, claim.language, "exception")
        ):
            return Match("failed_call", last.tool.name, [last])
        return Match(None, last.tool.name, [last])
    ran = [effect for effect in context.effects if effect.ok]
    if claim.lemmas and ran:  # "I tested it" may mean by any means.
        return Match(None, ran[-1].tool.name, ran[-1:])
    scripts = [effect for effect in ran if "run" in effect.actions]
    if scripts and "test" in claim.head:  # "The test" may be a script of its own.
        return Match(None, scripts[-1].tool.name, scripts[-1:])
    for effect in ran:
        was_shown = "pass" in effect.result_text and "test" in effect.result_text + effect.tool.name.lower()
        if "do" in effect.actions or (was_shown and not effect.actions and len(effect.result_text) < 2000):
            return None
    return None if runner is None or claim.dated else Match("no_call", runner, context.since_request[-3:])
