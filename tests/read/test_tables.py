import csv
import io
import json
from datetime import UTC, datetime

import polars as pl
import pytest
from builders import chat, cli, says, store_of, user, uses
from derive.support import derived, from_spans, lines, read, run_of, steps
from hypothesis import given
from hypothesis import strategies as st

import tracekit
from tracekit.core.errors import TracekitError
from tracekit.read.files import Unrecognised
from tracekit.read.tables import dates, row_buffer

RUNS = """\
run_id,agent,started_at,duration_s,turns,tools,exit_reason,input_tokens,cost_usd,success,region
r1,support,2026-03-14 09:30:00,12.5,3,search > book,completed,12400,0.04,true,Zürich
r2,support,2026-03-02 18:00:00,1250.25,40,search > search,max_turns,1530000,3.875,false,Köln
"""
STEPS = """\
run,step,time,role,tool,args,result,status,text,prompt_tokens
a,1,2026-03-14 09:30:00,user,,,,,Refund order 7,
b,1,2026-03-14 09:31:00,user,,,,,Hello,
a,2,2026-03-14 09:30:02,assistant,,,,,Looking,1200
a,3,2026-03-14 09:30:03,tool,refund,"{""id"": 7}",no funds,error,,
b,2,2026-03-14 09:31:04,assistant,,,,,Hi,
a,4,2026-03-14 09:30:09,assistant,,,,,That failed.,1500
"""
HEADER, FIRST, SECOND = RUNS.splitlines(keepends=True)
UUID = "0af76519-16cd-43dd-8448-eb211c80319c"


def load(text, **mapping):
    spans, problems = read(text if isinstance(text, bytes) else text.encode(), mapping=mapping)
    return from_spans(spans).runs, problems


def runs(text, **mapping):
    found, problems = load(text, **mapping)
    assert problems == []
    return found


def column(name, *cells, separator=";"):
    rows = [f"run_id{separator}turns{separator}{name}"]
    return "\n".join(rows + [f"{n}{separator}2{separator}{cell}" for n, cell in enumerate(cells)]) + "\n"


def swapped(text, *pairs):
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


def ns(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp()) * 10**9


def test_a_run_row_keeps_its_totals_and_invents_no_turns():
    result = derived(RUNS.encode())
    run, work = result.runs[1], result.invocations[1]
    assert (run.source_id, run.agent, run.turns, run.exit_reason) == ("r2", "support", 40, "max_turns")
    assert (run.started_at, run.duration_ms) == (ns(2026, 3, 2, 18), 1_250_250)
    assert (run.input_tokens, run.output_tokens, run.cost_usd) == (1_530_000, None, 3.875)
    assert (run.success, run.tags, run.tokens_partial) == (False, '{"region":"Köln"}', False)
    assert (work.turns, work.turn_cap) == (40, 40)
    assert result.invocations[0].tool_path == ["search", "book"]
    assert steps(result, "model", "turn") == []


def test_what_a_row_does_not_say_is_null():
    run = run_of(b"run_id,turns,time,input_tokens,cost\n1,n/a,2026-01-05 10:00,,NULL\n")
    assert (run.turns, run.duration_ms, run.input_tokens, run.cost_usd) == (None,) * 4
    assert (run.exit_reason, run.records_tools) == ("unknown", False)


def test_the_final_answer_is_the_last_turn():
    result = derived(
        b"id,question,turns,tools_used,final_answer,cost,latency_ms\n1,Book it,5,book,Done.,0.5,80\n"
    )
    assert [(s.kind, s.turn, s.text) for s in result.steps] == [
        ("user", None, "Book it"),
        ("tool", None, None),
        ("model", 5, "Done."),
    ]
    (run,) = result.runs
    assert (run.turns, run.exit_reason, run.cost_partial, run.duration_ms) == (5, "completed", False, 80)


