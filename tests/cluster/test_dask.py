"""A cluster gives the store that one machine gives."""

import contextlib
import gzip
import json
import random
import shutil
import socket
from pathlib import Path

import duckdb
import polars as pl
import pytest
from builders import START_NS, Trace, chat, cli, otlp, says, user, uses, write_lines
from cluster.dask_processes import Dask

import tracekit
from tracekit.core import cluster, config_loading
from tracekit.ingest import sharding

pytestmark = pytest.mark.slow

TABLES = {"spans": "1, 2", "runs": "1", "invocations": "1, 2", "steps": "run_id, step"}


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with contextlib.closing(Dask(tmp_path_factory.mktemp("dask"))) as started:
        yield started


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(sharding, "PORTION_BYTES", 30_000)
    monkeypatch.setattr(sharding, "SHARD_BYTES", 80_000)


def traces(count=60):
    """Conversations of three runs. The first sends an email or fails to, and the others say that it did."""
    for number in range(count):
        trace = Trace(START_NS + number * 20_000 * 10**9)
        facts = {"gen_ai.conversation.id": f"talk {number // 3}", "tracekit.task_id": str(number // 2)}
        root = trace.agent(
            attributes=facts | {"tracekit.variant": "ab"[number % 2], "tracekit.success": number % 5 > 0}
        )
        trace.turn(root)
        if number % 3 == 0:
            result = "Error: refused" if number % 4 == 0 else f"sent to secret{number}@example.com"
            trace.tool(root, "send_email", {"to": "a@example.com"}, result)
        trace.turn(trace.agent("helper", trace.tool(root, "ask_helper", {"n": number}, "ok")), "Here it is.")
        trace.turn(root, "I have sent the email.")
        yield trace


def log(count):
    return write_lines((otlp(trace.spans) for trace in traces(count)), "log.jsonl")


def logs(folder="logs"):
    """Every trace is scattered over three files, one of them compressed, with repeats and a bad line."""
    spans = [span for trace in traces() for span in trace.spans]
    random.Random(1).shuffle(spans)
    Path(folder).mkdir()
    for number, name in enumerate(("a.jsonl", "b.jsonl", "c.jsonl.gz")):
        lines = [json.dumps(otlp([span])) for span in spans[number::3]]
        text = "\n".join([*lines, *lines[:5], "oops" * (number == 1)]).encode()
        Path(folder, name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    write_lines([chat(user("Hi"), uses("find"), says("I have booked it."))] * 2, f"{folder}/d.jsonl")
    return folder


def contents(store):
    tables = {
        t: store.sql(f"SELECT * EXCLUDE (batch) FROM {t} ORDER BY {order}") for t, order in TABLES.items()
    }
    return {t: (rows.schema, rows.rows()) for t, rows in tables.items()}, store.diagnose().to_dict()


def both(dask, **settings):
    return tracekit.open("local.duckdb", **settings), tracekit.open(
        "far.duckdb", scheduler=dask.address, **settings
    )


def held_by_the_store(store):
    with duckdb.connect(store.path, read_only=True) as connection:
        return [connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in TABLES]


def shard_text(store):
    return str([pl.read_parquet(file).rows() for file in Path(f"{store.path}.shards").rglob("*.parquet")])


def test_results_are_identical_and_only_runs_and_findings_come_back(dask):
    local, far = both(dask)
    assert far.ingest(logs()) == local.ingest("logs")
    assert contents(far) == contents(local)
    assert held_by_the_store(far) == [0, 62, 0, 0]
    places = far.sql("SELECT DISTINCT conversation_id, batch FROM runs WHERE conversation_id NOT NULL")
    assert (places.height, places["batch"].n_unique() > 2) == (20, True)
    assert far.diagnose().findings.filter(check="phantom-action").height > 10

    alone = tracekit.open("far.duckdb")  # Reading needs no cluster.
    run_id = local.runs()["run_id"][0]
    assert alone.show(run_id).to_dict() == local.show(run_id).to_dict()
    assert alone.report().to_dict() == local.report().to_dict()
    assert alone.compare("a", "b").to_dict() == local.compare("a", "b").to_dict()
    assert alone.export("far.jsonl") == local.export("local.jsonl")


def test_a_worker_reads_system_prompts_from_the_shards(dask):
    call = uses("get_order", {"order_id": "A-1001"}, "Error: not found")
    prompts = {"told": "The order is A-1001.", "guessed": "Be brief."}
    runs = [
        chat({"role": "system", "content": text}, user("Hi"), call, agent=agent)
        for agent, text in prompts.items()
    ]
    _, far = both(dask)
    far.ingest(write_lines(runs))
    assert far.diagnose(checks=["invented-argument"]).findings["agent"].to_list() == ["guessed"]
    assert held_by_the_store(far)[0] == 0


def test_the_checks_run_on_the_workers(dask):
    Path("whose.py").write_text(
        "import os, tracekit\n"
        "@tracekit.check('whose-process')\n"
        "def whose(data):\n"
        "    return [tracekit.Finding(message=str(os.getpid()), run_id=run) for run in data.runs['run_id']]"
    )
    log(9)
    Path("tracekit.toml").write_text('plugins = ["whose.py"]')
    assert cli("ingest", "log.jsonl", "--scheduler", dask.address).returncode == 0
    done = cli("diagnose", "--scheduler", dask.address, "--check", "whose-process", "--json")
    assert done.returncode == 0, done.stderr
    processes = [int(finding["message"]) for finding in json.loads(done.stdout)["findings"]]
    assert (len(processes), done.stderr) == (9, "")
    assert set(processes) <= {worker.pid for worker in dask.workers}
    Path("whose.py").write_text(Path("whose.py").read_text().replace("-process'", "-process', version=2"))
    assert (
        "restart the workers"
        in cli("diagnose", "--scheduler", dask.address, "--check", "whose-process").stderr
    )


@pytest.mark.parametrize("group_by", ["trace", "agent", "gen_ai.conversation.id"])
def test_files_that_come_one_by_one_join_their_traces(dask, group_by):
    local, far = both(dask, group_by=group_by)
    for file in sorted(Path(logs()).iterdir()):
        assert far.ingest(file) == local.ingest(file)
        far.diagnose()
    assert contents(far) == contents(local)
    shutil.copy("logs/a.jsonl", "copy.jsonl")
    assert far.ingest("copy.jsonl", set={"team": "x"}) == local.ingest("copy.jsonl", set={"team": "x"})
    assert contents(far) == contents(local)


def test_local_and_cluster_writes_can_take_turns(dask):
    local, far = both(dask)
    near = tracekit.open("far.duckdb")
    few = logs() + "/d.jsonl"
    Path("logs/e.jsonl").write_text("\n".join(Path("logs/b.jsonl").read_text().splitlines()[:20]))
    for store, file in ((far, "logs/a.jsonl"), (near, "logs/e.jsonl"), (near, few), (far, "logs/c.jsonl.gz")):
        assert store.ingest(file) == local.ingest(file)
    for store in (near, local):
        store.label(local.runs()["run_id"][7], success=False)
    assert contents(far) == contents(local)
    assert 0 < held_by_the_store(far)[0] < far.sql("FROM spans").height


def test_a_write_in_the_middle_of_a_job_is_kept(dask):
    local, _ = both(dask)
    logs()

    def meanwhile(task, done, total):
        if (task, done) == ("Deriving runs", 1):
            tracekit.open("far.duckdb").ingest("logs/b.jsonl")

    far = tracekit.Store(config_loading.load(db="far.duckdb", scheduler=dask.address), meanwhile)
    far.ingest("logs/a.jsonl", "logs/c.jsonl.gz")
    local.ingest("logs/a.jsonl", "logs/b.jsonl", "logs/c.jsonl.gz")
    assert contents(far) == contents(local)


def test_new_prices_derive_the_shards_again_on_the_cluster(dask):
    logs()
    for store in both(dask):
        store.ingest("logs")
    local, far = both(dask, prices={"gpt-4o": {"input": 100, "output": 100}})
    assert contents(far) == contents(local)
    assert held_by_the_store(far) == [0, 62, 0, 0]
    assert len(list(Path("far.duckdb.shards").iterdir())) == 1  # The first job's shards are gone.


@pytest.mark.parametrize("task", ["Reading", "Deriving runs", "Checking runs"])
def test_a_worker_is_killed_midway(dask, task):
    killed_at = []

    def kill(name, done, total):
        if name == task and not killed_at:
            killed_at.append(done / total)
            dask.workers[0].kill()
            dask.workers[0].wait()

    local, far = (
        both(dask)[0],
        tracekit.Store(config_loading.load(db="far.duckdb", scheduler=dask.address), kill),
    )
    try:
        assert far.ingest(logs()) == local.ingest("logs")
        assert contents(far) == contents(local)
        assert killed_at[0] < 0.6
    finally:
        dask.fill()


def test_an_interrupted_job_is_finished_and_swept_by_the_next(dask):
    def interrupt(task, done, total):
        if (task, done) == ("Deriving runs", 2):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tracekit.Store(config_loading.load(db="far.duckdb", scheduler=dask.address), interrupt).ingest(logs())
    local, far = both(dask)
    for store in (local, far):
        store.ingest("logs")
    assert contents(far) == contents(local)
    on_disk = {path.as_posix() for path in Path().glob("far.duckdb.shards/*/*")}
    assert on_disk == set(far.sql("FROM shards")["folder"])


@pytest.mark.parametrize("content_only", [False, True])
def test_prune_leaves_nothing_in_the_shards(dask, content_only):
    local, far = both(dask)
    for file in sorted(Path(logs()).iterdir()):  # So that shards hold hidden rows too
        far.ingest(file), local.ingest(file)
    assert "secret3@" in shard_text(far)
    for job in Path("far.duckdb.shards").iterdir():
        (job / ".DS_Store").touch()
    for store in (local, far):
        assert store.prune(where={"conversation_id": "talk 1"}, content_only=content_only).runs == 3
    assert ("secret3@" in shard_text(far), "secret6@" in shard_text(far)) == (False, True)
    shutil.copytree("logs", "again")
    assert far.ingest("again") == local.ingest("again")
    assert "secret3@" not in shard_text(far)
    assert far.runs().equals(local.runs())
    assert far.sql("FROM steps").height == local.sql("FROM steps").height


def test_content_is_redacted_before_it_reaches_a_shard(dask):
    Path("far.duckdb.inbox").mkdir()
    local, far = both(dask, content="redact")
    local.ingest(logs())
    shutil.copy("local.duckdb.inbox/key", "far.duckdb.inbox")
    far.ingest("logs")
    assert contents(far) == contents(local)
    assert "secret3@" not in shard_text(far)


def test_a_store_moves_with_its_shards_and_says_when_they_are_missing(dask):
    Path("here").mkdir()
    tracekit.open("here/far.duckdb", scheduler=dask.address).ingest(log(3))
    Path("agent=x").mkdir()
    there = Path("here").rename("agent=x/batch=[7]")
    store = tracekit.open(there / "far.duckdb")
    assert sorted(store.sql("FROM invocations")["agent"]) == ["helper"] * 3 + ["support"] * 3
    shutil.rmtree(there / "far.duckdb.shards")
    with pytest.raises(tracekit.TracekitError, match=r"(?s)a shard cannot be read.*mount the shared storage"):
        store.runs()


def test_files_are_diagnosed_without_leaving_shards(dask):
    found = tracekit.diagnose(logs(), scheduler=dask.address, shards="shared")
    assert (found.to_dict(), list(Path("shared").iterdir())) == (tracekit.diagnose("logs").to_dict(), [])


def test_what_a_cluster_cannot_do_is_said(dask, monkeypatch):
    assert (
        "Dask workers cannot read stdin" in cli("ingest", "-", "--scheduler", dask.address, stdin="").stderr
    )
    assert "cannot follow" in cli("ingest", "-f", log(1), "--scheduler", dask.address).stderr
    monkeypatch.setattr(cluster, "WAIT_SECONDS", 1)
    with socket.socket() as silent, pytest.raises(tracekit.TracekitError, match="no Dask scheduler answers"):
        silent.bind(("127.0.0.1", 0))
        tracekit.open(scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}").ingest(log(1))
    monkeypatch.setattr(cluster, "version", lambda _: "0.0.0")
    with pytest.raises(tracekit.TracekitError, match=r"has tracekit .*, not 0\.0\.0"):
        tracekit.open(scheduler=dask.address).ingest(log(1))
