"""Checks for edits that damage a file."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

import polars as pl

from tracekit.checks import file_access
from tracekit.checks.facts import CONTENT, TOOLS, Facts, Trend
from tracekit.checks.inputs import Runs
from tracekit.checks.registry import check
from tracekit.checks.results import Outcome
from tracekit.checks.run_tree import Row, rows_of
from tracekit.claims.calls import leaves
from tracekit.core.formatting import clip
from tracekit.lexicon.names import split_name

_OMISSION = (
    r"(?i)unchanged|same|existing|omitted|remain|rest|as (?:before|is|they|it)|previous|original|other|else"
)
_OLD_PART = r"(?:keep )?(?:(?:the|all) )?(?:rest|remainder|remaining|other|existing|previous|original|everything else)\b"
_LEFT_AS_IT_WAS = (
    r"\b(?:unchanged|omitted|as before|as is|as (?:they|it) (?:are|were|is|was)\W*$|(?:remains?|stays?|is|are) the same"
    r"|go(?:es)? here)"
)
_TEXT = (
    r"(?:code|file|module|class(?:es)?|functions?|methods?|imports|implementation|contents?|config\w*|settings"
    r"|sections?|document|tests|component|script|routes|styles)\b"
)
# Without an ellipsis it must speak of the file's own text: "Existing users stay the same" is an ordinary comment.
_SAYS_OMITTED = re.compile(
    rf"{_OLD_PART}(?:.*(?:\.\.\.|…)| (?:\w+ ){{0,3}}{_TEXT}.*{_LEFT_AS_IT_WAS})|.*\bomitted for brevity"
    rf"|(?:the )?rest (?:of (?:the )?{_TEXT}(?: here)?\W*$|(?:is )?{_LEFT_AS_IT_WAS})",
    re.IGNORECASE,
)
# "...rest," and "...other.items" spread a value in JavaScript.
_AFTER_ELLIPSIS = re.compile(rf"{_OLD_PART} +[a-z]|.*{_LEFT_AS_IT_WAS}(?!\w|,$)", re.IGNORECASE)
# A line that is all comment, or that opens with a bracket or an ellipsis. The group is what leads up to its words.
_ASIDE = re.compile(
    r"^[ \t]*((?:#|//|\{?/\*|<!--|--|;|%|\[|\(|\.\.\.|…)[^\w\n]{0,12})(\w.{0,150})$", re.MULTILINE
)
_HERE_DOCUMENT = re.compile(r"^(.{0,300}<<-? ?['\"]?(\w+)['\"]?.{0,300})\n", re.MULTILINE)
_WHOLE_FILE = frozenset(("write", "create", "save", "overwrite", "put"))
# Some edit tools take such comments by design, and merge the rest in.
_PART_OF_FILE = frozenset(("append", "insert", "patch", "diff", "old", "search", "edits", "line"))
_RESTORES = re.compile(r"\bgit (?:checkout|restore|reset|stash)\b|undo|revert")


@check(
    "placeholder-overwrite",
    mast="1.1",
    facts=Facts(trend=Trend("runs that overwrote a file with a placeholder"), needs=(TOOLS, CONTENT)),
)
def placeholder_overwrite(data: Runs) -> Iterator[Outcome]:
    """A file was overwritten with a placeholder for the part that should have stayed.

    A call writes a whole file, and one of its lines stands for omitted text, in English, as
    "# ... rest unchanged ..." does. It is `info` if nothing earlier in the run names the file, or if the
    agent later writes to it again or restores it.

    Why it matters: the omitted part of the file is gone.
    False alarms: a document or a template that shows such a line on purpose.
    What to do: Give the agent a tool that edits part of a file, and make the write tool refuse such lines.
    """
    changes = data.calls.filter(~pl.col("reads"), status="succeeded")
    suspects = changes.filter(pl.col("arguments").str.contains(_OMISSION))
    found = [
        (call["run_id"], call["step"], *each)
        for call in rows_of(
            suspects.select("run_id", "step", "name", "arguments", "result", "status", "reads")
        )
        for each in _placeholders(call)
    ]
    runs = {
        run.row["run_id"]: run
        for run in data.view(suspects.filter(pl.col("run_id").is_in([f[0] for f in found])))
    }
    for run_id, step, path, line in found:
        run, name = runs[run_id], posixpath.basename(path)
        call, before = run.steps[step - 1], run.steps[: step - 1]
        given = [each["text"] if each["kind"] == "user" else each["result"] for each in before]
        if any(line in text for text in given if text):  # The file, or the request, already had that line.
            continue
        existed = any(name in text for text in (*given, *(each["arguments"] for each in before)) if text)
        is_repaired = any(_repairs(later, name) for later in run.calls if later["step"] > step)
        yield run.work_of(call).finding(
            f'{call["name"]} wrote the whole of "{clip(path, 80)}" with a placeholder where its content should be: '
            f'"{clip(line, 100)}".',
            [call],
            severity=None if existed and not is_repaired else "info",
            evidence={"tool": call["name"], "path": clip(path, 200), "quote": clip(line, 100)},
        )


def _placeholders(call: Row) -> Iterator[tuple[str, str]]:
    """The files that the call wrote whole, each with its first line that stands for omitted text."""
    return ((path, line) for path, text in _whole_files(call) if (line := _placeholder(text)))


def _placeholder(text: str) -> str | None:
    for aside in _ASIDE.finditer(text):
        has_ellipsis = "..." in aside[1] or "…" in aside[1]
        if _SAYS_OMITTED.match(aside[2]) or (has_ellipsis and _AFTER_ELLIPSIS.match(aside[2])):
            return aside[0].strip()
    return None


def _whole_files(call: Row) -> Iterator[tuple[str, str]]:
    effect = file_access.effect_of(call)
    if effect.command is not None:
        if "<<" not in effect.command or not _placeholder(effect.command):
            return
        for start in list(_HERE_DOCUMENT.finditer(effect.command))[:20]:
            paths = [path for path in file_access.written(call) if posixpath.basename(path) in start[1]]
            if paths and re.search(r"\b(?:cat|tee)\b", start[1]) and not re.search(r">>| -a\b", start[1]):
                yield paths[0], effect.command[start.end() :].partition(f"\n{start[2]}")[0]
        return
    values = [(key, value) for key, value in leaves(effect.arguments) if value is not None]
    modes = (str(value) for key, value in values if key in ("command", "mode", "action"))
    words = {*effect.tool.words, *(word for mode in modes for word in split_name(mode[:40]))}
    keys = {word for key, value in values if value is not False for word in split_name(key)}
    if (
        words & _WHOLE_FILE
        and not (words | keys) & _PART_OF_FILE
        and len(paths := file_access.written(call)) == 1
    ):
        yield paths[0], max((value for _, value in values if isinstance(value, str)), key=len)


def _repairs(call: Row, name: str) -> bool:
    if call["status"] != "succeeded" or call["reads"]:
        return False
    is_restore = _RESTORES.search(f"{call['name']} {(call['arguments'] or '')[:200]}")
    return bool(is_restore) or name in map(posixpath.basename, file_access.written(call))
