"""Each turn, token and tool call is counted once, and what is unknown stays unknown."""

import pytest
from builders import Trace, otlp
from derive.support import agents, asks, derived, during, loop, raised, run_of, steps
from hypothesis import given
from hypothesis import strategies as st

TOTALS = {"gen_ai.usage.input_tokens": 113, "gen_ai.usage.output_tokens": 11}


@given(st.permutations(range(4)))
def test_agent_totals_repeat_the_calls_in_any_order_of_arrival(order):
    trace = Trace()
    agent = trace.agent(attributes=TOTALS)
    trace.turn(agent, usage=(56, 5))
    trace.tool(agent, "lookup")
    trace.turn(agent, "Done.", usage=(57, 6))
    result = derived(*(otlp([trace.spans[index]]) for index in order))
    assert (result.runs[0].input_tokens, result.runs[0].output_tokens) == (113, 11)
    assert [step.kind for step in result.steps] == ["model", "tool", "model"]


def test_agent_totals_count_where_no_call_has_usage():
    trace = Trace()
    trace.turn(trace.agent(attributes=TOTALS), usage=None)
    run = run_of(trace)
    assert (run.input_tokens, run.output_tokens, run.tokens_partial) == (113, 11, False)


def test_a_sub_agents_work_is_added_to_the_run_and_not_to_its_parent():
    trace = Trace()
    agent = trace.agent(attributes={"gen_ai.usage.input_tokens": 200})
    trace.turn(agent)
    loop(trace, trace.agent("researcher", trace.tool(agent, "ask")), 1, "search")
    trace.turn(agent, "Done.")
    result = derived(trace)
    run = result.runs[0]
    assert (run.input_tokens, run.turns, run.agents, run.depth) == (300, 3, 2, 1)
    assert run.tool_sequence == ["ask", "search"]
    assert [row.input_tokens for row in result.invocations] == [200, 100]
    assert steps(result, "model", "turn", "agent") == [(1, "support"), (2, "researcher"), (3, "support")]


def test_nested_instrumentors_give_one_turn_and_one_tool_call():
    trace = Trace()
    agent = trace.agent()
    trace.turn(trace.turn(agent, "Hm."), attributes={"gen_ai.usage.cache_read.input_tokens": 40})
    call = {"gen_ai.tool.call.id": "c1"}
    trace.tool(trace.tool(agent, "lookup", {"q": 1}, attributes=call), "lookup", None, "ok", call)
    result = derived(trace)
    assert steps(result, "model", "input_tokens", "cache_read_tokens", "text") == [(100, 40, "Hm.")]
    assert steps(result, "tool", "arguments", "result") == [('{"q":1}', "ok")]


@pytest.mark.parametrize(("scope", "count"), [("another-library", 1), ("test", 2)])
def test_side_by_side_spans_are_one_call_only_from_two_instrumentors(scope, count):
    trace = Trace()
    agent = trace.agent()
    no_id = {"gen_ai.tool.call.id": None}
    turn, tool = trace.turn(agent), trace.tool(agent, "lookup", attributes=no_id)
    trace.turn(agent, **during(turn))
    trace.tool(agent, "lookup", attributes=no_id, **during(tool))
    run = run_of(otlp(trace.spans[:3]), otlp(trace.spans[3:], scope))
    assert (run.turns, run.tool_calls, run.input_tokens) == (count, count, 100 * count)


def test_retries_inside_a_wrapper_are_turns_and_the_wrapper_is_not():
    trace = Trace()
    wrapper = trace.turn(trace.agent())
    trace.turn(wrapper, usage=None, error="429")
    trace.turn(wrapper, "Done.")
    run = run_of(trace)
    assert (run.turns, run.input_tokens, run.tokens_partial, run.exit_reason) == (2, 100, False, "completed")


def test_a_call_without_usage_is_null_not_zero():
    trace = Trace()
    trace.turn(trace.agent(), "Done.", usage=None)
    run = run_of(trace)
    assert (run.turns, run.input_tokens, run.output_tokens, run.cost_usd) == (1, None, None, None)