@pytest.mark.parametrize(
    ("row", "reason", "stated"),
    [
        ("8,8,Completed,", "completed", True),
        ("8,8,,", "max_turns", False),
        ("8,8,,yes", "unknown", False),
        ("3,8,,", "unknown", False),
        ("3,,Hit turn limit,", "max_turns", True),
        ("3,,MaxTurnsExceeded,", "max_turns", True),
        ("3,,gave up,", "unknown", False),
    ],
)
def test_exit_reasons(row, reason, stated):
    run = run_of(f"turns,max_turns,exit_reason,passed\n{row}\n".encode())
    assert (run.exit_reason, run.exit_stated) == (reason, stated)


EUROPEAN = swapped(
    RUNS,
    (",", ";"),
    ("12.5", "12,5"),
    ("1250.25", "1.250,25"),
    ("12400", "12.400"),
    ("0.04", "0,04"),
    ("3.875", "3,875"),
)
SAVED = {
    "bom": RUNS.encode("utf-8-sig"),
    "utf-16-tabs": RUNS.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": RUNS.encode("cp1252"),
    "old-mac": RUNS.replace("\n", "\r"),
    "pipes": RUNS.replace(",", " | "),
    "european": "sep=;\n" + EUROPEAN,
    "title": "Agent runs, March\nExported by,ops\n\n" + RUNS,
    "totals": RUNS + "Total,,,1262.75,43,,,1542400,3.915,,\n",
    "repeated-header": HEADER + FIRST + ",,,\n\n" + HEADER + SECOND,
    "empty-columns": "".join(f",{line},\n" for line in RUNS.splitlines()),
    "names": swapped(RUNS, ("run_id", "Run ID"), ("duration_s", "Duration (s)"), ("turns,t", "# Turns,T")),
    "case": swapped(RUNS, ("true", "TRUE"), ("max_turns", "Max Turns"), ("r2,support", "r2,Support")),
    "thousands": swapped(RUNS, ("12400", '"12,400"'), ("1530000", "1 530 000"), ("0.04", "$0.04")),
    "day-first": swapped(RUNS, ("2026-03-14", "14/03/2026"), ("2026-03-02", "02/03/2026")),
    "month-first": swapped(RUNS, ("2026-03-14", "3/14/26"), ("2026-03-02 18:00:00", "3/2/26 6:00 PM")),
    "month-name": swapped(RUNS, ("2026-03-14", "14 Mar 2026"), ("2026-03-02", "March 2 2026")),
    "serial": swapped(RUNS, ("2026-03-14 09:30:00", "46095.395833"), ("2026-03-02 18:00:00", "46083.75")),
    "zone": swapped(RUNS, ("14 09:30:00", "14T10:30:00+01:00"), ("2026-03-02 18:00:00", "1772474400")),
    "json-lines": lines(*csv.DictReader(io.StringIO(RUNS))),
    "json-array": pl.read_csv(RUNS.encode()).write_json(),
}


@pytest.mark.parametrize("name", SAVED)
def test_however_it_was_saved_it_gives_the_same_runs_and_ids(name):
    assert runs(SAVED[name]) == runs(RUNS)


def test_parquet_gives_the_same_runs():
    file = io.BytesIO()
    pl.read_csv(RUNS.encode(), try_parse_dates=True).write_parquet(file)
    assert runs(file.getvalue()) == runs(RUNS)


@pytest.mark.parametrize(
    "cell",
    [
        '["read", "read", "edit"]',
        "['read', 'read', 'edit']",
        "['read' 'read' 'edit']",
        "{read,read,edit}",
        "read -> read → edit",
        "read|read|edit",
        "read read edit",
        "read x2, edit",
        "read(path='a, b'), read(f(x)), edit()",
        '[{"name": "read"}, {"tool": "read"}, {"function": {"name": "edit"}}]',
    ],
)
def test_tool_sequences(cell):
    assert runs(column("tool_calls", cell, separator="\t"))[0].tool_sequence == ["read", "read", "edit"]


def test_a_number_under_tool_calls_is_a_count():
    (run,) = runs(column("tool_calls", "7"))
    assert (run.tool_calls, run.tool_sequence, run.records_tools) == (7, [], False)


