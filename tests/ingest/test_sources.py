"""Compressed, remote, growing and rotated files."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest
from builders import Trace, chat, otlp, says, user

import tracekit
from tracekit.core.zstd import zstd


def line():
    trace = Trace()
    trace.turn(trace.agent(), "Hello")
    return json.dumps(otlp(trace.spans)).encode() + b"\n"


def append(path, data):
    with Path(path).open("ab") as file:
        file.write(data)


@pytest.fixture
def store():
    return tracekit.open("runs.duckdb")


def test_zstd_in_several_frames_and_cut_off(store):
    frames = [zstd.compress(line()) for _ in range(3)]
    Path("whole.zst").write_bytes(frames[0] + frames[1])
    Path("cut.zst").write_bytes(frames[0] + frames[2][:-9])
    assert store.ingest("whole.zst").total_runs == 2
    cut = store.ingest("cut.zst")
    assert "cut off" in cut.problems[0].message
    assert cut.duplicate_spans == 2


def test_a_remote_folder_and_pattern_and_their_unchanged_files(store, tmp_path):
    system, folder = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    system.pipe(
        {f"{folder}/a.jsonl": line(), f"{folder}/deep/b.jsonl": line(), f"{folder}/notes.txt": b"Hello."}
    )
    first = store.ingest(folder)
    assert (first.total_runs, len(first.unrecognised_files)) == (2, 1)
    assert store.ingest(f"{folder}/**/*.jsonl").unchanged_files == 2
    with pytest.raises(tracekit.TracekitError, match="no such file"):
        store.ingest(f"{folder}/absent.jsonl")


def test_an_unknown_scheme_is_explained_without_its_password(store):
    with pytest.raises(tracekit.TracekitError) as refusal:
        store.ingest("nowhere://me:hunter2@bucket/x")
    assert "nowhere" in str(refusal.value) and "hunter2" not in str(refusal.value)


def test_a_grown_file_is_read_from_where_it_ended(store):
    append("log.jsonl", line() + line())
    store.ingest("log.jsonl")
    append("log.jsonl", line() + b"{broken\n")
    grown = store.ingest("log.jsonl")
    assert (grown.new_spans, grown.duplicate_spans, [p.line for p in grown.problems]) == (2, 0, [4])


def test_a_file_rewritten_to_a_greater_length_is_read_whole(store):
    append("log.jsonl", line())
    store.ingest("log.jsonl")
    Path("log.jsonl").write_bytes(line() + line())
    assert store.ingest("log.jsonl").new_runs == 2


def look(looks, times=2):
    found = [next(looks) for _ in range(times)]
    assert [problem for each in found for problem in each.problems] == []
    return sum(each.new_runs for each in found)


def talk():
    return json.dumps(chat(user(Trace().id), says("Hi"))).encode() + b"\n"


@pytest.mark.slow
@pytest.mark.parametrize("record", [line, talk])
def test_follow_waits_for_half_a_line_and_finishes_a_rotated_file(store, record):
    looks = store.follow("log.jsonl", seconds=0)
    assert look(looks) == 0  # It does not exist yet.
    second = record()
    append("log.jsonl", record() + second[:40])
    assert look(looks) == 1
    append("log.jsonl", second[40:])
    assert look(looks) == 1
    append("log.jsonl", record())
    Path("log.jsonl").rename("log.jsonl.1")
    append("log.jsonl", record())
    assert look(looks, 3) == 2
    Path("log.jsonl").write_bytes(b"")  # Truncated in place
    assert look(looks) == 0
    append("log.jsonl", record().rstrip())
    assert look(looks) == 1
    assert store.runs().height == 5


@pytest.mark.slow
def test_follow_waits_for_an_indented_document(store):
    text = json.dumps(json.loads(line()), indent=1).encode()
    Path("logs").mkdir()
    looks = store.follow("logs", seconds=0)
    append("logs/trace.json", text[:100])
    assert look(looks) == 0
    append("logs/trace.json", text[100:])
    assert look(looks) == 1


def test_the_command_follows_until_it_is_told_to_stop():
    append("log.jsonl", line())
    command = [sys.executable, "-m", "tracekit", "ingest", "--follow", "log.jsonl", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert json.loads(process.stdout.readline())["total_runs"] == 1
            append("log.jsonl", line())
            assert json.loads(process.stdout.readline())["total_runs"] == 2
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
