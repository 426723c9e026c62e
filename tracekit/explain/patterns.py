"""The traits among which patterns are sought: tools, their order, errors, argument values and labels."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

from tracekit.core.jsontext import as_dict, as_text
from tracekit.explain import traits
from tracekit.explain.loading import Piece, RunData
from tracekit.explain.pieces import Shelf, Stored, hashed
from tracekit.lexicon.names import split_name
from tracekit.privacy.dropping import DROPPED

# Asked of every agent, so not mined from its runs.
FIXED = ("hint", "no-tool", "no-write", "any-write", "several-writes", "any-error", "any-empty")
# From the simplest to the most specific. Of two that fit equally well, the simpler is shown.
MINED = (
    "setting",
    "error",
    "called",
    "never-called",
    "found-nothing",
    "repeated",
    "called-without",
    "value",
    "omitted",
)
_SETTINGS = ("model", "version", "variant", "environment")
# Such a tag restates the outcome, so it would seem to explain every failure.
_ABOUT_OUTCOME = re.compile(
    r"(?:^| )(?:rewards?|scores?|grade|pass(?:ed)?|fail(?:ed|ure)?|success(?:ful)?|succeeded|outcome|verdict|rating|feedback"
    r"|labels?|correct|resolved|notes?|eval|thumbs?|review(?:ed|er)?|csat|result)(?: |$)|^(?:status|reason)$"
)
_FEWEST_RUNS = 3
_USUAL = 0.2  # A tool's absence is a trait only if this share of the runs have it.
_MOST_TOOLS = 40  # per agent, for the traits that take two tools
_REPEATS = 3
_SIGNATURE_LENGTH = 100
_MASKS = (
    (r"</?[A-Za-z_]+>", " "),  # tags around a command's output
    (r"""(?:^|\s)(?:"[^"\n]*"|'[^'\n]*')""", " …"),
    (r"[\w.+:/\\-]*[\d@/\\][\w.@+:/\\-]*\w|\d", "…"),  # numbers, ids, addresses and paths
    (r"…(?:[\s,]*…)+", "…"),
    (r"\s+", " "),
)


def signature(error: pl.Expr) -> pl.Expr:
    """An error without what varies between calls, so that "order 17 not found" and "order 9 not found" are one."""
    # The line that names an exception says more than the traceback above it.
    text = pl.coalesce(error.str.extract(r"(?m)^\s*(\w*(?:Error|Exception)\b.*)"), error)
    # An HTTP status is kept from the masks, as it tells a refusal from an outage.
    status = text.str.extract(r"(?i)(?:http|status|code|error|\()\W{0,3}([45]\d\d)\b")
    for pattern, mask in _MASKS:
        text = text.str.replace_all(pattern, mask)
    masked = text.str.replace("^[ …]+", "").str.strip_chars().str.head(_SIGNATURE_LENGTH)
    worded = pl.concat_str(
        masked, pl.format("(status {})", status), separator=" ", ignore_nulls=True
    ).str.strip_chars()
    return pl.when(~error.str.contains(DROPPED, literal=True)).then(worded).otherwise(pl.lit(""))


class _Facts(NamedTuple):
    """What one piece's runs did. Only the agents that have outcomes are in it."""

    runs: Stored  # row, agent, has_content, is_recorded (it shows all its calls)
    used: Stored  # row, agent, is_recorded, tool, step (the first), last, count, first_empty
    values: Stored  # row, tool, name, value, step (the first), hash
    settings: Stored  # row, name, value, hash


class _Usual(NamedTuple):
    """What the runs of all pieces do, which decides what is a trait in each."""

    writers: pl.DataFrame  # agent
    tools: pl.DataFrame  # agent, tool, number, callers, is_usual: each agent's commonest
    habits: pl.DataFrame  # number, earlier, tool, earlier_tool: one tool that often comes before another
    arguments: pl.DataFrame  # tool, name: those that calls often have, but not always
    values: pl.Series  # the hashes of those that several runs share
    settings: pl.Series  # likewise


def candidates(data: RunData) -> Iterator[pl.DataFrame]:
    """The traits in each piece, for the agents that have outcomes."""
    shelf = Shelf(len(data.pieces))
    facts, totals = zip(*(_survey(data, piece, shelf) for piece in data.pieces), strict=True)
    usual = _usual(facts, *map(pl.concat, zip(*totals, strict=True)))
    for piece, own in zip(data.pieces, facts, strict=True):
        yield _traits(piece, own, usual)