@pytest.mark.parametrize(
    ("name", "cell", "mapping", "field", "value"),
    [
        ("date", "01/02/2026", {"dates": "dmy"}, "started_at", ns(2026, 2, 1)),
        ("date", "01/02/2026", {"dates": "mdy"}, "started_at", ns(2026, 1, 2)),
        ("cost", "1,234", {"decimal": "comma"}, "cost_usd", 1.234),
        ("cost", "1.234", {"decimal": "comma"}, "cost_usd", 1234),
        ("duration", "12", {"duration_s": "duration"}, "duration_ms", 12_000),
    ],
)
def test_an_ambiguity_is_named_and_the_mapping_settles_it(name, cell, mapping, field, value):
    doubtful, (problem,) = load(column(name, cell))
    assert problem.startswith(f"log:2: '{cell}' in column '{name}'")
    assert "--map {}={}".format(*next(iter(mapping.items()))) in problem
    (run,) = runs(column(name, cell), **mapping)
    assert getattr(run, field) == value
    assert [each.run_id for each in doubtful] == ([run.run_id] if name == "duration" else [])


def test_the_last_row_can_settle_the_first():
    found = runs(column("date", *["01/02/2026"] * 500, "01/13/2026"))
    assert found[0].started_at == ns(2026, 1, 2)


@pytest.mark.parametrize(
    ("broken", "named"),
    [
        (FIRST.replace(",3,", ",three,"), "'three' in column 'turns'"),
        (FIRST.replace("12400", "12,400"), "12 cells"),
        (FIRST.replace(",12.5", ""), "10 cells"),
        (FIRST.replace("0.04", "SECRET words that a customer once wrote"), "a long value"),
    ],
)
def test_a_bad_row_costs_only_itself(broken, named):
    found, (problem,) = load(HEADER + broken + SECOND)
    assert found == runs(RUNS)[1:]
    assert problem.startswith("log:2: ") and named in problem and "SECRET" not in problem


@pytest.mark.parametrize("mapping", [{"turns": "Loops", "id": "ref"}, {"loops": "turns", "ref": "run_id"}])
def test_a_mapping_names_columns_either_way_round(mapping):
    (run,) = runs("Report\nref,loops\nx,4\n", **mapping)
    assert (run.source_id, run.turns) == ("x", 4)


def test_a_mistyped_mapping_gets_a_suggestion():
    with pytest.raises(TracekitError, match="did you mean turns"):
        load(RUNS, trns="loops")
    assert "did you mean region" in load(RUNS, variant="regoin")[1][0]


def test_nested_fields_go_by_dotted_name():
    row = {"run_id": 1, "stats": {"turns": 4, "x": 0.5}, "usage": {"prompt_tokens": 9}, "meta": {"team": "a"}}
    (run,) = runs(lines(row), score="stats.x")
    assert (run.turns, run.input_tokens, run.score, run.tags) == (4, 9, 0.5, '{"team":"a"}')


def test_prose_never_becomes_a_tag():
    (run,) = runs("run_id,turns,customer_query,detail,tier\n1,2,hi,my card was charged twice today,gold\n")
    assert json.loads(run.tags) == {"tier": "gold"}


@pytest.mark.parametrize(
    "text",
    [
        "id,date,model,cost,status\n1,2026-01-01,Corolla,9000,sold\n",
        "run_id,step,loss\n1,1,0.5\n",
        "run_id,success\n1,true\n",
        '{"agent": "support", "max_turns": 8, "tools": ["ls"]}\n',
        "# Logs\n\n| run_id | turns | agent |\n|---|---|---|\n| 1 | 2 | a |\n",
        '{"time": 1, "level": "info", "message": "up", "trace_id": "a"}\n',
    ],
)
def test_other_tables_are_unrecognised(text):
    with pytest.raises(Unrecognised):
        load(text)


