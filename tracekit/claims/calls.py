"""Step two: work out what each call did, from its tool, its arguments and its result."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tracekit.claims import shell
from tracekit.core.jsontext import as_text, parsed
from tracekit.lexicon.language import codes, language, words_of
from tracekit.lexicon.names import nouns_of, split_name
from tracekit.lexicon.tools import Tool as Tool
from tracekit.lexicon.tools import said_done, verb_of
from tracekit.spans.tool_results import reports_failure

_COMMAND_KEYS = ("command", "cmd", "commands", "script", "code", "input", "keystrokes")
_PATH_KEYS = ("path", "file_path", "filename", "file")
_MODE_KEYS = ("action", "operation", "op", "command", "method", "mode", "service", "verb")
_METHODS = {"get": "read", "head": "read", "post": "do", "put": "do", "patch": "update", "str": "write"}
_SQL = re.compile(r"\s*(?:(select|show|explain)|(insert|update|delete|create|drop|alter|truncate))\s", re.I)
_OUTCOME_KEYS = (
    "status",
    "state",
    "result",
    "outcome",
    "message",
    "msg",
    "reason",
    "detail",
    "note",
    "text",
    "content",
)
_INTERPRETERS = frozenset(("python", "ipython", "interpreter", "repl"))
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

    @functools.cached_property
    def ok(self) -> bool:
        status = self.call.status
        if status != "succeeded" if status else reports_failure(as_text(self.call.result)):
            return False
        if self.command is not None:
            return not shell.failed(self.command, self.result_text)
        return not self.actions or not self._was_refused()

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

    def _was_refused(self) -> bool:
        """For a lookup, "not found" is an answer. For a change, it means that nothing changed."""
        result = parsed(self.call.result)
        if isinstance(result, str):
            texts = [result] if len(result) < _BRIEF else []
        else:
            fields = dict(leaves(result)) if len(self.result_text) < 2 * _BRIEF else {}
            if any(self._denies_outcome(key, value) for key, value in fields.items()):
                return True
            is_small = len(fields) <= 3
            texts = [v for k, v in fields.items() if isinstance(v, str) and (is_small or k in _OUTCOME_KEYS)]
        refusals = (match[0] for text in texts for match in _refusal().finditer(text.lower()))
        return any(each not in self.argument_text and not said_done(each) & self.actions for each in refusals)

    def _denies_outcome(self, key: str, value: Any) -> bool:
        """As {"sent": false} or {"deleted": 0} does."""
        if value is None:  # The very thing that the tool makes is absent: {"booking": null}
            named = {lang.in_english(key) or key for lang in map(language, codes())}
            is_its_own = (
                nouns_of(named) & self.tool.nouns or language("en").action_of_noun(key) in self.actions
            )
            return bool(is_its_own) and not self.actions & {"delete", "cancel", "update", "disable"}
        if value not in (False, 0) or key.lower() in self.argument_text:
            return False
        return bool(said_done(" ".join(split_name(key)[-1:])) & (self.actions | {"do", "write"}))


def leaves(value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The plain values inside a JSON value, each with the name it stands under."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else ((key, item) for item in value)
        for count, (name, item) in enumerate(items):
            if depth < 5 and count < 60:
                yield from leaves(item, str(name), depth + 1)
    else:
        yield key, value


@functools.cache
def _refusal() -> re.Pattern[str]:
    phrases = "|".join(
        re.escape(p).replace(r"\ ", "[ _]") for code in codes() for p in language(code).refusals
    )
    return re.compile(rf"(?<![^\W_])(?<!\bno )(?<!\b0 )(?<!without )(?:{phrases})|^[45]\d\d:")
