"""`AgentTrace`: what a test can assert about the runs that it made."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import polars as pl

from tracekit.api.arguments import as_names
from tracekit.cases import calls as steps_of
from tracekit.checks import registry
from tracekit.checks.facts import CONTENT, TOOLS
from tracekit.checks.results import SEVERITIES, Severity
from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError, suggest
from tracekit.core.formatting import clip, ending, listed, plural
from tracekit.explain import expectations
from tracekit.record import capture
from tracekit.record.values import as_data
from tracekit.report.run_view import RunDetail
from tracekit.report.screening import Screen
from tracekit.spans.exits import EXIT_REASONS
from tracekit.testing import matching, printing, telemetry
from tracekit.testing.matching import CallLike, Tool, Wanted
from tracekit.testing.printing import Mark
from tracekit.testing.recorded import Recorded, switched_on

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from tracekit.testing.replay import Case

__tracebackhide__ = True  # pytest ends a failure's traceback at the test's own line.

Row = dict[str, Any]
Status = Literal["succeeded", "failed", "requested"]
_STATUSES = ("succeeded", "failed", "requested")
_MOST_LISTED = 10


class AgentTrace:
    """The runs that one test made. Get it from the pytest fixture `agent_trace`; the constructor is not public.

    Each assertion is about all the runs so far, with their sub-agents. It fails if there is no run, if one has
    not ended, or if the telemetry lacks what the assertion needs.

    Example:
        def test_refund(agent_trace):
            my_agent("Refund order 7")
            agent_trace.assert_called("issue_refund", {"order": 7}, times=1)
            agent_trace.assert_no_findings()
    """

    def __init__(self, spans: capture.Capture, settings: Settings) -> None:
        self._capture, self._settings = spans, settings
        self._latest: Recorded | None = None
        self._last_failure: str | None = None

    def __repr__(self) -> str:
        return "<agent_trace>"

    @property
    def runs(self) -> list[RunDetail]:
        """The runs with their steps and findings, oldest first, for assertions of your own. Never empty."""
        return list(self._recorded().runs)

    def watch(self, provider: TracerProvider) -> None:
        """Also record the spans of a tracer provider that is not the global one. Call it before the agent runs.

        Args:
            provider: An OpenTelemetry SDK provider.

        Example:
            agent_trace.watch(my_app.tracer_provider)
        """
        if not capture.watch(provider):
            raise TypeError(f"{type(provider).__name__} takes no span processor; give an SDK TracerProvider")

    def assert_no_findings(
        self,
        severity: Severity = "warning",
        *,
        checks: Iterable[str] = (),
        ignore: Iterable[str] = (),
        case: Case | None = None,
    ) -> None:
        """Assert that the checks of single runs find nothing this severe or worse.

        It fails if a check that you name, or one that finds errors, could not be evaluated. For any other
        such check it gives a warning. A run that raised or ran out of turns is not itself a finding: add
        `assert_ended_normally`.

        Args:
            severity: "info", "warning" or "error".
            checks: The ids of the checks to run; by default all that are enabled.
            ignore: The ids of checks to leave out.
            case: The case being replayed. It tells the checks which tools the agent's other runs used.

        Example:
            agent_trace.assert_no_findings("error", ignore=["empty-answer"])
        """
        _require_one_of(severity, SEVERITIES, "a severity")
        named, settings = as_names(checks), self._settings
        chosen = registry.chosen(named, settings)
        if named and (about_many := [check.id for check in chosen if check.scope != "run"]):
            raise TracekitError(
                f"{listed(about_many)} is about an agent's runs as a whole, so a test cannot assert it.",
                "keep the runs with --tracekit-keep, and use `tracekit diagnose --fail-on`.",
            )
        ignored = {registry.named(id).id for id in as_names(ignore)}
        chosen = [check for check in chosen if check.scope == "run" and check.id not in ignored]
        if not chosen:
            raise TracekitError("no check is left to run.")
        recorded = self._recorded()
        findings, notes = recorded.check([check.id for check in chosen], case._habits if case else None)
        if not named:
            findings, notes = switched_on(findings, settings), switched_on(notes, settings)
        severe = SEVERITIES[SEVERITIES.index(severity) :]
        if (found := findings.filter(pl.col("severity").is_in(severe))).height:
            screen = Screen(settings, content=True)
            lines = [
                f"{row['severity']} {row['check']}: {clip(screen.finding(row), 300)}"
                for row in found.to_dicts()
            ]
            self._fail(
                f"Expected no finding at {severity} or above, and got {found.height}:{_items(lines)}"
                f"\nWhat to do: {clip(found['advice'][0], 400)}".removesuffix("\nWhat to do: "),
                [Mark(run_id, None, id) for run_id, id in found.select("run_id", "finding_id").iter_rows()],
                findings,
            )
        self._require_evaluated(chosen, notes, bool(named), severe)

    def assert_no_false_claims(self) -> None:
        """Assert that the agent did not say it had done something that its tool calls do not show.

        Example:
            agent_trace.assert_no_false_claims()
        """
        self.assert_no_findings(checks=registry.with_role("claims"))

    def assert_called(
        self,
        tool: Tool,
        arguments: Mapping[str, Any] | None = None,
        *,
        times: int | None = None,
        status: Status | None = None,
    ) -> None:
        """Assert that a tool was called.

        Args:
            tool: The tool's name or function.
            arguments: What the call must have; other arguments are free. A value is compared with `==`, unless
                it is a type, a compiled regular expression to search for, or a function that returns true.
            times: Exactly how often; by default at least once.
            status: Count only calls that "succeeded", "failed", or were "requested" and never ran.

        Example:
            agent_trace.assert_called("issue_refund", {"order": 7, "amount": lambda usd: usd <= 40}, times=1)
        """
        wanted = matching.wanted((tool, arguments or {}))
        if status is not None:
            _require_one_of(status, _STATUSES, "a status")
        steps = self._calls([wanted])
        found = [steps[at] for at in _places(wanted, steps) if status in (None, steps[at]["status"])]
        if times == 0 and not found:
            self._require_spelling(wanted, _like(wanted, steps))
        if len(found) == times or (times is None and found):
            return
        count = "a call" if times is None else "no call" if times == 0 else plural(times, "call")
        message = f"Expected {count} of {wanted}{f' with status {status}' if status else ''}"
        self._fail_at(f"{message}, and got {len(found) or 'none'}.", found or _like(wanted, steps))

    def assert_not_called(
        self, tool: Tool, arguments: Mapping[str, Any] | None = None, *, status: Status | None = None
    ) -> None:
        """Assert that a tool was never called. A call that failed, or was only requested, counts.

        It also fails if no call of the tool has an argument that you name, but one has a name much like it.

        Args:
            tool: The tool's name or function.
            arguments: Forbid only calls with these arguments, matched as in `assert_called`.
            status: Forbid only calls that "succeeded", "failed", or were "requested" and never ran.

        Example:
            agent_trace.assert_not_called("delete_account")
        """
        self.assert_called(tool, arguments, times=0, status=status)

    def assert_calls(self, calls: Sequence[CallLike], *, ordered: bool = True, exact: bool = False) -> None:
        """Assert that each of these calls was made, whether or not it succeeded.

        Args:
            calls: Tools, or pairs of a tool and its arguments, matched as in `assert_called`.
            ordered: Whether they must come in this order.
            exact: Whether any other call is a failure. By default these are a subset of the calls.

        Example:
            agent_trace.assert_calls(["find_order", ("issue_refund", {"order": 7})], exact=True)
        """
        wanted = matching.all_wanted(calls)
        if not wanted and not exact:
            raise TracekitError("an empty list asserts nothing.", "add exact=True to forbid every call.")
        steps = self._calls(wanted)
        options = [_places(each, steps) for each in wanted]
        pairs = matching.in_any_order(options)
        if missing := [each for at, each in enumerate(wanted) if at not in pairs]:
            near = [step for each in missing for step in _like(each, steps)]
            self._fail_at(f"Expected these calls, which were not made:{_items(missing)}", near)
        if ordered and len(pairs := matching.in_order(options)) < len(wanted):
            at = len(pairs)
            self._fail_at(
                f"Expected {wanted[at]} after {wanted[at - 1]}, but it came before.",
                [steps[options[at][-1]], steps[pairs[at - 1]]],
            )
        if exact and (extra := [step for at, step in enumerate(steps) if at not in pairs.values()]):
            self._fail_at(
                f"Expected exactly {plural(len(wanted), 'call')}, and also got {_names(extra)}.", extra
            )

    def assert_only_called(self, *tools: Tool) -> None:
        """Assert that the agent called no tool but these. It need not call them all.

        Args:
            *tools: The names or functions of the tools that are allowed.

        Example:
            agent_trace.assert_only_called("find_order", "search")
        """
        allowed = list(map(matching.name_of, tools))
        if others := [step for step in self._calls([]) if step["name"] not in allowed]:
            self._fail_at(
                f"Expected no tool but {listed(allowed, 20) or 'none'}, and got {_names(others)}.", others
            )

    def assert_expected_calls(self, calls: Sequence[CallLike]) -> None:
        """Assert that these calls succeeded and nothing else was changed, by the rules of `tracekit why`.

        Order and extra lookups do not matter. An empty list allows no change. The wording of a long message,
        such as an email's body, is not compared at all: use `assert_called` for that.

        Args:
            calls: Tools, or pairs of a tool and its arguments. The arguments are plain values.

        Example:
            agent_trace.assert_expected_calls([("issue_refund", {"order": 7})])
        """
        wanted = matching.all_wanted(calls)
        steps = self._calls(wanted)
        expected = [expectations.Call(each.tool, as_data(each.arguments) or None) for each in wanted]
        writes = self._recorded().writing_tools(each.tool for each in wanted)
        found = expectations.differences(expected, steps_of.compared(steps), writes.__contains__)
        if found:
            screen = Screen(self._settings, content=True)
            self._fail_at(
                f"The calls differ from the expected ones:{_items(_told(each, screen) for each in found)}",
                [steps[each.step] for each in found if each.step is not None],
            )

    def assert_exit_reason(self, reason: str = "completed", *others: str) -> None:
        """Assert how every run ended.

        Args:
            reason: An exit reason, such as "completed", "max_turns", "needs_input" or "guardrail".
            *others: Further reasons that are acceptable.

        Example:
            agent_trace.assert_exit_reason("completed", "needs_input")
        """
        allowed = (reason, *others)
        for each in allowed:
            _require_one_of(each, EXIT_REASONS, "an exit reason")
        if wrong := [detail for detail in self.runs if detail.run["exit_reason"] not in allowed]:
            got = wrong[0].run["exit_reason"]
            hint = " State it with run.stop(reason)." * (got == "unknown")
            self._fail(
                f"Expected the exit reason {' or '.join(allowed)}, and got {got} ({ending(got)}).{hint}",
                [Mark(each.run["run_id"], step) for each in wrong for step in (None, each.steps.height)],
            )

    def assert_ended_normally(self, *, must_answer: bool = True) -> None:
        """Assert that every run answered or stopped for the user's input: none raised or hit a limit.

        A run whose ending is not recorded passes only if another run follows it, as where each model call is
        a run of its own.

        Args:
            must_answer: Whether a run that stops on a tool call fails, as after a loop with a cap of its own.
                Handoffs and closing tools, such as `final_answer`, count as answers.

        Example:
            agent_trace.assert_ended_normally()
        """
        runs = self.runs
        for detail in runs:
            reason = detail.run["exit_reason"]
            marks = [Mark(detail.run["run_id"], step) for step in (None, detail.steps.height)]
            if reason not in ("completed", "needs_input", "unknown"):
                self._fail(f"Expected a normal ending, and got {reason} ({ending(reason)}).", marks)
            is_continued = reason == "unknown" and detail is not runs[-1]
            if must_answer and not is_continued and steps_of.stops_without_answer(detail):
                self._fail(
                    "Expected a normal ending, and the run stopped without an answer. "
                    "If the agent is meant to end on a tool call, give must_answer=False.",
                    marks,
                )

    def assert_within(
        self,
        *,
        turns: int | None = None,
        tool_calls: int | None = None,
        tokens: int | None = None,
        cost_usd: float | None = None,
    ) -> None:
        """Assert that the test's runs together stayed within a budget. Reaching a limit is allowed.

        Args:
            turns: The most model calls.
            tool_calls: The most tool calls.
            tokens: The most input and output tokens together.
            cost_usd: The most US dollars.

        Example:
            agent_trace.assert_within(turns=6, tokens=20_000, cost_usd=0.05)
        """
        given = {"turns": turns, "tool_calls": tool_calls, "tokens": tokens, "cost_usd": cost_usd}
        limits = {name: limit for name, limit in given.items() if limit is not None}
        if not limits:
            raise TracekitError("assert_within needs a limit.", f"give one of {', '.join(given)}.")
        runs = self.runs
        for name, limit in limits.items():
            measure = telemetry.MEASURES[name]
            total = sum(measure.of(detail.run) for detail in runs)
            if round(total, 12) > limit:  # Also where the total is only a lower bound.
                message = f"Expected at most {measure.words(limit)}, and used {measure.words(total)}."
                self._fail(message, telemetry.crossing(runs, measure, limit))
            if gap := measure.gap(self._recorded()):
                self._fail(f"Cannot check the limit of {measure.words(limit)}: {gap.reason}", gap.marks)

    def _so_far(self) -> Recorded:
        spans = self._capture.spans.copy()
        if self._latest is None or self._latest.span_count != len(spans):
            self._close()
            self._latest = Recorded(spans, self._settings)
        return self._latest

    def _text_for(self, error: BaseException) -> str:
        """The runs, to show beside a failure that does not come from an assertion here."""
        if any(text is self._last_failure for text in error.args) or not self._capture.spans:
            return ""
        try:
            return printing.failure("", self._so_far().runs, [], self._settings)
        except Exception as problem:  # Raising in pytest's hook would end the whole session.
            return f"The runs cannot be shown ({type(problem).__name__})."

    def _close(self) -> None:
        if self._latest:
            self._latest.close()

    def _recorded(self) -> Recorded:
        recorded = self._so_far()
        if gap := telemetry.incomplete(self._capture, recorded):
            self._fail(gap.reason, gap.marks)
        return recorded

    def _calls(self, wanted: list[Wanted]) -> list[Row]:
        """Every tool call, provided that the telemetry can show whether it is one of `wanted`."""
        recorded = self._recorded()
        if gap := telemetry.no_tools(recorded) or telemetry.no_arguments(
            recorded, {each.tool for each in wanted if each.arguments}
        ):
            self._fail(f"Cannot check the tool calls: {gap.reason}", gap.marks)
        return steps_of.tool_steps(recorded.runs)

    def _require_spelling(self, wanted: Wanted, steps: list[Row]) -> None:
        """A misspelt argument matches no call, so forbidding it would forbid nothing."""
        if miss := matching.misspelt(wanted.arguments, list(map(steps_of.arguments_of, steps))):
            key, close = miss
            self._fail_at(
                f"No call of {wanted.tool} has the argument {key!r}; did you mean {close!r}? "
                f"If you mean {key!r}, also give {close!r}: unittest.mock.ANY.",
                steps,
            )

    def _require_evaluated(
        self, checks: list[registry.Check], notes: pl.DataFrame, are_named: bool, severe: Sequence[str]
    ) -> None:
        recorded = self._recorded()
        needs = {need for check in checks for need in check.facts.needs}
        gap = telemetry.no_content(recorded) if CONTENT in needs else None
        # An agent may have no tools, so only a check that is asked for by name insists on them.
        if gap := gap or (telemetry.no_tools(recorded) if are_named and TOOLS in needs else None):
            self._fail(f"Cannot run the checks: {gap.reason}", gap.marks)
        levels = {check.id: check.options(self._settings)["severity"] or check.severity for check in checks}
        required: dict[str, Mark] = {}
        optional: dict[str, None] = {}
        for note in notes.iter_rows(named=True):
            text = f"{note['check']}: {clip(note['subject'], 300)}" + f"; {note['detail']}" * bool(
                note["detail"]
            )
            if are_named or note["kind"] == "crashed" or levels[note["check"]] == "error":
                required[text] = Mark(note["run_id"])
            elif levels[note["check"]] in severe:
                optional[text] = None
        hint = "\nTo do without a check, name it in ignore=[...]." * (not are_named)
        if required:
            self._fail(f"These checks could not be evaluated:{_items(required)}{hint}", required.values())
        if optional:
            text = f"These checks could not be evaluated:{_items(optional)}{hint}"
            warnings.warn(printing.failure(text, [], [], self._settings), stacklevel=3)

    def _fail_at(self, message: str, steps: list[Row]) -> NoReturn:
        marks = [Mark(step["run_id"], step["step"]) for step in steps]
        self._fail(message, marks or [Mark(detail.run["run_id"]) for detail in self._so_far().runs])

    def _fail(self, message: str, marks: Iterable[Mark], findings: pl.DataFrame | None = None) -> NoReturn:
        runs = self._latest.runs if self._latest else []
        if findings is not None:
            runs = [replace(each, findings=findings.filter(run_id=each.run["run_id"])) for each in runs]
        self._last_failure = printing.failure(message, runs, marks, self._settings)
        raise AssertionError(self._last_failure)


def _require_one_of(word: str, known: Sequence[str], kind: str) -> None:
    if word not in known:
        raise TracekitError(f"{word!r} is not {kind}.", suggest(str(word), known))


def _places(wanted: Wanted, steps: list[Row]) -> list[int]:
    return [at for at, step in enumerate(steps) if wanted.matches(step["name"], steps_of.arguments_of(step))]


def _like(wanted: Wanted, steps: list[Row]) -> list[Row]:
    return [step for step in steps if step["name"] == wanted.tool]


def _names(steps: list[Row]) -> str:
    return listed(list(dict.fromkeys(step["name"] or "unknown" for step in steps)), _MOST_LISTED)


def _items(items: Iterable[object]) -> str:
    texts = list(map(str, items))
    rest = [f"and {len(texts) - _MOST_LISTED} more"] * (len(texts) > _MOST_LISTED)
    return "".join(f"\n  - {text}" for text in (*texts[:_MOST_LISTED], *rest))


def _told(difference: expectations.Difference, screen: Screen) -> str:
    tool, seen, expected = difference.tool, difference.seen or "", difference.expected or ""
    if difference.kind == "wrong-argument":
        path, equals, value = seen.partition(" = ")
        key = path.rpartition(".")[2]
        value, expected = (clip(str(screen.value(key, text)), 200) for text in (value, expected))
        return f"{tool} got {path}{equals}{value}; expected {expected}"
    if difference.kind == "extra-write":
        return f"{tool} changed something, and was not expected"
    return f"{tool}({screen.content(expected, 300)}) {'was not called' if difference.step is None else 'did not succeed'}"
