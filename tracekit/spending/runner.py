"""Work out where the money of the chosen runs goes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import polars as pl

from tracekit.core.formatting import clip, listed, plural
from tracekit.privacy.policy import masker
from tracekit.spending import savings, tallies, totals
from tracekit.spending.result import AgentInput, Cost, InputPart, Saving, Spend, UnusedTool
from tracekit.store.connection import Connection, column
from tracekit.store.database import Database
from tracekit.store.selection import Condition, Selection

Row = dict[str, Any]

_UNPRICED_MODELS = """
    SELECT name FROM steps
    WHERE kind = 'model' AND cost_usd IS NULL AND input_tokens > 0 AND output_tokens IS NOT NULL
        AND name IS NOT NULL
        AND run_id IN (SELECT run_id FROM runs WHERE (cost_usd IS NULL OR cost_partial) AND {condition})
    GROUP BY name ORDER BY sum(input_tokens) DESC, name
"""


def cost(database: Database, selection: Selection, by: str, mask: Callable[[str], str] | None = None) -> Cost:
    """`mask` is applied to the names that sentences quote. By default it masks secrets."""
    mask = mask or masker(database.settings.redact).text
    prices = database.rules().prices
    with database.reading() as connection:
        chosen = selection.sql(connection)
        total, groups = totals.total(connection, chosen), totals.grouped(connection, chosen, by)
        tallied = tallies.of(connection, chosen, prices)
        notes = _notes(connection, chosen, total, mask)
    inputs, found = _inputs(tallied, mask) if tallied else ([], [])
    covered = sum(each.input_tokens for each in inputs if each.from_usage)
    if total.input_tokens and covered < 0.95 * total.input_tokens:
        notes.append(
            f"{total.input_tokens - covered:,} of the {plural(total.input_tokens, 'input token')} were recorded "
            "for a whole agent and not for its turns, so they are not split by source."
        )
    if by == "tag" and groups["runs"].sum() > total.runs:
        notes.append("A run counts under each of its tags, so the rows add up to more than the total.")
    return Cost(by, total, groups, inputs, found, notes, database.settings)


def _inputs(tallied: tallies.Tallies, mask: Callable[[str], str]) -> tuple[list[AgentInput], list[Saving]]:
    # Where only some of an agent's runs have usage, those stand for it.
    agents = tallied.agents.filter(
        pl.col("input") >= 1, pl.col("from_usage") == pl.col("from_usage").max().over("owner")
    )
    parts, unused = (
        rows.sort("tokens", "tool", descending=[True, False]).rows_by_key(tallies.AGENT, named=True)
        for rows in (tallied.parts.filter(pl.col("tokens") >= 0.5), tallied.unused)
    )
    inputs, found = [], []
    for tally in agents.sort("cost", "input", "owner", descending=[True, True, False]).iter_rows(named=True):
        key = (tally["owner"], tally["from_usage"])
        inputs.append(_agent(tally, parts.get(key, []), unused.get(key, [])))
        found += savings.of(inputs[-1], tally, [row for row in parts.get(key, []) if row["results"]], mask)
    return inputs, sorted(found, key=lambda each: (each.cost_usd or 0, each.tokens or 0), reverse=True)


def _agent(tally: Row, parts: list[Row], unused: list[Row]) -> AgentInput:
    def cost_of(row: Row, name: str = "cost") -> float | None:
        return row[name] if tally["priced_turns"] else None

    def part(row: Row) -> InputPart:
        made = InputPart(
            kind=row["kind"],
            tokens=round(row["tokens"]),
            share=row["tokens"] / tally["input"],
            cost_usd=cost_of(row),
        )
        if row["results"]:
            made.tool, made.results = row["tool"], row["results"]
            made.tokens_each, made.times_sent = (
                round(row["size"] / row["results"]),
                row["tokens"] / row["size"],
            )
        return made

    is_checked = tally["from_usage"] and tally["input_with_text"]
    return AgentInput(
        agent=tally["owner"],
        runs=tally["runs"],
        turns=tally["turns"],
        input_tokens=round(tally["input"]),
        input_cost_usd=cost_of(tally, "input_cost"),
        from_usage=tally["from_usage"],
        text_share=tally["from_text"] / tally["input_with_text"] if is_checked else None,
        cached_share=tally["cache_read"] / tally["input"] if tally["input_with_cache"] else None,
        parts=[part(row) for row in parts],
        unused_tools=[
            UnusedTool(row["tool"], round(row["tokens"]), cost_of(row))
            for row in unused
            if row["tokens"] >= 0.5
        ],
    )


def _notes(connection: Connection, chosen: Condition, total: Spend, mask: Callable[[str], str]) -> list[str]:
    notes = []
    if total.unpriced_runs:
        models = column(connection, _UNPRICED_MODELS.format(condition=chosen[0]), chosen[1])
        cure = (
            f"No price is known for {listed([clip(mask(model), 60) for model in models])}: "
            "add one under [prices] in tracekit.toml."
            if models
            else "They lack token counts or a model's name; `tracekit doctor` says how to record those."
        )
        lacking = f"{total.unpriced_runs:,} of {plural(total.runs, 'run')}"
        notes.append(
            f"{lacking} {'has' if total.unpriced_runs == 1 else 'have'} no cost, or only part of it. {cure}"
        )
    if total.cost_usd is not None and not total.succeeded + total.failed:
        notes.append(
            "No run has an outcome, so the cost per success is unknown. `tracekit label` adds outcomes."
        )
    return notes
