"""Which files a tool call wrote or read, as far as its arguments tell."""

from __future__ import annotations

import posixpath
import re

from tracekit.checks.run_tree import Row
from tracekit.claims import shell
from tracekit.claims.calls import Call, ToolEffect, leaves
from tracekit.lexicon.tools import describe

_PATH_KEY = re.compile(r"(?:\w*_)?(?:path|file|file_?name|file_?path|artifact)s?", re.IGNORECASE)
_PLACE_KEY = re.compile(r"(?:\w*_)?(?:dest|destination|uri)s?", re.IGNORECASE)  # May as well hold a city
_LIKE_A_PATH = re.compile(r"[/\\]|\w\.\w{1,5}$")
_SOURCE_KEY = re.compile(r"src|source|from|input|template|attach", re.IGNORECASE)
_NOT_WRITING = frozenset(("run", "test", "send", "upload", "post", "open", "print", "call"))
_PATCHED = re.compile(r"^(?:\*\*\* (?:Add|Update|Delete) File: |\+\+\+ b/)(\S+)", re.MULTILINE)


def effect_of(call: Row) -> ToolEffect:
    if "effect" not in call:
        made = Call(call["name"] or "", call["arguments"], call["result"], call["status"])
        call["effect"] = ToolEffect(describe(made.name, only_reads=bool(call["reads"])), made, 0)
    return call["effect"]  # type: ignore[no-any-return]


def written(call: Row) -> list[str]:
    effect = effect_of(call)
    if call["status"] != "succeeded" or not effect.actions - _NOT_WRITING:
        return []
    if effect.command is not None:
        paths = [*shell.written_files(effect.script), *_PATCHED.findall(effect.command)]
    elif not effect.ok:
        return []
    else:
        texts = (
            value
            for _, value in leaves(effect.arguments)
            if isinstance(value, str) and "patch" in effect.tool.words
        )
        paths = [*_paths(effect, sources=False), *(path for text in texts for path in _PATCHED.findall(text))]
    return list(dict.fromkeys(posixpath.normpath(path) for path in paths if not path.startswith("/dev/")))


def read(call: Row) -> list[str]:
    effect = effect_of(call)
    if effect.command is not None:
        return [posixpath.normpath(path) for path in shell.shown_files(effect.script)]
    return [] if effect.actions else [posixpath.normpath(path) for path in _paths(effect, sources=True)]


def _paths(effect: ToolEffect, sources: bool) -> list[str]:
    return [
        value.replace("\\", "/")
        for key, value in leaves(effect.arguments)
        if isinstance(value, str)
        and 0 < len(value) < 500
        and (_PATH_KEY.fullmatch(key) or (_PLACE_KEY.fullmatch(key) and _LIKE_A_PATH.search(value)))
        and (sources or not _SOURCE_KEY.match(key))
    ]
