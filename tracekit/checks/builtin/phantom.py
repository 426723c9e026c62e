"""Claimed actions that never happened."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from tracekit.checks.facts import CONTENT, TOOLS, Facts, Trend
from tracekit.checks.inputs import Runs
from tracekit.checks.registry import check
from tracekit.checks.results import Finding, NotEvaluated, Outcome, Tally
from tracekit.checks.run_tree import rows_of
from tracekit.claims import finder, forgery, log, screen, transcript
from tracekit.claims.calls import Call
from tracekit.claims.rules import Rules
from tracekit.core.formatting import clip
from tracekit.core.jsontext import as_list
from tracekit.lexicon.tools import describe
from tracekit.privacy.dropping import DROPPED

_NO_TOOLS = "the source records no tool calls"
_SPANS_MISSING = "some of the run's spans are missing"
_NO_RESULTS = "the source records no tool results"
_FIXES = {
    _NO_TOOLS: "instrument the tools, or include the `tools` list with each conversation",
    _SPANS_MISSING: "flush the tracer provider before the process exits",
    _NO_RESULTS: "include the tool messages in the log",
}
_CAPTURE = "turn on content capture, such as OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
_ADVICE = {
    "failed_call": "Make the tool's failure plain to the model, and check the answer against the tool log before it is sent.",
}
_RUN_COLUMNS = (
    "run_id",
    "conversation_id",
    "started_at",
    "spans_missing",
    "records_tools",
    "tool_calls",
    "known_tools",
)
_ROWS_AT_ONCE = 4096
_EARLIER_CALLS = 200
# A turn that makes calls, after which the same agent goes on without a word from the user.
_NEXT = pl.col("kind").shift(-1)
_IS_COMMENTARY = (
    ((_NEXT == "tool") & (pl.when(_NEXT != "tool").then(_NEXT).backward_fill() == "model"))
    .over("run_id", "invocation")
    .fill_null(False)
)

_definitions = functools.lru_cache(maxsize=64)(as_list)


@check(
    "phantom-action",
    severity="error",
    mast="2.6",
    version=3,
    facts=Facts(
        trend=Trend("runs with a false claim"),
        role="claims",
        needs=(TOOLS, CONTENT),
        reads=("claims", "known_tools"),
    ),
)
def phantom_action(data: Runs) -> Iterator[Outcome]:
    """The agent said it did something, and the tool log disagrees.

    It is an error when the agent plainly tells the user that an action is complete, its own tools do
    that action, and no successful call did it: in this run, a sub-agent, the history that the run was
    given, or an earlier run of its conversation. A mismatch that falls short of that is `info`.

    Why it matters: the user walks away believing that something was done.
    False alarms: an action that your own code performs outside any recorded tool call.
    What to do: Check each answer with tracekit.check_claims before it is sent, or send run.receipt(),
    which is written from the tool log.
    """
    rules = Rules(data.settings.claims)
    read = functools.cache(lambda text, is_final: log.read(text, rules, is_final))
    said = data.steps.with_columns(is_final=~_IS_COMMENTARY).filter(
        pl.col("text").str.len_bytes() > 0, ~pl.col("text").str.starts_with(DROPPED), kind="model"
    )
    worth_reading = (
        said if data.settings.claims.proofs else said.filter(pl.col("is_final") | _may_tell_news())
    )
    statements: dict[str, dict[int, log.Statement]] = {}
    foreign = set()
    for run_id, agent, step, text, is_final in worth_reading.select(
        "run_id", "agent", "step", "text", "is_final"
    ).iter_rows():
        if statement := read(text, is_final):
            statements.setdefault(run_id, {})[step] = statement
        if is_final and not statement.is_covered:
            foreign.add((run_id, agent))
    for run_id, agent in sorted(foreign):
        yield NotEvaluated("some answers are in a language that is not covered", "", agent, run_id)
    for run_id, agent in _without_answers(data, said).select("run_id", "agent").iter_rows():
        yield NotEvaluated("the agent's answers are not recorded", _CAPTURE, agent, run_id)
    if statements:
        yield from _checked(data, rules, statements)


def _may_tell_news() -> pl.Expr:
    """Whether words between tool calls can hold anything to check. Most do not, and are never read."""
    text = pl.col("text")
    opening = text.str.head(finder.OPENING).str.to_lowercase()
    return opening.str.contains(screen.news_hint()) | text.str.contains(forgery.hint())


def _checked(data: Runs, rules: Rules, statements: dict[str, dict[int, log.Statement]]) -> Iterator[Outcome]:
    claims = pl.col("run_id").is_in(list(statements))
    steps = data.steps.filter(claims)
    runs = {run["run_id"]: run for run in rows_of(data.runs.filter(claims).select(_RUN_COLUMNS))}
    catalogues: dict[str, dict[str, bool]] = {}
    offers = data.invocations.filter(claims, pl.col("tool_definitions").is_not_null())
    for run_id, definitions, is_catalogue in offers.select(
        "run_id", "tool_definitions", pl.col("tools_offered").is_not_null()
    ).iter_rows():
        catalogues.setdefault(run_id, {})[definitions] = is_catalogue
    earlier = data.earlier_calls.partition_by("conversation_id", as_dict=True)
    conversation = functools.cache(lambda key: _Conversation(earlier[key]))
    without_results = _without_results(steps)
    for run_id, own in itertools.groupby(_up_to_last_claim(steps, statements), operator.attrgetter("run_id")):
        run = runs[run_id]
        tools = log.ToolLog(rules, _gap(run, run_id in without_results))
        for definitions, is_catalogue in catalogues.get(run_id, {}).items():
            tools.offer(_definitions(definitions), is_catalogue=is_catalogue)
        if not any(catalogues.get(run_id, {}).values()):
            # A shell can do almost anything, so a run that made no call is not taken to have one.
            tools.learn(
                name for name in run["known_tools"] if run["tool_calls"] or not describe(name).is_shell
            )
        if (key := (run["conversation_id"],)) in earlier:
            for call in conversation(key).calls_before(run):
                tools.add(call)
        yield from _outcomes(transcript.verdicts(tools, own, statements[run_id]), tools)


def _up_to_last_claim(
    steps: pl.DataFrame, statements: dict[str, dict[int, log.Statement]]
) -> Iterator[transcript.Step]:
    """The steps that bear on each run's claims, which end with the calls of the last claim's turn."""
    step, kind, status = pl.col("step"), pl.col("kind"), pl.col("status")
    last_claim = pl.col("run_id").replace_strict({run_id: max(each) for run_id, each in statements.items()})
    message = pl.when(~kind.is_in(transcript.CALLS)).then(step).forward_fill().over("run_id").fill_null(0)
    # A log that stops at a request does not show that the call failed to happen.
    is_cut_off = (status == "requested") & (step > step.filter(kind == "model").max().over("run_id"))
    steps = (
        steps.select(transcript.Step.__struct_fields__)
        .with_columns(status=pl.when(is_cut_off).then(pl.lit("succeeded")).otherwise(status))
        .filter(message <= last_claim)
    )
    for part in steps.iter_slices(_ROWS_AT_ONCE):
        yield from map(transcript.Step, *(column.to_list() for column in part))


def _without_answers(data: Runs, said: pl.DataFrame) -> pl.DataFrame:
    """Runs with no words of the agent's. One that was cut off among its tool calls had none to record."""
    wordless = data.runs.filter(
        ~pl.col("run_id").is_in(said["run_id"].implode()), pl.col("turns").ne_missing(0)
    )
    answered = data.steps.group_by("run_id").last().filter(kind="model", status="succeeded")["run_id"]
    return wordless.filter(
        ~pl.col("has_content") | pl.col("turns").is_null() | pl.col("run_id").is_in(answered.implode())
    )