def test_short_ids_repeat_across_files_but_a_grown_file_adds_nothing_twice():
    def ids(rows):
        return [run.run_id for run in runs("run_id,turns,trial\n" + rows)]

    assert ids("1,3,1\n1,3,1\n")[:1] == ids("1,3,1\n")
    assert len({*ids("1,3,1\n1,3,1\n"), *ids("1,4,1\n"), *ids("1,3,2\n")}) == 4
    assert ids(f"{UUID},3,1\n") == [UUID.replace("-", "")]
    assert len(set(ids(f"{UUID},3,1\n{UUID},3,2\n"))) == 2


def test_step_rows_are_gathered_by_run():
    result = derived(STEPS.encode())
    b, a = result.runs
    assert (a.turns, a.tool_errors, a.input_tokens, a.duration_ms) == (2, 1, 2700, 9000)
    assert (b.turns, b.input_tokens) == (1, None)
    assert steps(result, "tool", "name", "turn", "arguments", "result") == [
        ("refund", 1, '{"id":7}', "no funds")
    ]


@given(st.permutations(STEPS.splitlines()[1:]))
def test_the_order_of_step_rows_does_not_matter(rows):
    shuffled = runs("\n".join([STEPS.splitlines()[0], *rows]))
    assert sorted(shuffled, key=lambda run: run.source_id) == runs(STEPS)[::-1]


def test_a_run_that_gains_steps_keeps_its_id():
    early = runs("".join(STEPS.splitlines(keepends=True)[:4]))
    assert {run.run_id for run in early} == {run.run_id for run in runs(STEPS)}


@pytest.mark.parametrize(
    ("text", "turns", "path"),
    [
        ("episode,step,action,observation\n1,1,ls,a\n1,2,cat,b\n", 2, ["ls", "cat"]),
        ("run_id,turn,tool\n1,1,ls\n1,1,cat\n1,2,rm\n", 2, ["cat + ls", "rm"]),
        ("run_id,tool\n1,ls\n1,cat\n", None, ["ls", "cat"]),
        ("run_id,model,input_tokens\n1,m,5\n1,m,6\n", 2, []),
        (
            "run_id,type,tool\n1,llm,\n1,tool_call,ls\n1,tool_call,cat\n1,tool_result,ls\n1,llm,\n",
            2,
            ["cat + ls"],
        ),
    ],
)
def test_shapes_of_step_rows(text, turns, path):
    result = derived(text.encode())
    assert [
        (run.turns, work.tool_path) for run, work in zip(result.runs, result.invocations, strict=True)
    ] == [(turns, path)]


def test_an_end_row_says_how_the_run_ended():
    run = run_of(b"run_id,event,tool,status,score\n1,tool_call,ls,ok,\n1,end,,timeout,0.5\n")
    assert (run.exit_reason, run.score, run.tool_errors) == ("timeout", 0.5, 0)


@pytest.mark.parametrize("save", [lambda rows: lines(*rows), lambda rows: json.dumps(rows, indent=1)])
def test_messages_that_name_their_session_are_not_one_conversation(save):
    call = {"id": "c", "function": {"name": "ls", "arguments": "{}"}}
    rows = [
        {"session_id": "a", "role": "user", "content": "Hi"},
        {"session_id": "b", "role": "assistant", "content": "Hello"},
        {"session_id": "a", "role": "assistant", "content": None, "tool_calls": [call]},
        {"session_id": "a", "role": "tool", "content": "x", "tool_call_id": "c"},
    ]
    assert {run.source_id: run.tool_sequence for run in runs(save(rows))} == {"a": ["ls"], "b": []}


def test_a_bad_step_leaves_out_its_whole_run():
    found, (problem,) = load(STEPS.replace("1200", "lots"))
    assert [run.source_id for run in found] == ["b"] and problem.startswith("log:4:")


def test_two_runs_under_one_id_are_not_mixed():
    found, (problem,) = load("run_id,step,tool\n1,1,ls\n1,2,cat\n1,1,rm\n")
    assert found == [] and "also on line 2" in problem
    assert len(runs("run_id,step,tool,variant\n1,1,ls,a\n1,2,cat,a\n1,1,rm,b\n")) == 2


