"""Real --json output follows the schemas in schemas/."""

import json
from pathlib import Path

import pytest
import typer
from builders import chat, says, user, write_lines
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from tracekit.cli import app
from tracekit.core import resources

SCHEMAS = {path.name: json.loads(path.read_bytes()) for path in resources.folder("schemas").glob("*.json")}
REGISTRY = Registry().with_resources((name, Resource.from_contents(each)) for name, each in SCHEMAS.items())
CALLS = [
    "diagnose",
    "why",
    "cost",
    "cost --by model",
    "runs",
    "show lie",
    "sql",
    "sql --saved cost-by-week",
    "checks",
    "checks phantom-action",
    "doctor",
    "label lie team=red",
    "validate",
    "judge --model gpt-4o --base-url http://127.0.0.1:8000/v1 --dry-run",
    "report",
    "alert",
    "case lie -o test_lie.py",
    "sync",
    "export runs.csv",
    "prune --all --dry-run",
    "compare bills support --by agent",
]


def validate(command, printed):
    schema, value = SCHEMAS[f"{command}.schema.json"], json.loads(printed)
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema, registry=REGISTRY)
    validator.validate(value)
    assert value and not validator.is_valid({"something": "else"})


@pytest.mark.parametrize("call", CALLS)
def test_output_follows_its_schema(tk, sample, call):
    validate(call.split()[0], tk(*call.split(), "--json").out)


@pytest.mark.parametrize("name", typer.main.get_command(app).commands["whatif"].commands)
def test_each_whatif_follows_its_schema(tk, sample, name):
    validate(f"whatif-{name}", tk("whatif", name, "--json").out)


def test_ingest_follows_its_schema(tk):
    Path("notes.txt").write_text("Not a log.")
    log = write_lines([chat(user("Hello"), says("Hi")), 7])
    validate("ingest", tk("ingest", log, "notes.txt", "--json", status=2).out)


def test_every_command_with_json_is_covered():
    commands = typer.main.get_command(app).commands
    with_json = {name for name, each in commands.items() if any(p.name == "json" for p in each.params)}
    assert with_json == {"ingest", *(call.split()[0] for call in CALLS)}
