"""The checks for runaway spending: each hit beside its near misses."""

import contextlib
import time

import pytest
from builders import START_NS, Trace, chat, says, store_of, user, uses, write_lines

OVER, PLAN, OVERWORKED, STUCK, ABRUPT, ESCALATION = CHECKS = (
    "over-budget",
    "growing-plan",
    "overworked-subagent",
    "stuck-without-asking",
    "abrupt-stop",
    "high-escalation",
)


def work(trace, parent, turns, usage=(100, 10), error=None):
    for _ in range(turns):
        trace.turn(parent, usage=usage)
        trace.tool(parent, "fetch", {"page": 1}, None if error else "text", error=error)


def budgeted(turns=3, helper_turns=0, stop=None, usage=(100, 10), error=None, **budget):
    def build(agent):
        trace = Trace()
        root = trace.agent(
            agent, attributes={"tracekit.budget": budget or None, "tracekit.exit_reason": stop}
        )
        work(trace, root, turns, usage, error)
        if helper_turns:
            work(trace, trace.agent("helper", root), helper_turns)
        return [trace]

    return build


def talk(*parts, **fields):
    return lambda agent: [chat(user("Go."), *parts, agent=agent, **fields)]


def todos(waiting, done=0, tool="TodoWrite"):
    states = ["completed"] * done + ["pending"] * waiting
    return uses(tool, {"todos": [{"content": f"item {n}", "status": s} for n, s in enumerate(states)]})


def boxes(waiting):
    return uses("update_plan", {"plan": "- [x] start\n" + "- [ ] more\n" * waiting})


def adds(count):
    return [message for n in range(count) for message in uses("add_todo", {"text": f"item {n}"})]


def team(*turns, names="123", usage=(100, 10)):
    def build(agent):
        trace = Trace()
        root = trace.agent("lead")
        trace.turn(root, usage=usage)
        for name, count in zip(names, turns, strict=False):
            work(trace, trace.agent(f"{agent}-{name}", root), count, usage)
        return [trace]

    return build


def fails(ways, tool="deploy"):
    return [message for way in ways for message in uses(tool, {"way": way}, "Error: refused")]


def misses(ways):
    return [message for way in ways for message in uses("search_wiki", {"q": way}, "No results")]


def stuck_helper(agent):
    """The request that the next helper gets is no answer from a person."""
    trace = Trace()
    root = trace.agent("lead")
    helper = trace.agent(agent, root)
    for way in "abcd":
        trace.turn(helper)
        trace.tool(helper, "deploy", {"way": way}, error="refused")
    request = [{"role": "user", "parts": [{"type": "text", "content": "Write the notes."}]}]
    trace.turn(trace.agent("writer", root), "Notes.", attributes={"gen_ai.input.messages": request})
    return [trace]


def stopped(error=None, attributes=None, has_root=True, answer=None, start_ns=START_NS):
    def build(agent):
        trace = Trace(start_ns)
        root = trace.agent(agent, attributes=attributes, error=error)
        named = {"gen_ai.agent.name": agent}
        trace.turn(root, attributes=named)
        trace.tool(root, "fetch", {"page": 1}, "text", attributes=named)
        if answer:
            trace.turn(root, answer, attributes=named)
        if not has_root:
            trace.spans.remove(root)
        return [trace]

    return build


def batches(*escalated, items=500):
    def build(agent):
        traces = [Trace(START_NS + n * 10**12) for n in range(len(escalated))]
        for trace, count in zip(traces, escalated, strict=True):
            counts = {"tracekit.items": items, "tracekit.items_escalated": count}
            trace.turn(trace.agent(agent, attributes=counts), "Sorted.")
        return traces

    return build


def hit(*turns):
    return [("warning", list(turns))]


