"""The words that tables use for kinds of step, outcomes and exits."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

from tracekit.core.jsontext import as_bool
from tracekit.read.tables.fields import fold
from tracekit.spans import exits

_KINDS = {
    fold(word): kind
    for kind, words in {
        "user": "user human customer user_message user_input input prompt question",
        "system": "system developer system_prompt",
        "model": "model assistant ai agent bot llm llm_call model_call llm_response model_response chat completion"
        " generation response reply answer final final_answer assistant_message turn message output",
        "thought": "thought think thinking reasoning plan",
        "call": "tool_call tool_use tool_request function_call call action act tool_start",
        "tool": "tool function execute_tool tool_execution retrieval retriever",
        "result": "tool_result tool_response tool_output function_result function_call_output result observation"
        " tool_end tool_error",
        "end": "end run_end exit finish finished done stop summary run_finished agent_end error",
        "note": "start run_start run_started agent_start begin log info debug history llm_start",
    }.items()
    for word in words.split()
}
_FLAGS = {
    **dict.fromkeys(
        ("t", "ok", "correct", "solved", "successful", "wahr", "vrai", "verdadero", "✓", "✔", "✅"), True
    ),
    **dict.fromkeys(
        ("f", "incorrect", "wrong", "unsolved", "falsch", "faux", "falso", "✗", "✘", "❌"), False
    ),
}
_FAILURES = ("error", "timeout", "cancelled", "guardrail")


def plain(value: Any) -> str:
    """A keyword without its case, width or closing full stop."""
    return unicodedata.normalize("NFKC", str(value)).casefold().rstrip(".")


def kind(value: Any) -> str | None:
    return _KINDS.get(fold(value[:40])) if isinstance(value, str) else None


def flag(value: Any) -> bool | None:
    word = plain(value).replace(",", ".")
    return _FLAGS.get(word, as_bool(word))


def exit_reason(value: Any) -> str | None:
    text = str(value)[:200]
    word = plain(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text))
    if named := exits.exit_reason_named(word) or exits.exit_reason_named(plain(text)):
        return named
    if word in ("running", "in_progress", "in progress", "pending"):
        return "incomplete"
    if re.search(
        r"(?:turn|step|iteration)s?[ _-](?:cap|limit)|hit[ _-]cap|cap[ _-]hit|^capped$|out[ _-]of[ _-](?:turn|step)s",
        word,
    ):
        return "max_turns"
    reason = exits.exit_reason_of_error(text.replace("-", "_"))
    return reason if reason != "error" or re.search("error|exception", word) else None


def has_failed(status: Any) -> bool | None:
    """What a step's status says. None leaves it to the result's text."""
    word = plain(status)
    if re.fullmatch(r"[1-5]\d\d", word):
        return int(word) >= 400
    if word in ("0", "1"):  # A flag to some, an exit code to others.
        return None
    if (succeeded := flag(word)) is not None:
        return not succeeded
    reason = exit_reason(word)
    if reason in _FAILURES or word in ("err", "denied", "rejected"):
        return True
    return False if reason == "completed" else None
