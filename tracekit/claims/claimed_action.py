"""A claim in the terms that tools are described in: which tool it is about, and which calls attempted it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Set

from tracekit.claims import actions, shell
from tracekit.claims.calls import Tool, ToolEffect
from tracekit.claims.claim import Claim
from tracekit.claims.context import Context
from tracekit.lexicon.language import Language, language, words_of
from tracekit.lexicon.memo import Memo
from tracekit.lexicon.names import nouns_of, shared, split_name, unaccented

# How well a tool answers to a claim: points for its verb, and for its nouns.
_SAME_VERB, _SAME_ACTION, _KINDRED_ACTION = 2.5, 2.0, 0.5
_HEAD_NOUN, _ANY_NOUN, _DESCRIBED = 2.0, 1.0, 0.25
_CLEAR = 2.0
# Stems of argument names by which a call tells people what it did.
_NOTIFYING = frozenset(("notifi", "notif", "send"))
_INVITING = frozenset(("invit", "attende", "particip", "guest"))


def nouns_in(words: Iterable[str], lang: Language) -> frozenset[str]:
    """Stems to compare with tool names: the words' own, and those of their English equivalents."""
    return frozenset().union(*map(_known_nouns(lang).__getitem__, words))


@functools.cache
def _known_nouns(lang: Language) -> Memo[frozenset[str]]:
    return Memo(lambda word: _nouns_in_word(word, lang))


def _nouns_in_word(word: str, lang: Language) -> frozenset[str]:
    whole = word.lower()
    parts = [part for part in split_name(whole) if part not in lang.common]
    english = filter(None, map(lang.in_english, {*parts, whole}))
    return nouns_of([*map(unaccented, parts), *english])


@functools.lru_cache(maxsize=4096)
def _has_verb(tool: Tool, lemmas: frozenset[str]) -> bool:
    return bool(shared(lemmas, tool.words))


@functools.lru_cache(maxsize=4096)
def _fit_of_verb(tool: Tool, action: str | None, lemmas: frozenset[str]) -> float:
    if action not in actions.GENERIC and _has_verb(tool, lemmas):
        return _SAME_VERB
    if action in tool.actions and action != "do":
        return _SAME_ACTION
    return _KINDRED_ACTION * any(actions.brings_about(each, action) for each in tool.actions)


