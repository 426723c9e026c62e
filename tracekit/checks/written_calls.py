"""Recognise a tool call that a model wrote into its text instead of making it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from typing import NamedTuple

from tracekit.claims.sentences import MAX_TEXT

# Every form below has one of these, so Polars can pass over the other replies.
HINT = (
    r"""(?i)<[|｜]?/?(?:\w+:)?(?:tool|function|invoke|python_tag)|\[tool_|to=functions\.|action\W{0,4}\d*:"""
    r"""|["'](?:name|tool|tool_name|function|action|command|recipient_name)["']\s*:|(?m:^\W{0,4}[\w.]+\(.*\)?\W*$)"""
    r"""|</\w+_\w+>|call(?:ing|ed)? (?:tool|function)|(?m:^\W{0,4}\w+[_.][\w.]+\W{0,3}\d*\s*\{)"""
)
_NAME = r"(?P<name>[A-Za-z_][\w.-]{0,80})"
_NAME_KEY = (
    rf"""["'](?:name|tool|tool_name|function|action|command|recipient_name)["']\s*:\s*["']{_NAME}["']"""
)
_JSON_NAME = re.compile(_NAME_KEY)
_JSON_ARGUMENTS = re.compile(
    r"""["'](?:(?P<plain>arguments|action_input|tool_input|tool_args)|parameters|params|args|input)["']\s*:"""
    r"""(?!\s*\{\s*["'](?:type["']\s*:\s*["']object|properties))"""  # That is a tool's definition.
)
_MARKUP = re.compile(
    r"<(?:\w+:)?(?:tool_calls?|tool_use|tool_code|function_calls?|invoke name=|function[= ](?:name=)?)(?:>|\b|(?=[\"']))"
    r"|<[|｜](?:tool[_▁]calls?\w*|python_tag)[^>\n]{0,30}>|\[TOOL_(?:CALLS?|REQUEST)\]|\bto=functions\.",
    re.IGNORECASE,
)
_MARKUP_NAME = re.compile(rf"""(?:function=|name=["']|name>|functions\.|["']name["']\s*:\s*["']){_NAME}""")
_REACT = re.compile(
    rf"^\W{{0,4}}Action ?\d*\W{{0,2}}:[ *`]*{_NAME}[ *`]*(?:(?P<plain>\s+\W{{0,4}}Action[ _]Input\b)|[\[({{]|$)",
    re.IGNORECASE | re.MULTILINE,
)
_FUNCTION = re.compile(
    rf"^[ \t\[]*(?:print\()?(?:functions\.|default_api\.)?{_NAME}\((?:[^\n]{{0,2000}}\)\]?;?[ \t]*$|[ \t]*\n)",
    re.MULTILINE,
)
_TAG = re.compile(rf"^[ \t]*<{_NAME}>\s*[<{{]", re.MULTILINE)
_NAME_THEN_JSON = re.compile(rf"""^[ \t{{"]*(?:functions\.)?{_NAME}"?:?\d* ?\{{\s*["}}]""", re.MULTILINE)
_TOOL_KEY = re.compile(rf"""\A\s*\{{\s*"(?:tool|tool_name|function)"\s*:\s*"{_NAME}"\s*,""")
_NARRATED = re.compile(
    rf"^\W{{0,2}}call(?:ing|ed)? (?:tool|function):? `?{_NAME}`? ?(?:with |[({{])", re.I | re.M
)
_ANSWERS = re.compile(r"final(?:_\w+)?|finish|respond|reply|answer|none", re.IGNORECASE)
_REASONING = re.compile(r"<(think|thinking)>.*?(?:</\1>|\Z)", re.DOTALL)
_EXAMPLE = re.compile(
    r"\b(?:examples?|e\.g\.|for instance|looks? like|such as|would (?:be|send|call|use)|you (?:can|could|should)"
    r" (?:call|use|run|send|write)|format|syntax|usage)\b",
    re.IGNORECASE,
)
_LONGEST_AFTERWORD = 120  # characters. More text after a code block explains it.


class WrittenCall(NamedTuple):
    tool: str | None
    text: str  # from the start of the call
    is_plain: bool  # its form is used for nothing but tool calls


def written_call(text: str, tools: Set[str]) -> WrittenCall | None:
    """The first call in a reply that is not there as an example. Vague forms must name one of `tools`."""
    text = _REASONING.sub("", text[-MAX_TEXT:])
    for at, name, is_plain in _candidates(text, tools):
        is_answer = name and _ANSWERS.fullmatch(name)
        if not is_answer and (is_plain or name in tools) and not _is_shown(text, at):
            return WrittenCall(name, text[at:], is_plain)
    return None


def _candidates(text: str, tools: Set[str]) -> Iterator[tuple[int, str | None, bool]]:
    if found := _MARKUP.search(text):
        named = _MARKUP_NAME.search(text, found.start(), found.end() + 200)
        name = named["name"] if named else next((tool for tool in sorted(tools) if tool in text), None)
        yield found.start(), name, True
    if arguments := _JSON_ARGUMENTS.search(text):
        names = list(_JSON_NAME.finditer(text))
        if found := next((each for each in names if each["name"] in tools), names[0] if names else None):
            # An agent with tools may call one that none of its runs has used yet.
            is_plain = bool(arguments["plain"] or (tools and "_" in found["name"]))
            yield max(text.rfind("{", 0, found.start()), 0), found["name"], is_plain
    if found := _REACT.search(text):
        yield found.start(), found["name"], bool(found["plain"])
    for pattern in (_FUNCTION, _TAG, _NAME_THEN_JSON, _TOOL_KEY, _NARRATED):
        if found := next((each for each in pattern.finditer(text) if each["name"] in tools), None):
            is_in_program = text.count("```", 0, found.start()) % 2 and not re.search(
                r"```\w*\s*$", text[: found.start()][-40:]
            )
            if not is_in_program:
                yield found.start(), found["name"], False


def _is_shown(text: str, at: int) -> bool:
    lead = text[:at]
    if lead.rpartition("\n")[2].replace("```", "").count("`") % 2 or _EXAMPLE.search(lead[-160:]):
        return True
    is_fenced = lead.count("```") % 2
    afterword = text[at:].rpartition("```")[2] if "```" in text[at:] else ""
    return bool(is_fenced and len(afterword.strip()) > _LONGEST_AFTERWORD)
