import os
import random
import shutil

import pytest
from builders import START_NS, Trace, chat, otlp, says, user, uses, write_lines

import tracekit
from tracekit import derive


def talk(number, day, words="Hello"):
    return chat(
        user(words),
        uses("issue_refund", {"for": words}, "Error: declined"),
        says(f"I have refunded the order of Zebedee{number}."),
        id=number,
        agent="support" if number % 2 else "sales",
        timestamp=f"2026-03-{day:02d}T12:00:00Z",
    )


@pytest.fixture
def log():
    return write_lines([talk(number, day=1 + number) for number in range(4)])


@pytest.fixture
def store(log):
    store = tracekit.open("runs.duckdb")
    store.ingest(log, set={"variant": "a"})
    return store


def holds(store, text):
    rows = (str(store.sql(f"FROM {table}").rows()) for table in store.sql("SHOW TABLES")["name"])
    return any(text in each for each in rows) or text.encode() in store.path.read_bytes()


def test_whole_runs_go_by_age_and_stay_gone(store, log):
    store.diagnose()
    assert store.prune(until="2026-03-03").runs == 2
    assert not holds(store, "Zebedee0") and holds(store, "Zebedee2")
    again = store.ingest(shutil.copy(log, "copy.jsonl"), set={"variant": "a"})
    assert (again.new_spans, again.pruned_spans) == (0, 8)
    assert store.runs()["source_id"].to_list() == ["2", "3"]
    assert store.sql("SELECT count(*) FROM labels").item() == store.diagnose().findings.height == 2


def test_a_filter_and_a_dry_run(store):
    assert store.prune(agent="sales", dry_run=True).runs == 2
    assert store.runs().height == 4
    store.prune(agent="sales")
    assert set(store.runs()["agent"]) == {"support"}
    assert store.prune(agent="sales").runs == 0  # as when cron runs it again
    with pytest.raises(tracekit.TracekitError, match="no run has an agent called 'sails'"):
        store.prune(agent="sails")


def test_it_refuses_to_guess_which_runs(store):
    with pytest.raises(tracekit.TracekitError, match="--all"):
        store.prune()
    assert store.prune(everything=True).runs == 4


def test_content_goes_while_counts_labels_and_findings_stay(store, log, monkeypatch):
    before = store.runs().drop("has_content")
    store.prune(until="2026-03-03", content_only=True)
    store.ingest(shutil.copy(log, "copy.jsonl"), set={"variant": "a"})
    monkeypatch.setattr(derive, "VERSION", derive.VERSION + 1)  # A later release derives everything again.
    assert store.runs().drop("has_content").equals(before)
    findings = store.diagnose(checks=["phantom-action"]).findings
    assert findings.height == 4
    assert findings["message"].str.contains("[pruned]", literal=True).sum() == 2
    assert not holds(store, "Zebedee1") and holds(store, "Zebedee2")


@pytest.mark.slow
def test_a_late_span_of_an_emptied_run_loses_its_content():
    trace, store = Trace(), tracekit.open("runs.duckdb")
    trace.tool(trace.agent(), "find", {"q": "Zebedee"}, "Zebedee")
    store.ingest(write_lines([otlp(trace.spans[:1])]))
    store.prune(everything=True, content_only=True)
    store.ingest(write_lines([otlp(trace.spans[1:])]))
    assert store.runs()["tool_calls"].to_list() == [1]
    assert not holds(store, "Zebedee")


def test_age_also_takes_traces_that_are_not_runs():
    old, new, store = Trace(), Trace(START_NS + 10**17), tracekit.open("runs.duckdb")
    store.ingest(write_lines([otlp([old.span("GET /"), new.span("GET /")])]))
    store.prune(until="2027-01-01")
    assert store.sql("SELECT trace_id FROM spans").rows() == [(new.id,)]


@pytest.mark.slow
@pytest.mark.parametrize("content_only", [False, True])
def test_the_space_is_given_back(content_only):
    noise, store = random.Random(1), tracekit.open("runs.duckdb")
    store.ingest(write_lines([talk(number, 1, noise.randbytes(20_000).hex()) for number in range(60)]))
    done = store.prune(everything=True, content_only=content_only)
    assert done.bytes_after == store.path.stat().st_size < done.bytes_before / 2


def test_damaged_inbox_lines_go_with_their_runs_or_by_age(store):
    folder = store._database.inbox.folder
    folder.mkdir(exist_ok=True)
    sales, support = (store.runs(agent=agent)["trace_id"][0] for agent in ("sales", "support"))
    old, new = folder / "1.damaged", folder / "2.damaged"
    old.write_text("cut off")
    os.utime(old, (0, 0))
    new.write_text(f'{{"trace_id":"{sales}","na\n{{"trace_id":"{support}","na')
    store.prune(everything=True, dry_run=True)
    store.prune(agent="sales")
    assert old.exists() and sales not in new.read_text() and support in new.read_text()
    store.prune(until="2020-01-01")
    assert not old.exists() and new.exists()
    store.prune(everything=True)
    assert not new.exists()
