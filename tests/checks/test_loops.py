"""The checks for going round in circles: each hit beside its near misses."""

import contextlib
import re

import pytest
from builders import Trace, chat, says, store_of, user, uses, write_lines

STORM, LOOP, REREAD, REPEAT = CHECKS = ("retry-storm", "tool-loop", "redundant-read", "step-repetition")
TRIP = {"from": "Oslo", "to": "Bergen", "day": 1}


def pay(result="Error: card declined for ann@example.com", card="visa"):
    return uses("charge_card", {"card": card}, result)


def read(result="draft one", path="a.txt"):
    return uses("read_file", {"path": path}, result)


def write(text="x"):
    return uses("write_file", {"path": "a.txt", "text": text})


def poll(state):
    return uses("get_job", {"id": 7}, state)


def wait():
    return uses("sleep", {"seconds": 5})


def search(day, result="[]"):
    return uses("search_trains", {"from": "Oslo", "to": "Bergen", "day": day}, result)


def look(n):
    return read(f"text {n}", f"{n}.txt")


def in_one_turn(*calls):
    requests = [request["tool_calls"][0] for request, _ in calls]
    return [says(None) | {"tool_calls": requests}, *(answer for _, answer in calls)]


def laps(length, count):
    return [look(n) for _ in range(count) for n in range(length)]


def timed(output, command="make check"):
    return uses("bash", {"command": command}, output)


def swap(old, new):
    return uses("edit_file", {"path": "a.txt", "old": old, "new": new})


def flips(count):
    """An edit and its undoing in turn, each followed by a run with a new result."""
    return [step for n in range(count) for step in (swap(*("xy", "yx")[n % 2]), timed(f"line {n} is wrong"))]


def hit(*turns):
    return [("warning", list(turns))]


def hint(*turns):
    return [("info", list(turns))]


