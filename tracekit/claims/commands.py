"""Split a shell script into its commands."""

from __future__ import annotations

import contextlib
import functools
import io
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

_MAX_SCRIPT = 20_000
_OPERATORS = "();<>|&\n`"
# shlex knows no here-documents or comments, whose text may hold a stray quote.
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:^\s*\1\s*$|\Z)", re.DOTALL | re.MULTILINE)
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
    script = _COMMENT.sub("", _HEREDOC.sub(r"\2", script[:_MAX_SCRIPT])).replace("\\\n", " ").strip()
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
    stream = io.StringIO(script)
    lexer = shlex.shlex(stream, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    start = 0
    with contextlib.suppress(ValueError):
        for token in lexer:
            written, start = script[max(start - 1, 0) : stream.tell()], stream.tell()
            is_quoted = any(form in written for form in (f'"{token}"', f"'{token}'", f"\\{token}"))
            yield token, not token.strip(_OPERATORS) and not is_quoted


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
