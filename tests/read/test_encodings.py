import json

import pytest
from derive.support import from_spans, read

import tracekit
from tracekit.core.errors import TracekitError
from tracekit.validation.files import LabelFile

ROW = {"run_id": "r1", "turns": 3, "exit_reason": "completed"}
FORMS = {
    "csv": lambda names: (
        "run_id,turns,exit_reason,agent\r\n" + "".join(f"r1,3,completed,{n}\r\n" for n in names)
    ),
    "jsonl": lambda names: "".join(json.dumps(ROW | {"agent": n}, ensure_ascii=False) + "\n" for n in names),
    "json": lambda names: json.dumps([ROW | {"agent": n} for n in names], ensure_ascii=False, indent=1),
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def agents(data, **mapping):
    spans, problems = read(data, mapping=mapping)
    return [run.agent for run in from_spans(spans).runs], problems


def labelled_agents(data, tmp_path, **mapping):
    (tmp_path / "labels").write_bytes(data)
    file = LabelFile(str(tmp_path / "labels"), mapping=mapping)
    return [row["agent"] for _, row in file.rows()], file.problems


@each_form
@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *[
            ("Büro 支援", each)
            for each in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
        ],
        ("Müller", "cp1252"),
        ("Réservation – café", "cp1252"),
        ("Поддержка", "cp1251"),
        ("サポート担当", "cp932"),
    ],
)
def test_the_same_bytes_give_the_same_text_in_logs_and_label_files(form, name, encoding, tmp_path, caplog):
    data = form([name]).encode(encoding)
    assert agents(data) == labelled_agents(data, tmp_path) == ([name], [])
    assert ["which is a guess" in message for message in caplog.messages] == (
        [True] * 2 if "cp" in encoding else []
    )


@each_form
def test_a_named_encoding_is_used_without_a_warning(form, tmp_path, caplog):
    data = form(["Да"]).encode("koi8-r")
    assert (
        agents(data, encoding="koi8-r") == labelled_agents(data, tmp_path, encoding="koi8-r") == (["Да"], [])
    )
    assert not caplog.messages


def test_naming_the_encoding_does_not_make_a_transcript_a_table():
    messages = [{"role": "user", "content": "Да"}, {"role": "assistant", "content": "Нет"}]
    data = json.dumps({"messages": messages}, ensure_ascii=False).encode("cp866")
    spans, problems = read(data, mapping={"encoding": "cp866"})
    assert ([step.text for step in from_spans(spans).steps], problems) == (["Да", "Нет"], [])


def test_labels_take_the_encoding_too(tmp_path):
    (tmp_path / "runs.csv").write_text(FORMS["csv"](["support"]))
    (tmp_path / "labels.csv").write_bytes("id,team\nr1,Да\n".encode("cp866"))
    store = tracekit.open(tmp_path / "store.duckdb")
    store.ingest([tmp_path / "runs.csv"])
    assert store.label(file=tmp_path / "labels.csv", map={"encoding": "cp866"}).problems == []
    assert json.loads(store.sql("select tags from runs")["tags"][0]) == {"team": "Да"}


def test_an_unknown_encoding_is_refused():
    with pytest.raises(TracekitError, match="unknown encoding"):
        agents(FORMS["jsonl"](["a"]).encode(), encoding="base64")


@each_form
def test_after_a_megabyte_of_ascii_the_file_is_utf8(form):
    text = form(["a" * 60_000] * 20 + ["Köln"])
    found, problems = agents(text.encode())
    assert "Köln" in found and not problems
    found, (problem,) = agents(text.encode("cp1252"))
    line = text[: text.index("Köln")].count("\n") + 1
    assert problem.startswith(f"log:{line}:") and "--map encoding=" in problem
    assert all(map(str.isascii, found))


@each_form
def test_a_few_words_far_down_tell_the_code_page(form):
    assert "Поддержка" in agents(form(["a" * 60_000, "Поддержка"]).encode("cp1251"))[0]


def test_a_charset_that_the_content_mentions_is_ignored():
    names = ["<meta charset=windows-1251>", *["a" * 60_000] * 20, "Köln"]
    assert "Köln" in agents(FORMS["jsonl"](names).encode())[0]
