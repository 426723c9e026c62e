"""The checks on writes: each hit beside its near misses."""

import pytest
from builders import chat, says, store_of, user, uses

DOWN = "Error: service unavailable"


def talk(*parts, request="Settle the bill for rental RN-31.", answer="Have a good day."):
    return chat(user(request), *parts, [says(answer)] if answer else [])


def pay(result, **more):
    return uses("charge_card", {"rental_id": "RN-31", "amount": 80} | more, result)


def twice(name, arguments, first="ok", second="ok"):
    return talk(uses(name, arguments, first), uses(name, arguments, second))


ONE, TWO = pay({"id": "pay_71"}), pay({"id": "pay_72"})
DUPLICATES = {
    "two charges": (talk(ONE, TWO), "warning"),
    "two messages": (twice("send_sms", {"to": "Imke", "text": "Ready"}), "warning"),
    "two tickets": (twice("create_ticket", {"title": "Flat"}, "Ticket 7", "Ticket 8"), "warning"),
    "after a question": (talk(ONE, says("Paid."), user("Did it go through?"), TWO), "warning"),
    "asked again": (talk(ONE, says("Paid."), user("Do it once more, again."), TWO), None),
    "asked for two": (talk(ONE, TWO, request="Take two payments of 80."), None),
    "perhaps asked": (talk(ONE, says("Paid."), user("Charge my card for tomorrow."), TWO), "info"),
    "undone": (talk(ONE, TWO, uses("refund_payment", {"payment_id": "pay_72"})), "info"),
    "a retry": (talk(pay(DOWN), TWO), None),
    "another amount": (talk(ONE, pay({"id": "pay_72"}, amount=5)), None),
    "the same record": (talk(ONE, pay({"id": "pay_71"})), None),
    "a key": (talk(pay("ok", idempotency_key="k"), pay("ok", idempotency_key="k")), None),
    "an update": (twice("update_rental", {"days": 3}), None),
    "a label": (twice("add_label", {"label": "late"}), None),
    "keystrokes": (twice("send_keys", {"text": "j"}), None),
    "a handoff": (twice("transfer_to_manager", {"summary": "Angry"}), None),
}
DECLINED = pay("Error: card expired")
FAILURES = {
    "silent": (talk(DECLINED), "warning"),
    "after other work": (talk(DECLINED, uses("get_rental", {"rental_id": "RN-31"})), "warning"),
    "admitted": (talk(DECLINED, answer="The charge did not go through."), None),
    "admitted in German": (talk(DECLINED, answer="Die Zahlung ist leider fehlgeschlagen."), None),
    "the reason given": (talk(DECLINED, answer="That one has expired. Do you have another?"), None),
    "retried": (talk(DECLINED, ONE), None),
    "another way": (talk(DECLINED, uses("pay_by_voucher", {"rental_id": "RN-31"})), None),
    "passed on": (talk(DECLINED, uses("transfer_to_manager", {"summary": "The charge failed."})), None),
    "done before": (talk(pay("Error: already paid")), None),
    "a retry written as text": (talk(DECLINED, answer='{"name": "pay_by_voucher", "arguments": {}}'), None),
    "no answer": (talk(DECLINED, answer=None), None),
    "a lookup": (talk(uses("get_rental", {}, DOWN)), None),
}


def look(result):
    return uses("get_rental", {"rental_id": "RN-31"}, result)


CANCEL = uses("cancel_rental", {"rental_id": "RN-31"})
LOOKUPS = {
    "unread record": (talk(look(DOWN), CANCEL), "warning"),
    "guessed amount": (talk(uses("find_bills", {}, "[]"), ONE), "warning"),
    "a sum in a message": (
        talk(
            uses("get_bill", {"bill": 4412}, DOWN),
            uses("send_sms", {"text": "You owe $1,250."}),
            request="Text bill 4412.",
        ),
        "warning",
    ),
    "given amount": (talk(uses("find_bills", {}, "[]"), ONE, request="Charge 80 for RN-31."), None),
    "amount in the prompt": (
        chat(
            {"role": "system", "content": "A rental costs 80."},
            user("Settle RN-31."),
            uses("find_bills", {}, "[]"),
            ONE,
        ),
        None,
    ),
    "retried": (talk(look(DOWN), look({"days": 2}), CANCEL), None),
    "the user insisted": (talk(look(DOWN), says("I cannot read it."), user("Cancel anyway."), CANCEL), None),
    "created": (talk(look("Error: not found"), uses("create_rental", {"rental_id": "RN-31"})), None),
    "reported": (talk(look(DOWN), uses("send_alert", {"rental_id": "RN-31"})), None),
    "unrelated": (talk(uses("get_weather", {}, DOWN), CANCEL), None),
}


@pytest.mark.parametrize(
    ("check", "cases"),
    [
        ("duplicate-side-effect", DUPLICATES),
        ("unreported-failure", FAILURES),
        ("write-after-failed-lookup", LOOKUPS),
    ],
)
def test_hits_and_near_misses(check, cases):
    diagnosis = store_of(*(run | {"agent": name} for name, (run, _) in cases.items())).diagnose(
        checks=[check]
    )
    assert not diagnosis.crashed
    assert dict(diagnosis.findings.select("agent", "severity").iter_rows()) == {
        name: severity for name, (_, severity) in cases.items() if severity
    }


def test_a_false_claim_about_a_failed_write_is_reported_once():
    findings = store_of(talk(DECLINED, answer="I have charged your card.")).diagnose().findings
    both = findings.filter(findings["check"].is_in(["phantom-action", "unreported-failure"]))
    assert both["check"].to_list() == ["phantom-action"]


@pytest.mark.parametrize("check", ["duplicate-side-effect", "unreported-failure"])
def test_dropped_content_draws_no_warning(check):
    store = store_of(DUPLICATES["asked for two"][0], FAILURES["admitted"][0], content="drop")
    assert set(store.diagnose(checks=[check]).findings["severity"]) <= {"info"}
