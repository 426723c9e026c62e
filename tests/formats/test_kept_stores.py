"""What users stored with a released tracekit opens, whole, in this one."""

import json
import shutil
from pathlib import Path

import pytest
from formats.contents import contents

import tracekit
from tracekit import derive
from tracekit.store import migrations

HERE = Path(__file__).resolve().parent


@pytest.fixture(params=range(1, len(migrations.scripts()) + 1))
def expected(request):
    shutil.unpack_archive(HERE / f"format-{request.param}.zip")
    return json.loads((HERE / f"format-{request.param}.json").read_bytes())


def test_it_opens_whole(expected):
    store = tracekit.open("kept.duckdb")
    assert contents(store) == expected
    assert set(store.runs()["source_id"]) == {"plain", "dismissed", "emptied", "sharded", "talk", None}
    assert store.diagnose().dismissed == 1


def test_deriving_it_anew_loses_nothing(expected, monkeypatch):
    monkeypatch.setattr(derive, "VERSION", derive.VERSION + 1)
    assert contents(tracekit.open("kept.duckdb")) == expected


def test_its_logs_add_nothing_twice_and_what_was_pruned_stays_away(expected):
    store = tracekit.open("kept.duckdb")
    summaries = [
        store.ingest("traces.jsonl", "sharded.jsonl"),
        tracekit.open("kept.duckdb", content="redact").ingest("talks.jsonl", set={"variant": "b"}),
    ]
    assert [(each.files, each.new_spans, each.updated_spans) for each in summaries] == [(2, 0, 0), (1, 0, 0)]
    assert contents(store) == expected
