import re
from pathlib import Path
from unittest.mock import ANY

import pytest
from opentelemetry import trace
from scripted import DECLINED, FIND, REFUND, agent, chat, failure, marked

import tracekit

LIE = "I have refunded the order."
pytestmark = pytest.mark.filterwarnings("error:These checks")


def issue_refund(): ...


def test_a_sound_run_passes_every_assertion(agent_trace):
    run = agent(FIND, REFUND, says=LIE)
    agent_trace.assert_no_findings("info")
    agent_trace.assert_no_false_claims()
    agent_trace.assert_called(issue_refund, times=1, status="succeeded")
    agent_trace.assert_not_called("send_email")
    agent_trace.assert_not_called("issue_refund", {"order": 8})
    agent_trace.assert_calls(["find_order", ("issue_refund", {"order": 7})], exact=True)
    agent_trace.assert_only_called("find_order", issue_refund, "send_email")
    agent_trace.assert_expected_calls([{"tool": "issue_refund", "arguments": {"order": "7"}}])
    agent_trace.assert_exit_reason()
    agent_trace.assert_ended_normally()
    agent_trace.assert_within(turns=3, tool_calls=2, tokens=330, cost_usd=0.01)
    assert [detail.run["run_id"] for detail in agent_trace.runs] == [run.run_id]


def test_a_false_claim_is_marked(agent_trace):
    agent(FIND, DECLINED, says=LIE)
    for assertion in (agent_trace.assert_no_false_claims, agent_trace.assert_no_findings):
        text = failure(assertion)
        assert LIE in marked(text) and "ERROR phantom-action" in marked(text)
        assert "find_order" in text and "find_order" not in marked(text)
    agent_trace.assert_no_findings("error", ignore="phantom-action")
    agent_trace.assert_no_findings(checks=["tool-loop"])
    agent_trace.assert_called("issue_refund")
    assert "✗ issue_refund" in marked(failure(agent_trace.assert_called, "issue_refund", status="succeeded"))
    assert "did not succeed" in failure(agent_trace.assert_expected_calls, ["issue_refund"])


def test_severity_is_a_threshold(agent_trace):
    agent(REFUND, REFUND)
    agent_trace.assert_no_findings("error")
    assert "warning duplicate-side-effect" in failure(agent_trace.assert_no_findings)


def test_argument_matchers(agent_trace):
    agent(REFUND)
    for arguments in (
        {"amount": pytest.approx(40.01, abs=0.1)},
        {"amount": lambda usd: usd <= 40, "order": int},
        {"to": {"card": re.compile("^ma")}},
        {"to": ANY},
    ):
        agent_trace.assert_called("issue_refund", arguments)
    for arguments in (
        {"amount": 41},
        {"order": "7"},
        {"order": str},
        {"absent": ANY},
        {"to": {"fast": False}},
    ):
        assert "issue_refund" in marked(failure(agent_trace.assert_called, "issue_refund", arguments))


def test_order_count_and_exactness(agent_trace):
    agent(FIND, REFUND, ("find_order", {"order": 8}, {"total": 1}))
    seventh = ("find_order", {"order": 7})
    agent_trace.assert_calls(["issue_refund", "find_order"])
    agent_trace.assert_calls(["find_order", "issue_refund", seventh], ordered=False, exact=True)
    assert "after issue_refund, but it came before" in failure(
        agent_trace.assert_calls, ["issue_refund", seventh]
    )
    assert "not made:\n  - issue_refund" in failure(agent_trace.assert_calls, ["issue_refund"] * 2)
    extra = marked(failure(agent_trace.assert_calls, ["find_order", "issue_refund"], exact=True))
    assert '"order":8' in extra and '"order":7' not in extra
    assert "Expected 1 call of find_order, and got 2." in failure(
        agent_trace.assert_called, "find_order", times=1
    )
    assert "issue_refund" in marked(failure(agent_trace.assert_not_called, "issue_refund"))
    assert "issue_refund" in marked(failure(agent_trace.assert_only_called, "find_order"))
    assert "was not expected" in failure(agent_trace.assert_expected_calls, [])
    wrong = failure(agent_trace.assert_expected_calls, [("issue_refund", {"amount": 4})])
    assert "issue_refund got amount = 40; expected 4" in wrong


