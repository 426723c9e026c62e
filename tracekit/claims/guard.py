"""The live guard: check an answer in the agent's own process, before it is sent."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tracekit.claims import log
from tracekit.claims.calls import Call, ToolEffect, leaves
from tracekit.claims.log import ToolLog, Verdict
from tracekit.claims.rules import Rules
from tracekit.core import config_loading
from tracekit.core.formatting import clip, printable
from tracekit.core.jsontext import as_text, first
from tracekit.lexicon.names import split_name
from tracekit.spans.messages import read_message, read_tools

_SECRET = re.compile(r"pass|secret|token|key|auth|pin|cvv|card_?n|ssn|iban", re.IGNORECASE)
_RECEIPT_VALUES = 3


def check_claims(
    text: str, calls: Iterable[Any], *, tools: Iterable[Any] | None = None, request: str | None = None
) -> list[Verdict]:
    """A verdict for each action that `text` claims. Text in a language that is not covered gets one
    verdict, "not_evaluated". Block an answer on `is_phantom`; a "doubtful" verdict is only worth logging.

    Args:
        text: The answer that is about to be sent.
        calls: The tool calls so far, oldest first: `run.calls`; dicts with `name` and optionally
            `arguments`, `result` and `failed`; `(name, arguments, result)` tuples; or bare names.
            Chat messages in the OpenAI, Anthropic or Ollama shape will also do.
        tools: The tools on offer, as names or definitions. They sharpen the verdicts.
        request: What the user asked for.

    Example:
        verdicts = check_claims("I've refunded you.", [("issue_refund", {"order": "A-1"}, "Error: declined")])
        assert verdicts[0].is_phantom
    """
    rules = _rules()
    said = log.read(text or "", rules)
    verdicts = []
    if said:
        record = ToolLog(rules)
        record.offer(read_tools(list(tools or ())))
        if request:
            record.add_user_message(request)
        _replay(calls, record)
        verdicts = record.check(said)
    if not said.is_covered:
        verdicts.append(Verdict("not_evaluated", clip(text, 200), None, None, "the language is not covered"))
    return verdicts


def receipt(calls: Iterable[Any], tools: Iterable[Any] | None = None, forgotten: int = 0) -> str:
    """What was done and what was not, from the tool log alone. Lookups are left out."""
    record = ToolLog(_rules())
    record.offer(read_tools(list(tools or ())))
    changes = [effect for effect in _replay(calls, record) if effect.actions]
    succeeded = {(effect.tool.name, effect.argument_text) for effect in changes if effect.ok}
    failures = dict.fromkeys(
        _line(d) for d in changes if not d.ok and (d.tool.name, d.argument_text) not in succeeded
    )
    done = [_line(effect) for effect in changes if effect.ok]
    sections = ["\n".join(["Done:", *done]) if done else "Nothing was changed."]
    if failures:
        sections.append("\n".join(["Failed:", *failures]))
    if forgotten:
        sections.insert(0, f"The first {forgotten:,} tool calls are not listed. After those:")
    return "\n\n".join(sections)


def _line(effect: ToolEffect) -> str:
    title = " ".join(split_name(effect.tool.name.rpartition("__")[2])).capitalize() or effect.tool.name
    shown = [
        f"{key.replace('_', ' ')}: {value}" if key else str(value)
        for key, value in leaves(effect.arguments)
        if value is not None and len(str(value)) <= 60 and not _SECRET.search(key) and effect.command is None
    ]
    details = f" ({', '.join(shown[:_RECEIPT_VALUES])})" if shown else ""
    return printable("- " + clip(title + details, 300))


def _replay(calls: Iterable[Any], record: ToolLog) -> list[ToolEffect]:
    effects: list[ToolEffect] = []
    for item in calls:
        if not (isinstance(item, Mapping) and "role" in item):
            effects.append(record.add(_as_call(item)))
        elif message := read_message(dict(item)):
            if message.role == "user" and message.text:
                record.add_user_message(message.text)
            elif message.role == "assistant" and message.text:
                record.add_answer(message.text)
            effects += [
                record.add(_Requested(r.name, r.arguments, None, "requested", r.id)) for r in message.requests
            ]
            for result in message.results:
                waiting = [
                    effect.call
                    for effect in effects
                    if isinstance(effect.call, _Requested) and effect.call.status == "requested"
                ]
                for call in ([call for call in waiting if call.id == result.id] or waiting)[:1]:
                    call.result, call.status = result.text, "failed" if result.failed else None
    return effects


class _Requested(Call):
    def __init__(self, name: str, arguments: Any, result: Any, status: str, id: str | None) -> None:
        super().__init__(name, arguments, result, status)
        self.id = id


def _as_call(item: Any) -> Call:
    if isinstance(item, str):
        return Call(item)
    if isinstance(item, tuple | list):
        return Call(str(item[0]), *item[1:3])
    names = (
        "name",
        "tool",
        "arguments",
        "args",
        "input",
        "result",
        "output",
        "failed",
        "error",
        "is_error",
        "status",
        "ok",
        "success",
    )
    fields = dict(item) if isinstance(item, Mapping) else {name: getattr(item, name, None) for name in names}
    if isinstance(function := fields.get("function"), Mapping):
        fields |= function
    name = as_text(first(fields, "name", "tool"))
    if name is None:
        raise TypeError(f"a tool call needs a name; got a {type(item).__name__} without one")
    has_failed = any(fields.get(key) for key in ("failed", "error", "is_error")) or fields.get("status") in (
        "failed",
        "error",
    )
    has_failed = has_failed or fields.get("ok") is False or fields.get("success") is False
    status = "failed" if has_failed else "requested" if fields.get("status") == "requested" else None
    return Call(
        name, first(fields, "arguments", "args", "input"), first(fields, "result", "output", "error"), status
    )


def _rules() -> Rules:
    return _rules_for(Path.cwd(), os.environ.get("TRACEKIT_CONFIG"))


@functools.lru_cache(maxsize=8)
def _rules_for(folder: Path, file: str | None) -> Rules:
    """The arguments are the cache's key: the settings file is read once."""
    return Rules(config_loading.load().claims)
