import pytest
from builders import Trace, chat, otlp, says, store_of, user, uses, write_lines

import tracekit
from tracekit.store import labels

NOTE = "ask ann@example.com about it"
VERDICT = '{"model":"%s","present":true,"turn":2,"quote":"All done"}'
ROWS = "SELECT * FROM labels ORDER BY ALL"


@pytest.fixture
def store():
    store = store_of(chat(user("Hi"), uses("find", {"q": 1}, "none"), says("All done.")))
    run = store.runs().row(0, named=True)
    store.label(run["run_id"], modes={"1.3": [2], "2.1": False})
    with store._database.writing() as connection:
        for row in (
            (labels.NOTE, labels.NOTE, NOTE),
            (labels.DISMISSAL, "9c1e07b2d4aa", "on purpose"),
            (labels.VERDICT, "2.3", VERDICT % "one"),
            (labels.VERDICT, "2.3", VERDICT % "two"),
        ):
            connection.execute("INSERT INTO labels VALUES (?, NULL, ?, ?, ?, now())", [run["trace_id"], *row])
    return store


@pytest.mark.parametrize("name", ["spans.jsonl", "spans.pb"])
def test_every_kind_of_label_comes_back_once(store, name):
    store.export(name)
    store.export("again.jsonl.gz")
    copy = tracekit.open("copy.duckdb")
    assert copy.ingest([name, "again.jsonl.gz"]).problems == []
    assert copy.sql(ROWS).equals(store.sql(ROWS))
    assert copy.runs().drop("source").equals(store.runs().drop("source"))
    assert store.ingest(name).problems == []
    assert copy.sql(ROWS).equals(store.sql(ROWS))
    assert copy.sql("FROM spans WHERE contains(attributes, 'labels')").is_empty()


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["redact", "drop"])
@pytest.mark.parametrize("side", ["exporting", "ingesting"])
def test_free_text_follows_the_content_mode(store, mode, side):
    tracekit.open(store.path, content=mode if side == "exporting" else "keep").export("spans.jsonl")
    copy = tracekit.open("copy.duckdb", content=mode if side == "ingesting" else "keep")
    copy.ingest("spans.jsonl")
    failures = "FROM labels WHERE kind = 'failure' ORDER BY ALL"
    assert copy.sql(failures).equals(store.sql(failures))
    values = copy.sql(ROWS)["value"]
    assert len(values) == (6 if mode == "redact" else 5)
    assert "ann@" not in " ".join(values)
    for text in ("about it", "All done", "on purpose"):
        assert (text in " ".join(values)) == (mode == "redact")


@pytest.mark.slow
def test_the_newer_label_stays(store):
    run_id = store.runs()["run_id"][0]
    turns = "SELECT value ->> 'turns' FROM labels WHERE key = '1.3'"
    store.export("old.jsonl")
    store.label(run_id, modes={"1.3": [1]})
    store.export("new.jsonl")
    for number, order in enumerate((("old.jsonl", "new.jsonl"), ("new.jsonl", "old.jsonl"))):
        copy = tracekit.open(f"copy{number}.duckdb")
        for name in order:
            copy.ingest(name)
        assert copy.sql(turns).rows() == [("[1]",)]


def test_runs_that_share_a_trace_keep_their_own_outcomes():
    trace = Trace()
    job = trace.span("job")
    for name in ("first", "second"):
        trace.turn(trace.agent(name, job), "Done.")
    store, copy = (tracekit.open(name, group_by="agent") for name in ("runs.duckdb", "copy.duckdb"))
    store.ingest(write_lines([otlp(trace.spans)]))
    store.label(store.runs(agent="second")["run_id"][0], success=False)
    store.export("spans.jsonl")
    copy.ingest("spans.jsonl")
    assert copy.sql("SELECT agent, success FROM runs ORDER BY 1").rows() == [
        ("first", None),
        ("second", False),
    ]


@pytest.mark.parametrize("rows", ["oops", '[[null,"verdict","2.3","oops","2026-01-01T00:00:00Z"]]'])
def test_malformed_labels_draw_a_warning_and_the_run_is_stored(rows, caplog):
    trace = Trace()
    trace.turn(trace.agent(attributes={"tracekit.labels": rows}), "Done.")
    store = store_of(trace)
    assert (store.runs().height, store.sql(ROWS).height) == (1, 0)
    assert "were not restored" in caplog.text
    assert "oops" not in caplog.text
