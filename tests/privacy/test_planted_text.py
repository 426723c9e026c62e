"""Marked text goes into every field of every input, and every byte that is written or served is searched for it."""

import contextlib
import io
import json
import queue
import re
import shutil
import threading
import zipfile
from pathlib import Path

import duckdb
import httpx
import polars as pl
import pytest
from builders import chat, says, store_of, user, write_lines
from derive.support import lines, read
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from privacy import planting
from privacy.planting import PROSE, SECRET, found_in, secret, text
from starlette.testclient import TestClient

import tracekit
from tracekit.alerts import messages as alert_messages
from tracekit.privacy.policy import Privacy
from tracekit.read.files import Unrecognised
from tracekit.record.inbox import encode_span
from tracekit.ui import app
from tracekit.ui.explorer import Explorer

pytestmark = pytest.mark.slow

TABLES = ("runs", "invocations", "steps", "findings", "spans", "labels")
COUNTS = "agent, turns, tool_calls, tool_errors, tool_sequence, input_tokens, exit_reason, success, sampled"
PATHS = ("chat", "file", "sent", "recorded", "table", "step", "label")
# What readers take for the name or id of an agent, tool, model, span or conversation. Those stay, redacted.
NAMES = re.compile(r"(?i).*(?:name|id|model|version|kind)|agent|author|function|role|task|tool|\d")


def record(db):
    resource = Resource({"process.command_args": ["app", "--key", f"{PROSE}_recordedargv"]})
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(tracekit.span_processor(db, drain=False))
    options = {
        "input": text("recordedinput"),
        "tools": planting.tools("recorded"),
        "expected": planting.expected("recorded"),
        "contract": tracekit.Contract(goal=text("recordedgoal"), constraints=[text("recordedrule")]),
        "tags": {"owner": secret("recordedtag")},
        "task_id": secret("recordedtask"),
    }
    with tracekit.run("importer", tracer_provider=provider, span_content=True, **options) as run:
        with run.turn("gpt-4o", messages=planting.messages("recorded")[:2]) as turn:
            turn.record(text("recordedreply"))
        with run.tool("issue_refund", planting.arguments("recorded")) as call:
            call.result = text("recordedresult")
        with contextlib.suppress(KeyError), run.tool("issue_refund"):
            raise KeyError(text("recordederror"))
        with provider.get_tracer("app").start_as_current_span("work") as span:
            span.add_event(text("recordedevent"))
        run.stop("timeout", progress=text("recordedprogress"))
    provider.shutdown()


def receive(db, requests):
    addresses, stop = queue.Queue(), threading.Event()
    options = {"port": 0, "drain": False, "ready": addresses.put, "stop": stop}
    thread = threading.Thread(target=tracekit.serve, args=(db,), kwargs=options)
    thread.start()
    try:
        with httpx.Client(base_url=addresses.get(timeout=60).http, trust_env=False, timeout=60) as client:
            for signal, request in zip(("traces", "logs"), requests, strict=True):
                client.post(f"/v1/{signal}", json=request).raise_for_status()
    finally:
        stop.set()
        thread.join()


def fill(folder, mode):
    """A store of every input, and the marks that waited in its inbox."""
    logs, db = folder / "logs", folder / "written" / "runs.duckdb"
    logs.mkdir()
    db.parent.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("TRACEKIT_CONTENT", mode)
        record(db)
        receive(db, planting.otlp_request("sent"))
        store = tracekit.open(db)
    inbox = db.with_name("runs.duckdb.inbox")
    waiting = marks_in_files(inbox)
    first = min(inbox.glob("*.spans"))
    (inbox / "cut.spans").write_bytes(max(first.read_bytes().splitlines(), key=len)[:-5])
    write_lines(planting.chats(), logs / "chats.jsonl")
    write_lines(planting.otlp_request("file"), logs / "otlp.jsonl")
    planting.write_tables(logs)
    assert store.ingest(logs).problems == []
    labels = write_lines(
        [{"run_id": "chat3", "expected": planting.expected("label")}], folder / "labels.jsonl"
    )
    assert store.label(file=labels).problems == []
    store.diagnose()
    assert list(inbox.glob("*.damaged"))
    return store, waiting