GIVES_UP = says("It does not work.")
CANCELLED = {"error.type": "CancelledError"}
# (check, case) -> what builds its runs, and the severity and turns of each finding of that check
CASES = {
    (OVER, "tokens"): (budgeted(tokens=219), hit(2)),
    (OVER, "tokens-exactly"): (budgeted(tokens=330), []),
    (OVER, "millions"): (budgeted(tokens=1_000_000, usage=(600_000, 1)), hit(2)),
    (OVER, "calls"): (budgeted(tool_calls=1), hit(2)),
    (OVER, "calls-exactly"): (budgeted(tool_calls=3), []),
    (OVER, "seconds"): (budgeted(seconds=3.5), hit(2)),
    (OVER, "seconds-exactly"): (budgeted(seconds=7), []),
    (OVER, "retries"): (budgeted(retries=1, error="busy"), hit(3)),
    (OVER, "retries-exactly"): (budgeted(retries=2, error="busy"), []),
    (OVER, "repeats-are-no-retries"): (budgeted(retries=0), []),
    (OVER, "sub-agents-count"): (budgeted(1, helper_turns=2, tokens=300), hit(3)),
    (OVER, "stopped-at-once"): (budgeted(tokens=300, stop="budget"), [("info", [3])]),
    (OVER, "stopped-late"): (budgeted(tokens=200, stop="budget"), hit(2)),
    (OVER, "in-settings"): (budgeted(), hit(3)),
    (OVER, "undeclared"): (budgeted(), []),
    (PLAN, "grows"): (talk(todos(2), todos(4), todos(6, done=1)), hit(2, 3)),
    (PLAN, "checkboxes"): (talk(boxes(1), boxes(3), boxes(5)), hit(2, 3)),
    (PLAN, "item-by-item"): (talk(adds(2), uses("complete_todo", {"id": 1}), adds(4)), hit(4, 5, 6, 7)),
    (PLAN, "first-plan-item-by-item"): (talk(adds(8)), []),
    (PLAN, "grows-a-little"): (talk(todos(2), todos(4), todos(5)), []),
    (PLAN, "grows-once"): (talk(todos(2), todos(8), todos(8)), []),
    (PLAN, "closes-as-it-goes"): (talk(todos(2), todos(4, done=3), todos(6, done=5)), []),
    (PLAN, "finished"): (talk(todos(2), todos(5), todos(8), todos(0, done=8)), []),
    (PLAN, "not-a-plan"): (talk(*(todos(n, tool="save_explanation") for n in (2, 5, 8))), []),
    (OVERWORKED, "five-times"): (team(1, 1, 5), hit(4)),
    (OVERWORKED, "by-turns"): (team(1, 1, 5, usage=None), hit(4)),
    (OVERWORKED, "under-five-times"): (team(2, 2, 9), []),
    (OVERWORKED, "one-peer"): (team(1, 9), []),
    (OVERWORKED, "other-roles"): (team(1, 1, 9, names=["planner", "critic", "coder"]), []),
    (STUCK, "gives-up"): (talk(fails("abcc"), GIVES_UP), hit(3, 4)),
    (STUCK, "looks-around"): (talk(fails("abcd"), uses("read_file"), GIVES_UP), hit(3, 4)),
    (STUCK, "task-is-not-ask"): (talk(fails("abcd", "create_task"), GIVES_UP), hit(3, 4)),
    (STUCK, "sub-agent"): (stuck_helper, hit(3, 4)),
    (STUCK, "searches-to-the-limit"): (
        talk(misses("abcd"), exit_reason="max_turns"),
        hit(3, 4),
    ),
    (STUCK, "searches-and-replies"): (talk(misses("abcd"), GIVES_UP), [("info", [3, 4])]),
    (STUCK, "finds-in-the-end"): (talk(misses("abcd"), uses("search_wiki", {"q": "e"}, "A page")), []),
    (STUCK, "three-failures"): (talk(fails("abc"), GIVES_UP), []),
    (STUCK, "two-approaches"): (talk(fails("abab"), GIVES_UP), []),
    (STUCK, "asks"): (talk(fails("abcd"), says("Which region should I use?")), []),
    (STUCK, "asks-by-tool"): (talk(fails("abcd"), fails("a", "askUser"), GIVES_UP), []),
    (STUCK, "is-answered"): (talk(fails("abcd"), says("Tell me the region."), user("West."), GIVES_UP), []),
    (STUCK, "succeeds"): (talk(fails("abcd"), uses("deploy", {"way": "e"}), says("Live.")), []),
    (STUCK, "finds-it-elsewhere"): (talk(fails("abcd", "get_page"), uses("search_web"), says("42.")), []),
    (ABRUPT, "killed"): (stopped(has_root=False), hit(1)),
    (ABRUPT, "cancelled"): (stopped("CancelledError", CANCELLED), hit(1)),
    (ABRUPT, "timed-out"): (stopped("TimeoutError", {"error.type": "TimeoutError"}), hit(1)),
    (ABRUPT, "with-progress"): (
        stopped("CancelledError", CANCELLED | {"tracekit.content.progress": "p1"}),
        [],
    ),
    (ABRUPT, "stopped-from-inside"): (stopped(attributes={"tracekit.exit_reason": "timeout"}), []),
    (ABRUPT, "crashed"): (stopped("KeyError: 'page'"), []),
    (ABRUPT, "answered-but-root-lost"): (stopped(has_root=False, answer="Here it is."), []),
    (ABRUPT, "in-flight"): (lambda agent: stopped(has_root=False, start_ns=time.time_ns())(agent), []),
    (ABRUPT, "transcript-ends-on-a-tool"): (talk(uses("fetch")), []),
    (ESCALATION, "800-of-1000"): (batches(400, 400), hit()),
    (ESCALATION, "300-of-1000"): (batches(150, 150), hit()),
    (ESCALATION, "299-of-1000"): (batches(150, 149), []),
    (ESCALATION, "10-of-1000"): (batches(5, 5), []),
    (ESCALATION, "rising"): (batches(10, 60), hit()),
    (ESCALATION, "falling"): (batches(60, 10), []),
    (ESCALATION, "doubled-but-tiny"): (batches(2, 20), []),
    (ESCALATION, "few-items"): (batches(30, items=30), [("info", [])]),
    (ESCALATION, "too-few-items"): (batches(29, items=29), []),
}


