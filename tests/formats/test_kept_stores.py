"""What users stored with a released tracekit opens, whole, in this one."""

import json
import shutil
from pathlib import Path

import pytest
from formats.contents import contents

import tracekit
from tracekit import derive

HERE = Path(__file__).resolve().parent
of_format_1 = pytest.mark.parametrize("expected", ["format-1"], indirect=True)


@pytest.fixture(params=sorted(file.stem for file in HERE.glob("format-*.zip")))
def expected(request):
    shutil.unpack_archive(HERE / f"{request.param}.zip")
    return json.loads((HERE / f"{request.param}.json").read_bytes())


def test_it_opens_whole(expected):
    store = tracekit.open("kept.duckdb")
    assert contents(store, expected) == expected
    assert set(store.runs()["source_id"]) == {"plain", "dismissed", "emptied", "sharded", "talk", None}
    assert store.diagnose().dismissed == 1


@of_format_1
def test_a_read_session_asks_for_a_sync_and_then_works(expected):
    store = tracekit.open("kept.duckdb")
    with pytest.raises(tracekit.TracekitError, match="older format"):
        store.session().count()
    store.sync()
    assert store.session().sql("SELECT count(empty) FROM steps").item() > 0


@of_format_1
def test_shards_without_a_newer_column_are_read(expected, monkeypatch):
    monkeypatch.setattr(derive, "VERSION", 0)  # So that the shard's own steps stay current
    steps = tracekit.open("kept.duckdb").sql(
        "FROM steps JOIN runs USING (run_id) WHERE source_id = 'sharded'"
    )
    assert steps["empty"].null_count() == steps.height > 0


@pytest.mark.slow
def test_deriving_it_anew_loses_nothing(expected, monkeypatch):
    monkeypatch.setattr(derive, "VERSION", derive.VERSION + 1)
    assert contents(tracekit.open("kept.duckdb"), expected) == expected


@pytest.mark.slow
def test_its_logs_add_nothing_twice_and_what_was_pruned_stays_away(expected):
    store = tracekit.open("kept.duckdb")
    summaries = [
        store.ingest("traces.jsonl", "sharded.jsonl"),
        tracekit.open("kept.duckdb", content="redact").ingest("talks.jsonl", set={"variant": "b"}),
    ]
    assert [(each.files, each.new_spans, each.updated_spans) for each in summaries] == [(2, 0, 0), (1, 0, 0)]
    assert contents(store, expected) == expected
