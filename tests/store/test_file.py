"""The file itself: formats, migrations, strangers' files, and other people's locks."""

import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest
from builders import chat, says, store_of, user, write_lines

import tracekit
from tracekit.store import migrations


def hello(text="Hello"):
    return chat(user(text), says("Hi"))


@contextlib.contextmanager
def held(path, read_only):
    code = f"import duckdb, sys; c = duckdb.connect(sys.argv[1], read_only={read_only}); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", code, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline()
        yield holder


def assert_refused_and_untouched(path, words):
    before, store = path.read_bytes(), tracekit.open(path)
    for use in (store.runs, store.sync, store.diagnose, lambda: store.ingest(write_lines([hello()]))):
        with pytest.raises(tracekit.TracekitError, match=words):
            use()
    assert path.read_bytes() == before


def test_a_newer_format_is_refused():
    path = store_of(hello()).path
    with duckdb.connect(path) as connection:
        connection.execute("UPDATE meta SET value = '999' WHERE key = 'format'")
    assert_refused_and_untouched(path, "newer tracekit: its format is 999")


@pytest.mark.parametrize(
    "sql",
    ["CREATE TABLE runs (x INT)", "CREATE TABLE meta (key INT, value INT); INSERT INTO meta VALUES (1, 1)"],
)
def test_someone_elses_database_is_refused(sql):
    with duckdb.connect("theirs.duckdb") as connection:
        connection.execute(sql)
    assert_refused_and_untouched(Path("theirs.duckdb"), "not a tracekit store")


@pytest.mark.parametrize(
    "damage", [lambda _: b"notes\n" * 5000, lambda whole: whole[: len(whole) // 4]], ids=["text", "cut"]
)
def test_a_corrupt_file_is_refused(damage):
    path = store_of(hello()).path
    path.write_bytes(damage(path.read_bytes()))
    assert_refused_and_untouched(path, path.name)


def test_reading_a_mistyped_path_creates_nothing():
    store = tracekit.open("typo.duckdb")
    for use in (store.runs, store.sync, store.diagnose, store.doctor):
        with pytest.raises(tracekit.TracekitError, match="there is no store"):
            use()
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("name", ["it's a store.duckdb", "store.duckdb", "new/földer/runs.db"])
def test_any_name_will_do(name):
    assert tracekit.open(name).ingest(write_lines([hello()])).total_runs == 1


def test_a_migration_commits_with_its_number_or_not_at_all(monkeypatch):
    store, known, script = store_of(hello()), migrations.scripts(), Path("9999_next.sql")
    monkeypatch.setattr(migrations, "scripts", lambda: (*known, script))

    def state():
        with duckdb.connect(store.path, read_only=True) as plain:
            return int(migrations.get(plain, "format")), ("extra",) in plain.sql("SHOW TABLES").fetchall()

    script.write_text("CREATE TABLE extra (x INT); SELECT error('halfway');")
    with pytest.raises(tracekit.TracekitError, match="halfway"):
        store.runs()
    assert state() == (len(known), False)
    script.write_text("CREATE TABLE extra (x INT);")
    assert store.runs().height == 1
    assert state() == (len(known) + 1, True)


def test_migrations_are_numbered_without_gaps():
    numbers = [int(script.name[:4]) for script in migrations.scripts()]
    assert numbers and numbers == list(range(1, len(numbers) + 1))


def test_the_holder_of_the_lock_is_named():
    store = store_of(hello(), lock_wait_seconds=0.1)
    with (
        held(store.path, read_only=False) as holder,
        pytest.raises(tracekit.TracekitError, match=f"PID {holder.pid}"),
    ):
        store.runs()
    assert store.runs().height == 1


@pytest.mark.slow
def test_a_store_that_someone_is_reading_can_be_diagnosed(caplog):
    store = store_of(hello(), lock_wait_seconds=0.1)
    with held(store.path, read_only=True):
        assert store.diagnose().runs == 1
        waiting = store.path.with_name(f"{store.path.name}.inbox")
        waiting.mkdir(exist_ok=True)
        (waiting / "1.spans").write_text("")
        assert store.runs().height == 1
        assert "left out until that program closes it" in caplog.text
        with pytest.raises(tracekit.TracekitError, match="is held by"):
            store.ingest(write_lines([hello("More")]))


def test_our_own_process_holding_the_store_loses_nothing():
    store = store_of(hello(), lock_wait_seconds=0.1)
    with duckdb.connect(store.path), pytest.raises(tracekit.TracekitError, match="is held by"):
        store.ingest(write_lines([hello("More")]))
    assert store.runs().height == 1


@pytest.mark.slow
@pytest.mark.parametrize("touched", [False, True])
def test_processes_that_create_one_store_at_once_all_land_in_it(touched):
    if touched:
        Path("tracekit.duckdb").touch()
    code = "import sys, tracekit; s = tracekit.open(); print(flush=True); sys.stdin.read(); s.ingest(sys.argv[1])"
    commands = [[sys.executable, "-c", code, write_lines([hello(str(n))])] for n in range(3)]
    racers = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for command in commands
    ]
    for racer in racers:
        racer.stdout.readline()
        racer.stdout.close()
    for racer in racers:
        racer.stdin.close()
    assert [racer.wait(120) for racer in racers] == [0, 0, 0]
    assert tracekit.open().runs().height == 3
    assert list(Path().glob(".tracekit*")) == []


@pytest.mark.slow
def test_threads_can_share_a_store():
    store = tracekit.open()

    def use(log):
        store.ingest(log)
        return store.diagnose().runs

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, [write_lines([hello(str(n))]) for n in range(6)]))
    assert store.runs().height == 6
