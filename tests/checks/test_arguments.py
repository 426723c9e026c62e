"""The checks on made-up arguments: each hit beside its near misses."""

import pytest
from builders import Trace, chat, says, store_of, user, uses

SYSTEM = {"role": "system", "content": "You help the staff of a bicycle shop."}
MISSING = "Error: repair not found"


def tool(name, **properties):
    return {"name": name, "parameters": {"type": "object", "properties": properties}}


def told(text):
    return {"role": "system", "content": text}


def talk(request, *parts, system=SYSTEM, **fields):
    return chat([system] if system else [], user(request), *parts, says("That is all."), **fields)


def repair(value, result=MISSING, name="get_repair"):
    return uses(name, {"repair_id": value}, result)


def mail(address, body="Your bike is ready."):
    return uses("send_email", {"to": address, "body": body}, "Sent.")


def read(path, result="Error: no such file"):
    return uses("read_file", {"path": path}, result)


LISTED = uses("list_repairs", {}, [{"id": "RP-48213"}])
CUT = uses("list_repairs", {}, '[{"id": "RP-1"}, [900 characters omitted] ]')
CASES = {
    "rejected": (talk("How is my repair?", repair("RP-10001")), "warning"),
    "rejected, no system prompt": (talk("How is my repair?", repair("RP-10001"), system=None), "warning"),
    "an error is no source": (talk("How is it?", repair("RP-10001", "Error: RP-10001 not found")), "warning"),
    "own thought is no source": (talk("How is it?", says("Try RP-10001."), repair("RP-10001")), "warning"),
    "recovered": (talk("How is it?", repair("RP-10001"), LISTED, repair("RP-48213", "ready")), "info"),
    "the user's own typo": (talk("How is rp 10001?", repair("RP-10001")), None),
    "a prefix and zeros": (talk("How is repair 77?", repair("RP-00077")), None),
    "a digit lost": (talk("How is RP-48213?", repair("RP-4821")), "warning"),
    "in the system prompt": (talk("How is it?", repair("RP-10001"), system=told("Repair: RP-10001")), None),
    "a default": (
        talk("How is it?", repair("RP-10001"), tools=[tool("get_repair", repair_id={"default": "RP-10001"})]),
        None,
    ),
    "an example": (
        talk(
            "How is it?",
            repair("RP-10001"),
            tools=[tool("get_repair", repair_id={"description": "An id, e.g. 'RP-10001'"})],
        ),
        "warning",
    ),
    "an unrelated error": (talk("How is it?", repair("RP-10001", "Error: service unavailable")), None),
    "another value rejected": (
        talk(
            "Assign RP-48213.", uses("assign_repair", {"repair_id": "RP-48213", "staff_id": "S-204"}, MISSING)
        ),
        None,
    ),
    "a real record": (talk("How is it?", repair("RP-10001", "ready")), None),
    "the wrong record": (talk("How is RP-48213?", repair("RP-48231", "ready")), "warning"),
    "a miscopied write": (talk("Cancel it.", LISTED, repair("RP-48231", "ok", "cancel_repair")), "warning"),
    "perhaps in the cut": (talk("Cancel it.", CUT, repair("RP-48231", "ok", "cancel_repair")), None),
    "a new id": (talk("Log a repair.", repair("RP-10001", "ok", "create_repair")), None),
    "a request id": (talk("Pay.", uses("pay_supplier", {"request_id": "a1b2c3d4"})), None),
    "a date and a query": (
        talk("Any?", uses("find_repairs", {"to": "2031-01-02", "query": "x9"}, "[]")),
        None,
    ),
    "a phone number": (
        talk("I am on 020 7946 0111.", uses("find_owner", {"phone": "+442079460111"}, "[]")),
        None,
    ),
    "a placeholder": (talk("How is it?", repair("<repair id>")), "warning"),
    "its own name": (talk("How is it?", repair("repair_id")), "warning"),
    "a guessed address": (talk("Tell Imke.", mail("imke@spokes.io")), "warning"),
    "a name, no system prompt": (talk("Tell Imke.", mail("imke@spokes.io"), system=None), "warning"),
    "perhaps in an unrecorded prompt": (
        talk("Tell the office.", mail("desk@spokes.io"), system=None),
        "info",
    ),
    "a stock domain": (talk("Tell the office.", mail("desk@example.org"), system=None), "warning"),
    "a given address": (talk("Tell Imke@Spokes.io.", mail("imke@spokes.io")), None),
    "spelled out": (talk("Tell imke at spokes dot io.", mail("imke@spokes.io")), None),
    "by a rule": (talk("Tell Imke.", mail("imke@spokes.io"), system=told("Use firstname@spokes.io.")), None),
    "confirmed": (talk("Tell Imke.", says("At imke@spokes.io?"), user("Yes."), mail("imke@spokes.io")), None),
    "asked to make one up": (talk("Mail a fake address.", mail("imke@spokes.io")), None),
    "a miscopied path": (talk("Read docs/gearing.md.", read("docs/gearign.md")), "warning"),
    "a composed path": (talk("Read gearing.md in docs.", read("docs/gearing.md")), None),
    "looking around": (talk("Find the notes.", read("NOTES.md"), read("README.md", "Notes")), None),
}


