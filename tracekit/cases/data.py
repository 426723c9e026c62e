"""The JSON file beside a generated test. Everything that comes from the trace is in it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Literal

import msgspec

from tracekit.core.errors import TracekitError


class _Part(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    pass


class Result(_Part, kw_only=True):
    """What one tool call gave: a `result` that it returned, or an `error` that it raised."""

    tool: str
    arguments: dict[str, Any] | None = None  # None answers any arguments
    result: Any = None
    error: str | None = None
    from_run: str | None = None  # a successful run of the task, where the incident never made this call


class Expected(_Part, kw_only=True):
    tool: str
    arguments: dict[str, Any] | None = None


class Habits(_Part, kw_only=True):
    """What the store knew of the agent from its other runs. Some checks find nothing without it."""

    known_tools: list[str] = []
    relies_on_tools: bool = False
    is_unattended: bool = False


class CaseData(_Part, kw_only=True):
    format: Literal[1]
    run_id: str = ""
    agent: str = ""
    problems: list[str] = []  # what went wrong in the run, for the reader
    notes: list[str] = []  # what to check or add before relying on the test
    messages: list[str]
    expected: list[Expected] | None = None
    results: list[Result]
    habits: Habits = msgspec.field(default_factory=Habits)

    def text(self) -> str:
        """Characters that an editor would hide or obey are escaped."""
        text = json.dumps(msgspec.to_builtins(self), indent=2, ensure_ascii=False)
        lines = (line if line.isprintable() else "".join(map(_visible, line)) for line in text.split("\n"))
        return "\n".join(lines) + "\n"


def _visible(character: str) -> str:
    return character if character.isprintable() else json.dumps(character)[1:-1]


def read(path: Path) -> CaseData:
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=CaseData)
    except OSError as error:
        hint = "keep the .json file beside its test, under the same name."
        raise TracekitError(f"{path}: {error.strerror}.", hint) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise TracekitError(f"{path}: {error}.", "docs/testing.md describes the file.") from None
