"""The frames that checks read."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import polars as pl

from tracekit.checks import volatile
from tracekit.checks.results import Finding
from tracekit.checks.run_tree import ByRun, RunView, views
from tracekit.core.config import Agent, Settings
from tracekit.lexicon.tools import describe
from tracekit.privacy.dropping import DROPPED
from tracekit.spans.span import Span

CONTENT_COLUMNS = ("text", "arguments", "result")
TOKENS = pl.col("input_tokens") + pl.col("output_tokens").fill_null(0)
SpanReader = Callable[[Collection[str]], dict[str, list[Span]]]  # trace ids -> the spans of each


def only_reads(settings: Settings, tool: str) -> bool:
    known = describe(tool)
    is_declared = any(fnmatchcase(tool, pattern) for pattern in settings.claims.read_only)
    return is_declared or not (known.actions or known.is_shell)


@dataclass
class Runs:
    """Whole runs, for checks that look at one run at a time. Steps are in order within each run.

    `earlier_calls` holds the tool calls of other runs in the same conversations, with the
    `conversation_id` and the `run_started_at` of each. `runs.known_tools` lists the tools that other runs of the agent
    called, and `runs.relies_on_tools` marks a run that called none though nearly all the others did.
    docs/store.md lists the columns of the other frames.

    Example:
        failed = data.steps.filter(kind="tool", status="failed")
    """

    runs: pl.DataFrame
    invocations: pl.DataFrame
    steps: pl.DataFrame
    earlier_calls: pl.DataFrame
    settings: Settings
    _views: dict[str, RunView] = field(default_factory=dict)
    earlier_requests: pl.DataFrame | None = None  # like `earlier_calls`, with the `text` of users' messages
    read_spans: SpanReader | None = None  # slow: ask once, for a few traces

    @functools.cached_property
    def calls(self) -> pl.DataFrame:
        """The tool steps, with more columns.

        `call` is equal for equal calls and `outcome` for a run's equal results or errors, apart from
        timings and the like; each is null where that was not recorded. `reads` goes by the tool's name
        alone. None of them needs readable content.
        """
        calls = self.steps.filter(kind="tool")
        readers = [name for name in calls["name"].unique() if self.only_reads(name or "")]
        answer = pl.coalesce("result", "error")
        return calls.with_columns(
            call=pl.when(pl.col("arguments").is_not_null()).then(pl.struct("name", "arguments").hash()),
            outcome=pl.when(answer.is_not_null()).then(volatile.steady(answer).hash()),
            failed=pl.col("status") == "failed",
            empty=pl.col("empty").fill_null(False),
            reads=pl.col("name").is_in(readers),
        )

    @functools.cached_property
    def turns(self) -> pl.DataFrame:
        return self.steps.filter(kind="model")

    @functools.cached_property
    def replies(self) -> pl.DataFrame:
        """The readable turns that asked for no tool, in runs that were recorded whole.

        `is_last` marks the one with which the top-level agent ended a completed run. Only the user may speak after it.
        """
        kind, step = pl.col("kind"), pl.col("step")
        last = self.steps.filter(kind != "user").group_by("run_id").agg(last=step.max())
        whole = self.runs.filter("finished", ~pl.col("spans_missing")).select("run_id", "exit_reason")
        works = self.invocations.filter(pl.col("via") != "tool").select(
            "run_id", "invocation", "depth", "via"
        )
        return (
            self.turns.filter(~pl.col("text").str.starts_with(DROPPED).fill_null(False), status="succeeded")
            .join(
                self.calls.select("run_id", "turn"), on=["run_id", "turn"], how="anti", maintain_order="left"
            )
            .join(whole, on="run_id", maintain_order="left")
            .join(works, on=["run_id", "invocation"], maintain_order="left")
            .join(last, on="run_id", maintain_order="left")
            .with_columns(
                is_last=(step == pl.col("last"))
                & (pl.col("depth") == 0)
                & (pl.col("exit_reason") == "completed")
            )
        )

    @functools.cached_property
    def without_arguments(self) -> list[str]:
        """The runs that called one tool twice, where nothing tells whether the calls were the same."""
        unknown = self.calls.filter(pl.col("call").is_null()).group_by("run_id", "name").len()
        return unknown.filter(pl.col("len") > 1)["run_id"].unique().sort().to_list()

    @functools.cached_property
    def teams(self) -> list[RunView]:
        """The runs in which work passed from one agent to another."""
        return self.view(self.invocations.filter(pl.col("via").is_in(["delegation", "handoff"])))

    @functools.cached_property
    def leads(self) -> dict[str | None, str]:
        """Run id -> its agent."""
        return dict(self.runs.select("run_id", "agent").iter_rows())

    def anchor(self, finding: Finding) -> tuple[str, str] | None:
        """The trace and the span of a finding's first step."""
        first, trace_id = self._first_rows.get(finding.run_id, (0, ""))
        if (
            not trace_id
            or not finding.steps
            or not 0 <= (at := first + finding.steps[0] - 1) < self.steps.height
        ):
            return None
        return (trace_id, span_id) if (span_id := self.steps["span_id"][at]) else None

    @functools.cached_property
    def _first_rows(self) -> dict[str | None, tuple[int, str]]:
        firsts = (
            self.steps.select("run_id", "step").with_row_index().filter(step=1).join(self.runs, on="run_id")
        )
        return {
            run_id: (at, trace_id)
            for run_id, at, trace_id in firsts.select("run_id", "index", "trace_id").iter_rows()
        }

    def only_reads(self, tool: str) -> bool:
        return only_reads(self.settings, tool)

    def view(self, rows: pl.DataFrame) -> list[RunView]:
        """The runs that these rows belong to, as trees. Narrow the rows first: trees are slow to make."""
        wanted = rows["run_id"].unique(maintain_order=True).to_list()
        if missing := [run_id for run_id in wanted if run_id not in self._views]:
            self._views |= views(missing, *self._by_run, self.settings)
        return [self._views[run_id] for run_id in wanted]

    @functools.cached_property
    def _by_run(self) -> tuple[ByRun, ByRun, ByRun]:
        keys = ["run_id", "step"]
        more = self.calls.select(*keys, "call", "outcome", "failed", "reads")
        more = self.steps.select(keys).join(more, on=keys, how="left", maintain_order="left").drop(keys)
        return ByRun(self.runs), ByRun(self.invocations), ByRun(self.steps.hstack(more))


