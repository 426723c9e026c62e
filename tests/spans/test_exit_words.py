import pytest

from tracekit.spans import exits
from tracekit.spans.span import ERROR, Span


@pytest.mark.parametrize(
    ("error", "reason", "cap"),
    [
        ("UsageLimitExceeded: The next request would exceed the request_limit of 50", "max_turns", 50),
        ("UsageLimitExceeded: Exceeded the total_tokens_limit of 900", "budget", None),
        ("MaxTurnsExceeded: Max turns (10) exceeded", "max_turns", 10),
        ("GraphRecursionError: Recursion limit of 25 reached", "max_turns", None),
        ("RecursionError: maximum recursion depth exceeded", "error", None),
        ("BadRequestError: maximum context length is 8192 tokens", "max_tokens", None),
        ("RateLimitError: Max retries exceeded", "error", None),
        ("InputGuardrailTripwireTriggered", "guardrail", None),
        ("APITimeoutError", "timeout", None),
        ("KeyboardInterrupt", "cancelled", None),
    ],
)
def test_errors_map_onto_exit_reasons(error, reason, cap):
    assert (exits.exit_reason_of_error(error), exits.cap_in(error)) == (reason, cap)


def test_a_stack_trace_does_not_decide_the_reason():
    message = "KeyError('x')Traceback (most recent call last):\n  run(max_turns=3)"
    assert exits.error_of(Span("t", "s", status=ERROR, status_message=message)) == "KeyError('x')"


def test_a_sources_own_words():
    words = (" Max-Steps ", "end_turn", "whatever", 3)
    assert [exits.exit_reason_named(word) for word in words] == ["max_turns", "completed", None, None]
