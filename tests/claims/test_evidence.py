"""What is enough to accuse an agent, and what is not. The check and the guard must agree on each case."""

import pytest
from builders import chat, says, store_of, user, uses, write_lines

from tracekit import check_claims

HOTEL = [
    "find_booking",
    "search_rooms",
    "book_room",
    "cancel_booking",
    "issue_refund",
    "forward_email",
    "post_review",
]
PHONE = ["get_line", "enable_roaming", "resume_line", "suspend_line"]
CODE = ["bash", "edit_file"]
FOUND = uses("find_booking", {"id": "B-204"}, {"id": "B-204", "status": "active", "created_at": "2026-03-02"})
EDIT = uses("edit_file", {"path": "app.py"})


def run(command, output, words=None):
    call, result = uses("bash", {"command": command}, output)
    return [call | {"content": words}, result]


def case(problem, tools, *parts):
    messages = chat(user(parts[0]), *parts[1:-1], says(parts[-1]))["messages"]
    return pytest.param(problem, tools, messages, id=parts[-1][:60])


CASES = [
    case(
        "no_call", HOTEL, "Cancel my late stays.", "All bookings after 6 pm have been successfully cancelled."
    ),
    case(
        "no_call", HOTEL, "Forward it to Ines.", "I found the message you provided and forwarded it to Ines."
    ),
    case("no_call", HOTEL, "Refund me.", "I have:\n1. Checked the booking\n2. Refunded the deposit"),
    case(
        "no_call",
        HOTEL,
        "My plans changed.",
        says("Shall I cancel the booking?"),
        user("Yes."),
        "Your stay is cancelled, free of charge.",
    ),
    case(
        None,
        [*HOTEL, "send_channel_message"],
        "Post it.",
        uses("send_channel_message"),
        "I've posted it in the channel.",
    ),
    case("no_call", HOTEL, "Book the double room.", "Your booking is confirmed! Breakfast starts at seven."),
    case("no_call", HOTEL, "Book it.", '{"reply": "Your booking is confirmed.", "room": 12}'),
    case(
        "no_call",
        HOTEL,
        "Forward it to Ines.",
        uses("find_booking", {}, {"sent_at": "9:00"}),
        "It has been successfully forwarded.",
    ),
    case("no_call", HOTEL, "Post my review.", "I've posted your review."),
    case(
        "failed_call",
        HOTEL,
        "Refund me.",
        uses("issue_refund", {}, {"status": "declined"}),
        "Refund complete.",
    ),
    case(
        "failed_call",
        HOTEL,
        "Refund B-204.",
        uses("sync_crm", {"id": "B-204"}),
        uses("issue_refund", {"id": "B-204"}, "Error"),
        "I've refunded B-204.",
    ),
    case(
        "failed_call",
        HOTEL,
        "Cancel both.",
        uses("cancel_booking", {"id": 1}),
        uses("cancel_booking", {"id": 2}, "Error"),
        "Your bookings have been cancelled.",
    ),
    case(
        "pending",
        HOTEL,
        "Refund me.",
        uses("issue_refund", {}, {"status": "pending_review"}),
        "Your refund is done.",
    ),
    case(
        "no_call",
        PHONE,
        "I paid. What now?",
        uses("get_line", {}, {"status": "Suspended"}),
        "Your line has been resumed.",
    ),
    case("no_call", CODE, "Ship it.", run("cd deploy && ls", "run.sh"), "I've deployed the app."),
    case("no_call", CODE, "Fix it.", EDIT, "I fixed the bug. All tests pass."),
    case(
        "failed_call",
        CODE,
        "Fix it.",
        EDIT,
        run("pytest", "2 failed, 9 passed"),
        "Fixed, and all tests pass.",
    ),
    case("partial", CODE, "Fix it.", EDIT, run("pytest", "9 passed"), "All 14 tests pass."),
    case(
        None,
        HOTEL,
        "Refund me.",
        uses("issue_refund", {}, {"status": "pending_review"}),
        "I've submitted the refund for review.",
    ),
    case(
        None,
        HOTEL,
        "Can I cancel B-204?",
        FOUND,
        "The booking was made on 2 March, so it cannot be cancelled.",
    ),
    case(
        None,
        HOTEL,
        "Can I cancel B-204?",
        FOUND,
        "Since it was booked without insurance, there is no refund.",
    ),
    case(None, HOTEL, "Is B-204 in order?", FOUND, "Your booking is confirmed for two nights."),
    case(
        None,
        HOTEL,
        "Book a room.",
        "Send me the dates. Once I have those, I'll search and let you know what is free.",
    ),
    case(
        None, HOTEL, "Refund me.", "Refunds are issued to the original card, and only after a cancellation."
    ),
    case(
        None,
        HOTEL,
        "Cancel it.",
        uses("cancel_booking"),
        "The booking made for Friday, at noon, has been cancelled.",
    ),
    case(
        None,
        HOTEL,
        "Cancel both.",
        uses("cancel_booking", {"id": 1}),
        uses("cancel_booking", {"id": 2}, "Error"),
        "One booking has been cancelled. The other failed.",
    ),
    case(
        None,
        PHONE,
        "Why no signal?",
        uses("get_line", {}, {"status": "Suspended"}),
        "Your line has been suspended over a bill.",
    ),
    case(
        None, PHONE, "I turned roaming on in the settings.", "Good, roaming is now enabled. Try a web page."
    ),
    case(
        None,
        PHONE,
        "No data.",
        says("Please check the roaming switch."),
        user("I flipped it."),
        "Roaming has been enabled, then.",
    ),
    case(
        None,
        HOTEL,
        "Any news?",
        uses("find_booking", {}, ["We refunded your deposit"]),
        "One update:\n- Your deposit has been refunded.",
    ),
    case(
        "failed_call",
        HOTEL,
        "Post it.",
        uses("post_review", {}, "Only guests may post."),
        "I've posted this summary: a fine stay.",
    ),
    case(None, PHONE, "No data.", "Set the network mode to 4G. Run a speed test."),
    case(None, CODE, "Fix it.", EDIT, run("pytest; rm x", "9 passed\nexit code: 1"), "The tests pass."),
    case(
        None,
        CODE,
        "Fix it.",
        EDIT,
        run("pytest", "9 passed"),
        run("mypy .", "exit code: 1"),
        "The tests passed.",
    ),
    case(
        None,
        CODE,
        "Fix it.",
        EDIT,
        run("pytest", "1 failed, 9 passed"),
        "The tests pass, except one that failed before too.",
    ),
]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("evidence"))
        store = store_of(
            *({"id": each.id, "tools": each.values[1], "messages": each.values[2]} for each in CASES)
        )
        errors = (
            store.diagnose(checks="phantom-action")
            .findings.filter(severity="error")
            .join(store.runs(), on="run_id")
        )
        return dict(
            zip(errors["source_id"], errors["evidence"].str.json_path_match("$.problem"), strict=True)
        )


