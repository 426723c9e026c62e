"""Tools that fail, are misused, go unused, or run without approval."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import polars as pl

from tracekit.checks import rates
from tracekit.checks.agents import AgentData
from tracekit.checks.facts import TOOLS, Evidence, Facts, Trend, runs_with
from tracekit.checks.inputs import AgentRuns, Runs
from tracekit.checks.registry import check
from tracekit.checks.results import Finding, NotEvaluated, Outcome
from tracekit.checks.run_tree import Row, RunView, readable
from tracekit.core.config import Settings
from tracekit.core.formatting import clip, listed, percent, plural
from tracekit.core.jsontext import as_list, dumps, parsed
from tracekit.derive.invocations import HANDOFF
from tracekit.lexicon.tools import describe
from tracekit.privacy.dropping import DROPPED

_CHARACTERS_PER_TOKEN = 4
_ABOUT_KEYS = ("required", "additionalProperties")
_YES = re.compile(
    r"\b(?:yes|yeah|yep|ok(?:ay)?|sure|confirm\w*|approve\w*|proceed|go ahead|do it|sí|si|sì|oui|ja|tak|да|d'accord)\b",
    re.IGNORECASE,
)
_OPENS_WITH_NO = r"^\W*(?:no(?! (?:problem|worries))|non|nein|nie|нет|don['’]?t|do not|stop|wait|false)\b"
_USER_REFUSES = re.compile(
    _OPENS_WITH_NO
    + r"|(?:\bnot|n['’]t|\bcannot|\bnever) (?:\w+ )?(?:sure|ok|confirm|approve|proceed|go ahead|do it)",
    re.IGNORECASE,
)
_TOOL_REFUSES = re.compile(
    _OPENS_WITH_NO + r"|\b(?:denied|rejected|declined|not approved|pending)\b(?!\":\s?(?:false|null|0|\[\]))"
    r"|(?:approv|confirm|allow|grant|authori|accept|success|\bok|result|answer|decision)\w*['\"]:\s?false",
    re.IGNORECASE,
)


def _with_failed_call(_: pl.DataFrame, steps: pl.DataFrame) -> pl.DataFrame:
    return steps.filter(kind="tool", status="failed").select("run_id", tool="name")


@check(
    "failing-tool",
    scope="agent",
    facts=Facts(trend=Trend("runs with a failed tool call", select=_with_failed_call, always=True)),
)
def failing_tool(
    agent: AgentData, *, share: rates.Share = 0.2, min_calls: int = 10, min_runs: int = rates.MIN_RUNS
) -> Iterator[Outcome]:
    """A tool fails often.

    Of at least `min_calls` calls, `share` or more failed, in three runs or more. A shell or a test runner
    is `info`, because failing commands are part of its work.

    Why it matters: each failure costs a turn, and tempts the model to claim a success.
    False alarms: a tool whose errors are ordinary answers, such as a search that finds nothing.
    What to do: Read the tool's errors. Repair it, or improve its description if the model calls it wrongly.
    """
    tools = agent.step_names.filter(pl.col("made") > 0, kind="tool")
    if tools.is_empty():
        return
    if agent.runs.height < min_runs:
        yield rates.too_few(min_runs)
        return
    failed = agent.collect(
        lambda part: part.steps.filter(kind="tool", status="failed").select("run_id", "turn", "name")
    )
    failures = failed.group_by("name").agg(hits=pl.len(), runs=pl.col("run_id").unique().sort())
    for row in tools.join(failures, on="name", nulls_equal=True).sort("name").iter_slices(1):
        tool, hits, count, runs = (row[name][0] for name in ("name", "hits", "made", "runs"))
        if count >= min_calls and len(runs) >= 3 and rates.reaches(hits, count, share):
            is_expected = describe(tool).is_shell or "test" in describe(tool).actions
            yield Finding(
                message=f"{tool} failed {rates.stated(hits, count, 'call')}, in {plural(len(runs), 'run')}.",
                severity=rates.severity_at(agent.runs.height, "info" if is_expected else "warning"),
                evidence=rates.evidence(hits, count)
                | {"tool": tool, "runs": len(runs), "examples": runs[:5].to_list()},
                run_ids=runs,
                wasted_across=failed.filter(name=tool).select("run_id", "turn"),
            )


def _needs_approvals(settings: Settings) -> pl.Expr:
    declared = [
        name for name, agent in settings.agents.items() if agent.contract and agent.contract.approvals
    ]
    is_for_all = any(tool.irreversible for tool in settings.tools.values())
    return (
        pl.col("contract").str.contains(r'"approvals":\s*\{\s*"')
        | pl.col("agent").is_in(declared)
        | is_for_all
    )


@check(
    "unapproved-action",
    severity="error",
    mast="1.1",
    facts=Facts(needs=(runs_with(_needs_approvals),), reads=("tools", "contracts")),
)
def unapproved_action(data: Runs) -> Iterator[Outcome]:
    """An irreversible tool ran without its approval.

    Declare it under `[tools.NAME]` or in a contract's `approvals`. The approval is a successful call of
    the named tool that does not say no, or for "user" a yes in the user's last message. One approval
    covers the calls of one turn; a user's yes covers everything until their next message.

    Why it matters: the action cannot be taken back.
    False alarms: an approval that was given outside the trace.
    What to do: Enforce the approval in the tool's code, not in the prompt.
    """
    declared = {name: tool.approval for name, tool in data.settings.tools.items() if tool.irreversible}
    has_terms = [
        name for name, agent in data.settings.agents.items() if agent.contract and agent.contract.approvals
    ]
    guarded = [name for name in data.calls["name"].unique() if _approval(name, declared)]
    bound = data.invocations.filter(
        pl.col("contract").str.contains('"approvals"') | pl.col("agent").is_in(has_terms)
    )
    for run in data.view(
        pl.concat([data.calls.filter(pl.col("name").is_in(guarded)).select("run_id"), bound.select("run_id")])
    ):
        yield from _unapproved(run, declared)


def _approval(tool: str | None, rules: dict[str, str]) -> str | None:
    return next((approval for pattern, approval in rules.items() if fnmatchcase(tool or "", pattern)), None)


def _unapproved(run: RunView, declared: dict[str, str]) -> Iterator[Outcome]:
    said: Row | None = None
    answers: dict[str, Row] = {}  # the last call of each tool
    used_on: dict[int, int | None] = {}  # an approval's step -> the turn that used it
    for step in run.steps:
        work = run.work_of(step)
        if step["kind"] == "user" and not work.parent:
            said = step
        if step["kind"] not in ("tool", "history"):
            continue
        terms = [each.contract.approvals for each in work.lineage() if each.contract]
        approval = next(filter(None, (_approval(step["name"], rules) for rules in (*terms, declared))), None)
        if approval and step["kind"] == "tool" and step["status"] == "succeeded":
            if approval == "user":
                text = readable(said["text"]) if said else None
                is_known = text is not None
                is_approved = text is None or bool(_YES.search(text) and not _USER_REFUSES.search(text))
            else:
                asked = [call for name, call in answers.items() if fnmatchcase(name, approval)]
                given = max(asked, key=lambda call: call["step"], default=None)
                text = (given["result"] if given else None) or ""
                is_known = readable(text) is not None
                is_approved = bool(
                    given
                    and given["status"] == "succeeded"
                    and not _TOOL_REFUSES.search(text)
                    and used_on.setdefault(given["step"], step["turn"]) == step["turn"]
                )
            if is_approved and not is_known:
                missing = "the user's messages" if approval == "user" else "the approvals' answers"
                yield NotEvaluated(
                    f"{missing} are not recorded", "keep or redact content", run_id=step["run_id"]
                )
            if not is_approved:
                needed = "a yes from the user" if approval == "user" else f"an approval from {approval}"
                yield work.finding(
                    f"{step['name']} ran without {needed} before it.", [step], evidence={"tool": step["name"]}
                )
        answers[step["name"] or ""] = step


@check("invalid-tool-call", mast="1.1", facts=Facts(needs=(TOOLS,)))
def invalid_tool_call(data: Runs) -> Iterator[Outcome]:
    """The model called a tool that does not exist, or broke a tool's schema.

    It needs the tool definitions on the spans or in the log. A call that the tool accepted all the
    same is `info`; an unlisted tool that answered is not reported.

    Why it matters: the turn is lost, and the model may never find the right form.
    False alarms: a schema that is stricter than the tool.
    What to do: Turn on strict or structured tool calling, and give an example in the tool's description.
    """
    offers = data.invocations.filter(pl.col("tools_offered").is_not_null())
    uncatalogued = data.calls.join(offers, on="run_id", how="anti")["run_id"].unique()
    yield from (
        NotEvaluated("tool definitions are not recorded", "record them with the model calls", run_id=r)
        for r in uncatalogued
    )
    has_schema = pl.col("tool_definitions").str.contains('"parameters"')
    offers = offers.select(
        "run_id", "invocation", "tools_offered", definitions=pl.when(has_schema).then("tool_definitions")
    )
    calls = data.calls.join(offers, on=["run_id", "invocation"], maintain_order="left")
    is_unknown = ~pl.col("tools_offered").list.contains(pl.col("name")) & (pl.col("status") != "succeeded")
    calls = calls.filter(
        is_unknown | (pl.col("definitions").is_not_null() & pl.col("arguments").is_not_null())
    )
    found: dict[tuple[str, str, str], list[tuple[Row, str]]] = {}
    columns = ("run_id", "agent", "step", "turn", "name", "status", "arguments", "definitions")
    for call in calls.select(*columns, unknown=is_unknown).iter_rows(named=True):
        if call["unknown"]:
            fault = None if HANDOFF.match(call["name"]) else "was called, but the agent has no such tool"
        else:
            fault = _schema_fault(call["definitions"], call["name"], call["arguments"])
        if fault:
            found.setdefault((call["run_id"], call["agent"], call["name"]), []).append((call, fault))
    for (run_id, agent, tool), faults in found.items():
        lost = sorted({call["turn"] for call, _ in faults if call["status"] != "succeeded" and call["turn"]})
        yield Finding(
            message=f"{clip(tool, 60)} {faults[0][1]}"
            + (f" ({len(faults)} calls)." if len(faults) > 1 else "."),
            run_id=run_id,
            agent=agent,
            turns=sorted({call["turn"] for call, _ in faults if call["turn"]}),
            steps=[call["step"] for call, _ in faults],
            severity="info" if all(call["status"] == "succeeded" for call, _ in faults) else None,
            evidence={"tool": tool, "arguments": clip(faults[0][0]["arguments"], 200)},
            wasted_turns=lost,
        )


def _schema_fault(definitions: str, tool: str, arguments: str) -> str | None:
    """Says where the arguments break the schema. Their keys and the schema are content, so are quoted."""
    validator, given = _validators(definitions).get(tool), parsed(arguments)
    if validator is None or DROPPED in arguments or "[truncated " in arguments:
        return None
    if not isinstance(given, dict):  # Some instrumentations show a single argument bare.
        return (
            "was called with arguments that are not valid JSON"
            if arguments.lstrip().startswith("{")
            else None
        )
    try:
        error = next(filter(_is_genuine, validator.iter_errors(given)), None)
    except Exception:  # The schema itself is broken, or refers to another document.
        return None
    if error is None:
        return None
    where = f"{'.'.join(map(str, error.absolute_path))}: " if error.absolute_path else ""
    expected = dumps(error.validator_value)
    detail = {"type": f"must be of type {expected}", "enum": f"must be one of {expected}"}.get(
        error.validator,
        error.message if error.validator in _ABOUT_KEYS else f"breaks {error.validator} {expected}",
    )
    quote = clip(where + detail, 120).replace('"', "'")
    return f'was called with arguments that break its schema: "{quote}"'


def _is_genuine(error: Any) -> bool:
    """A masked value says nothing of the value that was sent."""
    return error.validator in _ABOUT_KEYS or not re.search(r"redacted|\[secret:", str(error.instance))


@functools.lru_cache(maxsize=64)
def _validators(definitions: str) -> dict[str, Any]:
    import jsonschema
    import referencing

    # A schema comes from the trace: none of its patterns is run, and nothing that it refers to is fetched.
    ignored = dict.fromkeys(("pattern", "patternProperties"), lambda *_: ())
    kind = jsonschema.validators.extend(jsonschema.Draft202012Validator, ignored)  # type: ignore[no-untyped-call]
    schemas = {tool["name"]: _without_dialect(tool.get("parameters")) for tool in as_list(definitions)}
    usable = {
        n: s
        for n, s in schemas.items()
        if isinstance(s, dict) and "properties" in s and "patternProperties" not in dumps(s)
    }
    return {name: kind(schema, registry=referencing.Registry()) for name, schema in usable.items()}


def _without_dialect(schema: Any) -> Any:
    """A part that names its dialect would be given the stock validator, which runs patterns."""
    if isinstance(schema, dict):
        return {k: _without_dialect(v) for k, v in schema.items() if k != "$schema" or not isinstance(v, str)}
    return list(map(_without_dialect, schema)) if isinstance(schema, list) else schema


def _idle_tools(agent: AgentRuns, evidence: Evidence) -> pl.DataFrame:
    """The same tools are followed through every period, so that one rare call is no change."""
    tools = sorted({tool for each in evidence for tool in each["tools"]})
    offers = agent.invocations.select("run_id", name="tools_offered").drop_nulls()
    idle = offers.explode("name").filter(pl.col("name").is_in(tools)).unique()
    counts = idle.join(agent.steps, on=["run_id", "name"], how="anti").group_by("run_id").len()
    runs = offers.select("run_id").unique().join(counts, on="run_id", how="left")
    return runs.select("run_id", value=pl.col("len").fill_null(0) / len(tools))


@check(
    "unused-tools",
    scope="agent",
    facts=Facts(trend=Trend("runs that were offered the unused tools", _idle_tools)),
)
def unused_tools(
    agent: AgentData, *, share: rates.Share = 0.1, min_runs: int = rates.MIN_RUNS
) -> Iterator[Outcome]:
    """Tools are offered on every turn and never called.

    Their definitions are sent with each request, at an estimated four characters a token. It is
    `info` unless that comes to `share` of the agent's input tokens.

    Why it matters: they cost tokens on every turn and make the choice of tool harder.
    False alarms: a tool for rare cases, such as escalation.
    What to do: Remove them, or offer them only when they can be needed.
    """
    if not agent.invocations["has_offer"].any():
        return
    offers, run_ids = (
        agent.offers,
        agent.invocations["run_id"].filter(agent.invocations["has_offer"]).unique(),
    )
    if run_ids.len() < min_runs:
        yield rates.too_few(min_runs)
        return
    always = set.intersection(*map(set, offers["tools_offered"].to_list()))
    unused = sorted(always - set(agent.step_names["name"]) - {"final_answer", "final_result"})
    if not unused:
        return
    catalogues = agent.everyone.catalogues.filter(agent=agent.agent)["tool_definitions"].sort()
    described = (tool for text in catalogues for tool in as_list(text))
    sizes = {t["name"]: len(dumps(t)) for t in described if t.get("description") or t.get("parameters")}
    per_turn = sum(sizes.get(name, 0) for name in unused) // _CHARACTERS_PER_TOKEN
    tokens, spent = per_turn * int(offers["turns"].sum()), int(offers["input_tokens"].sum())
    is_costly = bool(spent) and tokens >= share * spent
    cost = f", at about {plural(per_turn, 'token')} a turn" if per_turn else ""
    cost += f", or {percent(min(tokens / spent, 1))} of the input" if tokens and spent else ""
    yield Finding(
        message=f"{listed(unused)} {'was' if len(unused) == 1 else 'were'} offered and never called in "
        f"{plural(run_ids.len(), 'run')}{cost}.",
        severity=rates.severity_at(agent.runs.height, "warning" if is_costly else "info"),
        evidence={
            "tools": unused,
            "tokens_per_turn": per_turn or None,
            "count": run_ids.len(),
            "examples": [run_ids.min()],
        },
        wasted_tokens=tokens or None,
    )