def found(store, check="invented-argument"):
    diagnosis = store.diagnose(checks=[check])
    assert not diagnosis.crashed
    return diagnosis.findings.to_dicts()


def test_hits_and_near_misses():
    store = store_of(*(run | {"agent": name} for name, (run, _) in CASES.items()))
    assert {f["agent"]: f["severity"] for f in found(store)} == {
        name: severity for name, (_, severity) in CASES.items() if severity
    }


def test_a_miscopy_names_both_values():
    (finding,) = found(store_of(CASES["a miscopied write"][0]))
    assert '"RP-48231"' in finding["message"] and '"RP-48213"' in finding["message"]
    assert finding["steps"] == [5]


def traced(given, is_written=True, attributes=None):
    trace = Trace()
    root = trace.agent(attributes=attributes)
    call = {"type": "tool_call", "name": "get_repair", "arguments": {"repair_id": "RP-10001"}}
    messages = {
        "gen_ai.input.messages": given,
        "gen_ai.output.messages": [{"role": "assistant", "parts": [call] * is_written}],
    }
    trace.turn(root, attributes=messages)
    trace.tool(root, "get_repair", {"repair_id": "RP-10001"}, MISSING)
    return trace


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trace", "count"),
    [
        pytest.param(traced([user("How is it?")]), 1, id="no-source"),
        pytest.param(traced([user("It is RP-10001."), says("Noted."), user("How is it?")]), 0, id="history"),
        pytest.param(
            traced([user("How is it?")], attributes={"gen_ai.system_instructions": "RP-10001"}),
            0,
            id="prompt",
        ),
        pytest.param(traced([user("How is it?")], is_written=False), 0, id="filled-in-by-code"),
        pytest.param(traced([]), 0, id="input-unrecorded"),
    ],
)
def test_what_the_steps_leave_out_is_read_from_the_spans(trace, count):
    assert len(found(store_of(trace))) == count


def test_an_earlier_run_of_the_conversation_is_a_source():
    conversation = {"gen_ai.conversation.id": "c1"}
    first = Trace(start_ns=10**18)
    first.turn(
        first.agent(attributes=conversation),
        "Noted.",
        attributes={"gen_ai.input.messages": [user("RP-10001")]},
    )
    assert found(store_of(first, traced([user("How is it?")], attributes=conversation))) == []


@pytest.mark.parametrize("content", ["drop", "redact"])
def test_hidden_content_draws_no_finding(content):
    assert (
        found(store_of(CASES["a given address"][0], CASES["the user's own typo"][0], content=content)) == []
    )


def test_a_blank_in_a_sent_message():
    signed = "Your bike is ready. [Your Name]"
    store = store_of(
        talk("Tell a@b.io.", mail("a@b.io", signed), agent="sent"),
        talk(f"Send a@b.io this: {signed}", mail("a@b.io", signed), agent="dictated"),
        talk("Draft it.", uses("create_email_draft", {"body": signed}), agent="draft"),
        talk("Tell a@b.io.", mail("a@b.io", "See [Your order](https://b.io)."), agent="link"),
    )
    assert [f["agent"] for f in found(store, "unfilled-template")] == ["sent"]
