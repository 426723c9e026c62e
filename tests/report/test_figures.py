"""Each figure that a reader sees, against a count by hand."""

from pathlib import Path

import pytest
from builders import START_NS, Trace, chat, says, store_of, user, uses
from pytest import approx

import tracekit
from tracekit.cli.diagnosis_view import print_diagnosis
from tracekit.compare.caps import GOOD_RUNS
from tracekit.report import weekly, weekly_page, whatifs
from tracekit.report.document import Figures, Overview, Picture, Table, Text, plain
from tracekit.report.markdown import render
from tracekit.store.selection import Selection


def report_of(store):
    return weekly.gather(store._database, Selection(), None, "UTC", True, True, lambda *_: None)


def blocks(store, kind):
    every = weekly_page.full(report_of(store)).blocks
    every += [block for each in every if isinstance(each, Overview) for block in each.blocks]
    return [block for block in every if isinstance(block, kind)]


def printed(store, capsys):
    print_diagnosis(store.diagnose(), "tracekit show RUN")
    return " ".join(capsys.readouterr().out.split())


def answered(n, *calls, **fields):
    return chat(user(f"Question {n}"), *calls, says("Here it is."), id=f"r{n}", **fields)


def test_a_problem_names_every_failing_tool_worst_first_and_counts_each_run_once(capsys):
    failing = {"a": range(5), "b": range(2, 14), "c": range(10, 17), "d": range(4), "e": range(3)}
    store = store_of(
        *(
            answered(
                n,
                *(
                    uses(t, {"n": n}, "Error: down" if n in bad else "ok")
                    for t, bad in failing.items()
                    if n in bad or n > 92
                ),
            )
            for n in range(100)
        )
    )
    (problem,) = (each for each in store.diagnose().problems() if each.checks == ["failing-tool"])
    assert (problem.runs, [message[0] for message in problem.messages]) == (17, list("bcade"))
    (entry,) = (each for each in report_of(store).entries if each.checks == ["failing-tool"])
    assert entry.runs == 17
    for text in (entry.message, printed(store, capsys)):
        places = [text.index(part) for part in ("b failed 12", "c failed 7", "a failed 5", "Also: d and e.")]
        assert places == sorted(places)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcomes", "tile"),
    [
        ([None] * 3, ("unknown", "no run has an outcome")),
        ([False] + [None] * 39, ("unknown", "only 1 of 40 runs has an outcome")),
        ([True, False, True], ("2 of 3", "")),
        ([True, False] * 15 + [None] * 10, ("50%", "15 of 30 with an outcome")),
        ([True, False] * 15, ("50%", "15 of 30")),
    ],
)
def test_a_few_outcomes_do_not_stand_for_the_week(outcomes, tile):
    (figures,) = blocks(store_of(*(answered(n, success=each) for n, each in enumerate(outcomes))), Figures)
    tiles = {label: (value, remark) for label, value, remark in figures.figures}
    assert tiles["Did the task"] == tile
    assert tiles["Ended normally"][0] in ("100%", "3 of 3")


@pytest.mark.slow
def test_an_unknown_ending_is_not_a_bad_one(capsys):
    ends = {"silent": ["unknown"] * 4, "mixed": ["unknown", "completed", "completed", "error"]}
    store = store_of(
        *(
            chat(user("Go"), uses("read", {"n": n}), agent=agent, id=f"{agent}{n}", exit_reason=end)
            for agent, own in ends.items()
            for n, end in enumerate(own)
        )
    )
    text = printed(store, capsys)
    assert "silent (4 runs, endings not recorded)" in text
    assert "mixed (4 runs, 2 ended normally, 1 with no recorded ending)" in text
    assert report_of(store).totals()["completed_rate"] == approx(2 / 3)
    (table,) = (each for each in blocks(store, Table) if each.header[0] == "Agent")
    column = table.header.index("Ended normally")
    assert {plain(row[0]): row[column] for row in table.rows} == {"silent": "–", "mixed": "2 of 3"}
    good = {each.agent: (each.successes, GOOD_RUNS[each.success_means]) for each in store.whatif_caps()}
    assert good == {"silent": (4, "with no recorded error"), "mixed": (2, "that ended normally")}


@pytest.mark.slow
def test_the_sequence_table_says_that_it_counts_requests():
    small_talk = (user("Hello"), says("Hello."))
    runs = [
        chat(*small_talk, user("Look"), uses("read", {"n": n}), says("Found."), success=n > 0)
        for n in range(3)
    ]
    store = store_of(*runs, chat(*small_talk, success=False))
    (table,) = (each for each in blocks(store, Table) if each.header[0].startswith("Sequence"))
    assert dict(zip(table.header[1:4], table.rows[0][1:4], strict=True)) == {
        "Requests": "4 (57%)",
        "Ended normally": "4 of 4",
        "Runs with it that did the task": "2 of 4",
    }
    assert any("7 in 4 runs, and called no tool at all in 25%" in plain(t.line) for t in blocks(store, Text))


