"""Programs written against a release keep working, and dismissals keep pointing at their findings."""

import json
from importlib.metadata import entry_points
from pathlib import Path

import pytest
from builders import chat, says, store_of, user, uses
from released.surface import surface

import tracekit
import tracekit.plugins
from tracekit.diagnosis.execution import finding_id
from tracekit.store import labels

RELEASED = dict(line.split(" |") for line in Path(__file__).with_name("names.txt").read_text().splitlines())
TOOLS = [
    {"type": "function", "function": {"name": name}} for name in ("get_order", "issue_refund", "send_email")
]


def test_every_released_name_parameter_flag_and_check_remains():
    now = surface()
    assert RELEASED.keys() - now.keys() == set()
    gone = {
        (name, part)
        for name, parts in RELEASED.items()
        for part in parts.split()
        if part not in now[name] and f"{part}=" not in now[name]
    }
    assert gone == set()


def test_the_types_that_extensions_receive_are_public():
    assert {"Runs", "AgentRuns", "Tally"} <= set(tracekit.__all__)
    assert {"Node", "Reading", "Record"} <= set(tracekit.plugins.__all__)


def test_the_exporter_is_found_by_its_entry_point():
    (point,) = entry_points(group="opentelemetry_traces_exporter", name="tracekit")
    assert point.load() is tracekit.DuckDBSpanExporter


def numbered(messages):
    """Call ids are part of a conversation's identity, so they must not depend on which tests ran before."""
    for at, message in enumerate(messages):
        for call in message.get("tool_calls", ()):
            call["id"] = messages[at + 1]["tool_call_id"] = f"call_{at}"
    return messages


def refund(result):
    return uses("issue_refund", {"order": "A-17"}, result)


def lookup():
    return uses("get_order", {"order": "A-17"}, {"total": 40})


@pytest.mark.parametrize(
    ("check", "parts", "finding_id"),
    [
        ("phantom-action", [lookup(), says("I've refunded order A-17.")], "c6e88ef6e3c9"),
        ("phantom-action", [refund("Error: declined"), says("I've refunded order A-17.")], "1fe18482f292"),
        ("phantom-action", [refund("ok"), says("I've sent you an email.")], "3521653d95db"),
        ("retry-storm", [refund("Error: declined") for _ in range(3)], "43e3d9268ecc"),
        ("tool-loop", [lookup() for _ in range(3)], "be585d29e95f"),
        ("step-repetition", [lookup() for _ in range(2)], "18801936853d"),
        ("redundant-read", [lookup() for _ in range(2)], "6a662119927b"),
        ("invalid-tool-call", [uses("void_order", {}, "Error: unknown tool")], "4988a92d9858"),
        ("unkept-promise", [says("Let me check the order.")], "a5c806ac7118"),
    ],
)
def test_known_findings_keep_their_ids(check, parts, finding_id):
    messages = numbered(chat(user("Refund order A-17."), *parts)["messages"])
    store = store_of({"id": "5b1f0c3e-7a52-4c1d-9e86-0d2f4a6b8c10", "tools": TOOLS, "messages": messages})
    assert store.diagnose(checks=check).findings["finding_id"].to_list() == [finding_id]


def test_a_dismissed_claim_stays_dismissed_when_newer_rules_give_it_another_kind():
    parts = [uses("cancel_order", {}, "Error: locked"), says("Your order has been cancelled.")]
    store = store_of(chat(user("Cancel it."), *parts))
    found = store.diagnose(checks="phantom-action").findings.row(0, named=True)
    evidence, trace_id = json.loads(found["evidence"]), store.runs()["trace_id"].item()
    earlier = evidence | {"problem": "no_call", "tool": None}
    earlier_id = finding_id("phantom-action", found["agent"], (trace_id, evidence["span_id"]), earlier)
    with store._database.writing() as connection:
        labels.set_dismissal(connection, earlier_id, trace_id, "done by our own code")
    assert earlier_id != found["finding_id"]
    assert store.diagnose(checks="phantom-action").findings.is_empty()