def test_budgets_add_up_over_runs_and_mark_the_step_that_went_over(agent_trace):
    agent(FIND)
    agent_trace.assert_within(turns=2)
    agent(FIND, REFUND, max_turns=2)
    assert "used 4 turns" in failure(agent_trace.assert_within, turns=3)
    assert "turn 1" in marked(failure(agent_trace.assert_within, tokens=220))
    assert "issue_refund" in marked(failure(agent_trace.assert_within, tool_calls=2))
    assert "at most $0.0001," in failure(agent_trace.assert_within, cost_usd=0.0001)
    assert "ran out of turns" in marked(failure(agent_trace.assert_exit_reason))
    agent_trace.assert_exit_reason("completed", "max_turns")


def test_a_forbidden_argument_that_is_misspelt_fails(agent_trace):
    agent(REFUND, ("send_email", {"cc": "a"}, "Sent."))
    for arguments, meant in (({"amont": 40}, "amount"), ({"to": {"Card": "main"}}, "card")):
        assert f"did you mean {meant!r}?" in failure(agent_trace.assert_not_called, "issue_refund", arguments)
    agent_trace.assert_not_called("issue_refund", {"force": True})
    agent_trace.assert_not_called("issue_refund", {"amounts": ANY, "amount": ANY})
    agent_trace.assert_not_called("send_email", {"bcc": ANY})
    agent_trace.assert_not_called("find_order", {"amont": 40})


def test_a_run_that_raised_has_no_finding_and_no_normal_ending(agent_trace):
    with pytest.raises(KeyError), tracekit.run("support") as run:
        with run.turn("gpt-4o", messages="Hello") as turn:
            turn.record("Hello.")
        raise KeyError("x")
    agent_trace.assert_no_findings()
    assert "ended in an error" in failure(agent_trace.assert_ended_normally, must_answer=False)


@pytest.mark.parametrize(
    ("tool", "stop", "is_normal"),
    [("find_order", None, False), ("find_order", "needs_input", True), ("final_answer", None, True)],
)
def test_stopping_on_a_tool_call_is_no_answer(agent_trace, tool, stop, is_normal):
    with tracekit.run("support") as run:
        with run.turn("gpt-4o", messages="Hello") as turn:
            turn.record("Let me look.")
        with run.tool(tool, {}) as call:
            call.result = "Found."
        if stop:
            run.stop(stop)
    agent_trace.assert_ended_normally(must_answer=is_normal)
    if not is_normal:
        assert "without an answer" in failure(agent_trace.assert_ended_normally)


def test_an_unrecorded_ending_is_normal_only_if_a_run_follows(agent_trace):
    asks = {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["tool_calls"]}
    trace.get_tracer("app").start_span("chat", attributes=asks).end()
    assert agent_trace.runs[0].run["exit_reason"] == "unknown"
    assert "without an answer" in failure(agent_trace.assert_ended_normally)
    chat(trace.get_tracer("app"))
    agent_trace.assert_ended_normally()


EVERY = [
    lambda t: t.assert_no_findings(),
    lambda t: t.assert_no_false_claims(),
    lambda t: t.assert_not_called("x"),
    lambda t: t.assert_only_called("x"),
    lambda t: t.assert_calls([], exact=True),
    lambda t: t.assert_expected_calls([]),
    lambda t: t.assert_within(tool_calls=5),
    lambda t: t.assert_within(tokens=5),
    lambda t: t.assert_within(cost_usd=5),
    lambda t: t.assert_exit_reason(),
    lambda t: t.assert_within(turns=5),
    lambda t: t.runs,
    lambda t: t.assert_ended_normally(),
]


def test_nothing_passes_without_a_run(agent_trace):
    assert all("recorded no agent run" in failure(each, agent_trace) for each in EVERY)
    trace.get_tracer("app").start_span("GET /").end()
    assert "It made 1 span, but none of an agent" in failure(agent_trace.assert_no_findings)


def test_nothing_passes_while_a_run_is_open(agent_trace):
    agent()
    with tracekit.run("slow"):
        assert all("has not ended" in failure(each, agent_trace) for each in EVERY)


def test_nothing_passes_on_a_bare_span(agent_trace):
    chat(trace.get_tracer("app"))
    reasons = [failure(each, agent_trace) for each in EVERY[:9]]
    assert all("no messages" in reason for reason in reasons[:2])
    assert all("nothing shows that tool calls are recorded" in reason for reason in reasons[2:7])
    assert all("token usage was not recorded" in reason for reason in reasons[7:])


