"""Spend by any key. These figures are sums of the runs' own, and no estimates."""

from __future__ import annotations

import contextlib
from typing import Any

import polars as pl

from tracekit.core.errors import TracekitError
from tracekit.spending.result import Spend
from tracekit.store.connection import Connection, frame
from tracekit.store.selection import Condition, key_sql

PERIODS = ("day", "week", "month")
KEYS = ("agent", "model", "user", "tag", *PERIODS)

_SPEND = """
    SELECT key, count(*) AS runs, count(*) FILTER (cost_usd IS NULL OR cost_partial) AS unpriced_runs,
        sum(input_tokens)::BIGINT AS input_tokens, sum(output_tokens)::BIGINT AS output_tokens,
        fsum(cost_usd) AS cost_usd, avg(cost_usd) AS cost_per_run,
        count(*) FILTER (success) AS succeeded, count(*) FILTER (NOT success) AS failed,
        fsum(cost_usd) FILTER (success IS NOT NULL) / nullif(count(cost_usd) FILTER (success), 0) AS cost_per_success,
        CASE WHEN bool_and(success) THEN 0 * max(cost_usd) ELSE fsum(cost_usd) FILTER (NOT success) END AS failed_cost_usd
    FROM ({rows}) GROUP BY key
"""
_FIGURES = "success, cost_usd, cost_partial, input_tokens, output_tokens"
# A run counts for each model that it used. Usage that belongs to no turn goes to the run's main model.
_BY_MODEL = """
    WITH chosen AS (SELECT run_id, model, {figures} FROM runs WHERE {condition}),
    turns AS (
        SELECT run_id, name, sum(cost_usd) AS cost_usd, sum(input_tokens) AS input_tokens,
            sum(output_tokens) AS output_tokens, bool_or(cost_usd IS NULL AND status != 'failed') AS lacks_cost
        FROM steps SEMI JOIN chosen USING (run_id) WHERE kind = 'model' GROUP BY run_id, name
    ),
    rest AS (
        SELECT run_id, model AS name, count(turns.run_id) AS models,
            nullif(round(chosen.cost_usd - coalesce(sum(turns.cost_usd), 0), 12), 0) AS cost_left,
            nullif(chosen.input_tokens - coalesce(sum(turns.input_tokens), 0), 0) AS input_left,
            nullif(chosen.output_tokens - coalesce(sum(turns.output_tokens), 0), 0) AS output_left
        FROM chosen LEFT JOIN turns USING (run_id)
        GROUP BY run_id, model, chosen.cost_usd, chosen.input_tokens, chosen.output_tokens
    ),
    shares AS (
        FROM turns UNION ALL
        SELECT run_id, name, cost_left, input_left, output_left, false FROM rest
        WHERE models = 0 OR coalesce(cost_left, input_left, output_left) IS NOT NULL
    )
    SELECT name AS key, success, sum(shares.cost_usd) AS cost_usd,
        chosen.cost_partial AND bool_or(lacks_cost) AS cost_partial,
        sum(shares.input_tokens) AS input_tokens, sum(shares.output_tokens) AS output_tokens
    FROM shares JOIN chosen USING (run_id) GROUP BY run_id, name, success, chosen.cost_partial
"""
_TAGS = """
    unnest(CASE WHEN tags::VARCHAR = '{}' THEN [NULL] ELSE list_transform(
        map_entries(tags::MAP(VARCHAR, VARCHAR)), lambda tag: tag.key || '=' || coalesce(tag.value, '')
    ) END)
"""


def total(connection: Connection, chosen: Condition) -> Spend:
    rows = f"SELECT NULL::VARCHAR AS key, {_FIGURES} FROM runs WHERE {chosen[0]}"
    found = frame(connection, _SPEND.format(rows=rows), chosen[1])
    counts: dict[str, Any] = dict.fromkeys(("runs", "unpriced_runs", "succeeded", "failed"), 0)
    return Spend(**(found.row(0, named=True) if found.height else dict.fromkeys(found.columns) | counts))


def grouped(connection: Connection, chosen: Condition, by: str) -> pl.DataFrame:
    """One `Spend` per row. Periods are in order; other groups have the costliest first."""
    parameters = chosen[1]
    if by == "model":
        rows = _BY_MODEL.format(figures=_FIGURES, condition=chosen[0])
    else:
        key, own = _expression(connection, by)
        rows = f"SELECT ({key})::VARCHAR AS key, {_FIGURES} FROM runs WHERE {chosen[0]}"
        parameters = [*own, *parameters]
    order = "key" if by in PERIODS else "cost_usd DESC, input_tokens DESC, runs DESC, key"
    return frame(connection, f"FROM ({_SPEND.format(rows=rows)}) ORDER BY {order}", parameters)


def stored_key(connection: Connection, by: str) -> str:
    """The column, tag or attribute that `by` stands for: `customer` also finds `customer_id` and `customer.id`."""
    if by == "user":
        return "user_id"
    for name in (by, f"{by}_id", f"{by}.id"):
        with contextlib.suppress(TracekitError):
            key_sql(connection, name)
            return name
    return by


def _expression(connection: Connection, by: str) -> Condition:
    if by in PERIODS:
        return f"date_trunc('{by}', started_at AT TIME ZONE 'UTC')::DATE", []
    if by == "tag":
        return _TAGS, []
    try:
        return key_sql(connection, stored_key(connection, by))[:2]
    except TracekitError as error:
        hint = error.hint or ""
        if by.lower().rstrip("s") == "tool":
            hint = "a run's cost does not belong to one tool; `tracekit cost --all` shows what each tool's results cost."
        elif (usual := by.lower().rstrip("s")) in KEYS or not hint.startswith("did you mean"):
            hint = f"did you mean {usual}?" if usual in KEYS else f"use {', '.join(KEYS)}, or a tag's name."
        raise TracekitError(str(error).splitlines()[0], hint) from None
