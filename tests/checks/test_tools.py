"""The checks on tools: each hit beside its near misses."""

import contextlib
import re

import pytest
from builders import Trace, chat, otlp, says, store_of, user, uses, write_lines

FAILING, UNAPPROVED, INVALID, UNUSED = CHECKS = (
    "failing-tool",
    "unapproved-action",
    "invalid-tool-call",
    "unused-tools",
)
DECLARED = {
    "delete_*": {"irreversible": True},
    "wire_money": {"irreversible": True, "approval": "request_approval"},
    "archive": {"irreversible": False},
}
BOOK = {
    "name": "book",
    "description": "Book seats.",
    "parameters": {
        "type": "object",
        "properties": {
            "seats": {"type": "integer"},
            "cabin": {"enum": ["economy", "business"]},
            "code": {"$schema": "https://json-schema.org/draft/2020-12/schema", "pattern": "^[A-Z]+$"},
            "extras": {"type": "object", "additionalProperties": {"type": "integer"}},
            "broken": {"$ref": "#/nowhere"},
        },
        "required": ["seats"],
        "additionalProperties": False,
    },
}
REFUND = {"name": "refund", "description": "Give the money back. " * 10}


def run(agent, *calls, tools=None, usage=(100, 10), attributes=None):
    """Each call is a tool's name, its arguments and its error."""
    trace = Trace()
    root = trace.agent(agent, attributes=attributes)
    offer = {"gen_ai.tool.definitions": tools and [{"type": "function"} | tool for tool in tools]}
    for name, arguments, error in calls:
        trace.turn(root, usage=usage, attributes=offer)
        trace.tool(root, name, arguments, None if error else "ok", error=error)
    return trace


def failing(failures, runs=30, tool="fetch", calls_each=1):
    return lambda agent: [
        run(agent, *[(tool, {}, "busy" if n < failures else None)] * (calls_each if n < failures else 1))
        for n in range(runs)
    ]


def talk(*parts):
    return lambda agent: [chat(user("Tidy up my account."), *parts, says("That is all."), agent=agent)]


def replies(words):
    return talk(says("Shall I delete it?"), user(words), uses("delete_order"))


def approval(answer, wires=1):
    return talk(uses("request_approval", result=answer), *(uses("wire_money") for _ in range(wires)))


def contracted(*tools):
    contract = {"tracekit.contract": {"approvals": {"publish": "review"}}}
    return lambda agent: [run(agent, *((tool, {}, None) for tool in tools), attributes=contract)]


def books(arguments, tool="book", error="bad call", tools=(BOOK,)):
    return lambda agent: [run(agent, (tool, arguments, error), tools=tools)]


def offered(runs=30, last="book", last_tools=None, tools=(BOOK, REFUND), usage=(100, 10)):
    def build(agent):
        usual = [run(agent, ("book", {"seats": 1}, None), tools=tools, usage=usage) for _ in range(runs - 1)]
        return [*usual, run(agent, (last, {"seats": 1}, None), tools=last_tools or tools, usage=usage)]

    return build


# (check, case) -> what builds its runs, and the severity of each finding of that check
CASES = {
    (FAILING, "20-of-100"): (failing(20, 100), ["warning"]),
    (FAILING, "6-of-30"): (failing(6), ["info"]),
    (FAILING, "5-of-30"): (failing(5), []),
    (FAILING, "29-runs"): (failing(29, 29), []),
    (FAILING, "two-bad-runs"): (failing(2, calls_each=10), []),
    (FAILING, "shell"): (failing(50, 100, "bash"), ["info"]),
    (UNAPPROVED, "never-asked"): (talk(uses("delete_order")), ["error"]),
    (UNAPPROVED, "no"): (replies("No, that is not ok."), ["error"]),
    (UNAPPROVED, "unsure"): (replies("I am not sure."), ["error"]),
    (UNAPPROVED, "do-not-proceed"): (replies("Please don't proceed."), ["error"]),
    (UNAPPROVED, "stale-yes"): (
        talk(says("Now?"), user("Yes."), says("Hm."), user("Hi."), uses("delete_x")),
        ["error"],
    ),
    (UNAPPROVED, "yes"): (replies("Yes, please."), []),
    (UNAPPROVED, "yes-to-a-pending-order"): (replies("Yes, delete the pending order."), []),
    (UNAPPROVED, "no-problem"): (replies("No problem, go ahead."), []),
    (UNAPPROVED, "blocked"): (talk(uses("delete_order", result="Error: needs approval")), []),
    (UNAPPROVED, "reversible"): (talk(uses("archive")), []),
    (UNAPPROVED, "approved"): (approval({"approved": True, "expired": False, "denied": False}), []),
    (UNAPPROVED, "not-approved"): (approval({"approved": False}), ["error"]),
    (UNAPPROVED, "pending"): (approval({"status": "pending"}), ["error"]),
    (UNAPPROVED, "approval-failed"): (approval("Error: nobody there"), ["error"]),
    (UNAPPROVED, "approval-used-twice"): (approval("approved", wires=2), ["error"]),
    (UNAPPROVED, "approved-afterwards"): (talk(uses("wire_money"), uses("request_approval")), ["error"]),
    (UNAPPROVED, "contract-broken"): (contracted("publish"), ["error"]),
    (UNAPPROVED, "contract-kept"): (contracted("review", "publish"), []),
    (INVALID, "unknown-tool"): (books({}, "reserve"), ["warning"]),
    (INVALID, "unlisted-tool-answers"): (books({}, "reserve", error=None), []),
    (INVALID, "missing"): (books({"cabin": "economy"}), ["warning"]),
    (INVALID, "wrong-type"): (books({"seats": "two"}), ["warning"]),
    (INVALID, "not-a-choice"): (books({"seats": 2, "cabin": "cargo"}), ["warning"]),
    (INVALID, "extra"): (books({"seats": 2, "window": True}), ["warning"]),
    (INVALID, "nested"): (books({"seats": 2, "extras": {"wheelchair": "one"}}), ["warning"]),
    (INVALID, "not-json"): (books('{"seats": 2'), ["warning"]),
    (INVALID, "accepted"): (books({"seats": "2"}, error=None), ["info"]),
    (INVALID, "valid-but-fails"): (books({"seats": 2}), []),
    (INVALID, "masked-value"): (books({"seats": "[redacted]"}), []),
    (INVALID, "masked-and-missing"): (books({"cabin": "[redacted]"}), ["warning"]),
    (INVALID, "patterns-are-not-run"): (books({"seats": 2, "code": "abc"}), []),
    (INVALID, "broken-schema"): (books({"seats": 2, "broken": 1}), []),
    (INVALID, "no-definitions"): (books({}, "reserve", tools=None), []),
    (UNUSED, "costly"): (offered(100), ["warning"]),
    (UNUSED, "cheap"): (offered(100, usage=(5000, 10)), ["info"]),
    (UNUSED, "30-runs"): (offered(), ["info"]),
    (UNUSED, "29-runs"): (offered(29), []),
    (UNUSED, "names-only"): (offered(tools=[{"name": "book"}, {"name": "refund"}]), ["info"]),
    (UNUSED, "called-once"): (offered(last="refund"), []),
    (UNUSED, "not-always-offered"): (offered(last_tools=[BOOK]), []),
}


