"""Find text in runs by scanning their steps."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable

import polars as pl

from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import digest, valid_text
from tracekit.store.connection import Connection, frame, register_ids, rows_of

_FIELDS = ("text", "arguments", "result", "error")
_LONGEST = 1000
_BEFORE, _AFTER = 100, 200  # characters shown around a match
_MASKED = 4000  # characters on each side, so that a secret which the excerpt cuts is still recognised
_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", '"': '"', "/": "/"}
_ESCAPE = re.compile(r'(?:\\+u[0-9a-fA-F]{4})+|\\+["/]|\\[nrt]')
_IN_A_STEP = " OR ".join(f"regexp_matches({name}, $pattern)" for name in _FIELDS)


def pattern(text: str) -> str:
    """A regular expression for `text` in any case, as it is written or as JSON escapes it.

    DuckDB and Python's `re` both accept it, so it can also mark the match in an excerpt.
    """
    if len(text) > _LONGEST:
        raise TracekitError(
            f"the search text has {len(text):,} characters; the limit is {_LONGEST:,}.", "search for a part."
        )
    text = valid_text(text)
    forms = dict.fromkeys((text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)))
    return "(?i)" + "|".join("".join(map(_spellings, form)) for form in forms)


def _spellings(character: str) -> str:
    """JSON inside a JSON string doubles the backslashes, so any number of them is accepted."""
    if character == "\\":
        return r"\\+"
    if character.isascii() and (character.isalnum() or character == " "):
        return character
    spellings = [f"\\x{ord(character):02x}" if character.isascii() else character]
    if character in _SHORT_ESCAPES:
        spellings.append(r"\\+" + _SHORT_ESCAPES[character])
    cases = {character, character.lower(), character.upper(), character.upper().lower()}
    for case in sorted(each for each in cases if len(each) == 1):
        units = case.encode("utf-16-be").hex(" ", 2).split()
        spellings.append("".join(rf"\\+u{unit}" for unit in units))
    return f"(?:{'|'.join(spellings)})"


def matching_runs(connection: Connection, text: str) -> str:
    """The name of a temporary table of the ids of the runs that hold `text`. A connection scans only once."""
    table = f"found_{digest(text)}"
    connection.execute(
        f"""
        CREATE TEMP TABLE IF NOT EXISTS {table} AS
        SELECT run_id FROM steps WHERE {_IN_A_STEP} UNION SELECT run_id FROM runs WHERE regexp_matches(error, $pattern)
        """,
        {"pattern": pattern(text)},
    )
    return table


def matches(
    connection: Connection, runs: pl.DataFrame, text: str, mask: Callable[[str], str] | None = None
) -> pl.DataFrame:
    """The first match in each run of one page: `run_id`, `step`, `field` and the `text` around the match.

    `step` is null where only the run's own error matches. `mask` hides secrets before the text is cut.
    """
    if "batch" not in runs.columns:
        register_ids(connection, "page", runs["run_id"])
        runs = frame(connection, "SELECT run_id, batch FROM runs WHERE run_id IN (FROM page)")
    field = " ".join(f"WHEN regexp_matches({name}, $pattern) THEN '{name}'" for name in _FIELDS)
    value = " ".join(f"WHEN '{name}' THEN {name}" for name in _FIELDS)
    mine = rows_of(runs)
    sql = f"""
        WITH own AS MATERIALIZED (SELECT run_id, step, {", ".join(_FIELDS)} FROM steps WHERE {mine}),
        hits AS (
            SELECT run_id, step, CASE {field} END AS field, CASE field {value} END AS whole
            FROM own WHERE field IS NOT NULL
            UNION ALL SELECT run_id, NULL, 'error', error FROM runs WHERE {mine} AND regexp_matches(error, $pattern)
        )
        SELECT DISTINCT ON (run_id) *, instr(whole, regexp_extract(whole, $pattern)) - 1 AS start
        FROM hits ORDER BY run_id, step NULLS LAST
    """
    found = frame(connection, sql, {"pattern": pattern(text)})
    places = found.select("whole", "start", "field").iter_rows()
    excerpts = [_excerpt(*_masked(whole, start, text, mask), name, text) for whole, start, name in places]
    return found.select("run_id", "step", "field", text=pl.Series(excerpts, dtype=pl.String))


def _masked(whole: str, start: int, text: str, mask: Callable[[str], str] | None) -> tuple[str, int]:
    """The text around a match with its secrets masked, and where the match now starts."""
    if mask is None:
        return whole, start
    before = min(start, _MASKED)
    part = mask(whole[start - before : start + len(text) + _MASKED])
    found = re.search(pattern(text), part)
    return part, found.start() if found else min(before, max(len(part) - _AFTER, 0))


def _excerpt(whole: str, start: int, field: str, text: str) -> str:
    room = 1 if text.isascii() else 6  # An escaped character takes six.
    begin, end = max(start - _BEFORE, 0), start + len(text) * room + _AFTER
    part = whole[begin:end]
    if "\\" not in text and (field != "text" or text.lower() not in part.lower()):
        part = _ESCAPE.sub(_unescaped, part)
    return f"{'…' if begin else ''}{part}{'…' if end < len(whole) else ''}"


def _unescaped(match: re.Match[str]) -> str:
    escape = match[0].replace("\\", "")
    if escape.startswith("u"):
        return bytes.fromhex(escape.replace("u", "")).decode("utf-16-be", "replace")
    return {short: character for character, short in _SHORT_ESCAPES.items()}[escape]
