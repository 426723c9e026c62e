"""The user's own rules, from the [claims] settings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from tracekit.claims import finder
from tracekit.claims.context import Context, Match
from tracekit.claims.sentences import sentences
from tracekit.core.config import Claims
from tracekit.lexicon.memo import Memo
from tracekit.lexicon.tools import describe


class Rules:
    def __init__(self, settings: Claims) -> None:
        self._read_only = settings.read_only
        self._ignore = [re.compile(pattern, re.IGNORECASE) for pattern in settings.ignore]
        self._proofs = [(re.compile(proof.claim, re.IGNORECASE), proof.tool) for proof in settings.proofs]
        self.has_patterns = bool(self._ignore or self._proofs)
        # A tool of which only the name is known
        self.tool = Memo(lambda name: describe(name, "", (), self.only_reads(name))).__getitem__

    def only_reads(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self._read_only)

    def ignores(self, sentence: str) -> bool:
        return any(pattern.search(sentence) for pattern in self._ignore)

    def claims(self, text: str) -> Iterator[tuple[str, str]]:
        """Each sentence that a rule calls a claim, with the tool that would prove it."""
        for pattern, tool in self._proofs:
            for sentence in sentences(text) if pattern.search(text) else ():
                if (found := pattern.search(sentence.speech)) and finder.is_asserted(
                    sentence.speech, found.end()
                ):
                    yield sentence.text, tool


def match(tool: str, context: Context) -> Match:
    attempts = [effect for effect in context.effects if fnmatchcase(effect.tool.name, tool)]
    if done := [effect for effect in attempts if effect.ok]:
        return Match(None, done[-1].tool.name, done[-1:])
    return (
        Match("failed_call", attempts[-1].tool.name, attempts[-3:], is_strong=True)
        if attempts
        else Match("no_call", tool, context.since_request[-3:], is_strong=True)
    )