def diagnosed(keys, **settings):
    runs = [run for check, case in keys for run in CASES[check, case][0](f"{check}/{case}")]
    store = store_of(*(run for run in runs if isinstance(run, Trace)), **settings)
    assert store.ingest(write_lines(run for run in runs if isinstance(run, dict))).problems == []
    return store.diagnose(checks=CHECKS)


@pytest.fixture(scope="module")
def diagnosis(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("budgets")):
        return diagnosed(CASES, agents={f"{OVER}/in-settings": {"budget": {"tool_calls": 2}}})


def about(diagnosis, check, case):
    found = diagnosis.findings.filter(check=check)
    return found.filter(found["agent"].str.contains(rf"^{check}/{case}(-\d|-coder)?$"))


@pytest.mark.parametrize(("check", "case"), CASES)
def test_hits_and_near_misses(diagnosis, check, case):
    assert about(diagnosis, check, case).select("severity", "turns").rows() == CASES[check, case][1]


def test_every_case_was_evaluated(diagnosis):
    assert diagnosis.not_evaluated.rows() == []


@pytest.mark.parametrize(
    ("check", "case", "words"),
    [
        (OVER, "millions", "limit of 1,000,000 tokens at turn 2, and reached 1,800,003."),
        (OVER, "calls", "limit of 1 tool call at turn 2, and reached 3."),
        (OVER, "seconds", "limit of 3.5 seconds at turn 2, and reached 7."),
        (PLAN, "grows", "from 2 open items to 6, with 1 closed."),
        (OVERWORKED, "five-times", "spent 550 tokens, 5 times the median of its 2 peers."),
        (STUCK, "gives-up", "4 calls to deploy failed, 3 of them different"),
        (ABRUPT, "timed-out", "timed out after 1 turn"),
        (ESCALATION, "800-of-1000", "800 of 1,000 items (80%, 95% interval 77–82%)"),
        (ESCALATION, "rising", "rose from 2% to 12%"),
    ],
)
def test_messages(diagnosis, check, case, words):
    assert words in about(diagnosis, check, case)["message"].item()


@pytest.mark.parametrize(
    ("check", "case", "tokens"),
    [(OVER, "tokens", 110), (OVERWORKED, "five-times", 440), (ABRUPT, "killed", 110)],
)
def test_waste(diagnosis, check, case, tokens):
    assert about(diagnosis, check, case)["wasted_tokens"].item() == tokens


def test_what_needs_words_is_not_evaluated_without_them():
    diagnosis = diagnosed([(PLAN, "grows"), (STUCK, "asks"), (OVER, "tokens")], content="drop")
    assert diagnosis.findings["check"].to_list() == [OVER]
    assert diagnosis.not_evaluated["check"].to_list() == [PLAN, STUCK]