@dataclass
class Outlines:
    """The invocations and steps of many runs, in order and without content. Some can be fetched on demand."""

    invocations: pl.DataFrame  # with `has_marks`: the run's replies were dropped, but can still be compared
    steps: pl.DataFrame
    catalogues: pl.DataFrame  # agent, tool_definitions
    texts: Callable[[pl.DataFrame], pl.DataFrame]  # invocations -> run_id, invocation, and their last `text`
    contents: Callable[[pl.DataFrame], pl.DataFrame]  # invocations -> their user and tool steps, whole


class AgentBasics:
    """What follows from an agent's runs and invocations alone."""

    agent: str
    runs: pl.DataFrame
    invocations: pl.DataFrame
    settings: Settings

    @property
    def declared(self) -> Agent:
        return self.settings.agents.get(self.agent) or Agent()

    @functools.cached_property
    def counted(self) -> pl.DataFrame:
        """The invocations whose turns are known."""
        return (
            self.invocations.drop_nulls("turns")
            if self.invocations["turns"].has_nulls()
            else self.invocations
        )

    @property
    def unit(self) -> str:
        """What to call an invocation. In a chat, a run holds many requests."""
        return "run" if self.invocations.height == self.runs.height else "request"

    @functools.cached_property
    def led(self) -> pl.DataFrame:
        """The runs that it leads. Their agents together are its system."""
        leads = self.runs["agent"] == self.agent
        return self.runs if leads.sum() == self.runs.height else self.runs.filter(leads)


@dataclass
class AgentRuns(AgentBasics):
    """The finished runs in which one agent worked, for checks that look at many runs together.

    `invocations` and `steps` are the agent's own, and `steps` has no text, arguments or results.

    Example:
        capped = agent.invocations.filter(exit_reason="max_turns").height / agent.invocations.height
    """

    agent: str
    runs: pl.DataFrame
    invocations: pl.DataFrame
    steps: pl.DataFrame
    delegates: int  # how many of its runs passed work to another agent
    settings: Settings
    everyone: Outlines

    @functools.cached_property
    def system_invocations(self) -> pl.DataFrame:
        return self.everyone.invocations.join(self.led, on="run_id", how="semi", maintain_order="left")

    @functools.cached_property
    def system_steps(self) -> pl.DataFrame:
        return self.everyone.steps.join(self.led, on="run_id", how="semi", maintain_order="left")
