import asyncio
import dataclasses
import inspect
import json

import pytest
from scripted import failure

import tracekit
from tracekit.testing import Case, NotRecorded, ToolFailed

TOLD, OWN = "[secret:000000000001]", "[key:000000000002]"
RESULTS = [
    {"tool": "poll", "arguments": {"job": 1}, "result": "waiting"},
    {"tool": "poll", "arguments": {"job": 1}, "result": "done"},
    {"tool": "search", "arguments": {}, "result": "everything"},
    {"tool": "search", "arguments": {"query": "tea", "limit": 10}, "result": {"hits": 2}},
    {
        "tool": "send",
        "arguments": {"to": "ops", "body": "The job that you asked for is done."},
        "result": "sent",
    },
    {"tool": "pay", "arguments": {"order": 1}, "error": "TimeoutError: no answer"},
    {"tool": "pay", "arguments": {"order": 2}, "error": "shop.Declined: no funds"},
    {"tool": "pay", "arguments": {"order": 3}, "result": "Error: declined"},
    {"tool": "pay", "arguments": {"order": 4}, "error": "SystemExit: 0"},
    {"tool": "log_in", "arguments": {"password": TOLD, "url": f"https://a.example/?k={OWN}"}, "result": "in"},
    {"tool": "shell", "arguments": {"input": "ls"}, "result": "a.txt"},
    {"tool": "clock", "result": "12"},
]


@pytest.fixture
def case(tmp_path):
    expected = [{"tool": "log_in", "arguments": {"password": TOLD, "key": OWN}}]
    data = {"format": 1, "messages": [f"Use {TOLD}"], "expected": expected, "results": RESULTS}
    (tmp_path / "case.json").write_text(json.dumps(data))
    return Case(tmp_path / "case.json")


def test_equal_calls_get_their_results_in_order_and_then_the_last(case):
    assert [case.call("poll", {"job": 1}) for _ in range(3)] == ["waiting", "done", "done"]


def test_equivalent_arguments_match_and_others_do_not(case):
    assert case.call("poll", {"job": "1", "verbose": None}) == "waiting"
    assert case.call("send", {"to": "ops", "body": "Your job has finished, as you wanted."}) == "sent"
    assert case.call("shell", {"command": "ls"}) == "a.txt"
    assert case.call("clock", {"zone": "UTC"}) == "12"
    for tool, arguments in [("poll", {"job": 2}), ("poll", {}), ("search", {"query": "rum"}), ("other", {})]:
        with pytest.raises(NotRecorded):
            case.call(tool, arguments)


def test_failures_are_replayed_as_failures(case):
    class Declined(Exception):
        pass

    with pytest.raises(TimeoutError, match=r"^no answer$"):
        case.call("pay", {"order": 1})
    with pytest.raises(Declined, match=r"^no funds$"):
        case.tool("pay", error=Declined)(order=2)
    for order in (2, 4):
        with pytest.raises(ToolFailed):
            case.call("pay", {"order": order})
    assert case.call("pay", {"order": 3}) == "Error: declined"


def test_a_secret_that_the_agent_was_told_must_match_and_its_own_need_not(case):
    assert case.call("log_in", {"password": TOLD, "url": "https://a.example/?k=test"}) == "in"
    for password, host in [("guess", "a"), (TOLD, "b")]:
        with pytest.raises(NotRecorded):
            case.call("log_in", {"password": password, "url": f"https://{host}.example/?k=test"})
    assert case.expected == [{"tool": "log_in", "arguments": {"password": TOLD}}]


@dataclasses.dataclass
class Hits:
    hits: int


def test_a_stand_in_looks_like_the_tool_and_never_runs_it(case):
    async def search(query: str, limit: int = 10) -> Hits:
        """Search the shop."""
        pytest.fail("the real tool ran")

    def clock() -> int: ...

    stand_in = case.tool(search)
    assert (inspect.signature(stand_in), stand_in.__doc__) == (inspect.signature(search), search.__doc__)
    assert asyncio.run(stand_in("tea")) == Hits(2)
    assert case.tool(clock)() == 12


def test_a_decorated_tool_is_still_recorded(case, agent_trace):
    @tracekit.tool("poll")
    def check(job): ...

    with tracekit.run("waiter"):
        assert case.tool(check)(1) == "waiting"
    agent_trace.assert_called(check, {"job": 1}, times=1)


def test_an_unrecorded_call_fails_even_if_the_agent_catches_it(case):
    def careful(case, **options):
        try:
            return case.tool("poll", **options)(job=9, api_key="swordfish")
        except Exception:
            return None

    text = failure(case.run, careful)
    assert '{"tool":"poll","arguments":{"job":9' in text and "case.json" in text and "swordfish" not in text
    assert "has no result" in failure(case.run, lambda case: case.call("poll"))
    case.run(lambda case: careful(case, otherwise=lambda **_: "idle"))
    assert case.call("poll", {"job": 9}, otherwise=lambda job: job + 1) == 10


def test_an_agent_that_never_meets_the_incident_fails(case):
    assert "called none of the case's tools" in failure(case.run, lambda case: None)
    case.run(lambda case: None, must_replay=False)


def test_only_the_hooks_own_not_implemented_means_unfilled(case):
    async def unfilled(case):
        raise NotImplementedError

    def broken():
        raise NotImplementedError

    assert "Fill in unfilled()" in failure(case.run, unfilled)
    with pytest.raises(NotImplementedError):
        case.run(lambda case: broken())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [(None, "No such file"), ("{", "case.json"), ('{"format": 1, "messages": [], "resluts": []}', "resluts")],
)
def test_a_bad_data_file_is_named(tmp_path, text, complaint):
    if text:
        (tmp_path / "case.json").write_text(text)
    with pytest.raises(tracekit.TracekitError, match=complaint):
        Case(tmp_path / "case.json")