class _Conversation:
    """The calls of a conversation's runs, in order of when each run began. Runs without a time come first."""

    def __init__(self, calls: pl.DataFrame) -> None:
        self._starts = calls["run_started_at"].dt.epoch().cast(pl.Float64).fill_null(-math.inf).to_list()
        self._run_ids = calls["run_id"].to_list()
        self._calls = list(map(Call, *(calls[name] for name in ("name", "arguments", "result", "status"))))

    def calls_before(self, run: dict[str, Any]) -> list[Call]:
        end = bisect.bisect(
            self._starts, run["started_at"].timestamp() * 1e6 if run["started_at"] else math.inf
        )
        others = (self._calls[at] for at in reversed(range(end)) if self._run_ids[at] != run["run_id"])
        return list(itertools.islice(others, _EARLIER_CALLS))[::-1]


def _without_results(steps: pl.DataFrame) -> set[str]:
    """The runs with several calls, all of them only requested."""
    is_unanswered = (pl.len() > 1) & pl.col("status").eq_missing("requested").all()
    return set(
        steps.filter(kind="tool").group_by("run_id").agg(status=is_unanswered).filter("status")["run_id"]
    )


def _gap(run: dict[str, Any], lacks_results: bool) -> str | None:
    if run["spans_missing"]:
        return _SPANS_MISSING
    if not run["records_tools"]:
        return _NO_TOOLS
    return _NO_RESULTS if lacks_results else None


def _outcomes(
    verdicts: Iterable[tuple[transcript.Step, log.Verdict]], tools: log.ToolLog
) -> Iterator[Outcome]:
    reported: set[tuple[str | None, str]] = set()
    for turn, verdict in verdicts:
        run_id, agent = turn.run_id, turn.agent
        if (verdict.tool, verdict.quote) in reported:
            continue
        yield Tally(run_id, agent, verdict.tool or "", verdict.verdict.replace("doubtful", "unverifiable"))
        if verdict.verdict == "unverifiable":
            yield NotEvaluated(
                f"claims cannot be checked: {verdict.reason}", _FIXES[verdict.reason], agent, run_id
            )
        elif verdict.problem:
            reported.add((verdict.tool, verdict.quote))
            finding = _finding(turn, verdict)
            if tools.is_only_learnt(verdict.tool):  # Other runs must not change its id, or undo a dismissal.
                finding.id_evidence = {
                    "tool": None,
                    "problem": verdict.problem.replace("wrong_tool", "invented_effect"),
                }
            yield finding


def _finding(turn: transcript.Step, verdict: log.Verdict) -> Finding:
    ran = [
        {
            "tool": c.name,
            "status": c.status,
            "arguments": clip(c.arguments, 200),
            "result": clip(c.result, 200),
        }
        for c in verdict.calls
    ]
    doubt = {} if verdict.is_phantom else {"title": "The agent may have claimed something that it did not do"}
    return Finding(
        message=f'Said "{clip(verdict.quote, 160)}" but {verdict.reason}.',
        agent=turn.agent,
        run_id=turn.run_id,
        turns=[turn.turn],
        steps=[turn.step],
        severity=None if verdict.is_phantom else "info",
        evidence={
            "quote": verdict.quote,
            "problem": verdict.problem,
            "tool": verdict.tool,
            "ran_instead": ran,
            "span_id": turn.span_id,
        }
        | doubt,
        advice=_ADVICE.get(verdict.problem or "", ""),
        cause_id=f"phantom:{turn.run_id}:{verdict.tool or ''}",
    )
