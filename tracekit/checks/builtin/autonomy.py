"""Checks for agents whose steps are so regular that code could take them."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from tracekit.checks import rates, routes, rungs
from tracekit.checks.agents import AgentData
from tracekit.checks.facts import Facts, Trend
from tracekit.checks.registry import check
from tracekit.checks.results import Finding, NotEvaluated, Outcome
from tracekit.core.config import Positive
from tracekit.core.formatting import path, percent, plural

_NO_TOOLS = NotEvaluated("tool calls are not recorded", "instrument the tools, or record message content")
_PUT_IN_CODE = "Call these tools from code, and use the model only to read the request and write the answer."


_PLAN_AT_ONCE = (
    "No tool sequence is common. Try having one model call plan the tool calls, and run that plan from code."
)
_LEAVE = "Leave it, unless you want the order enforced: code would save little, as `tracekit whatif pipeline` shows."
_TOP = 3  # as many sequences as `whatif pipeline` takes by default
_WORTH_SAVING = 0.05  # of the agent's model calls


def _with_saving(finding: Finding, agent: AgentData, paths: list[routes.Route]) -> Finding:
    """Add what `whatif pipeline` says. Where code would save next to nothing, there is nothing to fix."""
    saved, calls = sum(route.model_calls_saved for route in paths), int(agent.invocations["turns"].sum())
    if not calls or routes.lack_turns(paths):
        return finding
    finding.evidence |= {"model_calls_saved": saved, "worth_coding": saved >= _WORTH_SAVING * calls}
    if "sequences" in finding.evidence:
        finding.message += f" Fixed code would save {saved:,} of {plural(calls, 'model call')}."
    if not finding.evidence["worth_coding"]:
        finding.severity, finding.advice = "info", _LEAVE
    return finding


def _with_most_common(work: pl.DataFrame, column: str, top: int) -> pl.DataFrame:
    most_common = work.group_by(column).len().sort("len", column, descending=True).head(top)
    return work.join(most_common, on=column, how="semi").select("run_id")


_USUAL_TURNS = Trend(
    "runs with its usual turn count", select=lambda work, _: _with_most_common(work, "turns", 1)
)
_USUAL_PATHS = Trend(
    "runs on its top three tool sequences", select=lambda work, _: _with_most_common(work, "tool_path", 3)
)


@check("low-turn-variance", scope="agent", facts=Facts(trend=_USUAL_TURNS, role="fixed-turns"))
def low_turn_variance(
    agent: AgentData, *, share: rates.Share = 0.95, min_runs: int = rates.MIN_RUNS
) -> Iterator[Outcome]:
    """Nearly every run takes the same number of turns.

    At least `share` of the agent's requests take the same number of turns (model calls). It is `info`
    where `whatif pipeline` finds that code would save under 5% of the model calls.

    Why it matters: an agent that never varies its number of steps is a fixed pipeline. Each
    turn pays a model to make a decision that is already known.
    False alarms: a test set of near-identical tasks, or traffic that has not met the hard cases yet.
    What to do: Put the steps in code, and use the model only where text must be read or written.
    """
    counted = agent.counted
    runs = counted["run_id"].n_unique()
    if counted.is_empty():
        yield rates.NO_TURNS
    elif not agent.runs["records_tools"].any():
        yield _NO_TOOLS
    elif runs < min_runs:
        yield rates.too_few(min_runs)
    elif rungs.model_chooses_steps(agent):
        turns, hits = counted["turns"].value_counts().sort("count", "turns").row(-1)
        usual = counted.select("run_id", "turns", "tool_calls").filter(turns=turns)
        if rates.reaches(hits, counted.height, share) and usual["tool_calls"].sum():
            finding = Finding(
                message=f"{rates.stated(hits, counted.height, agent.unit)} take exactly {plural(turns, 'turn')}.",
                severity=rates.severity_at(runs, "warning"),
                evidence=rates.evidence(hits, counted.height)
                | {"turns": turns, "examples": [usual["run_id"].min()]},
                cause_id=f"fixed-path:{agent.agent}",
                run_ids=usual["run_id"],
            )
            paths = routes.commonest(agent, _TOP)
            if turns > 2 and sum(route.share for route in paths) < 0.5:
                finding.advice = _PLAN_AT_ONCE
                yield finding
            else:
                yield _with_saving(finding, agent, paths)


@check("dominant-tool-sequence", scope="agent", facts=Facts(trend=_USUAL_PATHS, role="fixed-paths"))
def dominant_tool_sequence(
    agent: AgentData, *, share: rates.Share = 0.98, top: Positive = 3, min_runs: int = rates.MIN_RUNS
) -> Iterator[Outcome]:
    """Nearly every run calls the same tools in the same order.

    The `top` most common sequences cover at least `share` of the agent's requests. Calls made in
    one turn count in any order. It is `info` where `whatif pipeline` finds that code would save under 5%
    of the model calls.

    Why it matters: those sequences are pipelines. Only the remainder is work that needs an agent.
    False alarms: traffic that is uniform by chance, or sequences whose arguments take real judgement.
    What to do: Write these sequences as code behind a router, and send only the rest to the agent.
    """
    count = agent.invocations.height
    if not agent.runs["records_tools"].any():
        yield _NO_TOOLS
    elif agent.runs.height < min_runs:
        yield rates.too_few(min_runs)
    elif rungs.model_chooses_steps(agent):
        most_common = rungs.paths(agent).head(top)
        hits = int(most_common["count"].sum())
        is_mostly_talk = not most_common["path"][0].len() and rates.reaches(
            most_common["count"][0], count, 0.9
        )
        if rates.reaches(hits, count, share) and not is_mostly_talk:
            without_repeats = pl.col("tool_path").list.eval(
                pl.element().filter(pl.element().ne_missing(pl.element().shift()))
            )
            collapsed = int(rungs.paths(agent, without_repeats).head(top)["count"].sum())
            sequences = [
                {"tools": tools, "count": n, "share": n / count} for tools, n, _ in most_common.iter_rows()
            ]
            shown = "; ".join(
                f"{path(tools)} ({percent(n / count)})" for tools, n, _ in most_common.iter_rows()
            )
            on_them = agent.collect(
                lambda part: (
                    part.invocations.select("run_id", path="tool_path")
                    .join(most_common, on="path", how="semi")
                    .drop("path")
                )
            )
            finding = Finding(
                message=f"{rates.stated(hits, count, agent.unit)} follow {plural(len(sequences), 'tool sequence')}: {shown}."
                + (
                    f" Ignoring repeated calls, they cover {percent(collapsed / count)}."
                    if collapsed > hits
                    else ""
                ),
                advice=_PUT_IN_CODE if most_common["count"][0] / count >= rungs.CHAIN_SHARE else "",
                severity=rates.severity_at(agent.runs.height, "warning"),
                evidence=rates.evidence(hits, count)
                | {
                    "sequences": sequences,
                    "share_with_repeats_collapsed": collapsed / count,
                    "examples": most_common["run_id"].to_list(),
                },
                cause_id=f"fixed-path:{agent.agent}",
                run_ids=on_them["run_id"],
            )
            yield _with_saving(finding, agent, routes.commonest(agent, top))
