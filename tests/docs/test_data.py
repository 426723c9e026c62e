"""Blocks of settings load, blocks of data parse, and queries run."""

import json
import re
import tomllib
from pathlib import Path

import jsonschema
import pytest
import yaml
from docs.pages import BLOCKS, PAGES, blocks, text

from tracekit.checks import registry
from tracekit.core import config_loading

SCHEMA = jsonschema.Draft202012Validator(json.loads(text("schemas/config.schema.json")))
# A plug-in's pyproject.toml is no settings file: test_extending.py installs it.
SETTINGS = [block for block in blocks("toml") if not block.code.startswith("[project")]


def test_every_block_is_in_a_language_that_is_tested_or_is_plain_text():
    known = ("sh", "python", "js", "toml", "sql", "json", "yaml", "csv", "text")
    assert [block.name for block in BLOCKS if block.language not in known] == []


@pytest.mark.parametrize("block", SETTINGS, ids=lambda block: block.name)
def test_settings_load_and_follow_the_schema(block):
    Path("tracekit.toml").write_text(block.code, encoding="utf-8")
    assert registry.chosen((), config_loading.load())
    SCHEMA.validate(tomllib.loads(block.code))


@pytest.mark.parametrize("block", blocks("json") + blocks("yaml"), ids=lambda block: block.name)
def test_json_lines_and_yaml_parse(block):
    if block.language == "yaml":
        assert isinstance(yaml.safe_load(block.code), dict)
    else:
        assert all(json.loads(line) for line in block.code.splitlines())


def test_queries_run(store):
    for query in [block.code for block in blocks("sql")]:
        assert store.sql(query).columns
    for name in {name for page in PAGES for name in re.findall(r"--saved ([a-z][\w-]*)", text(page))}:
        assert store.sql(saved=name).columns