# (check, case) -> the agent's messages, and the severity and turns of each finding of that check
CASES = {
    (STORM, "three-failures"): ([pay(), pay(), pay()], hit(2, 3)),
    (STORM, "lookups-between"): ([pay(), look(1), pay(), look(2), pay()], hit(3, 5)),
    (STORM, "two-failures"): ([pay(), pay()], []),
    (STORM, "third-succeeds"): ([pay(), pay(), pay("paid")], []),
    (STORM, "other-arguments"): ([pay(), pay(), pay(card="amex")], []),
    (STORM, "other-error"): ([pay(), pay(), pay("Error: card expired")], []),
    (STORM, "a-change-between"): ([pay(), pay(), write(), pay()], []),
    (STORM, "a-success-between"): (
        [read("Error: busy"), read("Error: busy"), read(), read("Error: busy")],
        [],
    ),
    (LOOP, "a-b-a-b"): ([write(), read(), write(), read()], hit(3, 4)),
    (LOOP, "a-a-a"): ([read(), read(), read()], hit(2, 3)),
    (LOOP, "longest-cycle"): (laps(6, 2), hit(7, 8, 9, 10, 11, 12)),
    (LOOP, "too-long-a-cycle"): (laps(7, 2), []),
    (LOOP, "a-a"): ([read(), read()], []),
    (LOOP, "a-b-a"): ([write(), read(), write()], []),
    (LOOP, "new-results"): ([write(), read(), write(), read("draft two")], []),
    (LOOP, "new-arguments"): ([write(), read(), write("y"), read()], []),
    (LOOP, "polling"): ([poll("queued"), poll("queued"), poll("queued"), poll("done")], []),
    (LOOP, "polling-with-waits"): ([poll("queued"), wait(), poll("queued"), wait(), poll("done")], []),
    (LOOP, "one-turn"): ([in_one_turn(read(), read(), read())], []),
    (LOOP, "edit-and-undo"): (flips(5), hit(5, 7, 9)),
    (LOOP, "undone-twice"): (flips(4), []),
    (LOOP, "new-edits"): ([step for n in range(5) for step in (swap(n, n + 1), timed("wrong"))], []),
    (REREAD, "read-again"): ([read(), look(1), read()], hint(3)),
    (REREAD, "failed-write-between"): ([read(), pay(), read()], hint(3)),
    (REREAD, "write-between"): ([read(), write(), read()], []),
    (REREAD, "shell-between"): ([read(), uses("bash", {"command": "make"}), read()], []),
    (REREAD, "user-between"): ([read(), says("It is a draft."), user("And now?"), read()], []),
    (REREAD, "new-result"): ([read(), read("draft two")], []),
    (REREAD, "other-file"): ([read(), read(path="b.txt")], []),
    (REREAD, "not-a-read"): ([write(), write()], []),
    (REPEAT, "once"): ([read(), read()], hit(2)),
    (REPEAT, "twice"): ([write(), write(), write()], hit(2, 3)),
    (REPEAT, "parallel-calls"): ([in_one_turn(look(1), look(2)), in_one_turn(look(2), look(1))], hit(2)),
    (REPEAT, "changed-and-fails-alike"): (
        [search(1, "Error: no route"), search(2, "Error: no route")],
        hit(2),
    ),
    (REPEAT, "changed-and-finds-nothing"): ([search(1), search(2)], []),
    (REPEAT, "argument-added"): ([search(1), uses("search_trains", TRIP | {"seats": 1}, "[]")], hint(2)),
    (REPEAT, "next-page"): ([search(1, "08:25"), uses("search_trains", TRIP | {"page": 2}, "09:25")], []),
    (REPEAT, "way-back"): (
        [search(1), uses("search_trains", TRIP | {"from": "Bergen", "to": "Oslo"}, "[]")],
        [],
    ),
    (REPEAT, "once-then-moves-on"): ([read(), read(), write()], hint(2)),
    (REPEAT, "changed-and-finds-something"): ([search(1), search(2, "08:25")], []),
    (REPEAT, "polling"): ([poll("queued"), poll("queued"), poll("done")], hint(2, 3)),
    (REPEAT, "polls-on-after-the-end"): ([poll("queued"), *(poll("done") for _ in range(3))], hit(2, 3, 4)),
    (REPEAT, "retry-succeeds"): ([pay(), pay("paid")], []),
    (REPEAT, "second-retry-succeeds"): ([pay(), pay(), pay("paid")], hint(2)),
    (REPEAT, "not-adjacent"): ([read(), look(1), read()], []),
    (REPEAT, "asked-again"): ([read(), says("It is a draft."), user("And now?"), read()], []),
    (REPEAT, "same-words"): ([says("Still on it.")] * 3, hit(2, 3)),
    (REPEAT, "same-words-twice"): ([says("Still on it.")] * 2, []),
    (REPEAT, "same-answer-to-a-person"): ([says("I cannot."), user("Please.")] * 3, []),
    (REPEAT, "same-words-new-calls"): ([[look(n)[0] | {"content": "Next."}] for n in range(3)], []),
}


def delegated_read(agent, writes):
    trace = Trace()
    root = trace.agent(agent)
    trace.turn(root)
    trace.tool(root, "read_file", {"path": "a.txt"}, "draft one")
    if writes:
        trace.tool(root, "write_file", {"path": "a.txt"}, "ok")
    helper = trace.agent(f"{agent}-helper", trace.tool(root, "delegate", {"task": "Review it"}, "Fine."))
    trace.turn(helper)
    trace.tool(helper, "read_file", {"path": "a.txt"}, "draft one")
    return trace


def bare_failures(agent, arguments):
    trace = Trace()
    root = trace.agent(agent)
    for _ in range(3):
        trace.turn(root)
        trace.tool(root, "charge_card", arguments, attributes={"tracekit.tool_failed": True})
    return trace


def diagnosed(folder, **settings):
    chats = [
        chat(user("Go."), *parts, says("That is all."), agent=f"{check}/{case}")
        for (check, case), (parts, _) in CASES.items()
    ]
    traces = [
        delegated_read("team", writes=False),
        delegated_read("writing-team", writes=True),
        bare_failures("no-arguments", None),
        bare_failures("no-error-text", {"card": "visa"}),
    ]
    with contextlib.chdir(folder):
        store = store_of(*traces, **settings)
        assert store.ingest(write_lines(chats)).problems == []
        return store.diagnose(checks=CHECKS)


