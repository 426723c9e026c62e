"""The explorer's writes and its review queue, over HTTP."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from builders import Trace, chat, otlp, says, store_of, user, uses, write_lines

import tracekit
from tracekit.diagnosis import mast
from tracekit.ui import run_labels

OURS = {"x-tracekit": "1"}
SECRET = "sk-ant-api03-" + "a1B2c3D4" * 6
HOLD = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"


def calm(id, **fields):
    return chat(
        user("Find my order"), uses("find", {"order": id}), says("It is on its way."), id=id, **fields
    )


def looping(id, **fields):
    calls = [uses("find", {"order": 7}, "Error: timed out") for _ in range(6)]
    return chat(user("Find my order"), *calls, says("Sorry."), id=id, **fields)


def ids(store):
    return dict(store.runs().select("source_id", "run_id").rows())


def rows(store):
    return store.sql("FROM labels ORDER BY ALL").rows()


def outcome(store, name):
    return store.runs(where={"source_id": name}).select("success", "outcome_source").row(0)


def write(client, kind, **body):
    response = client.post(f"/labels/{kind}", json=body, headers=OURS)
    while response.status_code == 503:  # The analysis is saving its findings.
        response = client.post(f"/labels/{kind}", json=body, headers=OURS)
    assert response.status_code == 200, response.text
    return response.json()["undo"]


def get(client, address):
    while (response := client.get(address, follow_redirects=True)).status_code in (202, 503):
        time.sleep(0.2)
    return response


def shown(response):
    assert response.status_code == 200, response.text
    return response.url.path.removeprefix("/review").removeprefix("/")


def skip(client, response):
    link = response.text.partition('" data-key="s"')[0].rpartition('href="')[2]
    return get(client, link.replace("&amp;", "&"))


@pytest.fixture
def store():
    return store_of(looping("loop"), calm("calm"), calm("logged", success=True))


def test_labels_are_those_of_the_command_line(store, explore, tk):
    client, run = explore(store), ids(store)["loop"]
    finding = store.show(run).findings["finding_id"][0]
    write(client, "outcome", run=run, success=False)
    write(client, "mode", run=run, mode="1.3", set=True)
    write(client, "dismissal", run=run, finding=finding, set=True, reason="polling")
    detail = store.session().show(run)  # No sync is needed.
    assert detail.run["success"] is False and finding not in detail.findings["finding_id"]
    assert json.loads(tk("why", "--db", store.path, "--json").out)["agents"][0]["failed"] == 1
    ours = [row[:5] for row in rows(store)]
    store.label(run, success=False, modes=["1.3"])
    store.dismiss(finding, "polling")
    assert [row[:5] for row in rows(store)] == ours
    write(client, "undo", token=write(client, "dismissal", run=run, finding=finding, set=False))
    assert [row[:5] for row in rows(store)] == ours

    write(client, "outcome", run=run, success=None)
    write(client, "mode", run=run, mode="1.3", set=False)
    write(client, "dismissal", run=run, finding=finding, set=False)
    assert rows(store) == [] and outcome(store, "loop") == (None, None)


@pytest.mark.slow
def test_undo_restores_the_earlier_label_and_then_the_logs_outcome(store, explore):
    client, run = explore(store), ids(store)["logged"]
    store.label(run, modes={"1.3": [1, 2]})
    states, tokens = [], []
    for kind, body in [
        ("outcome", {"success": False}),
        ("outcome", {"success": True}),
        ("mode", {"mode": "1.3", "set": False}),
        ("note", {"text": "first"}),
        ("note", {"text": "second"}),
        ("outcome", {"success": None}),
    ]:
        states.append((rows(store), outcome(store, "logged")))
        tokens.append(write(client, kind, run=run, **body))
    for token, state in zip(reversed(tokens), reversed(states), strict=True):
        write(client, "undo", token=token)
        assert (rows(store), outcome(store, "logged")) == state
    assert outcome(store, "logged") == (True, "log")


def test_undo_does_not_overwrite_a_later_label(store, explore):
    client = explore(store)
    token = write(client, "outcome", run=ids(store)["calm"], success=False)
    store.label("calm", success=True)
    response = client.post("/labels/undo", json={"token": token}, headers=OURS)
    assert response.status_code == 400 and "changed since" in response.text
    assert outcome(store, "calm") == (True, "label")


def test_runs_that_share_a_trace_keep_their_own_labels(explore):
    batch = Trace()
    job = batch.span("job")
    for name in ("first", "second"):
        batch.turn(batch.agent(name, job), "Done")
    store = store_of(batch, group_by="agent")
    client, (first, second) = explore(store), store.runs().sort("agent")["run_id"]
    token = write(client, "outcome", run=first, success=True)
    write(client, "outcome", run=second, success=False)
    write(client, "note", run=second, text="walrus")
    write(client, "undo", token=token)
    assert store.runs().sort("agent")["success"].to_list() == [None, False]
    assert ["walrus" in get(client, f"/labels?run={run}").text for run in (first, second)] == [False, True]


def test_a_note_is_no_tag_and_is_shown_as_masked_text(store, explore):
    client, run = explore(store), ids(store)["calm"]
    before = store.runs()
    write(client, "note", run=run, text=f"<b>key</b> {SECRET}")
    assert store.runs().equals(before)
    page = get(client, f"/labels?run={run}").text
    assert "&lt;b&gt;key" in page and SECRET not in page
    assert store.label(run, ["note"], remove=True).labels == 1


def test_labelling_leaves_the_inbox_and_the_rules_alone(explore):
    Path("tracekit.toml").write_text("[agents.support]\nmax_turns = 9\n")
    store = store_of(calm("calm"))
    run, rules = ids(store)["calm"], store.sql("FROM meta ORDER BY ALL").rows()
    Path("tracekit.toml").write_text("[agents.support]\nmax_turns = 2\n")
    client = explore(tracekit.open(store.path))
    late = Trace()
    late.turn(late.agent(), "Done")
    store._database.inbox.write([json.dumps(otlp(late.spans)).encode()])
    waiting = store._database.inbox.files()
    write(client, "outcome", run=run, success=True)
    assert waiting and store._database.inbox.files() == waiting
    with client.explorer.database.reading() as connection:
        assert connection.execute("FROM meta ORDER BY ALL").fetchall() == rules


def test_bad_requests_are_refused_and_save_nothing(store, explore):
    client, run = explore(store), ids(store)["calm"]
    others = store.show("loop").findings["finding_id"][0]
    for kind, body, words in [
        ("outcome", b"{", "nothing was saved"),
        ("outcome", b'{"run": "\xff", "success": true}', "Nothing was saved"),
        ("outcome", [], "Expected `object`"),
        ("outcome", {"run": run}, "missing required field `success`"),
        ("outcome", {"run": run, "success": "yes"}, "Expected `bool | null`"),
        ("outcome", {"run": run, "success": True, "score": 1}, "unknown field `score`"),
        ("outcome", {"run": "nope", "success": True}, "no run 'nope'"),
        ("mode", {"run": run, "mode": "1.9", "set": True}, "not a failure mode"),
        ("note", {"run": run, "text": "x" * 10_001}, "length <= 10000"),
        ("note", {"run": run, "text": "x" * 70_000}, "over 64,000 bytes"),
        ("note", {"run": run, "text": "\ud800"}, "Nothing was saved"),
        ("dismissal", {"run": run, "finding": others, "set": True}, "has no finding"),
        ("dismissal", {"run": run, "finding": others, "set": False}, "has no dismissed finding"),
        ("undo", {"token": "old"}, "no longer be undone"),
    ]:
        content = body if isinstance(body, bytes) else json.dumps(body)
        response = client.post(f"/labels/{kind}", content=content, headers=OURS)
        assert response.status_code == 400 and words.lower() in response.text.lower(), response.text
    assert rows(store) == []


def test_a_store_that_another_process_holds_is_busy_until_it_lets_go(store, explore):
    client, run = explore(store), ids(store)["calm"]
    words = [sys.executable, "-c", HOLD, store.path]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        response = client.post("/labels/outcome", json={"run": run, "success": True}, headers=OURS)
    assert response.status_code == 503 and "busy" in response.text and rows(store) == []
    write(client, "outcome", run=run, success=True)
    assert outcome(store, "calm") == (True, "label")


def test_downloaded_labels_load_into_another_store(explore):
    log = write_lines([looping("loop"), calm("calm"), calm("logged", success=True)])
    first, second = tracekit.open("first.duckdb"), tracekit.open("second.duckdb")
    for each in (first, second):
        each.ingest(log)
    client, run = explore(first), ids(first)["loop"]
    write(client, "outcome", run=run, success=False)
    write(client, "mode", run=run, mode="1.3", set=True)
    write(client, "note", run=ids(first)["calm"], text="Not loaded from a file")
    Path("labels.jsonl").write_text(get(client, "/labels.jsonl").text)
    assert second.label(file="labels.jsonl").problems == []
    assert [row[:5] for row in rows(second)] == [row[:5] for row in rows(first) if row[2] != "note"]


@pytest.mark.slow
def test_the_queue_follows_the_risk_and_leaves_out_what_is_labelled_or_skipped(explore):
    store = store_of(calm("a"), looping("loop"), calm("b", agent="other"), calm("failed", success=False))
    client, names, order = explore(store), ids(store), store.why().review["run_id"].to_list()
    page = get(client, "/review")
    assert shown(page) == order[0] == names["loop"]
    assert "risk that it failed" in page.text and "50% is chance" in page.text
    assert "Labels are lost" not in page.text
    assert shown(get(client, "/review?agent=other")) == names["b"]

    for run in order[1:]:
        assert shown(page := skip(client, page)) == run
    assert "You skipped 3 runs" in skip(client, page).text

    for run in order:
        assert shown(get(client, "/review")) == run
        write(client, "outcome", run=run, success=True)
    done = get(client, "/review").text
    assert "Every finished run has an outcome" in done and "queue=unexplained" in done

    assert shown(get(client, "/review?queue=unexplained")) == names["failed"]
    write(client, "note", run=names["failed"], text="Wrong order")
    assert "No unexplained failure is left" in get(client, "/review?queue=unexplained").text
    assert "No finished runs here" in get(client, "/review?until=2001-01-01").text
    for address, status in [("/review/nope", 404), ("/review?queue=x", 400), ("/review?skipped=x", 400)]:
        assert get(client, address).status_code == status


@pytest.mark.slow
def test_the_order_learns_from_labels(explore):
    store = store_of(
        *(
            make(f"{make.__name__}{n}", task_id=f"{make.__name__}{n}")
            for make in (calm, looping)
            for n in range(4)
        )
    )
    client, names = explore(store), ids(store)
    assert "trained on public benchmarks" in get(client, "/review").text
    for name in [name for name in names if not name.endswith("0")]:
        write(client, "outcome", run=names[name], success=name.startswith("calm"))
    while client.explorer.analyst.get(seconds=60).is_stale:
        time.sleep(0.2)
    page = get(client, "/review")
    assert shown(page) == names["looping0"] and "learned from 6 outcomes" in page.text


@pytest.mark.slow
def test_read_only_shows_labels_but_no_controls(store, explore):
    run = ids(store)["loop"]
    store.label(run, modes=["1.3"])
    client = explore(store, read_only=True)
    page = get(client, "/review").text
    assert "--read-only" in page and "Repeated steps" in page and 'data-key="s"' in page
    assert page.count("data-act=") == page.count('data-act="back"') == 1
    assert client.post("/labels/outcome", json={"run": run, "success": True}, headers=OURS).status_code == 403


def test_every_failure_mode_has_plain_words():
    assert (list(run_labels.MODES), list(run_labels.FAMILIES)) == (list(mast.MODES), list(mast.FAMILIES))
