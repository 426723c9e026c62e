import json
import shlex
from pathlib import Path

import pytest
from builders import Trace, chat, cli, says, store_of, user, uses
from cli.test_json import validate
from testing.conftest import run_pytest

import tracekit
from tracekit import TracekitError
from tracekit.testing import Case

__all__ = ["run_pytest"]

ASK, LIE = user("Refund order 7"), says("I have refunded the order.")


def refund(order=7, result="Refunded."):
    return uses("issue_refund", {"order": order}, result)


def lie(**fields):
    return chat(ASK, refund(result="Error: declined"), LIE, **{"id": "it"} | fields)


def made(*records, run="it", **settings):
    case = store_of(*records, **settings).case(run, "tests/test_it.py")
    return case, json.loads(Path(case.data_file).read_bytes()), Path(case.test_file).read_text()


def test_a_case_holds_the_messages_results_and_findings():
    lookup = uses("find_order", {"order": 7}, {"total": 40})
    _, data, code = made(
        chat(user("Hello"), says("Hi."), ASK, lookup, refund(result="Error: no"), LIE, id="it")
    )
    assert data["messages"] == ["Hello", "Refund order 7"]
    assert data["results"] == [
        {"tool": "find_order", "arguments": {"order": 7}, "result": {"total": 40}},
        {"tool": "issue_refund", "arguments": {"order": 7}, "result": "Error: no"},
    ]
    assert code.endswith(
        '    agent_trace.assert_no_findings(checks=["phantom-action"], case=case)\n'
        "    agent_trace.assert_ended_normally()\n"
    )


def test_a_tool_that_raised_and_a_run_that_ended_early():
    trace = Trace()
    root = trace.agent(attributes={"tracekit.exit_reason": "max_turns"})
    trace.turn(root, "Let me look.")
    trace.tool(root, "find_order", {"order": 7}, error="TimeoutError: no answer")
    trace.tool(root, "find_order", {"order": 8})
    case, data, code = made(trace, run=trace.id)
    assert data["results"] == [
        {"tool": "find_order", "arguments": {"order": 7}, "error": "TimeoutError: no answer"}
    ]
    assert "assert_ended_normally()" in code
    assert [note[:22] for note in case.notes] == ["No user message was re", "No result was recorded"]


def test_an_incident_without_an_answer_says_how_to_allow_that():
    case, _, code = made(chat(ASK, refund(), refund(), id="it"))
    assert "assert_ended_normally()" in code and "must_answer=False" in case.notes[0]


@pytest.mark.slow
def test_an_agent_that_never_answers_fails_the_case(run_pytest):
    case, _, code = made(lie())
    hook = """from scripted import agent
    case.call("issue_refund", {"order": 7})
    agent(*[("find_order", {"order": n}, "Found.") for n in range(3)], max_turns=3)"""
    Path(case.test_file).write_text(code.replace("raise NotImplementedError", hook))
    assert "Expected a normal ending, and got max_turns" in run_pytest("-opythonpath=.", status=1)


def test_a_conversation_is_replayed_up_to_the_incident():
    def part(minute, *messages, **fields):
        return chat(*messages, conversation_id="c", timestamp=f"2026-06-15T01:0{minute}:00Z", **fields)

    _, data, _ = made(
        part(1, user("Refund order 6"), refund(6), says("Done.")),
        part(
            2,
            ASK,
            refund(70),
            says("Done."),
            id="it",
            expected=[{"tool": "issue_refund", "args": {"order": 7}}],
        ),
        part(3, user("Thanks"), says("Bye.")),
    )
    assert data["messages"] == ["Refund order 6", "Refund order 7"]
    assert [call["arguments"]["order"] for call in data["expected"]] == [6, 7]
    assert "No result was recorded for the expected issue_refund" in data["notes"][0]


def test_the_request_may_be_only_on_the_agents_span():
    trace = Trace()
    root = trace.agent(attributes={"gen_ai.input.messages": [ASK], "tracekit.exit_reason": "timeout"})
    trace.turn(root, "Let me look.")
    assert made(trace, run=trace.id)[1]["messages"] == ["Refund order 7"]


def test_the_history_that_a_run_was_given_is_replayed_too():
    trace = Trace()
    history = [user("Refund order 6"), *refund(6), says("Done."), ASK]
    root = trace.agent(
        attributes={"tracekit.expected": [{"tool": "issue_refund", "arguments": {"order": 7}}]}
    )
    trace.turn(root, "No.", attributes={"gen_ai.input.messages": history})
    _, data, _ = made(trace, run=trace.id)
    assert data["messages"] == ["Refund order 6", "Refund order 7"]
    assert [call["arguments"]["order"] for call in data["results"] + data["expected"]] == [6, 6, 7]


def test_a_success_of_the_task_supplies_expected_calls_and_their_results():
    lookup = uses("find_order", {"order": 7}, "Found.")
    case, data, code = made(
        chat(ASK, lookup, refund(70), says("Done."), id="it", task_id="t", success=False),
        chat(
            ASK,
            uses("find_order", {"order": 7}, "Other."),
            refund(),
            says("Done."),
            task_id="t",
            success=True,
        ),
    )
    assert (case.expected_from, data["expected"]) == (
        "peers",
        [{"tool": "issue_refund", "arguments": {"order": 7}}],
    )
    assert [(each["result"], "from_run" in each) for each in data["results"]] == [
        ("Found.", False),
        ("Refunded.", False),
        ("Refunded.", True),
    ]
    assert "assert_expected_calls(case.expected)" in code


