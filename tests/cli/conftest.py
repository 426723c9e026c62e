import contextlib
import functools
import gc
import logging
import sys
from types import SimpleNamespace

import pytest
import typer
from builders import Trace, chat, says, store_of, user, uses, write_lines

from tracekit.cli import main

# Typer would build every command anew for each call, which takes longer than most of them run.
command_of = functools.cache(typer.main.get_command)


@pytest.fixture
def tk(monkeypatch, capsys):
    """Runs the real entry point in this process. Anything that would be a traceback fails the test."""
    thresholds = gc.get_threshold()
    monkeypatch.setenv("COLUMNS", "110")
    monkeypatch.setattr(typer.main, "get_command", command_of)

    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["tracekit", *map(str, arguments)])
        monkeypatch.setattr(logging.getLogger("tracekit"), "handlers", [])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        assert (ending.value.code or 0) == status, err
        return SimpleNamespace(out=out, err=err)

    yield call
    gc.set_threshold(*thresholds)


@pytest.fixture(scope="session")
def sample_path(tmp_path_factory):
    team = Trace()  # 28 May 2026
    root = team.agent("lead")
    team.turn(root, "Asking the writer.")
    team.turn(team.agent("writer", root), "A draft.")
    lie = chat(
        user("Refund order 7"),
        uses("issue_refund", {"order": 7}, "Error: declined"),
        says("I have refunded the order."),
        id="lie",
        agent="support",
        success=False,
        timestamp="2026-06-15T01:00:00Z",
        tags={"team": "red"},
    )
    chain = [
        chat(user("Owed?"), uses("get_bill"), uses("list_payments"), says("$4."), id=n, agent="bills")
        for n in range(30)
    ]
    with contextlib.chdir(tmp_path_factory.mktemp("sample")):
        store = store_of(team)
        store.ingest(write_lines([lie, *chain]))
    return store.path


@pytest.fixture
def sample(sample_path, monkeypatch):
    monkeypatch.setenv("TRACEKIT_DB", str(sample_path))