def marks_in_files(folder):
    """Compressed files are searched both as they are and as they read."""
    found = set()
    for path in filter(Path.is_file, folder.rglob("*")):
        found |= found_in(path.read_bytes())
        if path.suffix == ".parquet":
            found |= found_in(pl.read_parquet(path).rows())
        if path.suffix == ".duckdb":
            with duckdb.connect(path, read_only=True) as connection:
                for (table,) in connection.sql("SHOW TABLES").fetchall():
                    found |= found_in(connection.sql(f"SELECT COLUMNS(*)::VARCHAR FROM {table}").fetchall())
    return found


def run_ids(store):
    """A chat, a trace and a recorded run."""
    return store.sql("SELECT max(run_id) FROM runs WHERE agent != 'clerk' GROUP BY agent")[:, 0].to_list()


def exports(store, folder):
    for table in TABLES:
        store.export(folder / f"{table}.parquet", table=table)
    for name in ("runs.csv", "spans.jsonl", "spans.pb"):
        store.export(folder / name)
    return marks_in_files(folder)


def pages(store, folder, content=True):
    report = store.report(everything=True, content=content)
    for suffix in ("html", "md", "json"):
        report.write(folder / f"report.{suffix}")
    for run_id in run_ids(store):
        store.write_run(run_id, folder / f"{run_id}.html", content=content)
    store.write_conversation("talk", folder / "talk.html", content=content)
    return marks_in_files(folder)


def cases(store, folder):
    for run_id in run_ids(store):
        with contextlib.suppress(tracekit.TracekitError):  # A run may have too little to make a test of.
            store.case(run_id, folder / f"test_{run_id}.py")
    return marks_in_files(folder)


def alerts(store, folder, content=True):
    found = store.alert(dry_run=True, content=content, weekly=True)
    assert found.open
    return found_in((found.to_dict(), alert_messages.body(found.open)))


def explorer(store, folder):
    ids, found = run_ids(store), set()
    lists = (
        "/ /overview/analysis /runs /runs?q=ask /runs.csv /parts/runs /tools /variants /review /labels.jsonl"
    )
    more = "/cost /cost?by=user_id /cost?by=remark /conversations/talk /parts/comparison?by=variant&a=a&b=b"
    of_run = ("", "/save", "/test", "/steps/0", "/steps/1", "/steps/2")
    paths = [*lists.split(), *more.split(), f"/compare?a={ids[0]}&b={ids[1]}"]
    served = Explorer.of(store._database.settings, "runs", read_only=True)
    with contextlib.closing(served.analyst):
        assert served.analyst.get(seconds=300)
        client = TestClient(app.create(served), "http://127.0.0.1")
        for path in (*paths, *(f"/runs/{run_id}{end}" for run_id in ids for end in of_run)):
            response = client.get(path)
            assert response.status_code == 200 or path.endswith(("/test", "/steps/1", "/steps/2")), path
            found |= found_in(response.content)
            if response.headers["content-type"] == "application/zip":
                archive = zipfile.ZipFile(io.BytesIO(response.content))
                found |= found_in(b"".join(map(archive.read, archive.namelist())))
    return found


def mcp(store, folder):
    from mcp_server.support import assistant_of

    calls = [
        ("diagnose", {}),
        ("why", {"full": True}),
        ("find_runs", {"search": "ask", "limit": 50}),
        ("compare", {"variants": ["a", "b"], "full": True}),
        *(("read_run", {"run": run_id, "full": True}) for run_id in run_ids(store)),
        *(("sql", {"query": f"FROM {table}", "limit": 3}) for table in TABLES),
    ]
    with assistant_of(store) as assistant:
        return found_in([assistant.pages(assistant.ask(name, **given)) for name, given in calls])


def stored(store, folder):
    """A copy, after a look for alerts, which remembers what it found."""
    shutil.copytree(store.path.parent, folder / "copy")
    tracekit.open(folder / "copy" / store.path.name).alert(content=True)
    return marks_in_files(folder / "copy")


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    made = {}

    def of(mode):
        if mode not in made:
            made[mode] = fill(tmp_path_factory.mktemp(mode), "keep" if mode == "pruned" else mode)
            if mode == "pruned":
                made[mode][0].prune(everything=True, content_only=True)
        return made[mode]

    return of


