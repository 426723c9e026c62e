"""Restricted SQL reads the store and its shards, and nothing else."""

import contextlib
from pathlib import Path

import pytest
from builders import chat, says, store_of, user

import tracekit
from tracekit.core.config import Settings
from tracekit.store import queries, restricted, shards
from tracekit.store.connection import frame
from tracekit.store.database import Database


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Three runs whose steps are in a shard, beside a file that is not the store's."""
    with contextlib.chdir(tmp_path_factory.mktemp("restricted")):
        made = store_of(*(chat(user(f"Question {n}"), says("Answer.")) for n in range(3)))
    folder = made.path.parent
    (folder / "private.csv").write_text("word\nhidden\n")
    with Database(Settings(db=str(made.path))).writing() as connection:
        batch = frame(connection, "SELECT DISTINCT batch FROM runs").item()
        shard = folder / f"batch={batch}"
        shards.write(
            shard,
            {name: frame(connection, f"SELECT * EXCLUDE (batch) FROM {name}") for name in shards.COLUMNS},
        )
        shards.note(connection, made.path, batch, shard)
        connection.execute("DELETE FROM store.steps")
    return made


def files(store):
    return {
        path: path.read_bytes()
        for root in (store.path.parent, Path())
        for path in root.rglob("*")
        if path.is_file()
    }


@pytest.mark.parametrize(
    "query",
    [
        "FROM read_text('{folder}/private.csv')",
        "FROM '{folder}/private.csv'",
        "FROM glob('{folder}/*')",
        "DESCRIBE '{folder}/private.csv'",
        "SELECT (SELECT content FROM READ_BLOB('{store}'))",
        "FROM query('FROM read_text(''{folder}/private.csv'')')",
        "COPY runs TO '{folder}/out.csv'",
        "COPY (SELECT 1) TO '{shard}' (USE_TMP_FILE false)",
        "WITH x AS (COPY (SELECT 1) TO '{shard}' (USE_TMP_FILE false)) FROM x",
        "SELECT 1; COPY (SELECT 1) TO '{shard}' (USE_TMP_FILE false)",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{shard}' (USE_TMP_FILE false)",
        "FROM enable_logging(storage = 'file', storage_path = '{shard}')",
        "EXPORT DATABASE '{folder}/out'",
        "ATTACH '{folder}/other.duckdb'",
        "LOAD json",
        "INSTALL '{folder}/private.csv'",
        "SET enable_external_access = true",
        "SET max_execution_time = 0; SELECT 1",
        "DELETE FROM runs",
        "SELECT sleep_ms(1)",
        "SELECT pg_sleep(0)",
        "",
    ],
)
def test_anything_but_reading_the_store_is_refused(store, query):
    folder, before = store.path.parent, files(store)
    shard = next(folder.glob("batch=*/steps.parquet"))
    with pytest.raises(tracekit.TracekitError, match="restricted SQL"):
        store.session().restricted_sql(query.format(folder=folder, store=store.path, shard=shard))
    assert files(store) == before


@pytest.mark.parametrize("query", ["FROM read_text('{}/private.csv')", "COPY runs TO '{}/out.csv'"])
def test_duckdb_itself_denies_other_files(store, monkeypatch, query):
    monkeypatch.setattr(restricted, "_check", lambda *_: None)
    with pytest.raises(tracekit.TracekitError, match="restricted SQL"):
        store.session().restricted_sql(query.format(store.path.parent))


def test_python_variables_are_out_of_reach(store):
    with pytest.raises(tracekit.TracekitError, match="parameters does not exist"):
        store.session().restricted_sql("FROM parameters")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT text FROM steps ORDER BY ALL",
        "SELECT 'é;' AS a, 1 AS a, sum(turns) FROM runs",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) FROM r",
        "SELECT count(*) FROM runs, unnest(trace_ids)",
        "DESCRIBE steps",
        "SHOW TABLES",
    ],
)
def test_ordinary_queries_work_and_read_shards(store, query):
    result = store.session().restricted_sql(f"{query}; -- done")
    assert result.rows.height
    assert (result.rows.rows(), result.truncated) == (store.sql(query).rows(), False)


def test_saved_queries_work(store):
    for name in queries.saved():
        assert store.session().restricted_sql(saved=name).rows.shape == store.sql(saved=name).shape


@pytest.mark.parametrize(("total", "truncated"), [(4, False), (5, False), (6, True), (10**12, True)])
def test_the_row_limit_says_when_it_cut(store, total, truncated):
    result = store.session().restricted_sql("FROM range(?)", [total], max_rows=5)
    assert (result.rows["range"].to_list(), result.truncated) == (list(range(min(total, 5))), truncated)


@pytest.mark.parametrize(
    "query",
    [
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT count(*) FROM r",
        "FROM range(1000000000000000) WHERE range < 3000 OR hash(range) = 1",
    ],
)
def test_an_endless_query_is_stopped_and_releases_the_store(store, query):
    with pytest.raises(tracekit.TracekitError, match=r"time limit of 0\.2 s"):
        store.session().restricted_sql(query, timeout=0.2, max_rows=5000)
    assert store.sync() == 0


@pytest.mark.parametrize(
    ("query", "limits", "message"),
    [
        ("SELEC 1", {}, "not valid SQL"),
        ("FROM run", {}, "its tables are runs"),
        ("SELECT 1", {"timeout": 0}, "above 0"),
        ("SELECT 1", {"max_rows": 0}, "above 0"),
    ],
)
def test_mistakes_are_explained(store, query, limits, message):
    with pytest.raises(tracekit.TracekitError, match=message):
        store.session().restricted_sql(query, **limits)
