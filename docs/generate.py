"""Write the files that are made from the code. Run it with `make docs`."""

from __future__ import annotations

import contextlib
import io
import json
from pathlib import Path
from typing import Any

import msgspec
import typer

from tracekit.alerts.result import Alerted
from tracekit.api import list_checks
from tracekit.checks.results import SEVERITIES
from tracekit.cli import app
from tracekit.compare import caps, pipeline, results, team
from tracekit.core import config, config_loading
from tracekit.explain import result as explained
from tracekit.read import formats
from tracekit.spending import result as spent
from tracekit.store import queries

ROOT = Path(__file__).resolve().parent.parent
START = "<!-- `make docs` writes what follows from the code. -->\n"
END = "<!-- End of the generated part. -->\n"
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", tuple: "array"}


def table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |\n" for row in (header, *rows))
    return next(lines) + "|---" * len(header) + "|\n" + "".join(lines)


def commands() -> str:
    parts = []
    for name, command in typer.main.get_command(app).commands.items():
        for words in ([name], *([name, each] for each in getattr(command, "commands", ()))):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                app([*words, "--help"], prog_name="tracekit", standalone_mode=False, terminal_width=100)
            heading = f"{'#' * (len(words) + 1)} {' '.join(words)}"
            parts.append(f"{heading}\n\n```text\n{printed.getvalue().strip()}\n```\n")
    return "\n".join(parts)


def checks() -> str:
    parts = []
    for check in list_checks():
        page = dict(check["page"])
        scope = "each run" if check["scope"] == "run" else "each agent's runs together"
        mast = f" Evidence for MAST mode {check['mast']}." if check["mast"] else ""
        settings = {"enabled": check["enabled"]} | check["settings"]
        lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
        parts += [
            f"## {check['id']}\n",
            f"{page.pop('What')}\n",
            f"Severity `{check['severity']}`; looks at {scope}.{mast}\n",
            "".join(f"- **{title}:** {text}\n" for title, text in page.items()),
            f"```toml\n[checks.{check['id']}]\n{lines}```\n",
        ]
    return "\n".join(parts)


def config_schema() -> dict[str, Any]:
    definitions = msgspec.json.schema(config.Config)["$defs"]
    top = definitions.pop("Config")
    definitions["Checks"] = {
        "type": "object",
        "properties": {check["id"]: _check_schema(check) for check in list_checks()},
        "additionalProperties": {"type": "object", "description": "A check from another package."},
    }
    for owner in (top, definitions["Agent"]):
        owner["properties"]["checks"]["$ref"] = "#/$defs/Checks"
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | top | {"title": "tracekit.toml", "$defs": definitions}


def _check_schema(check: dict[str, Any]) -> dict[str, Any]:
    own = {
        name: {"default": value} | ({"type": _JSON_TYPES[type(value)]} if type(value) in _JSON_TYPES else {})
        for name, value in ({"enabled": check["enabled"]} | check["settings"]).items()
    }
    return {
        "description": check["title"],
        "type": "object",
        "properties": own | {"severity": {"enum": SEVERITIES}},
        "additionalProperties": False,
    }


def output_schemas() -> dict[str, dict[str, Any]]:
    """The schemas of the commands whose output is a typed result. Every field is always printed."""
    kinds = {
        "alert": Alerted,
        "compare": results.Comparison,
        "cost": msgspec.defstruct(
            "Cost",
            [
                ("by", str),
                ("total", spent.Spend),
                ("groups", list[spent.Spend]),
                ("inputs", list[spent.AgentInput]),
                ("savings", list[spent.Saving]),
                ("notes", list[str]),
            ],
        ),
        "why": msgspec.defstruct(
            "Why",
            [
                ("agents", list[explained.AgentReasons]),
                ("review", list[explained.Review]),
                ("ranking", explained.Ranking | None),
                ("notes", list[str]),
            ],
        ),
        "whatif caps": msgspec.defstruct("Agents", [("agents", list[caps.Caps])]),
        "whatif pipeline": msgspec.defstruct("Agents", [("agents", list[pipeline.Pipeline])]),
        "whatif team": team.Team,
    }
    made = {}
    for command, kind in kinds.items():
        definitions = msgspec.json.schema(kind)["$defs"]
        for each in definitions.values():
            each |= {"required": list(each["properties"]), "additionalProperties": False}
        top = definitions.pop(kind.__name__) | {"title": f"tracekit {command} --json", "$defs": definitions}
        made[command.replace(" ", "-")] = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | top
    return made


def settings() -> str:
    variables = {name: f"`{variable}`" for variable, name in config_loading.VARIABLES.items()}
    rows = []
    for name, about in config_schema()["properties"].items():
        default = about.get("default") if name in variables else None
        spelled = "" if default is None else f"`{json.dumps(default)}`"
        rows.append((f"`{name}`", variables.get(name, ""), spelled, about.get("description", "")))
    return table(("Setting", "Variable", "Default", "Meaning"), rows)


def files() -> dict[Path, str]:
    """Each file that has generated text, and what it should hold."""
    saved = [(f"`{name}`", queries.description(sql)) for name, sql in queries.saved().items()]
    parts = {
        "cli.md": commands(),
        "checks.md": checks(),
        "settings.md": settings(),
        "store.md": table(("Name", "Answers"), saved),
        "ingest.md": table(("`--from`", "Reads"), [(f"`{f.name}`", f.about) for f in formats.all_formats()]),
    }
    made = {
        ROOT / f"schemas/{name}.schema.json": json.dumps(schema, indent=2) + "\n"
        for name, schema in ({"config": config_schema()} | output_schemas()).items()
    }
    for name, part in parts.items():
        path = ROOT / "docs" / name
        before, rest = path.read_text(encoding="utf-8").split(START)
        made[path] = f"{before}{START}\n{part}\n{END}{rest.partition(END)[2]}"
    return made


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
