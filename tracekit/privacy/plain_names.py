"""Tell a name that a program chose from prose or a person's details in its place, for when content is dropped."""

from __future__ import annotations

import re

# Scripts that put spaces between words. In the others, a whole sentence looks like one word.
_LETTERS = r"A-Za-z_\u00c0-\u052f"
_WORD = re.compile(rf"-?[0-9{_LETTERS}][0-9{_LETTERS}.:/+=-]{{0,63}}")
_ADDRESS = re.compile(r"://|^\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?$|^\d{3}[.-]\d{2,4}[.-]\d{4}$|::")
_PERSONAL = re.compile(
    r"(?:^|[._-])(?:(?:first|last|full|sur|given|family|nick|display|real|user|customer|client|patient|contact)_?name"
    r"|(?:tele)?phone|tel|mobile|e?_?mail|addr(?:ess)?|street|city|zip(?:code)?|post(?:al)?_?code|ip"
    r"|dob|birth(?:day|date)?|ssn|iban|passport|lat(?:itude)?|lon(?:gitude)?|lng)\d?(?:$|[._-])",
    re.IGNORECASE,
)
_COMMAND = re.compile(
    r"command|cmd|arg(?:s|v|ument)|environment_variable|\benv\.|header|process\.title", re.IGNORECASE
)
_EVENT = re.compile(r"[a-z][a-z0-9_-]{0,40}(?:\.[\w-]{1,40}){0,8}", re.ASCII)
_ARGUMENT = re.compile(rf"(?!(?:\D*\d){{4}})[A-Za-z_][0-9{_LETTERS}.-]{{0,40}}")
_ATTRIBUTE = re.compile(rf"[!-?A-~{_LETTERS}]{{0,200}}")  # no space, and no @


def is_label(key: str, text: str) -> bool:
    """Whether a tag or resource attribute is one word, such as `eu-west`, and about no person or command."""
    is_word = _WORD.fullmatch(text) and not _ADDRESS.search(text)
    return bool(is_word and not _PERSONAL.search(key) and not _COMMAND.search(key))


def is_event_name(text: str) -> bool:
    """Such as `exception` or `gen_ai.choice`. Logging libraries put the whole message there."""
    return bool(_EVENT.fullmatch(text))


def is_argument_name(text: str) -> bool:
    """A name with four digits or more is taken for data: an id or a secret that keys a map."""
    return bool(_ARGUMENT.fullmatch(text))


def is_attribute_name(text: str) -> bool:
    return bool(_ATTRIBUTE.fullmatch(text))
