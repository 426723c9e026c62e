"""Calls that wait, are refused or are cut off, and calls that several spans describe. With and without content."""

import json

import pytest
from builders import Trace
from derive.support import agents, asks, derived_with_and_without_content, event, raised, steps

OPERATION = "gen_ai.operation.name"
KIND = "openinference.span.kind"
FINISH = "gen_ai.response.finish_reasons"
MCP = {"mcp.method.name": "tools/call", "gen_ai.tool.call.id": None}
AGENTS_SDK = "opentelemetry.instrumentation.genai.openai_agents"
BOOK = asks(("c", "book", {"city": "Oslo"}))


def outcome(trace, **rules):
    """The calls' states and the exit reason."""
    result = derived_with_and_without_content(trace, **rules)
    return steps(result, "tool", "status"), result.runs[0].exit_reason


def vercel_agent(trace, is_finished=True):
    agent = trace.agent(attributes={FINISH: "stop" if is_finished else None})
    return agent, trace.span("step 1", {OPERATION: "agent_step"}, agent)


def call(trace, parent, result=None, attributes=None, **fields):
    values = {"gen_ai.tool.call.id": "c"} | (attributes or {})
    return trace.tool(parent, "book", {"city": "Oslo"}, result, values, **fields)


@pytest.mark.parametrize(
    ("scope", "reason"),
    [
        ("agent_framework", "needs_input"),
        ("opentelemetry.instrumentation.genai.langchain", "needs_input"),
        ("autogen", "incomplete"),
        ("app", "incomplete"),
    ],
)
def test_only_some_frameworks_end_on_a_request_in_order_to_wait(scope, reason):
    trace = Trace(scope=scope)
    trace.turn(trace.agent(), attributes=BOOK)
    assert outcome(trace) == (["requested"], reason)


def test_langchain_structured_output_is_no_wait():
    trace = Trace(scope="opentelemetry.instrumentation.genai.langchain")
    trace.turn(trace.agent(), attributes=asks(("c", "WeatherReport", {"sky": "clear"})))
    assert outcome(trace)[1] == "completed"


@pytest.mark.parametrize(
    ("scope", "on_agent", "fields"),
    [
        (AGENTS_SDK, {}, {}),
        ("strands", {"events": [event("gen_ai.choice", {"message": "x", "finish_reason": "interrupt"})]}, {}),
        ("pydantic-ai", {}, {"attributes": {"pydantic_ai.tool.deferral.name": "CallDeferred"}}),
        (
            "gcp.vertex.agent",
            {},
            {"result": {"error": "This tool call requires confirmation, please approve."}},
        ),
        ("app", {}, raised("workflows.WaitingForEvent", "Waiting for an answer")),
    ],
)
def test_a_call_that_waits_is_not_done_although_it_has_a_span(scope, on_agent, fields):
    trace = Trace(scope=scope)
    agent = trace.agent(**on_agent)
    trace.turn(agent, attributes=BOOK)
    call(trace, agent, **fields)
    assert outcome(trace) == (["requested"], "needs_input")


@pytest.mark.parametrize(
    ("approvals", "reason"), [([{"tool_name": "book"}], "needs_input"), ([], "incomplete")]
)
def test_pydantic_ai_returns_its_approval_requests(approvals, reason):
    trace = Trace(scope="pydantic-ai")
    trace.turn(
        trace.agent(attributes={"final_result": {"calls": [], "approvals": approvals}}), attributes=BOOK
    )
    assert outcome(trace) == (["requested"], reason)


def test_a_tool_that_returned_nothing_did_not_wait():
    trace = Trace(scope=AGENTS_SDK)
    agent = trace.agent()
    trace.turn(agent, attributes=BOOK)
    call(trace, agent)
    trace.turn(agent, "Booked.")
    assert outcome(trace) == (["succeeded"], "completed")


def test_an_approved_call_that_resumes_in_the_same_trace_counts_once():
    trace = Trace(scope=AGENTS_SDK)
    root = trace.span("app")
    first = trace.agent(parent=root)
    trace.turn(first, attributes=BOOK)
    call(trace, first)
    second = trace.agent(parent=root)
    call(trace, second, "Booked a trip.")
    trace.turn(second, "Booked.")
    assert outcome(trace) == (["succeeded"], "completed")


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ({"denied": True, "reason": "too dear"}, "failed"),
        ("The tool call was denied.", "failed"),
        ("User rejected the tool call for `get_trip` with id c", "failed"),
        ({"denied": True, "claim": 7, "amount": 20}, "succeeded"),
        ("User rejected the offer on Monday", "succeeded"),
    ],
)
def test_a_rejected_lookup_failed_too(result, status):
    trace = Trace()
    trace.tool(trace.agent(), "get_trip", result=result)
    assert outcome(trace)[0] == [status]