@pytest.fixture(scope="module")
def diagnosis(tmp_path_factory):
    return diagnosed(tmp_path_factory.mktemp("loops"))


@pytest.mark.parametrize(("check", "case"), CASES)
def test_hits_and_near_misses(diagnosis, check, case):
    found = diagnosis.findings.filter(check=check, agent=f"{check}/{case}")
    assert found.select("severity", "turns").rows() == CASES[check, case][1]


@pytest.mark.parametrize(
    ("check", "case", "words"),
    [
        (STORM, "three-failures", 'failed 3 times with the same arguments and the same error: "Error: card'),
        (LOOP, "a-b-a-b", "write_file → read_file ran twice in a row"),
        (LOOP, "longest-cycle", "A cycle of 6 calls to read_file ran twice"),
        (REPEAT, "once", "repeated once with the same arguments, and gave the same result."),
        (REPEAT, "changed-and-fails-alike", "with nearly the same arguments"),
        (REPEAT, "polling", "repeated twice with the same arguments, and the result changed."),
        (REPEAT, "same-words", 'said the same thing 3 times in a row: "Still on it."'),
    ],
)
def test_messages(diagnosis, check, case, words):
    assert words in diagnosis.findings.filter(check=check, agent=f"{check}/{case}")["message"].item()


def test_results_that_differ_only_in_volatile_text_are_the_same():
    volatile = (
        "2 failed in {}.5s",
        "Bad ({} ms)",
        "[10:15:0{}] bad",
        '{{"bad":1,"duration_ms":{}}}',
        "<Bad at 0x7f3a00c{}>",
    )
    runs = [(text, "make check") for text in (*volatile, "{} failed in 2s", "Booked for {} minutes")]
    runs.append(("Done in {}.5s", "make bench"))
    chats = [
        chat(user("Go."), *(timed(text.format(n), command) for n in (1, 2, 3)), agent=text)
        for text, command in runs
    ]
    assert set(store_of(*chats).diagnose(checks=LOOP).findings["agent"]) == set(volatile)


def test_content_appears_only_inside_quotes(diagnosis):
    unquoted = " ".join(re.sub(r'".*"', "", message) for message in diagnosis.findings["message"])
    assert not re.search("declined|visa|draft|Oslo|Still on it", unquoted)


def test_a_sub_agent_reads_what_its_parent_has_read(diagnosis):
    assert diagnosis.findings.filter(agent="team-helper")["check"].to_list() == [REREAD]
    assert diagnosis.findings.filter(agent="writing-team-helper").is_empty()


def test_one_loop_is_one_problem(diagnosis):
    found = diagnosis.findings.filter(agent=f"{STORM}/three-failures")
    assert set(found["check"]) == {STORM, LOOP, REPEAT}
    assert found["cause_id"].n_unique() == 1
    assert found["wasted_turns"].to_list() == [[2, 3]] * 3


def test_polling_wastes_nothing(diagnosis):
    assert diagnosis.findings.filter(check=REPEAT, agent=f"{REPEAT}/polling")["wasted_turns"].to_list() == [
        []
    ]


def test_an_error_without_text_is_not_quoted(diagnosis):
    message = diagnosis.findings.filter(check=STORM, agent="no-error-text")["message"].item()
    assert message == "charge_card failed 3 times with the same arguments."


def test_calls_without_arguments_are_not_evaluated(diagnosis):
    assert diagnosis.findings.filter(agent="no-arguments").is_empty()
    assert set(diagnosis.not_evaluated.select("check", "agent").rows()) == {
        (c, "no-arguments") for c in CHECKS
    }


@pytest.mark.parametrize("content", ["redact", "drop"])
def test_privacy_does_not_change_the_findings(diagnosis, tmp_path, content):
    private = diagnosed(tmp_path, content=content).findings
    facts = ("agent", "check", "severity", "turns", "steps", "wasted_turns")
    assert sorted(private.select(facts).rows()) == sorted(diagnosis.findings.select(facts).rows())
    assert "ann@example.com" in str(diagnosis.findings.rows())
    assert "ann@example.com" not in str(private.rows())
