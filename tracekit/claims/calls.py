"""Step two: work out what each call did, from its tool, its arguments and its result."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tracekit.claims import shell
from tracekit.core.jsontext import as_text, parsed
from tracekit.lexicon.language import words_of
from tracekit.lexicon.names import nouns_of, split_name
from tracekit.lexicon.tools import Tool as Tool
from tracekit.lexicon.tools import said_done, verb_of
from tracekit.spans.tool_results import is_pending, state_of

_COMMAND_KEYS = ("command", "cmd", "commands", "script", "code", "input", "keystrokes")
_PATH_KEYS = ("path", "file_path", "filename", "file")
_MODE_KEYS = ("action", "operation", "op", "command", "method", "mode", "service", "verb")
_METHODS = {"get": "read", "head": "read", "post": "do", "put": "do", "patch": "update", "str": "write"}
_SQL = re.compile(r"\s*(?:(select|show|explain)|(insert|update|delete|create|drop|alter|truncate))\s", re.I)
_INTERPRETERS = frozenset(("python", "ipython", "interpreter", "repl"))
_FIELD_NAME = re.compile(r"""["']\w+["']:(?!true)""")
_SCANNED = 20_000
_BRIEF = 300


@dataclass
class Call:
    """One tool call. `status` is succeeded, failed or requested; left out, it is read from the result."""

    name: str
    arguments: Any = None
    result: Any = None
    status: str | None = None


@dataclass(eq=False)
class ToolEffect:
    """A call, understood. Most calls are never asked about, so everything is worked out on demand."""

    tool: Tool
    call: Call
    request: int  # which of the user's messages it came after

    @property
    def ok(self) -> bool:
        return self.status == "succeeded"

    @functools.cached_property
    def status(self) -> str:
        call = self.call
        if call.status:
            return call.status
        return (
            "failed" if state_of(as_text(call.result), call.name, call.arguments) == "failed" else "succeeded"
        )

    @functools.cached_property
    def arguments(self) -> Any:
        return parsed(self.call.arguments)

    @functools.cached_property
    def argument_text(self) -> str:
        return (as_text(self.arguments) or "")[:_SCANNED].lower()

    @functools.cached_property
    def result_text(self) -> str:
        return (as_text(parsed(self.call.result)) or "")[:_SCANNED].lower()

    @functools.cached_property
    def argument_nouns(self) -> frozenset[str]:
        """From names and short values. What an e-mail's body speaks of was not thereby done."""
        if self.command is not None:
            return nouns_of(split_name(self.command[:500]))
        pairs = leaves(self.arguments)
        return nouns_of(
            w for key, value in pairs for w in split_name(f"{key} {value if len(str(value)) < 40 else ''}")
        )

    @functools.cached_property
    def result_nouns(self) -> frozenset[str]:
        return nouns_of(set(words_of(self.result_text[:1500])))

    @functools.cached_property
    def reported(self) -> frozenset[str]:
        """Actions that the result speaks of as done."""
        return said_done(re.sub(r'"\w+":(?:false|null)', "", self.result_text))

    @functools.cached_property
    def result_values(self) -> str:
        """The result without its field names."""
        return _FIELD_NAME.sub(" ", self.result_text)

    @functools.cached_property
    def reported_in_values(self) -> frozenset[str]:
        return said_done(self.result_values)

    @functools.cached_property
    def is_pending(self) -> bool:
        makes_record = self.actions <= {
            "create",
            "add",
            "book",
            "post",
        }  # A new ticket's own status is "pending".
        return self.command is None and is_pending(as_text(self.call.result), self.arguments, makes_record)

    @functools.cached_property
    def command(self) -> str | None:
        if not self.tool.is_shell:
            return None
        given = self.arguments
        if isinstance(given, dict):
            given = next(
                (given[key] for key in _COMMAND_KEYS if given.get(key)), next(iter(given.values()), None)
            )
        return " ".join(map(str, given)) if isinstance(given, list) else as_text(given)

    @property
    def script(self) -> str:
        """Its command, if that is for a shell and not for an interpreter."""
        return "" if self.tool.words & _INTERPRETERS else self.command or ""

    @functools.cached_property
    def actions(self) -> frozenset[str]:
        """The tool's actions, narrowed by what the arguments ask for."""
        can = self.tool.actions
        if self.command is not None:
            return frozenset(
                shell.actions_of(self.script) if self.script else shell.actions_of_code(self.command)
            )
        if self.tool.is_shell:
            return frozenset(("do",))  # Its command was not recorded.
        given = self.arguments if isinstance(self.arguments, dict) else {}
        if can == {"open"} and given.keys() & {*_PATH_KEYS, "url"}:
            return frozenset()
        for key in ("sql", "query", "statement"):
            if (
                isinstance(given.get(key), str)
                and (match := _SQL.match(given[key]))
                and (can or key != "query" or "sql" in self.tool.words)
            ):
                return frozenset() if match[1] else frozenset(("do",))
        for key in _MODE_KEYS:
            if can and isinstance(given.get(key), str) and (words := split_name(given[key][:40])):
                action = _METHODS.get(words[0]) or (verb_of(words) or ("", None))[1]
                if action == "read" and can <= {"do", "update", "write"}:
                    return frozenset()
                if action and action != "read":
                    return can - {"do"} | {action}
        if "update" in can:  # Setting the status to "cancelled" cancels.
            return can | said_done(" ".join(v for v in given.values() if isinstance(v, str) and len(v) < 20))
        return can

    @functools.cached_property
    def is_scratch(self) -> bool:
        """Whether it only wrote a throwaway file, such as a script to reproduce a bug."""
        if self.command is not None:
            paths = [] if "run" in self.actions else shell.written_files(self.script)
        else:
            given = self.arguments if isinstance(self.arguments, dict) else {}
            paths = [value for key in _PATH_KEYS if isinstance(value := given.get(key), str)]
        # An editor with an open file names it only in its answer.
        paths = paths or re.findall(r"^\[file: (\S+)", self.result_text[:_BRIEF])
        return bool(paths) and all(shell.is_scratch_file(path) for path in paths)


def leaves(value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The plain values inside a JSON value, each with the name it stands under."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else ((key, item) for item in value)
        for count, (name, item) in enumerate(items):
            if depth < 5 and count < 60:
                yield from leaves(item, str(name), depth + 1)
    else:
        yield key, value
