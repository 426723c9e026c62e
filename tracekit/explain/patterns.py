"""The traits among which patterns are sought: tools, their order, errors, argument values and labels."""

from __future__ import annotations

import re

import polars as pl

from tracekit.core.jsontext import as_dict, as_text
from tracekit.explain import traits
from tracekit.explain.loading import RunData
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


def candidates(data: RunData) -> pl.DataFrame:
    """For the agents that have outcomes."""
    runs = data.runs.filter("has_outcomes")
    recorded = runs.filter("records_tools", ~pl.col("spans_missing")).select("row", "agent")
    calls = data.calls.join(runs.select("row", "agent"), on="row")
    step = pl.col("step")
    used = calls.group_by("row", "agent", "tool").agg(
        step.min(), count=pl.len(), last=step.max(), first_empty=step.filter("empty").min()
    )
    errors = data.errors.with_columns(signature=signature(pl.col("text")))
    errors = errors.group_by("row", "tool", "signature").agg(pl.all().sort_by("step").first())
    values = data.values.drop_nulls("value").group_by("row", "tool", "name", "value").agg(step.min())
    values = values.filter(pl.len().over("tool", "name", "value") >= _FEWEST_RUNS)
    done = calls.filter("is_write", ~pl.col("failed")).group_by("row").agg(step.max(), count=pl.len())
    could_write = recorded.join(calls.filter("is_write"), on="agent", how="semi")
    return pl.concat(
        [
            _settings(runs),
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
            _omissions(calls.join(runs.filter("has_content"), on="row", how="semi"), data.values),
            *_absences(used.join(recorded, on="row", how="semi"), recorded),
        ]
    )


def _omissions(calls: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    """Calls that lack an argument which other calls to the tool often have."""
    usual = (
        values.group_by("tool", "name")
        .agg(given=pl.len())
        .join(calls.group_by("tool").len(), on="tool")
        .filter(pl.col("given").is_between(_USUAL * pl.col("len"), pl.col("len") - _FEWEST_RUNS))
    )
    lacking = calls.join(usual, on="tool").join(values, on=["row", "step", "name"], how="anti")
    first = lacking.group_by("row", "tool", "name").agg(pl.col("step").min())
    return traits.of(first, "omitted", subject="tool", detail="name", step="step")


def _absences(used: pl.DataFrame, runs: pl.DataFrame) -> list[pl.DataFrame]:
    """Tools that a run never called, or did not call before another as other runs do."""
    tools = (
        used.group_by("agent", "tool")
        .agg(callers=pl.len())
        .sort("callers", "tool", descending=[True, False])
        .filter(pl.col("callers") >= _FEWEST_RUNS, pl.int_range(pl.len()).over("agent") < _MOST_TOOLS)
        .join(runs.group_by("agent").agg(runs=pl.len()), on="agent")
        .with_row_index("number")
    )
    firsts = used.join(tools, on=["agent", "tool"]).select("row", "number", "step")
    usual = tools.filter(pl.col("callers") >= _USUAL * pl.col("runs")).select("agent", "tool", "number")
    never = runs.join(usual, on="agent").join(firsts, on=["row", "number"], how="anti")
    ordered = firsts.join(firsts.select("row", earlier="number", at="step"), on="row").filter(
        pl.col("at") < pl.col("step")
    )
    habits = (
        ordered.group_by("number", "earlier")
        .len()
        .join(tools.select("number", "tool", "callers"), on="number")
        .filter(pl.col("len") >= _USUAL * pl.col("callers"), pl.col("len") >= _FEWEST_RUNS)
        .join(tools.select(earlier="number", earlier_tool="tool"), on="earlier")
    )
    skipped = firsts.join(habits, on="number").join(ordered, on=["row", "number", "earlier"], how="anti")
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
    return traits.of(pl.concat([columns, tagged]), "setting", subject="name", value="value")
