"""Whether a call failed, found nothing or succeeded."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracekit.spans.tool_results import is_pending, state_of


def state(tool, result, arguments=None, stated=None):
    return state_of(result if isinstance(result, str) else json.dumps(result), tool, arguments, stated)


@pytest.mark.parametrize(
    ("tool", "result"),
    [
        ("get_invoice", "Error: no such invoice"),
        ("get_invoice", "ValueError: 'x' is not a date"),
        ("get_invoice", "Invoice number not provided."),
        ("get_invoice", "Sorry, something went wrong on our side."),
        ("get_invoice", {"status": 503}),
        ("get_invoice", "{'error': 'quota used up'}"),
        ("pay_invoice", {"status": "declined"}),
        ("pay_invoice", {"payment_id": "P-3", "amount": 12, "status": "failed"}),
        ("pay_invoice", {"message": "Insufficient balance for this payment."}),
        ("pay_invoice", [{"type": "text", "text": "Card expired."}]),
        ("pay_invoice", "Invoice not found."),
        ("add_member", "Role is not valid. Pick admin or viewer."),
        ("book_room", "No rooms available on that date."),
        ("book_room", {"booking": None}),
        ("send_sms", {"sent": False}),
        ("storniere_auftrag", "Stornierung nicht möglich."),
        ("frobnicate", "The operation could not be completed."),
        ("bash", "<returncode>2</returncode>"),
        ("bash", "fatal: not a git repository"),
    ],
)
def test_failed(tool, result):
    assert state(tool, result) == "failed"


@pytest.mark.parametrize(
    ("tool", "result"),
    [
        ("search_docs", "Kidney failure: the loss of kidney function."),
        ("explain", "Engine failure: what to check first."),
        ("search_docs", "Forbidden City is a palace in Beijing."),
        ("search_docs", "Can't Buy Me Love is a song."),
        ("search_docs", "No Doubt is a band."),
        ("get_policy", "Returns must be made within 30 days."),
        ("get_payment", {"id": "P-3", "status": "failed"}),
        ("get_payment_status", {"status": "declined"}),
        ("reject_leave", {"status": "rejected"}),
        ("decline_invite", "Invitation declined."),
        ("create_ticket", "Created ticket 12: login failed"),
        ("delete_sessions", "Deleted 4 expired sessions."),
        ("write_file", "Wrote logs/failed.txt"),
        ("delete_file", ""),
        ("think", ""),
        ("bash", "<returncode>0</returncode> Error: expected by this test"),
        ("bash", "3 files missing a licence header"),
    ],
)
def test_succeeded(tool, result):
    assert state(tool, result) == "succeeded"


@pytest.mark.parametrize(
    "result",
    ["", "[]", "null", "None", "No invoices found.", "Invoice not found.", "Could not find that. Try: a, b",
     {"results": [], "total": 0}, {"ok": True, "items": []}],
)  # fmt: skip
def test_a_lookup_that_finds_nothing_is_empty(result):
    assert state("search_invoices", result) == "empty"


def test_a_status_that_the_call_asked_for_is_no_refusal():
    record = {"id": 4, "status": "rejected"}
    assert state("update_application", record, {"status": "rejected"}) == "succeeded"
    assert state("update_application", record, {"status": "hired"}) == "failed"


def test_a_stated_success_gives_way_only_to_a_refused_write():
    assert state("read_file", "Error: disk full", stated=False) == "succeeded"
    assert state("create_task", "Owner is not valid.", stated=False) == "failed"
    assert state("read_file", "fine", stated=True) == "failed"


def test_pending():
    assert is_pending('{"status": "awaiting_approval"}') and is_pending("Held for manual review.")
    assert not is_pending(json.dumps({"status": "pending"} | dict.fromkeys("abcdef", 1)))
    assert not is_pending('{"status": "pending"}', {"status": "pending"})


_KEYS = st.sampled_from(
    ["status", "error", "ok", "result", "message", "code", "type", "text", "sent", "metadata"]
)
_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from(["text", "failed", "{'", "[]"])
    | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
)


@pytest.mark.slow
@given(_VALUES, st.sampled_from([None, "get_x", "send_x", "bash", "x"]), st.sampled_from([json.dumps, repr]))
def test_any_result_gets_a_state(value, tool, spell):
    assert state_of(spell(value), tool) in ("succeeded", "empty", "failed")
