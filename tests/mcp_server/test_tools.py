import contextlib
import json
import re

import pytest
from builders import chat, says, store_of, user, uses
from mcp_server.support import CLAIM, assistant_of, inside, outside, refund


def capped(id):
    searches = [uses("search", {"q": f"query {n}"}, f"page {n}") for n in range(12)]
    return chat(user("Find it."), *searches, id=id, agent="research", exit_reason="max_turns")


@pytest.fixture(scope="module")
def assistant(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("tools")):
        expected = [{"tool": "book", "arguments": {"seat": "1A"}}]
        store = store_of(
            *(refund(f"old{n}", task_id=n, variant="old") for n in range(12)),
            *(refund(f"new{n}", works=n > 9, task_id=n, variant="new") for n in range(12)),
            *(capped(f"capped{n}") for n in range(3)),
            *(chat(user("Hi"), says("Hello"), agent="research", id=f"short{n}") for n in range(30)),
            *(
                chat(
                    user("Book 1A."),
                    uses("book", {"seat": "1A" if n > 5 else "9F"}),
                    says("Goodbye."),
                    id=f"seat{n}",
                    agent="booking",
                    success=n > 5,
                    expected=expected,
                )
                for n in range(12)
            ),
            chat(user("What is 2 + 2?"), says("5"), id="sum", agent="tutor", success=False),
            chat(
                user("Read it."), *[uses("read", {"n": n}, "same page " * 20) for n in range(2)], id="twice"
            ),
        )
        store.diagnose()
    with assistant_of(store) as connected:
        yield connected


def test_every_tool_is_described_and_read_only(assistant):
    tools = assistant.tools()
    assert set(tools) == {"diagnose", "why", "find_runs", "read_run", "compare", "sql", "next_page"}
    for tool in tools.values():
        assert tool.annotations.read_only_hint and not tool.annotations.open_world_hint
        assert len(tool.description) > 50


def test_a_diagnosis_gives_counts_problems_fixes_and_what_was_not_checked(assistant):
    text = assistant.ask("diagnose")
    for part in (
        "17 of 37 runs with an outcome failed",
        "ERROR support",
        "(10 runs)",
        "Fix: ",
        "Not checked",
    ):
        assert part in text


def test_a_problem_of_many_runs_leads_to_a_step_too(assistant):
    text = assistant.ask("diagnose", check="turn-cap-tail")
    assert "False alarms:" in text
    assert "phantom-action" not in text
    assert "Step 24: agent, turn 12\n>> ERROR [turn limit]" in assistant.follow(text)
    assert "of 3 runs" in assistant.follow(text, "Its runs: ")


def test_a_reason_leads_to_its_runs_and_is_marked_in_them(assistant):
    reason = re.search(r"\[reason (wrong-argument-\w+)", assistant.ask("why", agent="booking"))[1]
    runs = assistant.ask("find_runs", reason=reason, agent="booking", limit=2)
    assert "1 to 2 of 6 runs" in runs
    assert 'step 3: book got seat = "9F"; expected "1A".' in runs
    run = assistant.follow(runs)
    assert f"Step 3: tool book\n>> REASON [{reason}]" in run
    assert "The task expects these calls" in run


def test_unexplained_failures_can_be_listed(assistant):
    assert 'find_runs(reason="unexplained")' in assistant.ask("why")
    assert "What is 2 + 2?" in assistant.follow(assistant.ask("find_runs", reason="unexplained"))


def test_the_full_why_has_the_whole_review_order(assistant):
    review = assistant.whole("why", full=True).partition("riskiest first")[2]
    assert review.count("- run ") == 34


def test_lists_of_runs_do_not_overlap(assistant):
    pages = [assistant.ask("find_runs", check="phantom-action", limit=6, offset=at) for at in (0, 6)]
    assert "offset=6" in outside(pages[0])
    assert "offset" not in outside(pages[1])
    assert len({id for page in pages for id in re.findall(r"^run (\w+)", page, re.MULTILINE)}) == 10
    assert "lower the offset" in assistant.ask("find_runs", offset=500)


