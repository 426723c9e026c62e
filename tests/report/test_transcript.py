"""Who a transcript says is speaking, and which step it marks."""

import pytest
from builders import Trace, chat, says, store_of, user, uses

from tracekit.core.config import Settings
from tracekit.report import samples, transcript, weekly_page
from tracekit.report.document import Fault, Fold, Step, plain
from tracekit.report.example import Example
from tracekit.report.screening import Screen

SCREEN = Screen(Settings(), content=True)
DRAFT = "Here is a first draft of the article."


def detail_of(record):
    store = store_of(record)
    return store.show(store.runs()["run_id"][0])


def shown(detail, *linked, most_steps=100):
    return list(transcript.blocks(transcript.excerpt(detail, SCREEN, most_steps, linked), SCREEN, 500))


def speakers(record):
    return [step.speaker for step in shown(detail_of(record)) if isinstance(step, Step)]


def told(text):
    return {"gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": text}]}]}


def delegation():
    trace = Trace()
    lead = trace.agent("lead")
    trace.turn(lead, attributes=told("Help me"))
    trace.turn(trace.agent("helper", lead), "Found.", attributes=told("Look this up"))
    return trace


def test_a_delegated_request_is_the_callers(tk):
    assert speakers(delegation()) == ["User", "lead", "lead → helper", "helper"]
    store = store_of(delegation())
    printed = tk("show", store.runs()["run_id"][0], "--db", store.path).out
    assert "user: Help me" in printed and "lead → helper: Look this up" in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "speaker"),
    [(DRAFT, "writer → editor"), (f"Edit this: {DRAFT}", "Input to editor"), ("Write it", "User")],
)
def test_the_input_of_a_later_agent_is_the_users_only_if_the_user_wrote_it(given, speaker):
    trace = Trace()
    root = trace.span("pipeline")
    trace.turn(trace.agent("writer", root), DRAFT, attributes=told("Write it"))
    trace.turn(trace.agent("editor", root), "Fine.", attributes=told(given))
    assert speakers(trace) == ["User", "writer", speaker, "editor"]


def test_a_group_chat_names_everyone():
    messages = [
        user("Go"),
        says("Plan", "planner"),
        user("Do it") | {"name": "planner"},
        says("Done", "coder"),
    ]
    messages += [user("Thanks") | {"name": "Ada"}, says("Bye", "coder"), user("Bye")]
    assert speakers(chat(*messages)) == [
        "User",
        "planner",
        "planner → coder",
        "coder",
        "Ada",
        "coder",
        "User",
    ]


@pytest.mark.slow
def test_a_tool_result_sent_as_a_user_message_is_not_the_users():
    trace = Trace()
    agent = trace.agent()
    trace.turn(agent, attributes=told("Where is it?"))
    trace.tool(agent, "find", result="Paris")
    trace.turn(agent, "In Paris.", attributes=told("Observation: Paris"))
    assert speakers(trace) == ["User", "support", "find", "Input to support", "support"]
    interrupted = chat(user("Where is it?"), uses("find"), user("Never mind"), says("Fine."))
    assert speakers(interrupted) == ["User", "assistant", "find", "User", "assistant"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "marked"),
    [
        pytest.param((2,), "First", id="the-agents"),
        pytest.param((3,), "Second", id="the-users-moves-to-the-reply"),
        pytest.param((5,), "Second", id="the-users-last-word-moves-back"),
        pytest.param((1, 4), "Second", id="the-agents-among-several"),
        pytest.param((), None, id="none"),
        pytest.param((99,), None, id="not-in-the-run"),
    ],
)
def test_the_marked_step_is_the_agents(steps, marked):
    detail = detail_of(chat(user("A"), says("First"), user("B"), says("Second"), user("C")))
    blocks = shown(detail, Example(detail.run["run_id"], "Wrong.", steps))
    assert [b.body[0] for b in blocks if isinstance(b, Step) and b.faults] == [marked] * bool(marked)
    assert isinstance(blocks[0], Fault) == (marked is None)


def test_linked_steps_are_shown_however_little_room_there_is():
    detail = detail_of(chat(*([user(f"Q{n}"), says(f"A{n}")] for n in range(50))))
    linked = [Example(detail.run["run_id"], f"Fault {n}.", (2 * n + 2,)) for n in (10, 20, 30)]
    steps = [block for block in shown(detail, *linked, most_steps=2) if isinstance(block, Step)]
    assert [(step.body[0], plain(step.faults[0].line)) for step in steps] == [
        (f"A{n}", f"Fault {n}.") for n in (10, 20, 30)
    ]


def marks_in_report(*records):
    folds = [b for b in weekly_page.full(store_of(*records).report()._weekly).blocks if isinstance(b, Fold)]
    steps = [block for fold in folds for block in fold.blocks if isinstance(block, Step)]
    return [(step.speaker, plain(fault.line)) for step in steps for fault in step.faults]


def test_a_failing_tool_is_marked_at_its_failed_call():
    runs = [
        chat(user("Go"), uses("find"), uses("pay", {"n": n}, "Error: no" if n % 2 else "ok"), says("Sorry."))
        for n in range(40)
    ]
    marks = [(speaker, text) for speaker, text in marks_in_report(*runs) if "pay failed 20 of 40" in text]
    assert [speaker for speaker, _ in marks] == ["pay"] * 3


def test_running_out_of_turns_is_marked_once_and_not_at_the_users_last_message():
    runs = [chat(user(f"Q{n}"), says("Well?"), user("Yes"), exit_reason="max_turns") for n in range(40)]
    assert [speaker for speaker, text in marks_in_report(*runs) if "out of turns" in text] == [
        "assistant"
    ] * 3


def test_a_finding_without_a_step_lists_its_other_runs_too():
    runs = [
        chat(user(f"Q{n}"), uses("find", {}, {"id": f"A{n}7"}), uses("read", {"id": f"A{n}7"}), says("Here."))
        for n in range(120)
    ]
    weekly = store_of(*runs).report()._weekly
    [entry] = [each for each in weekly.entries if "dominant-tool-sequence" in each.checks]
    assert weekly.examples.others(samples.key(entry)).text == "119 other runs"
