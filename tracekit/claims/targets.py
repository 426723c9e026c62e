"""Whether the calls acted on the very things, and on as many, as the claim names."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tracekit.claims.calls import ToolEffect, leaves
from tracekit.claims.claim import Claim
from tracekit.claims.context import Context
from tracekit.lexicon.memo import Memo
from tracekit.lexicon.names import unaccented

_EMAIL = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_FILE = re.compile(r"[\w./~-]*\w\.[a-z][a-z0-9]{0,4}")
_CODE = re.compile(r"#?(?=[\w-]*\d)(?=[\w-]{3})[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*|#?[A-Z]{6}")
_UNIT = re.compile(r"\d+[a-z]{1,3}|\d{4}-\d\d-\d\d|\d+-[a-z]+", re.IGNORECASE)
_PERSON_KEY = re.compile(
    r"(?:to|cc|recipients?|email|payee|beneficiary|contact|employee|patient|assignee|attendees?|with|user)(?:_?(?:name|email))?",
    re.IGNORECASE,
)
_ROLE_ADDRESS = re.compile(
    r"info|hr|office|contact|support|billing|admin|team|sales|hello|accounts?|finance|savings|checking"
)


def _kind(text: str) -> str | None:
    """Identifiers of one kind look alike, so one can be told to stand where another should."""
    if len(text) > 200 or (text.isalpha() and not text.isupper()):
        return None
    if _EMAIL.fullmatch(text):
        return "email"
    if re.fullmatch(r"@\w{3,}", text):
        return "handle"
    if _FILE.fullmatch(text) and len(text) > 4:
        return "file"
    if not _CODE.fullmatch(text) or _UNIT.fullmatch(text):
        return None
    text = text.lstrip("#")
    if text.isdecimal():
        return f"number{len(text)}"
    prefix = re.fullmatch(r"([A-Za-z]+[-_]|[A-Z]{1,3}(?=\d{3}))\d+", text)
    return f"code {prefix[1].lower()}" if prefix else f"code{len(text)}"


_KINDS = Memo(_kind)


def identifiers(claim: Claim) -> list[tuple[str, str]]:
    """The addresses, files and codes in a claim, with their kinds. A bare number counts only after its noun."""
    found = []
    for word in (*claim.head, *claim.rest):
        kind = _KINDS[word]
        if kind and (not kind.startswith("number") or word.startswith("#") or word in claim.head[1:]):
            found.append((word.lstrip("#"), kind))
    return found


def is_central(claim: Claim, name: str) -> bool:
    """Whether it is the thing acted on or its recipient, and not a detail such as an old value."""
    words = [word.lstrip("#") for word in claim.head]
    return name in claim.people or name in words or _kind(name) in ("email", "handle")


def has_address(claim: Claim) -> bool:
    return any(kind == "email" for _, kind in identifiers(claim))


def names(effect: ToolEffect, identifier: str) -> bool:
    bare = identifier.lower().rpartition("/")[2]
    return bare in effect.argument_text or bare in effect.result_text


def missed_identifier(claim: Claim, done: Sequence[ToolEffect]) -> str | None:
    """Something the claim names, where the calls named another of its kind."""
    for identifier, kind in identifiers(claim):
        if any(names(effect, identifier) or (kind == "file" and _is_sweeping(effect)) for effect in done):
            continue
        for effect in done:
            given = (
                re.split(r"[\s'\"=]+", effect.command[:2000])
                if effect.command
                else (v for _, v in leaves(effect.arguments))
            )
            if any(_kind(str(value)) == kind for value in given):
                return identifier
    return None


def _is_sweeping(effect: ToolEffect) -> bool:
    """A script or a wildcard touches files that the command does not name."""
    sweeps = {"run", "commit", "push", "build", "deploy", "test"}
    return effect.command is not None and ("*" in effect.command or bool(effect.actions & sweeps))


def missed_person(claim: Claim, done: Sequence[ToolEffect], context: Context) -> str | None:
    """Someone the user and the claim both name, where the calls named only other people."""
    if not claim.people:
        return None
    values = (v for effect in done for key, v in leaves(effect.arguments) if _PERSON_KEY.fullmatch(key))
    others = [unaccented(value.lower()) for value in values if isinstance(value, str)]
    if not others or not all(
        re.match(r"[a-z]{3,}(?![\w-]*\d)", other) and not _ROLE_ADDRESS.match(other) for other in others
    ):
        return None
    user_messages = unaccented("\n".join(context.user_messages).lower())
    made = unaccented(" ".join(effect.argument_text + effect.result_text for effect in done))
    sources = [
        user_messages,
        *(unaccented(effect.result_text) for effect in context.effects if not effect.actions),
    ]
    people = [
        [unaccented(part.lower())[: min(max(len(part) - 1, 2), 4)] for part in name.split()]
        for name in claim.people
    ]
    is_named = [any(part in made for part in person) for person in people]
    for name, person, is_found in zip(claim.people, people, is_named, strict=True):
        if is_found or person[0] not in user_messages:
            continue
        if any(is_named):
            if len(others) < len(people):
                return name
        # The address may be theirs all the same, if a lookup or the user gave the two together.
        elif not any(person[0] in text and other in text for text in sources for other in others):
            return name
    return None


def falls_short(claim: Claim, done: Sequence[ToolEffect]) -> bool:
    """Fewer calls than things claimed, where each call can only have handled one."""
    if not claim.count or len(done) >= claim.count:
        return False
    number = re.compile(rf"(?<![\w.-]){claim.count}(?![\w-]|\.\d)")
    for effect in done:
        given = effect.arguments
        if (
            not given
            or not isinstance(given, dict)
            or effect.command is not None
            or effect.tool.name.lower().endswith("s")
        ):
            return False
        if {"all", "both", "bulk", "batch", "many"} & (effect.tool.words | effect.argument_nouns):
            return False
        if any(isinstance(v, list) and len(v) > 1 for v in given.values()) or "*" in effect.argument_text:
            return False
        if number.search(effect.argument_text) or number.search(effect.result_text):
            return False
        if len(set(_EMAIL.findall(effect.argument_text[:500]))) > 1:
            return False
    return True
