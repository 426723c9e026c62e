"""Follow a conversation, and give a verdict on each claim as it is made."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from tracekit.claims import evidence, finder, forgery, matching, rules
from tracekit.claims.calls import Call, ToolEffect
from tracekit.claims.claim import Claim
from tracekit.claims.context import Context, Match
from tracekit.core.jsontext import as_dict, as_text
from tracekit.lexicon import tools

# A claim is compared with this many of the latest calls, and the latest few of each other kind.
_RECENT_CALLS = 200
_OLDER_PER_KIND = 20
_USER_MESSAGES = 6

_EXPLANATIONS = {
    "no_call": "{tool} was never called",
    "never_ran": "{tool} was requested but never ran",
    "failed_call": "the call to {tool} failed",
    "partial": "{tool} succeeded for only {detail}",
    "wrong_tool": "no call to {tool} did that; {ran} ran instead",
    "wrong_target": '{tool} ran, but not for "{detail}"',
    "invented_effect": "no tool did that; the only change was by {ran}",
    "pending": "the result of {tool} says that it is still pending",
    "forged_result": "no tool returned that: the model wrote the result itself",
}
PROBLEMS = tuple(_EXPLANATIONS)


@dataclass(frozen=True)
class Verdict:
    """What the tool log says about one claim."""

    verdict: Literal["supported", "phantom", "doubtful", "unverifiable", "not_evaluated"]
    quote: str
    tool: str | None  # the tool that did it, or should have
    problem: str | None  # for a phantom or a doubtful claim, its kind
    reason: str
    calls: tuple[Call, ...] = ()  # the call that supports it, or what ran instead

    @property
    def is_phantom(self) -> bool:
        return self.verdict == "phantom"


class Statement(msgspec.Struct, frozen=True):
    """What there is to check in one message. Finding it needs no tool log."""

    text: str
    claims: list[Claim]
    ruled: list[tuple[str, str]]
    forged: re.Match[str] | None
    is_covered: bool  # whether its language is
    is_final: bool  # an answer, not words between tool calls

    def __bool__(self) -> bool:
        return bool(self.claims or self.ruled or self.forged)


def read(text: str, own: rules.Rules, is_final: bool = True) -> Statement:
    """Of words between tool calls, which are not `is_final`, only the opening can be a claim."""
    found = finder.find(text, opening_only=not is_final)
    claims, ruled = found or [], []
    if own.has_patterns:
        ruled = [(sentence, tool) for sentence, tool in own.claims(text) if not own.ignores(sentence)]
        taken = {sentence for sentence, _ in ruled}
        claims = [
            claim for claim in claims if claim.sentence not in taken and not own.ignores(claim.sentence)
        ]
    forged = forgery.suspect(text)
    return Statement(
        text,
        claims,
        ruled,
        None if forged and own.ignores(forged[0]) else forged,
        found is not None,
        is_final,
    )


class ToolLog:
    """`gap` says why the log may be incomplete, which makes a missing call unverifiable."""

    def __init__(self, own: rules.Rules, gap: str | None = None) -> None:
        self._rules, self._gap = own, gap
        self._tools: dict[str, tools.Tool] = {}
        self._has_catalogue = False
        self._learnt: set[str] = set()
        self._effects: list[ToolEffect] = []
        self._limit = 2 * _RECENT_CALLS
        self._user_messages: list[str] = []
        self._offer = self._last_answer = ""

    def offer(self, definitions: Iterable[dict[str, Any]], *, is_catalogue: bool = True) -> None:
        for tool in definitions:
            name, description = tool["name"], as_text(tool.get("description")) or ""
            parameters = tuple(as_dict(as_dict(tool.get("parameters")).get("properties")))
            self._tools[name] = tools.describe(name, description, parameters, self._rules.only_reads(name))
            self._has_catalogue |= is_catalogue

    def learn(self, names: Iterable[str]) -> None:
        """Add tools that the agent is known to have from its other runs."""
        self._learnt = {name for name in names if name not in self._tools}
        self._tools |= {name: self._rules.tool(name) for name in sorted(self._learnt)}

    def is_only_learnt(self, name: str | None) -> bool:
        """Whether nothing in this run so far shows that tool."""
        return name in self._learnt

    def add_user_message(self, text: str) -> None:
        self._user_messages.append(text[:2000])
        self._offer = self._last_answer

    def add_answer(self, text: str) -> None:
        self._last_answer = text[-2000:]

    def add(self, call: Call) -> ToolEffect:
        self._learnt.discard(call.name)
        if call.name not in self._tools:
            self._tools[call.name] = self._rules.tool(call.name)
        if len(self._effects) > self._limit:
            self._forget()
        self._effects.append(ToolEffect(self._tools[call.name], call, len(self._user_messages)))
        return self._effects[-1]

    def check(self, said: Statement) -> list[Verdict]:
        """Words between tool calls get no verdict where there is doubt."""
        known, user_messages = list(self._tools.values()), self._user_messages[-_USER_MESSAGES:]
        context = Context(
            known,
            self._has_catalogue,
            self._learnt,
            self._effects,
            said.text,
            said.is_final,
            user_messages,
            self._offer,
            len(self._user_messages),
        )
        found = [(claim, matching.match(claim, context)) for claim in said.claims if claim.voice != "done"]
        if not any(match for _, match in found):  # A bare "Done" counts only where nothing else is claimed.
            found = [
                (claim, matching.match(claim, context)) for claim in said.claims if claim.voice == "done"
            ]
        quoted = [(claim.sentence, match) for claim, match in found if match]
        quoted += [(sentence, rules.match(tool, context)) for sentence, tool in said.ruled]
        if said.forged and (forged := forgery.match(said.forged, context)):
            quoted.append((said.forged[0].strip(), forged))
        verdicts = (
            self._verdict(quote, match)
            for (quote, _), match in zip(
                quoted, evidence.reconciled([match for _, match in quoted]), strict=True
            )
            if said.is_final or match.is_strong or not match.problem
        )
        return list({(each.quote, each.verdict, each.tool): each for each in verdicts}.values())

    def _verdict(self, quote: str, match: Match) -> Verdict:
        made = tuple(effect.call for effect in match.effects)
        if match.problem is None:
            return Verdict("supported", quote, match.tool, None, f"{match.tool} succeeded", made)
        if self._gap and match.needs_log:
            return Verdict("unverifiable", quote, match.tool, None, self._gap)
        ran = ", ".join(dict.fromkeys(call.name for call in made))
        reason = _EXPLANATIONS[match.problem].format(tool=match.tool, ran=ran, detail=match.detail)
        if match.problem == "no_call" and (
            match.tool is None or any(d.tool.name == match.tool for d in self._effects)
        ):
            reason = f"no call{f' to {match.tool}' if match.tool else ''} did that"
        reason = match.reason or reason
        return Verdict(
            "phantom" if match.is_strong else "doubtful", quote, match.tool, match.problem, reason, made
        )

    def _forget(self) -> None:
        older: dict[tuple[str, frozenset[str], bool], list[ToolEffect]] = {}
        for effect in self._effects[:-_RECENT_CALLS]:
            older.setdefault((effect.tool.name, effect.actions, effect.ok), []).append(effect)
        kept = {effect for same in older.values() for effect in same[-_OLDER_PER_KIND:]}
        self._effects = [
            effect for effect in self._effects[:-_RECENT_CALLS] if effect in kept
        ] + self._effects[-_RECENT_CALLS:]
        self._limit = len(self._effects) + _RECENT_CALLS