def test_dropped_attributes_make_totals_partial():
    trace = Trace()
    agent = trace.agent()
    loop(trace, agent, 1)
    trace.turn(agent, usage=None, droppedAttributesCount=9)
    run = run_of(trace)
    assert run.input_tokens == 100
    assert run.tokens_partial and run.cost_partial and run.attributes_dropped


def test_parallel_calls_keep_request_order_and_their_own_results():
    trace = Trace()
    agent = trace.agent()
    trace.turn(agent, attributes=asks(("a", "get", {"n": 1}), ("b", "get", {"n": 2}), ("c", "put", {})))
    for name, arguments, result in (
        ("put", {}, "stored"),
        ("get", {"n": 2}, "two"),
        ("get", {"n": 1}, "one"),
    ):
        trace.tool(agent, name, arguments, result, {"gen_ai.tool.call.id": None})
    result = derived(trace)
    assert steps(result, "tool", "call_id", "result") == [("a", "one"), ("b", "two"), ("c", "stored")]
    assert result.invocations[0].tool_path == ["get + get + put"]


def test_one_call_id_used_twice_is_two_calls():
    trace = Trace()
    agent = trace.agent()
    for answer in ("first", "second"):
        trace.turn(agent, attributes=asks(("same", "get", {})))
        trace.tool(agent, "get", {}, answer, {"gen_ai.tool.call.id": "same"})
    assert steps(derived(trace), "tool", "turn", "result") == [(1, "first"), (2, "second")]


def test_requested_succeeded_and_failed_are_kept_apart():
    trace = Trace()
    agent = trace.agent()
    trace.turn(agent, attributes=asks(*((None, name, {}) for name in "abcd")))
    trace.tool(agent, "a", result="fine")
    trace.tool(agent, "b", result={"error": "no such order"})
    trace.tool(agent, "c", **raised("ValueError"))
    result = derived(trace)
    assert steps(result, "tool", "status") == ["succeeded", "failed", "failed", "requested"]
    assert result.runs[0].tool_errors == 2


def test_a_model_call_inside_a_tool_is_not_another_agent():
    trace = Trace()
    agent = trace.agent()
    trace.turn(agent)
    trace.turn(trace.tool(agent, "summarise"))
    result = derived(trace)
    assert (result.runs[0].agents, result.runs[0].turns) == (1, 2)
    assert agents(result)[1][:3] == ("summarise", "tool", 1)


@pytest.mark.parametrize("operation", ["create_agent", "embeddings", None])
def test_a_trace_without_agent_work_is_no_run(operation):
    trace = Trace()
    trace.span("other", {"gen_ai.operation.name": operation})
    assert derived(trace).runs == []


def test_parent_cycles_and_deep_nesting_lose_no_turn():
    cyclic, deep = Trace(), Trace()
    agent = cyclic.agent()
    agent["parentSpanId"] = cyclic.turn(agent)["spanId"]
    for level in range(1500):
        deep.agent(f"agent{level}", parentSpanId=f"{level:016x}")
    deep.turn(None, parentSpanId=f"{1500:016x}")
    assert [run.turns for run in derived(cyclic, deep).runs] == [1, 1]


def test_a_very_long_result_is_shortened_with_a_mark():
    trace = Trace()
    trace.tool(trace.agent(), "read", result="x" * 300_000)
    (result,) = steps(derived(trace), "tool", "result")
    assert len(result) < 101_000 and "[truncated 200000 characters" in result


def test_a_total_over_many_short_calls_is_not_priced_as_one_long_input():
    trace, model = Trace(), "gemini-2.5-pro"
    totals = {"gen_ai.usage.input_tokens": 400_000, "gen_ai.usage.output_tokens": 0}
    root = trace.agent(attributes=totals | {"gen_ai.request.model": model})
    for _ in range(4):
        trace.turn(root, usage=None, model=model)
    assert run_of(trace).cost_usd == 0.5
