import json
from datetime import date

import duckdb
import pytest
from builders import chat, says, store_of, user

from tracekit.cli import output
from tracekit.store import queries


def test_the_extremes_of_every_type_can_be_printed(capsys):
    rows = queries.run(duckdb.connect(), "FROM test_all_types()")
    output.as_json(rows.to_dicts())
    assert len(json.loads(capsys.readouterr().out, parse_constant=pytest.fail)) == 3
    output.table(rows.columns, rows.iter_rows())
    assert "294247-01-10" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("'-infinity'::TIMESTAMPTZ", "-infinity"),
        ("'infinity'::TIMESTAMP_S", "infinity"),
        ("'infinity'::TIMESTAMP_NS", "infinity"),
        ("DATE '9999-12-31'", date.max),
        ("DATE '9999-12-31' + 1", "10000-01-01"),
        ("{'n': 1, 'at': ['infinity'::DATE]}", {"n": 1, "at": ["infinity"]}),
        ("(1, 'infinity'::DATE)", {"element1": 1, "element2": "infinity"}),
        ("MAP {'a': 'infinity'::DATE}", {"a": "infinity"}),
        ("MAP {[1]: 2}", "{[1]=2}"),
        ("'24:00'::TIME", "24:00:00"),
        ("[sum(7)]", [7]),
        ("1::HUGEINT << 100", str(2**100)),
        ("~0::UHUGEINT", str(2**128 - 1)),
        ("12::BIGNUM", "12"),
        ("union_value(n := 3)", "3"),
        ("[INTERVAL 2 MONTH]", ["2 months"]),
    ],
)
def test_a_value_that_does_not_fit_comes_as_text(sql, value):
    rows = queries.run(duckdb.connect(), f"SELECT {sql} AS \"*\", DATE '2026-01-02' AS day")
    assert rows.to_dicts() == [{"*": value, "day": date(2026, 1, 2)}]


def test_a_store_and_a_restricted_session_give_an_infinite_time():
    store = store_of(chat(user("Hi"), says("Hello.")))
    sql = "SELECT turns + ? AS n, 'infinity'::TIMESTAMP AS until FROM runs, range(3)"
    assert store.sql(sql, [1]).rows() == [(2, "infinity")] * 3
    result = store.session().restricted_sql(sql, [1], max_rows=2)
    assert (result.rows.rows(), result.truncated) == ([(2, "infinity")] * 2, True)
