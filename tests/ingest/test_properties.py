"""Seeded properties of the whole path from a file to the store, and its limits."""

import gzip
import json
import random
from pathlib import Path

import pytest
from builders import Trace, chat, otlp, says, store_of, user, uses, write_lines

import tracekit
from tracekit.read.io import json_records

TABLES = {"runs": "source, batch", "invocations": "batch", "steps": "batch"}


def random_trace(chance):
    trace = Trace()
    agents = [trace.agent("lead", error=chance.choice([None, "Max turns (3) exceeded"]))]
    for _ in range(chance.randint(1, 8)):
        agent = chance.choice(agents)
        trace.turn(agent, chance.choice([None, "I have sent the email."]), usage=(chance.randint(1, 99), 5))
        call = trace.tool(
            agent, chance.choice(["find", "send_email"]), {"n": 1}, chance.choice(["ok", "Error: no"])
        )
        if chance.random() < 0.3:
            agents.append(trace.agent(f"helper{len(agents)}", call))
    return trace


def derived(store):
    return [
        store.sql(f"SELECT * EXCLUDE ({left}) FROM {table} ORDER BY 1, 2").rows()
        for table, left in TABLES.items()
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_order_batching_and_repetition_never_change_the_result(seed):
    chance = random.Random(seed)
    traces = [random_trace(chance) for _ in range(12)]
    spans = [span for trace in traces for span in trace.spans]
    spans += chance.sample(spans, len(spans) // 3)
    chance.shuffle(spans)
    cuts = sorted(chance.sample(range(len(spans)), 3))
    piecemeal = tracekit.open("piecemeal.duckdb")
    for start, end in zip([0, *cuts], [*cuts, len(spans)], strict=True):
        piecemeal.ingest(write_lines([otlp(spans[at : min(at + 7, end)]) for at in range(start, end, 7)]))
        piecemeal.diagnose()
    whole = store_of(*traces)
    assert derived(piecemeal) == derived(whole)
    assert piecemeal.diagnose().findings.equals(whole.diagnose().findings)


ODD_VALUES = [None, -1, 2**70, 1e308, "", "\ud800", "NaN", [], {}, [[1]], {"a": None}, True, "9" * 40, "{"]


def mutated(value, chance):
    """The value with one thing in it, however deep, replaced or removed."""
    if isinstance(value, str) and value[:1] in ("{", "[") and chance.random() < 0.8:
        return json.dumps(mutated(json.loads(value), chance))
    if not value or not isinstance(value, dict | list) or chance.random() < 0.08:
        return chance.choice(ODD_VALUES)
    copy = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.1:
        del copy[key]
    else:
        copy[key] = mutated(value[key], chance)
    return copy


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["keep", "drop"])
def test_mutated_input_never_raises_and_costs_only_itself(mode, caplog):
    chance = random.Random(5)
    talk = chat(
        user("Mail it"),
        uses("send_email", {"to": "a"}),
        says("Sent it."),
        tools=["send_email"],
        usage={"input_tokens": 3},
    )
    Path("logs").mkdir()
    for number in range(300):
        sound = otlp(random_trace(chance).spans) if number % 2 else talk | {"id": number}
        text = json.dumps(mutated(sound, chance)).encode()
        if number % 5 == 0:
            at = chance.randrange(len(text))
            text = text[:at] + chance.randbytes(chance.randint(0, 3)) + text[at + chance.randint(0, 9) :]
        Path(f"logs/{number}.jsonl").write_bytes(json.dumps(sound).encode() + b"\n" + text + b"\n")
    store = tracekit.open("runs.duckdb", content=mode)
    assert store.ingest("logs").total_runs >= 300
    assert not store.diagnose().not_evaluated["reason"].str.contains("crashed").any()
    assert store.export("back.pb") > 0
    assert "no run could be made" not in caplog.text


def test_parent_cycles_and_absurd_times_give_runs():
    looped, timeless = Trace(), Trace()
    root = looped.agent()
    root["parentSpanId"] = looped.turn(root)["spanId"]
    timeless.turn(
        timeless.agent(startTimeUnixNano=str(2**64 - 1)),
        startTimeUnixNano="1",
        endTimeUnixNano=str(2**63 - 1),
    )
    store = store_of(looped, timeless)
    assert store.runs()["turns"].to_list() == [1, 1]
    assert store.diagnose().runs == 2


def test_a_tree_deeper_than_the_limit_keeps_its_counts():
    trace = Trace()
    agent, turn = trace.agent(), trace.turn(None)
    spans = []
    for n in range(1, 3001):
        spans.append(agent | {"spanId": f"a{n:015x}", "parentSpanId": f"a{n - 1:015x}" if n > 1 else ""})
        spans.append(turn | {"spanId": f"b{n:015x}", "parentSpanId": f"a{n:015x}"})
    assert store_of(otlp(spans)).runs()["turns"].to_list() == [3000]


def test_nesting_and_size_past_the_limits_are_refused(monkeypatch):
    monkeypatch.setattr(json_records, "MAX_RECORD_BYTES", 1 << 20)
    good = json.dumps(chat(user("Hi"), says("Hello"))).encode() + b"\n"
    Path("deep.jsonl").write_bytes(good + b'{"messages": ' + b"[" * 100_000 + b"]" * 100_000 + b"}\n")
    Path("bomb.gz").write_bytes(gzip.compress(good + b'{"a": "' + b"x" * (8 << 20)))
    deep, large = (tracekit.open("runs.duckdb").ingest(name) for name in ("deep.jsonl", "bomb.gz"))
    assert (deep.total_runs, deep.problems[0].line, large.problems[0].line) == (1, 2, 2)
    assert "nested too deeply" in deep.problems[0].message
    assert "larger than the limit" in large.problems[0].message
