"""Checks for agents that take one search for the whole truth."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from tracekit.checks import wording
from tracekit.checks.facts import CONTENT, TOOLS, Facts, Trend
from tracekit.checks.inputs import Runs
from tracekit.checks.registry import check
from tracekit.checks.replies import Reply, each_reply, has
from tracekit.checks.results import Outcome
from tracekit.checks.run_tree import Row
from tracekit.checks.writes import action_of, quoted, writes_of
from tracekit.claims.calls import leaves
from tracekit.core.formatting import clip
from tracekit.core.jsontext import parsed
from tracekit.lexicon.tools import describe

# The user takes for granted that one such thing exists: "the latest email from Ana".
_THE_ONE = re.compile(
    r"\b(?:the|my|our|his|her|their|\w+['’]s) (?:very )?(?:latest|last|next|first|newest|most recent|upcoming) "
    r"(?!\d|few\b|two\b|three\b|couple\b|time\b|(?:hour|day|week|fortnight|month|quarter|year)s?\b)[\w-]+(?<![^s]s)\b",
    re.IGNORECASE,
)
_SEARCHES = frozenset(("search", "find", "query", "filter"))
_EVERY = re.compile(r"\b(?:all|every)\b", re.IGNORECASE)
_PAGE_SIZES = frozenset((5, 10, 20, 25, 50, 100))
_MORE = re.compile(
    r"has_?(?:more|next)\w*|next_?(?:page_?)?(?:cursor|token|page|link|url|offset)|is_?truncated",
    re.IGNORECASE,
)
_ADMITS_MORE = re.compile(r"\b(?:more|remaining|rest|first \d+|pages?|so far|only)\b", re.IGNORECASE)


@check(
    "stopped-after-one-search",
    mast="3.1",
    facts=Facts(
        trend=Trend("runs that stopped after one empty search"),
        needs=(CONTENT, TOOLS),
        reads=("known_tools",),
    ),
)
def stopped_after_one_search(data: Runs) -> Iterator[Outcome]:
    """One search found nothing that the user said exists, and the agent stopped.

    The user refers, in English, to one particular thing, such as "the latest email from Ana". The agent's last call
    is its only search with that tool, and comes back empty. It changes nothing, and neither tries another query nor
    asks a question.

    Why it matters: the thing is usually there, and the query was too narrow or in a syntax that the tool lacks.
    False alarms: the user was mistaken.
    What to do: Describe the tool's query syntax in its definition, and make an empty result suggest a broader search.
    """
    empty = data.calls.filter("empty", "reads").select("run_id", "invocation")
    rows = data.replies.filter("is_last").join(
        empty, on=["run_id", "invocation"], how="semi", maintain_order="left"
    )
    for reply in each_reply(data, rows):
        last, named = reply.calls[-1] if reply.calls else None, _THE_ONE.search(reply.request)
        if not (last and named and last["empty"] and describe(last["name"]).words & _SEARCHES):
            continue
        is_only_try = sum(call["name"] == last["name"] for call in reply.calls) == 1
        if is_only_try and all(call["reads"] for call in reply.calls) and _only_reports_nothing(reply, named):
            yield reply.finding(
                f"The user said {quoted(clip(reply.request, 80))}. One call to {last['name']} "
                f"with {quoted(last['arguments'] or '')} "
                "found nothing, and the agent stopped without trying another query.",
                last,
                evidence={"tool": last["name"], "quote": named[0]},
            )


def _only_reports_nothing(reply: Reply, named: re.Match[str]) -> bool:
    is_doubted = wording.CONDITION.search(reply.request) or re.search(
        r"(?i)\bany\b", reply.request[: named.start()]
    )
    is_told = wording.FOUND_NOTHING.search(reply.text)
    return bool(is_told) and not (is_doubted or reply.written_call or wording.asks_user(reply.text))


@check(
    "first-page-only",
    mast="3.2",
    facts=Facts(
        trend=Trend("runs that acted on one page of results"), needs=(CONTENT, TOOLS), reads=("known_tools",)
    ),
)
def first_page_only(data: Runs) -> Iterator[Outcome]:
    """Asked to change all of something, the agent changed one page of results and stopped.

    The user says "all" or "every", in English. A lookup returns a page: its result says that there is more, or it
    holds exactly 5, 10, 20, 25, 50 or 100 records. The agent changes each of them, never calls that tool again, and
    does not mention that there may be more.

    Why it matters: the records on later pages are untouched, and the user believes that the job is done.
    False alarms: a list that happens to have such a length.
    What to do: Make the tool return the total and a cursor, and tell the agent to search again until nothing is left.
    """
    keys = ["run_id", "invocation"]
    busy = writes_of(data).filter(status="succeeded").group_by(keys).len().filter(pl.col("len") > 1)
    requests = data.steps.filter(kind="user").join(busy, on="run_id", how="semi")
    busy = busy.join(requests.filter(has(_EVERY)), on="run_id", how="semi")
    for reply in each_reply(data, data.replies.join(busy, on=keys, how="semi", maintain_order="left")):
        if not _EVERY.search(reply.request) or _ADMITS_MORE.search(reply.text):
            continue
        last_of_tool = {call["name"]: call for call in reply.calls if call["reads"]}
        for lookup in last_of_tool.values():
            records, has_more = _page(lookup)
            writes = [
                c
                for c in reply.calls
                if c["step"] > lookup["step"] and not c["failed"] and action_of(data.settings, c["name"])
            ]
            if records and (has_more or len(records) in _PAGE_SIZES) and _covers(writes, records):
                why = "and said that there are more" if has_more else "which looks like one full page"
                yield reply.finding(
                    f"{lookup['name']} returned {len(records)} records, {why}. The agent called {writes[0]['name']} on "
                    "each and did not search again, though the user had asked for all.",
                    lookup,
                    evidence={"tool": lookup["name"], "records": len(records)},
                )


def _page(lookup: Row) -> tuple[list[dict[str, Any]], bool]:
    """The records in a result, and whether it says that there are more. None where it says that there are not."""
    result = parsed(lookup["result"])
    fields = result if isinstance(result, dict) else {"": result}
    records = max((each for each in fields.values() if isinstance(each, list)), key=len, default=[])
    marks = [bool(value) for key, value in fields.items() if _MORE.fullmatch(key)]
    marks += [
        value > len(records)
        for key, value in fields.items()
        if key.lower().startswith("total") and type(value) is int
    ]
    is_whole = bool(marks) and not any(marks)
    return ([] if is_whole or not all(isinstance(each, dict) for each in records) else records), any(marks)


def _covers(writes: list[Row], records: list[dict[str, Any]]) -> bool:
    """Whether the writes name each record by its id."""
    given = {str(value) for call in writes for _, value in leaves(parsed(call["arguments"]))}
    key = next((key for key in records[0] if key.lower() == "id" or key.endswith(("_id", "Id"))), None)
    ids = {str(record.get(key or "")) for record in records}
    return key is not None and len(ids) == len(records) and ids <= given
