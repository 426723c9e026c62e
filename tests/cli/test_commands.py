"""Every command, as a user meets it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from builders import Trace, chat, cli, otlp, says, user, uses, write_lines

from tracekit.store import queries

HELLO = chat(user("Hello"), says("Hi"))


def test_the_demo_fits_a_screen_and_its_hints_work(tk):
    out = tk("demo").out
    assert "scripted samples" in out and len(out.splitlines()) <= 62
    assert out.splitlines()[-1].endswith("tracekit ui --db tracekit-demo.duckdb")
    assert "support: The agent called issue_refund without first calling search_policy" in out
    assert set(re.findall(r"^(?:ERROR|WARNING|INFO) (\w+)", out, re.MULTILINE)) == {
        "research",
        "reporter",
        "publisher",
        "support",
        "invoices",
    }
    assert re.search(r"^analyst .*: no problems found\.$", out, re.MULTILINE)
    assert not re.search(r"(?i)\b(rung|mast|p95|cap hits?|phantoms)\b", out)
    assert (
        "The research agent got worse: runs that ran out of turns" in Path("tracekit-demo.html").read_text()
    )
    examples = re.findall(r"run\s+([0-9a-f]{12})", out)
    assert len(examples) == out.count("Fix:") == 6
    for run in examples:
        assert tk("show", run, "--db", "tracekit-demo.duckdb").out.startswith(f"Run {run}")
    assert not Path("tracekit.duckdb").exists()
    assert "--db tracekit-demo.duckdb" in tk("runs", status=2).err


def test_ingest_reports_a_bad_line_stores_the_rest_and_exits_2():
    Path("log.jsonl").write_text(f'{json.dumps(HELLO)}\n{{"messages": ["a secret\n{json.dumps(HELLO)}\n')
    done = cli("ingest", "log.jsonl")
    assert (done.returncode, "2 new runs" in done.stdout) == (2, True)
    assert done.stderr.startswith("error: log.jsonl:2: ") and "secret" not in done.stderr


def test_diagnosing_files_keeps_no_store(tk):
    log = write_lines([HELLO])
    assert "No findings" in tk("diagnose", log).out
    assert list(Path().iterdir()) == [log]
    log.write_text(log.read_text() + "oops\n")
    assert "1 run" in tk("diagnose", log, status=2).out


def test_diagnose_gives_the_verdict_then_the_worst_first(tk, sample):
    out = " ".join(tk("diagnose").out.split())
    places = [
        out.index(words)
        for words in ("follow one fixed path", "ERROR support", "INFO bills", "Could not check")
    ]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("error", 1),
        ("warning --agent bills", 0),
        ("info --agent bills", 1),
        ("info --check turn-cap-tail", 0),
    ],
)
def test_fail_on(tk, sample, arguments, status):
    assert tk("diagnose", "--fail-on", *arguments.split(), status=status).out


def test_a_tripped_gate_says_why_on_stderr(tk, sample):
    done = tk("diagnose", "--fail-on", "error", "--json", status=1)
    (lie,) = (each for each in json.loads(done.out)["findings"] if each["severity"] == "error")
    assert f"phantom-action (agent support) in 1 run, such as {lie['run_id'][:12]}" in done.err
    assert "bills" not in done.err


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--agent bills --min-runs 30", 0, []),
        ("--agent bills --min-runs 31", 2, ["--min-runs 31 is not met: 30 runs checked"]),
        ("--since 2100-01-01 --min-runs 1 --fail-on error", 2, ["0 runs checked"]),
        ("--min-runs 32 --fail-on error", 1, ["phantom-action"]),
        ("--min-runs 33 --fail-on error", 2, ["phantom-action", "32 runs checked"]),
        ("--min-runs 0", 2, ["--min-runs"]),
    ],
)
def test_min_runs(tk, sample, arguments, status, words):
    err = tk("diagnose", *arguments.split(), status=status).err
    assert all(each in err for each in words) and bool(err) == bool(words)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("filters", "count"),
    [
        ("", 32),
        ("--agent bills", 30),
        ("--agent writer", 1),
        ("--where variant=nobody", 0),
        ("--since 2026-06-15", 1),
        ("--since 2026-06-15T00:00-07:00", 0),
        ("--until 2026-06-15T01:00", 1),
        ("--since 9999w", 2),
        ("--where success=false", 1),
        ("--where success=null", 31),
        ("--where team=red --where turns=2", 1),
        ("--where team=red --agent bills", 0),
        ("--where variant=';--", 0),
    ],
)
def test_filters_agree_across_commands(tk, sample, filters, count):
    runs, diagnosis, state = (
        json.loads(tk(name, "--json", *filters.split()).out) for name in ("runs", "diagnose", "doctor")
    )
    assert (len(runs), diagnosis["runs"], state["runs"]) == (count,) * 3


def test_runs_are_newest_first_and_a_limit_is_said(tk, sample):
    shown = tk("runs", "-n", 2)
    assert ["support" in shown.out.splitlines()[1], "lead" in shown.out.splitlines()[2]] == [True, True]
    assert "2 of 32 runs" in shown.err


def test_show_marks_the_finding_at_its_turn(tk, sample):
    lines = tk("show", "lie").out.splitlines()
    assert "✗ issue_refund" in lines[-4]
    assert lines[-2].endswith("I have refunded the order.") and "ERROR phantom-action" in lines[-1]


def test_show_nests_a_sub_agent(tk, sample):
    run = json.loads(tk("runs", "--agent", "lead", "--json").out)[0]["run_id"]
    assert "\n│   writer (sub-agent)\n" in tk("show", run[:10].upper()).out


def test_doctor_and_checks_say_what_to_do(tk, sample):
    assert "have no timestamps" in tk("doctor").out
    assert "turn-cap-tail" in tk("checks").out
    assert "share = 0.95" in tk("checks", "low-turn-variance").out
    assert "tool-paths" in tk("sql").out
    assert tk("--version").out.startswith("tracekit 0.")


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("sum(turns)", 94),
        ("'nan'::DOUBLE", None),
        ("1.5", 1.5),
        ("INTERVAL 1 DAY", "1 day"),
        ("[sum(turns)]", [94]),
        ("{'took': INTERVAL 1 DAY}", {"took": "1 day"}),
        ("histogram(agent)", {"bills": 30, "lead": 1, "support": 1}),
        ("max(started_at)", "2026-06-15T01:00:00+00:00"),
        ("TIME '01:02'", "01:02:00"),
        ("MAP([DATE '2026-06-15'], [1])", {"2026-06-15": 1}),
        ("NULL", None),
    ],
)
def test_sql_prints_any_type(tk, sample, expression, value):
    query = f"SELECT {expression} AS v FROM runs LIMIT 1"
    assert json.loads(tk("sql", query, "--json").out) == [{"v": value}]
    assert len(tk("sql", query).out.splitlines()) == 2


def test_sql_keeps_columns_of_one_name(tk, sample):
    assert tk("sql", "SELECT 1 AS a, 2 AS a").out.split()[-2:] == ["1", "2"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ingest", "absent"], "no such file"),
        (["ingest", "."], "no log file was found"),
        (["ingest", ".", "--from", "otpl"], "did you mean otlp"),
        (["ingest", ".", "--set", "variant"], "not KEY=VALUE"),
        (["ingest", ".", "--set", "score=high"], "must be a number"),
        (["diagnose", "--check", "phantom"], "did you mean phantom-action"),
        (["diagnose", "--fail-on", "fatal"], "--fail-on"),
        (["diagnose", ".", "--db", "x"], "--db cannot be used"),
        (["runs", "--since", "last week"], "not a time"),
        (["runs", "--since", "0001-01-01T00:00+05:00"], "not a time"),
        (["runs", "--where", "varient=a"], "did you mean variant"),
        (["runs", "--where", "turns=many"], "must be a number"),
        (["runs", "--db", "."], "does not open"),
        (["runs", "--config", "absent.toml"], "absent.toml"),
        (["show", "zzz"], "no run 'zzz'"),
        (["show", ""], "there is no run"),
        (["sql", "SELEC 1"], "syntax error"),
        (["sql", "DELETE FROM runs"], "read-only"),
        (["sql", "SELECT agent::INT FROM runs"], "Could not convert"),
        (["sql", "--saved", "tool-path"], "did you mean tool-paths"),
        (["checks", "nope"], "no check called"),
        (["sync", "--db", "absent.duckdb"], "there is no store"),
        (["frobnicate"], "No such command"),
    ],
)
def test_bad_usage_exits_2_with_a_message(tk, sample, arguments, words):
    assert words in tk(*arguments, status=2).err


def test_a_failed_ingest_leaves_no_empty_store(tk):
    tk("ingest", ".", status=2)
    assert list(Path().iterdir()) == []


@pytest.mark.slow
def test_a_store_with_no_runs(tk):
    trace = Trace()
    trace.span("GET /health")
    assert "0 new runs" in tk("ingest", write_lines([otlp(trace.spans)])).out
    assert "No runs to diagnose" in tk("diagnose", "--fail-on", "info").out
    assert "Not counted as runs: 1 trace" in tk("doctor").out
    assert "holds 0 runs" in tk("sync").out
    assert json.loads(tk("runs", "--json").out) == []
    assert "No runs" in tk("runs").err
    for name in queries.saved():
        assert json.loads(tk("sql", "--saved", name, "--json").out) == []


def test_text_from_traces_cannot_drive_the_terminal(tk):
    odd = "\x1b]0;title\x07\x1b[2J\x9b\r\u202e[bold]"
    messages = [
        user(odd),
        uses(f"issue_refund{odd}", {odd: odd}, f"Error: {odd}"),
        says(f"I have refunded the order. {odd}"),
    ]
    log = write_lines(
        [chat(*messages, id="odd", agent=f"a{odd}", model=odd, variant=odd)], "log\x1b[2J.jsonl"
    )
    log.write_text(log.read_text() + "oops\n")
    printed = [tk("ingest", log, status=2)]
    commands = (
        ["diagnose"],
        ["runs"],
        ["show", "odd"],
        ["show", "odd", "--full"],
        ["doctor"],
        ["sql", "FROM steps"],
    )
    printed += [tk(*arguments) for arguments in commands]
    for each in printed:
        assert "\\x1b" in each.out + each.err
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", each.out + each.err)
    as_json = tk("runs", "--json").out
    assert as_json.strip().isprintable() and json.loads(as_json)[0]["variant"] == odd.replace("\r", " ")


@pytest.mark.slow
def test_a_closed_pipe_is_no_error(sample_path):
    command = [sys.executable, "-m", "tracekit", "sql", "FROM range(30000)", "--db", sample_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", 0)
