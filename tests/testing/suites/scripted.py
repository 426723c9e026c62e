"""A hand-written agent that follows a script. The suites beside it run under a pytest of their own."""

import json

import pytest

import tracekit

TOOLS = ["find_order", "issue_refund", "send_email"]
FIND = ("find_order", {"order": 7}, {"total": 40})
REFUND = ("issue_refund", {"order": 7, "amount": 40, "to": {"card": "main", "fast": True}}, "Refunded.")
DECLINED = (*REFUND[:2], "Error: declined")


def agent(*calls, says="Your order is fine.", usage=(100, 10), model="gpt-4o", name="support", **options):
    """One turn for each call, and one for the answer."""
    with tracekit.run(name, **{"input": "Refund order 7", "tools": TOOLS} | options) as run:
        for number, call in zip(run.turns(), [*calls, None], strict=False):
            with run.turn(model, messages="Refund order 7" if number == 1 else None) as turn:
                message = {"role": "assistant", "content": None if call else says}
                if call:
                    function = {"name": call[0], "arguments": json.dumps(call[1])}
                    message["tool_calls"] = [{"id": f"c{number}", "function": function}]
                turn.record({"choices": [{"message": message}]})
                if usage:
                    turn.usage(input_tokens=usage[0], output_tokens=usage[1])
            if call:
                with run.tool(call[0], call[1]) as tool:
                    tool.result = call[2]
            else:
                break
    return run


def chat(tracer, name="chat"):
    """A model call as an instrumentation without content capture records it."""
    tracer.start_span(name, attributes={"gen_ai.operation.name": "chat"}).end()


def failure(assertion, *arguments, **options):
    with pytest.raises(AssertionError) as raised:
        assertion(*arguments, **options)
    return str(raised.value)


def marked(text):
    return "\n".join(line for line in text.splitlines() if line.startswith(">>"))
