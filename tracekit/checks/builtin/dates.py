"""A check for agents that lose track of today's date."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from tracekit.checks import sources
from tracekit.checks.facts import CONTENT, TOOLS, Facts, Trend
from tracekit.checks.inputs import Runs
from tracekit.checks.registry import check
from tracekit.checks.results import Outcome
from tracekit.checks.run_tree import Row
from tracekit.checks.writes import action_of, at_calls, quoted, writes_of
from tracekit.claims.calls import leaves
from tracekit.core.jsontext import parsed
from tracekit.lexicon.language import words_of
from tracekit.lexicon.names import nouns_of
from tracekit.lexicon.tools import describe

_AHEAD = r"(?i)\b(?:next|upcoming|future)\b"
_WHAT_IS_AHEAD = re.compile(
    _AHEAD + r" (?!available|free|open|\d|(?:\w*day|week\w*|month|year|time)s?\b)(?:[\w'’-]+ ?){1,6}"
)
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_TODAY = re.compile(rf"\b(?:today|current (?:date|time))\b[^\n.\d]{{0,30}}({_DAY.pattern})")
_WHEN = re.compile(r"start|begin|end|depart|schedul|due|^date$|^when$|check_?(?:in|out)", re.IGNORECASE)
_REPEATS = re.compile(r"recur|rrule|repeat|series", re.IGNORECASE)


@check(
    "acted-on-past-item",
    mast="1.1",
    facts=Facts(trend=Trend("runs that changed a past item for an upcoming one"), needs=(CONTENT, TOOLS)),
)
def acted_on_past_item(data: Runs) -> Iterator[Outcome]:
    """The user meant an upcoming item, and the agent changed one that is already past.

    The user says "next", "upcoming" or "future", in English, of a thing that a tool then changes or deletes.
    The lookup that gave its id dates it before today. Today is the date that the prompt states, or else the
    day of the run. Recurring items are left alone.

    Why it matters: the wrong record is changed, and the one that the user meant is not.
    False alarms: a test environment whose clock is not the run's, and is not stated as an ISO date.
    What to do: Put today's date in the prompt, and have the search tool return upcoming items by default.
    """
    asked = data.steps.filter(kind="user").filter(pl.col("text").str.contains(_AHEAD))
    writes = writes_of(data).filter(status="succeeded").join(asked, on=["run_id", "invocation"], how="semi")
    doubtful = [
        (sources.StepText(steps), found)
        for steps in sources.steps_by_run(data, writes)
        if (found := list(_dated_writes(data, steps)))
    ]
    prompts = sources.prompts_of(data, (run for run, _ in doubtful))
    started = dict(
        data.runs.select(
            "run_id", pl.col("started_at").dt.offset_by("-1d").dt.date().cast(pl.String)
        ).iter_rows()
    )
    for run, found in doubtful:
        run_id = run.steps[0]["run_id"]
        stated = _TODAY.search(prompts[run_id].given) if run_id in prompts else None
        today = stated[1] if stated else started[run_id]  # A day early, to allow for any time zone
        if past := [(call, phrase, day) for call, phrase, day in found if today and day < today]:
            call, phrase, day = past[0]
            yield at_calls(
                f"The user asked about the {quoted(phrase)}, and {call['name']} changed one dated {quoted(day)}, "
                "which had already passed.",
                [each for each, _, _ in past],
                evidence={"tool": call["name"], "quote": phrase},
            )


def _dated_writes(data: Runs, steps: list[Row]) -> Iterator[tuple[Row, str, str]]:
    """Each change to a thing that the user called upcoming, with their words and the thing's last day."""
    request, days, unread = "", dict[str, str](), list[Row]()
    for step in steps:
        if step["kind"] == "user":
            request = step["text"] or ""
        elif step["kind"] != "tool" or step["status"] != "succeeded":
            continue
        elif data.only_reads(step["name"] or ""):
            unread.append(step)
        elif action_of(data.settings, step["name"]) & {"delete", "cancel", "update"}:
            nouns = describe(step["name"]).nouns
            phrase = next(
                (m[0] for m in _WHAT_IS_AHEAD.finditer(request) if nouns_of(words_of(m[0])) & nouns), None
            )
            if not phrase:
                continue
            while unread:
                days |= dict(_last_days(parsed(unread.pop(0)["result"])))
            ids = (str(value) for key, value in leaves(parsed(step["arguments"])) if _is_id(key))
            if day := next(filter(None, map(days.get, ids)), None):
                yield step, phrase.strip(), day


def _last_days(result: Any) -> Iterator[tuple[str, str]]:
    """The id and the last scheduled day of each record in a lookup's result."""
    lists = (
        [each for each in result.values() if isinstance(each, list)] if isinstance(result, dict) else [result]
    )
    for record in [result, *(item for each in lists if isinstance(each, list) for item in each)]:
        if not isinstance(record, dict) or any(
            _REPEATS.search(key) and value for key, value in record.items()
        ):
            continue
        own_id = next((str(value) for key, value in record.items() if _is_id(key)), None)
        days = [m[0] for key, value in leaves(record) if _WHEN.search(key) and (m := _DAY.match(str(value)))]
        if own_id and days:
            yield own_id, max(days)


def _is_id(key: str) -> bool:
    return key.lower() == "id" or key.endswith(("_id", "Id"))