def test_vercel_7_is_known_by_its_steps_under_any_tracer():
    trace = Trace(scope="app")
    _, step = vercel_agent(trace)
    trace.turn(step, attributes=BOOK)
    call(trace, step, "Booked a trip.")
    (invocation,) = derived_with_and_without_content(trace).invocations
    assert (invocation.hides_cap, invocation.exit_reason) == (True, "completed")
    assert outcome(trace, caps={"support": (1, "invocation")})[1] == "max_turns"


def test_an_agent_is_not_named_after_its_model():
    trace = Trace(scope="gen_ai")
    trace.turn(
        trace.span("invoke_agent gpt-4o", {OPERATION: "invoke_agent", "gen_ai.request.model": "gpt-4o"})
    )
    assert agents(derived_with_and_without_content(trace))[0][0] != "gpt-4o"


def test_vercel_waits_even_on_its_last_allowed_turn():
    trace = Trace(scope="gen_ai")
    trace.turn(vercel_agent(trace)[1], attributes=BOOK)
    assert outcome(trace, caps={"support": (1, "invocation")}) == (["requested"], "needs_input")


def test_a_last_call_that_vercel_refused_is_no_wait():
    trace = Trace(scope="gen_ai")
    refusal = {"type": "tool_call_response", "id": "c", "response": "AI_InvalidToolInputError: Invalid input"}
    agent = trace.agent(attributes={"gen_ai.output.messages": [{"role": "assistant", "parts": [refusal]}]})
    trace.turn(trace.span("step 1", {OPERATION: "agent_step"}, agent), attributes=BOOK)
    assert outcome(trace) == (["failed"], "completed")


def test_a_vercel_7_stream_aborted_in_a_reply_or_in_a_tool():
    trace = Trace(scope="gen_ai")
    trace.turn(vercel_agent(trace, is_finished=False)[1], usage=None)
    assert outcome(trace) == ([], "cancelled")
    trace = Trace(scope="gen_ai")
    _, step = vercel_agent(trace, is_finished=False)
    trace.turn(step, attributes=BOOK)
    call(trace, step)
    assert outcome(trace) == (["failed"], "cancelled")


@pytest.mark.parametrize(("finish", "reason"), [(None, "cancelled"), ("tool-calls", "completed")])
def test_a_vercel_6_stream_aborted_in_a_tool(finish, reason):
    trace = Trace(scope="ai")
    agent = trace.span(
        "ai.streamText", {"ai.operationId": "ai.streamText", "ai.response.finishReason": finish}
    )
    trace.span("ai.toolCall", {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "book"}, agent)
    assert outcome(trace)[1] == reason


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"usage": None}, "incomplete"),
        ({"usage": None, "droppedAttributesCount": 9}, "completed"),
        ({"usage": None, "text": "Booked."}, "completed"),
        ({"attributes": {FINISH: "error"}}, "error"),
        ({"attributes": {FINISH: "MALFORMED_FUNCTION_CALL"}}, "error"),
        ({"attributes": {FINISH: "cancelled"}}, "cancelled"),
        ({"error": "incomplete_details=IncompleteDetails(reason='max_output_tokens')"}, "max_tokens"),
        ({"error": "Invalid 'max_output_tokens': too small"}, "error"),
    ],
)
def test_a_last_turn_without_a_reply(fields, reason):
    trace = Trace()
    agent = trace.agent()
    trace.turn(agent, attributes=BOOK)
    call(trace, agent, "Booked a trip.")
    trace.turn(agent, **fields)
    assert outcome(trace)[1] == reason


@pytest.mark.parametrize(
    ("finish", "reason"), [("failed", "error"), ("refusal", "guardrail"), ("stop", "completed")]
)
def test_an_empty_reply_overrules_a_source_that_says_completed(finish, reason):
    trace = Trace()
    trace.turn(trace.agent(attributes={"tracekit.exit_reason": "completed"}), attributes={FINISH: finish})
    assert outcome(trace)[1] == reason


