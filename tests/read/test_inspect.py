import io
import json
import struct
import zipfile
import zlib

import pytest
from derive.support import derived, from_spans, read, run_of, steps
from transcripts import EVAL, family, model_event, sample

from tracekit.core.zstd import zstd


def zstd_archive(members):
    """Written by hand, so that each member has two frames, as in large Inspect logs."""
    body = directory = b""
    for name, value in members.items():
        raw = json.dumps(value).encode()
        packed = zstd.compress(raw[:9]) + zstd.compress(raw[9:])
        fields = struct.pack(
            "<5H3I2H", 20, 0, 93, 0, 33, zlib.crc32(raw), len(packed), len(raw), len(name), 0
        )
        directory += b"PK\1\2\x14\0" + fields + struct.pack("<10xI", len(body)) + name.encode()
        body += b"PK\3\4" + fields + name.encode() + packed
    return (
        body
        + directory
        + b"PK\5\6"
        + struct.pack("<4x2H2I2x", len(members), len(members), len(directory), len(body))
    )


def deflate_archive(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in members.items():
            archive.writestr(name, json.dumps(value))
    return file.getvalue()


MEMBERS = {
    "_journal/start.json": EVAL,
    "samples/7_epoch_1.json": sample(),
    "samples/7_epoch_2.json": sample(2),
}


def test_agents_in_tools_count_and_scorers_do_not():
    result = derived(EVAL | {"samples": [sample()]})
    assert [(run.turns, run.input_tokens, run.task_id, run.success) for run in result.runs] == [
        (3, 30, "sums/7", True)
    ]
    assert family(result) == [("sums", 0, None), ("helper", 1, "c1")]
    assert steps(result, "user", "text") == ["2 + 2?", "2 + 2?"]
    assert steps(result, "tool", "status", "result") == [("failed", "Busy.")]


def test_older_logs_mark_the_scorer_with_steps():
    events = [model_event(None), {"event": "step", "type": "scorer", "action": "begin"}, model_event(None)]
    assert run_of(EVAL | {"samples": [sample(events=events)]}).turns == 1


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"limit": {"type": "message"}, "scores": {"a": {"value": "P"}}}, ("max_turns", 0.5, False)),
        ({"limit": {"type": "token"}, "scores": {"a": {"value": {"x": 7}}}}, ("budget", 7, None)),
        ({"error": {"message": "ValueError()"}, "scores": None}, ("error", None, None)),
    ],
)
def test_limits_and_scores(fields, outcome):
    run = run_of(EVAL | {"samples": [sample(**fields)]})
    assert (run.exit_reason, run.score, run.success) == outcome


@pytest.mark.parametrize("archive", [zstd_archive, deflate_archive])
def test_an_archive_gives_the_same_runs_as_json(archive):
    runs = derived(archive(MEMBERS)).runs
    assert len(runs) == 2
    assert runs == derived(EVAL | {"samples": [sample(), sample(2)]}).runs


def test_a_damaged_member_costs_only_itself():
    data = bytearray(zstd_archive(MEMBERS))
    data[data.index(b"epoch_1.json") + 60] ^= 0xFF
    spans, (problem,) = read(bytes(data))
    assert problem.startswith("log: sample 1: the ZIP archive is cut off, damaged")
    assert len(from_spans(spans).runs) == 1
