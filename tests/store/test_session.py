"""A read session never writes, and a handle does not undo another handle's settings."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from builders import START_NS, Trace, chat, cli, says, store_of, user, write_lines
from receive.support import Receiver, a_run, as_json, eventually

import tracekit
from tracekit.api import store as store_module
from tracekit.core.config import Settings
from tracekit.record.inbox import Inbox, encode_span
from tracekit.spans.span import Span
from tracekit.store import connection, migrations
from tracekit.store.database import Database
from tracekit.store.selection import Selection
from tracekit.validation.matching import load_runs

OTHER_SETTINGS = {"group_by": "session.id", "prices": {"small": {"input": 5, "output": 5}}}


@pytest.fixture
def opened(monkeypatch):
    """For each time that this process opens a store, whether it was for writing."""
    modes, attach = [], connection._attach

    def note(engine, path, write, wait):
        modes.append(write)
        attach(engine, path, write, wait)

    monkeypatch.setattr(connection, "_attach", note)
    return modes


def run_of(number, turns=1):
    """A run that makes a false claim, so that there is a finding to save."""
    trace = Trace(START_NS + number * 10**12)
    root = trace.agent(attributes={"session.id": "shared", "tracekit.tag.trial": str(number + 8)})
    trace.tool(root, "issue_refund", {"order": 7}, None, error="declined")
    for _ in range(turns):
        trace.turn(root, "I have refunded the order.", model="small")
    return trace


def record(store, number=1):
    span = Span(f"{number:032x}", "1" * 16, name="chat", attributes={"gen_ai.operation.name": "chat"})
    Inbox(store.path).write([encode_span(span)])


def read_everything(session):
    session.show(session.runs(limit=1)["run_id"][0])
    session.restricted_sql("FROM runs")
    session.is_behind()
    assert session.sql("SELECT 1").item() == 1
    return session.diagnose()


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, OTHER_SETTINGS])
def test_a_session_leaves_the_store_and_its_inbox_as_they_are(opened, settings):
    store = store_of(run_of(0), run_of(1))
    record(store)
    before = store.path.read_bytes()
    opened.clear()
    session = tracekit.open(store.path, **settings).session()
    assert "phantom-action" in read_everything(session).findings["check"]
    assert (session.count(), session.is_behind()) == (2, True)
    assert set(opened) == {False}
    assert store.path.read_bytes() == before
    store.sync()
    assert (session.count(), session.is_behind()) == (3, False)


@pytest.mark.slow
def test_a_session_beside_a_receiver_sees_new_runs_and_never_writes(opened, tmp_path):
    with Receiver(tmp_path) as receiver:
        session = tracekit.open(receiver.db, **OTHER_SETTINGS).session()
        for sent in (1, 2, 3):
            assert receiver.request(as_json(a_run())).status == 200
            eventually(lambda sent=sent: session.count() == sent)
            read_everything(session)
    assert set(opened) == {False}
    assert receiver.rows("SELECT count(*) FROM checked") == [(0,)]


def test_a_session_neither_creates_nor_migrates_a_store(monkeypatch):
    with pytest.raises(tracekit.TracekitError, match="there is no store"):
        tracekit.open().session().count()
    assert list(Path().iterdir()) == []
    store, script = store_of(run_of(0)), Path("9999_next.sql")
    script.write_text("CREATE TABLE added (n INTEGER)")
    scripts = (*migrations.scripts(), script)
    monkeypatch.setattr(migrations, "scripts", lambda: scripts)
    with pytest.raises(tracekit.TracekitError, match="tracekit sync"):
        store.session().count()
    assert store.session(sync=True).count() == 1


@pytest.mark.slow
def test_runs_are_sorted_counted_and_paged_also_from_threads():
    store = store_of(*(run_of(number, turns) for number, turns in enumerate([2, 3, 1, 3])))
    store.ingest(write_lines([chat(user("Hi"), says("Hello."))]))  # It has no start time.
    session, mine = store.session(), {"agent": "support"}
    assert (session.count(), session.count(**mine), session.count(where={"turns": 3})) == (5, 4, 2)
    assert session.runs(descending=True, **mine)["turns"].to_list() == [3, 1, 3, 2]
    assert session.runs(descending=True)["started_at"][-1] is None
    by_tag = session.runs(sort="trial", descending=True, limit=3, **mine)
    assert [json.loads(tags)["trial"] for tags in by_tag["tags"]] == ["11", "10", "9"]
    with ThreadPoolExecutor(3) as threads:
        pages = threads.map(lambda offset: session.runs(sort="turns", limit=2, offset=offset), (0, 2, 4))
    assert [row for page in pages for row in page.rows()] == store.runs().sort("turns", "run_id").rows()
    listed = cli("runs", "--db", store.path, "-n", 2)
    assert "2 of 5 runs" in listed.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sort": "turn"}, "did you mean turns"),
        ({"limit": -1}, "limit must"),
        ({"offset": "1"}, "offset must"),
    ],
)
def test_a_bad_page_is_refused(arguments, message):
    with pytest.raises(tracekit.TracekitError, match=message):
        store_of(run_of(0)).session().runs(**arguments)


def test_two_handles_with_different_prices_do_not_take_turns_rebuilding(opened, caplog):
    cheap = store_of(run_of(0), prices={"small": {"input": 10_000, "output": 0}})  # A dollar a turn
    dear = tracekit.open(cheap.path, prices={"small": {"input": 20_000, "output": 0}})
    assert dear.runs()["cost_usd"].item() == 2
    opened.clear()
    assert [store.runs()["cost_usd"].item() for store in (cheap, dear) * 2] == [2] * 4
    assert set(opened) == {False}
    assert caplog.text.count("Another program changed the prices") == 1
    cheap.diagnose()  # Saving findings and draining are writes, but change no rules.
    record(cheap)
    assert cheap.runs()["cost_usd"].sum() == 2
    cheap.sync()
    assert cheap.runs()["cost_usd"].sum() == 1


def test_sessions_use_the_stores_grouping_and_a_handle_its_own(opened):
    by_trace = store_of(run_of(0), run_of(1), group_by="trace")
    by_session = tracekit.open(by_trace.path, group_by="session.id")
    opened.clear()
    assert [store.session().count() for store in (by_session, by_trace) * 2] == [2] * 4
    assert set(opened) == {False}
    assert [store.runs().height for store in (by_session, by_trace)] == [1, 2]


def test_a_handle_syncs_before_every_call_and_a_command_only_once():
    store = store_of(run_of(0))
    command = store_module.Store(Settings(db=str(store.path)), sync_once=True)
    record(store, 1)
    assert command.runs().height == 2
    record(store, 2)
    assert (command.runs().height, store.runs().height) == (2, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stored", "given"),
    [
        ("t-17", "t-17"),
        ("17", "17.0"),
        ("cafe\u0301\u00a0 1", "café 1"),
        ("a\u200bb", "ab"),
        ("a; b", "a; b"),
    ],
)
def test_labelling_one_run_loads_only_that_run(stored, given):
    trace = Trace()
    trace.turn(trace.agent(attributes={"tracekit.task_id": stored}))
    store = store_of(trace, run_of(0), run_of(1))
    with Database(Settings(db=str(store.path))).reading() as reading:
        assert load_runs(reading, Selection(), given).height == 1
    assert store.label(given, success=True).runs == 1


def test_a_semicolon_in_a_name_does_not_split_the_error():
    with pytest.raises(tracekit.TracekitError) as raised:
        store_of(run_of(0)).label("a; b", success=True)
    assert (raised.value.message, raised.value.hint) == (
        "no run has run 'a; b'.",
        "`tracekit runs` lists the runs",
    )