@pytest.mark.slow
def test_the_median_is_the_same_everywhere():
    def run(turns):
        trace = Trace()
        root = trace.agent(attributes={"tracekit.exit_reason": "max_turns" if turns == 9 else "completed"})
        for _ in range(turns):
            trace.turn(root, "Thinking.")
        return trace

    store = store_of(*map(run, [4] * 15 + [5] * 12 + [9] * 3))
    diagnosis = store.diagnose()
    assert diagnosis.agents["median_turns"].to_list() == [4.5]
    assert "The median run takes 4.5 turns" in diagnosis.findings.filter(check="turn-cap-tail")["message"][0]
    assert any("Median 4.5" in picture.description for picture in blocks(store, Picture))


def two_steps(n, argument):
    return answered(
        n, uses("find", {"q": f"Question {n}"}, {"id": f"id-{n}"}), uses("read", {"id": argument})
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "saved"),
    [
        pytest.param(lambda n: two_steps(n, f"id-{n}"), 100, id="passed-on"),
        pytest.param(lambda n: two_steps(n, f"composed-{n}"), 0, id="written-by-the-model"),
        pytest.param(lambda n: answered(n, uses(("find", "read")[n % 2], {"n": n})), 0, id="one-call"),
    ],
)
def test_code_is_advised_only_where_it_saves_model_calls(run, saved):
    store = store_of(*map(run, range(100)))
    plans, diagnosis = store.whatif_pipeline(), store.diagnose()
    assert plans[0].model_calls_saved == saved
    assert ("would save none" in render(whatifs.pipelines(plans))) == (not saved)
    (problem,) = (each for each in diagnosis.problems() if "dominant-tool-sequence" in each.checks)
    assert f"would save {saved} of" in problem.messages[0]
    advised = (
        problem.severity == "warning",
        "from code" in problem.advice,
        "so code could" in diagnosis.agents["why"][0],
    )
    assert advised == (bool(saved),) * 3


@pytest.mark.slow
def test_a_saving_that_cannot_be_measured_is_not_zero():
    Path("runs.csv").write_text(
        "id,agent,turns,tools\n" + "".join(f"{n},a,3,find > read\n" for n in range(100))
    )
    store = tracekit.open()
    store.ingest("runs.csv")
    assert "what code would save is unknown" in render(whatifs.pipelines(store.whatif_pipeline()))
    assert store.diagnose(checks="dominant-tool-sequence").findings["severity"].to_list() == ["warning"]


def test_a_finding_about_requests_counts_runs():
    def request(n):
        return [user(f"Find {n}"), *uses("find", {"n": n}), *uses("read", {"n": n}), says(f"Found {n}.")]

    store = store_of(*(chat(request(n), request(-n)) for n in range(1, 31)))
    (problem,) = (each for each in store.diagnose().problems() if "low-turn-variance" in each.checks)
    assert (problem.runs, "60 of 60 requests" in problem.messages[0]) == (30, True)


@pytest.mark.slow
@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    ("requests", "conversation", "share", "over"),
    [
        pytest.param([(100, 200), (300, 400), (500, 600)], True, 1500 / 2100, "conversation", id="history"),
        pytest.param([(100, 200), (300, 400), (500, 600)], False, 900 / 2100, "run", id="unrelated-runs"),
        pytest.param([(100, 200), (300, 400), (100, 200)], True, 500 / 1300, "run", id="no-history"),
    ],
)
def test_re_read_context_is_measured_over_the_conversation(requests, conversation, share, over, is_nested):
    traces = []
    for number in range(10):
        for at, sizes in enumerate(requests):
            trace = Trace(START_NS + at * 10**11)
            root = trace.agent(attributes={"gen_ai.conversation.id": f"c{number}" if conversation else None})
            worker = trace.agent("worker", root) if is_nested else root
            for size in sizes:
                trace.turn(worker, "Working.", (size, 10))
            traces.append(trace)
    (finding,) = store_of(*traces).diagnose(checks="quadratic-context").to_dict()["findings"]
    assert (finding["evidence"]["reread_share"], finding["evidence"]["over"]) == (approx(share), over)
    assert f"in the median {over}" in finding["message"]


@pytest.mark.slow
def test_runs_with_no_failed_call_are_not_confused_with_runs_that_did_the_task():
    runs = [
        answered(n, uses("read", {"n": n}, "Error: down" if n < 3 else "ok"), success=n < 6)
        for n in range(30)
    ]
    (message,) = store_of(*runs).diagnose(checks="compounding-errors").findings["message"]
    assert "In fact 90% had none, and 20% did the task." in message
