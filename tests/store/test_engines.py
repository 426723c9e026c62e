"""DuckDB instances are reused between operations, and nothing of one operation may reach the next."""

import contextlib
import os
import subprocess
import sys

import duckdb
import pytest
from builders import chat, says, store_of, user

from tracekit import TracekitError

STATE = """
    SELECT name || '=' || coalesce(value, '') FROM duckdb_settings()
    UNION ALL SELECT database_name FROM duckdb_databases()
    UNION ALL SELECT table_name FROM duckdb_tables() WHERE database_name != 'store'
    ORDER BY ALL
"""


@pytest.fixture
def store():
    return store_of(chat(user("Hi"), says("Hello.")))


def state(store):
    with store._database.reading() as connection:
        return connection.execute(STATE).fetchall()


def test_an_instance_is_reused_for_another_store_and_holds_no_lock_meanwhile(store):
    other = store_of(chat(user("Hi"), says("Hello.")), chat(user("Bye"), says("Bye.")))
    with store._database.reading() as connection:
        connection.execute("CREATE TABLE memory.mark (n INT)")
    code = "import duckdb, sys; duckdb.connect(sys.argv[1]).close()"
    subprocess.run([sys.executable, "-c", code, store.path], check=True)
    with other._database.reading() as connection:
        connection.execute("DROP TABLE memory.mark")
        found = connection.execute("SELECT count(*), current_setting('temp_directory') FROM runs").fetchone()
    assert found == (2, str(other._database.inbox.folder / "spill"))


@pytest.mark.parametrize(
    "sql",
    [
        "SET GLOBAL default_order = 'DESC'",
        "CREATE TABLE memory.mine AS FROM runs",
        "ATTACH ':memory:' AS mine",
        "SET GLOBAL default_order = 'DESC'; SELECT nonsense",
    ],
)
def test_a_users_sql_leaves_nothing_behind(store, sql):
    before = state(store)
    with contextlib.suppress(TracekitError):
        store.sql(sql)
    assert state(store) == before


def test_restricted_sql_restricts_nothing_else(store):
    before = state(store)
    store.session().restricted_sql("FROM runs")
    assert state(store) == before


def test_temporary_tables_and_the_settings_of_a_write_end_with_it(store):
    before = state(store)
    with store._database.writing() as connection:
        connection.execute("CREATE TEMP TABLE mine AS FROM runs; SET max_vacuum_tasks = 16")
    assert state(store) == before


def test_what_was_spilled_to_disk_is_removed(store):
    spill = store._database.inbox.folder / "spill"
    with store._database.reading() as connection:
        connection.execute("SET memory_limit = '16MB'; SET threads = 1")
        connection.execute("CREATE TEMP TABLE large AS SELECT random() FROM range(4_000_000)")
        assert any(spill.iterdir())
    assert not spill.exists()


def test_a_failed_operation_releases_the_store(store):
    with pytest.raises(duckdb.BinderException), store._database.writing() as connection:
        connection.execute("DELETE FROM runs; SELECT nonsense")
    with duckdb.connect(store.path) as connection:
        assert connection.execute("SELECT count(*) FROM runs").fetchone() == (1,)


FORKS = """
import os, pathlib, sys
from tracekit.store.connection import connect

def count():
    with connect(pathlib.Path(sys.argv[1]), write=False, wait=60) as connection:
        print(connection.execute("SELECT count(*) FROM runs").fetchone()[0], flush=True)

count()
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
count()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_reads_the_store_and_exits(store):
    done = subprocess.run([sys.executable, "-c", FORKS, store.path], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, [b"1"] * 3, b"")
