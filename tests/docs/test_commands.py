"""Every `tracekit ...` command in a block parses, and runs unless `only_parsed` has a reason."""

import gzip
import io
import json
import re
import shlex
from itertools import takewhile
from pathlib import Path

import pytest
from builders import chat, says, user
from cli.conftest import command_of
from docs.pages import BLOCKS, blocks, first

from tracekit.cli import app

# At the start of a line, or after a separator, a variable, a path, `--` or a workflow's `run:`.
COMMAND = re.compile(
    r"(?:^\s*(?:\$ )?|[|;&] |run: | -- |\b[A-Z_]+=\S+ |bin/)tracekit (?=([^\n]*))", re.MULTILINE
)
LOG_NAME = re.compile(r"/$|^~/|\.(jsonl?|gz)$")


def commands(block):
    if block.language not in ("sh", "yaml") and "bin/tracekit" not in block.code:
        return
    for rest in COMMAND.findall(block.code.replace("\\\n", " ")):
        words = shlex.shlex(rest, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        yield list(takewhile(lambda word: word not in ("|", "||", ";", "&", "&&", ">", ">>", "<"), words))


def only_parsed(words):
    if words[0] in ("serve", "ui", "mcp") or {"--follow", "-f"} & set(words):
        return "runs until it is stopped"
    if words[0] == "demo":
        return "slow, and run by .ci/run"
    if any("://" in word or word.startswith("/") for word in words) or "--scheduler" in words:
        return "reaches outside the test's folder"
    return None


def parse(words):
    command, context = command_of(app), None
    while hasattr(command, "commands") and not words[0].startswith("-"):
        context = command.make_context("tracekit", list(words), parent=context)
        _, command, words = command.resolve_command(context, list(words))
    command.make_context("tracekit", list(words), parent=context)


def log(name):
    answer = says("Hello") | {"model": "gpt-4o", "usage": {"prompt_tokens": 900, "completion_tokens": 20}}
    runs = [chat(user("Hi"), answer, id=f"{name}{task}", task_id=task, success=True) for task in range(3)]
    return "".join(json.dumps(run) + "\n" for run in runs).encode()


def supply(word):
    """Write the log that an argument names. The home folder becomes one in the test's own."""
    if not LOG_NAME.search(word):
        return word
    word = word.replace("~", "home")
    path = Path(word.replace("*", "x"))
    path = path if path.suffix else path / "log.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(log(word)) if path.suffix == ".gz" else log(word))
    return word


EVERY = [(block, words) for block in BLOCKS for words in commands(block)]


def runnable():
    """Each block's commands. One that several blocks give is run where it first appears."""
    found = {}
    for block, words in EVERY:
        if not only_parsed(words) and not any(words in earlier for earlier in found.values()):
            found.setdefault(block, []).append(words)
    return [pytest.param(lines, id=block.name) for block, lines in found.items()]


@pytest.mark.parametrize("words", [pytest.param(words, id=f"{b.page}: {words[0]}") for b, words in EVERY])
def test_a_command_parses(words):
    parse(words)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("diagnoze", "No such command"),
        ("whatif caps --turn-limit 3", "No such option"),
        ("diagnose --fail-on fatal", "is not one of"),
    ],
)
def test_a_wrong_command_does_not_parse(line, complaint):
    with pytest.raises(Exception, match=complaint):
        parse(line.split())


def test_no_command_is_overlooked():
    for block in blocks("sh"):
        written = re.findall(r"^[^#\n]*?(?<![\w-])tracekit ", block.code, re.MULTILINE)
        assert len(list(commands(block))) >= len(written), block.name


@pytest.mark.slow
@pytest.mark.parametrize("lines", runnable())
def test_the_commands_of_a_block_run_in_order(lines, store, server, tk, monkeypatch):
    Path("runs.csv").write_text(first("csv", "sources-tables.md"))
    Path("tracekit-demo.duckdb").write_bytes(Path(store.path).read_bytes())
    Path("log.csv").write_text("ref,loops,date\nr7,3,14/03/2026\n")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(log("piped"))))
    ids = dict.fromkeys(["RUN", "4f2a91c0"], "v1-0")
    if any("--dismiss" in words for words in lines):
        ids["9c1e07b2d4aa"] = store.diagnose(checks="phantom-action").findings["finding_id"][0]
    for words in lines:
        if words[0] in ("ingest", "diagnose", "why", "compare"):
            words = [supply(word) for word in words]
        if words[0] == "judge":
            words = [*words, "--yes"]  # Nobody is there to accept the estimate.
        done = tk(*(ids.get(word, word) for word in words))
        assert done.out or done.err, words