def _survey(data: RunData, piece: Piece, shelf: Shelf) -> tuple[_Facts, list[pl.DataFrame]]:
    """A piece's facts, and its counts for `_usual`."""
    columns = ("agent", "has_outcomes", "has_content", "records_tools", "spans_missing", "tags", *_SETTINGS)
    whole = data.runs_of(piece, *columns).filter("has_outcomes")
    is_recorded = pl.col("records_tools") & ~pl.col("spans_missing")
    runs = whole.select("row", "agent", "has_content", is_recorded=is_recorded)
    calls, given, step = piece.calls().join(runs, on="row"), piece.values(), pl.col("step")
    used = calls.group_by("row", "tool").agg(
        pl.col("agent", "is_recorded").first(),
        step.min(),
        count=pl.len(),
        last=step.max(),
        first_empty=pl.when("empty").then(step).min(),
    )
    values = given.drop_nulls("value").with_columns(hash=hashed("tool", "name", "value"))
    values = values.group_by("row", "hash").agg(pl.col("tool", "name", "value").first(), step.min())
    settings = _settings(whole).with_columns(hash=hashed("name", "value"))
    return _Facts(*map(shelf.put, (runs, used, values, settings))), [
        runs.filter("is_recorded").group_by("agent").agg(runs=pl.len()),
        used.filter("is_recorded").group_by("agent", "tool").agg(callers=pl.len()),
        calls.filter("is_write").select("agent").unique(),
        calls.filter("has_content").group_by("tool").len(),
        given.group_by("tool", "name").agg(given=pl.len()),
    ]


def _usual(
    facts: tuple[_Facts, ...],
    runs: pl.DataFrame,
    callers: pl.DataFrame,
    writers: pl.DataFrame,
    calls: pl.DataFrame,
    given: pl.DataFrame,
) -> _Usual:
    tools = (
        callers.group_by("agent", "tool")
        .sum()
        .sort("callers", "tool", descending=[True, False])
        .filter(pl.col("callers") >= _FEWEST_RUNS, pl.int_range(pl.len()).over("agent") < _MOST_TOOLS)
        .join(runs.group_by("agent").sum(), on="agent")
        .select("agent", "tool", "callers", is_usual=pl.col("callers") >= _USUAL * pl.col("runs"))
        .with_row_index("number")
    )
    habits = (
        pl.concat(_orders(_firsts(each.used(), tools)) for each in facts)
        .group_by("number", "earlier")
        .sum()
        .join(tools.select("number", "tool", "callers"), on="number")
        .filter(pl.col("len") >= _USUAL * pl.col("callers"), pl.col("len") >= _FEWEST_RUNS)
        .join(tools.select(earlier="number", earlier_tool="tool"), on="earlier")
        .drop("len", "callers")
    )
    arguments = (
        given.group_by("tool", "name")
        .sum()
        .join(calls.group_by("tool").sum(), on="tool")
        .filter(pl.col("given").is_between(_USUAL * pl.col("len"), pl.col("len") - _FEWEST_RUNS))
        .select("tool", "name")
    )
    values = _repeated((each.values() for each in facts), _FEWEST_RUNS)
    # A tag such as a request's id would make as many traits as there are runs.
    settings = _repeated((each.settings() for each in facts), 2)
    return _Usual(writers.unique(), tools, habits, arguments, values, settings)


def _repeated(tables: Iterable[pl.DataFrame], times: int) -> pl.Series:
    """The hashes that occur at least so often. Sorting takes a fraction of the memory that counting does."""
    enough = pl.int_range(pl.len()).over("hash") < times
    hashes = pl.concat(rows.select(pl.col("hash").filter(enough)) for rows in tables)["hash"].sort()
    return hashes.filter(hashes == hashes.shift(times - 1)).unique()


def _firsts(used: pl.DataFrame, tools: pl.DataFrame) -> pl.DataFrame:
    return used.filter("is_recorded").join(tools, on=["agent", "tool"]).select("row", "number", "step")


def _orders(firsts: pl.DataFrame) -> pl.DataFrame:
    """For each two tools, in how many runs the one is first called before the other."""
    pairs = firsts.join(firsts.select("row", earlier="number", at="step"), on="row")
    return pairs.filter(pl.col("at") < pl.col("step")).group_by("number", "earlier").len()


