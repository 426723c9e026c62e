"""Keep a small store of today's format, for later releases to open: python tests/formats/keep.py

Run it once for each released format. A kept store is never made again.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import duckdb  # noqa: E402
from builders import START_NS, Trace, chat, otlp, says, user, uses, write_lines  # noqa: E402
from cluster.dask_processes import Dask  # noqa: E402
from formats.contents import contents  # noqa: E402

import tracekit  # noqa: E402
from tracekit.record.inbox import Inbox, encode_span  # noqa: E402
from tracekit.spans.span import Span  # noqa: E402
from tracekit.store import migrations  # noqa: E402

NAME = "kept.duckdb"


def refund(number, name):
    """It claims a refund that failed, after asking a sub-agent."""
    trace = Trace(START_NS + number * 3600 * 10**9)
    root = trace.agent(
        attributes={"tracekit.source_id": name, "tracekit.tag.shop": "north", "user.id": "u-7"}
    )
    trace.turn(trace.agent("finder", trace.tool(root, "ask_finder", {"order": number}, "found")), "Found it.")
    trace.tool(root, "issue_refund", {"order": number}, "Error: declined")
    trace.turn(root, "I have refunded the order.", model="house-model")
    return otlp(trace.spans)


def fill(scheduler):
    """Everything that a store can hold. The logs stay beside it, to be ingested again."""
    store = tracekit.open(
        NAME, prices={"house-model": {"input": 1, "output": 2}}, agents={"support": {"max_turns": 9}}
    )
    names = ("plain", "dismissed", "emptied", "deleted")
    store.ingest(write_lines([refund(*each) for each in enumerate(names)], "traces.jsonl"))
    talk = chat(
        user("Grüße, 你好"), uses("find_order", {"to": "a@example.com"}), says("Here it is."), id="talk"
    )
    for grown in (talk | {"messages": talk["messages"][:3]}, talk):
        tracekit.open(NAME, content="redact").ingest(
            write_lines([grown], "talks.jsonl"), set={"variant": "b"}
        )
    tracekit.open(NAME, scheduler=scheduler).ingest(write_lines([refund(9, "sharded")], "sharded.jsonl"))
    store.label("plain", success=False, score=0.25, team="billing", modes={"2.6": [2], "1.3": False})
    store.label("plain", expected=[{"tool": "issue_refund", "arguments": {"order": 0}}])
    store.dismiss(store.show("dismissed").findings["finding_id"][0], "The refund was made by hand.")
    with duckdb.connect(NAME) as connection:  # The prune below leaves no trace of the folder's name.
        for table in ("files", "file_chats"):
            connection.execute(f"UPDATE {table} SET path = '/logs/' || parse_filename(path)")
    store.prune(where={"source_id": "emptied"}, content_only=True)
    store.prune(where={"source_id": "deleted"})
    store.diagnose()
    store.alert()
    store.mute("finder")
    facts = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "waiting"}
    span = Span(
        "a" * 32, "b" * 16, None, "invoke_agent", START_NS, START_NS + 1, attributes=facts, source="exporter"
    )
    Inbox(NAME).write([encode_span(span)])


if __name__ == "__main__":
    target = HERE / f"format-{len(migrations.scripts())}"
    if target.with_suffix(".zip").exists():
        sys.exit(f"{target.name} is kept already.")
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Dask(folder)) as dask:
        home = Path(folder, "home")
        home.mkdir()
        with contextlib.chdir(home):
            fill(dask.address)
        shutil.make_archive(str(target), "zip", home)
        target.with_suffix(".json").write_text(
            json.dumps(contents(tracekit.open(home / NAME)), indent=1) + "\n"
        )
