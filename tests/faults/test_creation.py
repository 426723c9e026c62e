"""What a killed or crowded creation leaves does not stand in the way."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from builders import chat, says, user, write_lines

import tracekit
from tracekit.store import migrations


def test_a_half_made_draft_is_cleared_away():
    for name in (".runs.duckdb.draft", ".runs.duckdb.draft.wal"):
        Path(name).write_bytes(b"half" * 5000)
    assert tracekit.open("runs.duckdb").ingest(write_lines([chat(user("Hello"), says("Hi"))])).total_runs == 1
    assert list(Path().glob(".runs*")) == []


def test_of_several_creators_none_replaces_the_first_ones_store():
    path = Path("runs.duckdb").resolve()

    def create(_):
        migrations.create(path)
        return path.stat().st_ino

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(create, range(4)))) == 1
