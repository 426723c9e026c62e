"""The tools as an assistant sees them. Their code is imported on first use, so that the server starts quickly."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from mcp.server.mcpserver import Context
from pydantic import BeforeValidator, Field

from tracekit.core.config import Settings
from tracekit.mcp.pages import Pager, Reply

if TYPE_CHECKING:
    from tracekit.mcp.reader import Call, Reader

Agent = Annotated[str, Field(description="Only this agent's runs.")]
Since = Annotated[str, Field(description="Only runs since this date, UTC time or age: 2026-06-15, 36h, 7d.")]
Until = Annotated[str, Field(description="Only runs before this date, time or age.")]
Where = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(
        description='Conditions on a column, tag or attribute: ["success=false", "turns>10", "variant=v2"].'
    ),
]
Refresh = Annotated[bool, Field(description="Only if a reply says that its analysis is out of date.")]
Run = Annotated[
    str, Field(description="The run's id, as other tools give it, or the id that its source gave it.")
]


class Tools:
    def __init__(self, settings: Settings, allow_labels: bool) -> None:
        self._settings, self._allow_labels = settings, allow_labels
        self.pager = Pager()

    @functools.cached_property
    def reader(self) -> "Reader":
        from tracekit.mcp.reader import Reader

        return Reader(self._settings)

    def _answer(self, view: Callable[["Call"], Reply], refresh: bool = False) -> str:
        if refresh:
            self.reader.analyses.stop_resting()
            self.reader.comparisons.stop_resting()
        call = self.reader.begin()
        reply = view(call)
        return self.pager.first(replace(reply, notes=[*dict.fromkeys(call.warnings), *reply.notes]))

    def diagnose(
        self,
        agent: Agent = "",
        since: Since = "",
        until: Until = "",
        where: Where = (),
        check: Annotated[str, Field(description="A check's id: explain it and give only its problems.")] = "",
        refresh: Refresh = False,
    ) -> str:
        """Start here: what is wrong with the recorded agents? Gives how many runs failed, the main reasons, and the
        problems that the checks found (false claims, loops, turn limits, tool errors, waste), worst first, each
        with a fix and an example run and step for read_run."""
        from tracekit.mcp.views import diagnosis

        return self._answer(
            lambda call: diagnosis.reply(call, call.selection(agent, since, until, where), check), refresh
        )

    def why(
        self,
        agent: Agent = "",
        since: Since = "",
        until: Until = "",
        where: Where = (),
        full: Annotated[bool, Field(description="Also the lesser reasons and every example.")] = False,
        refresh: Refresh = False,
    ) -> str:
        """Why did runs fail their task? Gives each agent's reasons with counts of failed and successful runs, an
        example and what to try; the failures that nothing explains; and the riskiest runs without an outcome."""
        from tracekit.mcp.views import reasons

        return self._answer(
            lambda call: reasons.reply(
                call, call.selection(agent, since, until, where), full, self._allow_labels
            ),
            refresh,
        )

    def find_runs(
        self,
        search: Annotated[
            str, Field(description="Literal text in a message, arguments, a result or an error; any case.")
        ] = "",
        check: Annotated[str, Field(description="Runs with a finding of this check, from diagnose.")] = "",
        reason: Annotated[
            str, Field(description='A reason\'s id from why, or "unexplained" for failures without one.')
        ] = "",
        tool: Annotated[str, Field(description="Runs that called this tool.")] = "",
        agent: Agent = "",
        since: Since = "",
        until: Until = "",
        where: Where = (),
        sort: Annotated[str, Field(description="A column or tag, such as cost_usd or turns.")] = "started_at",
        ascending: bool = False,
        limit: Annotated[int, Field(ge=1, le=200)] = 10,
        offset: Annotated[int, Field(ge=0)] = 0,
    ) -> str:
        """List the runs that pass all the filters, newest first. With search, check or reason, each comes with
        the step that matches."""
        from tracekit.mcp.views import runs

        query = runs.Query(search, check, reason, tool, sort, ascending, limit, offset)
        return self._answer(lambda call: runs.reply(call, call.selection(agent, since, until, where), query))

    def read_run(
        self,
        run: Run,
        step: Annotated[
            int,
            Field(
                ge=0, description="Start here, after a brief of what led up to it. Default: the whole run."
            ),
        ] = 0,
        last_step: Annotated[int, Field(ge=0, description="Stop here. Default: ten steps after step.")] = 0,
        full: Annotated[
            bool, Field(description="Cut no text. With step, gives that step alone unless last_step is set.")
        ] = False,
    ) -> str:
        """Read a run's messages, tool calls and results. Lines that begin with ">>" mark a faulty step, and lines
        that begin with "|" are the recorded text."""
        from tracekit.mcp.views import run as view

        return self._answer(lambda call: view.reply(call, run, step, last_step, full))

    def compare(
        self,
        variants: Annotated[
            tuple[str, ...],
            Field(description="The baseline, then one or more variants. Leave out to list the choices."),
        ] = (),
        by: Annotated[
            str, Field(description="The column or tag that holds these names, such as version or model.")
        ] = "variant",
        metric: Literal["success", "score"] | None = None,
        agent: Agent = "",
        since: Since = "",
        until: Until = "",
        where: Where = (),
        full: Annotated[bool, Field(description="Every figure as JSON, instead of the summary.")] = False,
        refresh: Refresh = False,
    ) -> str:
        """Did a change help? Tests variants of an agent against a baseline: whether to ship, the differences in
        success, cost and time with 95% intervals, and the failure reasons and tasks that changed."""
        from tracekit.mcp.views import comparison

        return self._answer(
            lambda call: comparison.reply(
                call, call.selection(agent, since, until, where), list(variants), by, metric, full
            ),
            refresh,
        )

    def sql(
        self,
        query: Annotated[str, Field(description="One DuckDB SELECT. It has 10 seconds, and no files.")] = "",
        saved: Annotated[str, Field(description="The name of a saved query, instead of query.")] = "",
        limit: Annotated[int, Field(ge=1, le=1000, description="The most rows.")] = 50,
        full: Annotated[bool, Field(description="Cut no value.")] = False,
    ) -> str:
        """Query the tables runs, invocations, steps, findings, labels and spans, for what the other tools do not
        answer. Call it with no arguments first: that gives the schema and the saved queries."""
        from tracekit.mcp.views import sql

        return self._answer(
            lambda call: sql.reply(call, query, saved, limit, full) if query or saved else sql.schema(call)
        )

    def next_page(self, cursor: Annotated[str, Field(description="From the end of the last reply.")]) -> str:
        """Continue a reply that ended with "There is more". The most important part came first."""
        return self.pager.next(cursor)

    def label_run(
        self,
        context: Context,
        run: Run,
        cause: Annotated[
            str,
            Field(
                max_length=80,
                description="A few general words that quote nothing. Reuse them for runs that failed alike.",
            ),
        ] = "",
        evidence: Annotated[str, Field(max_length=1000, description="What in the run shows it.")] = "",
        step: Annotated[int, Field(ge=0, description="The step where it went wrong.")] = 0,
        mode: Annotated[str, Field(description="A MAST failure mode, such as 1.1, if one fits.")] = "",
        remove: Annotated[bool, Field(description="Remove the model's label instead.")] = False,
    ) -> str:
        """Record why a failed run failed, after reading it: give cause and evidence. It is meant for those of
        find_runs(reason="unexplained"). The label is saved as model-labelled and replaces an earlier model's
        label. It never changes a person's label, an outcome or a count."""
        from tracekit.mcp.views import label
        from tracekit.validation.model_labels import ModelLabel

        client = context.session.client_params
        name = client.client_info.name[:80] if client else None
        given = None if remove else ModelLabel(cause, evidence, step or None, mode or None, name)
        return self._answer(lambda call: label.reply(call, run, given))