class ClaimedAction:
    def __init__(self, claim: Claim, context: Context) -> None:
        self.claim, self.context, self.action = claim, context, claim.action
        self.head = nouns_in(claim.head, claim.language)
        self.nouns = self.head | nouns_in(claim.rest, claim.language)
        self.lemmas = frozenset(unaccented(lemma.partition(" ")[0]) for lemma in claim.lemmas)
        self.is_generic = self.action is None or self.action in actions.GENERIC
        fits = {tool: self._fit(tool) for tool in context.tools if tool.actions and not tool.is_shell}
        if self.action is None and any(map(self.same_verb, fits)):  # A verb that only a tool's name knows
            fits = {tool: fit for tool, fit in fits.items() if self.same_verb(tool)}
        best = max(fits.values(), default=0)
        self.expected = [tool for tool, fit in fits.items() if fit == best >= _CLEAR]
        # The nouns by which the claim points at those tools. With none, only its verb does.
        self.pointers = {noun for tool in self.expected for noun in shared(self.nouns, tool.nouns)}

    def same_verb(self, tool: Tool) -> bool:
        return _has_verb(tool, self.lemmas)

    def _fit(self, tool: Tool) -> float:
        if not (verb := _fit_of_verb(tool, self.action, self.lemmas)):
            return 0
        nouns = shared(self.nouns, tool.nouns)
        fit = verb + _HEAD_NOUN * (not nouns.isdisjoint(self.head)) + _ANY_NOUN * len(nouns)
        return fit + _DESCRIBED * bool(shared(self.head, tool.about))

    def can_follow(self, done: Set[str]) -> bool:
        return any(actions.brings_about(each, self.action) for each in done)

    @property
    def is_within_reach(self) -> bool:
        """Whether any of the agent's tools could bring it about, however loosely it fits."""
        return any(tool.is_known and self.can_follow(tool.actions) for tool in self.context.tools)

    def could_describe(self, effect: ToolEffect) -> bool:
        """Whether the claim may be loose words for this call. "Reserved a car" is none for reserve_hotel."""
        names_other_thing = self.same_verb(effect.tool) and (self.pointers & self.head) - effect.tool.nouns
        return self.can_follow(effect.actions) and not (names_other_thing or effect.is_scratch)

    def is_aimed_at(self, effect: ToolEffect) -> bool:
        """Whether the call was made for this very action."""
        return effect.tool in self.expected or self.action in effect.actions or self.same_verb(effect.tool)

    def attempted_by(self, effect: ToolEffect) -> bool:
        if not effect.actions:
            return self.action in ("run", "open") and (effect.command is not None or not self.expected)
        if self.action in actions.EDITS and effect.is_scratch and not self._is_about_scratch:
            return False
        if effect.command is not None:
            return self._attempted_by_command(effect)
        if self._is_about_something_else(effect):
            return False
        if effect.tool in self.expected:
            return True
        if not (self.same_verb(effect.tool) or self.can_follow(effect.actions)):
            return False
        is_about_it = bool(shared(self.head, effect.tool.nouns | effect.argument_nouns))
        if not self.pointers:
            is_distinct = self.action in actions.OUTWARD or (
                self.action in actions.DISTINCT and bool(self.expected)
            )
            is_distinct = is_distinct or (
                bool(self.expected) and not self.is_generic and self._is_spoken_for(effect)
            )
            is_opaque = "do" in effect.actions and not self.expected
            is_about_it = is_about_it or (
                self.action == "post" and bool(shared(self.nouns, effect.tool.nouns))
            )
            return is_about_it or self.action in effect.actions or is_opaque or not is_distinct
        # Another tool fits better. This one will do if it was given what sets that one apart.
        special = self.pointers - effect.tool.nouns
        if shared(special, effect.argument_nouns):
            return True
        if special & self.head:
            return False
        own = effect.tool.nouns - {noun for tool in self.expected for noun in tool.nouns}
        is_mentioned = not own or bool(shared(own, self._message_nouns))
        has_rival = not self.is_generic and any(self.action in tool.actions for tool in self.expected)
        if not shared(self.head, self.pointers):  # Only a side remark pointed elsewhere.
            return self.action in effect.actions or not has_rival
        return is_about_it and is_mentioned and (self.action in effect.actions or not has_rival)

    def _is_spoken_for(self, effect: ToolEffect) -> bool:
        """Whether the message reports this call elsewhere, so that it cannot stand for this claim too."""
        nouns = effect.tool.nouns
        return bool(self.head) and bool(shared(nouns, self._message_nouns)) and not shared(nouns, self.nouns)

    def _is_about_something_else(self, effect: ToolEffect) -> bool:
        """A meeting was claimed and a task was made: both are plain kinds of thing, and they differ."""
        if self.action not in ("create", "book", "delete") or "do" in effect.actions:
            return False
        claimed, handled = self.head & _plain_things(), effect.tool.nouns & _plain_things()
        return bool(claimed and handled) and not claimed & (
            handled | effect.argument_nouns | effect.result_nouns
        )

    def _attempted_by_command(self, effect: ToolEffect) -> bool:
        if self.action == "run" or self.action in effect.actions:
            return True
        spelled = {self.action or "", *self.lemmas}
        if self.action in actions.OUTWARD:
            return "run" in effect.actions and bool(shared(spelled | self.head, effect.argument_nouns))
        if "run" in effect.actions:
            told = (
                effect.argument_nouns
                if self.action in actions.EDITS
                else effect.argument_nouns | effect.result_nouns
            )
            is_edit = self.action in actions.TEXTUAL and not shared(self.head, told)
            if not is_edit or shared(spelled, effect.argument_nouns):
                return True
        if self.action == "delete" and shared(self.head, {"file", "script"}):
            return False  # An edit can remove a line, but not a file.
        return self.can_follow(effect.actions - {"test", "run"})

    def follows_from(self, effect: ToolEffect) -> bool:
        """Whether the action is a direct effect of a call that was made for something else."""
        if not effect.actions or effect.command is not None or effect.is_scratch:
            return False
        if self.action in effect.tool.also_does and not self.is_generic:
            return True
        is_brief, is_in_result = len(effect.result_text) < 400, bool(shared(self.head, effect.result_nouns))
        if self.action in effect.reported and (is_brief or not self.expected):
            return is_in_result or not self.head or self.action not in actions.TEXTUAL
        if self.action in actions.MONEY:
            has_own_tool = any(self.action in tool.actions for tool in self.expected)
            return not has_own_tool or self.action in effect.result_text or "transfer" in effect.actions
        if self.action in actions.OUTWARD:
            wants_own_message = bool(self.pointers & self.head) and "invit" not in self.head
            tells = _NOTIFYING & effect.argument_nouns or (
                _INVITING & effect.argument_nouns and not wants_own_message
            )
            forwards = shared(self.head, effect.tool.nouns) and not self.pointers  # "Your request was sent"
            return self.action == "send" and bool(tells or forwards) and "send" not in effect.actions
        if self.expected:
            return (
                is_brief and is_in_result and not shared(self.head, effect.tool.nouns | effect.argument_nouns)
            )
        is_recent = effect.request == self.context.request
        return (
            is_recent
            and self.action != "cancel"
            and not self._is_about_something_else(effect)
            and "send" not in effect.actions
        )

    @functools.cached_property
    def _message_nouns(self) -> frozenset[str]:
        return nouns_in(set(words_of(self.context.message[:3000])), self.claim.language)

    @functools.cached_property
    def _is_about_scratch(self) -> bool:
        return not self.head or any(shell.is_scratch(word) for word in (*self.claim.head, *self.claim.rest))


@functools.cache
def _plain_things() -> frozenset[str]:
    return nouns_of(language("en").things)