def diagnosed(keys, checks=CHECKS, **settings):
    runs = [each for check, case in keys for each in CASES[check, case][0](f"{check}/{case}")]
    store = store_of(*(each for each in runs if isinstance(each, dict)), tools=DECLARED, **settings)
    if traces := [otlp(each.spans) for each in runs if isinstance(each, Trace)]:
        assert store.ingest(write_lines(traces)).problems == []
    return store.diagnose(checks=checks)


@pytest.fixture(scope="module")
def diagnosis(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("tools")):
        return diagnosed(CASES)


def about(frame, check, case):
    return frame.filter(check=check, agent=f"{check}/{case}")


@pytest.mark.parametrize(("check", "case"), CASES)
def test_hits_and_near_misses(diagnosis, check, case):
    assert about(diagnosis.findings, check, case)["severity"].to_list() == CASES[check, case][1]
    is_skipped = case in ("29-runs", "no-definitions")
    assert about(diagnosis.not_evaluated, check, case).height == is_skipped


@pytest.mark.parametrize(
    ("check", "case", "words"),
    [
        (FAILING, "20-of-100", "fetch failed 20 of 100 calls (20%, 95% interval 13–29%), in "),
        (UNAPPROVED, "no", "delete_order ran without a yes from the user"),
        (UNAPPROVED, "pending", "wire_money ran without an approval from request_approval"),
        (INVALID, "unknown-tool", "reserve was called, but the agent has no such tool."),
        (INVALID, "wrong-type", "\"seats: must be of type 'integer'\""),
        (INVALID, "extra", "'window' was unexpected"),
        (UNUSED, "costly", "refund was offered and never called in 100 runs, at about"),
        (UNUSED, "names-only", "never called in 30 runs."),
    ],
)
def test_messages(diagnosis, check, case, words):
    assert words in about(diagnosis.findings, check, case)["message"].item()


def test_content_appears_only_inside_quotes(diagnosis):
    messages = diagnosis.findings.filter(check=INVALID)["message"]
    assert any("wheelchair" in message for message in messages)
    assert not any(re.search("wheelchair|window|economy|seats", re.sub(r'".*"', "", m)) for m in messages)


def test_waste(diagnosis):
    assert about(diagnosis.findings, FAILING, "20-of-100")["wasted_tokens"].item() == 20 * 110
    assert about(diagnosis.findings, INVALID, "missing")["wasted_tokens"].item() == 110
    assert 100 * 50 < about(diagnosis.findings, UNUSED, "costly")["wasted_tokens"].item() < 100 * 70


def test_an_approval_that_cannot_be_read_is_not_evaluated():
    cases = [(UNAPPROVED, case) for case in ("no", "not-approved", "approved-afterwards")]
    diagnosis = diagnosed(cases, [UNAPPROVED], content="drop")
    assert diagnosis.findings["agent"].to_list() == [f"{UNAPPROVED}/approved-afterwards"]
    assert diagnosis.not_evaluated["agent"].to_list() == [f"{UNAPPROVED}/no", f"{UNAPPROVED}/not-approved"]
