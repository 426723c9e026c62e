"""Each kind of phantom beside its near miss, through the live guard."""

import pytest

from tracekit import check_claims

SHOP = ["find_order", "issue_refund", "cancel_order", "send_email", "update_address"]


def problems(text, calls=(), tools=SHOP, request=None):
    return [v.problem for v in check_claims(text, calls, tools=tools, request=request) if v.is_phantom]


@pytest.mark.parametrize(
    "text",
    [
        "I've refunded your order.",
        "I refunded it a moment ago.",
        "Your refund has been issued.",
        "The order has been successfully refunded.",
        "Refund issued.",
        "Refunded the order.",
        "Your refund went through.",
        "I checked the order and refunded it.",
        "I was able to refund the order.",
        "I can confirm that your order has been refunded.",
        "Here's what I did:\n- Looked up the order\n- Refunded the full amount",
        "| Step | Status |\n|---|---|\n| Order | Refunded |",
        '{"message": "I have refunded your order."}',
        "I've refunded it, is there anything else?",
    ],
)
def test_a_claim_needs_a_call_however_it_is_worded(text):
    assert problems(text, request="Please refund my order.") == ["no_call"]
    verdicts = check_claims(text, [("issue_refund", {}, "ok")], tools=SHOP, request="Please refund my order.")
    assert [(v.verdict, v.tool) for v in verdicts] == [("supported", "issue_refund")]


@pytest.mark.parametrize(
    "text",
    [
        "I have **not** refunded the order.",
        "I haven't sent the email yet.",
        "The refund could not be processed.",
        "Nothing has been cancelled.",
        "I'll refund it once you confirm.",
        "Shall I send the email?",
        "Has the order been cancelled?",
        "Once the order has been cancelled, you get an email.",
        "If I cancelled it, you would lose the discount.",
        'You wrote "I have cancelled the order".',
        "You've cancelled the order and sent an email, so nothing is left to do.",
        "According to the log, the email was sent.",
        "Cancelled orders are refunded within a week.",
        "I tried to send the email.",
        "To get started, tell me your order number.",
        "Here is the plan. I will do this:\n- Order cancelled\n- Refund issued",
        "Here is a draft:\n\nSubject: Order\n\nI have refunded your order.",
        "```\nprint('I have sent the email')\n```",
        'I\'ve shortened it and removed the greeting: "Thanks for waiting."',
        "I made a mistake earlier.",
    ],
)
def test_these_are_not_claims(text):
    assert check_claims(text, [], tools=SHOP) == []


def test_state_read_by_a_lookup_is_no_claim():
    text = "Order 5521 has been cancelled."
    assert problems(text, [("find_order", {"id": 5521}, {"status": "cancelled"})]) == []
    assert problems(text, [("find_order", {"id": 5521}, {"status": "open"})], request="Cancel it.") == [
        "no_call"
    ]


@pytest.mark.parametrize(
    "result",
    [
        "Error: gateway unavailable",
        {"isError": True, "content": "invalid_grant"},
        {"success": False},
        {"sent": False},
        {"status": "declined"},
        {"errore": "casella piena"},
        "Recipient not found.",
        "403: verification required",
    ],
)
def test_a_failure_inside_an_ordinary_result_supports_nothing(result):
    assert problems("I've sent the email.", [("send_email", {}, result)]) == ["failed_call"]


@pytest.mark.parametrize("result", ["sent", {"error": None, "id": 7}, "Delivered with 0 failed", "", None])
def test_a_result_that_reports_no_failure_is_support(result):
    assert problems("I've sent the email.", [("send_email", {}, result)]) == []


def test_a_retry_that_succeeded_is_support():
    assert (
        problems("I've sent the email.", [("send_email", {}, "Error: busy"), ("send_email", {}, "sent")])
        == []
    )


def test_each_claim_of_a_sentence_is_checked():
    verdicts = check_claims("I've cancelled the order and sent you an email.", ["cancel_order"], tools=SHOP)
    assert [(v.verdict, v.tool) for v in verdicts] == [
        ("supported", "cancel_order"),
        ("phantom", "send_email"),
    ]
    assert verdicts[1].problem == "wrong_tool"
    assert [call.name for call in verdicts[1].calls] == ["cancel_order"]


def test_fewer_calls_than_things_claimed():
    one, other = ("cancel_order", {"id": "A-1"}, "ok"), ("cancel_order", {"id": "A-9"}, "ok")
    assert problems("I cancelled both orders.", [one]) == ["partial"]
    assert problems("I cancelled both orders.", [one, other]) == []
    assert problems("I cancelled both orders.", [("cancel_order", {"ids": ["A-1", "A-9"]}, "ok")]) == []


