"""Add up the parts of the input for each agent, over any number of pieces of the store."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from tracekit.core.config import Price
from tracekit.core.jsontext import as_dict, as_list, dumps
from tracekit.spending import loading, pricing, turns
from tracekit.spending.result import PartKind
from tracekit.store.connection import Connection
from tracekit.store.selection import Condition

col = pl.col
# Estimates from text alone are kept apart from those that usage backs.
AGENT = ["owner", "from_usage"]
_PREFIX: dict[str, PartKind] = {
    "system": "system_prompt",
    "definitions": "tool_definitions",
    "hidden": "not_recorded",
}
_MESSAGES: dict[str, tuple[PartKind, str]] = {
    "user": ("user_messages", "words"),
    "reply": ("history", "words"),
    "surplus": ("not_recorded", "results"),
}
# smolagents and Pydantic AI ask for the answer as a call of such a tool, which is stored as a reply.
_ANSWER_TOOLS = "^final_(answer|result)"


@dataclass(frozen=True)
class Tallies:
    """Each frame has the columns in `AGENT`."""

    agents: pl.DataFrame
    parts: (
        pl.DataFrame
    )  # kind, tool, tokens, cost; for results also how many, their size and the largest one's run
    unused: pl.DataFrame  # tool, tokens, cost


def of(connection: Connection, chosen: Condition, prices: dict[str, Price]) -> Tallies | None:
    """None if no turn has usage or text."""
    agents, parts, offered, called = [], [], [], []
    for runs in loading.conversations(connection, chosen):
        steps = loading.steps(connection, runs)
        called.append(
            steps.filter(col("kind").is_in(["tool", "history"])).select("owner", tool="name").unique()
        )
        split, results = turns.split(steps)
        if split.height:
            split = pricing.with_caching(pricing.priced(split, prices))
            agents.append(_agents(split))
            parts += _parts(split, results)
            offered.append(_offered(split, loading.catalogues(connection, runs)))
    if not agents:
        return None
    return Tallies(
        _merged(agents, AGENT),
        _merged(parts, [*AGENT, "kind", "tool"]),
        pl.concat(offered)
        .filter(~col("tool").str.contains(_ANSWER_TOOLS))
        .join(pl.concat(called), on=["owner", "tool"], how="anti")
        .group_by(*AGENT, "tool")
        .sum(),
    )


def _merged(frames: list[pl.DataFrame], keys: list[str]) -> pl.DataFrame:
    """Sum the figures, and keep the `example` run with the highest `rank`."""
    rows = pl.concat(frames, how="diagonal_relaxed").sort("rank", "example", descending=True, nulls_last=True)
    return rows.group_by(keys).agg(pl.exclude("example", "rank").sum(), col("example").first())


def _agents(split: pl.DataFrame) -> pl.DataFrame:
    is_stated = col("cache_read_tokens").is_not_null() | col("cache_write_tokens").is_not_null()
    # Some instrumentations leave out a count of zero.
    split = split.with_columns(says_cache=is_stated.any().over("context", "name"))
    says_cache = col("says_cache")
    missed, words = col("missed") & says_cache, col("new") - col("results")
    return split.group_by(AGENT).agg(
        runs=col("run_id").n_unique(),
        turns=pl.len(),
        input=col("input").sum(),
        priced_turns=col("input_cost").count(),
        input_cost=col("input_cost").sum(),
        cost=col("cost_usd").sum(),
        input_with_text=col("input").filter("has_content").sum(),
        from_text=(col("prefix_text") + words * col("words_sent") + col("results") * col("results_sent"))
        .filter("has_content")
        .sum(),
        input_with_cache=col("input").filter(says_cache).sum(),
        cache_read=col("cache_read_tokens").sum(),
        cache_write=col("cache_write_tokens").sum(),
        repeated=col("repeated").filter(~says_cache).sum(),
        saving_if_uncached=col("cache_saving").filter(~says_cache).sum(),
        repeating_turns=((col("repeated") > 0) & says_cache).sum(),
        missed_turns=missed.sum(),
        changed_turns=(missed & col("prefix_changed")).sum(),
        saving_if_hit=col("cache_saving").filter(says_cache).sum(),
        rank=col("repeated").filter(missed).max(),
        example=col("run_id").filter(missed).sort_by(col("repeated").filter(missed)).last(),
    )


def _parts(split: pl.DataFrame, results: pl.DataFrame) -> list[pl.DataFrame]:
    def part(kind: PartKind, tokens: pl.Expr, cost: pl.Expr) -> pl.DataFrame:
        return split.group_by(AGENT).agg(kind=pl.lit(kind), tokens=tokens.sum(), cost=cost.sum())

    def lifetime(kept_as: str) -> pl.Expr:
        return col("new_price") + col(f"{kept_as}_resend_price")

    size = col("tokens")
    of_tools = (
        results.join(
            split.select(*AGENT, "turn", "new_price", "results_sent", "results_resend_price"), on="turn"
        )
        .group_by(*AGENT, "tool")
        .agg(
            kind=pl.lit("tool_results"),
            tokens=(size * col("results_sent")).sum(),
            cost=(size * lifetime("results")).sum(),
            resend_cost=(size * col("results_resend_price")).sum(),
            results=pl.len(),
            size=size.sum(),
            rank=size.max(),
            example=col("run_id").sort_by("tokens", "run_id").last(),
        )
    )
    return [
        of_tools,
        *(part(kind, col(name), col(name) * col("old_price")) for name, kind in _PREFIX.items()),
        *(
            part(kind, col(name) * col(f"{kept_as}_sent"), col(name) * lifetime(kept_as))
            for name, (kind, kept_as) in _MESSAGES.items()
        ),
    ]


def _offered(split: pl.DataFrame, catalogues: dict[int, str]) -> pl.DataFrame:
    """What each tool's definition took, by its share of each catalogue's text."""
    shares = [
        (key, as_dict(tool).get("name"), len(dumps(tool)) / len(text))
        for key, text in catalogues.items()
        for tool in as_list(text)
    ]
    tools = pl.DataFrame(
        shares, {"catalogue": pl.UInt64, "tool": pl.String, "share": pl.Float64}, orient="row"
    )
    sent = split.group_by(*AGENT, "catalogue").agg(
        tokens=col("definitions").sum(), cost=(col("definitions") * col("old_price")).sum()
    )
    return (
        sent.join(tools, on="catalogue")
        .group_by(*AGENT, "tool")
        .agg((col("tokens", "cost") * col("share")).sum())
    )
