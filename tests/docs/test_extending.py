"""The example check, dialect and format do their jobs."""

import json
import tomllib
from pathlib import Path

from builders import Trace, cli, otlp, store_of, write_lines
from docs.pages import blocks, first

import tracekit
from tracekit.checks import registry


def test_the_example_check_runs_on_the_example_conversation(monkeypatch):
    monkeypatch.setattr(registry, "_checks", registry.all_checks())
    exec(first("python", "checks.md"), {"__name__": "my_checks"})
    store = store_of(json.loads(first("json", "ingest.md")), checks={"many-calls": {"limit": -1}})
    assert store.diagnose().findings.select("check", "agent").rows() == [("many-calls", "support")]


def test_the_example_dialect_and_format_work_as_an_installed_package(monkeypatch):
    [project] = [block.code for block in blocks("toml", "runs.md") if block.code.startswith("[project")]
    info = Path("site/acme-1.dist-info")
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, points in tomllib.loads(project)["project"]["entry-points"].items():
            print(f"[{group}]", *map(" = ".join, points.items()), sep="\n", file=file)
    Path("site/acme_tracekit.py").write_text("\n".join(block.code for block in blocks("python", "runs.md")))
    monkeypatch.setenv("PYTHONPATH", "site")

    trace = Trace()
    trace.span("work", {"acme.tool": "lookup"}, trace.agent("acme"))
    ticket = {"id": "t-1", "question": "Where is it?", "answer": "On its way."}
    done = cli("ingest", write_lines([otlp(trace.spans)]), write_lines([ticket], "tickets.jsonl"))
    assert done.returncode == 0, done.stderr
    runs = tracekit.open().runs().sort("turns", nulls_last=False)
    assert runs.select("turns", "tool_sequence").rows() == [(None, ["lookup"]), (1, [])]
