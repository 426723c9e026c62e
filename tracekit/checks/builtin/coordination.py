"""The costs of long runs and teams. The first three checks are measurements: `info` unless extreme."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator

import polars as pl

from tracekit.checks import averages, rates, topology
from tracekit.checks.agents import AgentData
from tracekit.checks.facts import Evidence, Facts, Trend
from tracekit.checks.inputs import AgentRuns
from tracekit.checks.registry import check
from tracekit.checks.results import Finding, NotEvaluated, Outcome
from tracekit.core.formatting import number, percent
from tracekit.privacy.dropping import DROPPED

_VERIFIER = re.compile(
    r"critic(?!al)|(?<!p)review|verif|validat|checker|judge|evaluator|grader|auditor|(?<![a-z])qa(?![a-z])",
    re.IGNORECASE,
)
_REJECTS = (
    r"(?i)\b(?:reject\w*|revise|incorrect|invalid|wrong"
    r"|(?:not|cannot|\w+n['’]t) (?:be |yet )?(?:approved?|accept\w*|correct|ready|valid|verified|ok|pass)"
    r"|needs? (?:work|changes?|revision|fix\w*)|request\w* changes|changes requested|fail(?:s|ed)?)\b"
    r'|"(?:approved|pass|passed|valid|ok|correct)":\s?false'
)
_DENIALS = r"(?i)\b(?:no|nothing|none|without|0)(?: \w+){0,3}? (?:wrong|incorrect|fail\w*|revis\w*|reject\w*)"
# A verdict that is stated outright counts for more than the words of its reasons.
_STATES_APPROVAL = r'(?i)^\W*(?:verdict\W+)?(?:approved|accepted|lgtm)\**(?:[.!\n]|\s*$)|"approved":\s?true'
_APPROVES = (
    r"(?i)\b(?:approv\w*|accept\w*|lgtm|looks? (?:good|fine|right)|pass(?:es|ed)?"
    r"|correct|valid|verified|ok|no (?:issues|problems))\b"
)
_GATE_RECALL = 0.8
_MARGIN = 0.05  # of success, by which runs with no failed call must lead for failed calls to matter
_WIDE = 4  # sub-agents of one parent


def _has_enough(agent: AgentData, min_runs: int) -> bool:
    return agent.led.height >= min_runs


def _largest_context(agent: AgentRuns, _: Evidence) -> pl.DataFrame:
    return agent.system_steps.group_by("run_id").agg(value=pl.col("input_tokens").max())


@check(
    "quadratic-context",
    scope="agent",
    severity="info",
    facts=Facts(trend=Trend("the largest context of a run", _largest_context, unit="tokens")),
)
def quadratic_context(
    agent: AgentData, *, share: rates.Share = 0.9, window: int = 50_000, min_runs: int = rates.MIN_RUNS
) -> Iterator[Outcome]:
    """Most input tokens are spent re-reading earlier turns.

    It fits a straight line to the input tokens of each turn, over a whole conversation where each run
    carries on from the last. It is a warning when `share` of the input is
    re-read text, the median last input is `window` tokens or more, and under half is cached.

    Why it matters: with a growing context, the cost of a run rises with the square of its turns.
    False alarms: none; but caching that the spans do not record makes it cheaper than it looks.
    What to do: Turn on prompt caching, trim tool results, and give sub-tasks contexts of their own.
    """
    if not _has_enough(agent, min_runs):
        yield from [rates.too_few(min_runs)] if agent.led.height else []
    elif not any(part.system_steps["input_tokens"].count() for part in agent.parts()):
        yield NotEvaluated("token counts of turns are not recorded", "record usage with each model call")
    elif (fit := topology.growth(agent)) and fit.m >= 1:
        is_extreme = (
            fit.reread_share >= share and fit.final_window >= window and (fit.cached_share or 0) < 0.5
        )
        cached = "" if fit.cached_share is None else f" and {percent(fit.cached_share)} is cached"
        saving = (
            f" Separate contexts would save {percent(fit.saving_if_separate)}."
            if fit.saving_if_separate
            else ""
        )
        yield Finding(
            message=f"The prompt grows by {fit.m:,.0f} tokens per turn, from about {max(fit.c0 + fit.m, 0):,.0f} to "
            f"{fit.final_window:,} in the median {fit.over}; "
            f"{percent(fit.reread_share)} of input is re-read text{cached}.{saving}",
            severity=rates.severity_at(agent.led.height, "warning" if is_extreme else "info"),
            evidence=dataclasses.asdict(fit) | _measured(agent),
        )


def _measured(agent: AgentData) -> dict[str, object]:
    turns = pl.col("turns")
    longest = agent.led.select(pl.col("run_id").filter(turns.eq_missing(turns.max())).min()).item()
    return {"measurement": True, "count": agent.led.height, "examples": [longest]}


@check(
    "serial-bottleneck",
    scope="agent",
    severity="info",
    facts=Facts(
        trend=Trend("the serial share of a run's work", lambda agent, _: topology.serial_by_run(agent))
    ),
)
def serial_bottleneck(
    agent: AgentData, *, share: rates.Share = 0.9, min_runs: int = rates.MIN_RUNS
) -> Iterator[Outcome]:
    """Most of a team's work happens one step at a time.

    The serial share s is the time in which exactly one model or tool call ran, over the time of all
    calls. No number of agents can give more than 1/s times the speed. It is a warning when most runs
    fan out to four or more and s is still `share` or above.

    Why it matters: more agents add cost and coordination, but cannot speed up work that runs one step at a time.
    False alarms: a team that is there to separate contexts, not to be fast.
    What to do: Run independent sub-agents at the same time, and shorten the slowest stage.
    """
    if not agent.led.height or (shape := topology.shape(agent)).topology == "single":
        return
    if not _has_enough(agent, min_runs):
        yield rates.too_few(min_runs)
        return
    if (measured := topology.alone(agent)) is None:
        yield NotEvaluated("steps have no timestamps", "record timestamps")
        return
    serial, shares = measured
    slowest = shares.row(0, named=True) if shares.height else None
    parts = [
        f"{percent(serial)} of the work runs one step at a time"
        + (f", so more agents could make it at most {1 / serial:.1f}x as fast." if serial else ".")
    ]
    parts += [f"{slowest['agent']} takes {percent(slowest['share'])} of that time."] if slowest else []
    evidence = {
        "serial_fraction": serial,
        "ceiling": 1 / serial if serial else None,
        "slowest": slowest and slowest["agent"],
    }
    if shape.topology == "pipeline":
        ratio = agent.collect(_last_context_over_first)["input_tokens"].median()
        if isinstance(ratio, float):
            evidence["context_accumulates"] = ratio >= 1.5
            parts += [f"The last stage starts with {ratio:.1f}x the context of the first."]
    wide_runs = sum(map(_wide_runs, agent.parts()))
    is_wide = shape.topology != "pipeline" and 2 * wide_runs > agent.led.height
    yield Finding(
        message=" ".join(parts),
        severity=rates.severity_at(agent.led.height, "warning" if serial >= share and is_wide else "info"),
        evidence=evidence | dataclasses.asdict(shape) | _measured(agent),
    )


def _last_context_over_first(part: AgentRuns) -> pl.DataFrame:
    tokens = pl.col("input_tokens")
    turns = part.system_steps.filter(tokens > 0, kind="model")
    firsts = turns.group_by("run_id", "invocation", maintain_order=True).agg(tokens.first())
    return firsts.group_by("run_id").agg(tokens.last() / tokens.first())


def _wide_runs(part: AgentRuns) -> int:
    children = part.system_invocations.filter(via="delegation").group_by("run_id", "parent").len()
    return children.filter(pl.col("len") >= _WIDE)["run_id"].n_unique()


def _any_failure(agent: AgentRuns, _: Evidence) -> pl.DataFrame:
    return agent.led.filter(pl.col("tool_calls") > 0).select("run_id", value=pl.col("tool_errors") > 0)


@check(
    "compounding-errors",
    scope="agent",
    severity="info",
    facts=Facts(trend=Trend("runs of its team with a failed call", _any_failure)),
)
def compounding_errors(
    agent: AgentData, *, floor: rates.Share = 0.5, min_runs: int = rates.MIN_RUNS
) -> Iterator[Outcome]:
    """Runs make so many tool calls that one usually fails.

    With a share p of tool calls succeeding and n calls in the median run, p^n of runs get through without
    a failure. It is a warning when that and the observed success are both under `floor`, in chains of ten
    or more, unless runs with no failed call do hardly better. It assumes that steps fail independently.

    Why it matters: at 95% a step, a chain of twenty succeeds one time in three.
    False alarms: agents that recover from failed calls, which then do better than p^n.
    What to do: Use fewer tool calls per run, and check each result before the next step builds on it.
    """
    uses_tools = agent.led["tool_calls"] > 0
    if uses_tools.sum() < min_runs:
        yield from [rates.too_few(min_runs)] if uses_tools.any() else []
        return
    runs = agent.led.select("run_id", "tool_calls", "tool_errors", "success", "exit_reason").filter(
        uses_tools
    )
    p = 1 - int(runs["tool_errors"].sum()) / int(runs["tool_calls"].sum())
    n = averages.median(runs["tool_calls"])
    ended, what = pl.col("success"), "did the task"
    if runs["success"].count() < min_runs:
        is_known = ~pl.col("exit_reason").is_in(["unknown", "needs_input"])
        ended, what = pl.when(is_known).then(pl.col("exit_reason") == "completed"), "ended normally"
    is_clean = pl.col("tool_errors") == 0
    known, share, if_clean, if_not = runs.select(
        known=ended.count(),
        share=ended.mean(),
        if_clean=ended.filter(is_clean).mean(),
        if_not=ended.filter(~is_clean).mean(),
    ).row(0)
    share = share if known >= min_runs else None
    chain, gated = p**n, (1 - (1 - p) * (1 - _GATE_RECALL)) ** n
    is_harmless = None not in (if_clean, if_not) and if_clean < if_not + _MARGIN
    is_extreme = n >= 10 and share is not None and max(chain, share) < floor and not is_harmless
    clean = runs.filter(is_clean).height / runs.height
    of = "" if known == runs.height else f" of the {known:,} for which that is known"
    observed = "" if share is None else f", and {percent(share)}{of} {what}"
    among = "" if runs.height == agent.led.height else f"Among the {runs.height:,} runs that call a tool, "
    gate = (
        f" Catching and redoing {percent(_GATE_RECALL)} of failed calls would raise the estimate to {percent(gated)}."
        if p < 1
        else ""
    )
    yield Finding(
        message=f"{among}{percent(p)} of tool calls succeed and the median run makes {number(n)}, so about "
        f"{percent(chain)} should have no failed call. In fact {percent(clean)} had none{observed}.{gate}",
        run_ids=runs["run_id"],
        severity=rates.severity_at(runs.height, "warning" if is_extreme else "info"),
        evidence={
            "p": p,
            "n": n,
            "predicted": chain,
            "observed": share,
            "no_failed_call": clean,
            "with_gate": gated,
        }
        | _measured(agent),
    )


def _misjudged(agent: AgentRuns, _: Evidence) -> pl.DataFrame:
    wrong = pl.col("last") == pl.col("success")
    return verdicts(agent).select("run_id", value=pl.coalesce(wrong, ~pl.col("ever")))


@check(
    "weak-verifier",
    scope="agent",
    mast="3.3",
    facts=Facts(trend=Trend("runs that it misjudged or never rejected", _misjudged)),
)
def weak_verifier(
    agent: AgentData, *, min_recall: rates.Share = 0.5, min_runs: int = rates.MIN_RUNS
) -> Iterator[Outcome]:
    """A reviewing agent does not tell good work from bad.

    A verifier is an agent named like one (critic, reviewer, judge), or declared with `verifier = true`. It
    never rejects; or, with outcomes, its last verdict catches under `min_recall` of failed runs or rejects
    half the good ones. As `info`: it starts with as much context as the author ended with, so it sees the
    author's whole reasoning. Verdicts are read from English words such as "approved" and "revise".

    Why it matters: it adds cost and false confidence.
    False alarms: an author that really is always right; verdicts in other words.
    What to do: Give it concrete pass criteria and only the finished work, and test it on known bad work.
    """
    is_verifier = (
        agent.declared.verifier if agent.declared.verifier is not None else _VERIFIER.search(agent.agent)
    )
    if not is_verifier or (agent.led.height == agent.runs.height and not agent.declared.verifier):
        return
    runs = agent.collect(verdicts).sort("run_id")
    if runs.height < min_runs:
        yield (
            rates.too_few(min_runs)
            if agent.runs.height < min_runs
            else NotEvaluated("its verdicts cannot be read", "have it say approved or rejected")
        )
        return
    bad, good = runs.filter(~pl.col("success")), runs.filter("success")
    caught, alarms, rejected = int(bad["last"].sum()), int(good["last"].sum()), int(runs["ever"].sum())
    evidence = rates.evidence(rejected, runs.height) | {
        "count": runs.height,
        "examples": (bad if bad.height else runs)["run_id"].head(3).to_list(),
    }
    scores = ""
    if bad.height:
        evidence["recall"] = caught / bad.height
        scores += f" It caught {rates.stated(caught, bad.height, 'failed run')}."
    if good.height:
        evidence["false_alarm_rate"] = alarms / good.height
        scores += f" It rejected {rates.stated(alarms, good.height, 'good run')}."
    is_weak = (
        (not rejected and good.height < runs.height)
        or (bad.height >= 5 and caught < min_recall * bad.height)
        or (good.height >= 10 and 2 * alarms >= good.height)
    )
    sees_all = _sees_reasoning(agent)
    if is_weak or sees_all or not rejected:
        lead = f"{agent.agent} rejected the work in {rates.stated(rejected, runs.height, 'run')}."
        yield Finding(
            message=lead
            + scores
            + (" It sees the whole context of the agent that it reviews." if sees_all else ""),
            severity=rates.severity_at(runs.height, "warning" if is_weak else "info"),
            evidence=evidence | {"sees_reasoning": sees_all},
        )


def verdicts(agent: AgentRuns) -> pl.DataFrame:
    """For each run with a readable verdict: whether it `ever` rejected, whether it did so `last`, and `success`."""
    said = pl.col("text").str.replace_all(_DENIALS, "ok")
    texts = agent.everyone.texts(agent.invocations).filter(~pl.col("text").str.starts_with(DROPPED))
    rejects = said.str.contains(_REJECTS) & ~said.str.contains(_STATES_APPROVAL)
    return (
        texts.with_columns(rejects=rejects)
        .filter(pl.col("rejects") | said.str.contains(_APPROVES))
        .sort("invocation")
        .group_by("run_id")
        .agg(ever=pl.col("rejects").any(), last=pl.col("rejects").last())
        .join(agent.runs.select("run_id", "success"), on="run_id")
    )


def _sees_reasoning(agent: AgentData) -> bool:
    inherited = agent.collect(_starts).select(pl.col("is_larger").mean()).item()
    return bool(inherited and inherited >= 0.9)


def _starts(part: AgentRuns) -> pl.DataFrame:
    """Each time that it took over from another agent: whether its context `is_larger` than that one's."""
    turns = part.everyone.steps.filter(kind="model").join(
        part.runs, on="run_id", how="semi", maintain_order="left"
    )
    before = pl.col("agent", "input_tokens", "run_id").shift().name.prefix("previous_")
    starts = turns.with_columns(before).filter(
        pl.col("run_id") == pl.col("previous_run_id"),
        pl.col("previous_agent") != part.agent,
        agent=part.agent,
    )
    return starts.select(is_larger=pl.col("input_tokens") > pl.col("previous_input_tokens"))
