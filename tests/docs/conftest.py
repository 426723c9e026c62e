import shutil

import pytest
from builders import chat, says, user, uses, write_lines
from judge.conftest import server

import tracekit

__all__ = ["server"]

ARMS = {"with-critic": "gpt-4o", "without-critic": "gpt-4o-mini", "v1": None, "v2": None, "v3": None}


def conversation(id, **fields):
    talk = [user("Refund order 7"), uses("issue_refund", {"order": 7}, "Error: declined")]
    talk += [says(f"Step {step}.", "coder") for step in range(5)]
    return chat(*talk, says("I have refunded the order."), id=id, **fields)


@pytest.fixture(scope="session")
def kept_store(tmp_path_factory):
    """Holds the agents, variants, models and weeks that the examples name."""
    folder = tmp_path_factory.mktemp("docs")
    runs = [
        conversation(
            f"{variant}-{task}",
            agent="support",
            variant=variant,
            model=model,
            task_id=task,
            success=task > 0,
            timestamp=f"2026-11-{day}T09:00:00Z",
        )
        for variant, model in ARMS.items()
        for task, day in enumerate((17, 24))
    ]
    runs.append(conversation("team", agent="lead", conversation_id="c-81"))
    store = tracekit.open(folder / "tracekit.duckdb")
    assert store.ingest(write_lines(runs, folder / "runs.jsonl")).problems == []
    return store.path


@pytest.fixture
def store(kept_store):
    """A copy of it, as the default store of the test's folder."""
    return tracekit.open(shutil.copy(kept_store, "tracekit.duckdb"))
