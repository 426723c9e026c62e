"""tracekit label and tracekit validate."""

import json
from pathlib import Path

import pytest
from builders import chat, says, store_of, user, uses


@pytest.fixture
def store(monkeypatch):
    refund = [user("Refund 7"), uses("issue_refund", {}, "Error: declined")]
    store = store_of(
        chat(*refund, says("I have refunded the order."), id="lie"),
        chat(*refund, says("It failed."), id="honest"),
    )
    monkeypatch.setenv("TRACEKIT_DB", str(store.path))
    return store


def test_flags_label_a_run_and_validate_scores_them(tk, store):
    flags = [
        "--failure",
        "--score",
        "0",
        "--mode",
        "phantom-action:2",
        "--no-mode",
        "1.3",
        "--blame",
        "agent",
    ]
    assert tk("label", "lie", "team=\x1b[2J", *flags).out == "Saved 6 labels on 1 run.\n"
    tk("label", "honest", "--success", "phantom-action=false")
    printed = tk("validate", "--check", "phantom-action", "--by", "team").out
    assert "phantom-action against label phantom-action, per turn" in printed and "\x1b" not in printed
    assert "1.00 [0.21, 1.00]" in printed and "always-yes" in printed and "always names" in printed
    assert tk("label", "lie", "team", "--mode", "1.3", "--remove").out == "Removed 2 labels from 1 run.\n"


def test_unmatched_rows_exit_2_and_the_rest_is_kept(tk, store):
    Path("l.csv").write_text("id,success\nlie,no\nother,yes\n")
    assert "l.csv:3: no run has id 'other'" in tk("label", "--file", "l.csv", status=2).err
    assert store.runs(where={"success": False}).height == 1


def test_a_dismissal_and_its_undo(tk, store):
    gate = ("diagnose", "--check", "phantom-action", "--fail-on", "warning", "--json")
    id = json.loads(tk(*gate, status=1).out)["findings"][0]["finding_id"]
    tk("label", "--dismiss", id, "--reason", "refunded by hand")
    assert json.loads(tk(*gate).out)["dismissed"] == 1
    tk("label", "--dismiss", id, "--undo")
    tk(*gate, status=1)


def test_bad_usage(tk, store):
    for arguments in (
        "",
        "lie",
        "lie success",
        "lie --success --failure",
        "lie --mode 1.3 --no-mode 1.3",
        "lie --mode nonsense",
        "lie --failure --reason x",
        "--file missing.csv",
        "--file l.csv --success",
    ):
        assert tk("label", *arguments.split(), status=2).err.startswith("error: "), arguments
    assert store.sql("FROM labels").is_empty()


def test_show_prints_the_id_that_dismisses_a_finding(tk, store):
    run = store.diagnose(checks="phantom-action").findings["run_id"][0]
    (line,) = (line for line in tk("show", run).out.splitlines() if "phantom-action" in line)
    tk("label", "--dismiss", line.split()[-1].strip("[]"))
    assert "phantom-action" not in tk("show", run).out
