"""Every Python block compiles. It also runs, in a process of its own, unless it is listed here with a reason."""

import subprocess
import sys

import pytest
from docs.pages import blocks, first

EXAMPLES = {block.name: block for block in blocks("python")}

ABSENT = "needs a package that is not in the dev extra"
# A key is a block's name, or a page for all its blocks.
NOT_RUN_HERE = {
    "README.md": "run below, against the output that it shows",
    "budgets.md": "run by tests/record/test_budgets.py",
    "checks.md: Writing a check": "run by test_extending.py",
    "runs.md: Adding a dialect or a format": "run by test_extending.py",
    "runs.md: Adding a dialect or a format (2)": "run by test_extending.py",
    "testing.md": "run by tests/testing/test_example.py",
    "frameworks.md": "run by tests/recipes/run_recipes.py",
    "sources-tracing.md: Langfuse": "needs a key and the network",
    "sources-tracing.md: LangSmith": "needs a key and the network",
    "sources-tracing.md: Phoenix": ABSENT,
    "sources-tracing.md: MLflow": ABSENT,
}

CLIENT = """
from types import SimpleNamespace
from openai.types.chat import ChatCompletion

TOOLS = [{"type": "function", "function": {"name": "find_order"}}]
FUNCTIONS = {"find_order": lambda order: f"Order {order} has left."}
request = {"id": "c1", "type": "function", "function": {"name": "find_order", "arguments": '{"order": 17}'}}
replies = iter([{"tool_calls": [request]}, {"content": "It has left."}])

def create(model, **request):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **next(replies)}}
    return ChatCompletion(id="r", object="chat.completion", created=0, model=model, choices=[choice])

client = SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create)))
"""
STOP_ONCE_READY = """
import signal

def print(address):
    assert address.startswith("http://127.0.0.1:")
    signal.raise_signal(signal.SIGTERM)
"""


def recorded(columns, row, db="tracekit.duckdb"):
    """Code that checks the one run which a block recorded: those of the fixture have a source id."""
    query = f"SELECT {columns} FROM runs WHERE source_id IS NULL"
    return f"rows = tracekit.open({db!r}).sql({query!r}).rows(); assert rows == [{row!r}], rows"


# What a block takes for granted, and then what must be true after it.
AROUND = {
    "judge.md: Judge": (
        "import os; store, url = tracekit.open(), os.environ['OPENAI_BASE_URL']",
        "assert done.rates.height and done.verdicts.height and done.claims.columns",
    ),
    "recording.md: A hand-written loop": (
        CLIENT,
        recorded("turns, tool_sequence, exit_reason", (2, ["find_order"], "completed")),
    ),
    "recording.md: Turns": (
        "run = tracekit.run('support').__enter__(); stream_reply = lambda: ['It has ', 'left.']",
        "run.__exit__(None, None, None); " + recorded("input_tokens, output_tokens", (1200, 85)),
    ),
    "recording.md: Decorators": (
        "import asyncio",
        "asyncio.run(answer('Where is it?')); " + recorded("agent", ("support",)),
    ),
    "recording.md: An instrumented framework": (
        "",
        "trace.get_tracer('app').start_span('chat', attributes={'gen_ai.operation.name': 'chat'}).end()\n"
        "provider.force_flush(); " + recorded("turns", (1,), "runs.duckdb"),
    ),
    "report.md: From Python": ("", "assert 'support' in open('week.html', encoding='utf-8').read()"),
    "serve.md: From Python": (STOP_ONCE_READY, ""),
}


def run(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_every_block_compiles():
    for name, block in EXAMPLES.items():
        compile(block.code, name, "exec")


def test_the_lists_name_blocks_that_exist():
    known = {*EXAMPLES, *(block.page for block in EXAMPLES.values())}
    assert {*NOT_RUN_HERE, *AROUND} - known == set()


@pytest.mark.slow
def test_the_readme_example_prints_what_it_shows():
    assert run(first("python", "README.md")) == blocks("text", "README.md")[-1].code


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name, block in EXAMPLES.items() if not {name, block.page} & NOT_RUN_HERE.keys()]
)
def test_a_block_runs(name, store, server, monkeypatch):
    monkeypatch.setenv("TRACEKIT_DRAIN", "false")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)  # Never a collector on this machine.
    before, after = AROUND.get(name, ("", ""))
    run("\n".join(["import tracekit", before, EXAMPLES[name].code, after]))
