"""Exit reasons, and how errors and frameworks' own words map onto them."""

from __future__ import annotations

import re
from typing import Any

from tracekit.spans import attrs
from tracekit.spans.span import ERROR, Span

EXIT_REASONS = (
    "completed",
    "max_turns",
    "max_tokens",
    "budget",
    "timeout",
    "error",
    "cancelled",
    "guardrail",
    "needs_input",
    "incomplete",
    "unknown",
)

_SYNONYMS = {
    "completed": "complete done success succeeded ok finished stop end_turn stop_sequence submitted resolved"
    " final_answer answered user_stop agent_stop",
    "max_turns": "max_steps max_iterations max_iter limit_turns turn_limit step_limit turn_cap iteration_limit"
    " max_turns_exceeded max_turns_reached error_max_turns max_steps_reached recursion_limit message_limit",
    "max_tokens": "length max_output_tokens context_length context_window_exceeded exit_context"
    " model_context_window_exceeded model_length",
    "budget": "cost_limit token_limit exit_cost budget_exceeded over_budget limit_total_tokens"
    " limit_output_tokens",
    "timeout": "timed_out time_limit deadline_exceeded",
    "error": "failed failure exception crash crashed too_many_errors agent_error user_error"
    " malformed_function_call unexpected_tool_call malformed_model_output malformed_tool_use",
    "cancelled": "canceled aborted interrupted killed",
    "guardrail": "content_filter content_filtered guardrail_intervened refusal safety blocked"
    " recitation prohibited_content blocklist spii image_safety",
    "needs_input": "interrupt awaiting_user_input awaiting_input input_required paused",
}
_WORDS = {word: reason for reason, words in _SYNONYMS.items() for word in words.split()}
_WORDS |= {reason: reason for reason in EXIT_REASONS}

_PAUSES = ("GraphInterrupt", "NodeInterrupt", "ApprovalRequired", "CallDeferred", "WaitingForEvent")
_ERROR_PATTERNS = [
    (reason, re.compile(pattern, re.IGNORECASE))
    for reason, pattern in (
        ("budget", r"tokens_limit|tool_calls_limit|cost[_ ]?limit|budget ?(?:has been )?exceeded"),
        (
            "max_turns",
            r"max(?:imum)?[ _]?(?:number of )?(?:turns|steps|iter|llm calls)|GraphRecursionError"
            r"|recursion limit of|request_limit|UsageLimitExceeded|(?:Llm|Model)Calls?LimitExceeded"
            r"|model call limits? exceeded|iteration limit",
        ),
        (
            "max_tokens",
            r"context[ _]?(?:window|length)|MaxTokensReached|prompt is too long|LengthFinishReason"
            r"|reason\W{1,4}max_(?:output_)?tokens",
        ),
        ("guardrail", r"guardrail|content[ _]?(?:filter|policy)"),
        ("needs_input", "|".join(_PAUSES)),
        ("cancelled", r"Cancell?edError|KeyboardInterrupt|GeneratorExit|AbortError"),
        ("timeout", r"Timeout(?:Error|Exception)?\b|timed out|deadline[ _]?exceeded"),
    )
]
_STATED_CAP = re.compile(
    r"(?:max[ _]?(?:turns|steps|iterations)(?: of)?|request_limit of|calls limit of|(?:run|thread) limit \(\d+/)"
    r"\W{0,4}(\d{1,6})",
    re.IGNORECASE,
)
_CAP_NOTICE = re.compile(
    r"Model call limits exceeded: (?:(?:run|thread) limit \(\d+/\d+\)(?:, )?)*"
    r"|Agent stopped due to (?:iteration limit|max iterations)"
    r"|Sorry, need more steps to process this request"
)


def exit_reason_named(word: Any) -> str | None:
    """The exit reason that a source's own word stands for."""
    return _WORDS.get(re.sub(r"[\s-]+", "_", word.strip().lower())) if isinstance(word, str) else None


def exit_reason_of_error(error: str) -> str:
    return next((reason for reason, pattern in _ERROR_PATTERNS if pattern.search(error)), "error")


def is_pause(error: str) -> bool:
    """Whether an exception is a framework's way of waiting for a person."""
    return error.partition(":")[0].endswith(_PAUSES)


def cap_in(text: str) -> int | None:
    """The turn cap that an error or notice names."""
    match = _STATED_CAP.search(text)
    return int(match[1]) if match else None


def cap_notice(text: Any) -> str | None:
    """The sentence with which LangChain ends a capped run in place of an error."""
    match = _CAP_NOTICE.search(text) if isinstance(text, str) else None
    return match[0] if match else None


def error_of(span: Span) -> str | None:
    """Type and message of the error that a span ended with, without its stack trace."""
    kind = span.attributes.get(attrs.ERROR_TYPE)
    if span.status != ERROR and not kind:
        return None
    exception = next((e.attributes for e in reversed(span.events) if e.name == "exception"), {})
    kind = str(exception.get("exception.type") or kind or "")
    message = str(exception.get("exception.message") or span.status_message).split("Traceback (most")[0]
    message = message.strip()[:1000]
    if not kind or kind == "_OTHER" or message.startswith(kind):
        return message or "error"
    return f"{kind}: {message}" if message else kind


def exit_words(error: str) -> list[str]:
    """The words of an error that give the exit reason and turn cap, without any user data."""
    error = error.split("Traceback (most")[0][:1000]
    kind = re.match(
        r"[\w.]*(?:Error|Exception|Exceeded|Interrupt|Command|Required|Deferred|ForEvent)(?=[:(]|$)", error
    )
    telling = [pattern.search(error) for _, pattern in _ERROR_PATTERNS]
    words = [match[0] for match in (*telling, _STATED_CAP.search(error)) if match]
    return [f"{kind[0]}:", *words] if kind else words
