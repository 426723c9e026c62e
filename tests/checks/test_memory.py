"""Runs that start over or forget: each hit beside its near misses."""

import contextlib
import json
import re

import pytest
from builders import Trace, chat, otlp, says, store_of, user, write_lines

RESET, LOST, STALE = "conversation-reset", "lost-history", "stale-request"
OPENING = "To solve this I first need to understand how the parser treats comments."
CHINESE = "为了解决这个问题，我首先需要了解解析器如何处理注释。"


def work(turns, start=0):
    return [says(f"Note {n}.", "planner" if n % 2 else "coder") for n in range(start, start + turns)]


def talk(*parts, opening=OPENING):
    return chat(user("Fix the parser."), says(opening, "planner"), *parts)


AGAIN = says(OPENING, "planner")


def worker_given_two_tasks():
    trace = Trace()
    root = trace.agent("batch")
    for task in range(2):
        worker = trace.agent("worker", root)
        for text in (OPENING, *(f"Note {task}.{n}." for n in range(7))):
            trace.turn(worker, text)
    return trace


def reads(*turns):
    """Each turn is its input tokens, the file that it reads, and what the file holds if that differs."""
    trace = Trace()
    root = trace.agent()
    for tokens, path, *held in turns:
        request = {"type": "tool_call", "id": f"call_{len(trace.spans) + 1}", "name": "read_file"}
        output = {"gen_ai.output.messages": [{"role": "assistant", "parts": [request]}]}
        trace.turn(root, usage=(tokens, 10), attributes=output)
        trace.tool(root, "read_file", {"path": path}, held[0] if held else f"text of {path}")
    return trace


def two_requests(tokens=2000, request="Next, rename the billing module.", command="make docs", answer=None):
    """The second request opens with a turn of this size, and its answer is by default that of the first."""
    built = "The manual was built, with 14 pages."
    trace = Trace()
    root = trace.agent(attributes={"tracekit.transcript": True})
    for size, asked, ran, said in (
        (9000, "Build the manual.", "make docs", built),
        (tokens, request, command, answer),
    ):
        trace.turn(root, usage=(size, 10), attributes={"gen_ai.input.messages": [user(asked)]})
        trace.tool(root, "bash", {"command": ran}, "14 pages")
        trace.turn(root, said or built, usage=(size + 100, 10))
    return trace


READ = ((8000, "a"), (9000, "b"))
# name -> the run, and the check with its turns
CASES = {
    "restart": (talk(work(6), AGAIN), (RESET, [8])),
    "two-restarts": (talk(work(6), AGAIN, work(6, 6), AGAIN), (RESET, [8, 15])),
    "same-first-words": (talk(work(6), says(OPENING[:60] + " and so on", "planner")), (RESET, [8])),
    "few-wide-characters": (talk(work(6), says(CHINESE, "planner"), opening=CHINESE), (RESET, [8])),
    "too-soon": (talk(work(5), AGAIN), None),
    "asked-again": (talk(work(6), user("Once more, please."), AGAIN), None),
    "quoted-by-another": (talk(work(6), says(OPENING, "coder")), None),
    "formula": (talk(*(says(f"{OPENING} Part {n}.", "planner") for n in range(12))), None),
    "short-opening": (talk(work(6), says("On it.", "planner"), opening="On it."), None),
    "new-task": (worker_given_two_tasks(), None),
    "forgets": (reads(*READ, (4500, "a"), (5000, "b")), (LOST, [3, 4])),
    "forgets-at-second-fall": (reads((30000, "z"), *READ, (2000, "a"), (2500, "b")), (LOST, [4, 5])),
    "small-fall": (reads(*READ, (4501, "a"), (5000, "b")), None),
    "one-reread": (reads(*READ, (2000, "a"), (2500, "c")), None),
    "files-changed": (reads(*READ, (2000, "a", "new"), (2500, "b", "newer")), None),
    "call-on-the-side": (reads(*READ, (200, "c"), (9500, "a"), (9900, "b")), None),
    "old-request": (two_requests(), (STALE, [3, 4])),
    "old-answer-nearly": (two_requests(answer="Done: the manual was built with 14 pages"), (STALE, [3, 4])),
    "not-compacted": (two_requests(tokens=9500), None),
    "asked-to-redo": (two_requests(request="Please produce that handbook again."), None),
    "answer-fits-both": (two_requests(request="How many pages were built?"), None),
    "other-work": (two_requests(command="git mv billing invoices"), None),
    "new-answer": (two_requests(answer="Billing is now called invoices."), None),
    "zero-usage": (reads(*READ, (0, "a"), (0, "b")), None),
}


def named(name, run):
    if isinstance(run, dict):
        return run | {"task_id": name}
    run.spans[0]["attributes"].append({"key": "tracekit.task_id", "value": {"stringValue": name}})
    return run


def findings_in(names, **settings):
    runs = [named(name, CASES[name][0]) for name in names]
    store = store_of(*(run for run in runs if isinstance(run, dict)), **settings)
    if traces := [otlp(run.spans) for run in runs if isinstance(run, Trace)]:
        store.ingest(write_lines(traces))
    result = store.diagnose(checks=[RESET, LOST, STALE])
    assert not result.not_evaluated["reason"].str.contains("crashed").any()
    return result.findings.join(store.runs().select("run_id", "task_id"), on="run_id")


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("memory")):
        return findings_in(CASES)


@pytest.mark.parametrize("name", CASES)
def test_hits_and_near_misses(findings, name):
    expected = CASES[name][1]
    assert findings.filter(task_id=name).select("check", "turns").rows() == ([expected] if expected else [])


def test_a_restart_wastes_what_came_before_it(findings):
    found = findings.filter(task_id="restart").row(0, named=True)
    assert (found["agent"], found["severity"], found["mast"]) == ("planner", "warning", "2.1")
    assert found["wasted_turns"] == [1, 2, 3, 4, 5, 6, 7]


def test_forgetting_wastes_the_turns_that_read_again(findings):
    assert findings.filter(task_id="forgets").select("severity", "wasted_tokens").row(0) == ("info", 9520)


def test_content_is_only_within_quotes(findings):
    message, evidence = findings.filter(task_id="restart").select("message", "evidence").row(0)
    assert re.findall(r'"(.*)"', message) == [OPENING] == [json.loads(evidence)["quote"]]
    assert message.count(OPENING) == 1


def test_a_restart_shows_with_content_dropped():
    assert findings_in(["restart", "too-soon"], content="drop")["task_id"].to_list() == ["restart"]
