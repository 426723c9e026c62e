import json
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from tracekit import TracekitError
from tracekit.core import config, config_loading, resources

SCHEMA = Draft202012Validator(json.loads((resources.folder("schemas") / "config.schema.json").read_bytes()))


def test_a_flag_beats_a_variable_which_beats_the_file(monkeypatch):
    Path("tracekit.toml").write_text("settle_minutes = 1")
    assert config_loading.load().settle_minutes == 1
    monkeypatch.setenv("TRACEKIT_SETTLE_MINUTES", "2")
    assert (config_loading.load().settle_minutes, config_loading.load(settle_minutes=3).settle_minutes) == (
        2,
        3,
    )


def test_a_file_above_is_found_and_its_store_is_beside_it(tmp_path, monkeypatch):
    Path("pyproject.toml").write_text('[tool.tracekit]\ndb = "runs.duckdb"')
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert config_loading.load().db == str(tmp_path / "runs.duckdb")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("setle_minutes = 1", "did you mean settle_minutes"),
        ("agents.a.max_turn = 1", "unknown setting agents.a.max_turn"),
        ("agents.a.rung = 5", "rung"),
        ("prices.m.input = 1", "output"),
        ("settle_minutes = inf", "settle_minutes"),
        ('file = "other.toml"', "unknown setting file"),
    ],
)
def test_the_loader_and_the_schema_refuse_the_same(text, words):
    Path("tracekit.toml").write_text(text)
    with pytest.raises(TracekitError, match=words):
        config_loading.load()
    assert not SCHEMA.is_valid(tomllib.loads(text))


def test_the_origin_is_no_keyword_either():
    with pytest.raises(TracekitError, match="unknown setting file"):
        config_loading.load(file="other.toml")


def test_only_near_misses_of_variables_are_refused(monkeypatch):
    monkeypatch.setenv("TRACEKIT_PORT", "80")
    assert config_loading.load() == config.Settings()
    monkeypatch.setenv("TRACEKIT_GROUPBY", "agent")
    with pytest.raises(TracekitError, match="TRACEKIT_GROUP_BY"):
        config_loading.load()


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("checks.a.b = " + "[" * 5000 + "]" * 5000, id="lists"),
        pytest.param("checks.a.b = " + "{a = " * 100 + "1" + "}" * 100, id="inline-tables"),
        pytest.param("[checks" + ".a" * 2000 + "]", id="dotted-names"),
        pytest.param("redact = ['" + "(" * 5000 + ")" * 5000 + "']", id="pattern"),
    ],
)
def test_absurd_nesting_is_a_clear_error(text):
    Path("tracekit.toml").write_text(text)
    with pytest.raises(TracekitError, match=r"tracekit\.toml: .*nested"):
        config_loading.load()


def test_an_argument_that_holds_itself_is_a_clear_error():
    checks = {}
    checks["a"] = checks["b"] = checks
    with pytest.raises(TracekitError, match=r"arguments: .*nested"):
        config_loading.load(checks=checks)
