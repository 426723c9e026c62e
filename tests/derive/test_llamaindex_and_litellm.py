"""The spans of LlamaIndex and LiteLLM, with and without content. `make test-recipes` runs the real ones."""

import pytest
from builders import Trace
from derive.support import agents, derived, derived_with_and_without_content, steps

KIND = "openinference.span.kind"
LLAMAINDEX = "openinference.instrumentation.llama_index"
CALL = "llm.output_messages.0.message.tool_calls.0.tool_call.function."


def take_turn(trace, run, agent, tool=None):
    given = {"ctx": "<Context>", "ev": f"AgentSetup(input=[], current_agent_name='{agent}')"}
    step = trace.span("AgentWorkflow.run_agent_step", {KIND: "CHAIN", "input.value": given}, run)
    trace.span("OpenAI._prepare_chat_with_tools", {KIND: "LLM", "llm.model_name": "gpt-4o"}, step)
    reply = {"llm.output_messages.0.message.role": "assistant", f"{CALL}name": tool}
    trace.span("OpenAI.achat", {KIND: "LLM", "llm.token_count.completion": 5} | reply, step)


@pytest.mark.parametrize("scope", [LLAMAINDEX, "an export"])
def test_a_llamaindex_team(scope):
    trace = Trace(scope=scope)
    run = trace.span("AgentWorkflow.run", {KIND: "CHAIN"})
    take_turn(trace, run, "support", "handoff")
    output = {
        "blocks": [{"text": "No such agent"}],
        "tool_name": "handoff",
        "raw_input": {},
        "is_error": True,
    }
    given = {"kwargs": {"to_agent": "billing", "ctx": "<workflows.context.context.Context object at 0x1>"}}
    tool = {KIND: "TOOL", "tool.name": "handoff", "input.value": given, "output.value": output}
    trace.span("FunctionTool.acall", tool, run)
    take_turn(trace, run, "billing")
    result = derived_with_and_without_content(trace)
    assert [row[:4] for row in agents(result)] == [
        ("support", "start", None, 1),
        ("billing", "handoff", 1, 1),
    ]
    assert steps(result, "tool", "status", "arguments", "result") == [
        ("failed", '{"to_agent":"billing"}', "No such agent")
    ]


@pytest.mark.parametrize(("tool", "reason"), [("lookup", "max_turns"), (None, "completed")])
def test_a_llamaindex_model_call_after_the_last_step(tool, reason):
    trace = Trace(scope=LLAMAINDEX)
    run = trace.span("FunctionAgent.run", {KIND: "CHAIN"})
    take_turn(trace, run, "support", tool)
    last = trace.span("BaseWorkflowAgent.parse_agent_output", {KIND: "CHAIN"}, run)
    trace.span("OpenAI.achat", {KIND: "LLM", "llm.token_count.completion": 5}, last)
    assert agents(derived_with_and_without_content(trace)) == [("support", "start", None, 2, reason)]


def litellm_call(call_type, operation=None):
    return {"llm.request.type": call_type, "gen_ai.operation.name": operation or call_type}


@pytest.mark.parametrize(
    ("call_type", "operation", "turns"),
    [
        ("acompletion", None, 1),
        ("atext_completion", None, 1),
        ("aresponses", None, 1),
        ("anthropic_messages", None, 1),
        ("agenerate_content_stream", None, 1),
        ("pass_through_endpoint", None, 1),
        ("aembedding", None, 0),
        ("aget_responses", "chat", 0),
        ("aimage_generation", "chat", 0),
    ],
)
def test_which_litellm_calls_are_turns(call_type, operation, turns):
    trace = Trace(scope="litellm")
    trace.turn(None, attributes=litellm_call(call_type, operation))
    assert steps(derived_with_and_without_content(trace), "model", "input_tokens") == [100] * turns


def test_litellm_keeps_tool_calls_beside_its_output_messages():
    trace = Trace(scope="litellm")
    values = {"gen_ai.output.messages": [{"role": "assistant", "parts": [], "finish_reason": "tool_calls"}]}
    for number, name in enumerate(("weather", "tide")):
        values[f"gen_ai.completion.{number}.function_call.name"] = name
        values[f"gen_ai.completion.{number}.function_call.arguments"] = '{"city": "Oslo"}'
    trace.turn(None, attributes=litellm_call("acompletion") | values)
    assert steps(derived_with_and_without_content(trace), "tool", "name") == ["weather", "tide"]


def test_a_litellm_mcp_call_is_a_tool_call():
    trace = Trace(scope="litellm")
    trace.turn(None, usage=None, model="MCP: get_stock", attributes=litellm_call("call_mcp_tool"))
    assert steps(derived(trace), "tool", "name") == ["get_stock"]


def test_litellm_calls_written_over_each_other_are_read_from_their_raw_spans():
    trace = Trace(scope="litellm")
    ticket = trace.turn(None, "Sunny.", (30, 3), attributes=litellm_call("completion", "chat"))
    request = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    for tokens, reply in ((20, {"content": None, "tool_calls": [request]}), (30, {"content": "Sunny."})):
        raw = {
            "llm.openai.choices": repr([{"message": {"role": "assistant"} | reply}]),
            "llm.openai.usage": repr({"prompt_tokens": tokens, "completion_tokens": 3}),
        }
        trace.span("raw_gen_ai_request", raw, ticket)
    (run,) = derived_with_and_without_content(trace).runs
    assert (run.turns, run.input_tokens, run.tool_sequence) == (2, 50, ["weather"])
