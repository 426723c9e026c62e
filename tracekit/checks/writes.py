"""What the checks on calls and their arguments share: which tools write, and findings about calls."""

from __future__ import annotations

from typing import Any

import polars as pl

from tracekit.checks.inputs import Runs, only_reads
from tracekit.checks.results import Finding
from tracekit.checks.run_tree import Row
from tracekit.core.config import Settings
from tracekit.core.formatting import clip
from tracekit.derive.invocations import HANDOFF
from tracekit.lexicon.tools import describe

# Running, opening and the like change no record, and their failures are part of the work.
_NO_RECORD = frozenset(("run", "test", "build", "open", "download", "install"))
# Tools that work a screen or a terminal, or keep the agent's own notes.
_OWN_WORK = frozenset(
    ("keys", "keystrokes", "input", "browser", "click", "mouse", "go", "cursor", "todo", "todos")
)


def action_of(settings: Settings, name: str | None) -> frozenset[str]:
    """What a tool changes, by its name. Empty if it reads, hands over, or its name does not say."""
    tool = describe(name or "")
    if not tool.is_known or tool.is_shell or tool.actions & _NO_RECORD or is_handoff(name):
        return frozenset()
    return frozenset() if only_reads(settings, tool.name) or tool.words & _OWN_WORK else tool.actions


def is_handoff(name: str | None) -> bool:
    words = describe(name or "").words
    return bool(HANDOFF.match(name or "")) and words.isdisjoint(("account", "savings", "bank", "wallet"))


def writes_of(data: Runs) -> pl.DataFrame:
    """The calls of tools that change something."""
    return data.calls.filter(
        pl.col("name").is_in([n for n in data.calls["name"].unique() if action_of(data.settings, n)])
    )


def quoted(text: str) -> str:
    return '"' + clip(text, 100).removesuffix(".").replace('"', "'") + '"'


def at_calls(message: str, calls: list[Row], **fields: Any) -> Finding:
    return Finding(
        message=message,
        agent=calls[0]["agent"],
        run_id=calls[0]["run_id"],
        turns=sorted({call["turn"] for call in calls if call["turn"]}),
        steps=[call["step"] for call in calls],
        **fields,
    )