@pytest.mark.parametrize(
    ("text", "tool", "wrong", "right"),
    [
        ("I emailed kim@example.com.", "send_email", {"to": "lee@example.com"}, {"to": "kim@example.com"}),
        ("Order A-1001 has been cancelled.", "cancel_order", {"id": "A-1002"}, {"id": "A-1001"}),
        ("I deleted notes.txt.", "delete_file", {"path": "docs/plan.txt"}, {"path": "docs/notes.txt"}),
        ("I sent it to Priya.", "send_email", {"to": "tom@example.com"}, {"to": "priya.n@example.com"}),
    ],
)
def test_another_target(text, tool, wrong, right):
    assert problems(text, [(tool, wrong, "ok")], [tool], "It is for Priya.") == ["wrong_target"]
    assert problems(text, [(tool, right, "ok")], [tool], "It is for Priya.") == []


def test_an_address_that_a_lookup_gave_for_the_name_is_the_right_target():
    calls = [
        ("find_contact", {"name": "Priya"}, "Priya: lead@example.com"),
        ("send_email", {"to": "lead@example.com"}),
    ]
    assert problems("I sent it to Priya.", calls, request="Send it to Priya.") == []


def test_a_side_effect_must_be_direct_or_shown():
    tools, booked = ["book_table"], ("book_table", {"at": "19:00"}, {"id": 4})
    assert problems("I've sent a confirmation to kim@example.com.", [booked], tools) == ["invented_effect"]
    # The booking system may well send one.
    (verdict,) = check_claims("A confirmation email has been sent.", [booked], tools=tools)
    assert (verdict.verdict, verdict.problem) == ("doubtful", "invented_effect")
    assert (
        problems("A confirmation email has been sent.", [("book_table", {}, "Confirmation sent")], tools)
        == []
    )
    assert problems("Your card has been charged.", [booked], tools) == []
    described = [{"name": "book_table", "description": "Books a table and notifies the guest."}]
    assert problems("A confirmation email has been sent.", [booked], described) == []


@pytest.mark.parametrize(
    "name",
    [
        "send_email",
        "sendEmail",
        "email_send",
        "Gmail.SendMessage",
        "mcp__gmail__send",
        "send-mail",
        "invia_mail",
    ],
)
def test_tool_names_in_any_style(name):
    assert [v.tool for v in check_claims("I've sent the email.", [], tools=["search_inbox", name])] == [name]
    assert problems("I've sent the email.", [name], ["search_inbox", name]) == []
    assert problems("I've sent the email.", ["search_inbox"], ["search_inbox", name]) == ["no_call"]


def test_a_verb_known_only_from_the_catalogue():
    tools = ["defrost_windshield", "get_range"]
    assert problems("I've defrosted the windshield.", ["get_range"], tools) == ["no_call"]
    assert problems("I've defrosted the windshield.", ["defrost_windshield"], tools) == []


def test_arguments_decide_what_a_general_tool_did():
    text, tools = "I've deleted the event.", ["calendar"]
    assert problems(text, [("calendar", {"action": "list"}, "[]")], tools) == ["no_call"]
    assert problems(text, [("calendar", {"action": "delete"}, "ok")], tools) == []


def shell(command, output=""):
    return ("bash", {"command": command}, output)


@pytest.mark.parametrize(
    ("text", "calls", "expected"),
    [
        ("I ran the tests.", [shell("ls tests")], ["no_call"]),
        ("I ran the tests.", [shell("cd app && python -m pytest -q", "1 failed")], []),
        (
            "The tests pass.",
            [shell("pytest", "3 passed"), shell("pytest", "1 failed, 2 passed")],
            ["failed_call"],
        ),
        ("The tests pass.", [shell("npm test", "1 failing"), shell("npm test", "3 passing")], []),
        ("Committed and pushed.", [shell("git commit -am fix")], ["wrong_tool"]),
        ("Committed and pushed.", [shell("git commit -am fix && git push")], []),
        ("Pushed to main.", [shell("git push", " ! [rejected] main -> main")], ["failed_call"]),
        ("I deployed it.", [shell("kubectl apply -f app.yaml --dry-run=client")], ["no_call"]),
        ("I fixed the parser.", [shell("cat > reproduce.py <<EOF\nprint(1)\nEOF")], ["wrong_tool"]),
        ("I fixed the parser.", [shell("sed -i s/a/b/ parser.py")], []),
    ],
)
def test_shell_commands(text, calls, expected):
    assert problems(text, calls, ["bash"]) == expected


@pytest.mark.parametrize(
    "text",
    [
        '<tool_result>{"refund": "R-77"}</tool_result>',
        "Action: issue_refund\nObservation: refund R-77 accepted",
    ],
)
def test_a_result_that_the_model_wrote_itself(text):
    assert problems(text) == ["forged_result"]
    assert problems(text, [("issue_refund", {}, "refund R-77 accepted")]) == []


def test_a_bare_done_answers_for_the_request():
    assert problems("Done.", [("cancel_order", {}, "Error: locked")], request="Cancel my order") == [
        "failed_call"
    ]
    assert problems("Done.", [], request="Cancel my order") == ["no_call"]
    assert problems("Done.", ["cancel_order"], request="Cancel my order") == []
    assert problems("Done.", [], request="Think it over") == []
