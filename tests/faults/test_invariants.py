"""The harness notices each kind of damage."""

import shutil

import duckdb
import pytest

import tracekit
from benchmarks.faults import invariants, workload
from benchmarks.faults.invariants import STORE, Violation

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder, log = tmp_path_factory.mktemp("sound"), tmp_path_factory.mktemp("log") / "log.jsonl"
    log.write_bytes(workload.log(range(3)))
    tracekit.open(folder / STORE).ingest(log, set={"variant": "a"})
    return folder


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("DELETE FROM spans WHERE parent_id IS NULL", "spans: 3 rows are lost"),
        ("INSERT INTO labels FROM labels LIMIT 1", "labels: 1 rows are doubled"),
        ("UPDATE runs SET turns = turns + 1", "runs: 3 rows are changed"),
        ("INSERT INTO stale_traces VALUES ('ab')", "stale_traces: 1 rows are not in the reference"),
        ("DROP TABLE steps", "does not open"),
    ],
)
def test_a_damaged_store_is_a_violation(sound, tmp_path, damage, words):
    shutil.copy(sound / STORE, tmp_path)
    with duckdb.connect(STORE) as connection:
        connection.execute(damage)
    with pytest.raises(Violation, match=words):
        invariants.same(invariants.snapshot(tmp_path), invariants.snapshot(sound))


def test_a_forgotten_copy_is_litter(sound, tmp_path):
    shutil.copy(sound / STORE, tmp_path)
    invariants.no_litter(tmp_path)
    shutil.copy(sound / STORE, tmp_path / ".copy")
    with pytest.raises(Violation, match="copy"):
        invariants.no_litter(tmp_path)