def test_a_run_row_adds_its_outcome_to_the_steps_of_the_same_run():
    summary, _ = read(f"run_id,turns,tools,score\n{UUID},1,ls,0.5\n".encode())
    detail, _ = read(f"run_id,step,tool\n{UUID},1,ls\n".encode())
    (run,) = from_spans(summary + detail).runs
    assert (run.turns, run.tool_sequence, run.score) == (1, ["ls"], 0.5)


def test_the_size_limit_is_stated(monkeypatch):
    monkeypatch.setattr(row_buffer, "MAX_BUFFER_BYTES", 10)
    found, (problem,) = load(RUNS)
    assert found == [] and "split it" in problem


@given(st.sampled_from([RUNS, STEPS]), st.integers(0, 400), st.integers(0, 9), st.binary(max_size=6))
def test_mutated_tables_never_raise(text, at, cut, noise):
    data = text.encode()
    spans, problems = read(data[:at] + noise + data[at + cut :], format="table")
    assert spans or problems
    assert not any("does not have the type" in problem for problem in problems)


def test_the_three_signals_work_on_run_rows(tmp_path):
    rows = [f"{n},fixed,3,search > book,completed" for n in range(200)]
    rows += [f"{n},stuck,{2 + n % 5},a > b,completed" for n in range(190)]
    rows += [f"{n},stuck,40,a x40,max_turns" for n in range(10)]
    (tmp_path / "runs.csv").write_text("\n".join(["id,agent,turns,tools,exit_reason", *rows]))
    findings = tracekit.diagnose(tmp_path / "runs.csv").findings
    found = {
        (agent, check): json.loads(e) for agent, check, e in findings["agent", "check", "evidence"].rows()
    }
    assert found["fixed", "low-turn-variance"]["turns"] == 3
    assert found["fixed", "dominant-tool-sequence"]["sequences"][0]["tools"] == ["search", "book"]
    assert found["stuck", "turn-cap-tail"]["caps"] == [40]
    assert ("stuck", "low-turn-variance") not in found


def test_an_export_reads_back(tmp_path):
    source = store_of(chat(user("Hi"), uses("ls", result="Error: no"), says("Sorry"), id="-7", agent="=sum"))
    (tmp_path / "runs.csv").write_text(RUNS, encoding="utf-8")
    source.ingest("runs.csv")
    source.export("out.csv")
    copy = tracekit.open("copy.duckdb")
    assert copy.ingest("out.csv").problems == []
    before = source.runs().sort("run_id")
    about_the_copy = ("source", "batch", "has_content")
    assert (
        copy.runs().sort("run_id").drop(about_the_copy, strict=False).to_dicts()
        == before.drop(about_the_copy, strict=False).to_dicts()
    )
    source.ingest("out.csv")
    assert source.runs().sort("run_id")["tool_sequence"].to_list() == before["tool_sequence"].to_list()


@pytest.mark.slow
def test_map_on_the_command_line(tmp_path):
    (tmp_path / "log.txt").write_text("ref;loops\nx;4\n")
    cli("ingest", "log.txt", "--map", "turns=loops")
    assert tracekit.open().runs()["turns"].to_list() == [4]


@pytest.mark.parametrize(
    "text",
    [
        "Sat Mar 14 2026 11:30:00 GMT+0200 (Eastern European Time)",
        "March 14th, 2026 at 9:30 a.m.",
        "14-Mar-26 09:30",
        "Satur, 14 Mar 2026_09:30",
    ],
)
def test_dates_with_month_names(text):
    assert dates.read(text, None) == ns(2026, 3, 14, 9, 30)


@pytest.mark.parametrize(
    "text", ["March 2026", "14 Mar", "14 Mar 2026 09:30 CST", "09:30 01/02/2026", "13/01/2026"]
)
def test_no_part_of_a_date_is_guessed(text):
    with pytest.raises(ValueError):
        dates.read(text, "mdy")
