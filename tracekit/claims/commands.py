"""Split a shell script into its commands."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

_MAX_SCRIPT = 20_000
_OPERATORS = "();<>|&\n`"
# The words of a POSIX shell, as shlex reads them, at a tenth of its cost.
_QUOTING = re.compile(r"""'([^']*)'|"([^"\\]*(?:\\.[^"\\]*)*)"|\\(.)""", re.DOTALL)
_ESCAPE = re.compile(r'\\(["\\])')
_TOKEN = re.compile(
    rf"""[{_OPERATORS}]+|(?=[^ \t\r])(?:[^ \t\r{_OPERATORS}'"\\]+|{_QUOTING.pattern})*(?P<unclosed>['"\\])?""",
    re.DOTALL,
)
# Here-documents and comments go first, since their text may hold a stray quote.
_HEREDOC = re.compile(
    r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n(?:(?:[^\n]*\n)*?\s*\1\s*$|.*)", re.DOTALL | re.MULTILINE
)
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_ASSIGNMENT = re.compile(r"\w+=")
_WRAPPERS = frozenset("sudo env time nice exec xargs npx timeout then do else if while ! {".split())  # noqa: SIM905
_RUNNERS = frozenset(("uv", "poetry", "pipenv", "pdm", "conda", "bundle"))  # as in "uv run pytest"
_SHELLS = frozenset(("sh", "bash", "zsh"))
_EDITOR_COMMANDS = frozenset(("edit", "insert"))  # The new text follows on the next lines.


class Command(NamedTuple):
    path: str  # the program as it was written
    arguments: tuple[str, ...]
    outputs: tuple[str, ...]  # the files that its output is redirected to

    @property
    def program(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def operands(self) -> list[str]:
        return [word for word in self.arguments if not word.startswith("-")]


@functools.lru_cache(maxsize=1024)
def split(script: str) -> tuple[Command, ...]:
    """The commands in order, with those that `sudo`, `bash -c`, `find -exec` and their like start."""
    script = _HEREDOC.sub(r"\2", script[:_MAX_SCRIPT])
    script = (_COMMENT.sub("", script) if "#" in script else script).replace("\\\n", " ").strip()
    if script.partition(" ")[0] in _EDITOR_COMMANDS:
        script = script.partition("\n")[0]
    commands: list[Command] = []
    words: list[str] = []
    outputs: list[str] = []
    redirect = ""
    for token, is_operator in (*_tokens(script), (";", True)):
        if is_operator and token[-1] in "<>&" and token.strip("&;\n"):
            redirect = token
            words = words[:-1] if words and words[-1] in ("1", "2") else words
        elif is_operator:
            commands += _unwrapped(words, outputs)
            words, outputs, redirect = [], [], ""
        elif redirect:
            outputs += [token] if redirect.endswith(">") and not token.startswith("/dev/") else []
            redirect = ""
        else:
            words.append(token)
    return tuple(commands)


def _tokens(script: str) -> Iterator[tuple[str, bool]]:
    """Each token, and whether it is an operator. An unclosed quote ends them."""
    for found in _TOKEN.finditer(script):
        if found["unclosed"]:
            return
        token = _QUOTING.sub(_unquoted, found[0]) if found.lastindex else found[0]
        if token.strip(_OPERATORS):
            yield token, False
        else:
            written = script[found.start() : found.end() + 1]
            yield token, not any(form in written for form in (f'"{token}"', f"'{token}'", f"\\{token}"))


def _unquoted(part: re.Match[str]) -> str:
    return _ESCAPE.sub(r"\1", part[2]) if part[2] else part[1] or part[3] or ""


def _unwrapped(words: list[str], outputs: list[str]) -> list[Command]:
    at = 0
    while at < len(words):
        if words[at] in _RUNNERS and words[at + 1 : at + 2] in (["run"], ["exec"]):
            at += 1
        elif not (
            words[at] in _WRAPPERS or _ASSIGNMENT.match(words[at]) or (at and words[at][:1] in "-0123456789")
        ):
            break
        at += 1
    path, *arguments = words[at:] or [""]
    command = Command(path, tuple(arguments), tuple(outputs))
    if command.program in _SHELLS and len(arguments) > 1 and arguments[0] in ("-c", "-lc", "-ec"):
        return [*split(" ".join(arguments[1:])), *_unwrapped([], outputs)]
    if command.program == "find" and "-exec" in arguments:
        return [command, *_unwrapped(arguments[arguments.index("-exec") + 1 :], [])]
    return [command] if path or outputs else []
