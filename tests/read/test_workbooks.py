import io
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import xlsxwriter
from derive.support import derived, from_spans, read

import tracekit
from tracekit.read import files
from tracekit.read.base import Reading, Unrecognised

HEADER = ["run_id", "started_at", "duration", "turns", "cost", "success"]
ROWS = [
    [17, datetime(2026, 3, 2, 9, 30), timedelta(seconds=90), 3, 1.234, True],
    ["007", datetime(2026, 3, 4), timedelta(hours=30), 40, "0,5", False],
]


def workbook(merged=(), **sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        elapsed = book.add_format({"num_format": "[h]:mm:ss"})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for cells in merged:
                sheet.merge_range(cells, "")
            for y, row in enumerate(rows):
                for x, cell in enumerate(row):
                    sheet.write(y, x, cell, elapsed if isinstance(cell, timedelta) else None)
    return data.getvalue()


def test_a_sheet_gives_the_runs_of_the_same_table_as_text():
    rows = [[], [None, "Runs in March"], [], *([None, *row] for row in (HEADER, *ROWS)), [None, "Total", 43]]
    text = (
        f"{','.join(HEADER)}\n17,2026-03-02 09:30,90 s,3,1.234,true\n007,2026-03-04,30 h,40,0.5,false\n"
    ).encode()

    def facts(data):
        return {(r.run_id, r.source_id, r.duration_ms, r.cost_usd, r.success) for r in derived(data).runs}

    assert facts(workbook(Runs=rows)) == facts(text)


def test_sheets_with_the_same_columns_are_read_and_a_summary_is_not():
    summary = [["agent", "turns", "input_tokens"], *[["a", 43, 9]] * 5]
    data = workbook(Summary=summary, March=[HEADER, ROWS[0]], April=[HEADER, ROWS[1]], Empty=[])
    reading = Reading("log")
    assert sorted(run.turns for run in from_spans(files.read(io.BytesIO(data), reading)).runs) == [3, 40]
    assert "read 'March' and 'April'" in next(iter(reading.notes))
    assert [run.turns for run in from_spans(read(data, mapping={"sheet": "april"})[0]).runs] == [40]
    assert "did you mean April" in read(data, mapping={"sheet": "Aprl"})[1][0]


def test_a_bad_cell_is_reported_by_sheet_and_row():
    rows = [["run_id", "turn_count", "note"], [1, 2, "two\nlines"], [2, "many", ""]]
    (problem,) = read(workbook(A=rows[:2], B=rows))[1]
    assert problem.startswith("log:3: sheet 'B': 'many'")


def test_a_merged_id_holds_for_each_of_its_steps():
    rows = [["run_id", "turn", "tool", "input_tokens"], ["a", 1, "ls", 5], [None, 2, "cat"]]
    (run,) = derived(workbook(["A2:A3", "D2:D3"], Steps=rows)).runs
    assert (run.tool_sequence, run.input_tokens) == (["ls", "cat"], 5)


def test_other_and_broken_workbooks():
    data = workbook(Sales=[["ref", "loops"], [1, 2]])
    with pytest.raises(Unrecognised, match="'ref' and 'loops'"):
        read(data)
    assert from_spans(read(data, mapping={"id": "ref", "turns": "loops"})[0]).runs[0].turns == 2
    with pytest.raises(Unrecognised, match="no workbook"):
        read(b"\xd0\xcf\x11\xe0" + bytes(600))
    assert "cut off" in read(data[:-200], format="table")[1][0]


def test_labels_find_runs_by_ids_that_look_like_numbers():
    Path("runs.xlsx").write_bytes(workbook(Runs=[["run_id", "turns"], [17, 2], ["007", 3]]))
    labels = [["Reviewed"], ["run", "success"], [17, True], ["007", "no"]]
    Path("labels.xlsx").write_bytes(workbook(Notes=[["Read me"]], Labels=labels))
    store = tracekit.open()
    store.ingest("runs.xlsx")
    assert store.label(file="labels.xlsx").problems == []
    assert store.sql("SELECT success FROM runs ORDER BY turns")["success"].to_list() == [True, False]
