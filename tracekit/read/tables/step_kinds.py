"""Tell what kind of step each row of an event log is."""

from __future__ import annotations

import functools
import re
from typing import Any

from tracekit.read.tables import keywords
from tracekit.read.tables.fields import claims, fold
from tracekit.read.tables.layout import Layout
from tracekit.read.tables.row_buffer import RowBuffer, is_missing

REQUEST = "request"  # the opening row of a model call, which a later row may complete

_EVENT_COLUMN = re.compile(r"(?:hook)?event(?:name|kind)|(?:message|msg|record|entry|log)type")
_FILLER = frozenset(("on", "event", "use", "execution", "exec", "api", "message", "submit", "chat"))
_TOOL, _MODEL = frozenset(("tool", "function")), frozenset(("llm", "model", "assistant", "inference"))
_RUN = frozenset(("run", "session", "episode", "trace", "workflow"))
_OPENS = frozenset(("start", "started", "begin", "pre", "before", "request", "requested", "init"))
_CALLS = frozenset(("call", "called", "invoke", "invoked", "invocation"))
_CLOSES = frozenset(
    "end ended finish finished complete completed completion done post after result response output"  # noqa: SIM905
    " success error failed failure".split()
)
_OF_WORK = (
    _TOOL | _MODEL | _CALLS | {"response", "completion", "generation", "reply", "text", "command", "action"}
)


def _words(label: str) -> frozenset[str]:
    return frozenset(re.findall("[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", label[:80]).lower())) - _FILLER


@functools.lru_cache(maxsize=1024)
def of_label(label: str) -> str | None:
    """A known kind, or one put together from a subject and a phase: `tool.started`, `on_llm_end`."""
    words = _words(label)
    phase = words - _TOOL - _MODEL - _RUN
    if words & _MODEL and not words & _TOOL and phase & _OPENS and phase <= _OPENS | _CALLS:
        return REQUEST
    if known := keywords.kind(label):
        return known
    if words & {"user", "human"} and words <= {"user", "human", "prompt", "input", "query", "turn"}:
        return "user"
    if words & {"ai", "agent", "final"} and re.fullmatch(r"[a-z]+(?:message|response|reply)", fold(label)):
        return "model" if len(words - {"response", "reply"}) == 1 else None
    if words == {"system"}:
        return "system"
    if not phase <= _OPENS | _CALLS | _CLOSES:
        return None
    if words & _TOOL:
        return "result" if phase & _CLOSES else "call" if phase else "tool"
    if words & _MODEL or words == {"completion"}:
        return "model"
    return ("end" if phase & _CLOSES else "note") if words & _RUN and phase else None


def is_call(label: str) -> bool:
    """Whether a model's row is named like `llm_call`: a whole call, unless a row with its response follows."""
    return bool(_words(label) & _CALLS) and not is_response(label)


def is_response(label: str) -> bool:
    return bool(_words(label) & _CLOSES)


def suggests_work(label: str) -> bool:
    """Whether rows of an unknown kind may be model or tool calls, going by its name."""
    return bool(_words(label) & _OF_WORK) or "message" in fold(label)


def has_phase(label: str) -> bool:
    """Whether an unknown kind may be one of several rows about the same call."""
    return bool(_words(label) & (_OPENS | _CLOSES | {"delta", "chunk", "update", "updated"}))


def columns_of(buffer: RowBuffer, layout: Layout) -> list[str]:
    """The columns that say what a row is. A `type` that only sorts rows into categories is none."""
    found = [layout.columns["kind"]] if "kind" in layout.columns else []
    for name in layout.others:
        is_candidate = _EVENT_COLUMN.fullmatch(fold(name)) or any(f == "kind" for f, _, _ in claims(name))
        column = buffer.columns[name]
        if is_candidate and column.short and "." not in name:
            labels = {str(value) for value in column.sample}
            known = [label for label in labels if of_label(label)]
            is_compound = any(len(_words(label)) > 1 for label in known)
            if is_compound or (known and (column.filled < buffer.count or 2 * len(known) > len(labels))):
                found.append(name)
    return found


def label_of(row: dict[str, Any], columns: list[str]) -> str | None:
    """The most telling of a row's labels: of the type `message` and the role `user`, the role."""
    labels = [str(row[name]) for name in columns if not is_missing(row.get(name))]
    return min(labels, key=_vagueness) if len(labels) > 1 else next(iter(labels), None)


def _vagueness(label: str) -> int:
    kind = of_label(label)
    return 3 if kind is None else 2 if fold(label) in ("message", "turn", "chat") else int(kind == "model")