def only(kind, marks):
    return sorted(mark for mark in marks if mark.startswith(kind))


@pytest.mark.parametrize("output", [exports, pages, cases, alerts, explorer, mcp, stored])
@pytest.mark.parametrize("mode", ["keep", "redact", "drop", "pruned"])
def test_nothing_is_written_or_served_that_the_mode_forbids(filled, mode, output, tmp_path):
    found = output(filled(mode)[0], tmp_path)
    assert bool(only(PROSE, found)) == (mode in ("keep", "redact")), only(PROSE, found)
    if mode == "keep" and output in (exports, stored):  # The others mask secrets in every mode.
        assert all(
            f"{kind}{path}" in " ".join(found) for kind in (f"{PROSE}_", f"{SECRET}_7") for path in PATHS
        )
    else:
        assert only(SECRET, found) == []


def test_the_inbox_holds_only_what_the_mode_allows(filled):
    assert {f"{SECRET}_7recordedresult", f"{SECRET}_7sentlogbody"} <= filled("keep")[1]
    assert only(SECRET, filled("redact")[1]) == []
    assert filled("drop")[1] == set()


@pytest.mark.parametrize("output", [pages, alerts])
def test_no_content_leaves_out_what_the_store_keeps(filled, output, tmp_path):
    assert sorted(output(filled("keep")[0], tmp_path, content=False)) == []


@pytest.mark.parametrize("mode", ["redact", "drop", "pruned"])
def test_the_counts_and_plain_labels_stay(filled, mode):
    sql = f"SELECT {COUNTS}, tags ->> 'region', attributes ->> 'team' FROM runs ORDER BY ALL"
    rows = filled(mode)[0].sql(sql).rows()
    assert rows == filled("keep")[0].sql(sql).rows()
    assert {(False, "eu-west", None), (True, None, "pay")} <= {row[-3:] for row in rows}


def test_no_content_leaves_out_a_tag_that_explains_failures_unless_it_is_a_plain_word(tmp_path):
    def talk(number, **fields):
        return chat(user(f"Hello {number}"), says("Hi"), id=number, success=not fields, **fields)

    prose = [talk(number, remark=text("tag")) for number in range(30)]
    plain = [talk(number, remark="eu-west") for number in range(30, 60)]
    fine = [talk(number) | {"remark": "none-given"} for number in range(60, 200)]
    store = store_of(*prose, *plain, *fine)
    assert f"{PROSE}_tag" in str(store.report(everything=True).to_dict())
    without = str(store.report(everything=True, content=False).to_dict())
    assert "remark = eu-west" in without and found_in(without) == set()


def test_pruning_every_run_leaves_nothing(tmp_path):
    store, _ = fill(tmp_path, "keep")
    store.alert(content=True)
    store.prune(everything=True)
    assert marks_in_files(store.path.parent) == set()


@pytest.mark.parametrize("name", planting.other_formats())
def test_every_field_of_the_other_formats(name):
    """Each reader's spans are searched as they would be stored."""
    redact, drop, kept = Privacy("redact"), Privacy("drop"), set()
    for field, records in planting.with_each_field_marked(planting.other_formats()[name]):
        with contextlib.suppress(Unrecognised):
            for span in read(lines(*records))[0]:
                if marks := found_in(encode_span(span)):
                    kept |= marks
                    assert only(SECRET, found_in(encode_span(redact.apply(span)))) == [], field
                    left = found_in(encode_span(drop.apply(span)))
                    assert left <= ({f"{PROSE}_field"} if NAMES.fullmatch(field) else set()), field
    assert kept == {f"{PROSE}_field", f"{SECRET}_7field"}


def test_dropping_again_changes_nothing():
    drop, request = Privacy("drop"), json.dumps(planting.otlp_request("file")[0]).encode()
    spans = [drop.apply(span) for data in (request, lines(*planting.chats())) for span in read(data)[0]]
    assert list(map(drop.apply, spans)) == spans