def _traits(piece: Piece, facts: _Facts, usual: _Usual) -> pl.DataFrame:
    runs, used, step = facts.runs(), facts.used(), pl.col("step")
    recorded = runs.filter("is_recorded").select("row", "agent")
    calls = piece.calls().join(runs.select("row", "has_content"), on="row")
    errors = piece.errors().with_columns(signature=signature(pl.col("text")))
    errors = errors.group_by("row", "tool", "signature").agg(pl.all().sort_by("step").first())
    values = facts.values().filter(pl.col("hash").is_in(usual.values.implode()))
    settings = facts.settings().filter(pl.col("hash").is_in(usual.settings.implode()))
    done = calls.filter("is_write", ~pl.col("failed")).group_by("row").agg(step.max(), count=pl.len())
    could_write = recorded.join(usual.writers, on="agent", how="semi")
    return pl.concat(
        [
            traits.of(settings, "setting", subject="name", value="value"),
            traits.of(recorded.join(calls, on="row", how="anti"), "no-tool"),
            traits.of(could_write.join(done, on="row", how="anti"), "no-write"),
            traits.of(done, "any-write", step="step"),
            traits.of(done.filter(pl.col("count") > 1), "several-writes", step="step"),
            traits.of(calls.filter("failed").group_by("row").agg(step.min()), "any-error", step="step"),
            traits.of(calls.filter("empty").group_by("row").agg(step.min()), "any-empty", step="step"),
            traits.of(errors, "error", subject="tool", detail="signature", step="step", seen="text"),
            traits.of(used, "called", subject="tool", step="step"),
            traits.of(used.drop_nulls("first_empty"), "found-nothing", subject="tool", step="first_empty"),
            traits.of(used.filter(pl.col("count") >= _REPEATS), "repeated", subject="tool", step="last"),
            traits.of(values, "value", subject="tool", detail="name", value="value", step="step"),
            _omissions(calls.filter("has_content"), piece.values(), usual),
            *_absences(_firsts(used, usual.tools), recorded, usual),
        ]
    )


def _omissions(calls: pl.DataFrame, values: pl.DataFrame, usual: _Usual) -> pl.DataFrame:
    """Calls that lack an argument which other calls to the tool often have."""
    lacking = calls.join(usual.arguments, on="tool").join(values, on=["row", "step", "name"], how="anti")
    first = lacking.group_by("row", "tool", "name").agg(pl.col("step").min())
    return traits.of(first, "omitted", subject="tool", detail="name", step="step")


def _absences(firsts: pl.DataFrame, runs: pl.DataFrame, usual: _Usual) -> list[pl.DataFrame]:
    """Tools that a run never called, or did not call before another as other runs do."""
    common = usual.tools.filter("is_usual").select("agent", "tool", "number")
    never = runs.join(common, on="agent").join(firsts, on=["row", "number"], how="anti")
    skipped = (
        firsts.join(usual.habits.select("number", "earlier"), on="number")
        .join(firsts.select("row", earlier="number", at="step"), on=["row", "earlier"], how="left")
        .filter(pl.col("at").is_null() | (pl.col("at") >= pl.col("step")))
        .join(usual.habits, on=["number", "earlier"])
    )
    return [
        traits.of(never, "never-called", subject="tool"),
        traits.of(skipped, "called-without", subject="tool", detail="earlier_tool", step="step"),
    ]


def _settings(runs: pl.DataFrame) -> pl.DataFrame:
    columns = runs.unpivot(list(_SETTINGS), index="row", variable_name="name").drop_nulls()
    distinct = runs["tags"].unique().to_list()
    keys = {key for text in distinct for key in as_dict(text)}
    kept = {key for key in keys if not _ABOUT_OUTCOME.search(" ".join(split_name(key)))}
    pairs = [
        (text, key, as_text(value))
        for text in distinct
        for key, value in as_dict(text).items()
        if key in kept and value is not None
    ]
    tags = pl.DataFrame(pairs, dict.fromkeys(("tags", "name", "value"), pl.String), orient="row")
    tagged = runs.select("row", "tags").join(tags, on="tags").drop("tags")
    return pl.concat([columns, tagged])