@pytest.mark.parametrize(
    ("turns", "success", "reason"), [(2, None, "max_turns"), (2, True, "completed"), (3, None, "completed")]
)
def test_a_spent_cap_overrules_a_log_that_says_completed(turns, success, reason):
    trace = Trace()
    stated = {"tracekit.exit_reason": "complete", "tracekit.max_turns": 2, "tracekit.success": success}
    agent = trace.agent(attributes=stated)
    for _ in range(turns):
        trace.turn(agent)
        trace.tool(agent, "lookup")
    assert outcome(trace)[1] == reason


def test_openai_agents_puts_an_unknown_tool_on_the_turn():
    trace = Trace(scope="openinference.instrumentation.openai_agents")
    agent = trace.span("support", {KIND: "AGENT", "agent.name": "support"})
    trace.turn(trace.span("turn", {KIND: "CHAIN"}, agent, error="Tool not found"), attributes=BOOK)
    assert outcome(trace) == (["requested"], "error")


@pytest.mark.parametrize(
    ("part", "values", "status"),
    [
        ("execution", {"success": "False"}, "failed"),
        ("execution", {"success": True}, "succeeded"),
        ("blocked_on_user", {"decision": "reject"}, "failed"),
    ],
)
def test_claude_code_without_the_conventions(part, values, status):
    trace = Trace(scope="com.anthropic.claude_code.tracing")
    root = trace.span("claude_code.interaction", {"user_prompt": "Tidy up."})
    counts = {"input_tokens": 20, "cache_read_tokens": 80, "output_tokens": 5}
    trace.span("claude_code.llm_request", {"model": "claude-sonnet-4-5"} | counts, root)
    trace.span(
        f"claude_code.tool.{part}", values, trace.span("claude_code.tool", {"tool_name": "Bash"}, root)
    )
    result = derived_with_and_without_content(trace)
    assert steps(result, "model", "name", "input_tokens") == [("claude-sonnet-4-5", 100)]
    assert steps(result, "tool", "name", "status") == [("Bash", status)]


@pytest.mark.parametrize(
    ("children", "result", "status"),
    [
        pytest.param([("boom", {})], None, "failed", id="last-child-failed"),
        pytest.param([("boom", {}), (None, {})], None, "succeeded", id="retried"),
        pytest.param([("boom", {})], "Booked a trip.", "succeeded", id="recovered"),
        pytest.param([("gone", {"http.response.status_code": 404})], None, "succeeded", id="not-found"),
        pytest.param([("boom", {"gen_ai.tool.call.id": "c"})], "Done.", "failed", id="same-call"),
    ],
)
def test_an_error_on_a_child_span(children, result, status):
    trace = Trace()
    tool = call(trace, trace.agent(), result)
    for error, values in children:
        trace.span("work", values, tool, error)
    assert outcome(trace)[0] == [status]


@pytest.mark.parametrize(
    ("outer", "inner", "calls"),
    [
        ("mcp__shop__get_stock", "get_stock", 1),
        ("shop_get_stock", "get_stock", 1),
        ("Shop-get_stock", "get-stock", 1),
        ("get_stock", "shop.get_stock", 1),
        ("forget_stock", "get_stock", 2),
        ("restock", "get_stock", 2),
    ],
)
def test_mcp_client_and_server_spans_under_a_prefixed_name(outer, inner, calls):
    trace = Trace()
    client = trace.tool(trace.tool(trace.agent(), outer), inner, attributes=MCP)
    trace.tool(client, inner, attributes=MCP | {"error.type": "tool_error"})
    states = outcome(trace)[0]
    assert (len(states), states[-1]) == (calls, "failed")


@pytest.mark.parametrize(("outer", "status"), [("shop_get_stock", "failed"), ("restock", "succeeded")])
def test_an_mcp_client_span_that_names_its_tool_only_in_its_own_name(outer, status):
    trace = Trace()
    tool = trace.tool(trace.agent(), outer, result="See the shelf.")
    trace.span("MCP send tools/call get_stock", MCP | {"error.type": "tool_error"}, tool)
    assert outcome(trace)[0] == [status]


def test_a_tool_that_calls_another_with_a_shorter_name_is_two_calls():
    trace = Trace()
    trace.tool(trace.tool(trace.agent(), "safe_delete"), "delete")
    assert len(outcome(trace)[0]) == 2


def test_a_request_with_the_servers_prefix_is_joined_to_its_mcp_span():
    trace = Trace()
    agent = trace.agent()
    trace.turn(agent, attributes=asks(("c", "shop_get_stock", json.dumps({"item": 7}))))
    trace.tool(agent, "get_stock", attributes=MCP)
    assert outcome(trace)[0] == ["succeeded"]