def test_filters_combine_and_a_search_gives_the_step(assistant):
    text = assistant.ask("find_runs", search="PAYMENT service", tool="issue_refund", where="task_id<3")
    assert "of 3 runs" in text
    assert re.search("step 3: .*the payment service is down", text)
    assert assistant.ask("find_runs", search="nowhere") == "No run matches."


def test_reading_from_a_step_gives_the_request_and_says_how_to_go_on(assistant):
    text = assistant.ask("read_run", run="capped0", step=11)
    assert re.findall(r"^Step (\d+)", text, re.MULTILINE) == [str(n) for n in (1, 5, 7, 9, *range(11, 22))]
    assert "Steps 22 to 25 of 25" in assistant.follow(text, "The run goes on: ")
    assert inside(assistant.ask("read_run", run="old0", step=4, full=True)).endswith(f"turn 2\n| {CLAIM}")


def test_a_repeated_text_is_given_once(assistant):
    assert "result: the same as in step 3" in assistant.ask("read_run", run="twice")
    assert "the same as" not in assistant.ask("read_run", run="twice", full=True)


def test_variants_are_listed_and_compared(assistant):
    assert "new: 12 runs\nold: 12 runs" in assistant.ask("compare")
    text = assistant.ask("compare", variants=["old", "new"])
    assert "Don't ship new" in text
    assert "10 worse, 0 better" in text
    figures = assistant.whole("compare", variants=["old", "new"], full=True)
    assert len(json.loads(re.search("^flipped: (.*)", figures, re.MULTILINE)[1])) == 10


def test_sql_gives_its_schema_and_bounded_rows(assistant):
    schema = assistant.ask("sql")
    assert "cost_usd DOUBLE" in schema
    assert "- exit-reasons: How do runs end?" in schema
    assert '"max_turns",3' in assistant.ask("sql", saved="exit-reasons")
    text = assistant.ask("sql", query="SELECT range AS n, NULL AS none, 'nan'::DOUBLE FROM range(9)", limit=2)
    assert inside(text).splitlines()[1:] == ['[0,null,"NaN"]', '[1,null,"NaN"]']
    assert "OFFSET 2" in outside(text)


def test_null_stands_for_the_default(assistant):
    assert "of 71 runs" in assistant.ask("find_runs", agent=None, limit=None, where=None)


def test_filters_that_select_nothing_are_not_called_healthy(assistant):
    for tool in ("diagnose", "why"):
        assert "no finished runs" in assistant.ask(tool, where=["turns>1000"])


@pytest.mark.parametrize(
    ("tool", "arguments", "message", "hint"),
    [
        ("diagnose", {"agent": "suport"}, "no run has an agent called", "did you mean support?"),
        ("diagnose", {"agnt": "support"}, "has no argument 'agnt'", "did you mean agent?"),
        ("diagnose", {"check": "phantom"}, "phantom", "did you mean phantom-action?"),
        ("why", {"since": "yesterday"}, "is not a time", "write a date"),
        ("find_runs", {"limit": 0}, "limit: Input should be greater", "input schema"),
        ("find_runs", {"reason": "nope"}, "there is no reason", "why gives the ids"),
        ("find_runs", {"sort": "cost"}, "no column or tag", "did you mean cost_usd?"),
        ("read_run", {}, "run: Field required", "input schema"),
        ("read_run", {"run": "nope"}, "there is no run", "find_runs lists the runs"),
        ("read_run", {"run": "old0", "step": 99}, "the run has 4 steps", "leave out step"),
        ("compare", {"variants": ["old", "nwe"]}, "no finished run has variant", "did you mean new?"),
        ("sql", {"query": "DELETE FROM runs"}, "exactly one SELECT", "read-only"),
        ("sql", {"query": "FROM read_text('tracekit.toml')"}, "cannot call read_text", "range"),
        ("sql", {"query": "SELECT repeat('x', 30000000)"}, "larger than 20 MB", "substr"),
        ("next_page", {"cursor": "abc-page-2"}, "unknown or has expired", "repeat the first call"),
        ("label_run", {"run": "sum"}, "there is no tool 'label_run'", "diagnose"),
    ],
)
def test_a_bad_call_says_what_to_do(assistant, tool, arguments, message, hint):
    said, advised = assistant.error(tool, **arguments).split("\nhint: ")
    assert message in said
    assert hint in advised