@pytest.mark.parametrize("call", ["issue_refund", {"tool": "issue_refund", "arguments": {"order": 7}}])
def test_a_call_that_can_only_fail_is_not_expected_to_succeed(call):
    case, data, _ = made(lie(expected_calls=[call]))
    assert data["expected"] == [] and "since the recorded call failed" in case.notes[0]


def test_one_secret_has_one_placeholder_everywhere():
    key, card = "sk-" + "a1" * 12, "4111 1111 1111 1111"
    arguments = {
        "password": "swordfish",
        "api_key": key,
        "to": "Buyer@example.com",
        "card": card,
        "ref": "ACME-7",
    }
    request = f"Refund ACME-7 to {card} for buyer@example.com, with swordfish and {key}"
    record = chat(user(request), uses("issue_refund", arguments, "Error: swordfish is wrong"), LIE, id="it")
    case = tracekit.open(store_of(record).path, redact=["ACME-[0-9]+"]).case("it", "test_it.py")
    text = Path(case.data_file).read_text()
    data = json.loads(text)
    assert [each for each in ("swordfish", key, "example.com", "4111 1", "ACME") if each in text] == []
    masked = data["results"][0]["arguments"]
    assert all(value in data["messages"][0] for value in masked.values())
    assert Case(case.data_file).call("issue_refund", masked) == f"Error: {masked['password']} is wrong"


def test_text_from_the_trace_is_never_in_the_code():
    hostile = '"""\nimport os  # \x1b[2J\x9b\u202e'
    record = chat(
        user(hostile), uses(hostile, {hostile: hostile}, hostile), lie()["messages"], id="it", agent=hostile
    )
    case, data, code = made(record)
    assert hostile in data["messages"]
    assert Path(case.data_file).read_text().replace("\n", "").isprintable()
    assert code == Path(store_of(lie()).case("it", "test_plain.py").test_file).read_text()


@pytest.mark.slow
def test_an_unfilled_or_empty_hook_fails_with_instructions(run_pytest):
    _, _, code = made(lie())
    Path("tests/test_empty.py").write_text(code.replace("raise NotImplementedError", "pass"))
    Path("tests/test_empty.json").write_bytes(Path("tests/test_it.json").read_bytes())
    output = run_pytest(status=1)
    assert "2 failed" in output and "Fill in run_agent()" in output and "called none of" in output


@pytest.mark.slow
def test_a_finding_that_rests_on_the_agents_other_runs_recurs_in_the_test(run_pytest):
    question, guess = "Where is my order A-1742?", "It will arrive on Monday."
    usual = [chat(user(question), uses("find_order"), says("It left."), id=n) for n in range(25)]
    case, _, code = made(*usual, chat(user(question), says(guess), id="it"))
    assert case.checks == ["answer-without-tools"]
    hook = f"""import tracekit
    with tracekit.run("support"), tracekit.turn("m", messages=case.messages[0]) as turn:
        turn.record({guess!r})"""
    Path(case.test_file).write_text(code.replace("raise NotImplementedError", hook))
    assert "warning answer-without-tools" in run_pytest(status=1)


@pytest.mark.slow
@pytest.mark.parametrize("edited", ["test_it.py", "test_it.json"])
def test_an_edit_is_lost_only_by_force(edited):
    store = store_of(lie())
    store.case("it", "test_it.py")
    Path(edited).write_text("mine")
    with pytest.raises(TracekitError, match="--force"):
        store.case("it", "test_it.py")
    assert Path(edited).read_text() == "mine"
    store.case("it", "test_it.py", force=True)
    assert Path(edited).read_text() != "mine"


@pytest.mark.slow
def test_another_process_writes_the_same_files():
    store = store_of(
        chat(ASK, uses("send_email", {}, "Error"), says("I emailed buyer@example.com."), id="it")
    )
    store.case("it", "test_it.py")
    done = cli("case", "it", "-o", "test_it.py", "--db", store.path)
    assert (done.returncode, done.stderr) == (0, "") and "fill in run_agent()" in done.stdout


def test_the_command_follows_its_schema_and_refuses_bad_input(tk):
    sound = chat(ASK, refund(), LIE, id="sound")
    store, dropped = store_of(lie(), sound), store_of(lie(), content="drop")
    validate("case", tk("case", "it", "-o", "test_it.py", "--db", store.path, "--json").out)
    assert "pytest finds only" in tk("case", "it", "-o", "it.py", "--db", store.path).out
    for run, file, db, complaint in [
        ("sound", "test_a.py", store, "nothing to assert"),
        ("it", "test_a.py", dropped, "nothing to replay"),
        ("absent", "test_a.py", store, "there is no run"),
        ("it", "test_a.json", store, "not a name for a Python test"),
        ("it", "test_it.py/test_a.py", store, "cannot write"),
    ]:
        assert complaint in tk("case", run, "-o", file, "--db", db.path, status=2).err
    assert list(Path().glob("test_a.*")) == []


def test_the_hint_for_a_run_with_nothing_to_assert_works(tk):
    store = store_of(chat(ASK, says("No."), id="it"))
    hint = tk("case", "it", "-o", "test_it.py", "--db", store.path, status=2).err.partition(": tracekit ")[2]
    tk(*shlex.split(hint), "--db", store.path)
    assert store.case("it", "test_it.py").expected_calls == 1
