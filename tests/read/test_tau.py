import json

import pytest
from builders import says, user, uses
from derive.support import derived, lines, read, steps

TALK = [user("Cancel it."), *uses("cancel"), says("Cancelled.")]


def episode(info, reward=0.0):
    return {"task_id": 3, "trial": 0, "reward": reward, "info": info, "traj": TALK}


def simulation(**fields):
    call = {"id": "c", "name": "cancel", "arguments": {}}
    messages = [
        says("Hi! How can I help?"),
        user("Cancel it."),
        says(None)
        | {"tool_calls": [call], "usage": {"prompt_tokens": 9, "completion_tokens": 2}, "cost": 0.25},
        {"role": "tool", "id": "c", "content": "no", "error": True, "requestor": "assistant"},
        says("Restart your phone."),
        user(None) | {"tool_calls": [{"id": "u", "name": "restart", "arguments": {}}]},
        {"role": "tool", "id": "u", "content": "ok", "requestor": "user"},
    ]
    base = {"id": "s", "task_id": "3", "termination_reason": "user_stop", "reward_info": {"reward": 1}}
    return base | {"messages": messages} | fields


def test_tau_bench_outcomes_and_cap_hits():
    episodes = [
        episode({"reward_info": {"reward": 1}}, 1.0),
        episode({"reward_info": None}),
        episode({"error": "boom"}),
    ]
    runs = derived(json.dumps(episodes, indent=2).encode()).runs
    assert [(run.task_id, run.success, run.exit_reason, run.turn_cap, run.cap_scope) for run in runs] == [
        ("3", True, "completed", None, None),
        ("3", False, "max_turns", 2, "run"),
        ("3", False, "error", None, None),
    ]
    assert not runs[1].exit_stated


@pytest.mark.parametrize(
    ("word", "reason"), [("user_stop", "completed"), ("max_steps", "max_turns"), ("too_many_errors", "error")]
)
def test_tau2_leaves_out_the_greeting_and_the_users_tools(word, reason):
    result = derived(
        {"info": {"agent_info": {"llm": "m"}}, "simulations": [simulation(termination_reason=word)]}
    )
    run = result.runs[0]
    assert (run.turns, run.input_tokens, run.cost_usd, run.model) == (2, 9, 0.25, "m")
    assert (run.exit_reason, run.success) == (reason, True)
    assert steps(result, "tool", "name", "status") == [("cancel", "failed")]


def test_a_tau2_message_with_an_unknown_role_is_reported():
    broken = simulation(messages=[{"role": "asistant", "content": "Hi"}])
    spans, problems = read(lines({"simulations": [broken, simulation()]}))
    assert len({span.trace_id for span in spans}) == 1
    assert problems == ["log:1: simulation 1: the role of message 1 is not assistant, user, tool or system"]


def test_tau_bench_actions_are_expected_even_of_an_episode_that_ran_out_of_steps():
    task = {"actions": [{"name": "cancel", "kwargs": {"id": "Z7"}}]}
    episodes = [
        episode({"task": task, "reward_info": None}),
        episode({"task": {"actions": []}}),
        episode({"error": "boom"}),
    ]
    assert [run.expected for run in derived(json.dumps(episodes).encode()).runs] == [
        '[{"arguments":{"id":"Z7"},"tool":"cancel"}]',
        "[]",
        None,
    ]


ACTIONS = [
    {
        "name": "cancel",
        "requestor": "assistant",
        "arguments": {"id": 7, "why": "ill"},
        "compare_args": ["id"],
    },
    {"name": "restart", "requestor": "user", "arguments": {}},
    {"name": "refund", "arguments": {"id": 7}, "compare_args": None},
    {"name": "transfer", "arguments": {"summary": "Help"}, "compare_args": []},
]


@pytest.mark.parametrize(
    "results",
    [
        {"tasks": [{"id": "3", "evaluation_criteria": {"actions": ACTIONS}}], "simulations": [simulation()]},
        simulation(reward_info={"reward": 0, "action_checks": [{"action": each} for each in ACTIONS]}),
    ],
)
def test_tau2_expects_the_assistants_actions_with_the_compared_arguments(results):
    assert json.loads(derived(results).runs[0].expected) == [
        {"tool": "cancel", "arguments": {"id": 7}},
        {"tool": "refund", "arguments": {"id": 7}},
        {"tool": "transfer"},
    ]


def test_tau2_without_its_task_or_checks_expects_nothing_known():
    other = {"id": "4", "evaluation_criteria": {"actions": ACTIONS}}
    cut_short = simulation(reward_info={"reward": 0, "action_checks": []})
    assert derived({"tasks": [other], "simulations": [cut_short]}).runs[0].expected is None