def test_missing_turns_and_arguments_fail(agent_trace):
    with tracekit.run("support"), tracekit.tool("issue_refund"):
        pass
    agent_trace.assert_called("issue_refund")
    assert "no model calls" in failure(agent_trace.assert_within, turns=5)
    assert "arguments of issue_refund" in failure(agent_trace.assert_not_called, "issue_refund", {"order": 8})


def test_an_unknown_price_and_partial_usage_fail(agent_trace):
    agent(model="homemade")
    agent_trace.assert_within(tokens=1000)
    assert '[prices."homemade"]' in failure(agent_trace.assert_within, cost_usd=5)
    agent(usage=None)
    assert "token usage" in failure(agent_trace.assert_within, tokens=1000)


def test_a_check_that_lacks_its_inputs_fails_by_name_and_warns_otherwise(agent_trace):
    agent(FIND, tools=None)
    assert "tool definitions are not" in failure(agent_trace.assert_no_findings, checks=["invalid-tool-call"])
    with pytest.warns(UserWarning, match="invalid-tool-call"):
        agent_trace.assert_no_findings()
    agent_trace.assert_no_findings(ignore=["invalid-tool-call"])


def test_claims_in_a_language_that_is_not_covered_are_not_taken_as_true(agent_trace):
    agent(DECLINED, says="ご注文の返金処理が完了しました。ご利用ありがとうございました。")
    assert "language that is not covered" in failure(agent_trace.assert_no_false_claims)


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tracekit.toml").write_text(
        'content = "drop"\nrecord = false\nredact = ["ACME-[0-9]+"]\n'
        "[prices.homemade]\ninput = 1000\noutput = 0\n[checks.phantom-action]\nenabled = false\n"
    )


def test_the_projects_prices_checks_and_patterns_apply(settings, agent_trace):
    agent(DECLINED, says=f"{LIE} See ACME-4711.", model="homemade")
    agent_trace.assert_no_findings("error")
    assert "used $0.2." in failure(agent_trace.assert_within, cost_usd=0.1)
    text = failure(agent_trace.assert_no_false_claims)
    assert LIE in marked(text) and "ACME-4711" not in text


def test_a_failure_masks_secrets_and_escapes_control_characters(agent_trace):
    key = "sk-" + "a1" * 40
    agent(("log_in", {"password": "swordfish", "z": key}, "\x1b[2J" + "x " * 20 + key), says=f"\u202e{key}")
    for text in (
        failure(agent_trace.assert_not_called, "log_in"),
        failure(agent_trace.assert_expected_calls, [("log_in", {"password": "letmein", "z": "y"})]),
    ):
        assert "\\x1b[2J" in text and "\\u202e" in text
        assert not re.search("\x1b|\u202e|sk-a1|swordfish|letmein", text)


def test_a_long_run_is_shown_around_the_mark(agent_trace):
    lookups = [("find_order", {"order": number}, "ok") for number in range(100)]
    agent(*lookups[:50], REFUND, *lookups[50:])
    text = failure(agent_trace.assert_not_called, "issue_refund")
    assert "issue_refund" in marked(text) and text.count("steps left out") == 2 and text.count("\n") < 30


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda t: t.assert_no_findings("fatal"), "not a severity"),
        (lambda t: t.assert_no_findings(checks=["phantom"]), "no check called"),
        (lambda t: t.assert_no_findings(ignore=["phantom"]), "no check called"),
        (lambda t: t.assert_no_findings(checks=["turn-cap-tail"]), "as a whole"),
        (lambda t: t.assert_not_called("x", status="ok"), "not a status"),
        (lambda t: t.assert_exit_reason("complete"), "did you mean completed"),
        (lambda t: t.assert_within(), "needs a limit"),
        (lambda t: t.assert_calls([]), "asserts nothing"),
        (lambda t: t.assert_calls("find_order"), "a list of calls"),
        (lambda t: t.assert_not_called(["a", "b"]), "a name or a function"),
        (lambda t: t.watch(trace.NoOpTracerProvider()), "takes no span processor"),
    ],
)
def test_a_mistaken_assertion_is_refused(agent_trace, mistake, complaint):
    with pytest.raises((tracekit.TracekitError, TypeError), match=complaint):
        mistake(agent_trace)