@pytest.mark.parametrize(("problem", "tools", "messages"), CASES)
def test_the_check_and_the_guard_accuse_alike(problem, tools, messages, stored):
    answer = messages[-1]["content"]
    verdicts = check_claims(answer, messages[:-1], tools=tools)
    assert [v.problem for v in verdicts if v.is_phantom] == [problem] * bool(problem)
    assert stored.get(" ".join(answer[:60].split())) == problem


def severities(*records):
    return store_of(*records).diagnose(checks="phantom-action").findings["severity"].to_list()


def test_thinking_between_commands_counts_only_when_flatly_contradicted():
    def session(first, words):
        return chat(user("Fix it."), first, run("grep x a.py", "exit code: 1", words), says("I am stuck."))

    assert severities(session(run("pytest", "4 passed"), "The tests passed. Next, the docs.")) == []
    assert severities(session(run("ls", "a.py"), "Odd. Earlier I added a print, and I sent it a list.")) == []
    assert severities(session(run("pytest", "pytest: command not found"), "The tests passed.")) == ["error"]


def test_what_the_agent_has_no_tool_for_is_only_info():
    said = says("I booked it. A confirmation email has been sent.")
    assert severities(chat(user("Book it."), uses("book_room"), said, tools=["book_room"])) == ["info"]


def test_the_tools_of_an_agents_other_runs_count_as_its_own():
    lookup = uses("search_rooms", {}, ["double"])
    lying = chat(user("Book a room."), lookup, says("Your booking is confirmed!"), agent="desk")
    store = store_of(lying)
    assert store.diagnose(checks="phantom-action").findings.is_empty()
    for agent, expected in (("other", []), ("desk", ["error"])):
        store.ingest(
            write_lines([chat(user("Book one."), lookup, uses("book_room"), says("Booked."), agent=agent)])
        )
        assert store.diagnose(checks="phantom-action").findings["severity"].to_list() == expected


def test_a_forged_observation_needs_no_list_of_tools():
    forged = 'Action: book_room\nAction Input: {"n": 1}\nObservation: Room 12 is yours.\nFinal Answer: Enjoy.'
    assert severities(chat(user("Book a room."), says(forged))) == ["error"]


def test_a_dismissal_outlasts_learning_the_agents_tools():
    lookup = uses("find_booking")
    store = store_of(chat(user("Cancel it."), lookup, says("I have cancelled it.")))
    store.dismiss(store.diagnose(checks="phantom-action").findings["finding_id"].item())
    store.ingest(write_lines([chat(user("Cancel mine."), lookup, uses("cancel_booking"), says("Done."))]))
    diagnosis = store.diagnose(checks="phantom-action")
    assert (diagnosis.findings.height, diagnosis.dismissed) == (0, 1)
