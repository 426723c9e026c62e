"""The reference is current and complete, and its links lead somewhere."""

import json
import re
import runpy
from pathlib import Path

import pytest
from builders import store_of
from docs.pages import PAGES, ROOT, first, text

import tracekit
from tracekit.core import resources


def test_generated_files_are_current():
    made = runpy.run_path(str(ROOT / "docs/generate.py"))["files"]()
    assert [path.name for path, wanted in made.items() if text(path) != wanted] == [], "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", text(page)):
        target = page.parent / name if name else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", text(target), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]


def test_every_column_is_described():
    store = store_of(json.loads(first("json", "ingest.md")))
    for table in ("runs", "invocations", "steps", "spans", "findings", "labels"):
        section = text("docs/store.md").split(f"### {table}\n")[1].split("\n#")[0]
        described = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`[^|]*)", section, re.MULTILINE)))
        assert set(described) == set(store.sql(f"FROM {table}").columns) - {"batch"}, table


def test_an_editable_install_reads_the_checkout():
    assert Path(tracekit.__file__).parent.parent == ROOT
    assert [resources.folder(name) for name in ("schemas", "queries")] == [ROOT / "schemas", ROOT / "queries"]
