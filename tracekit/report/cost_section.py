"""Where the money goes, as blocks for the terminal, the weekly report and notebooks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from tracekit.core.formatting import SHORT_ID, clip, listed, money, number, percent, plural
from tracekit.report.document import Block, Code, Document, Heading, Items, Line, Strong, Table, Text, known
from tracekit.spending.result import AgentInput, Cost, InputPart, Saving
from tracekit.spending.totals import PERIODS

Mask = Callable[[str], str]

_PARTS = {
    "system_prompt": "System prompt",
    "tool_definitions": "Tool definitions",
    "user_messages": "User messages",
    "history": "Earlier replies and tool calls",
    "not_recorded": "Not in the trace",
}
_GROUPS, _SAVINGS, _AGENTS, _TOOLS = 12, 5, 3, 4


def page(cost: Cost, mask: Mask = str, everything: bool = False) -> Document:
    blocks: list[Block] = [Text(headline(cost), "lead")]
    if cost.total.runs:
        blocks += [*spend(cost, mask, everything), *details(cost, mask, everything, 2)]
    return Document("Cost", [*blocks, *(Text(note, "quiet") for note in cost.notes)])


def section(cost: Cost, mask: Mask) -> Iterator[Block]:
    """For the weekly report."""
    if cost.total.cost_usd is not None or cost.total.input_tokens:
        yield from (Heading("Where the money goes"), Text(headline(cost)))
        yield from spend(cost, mask) if cost.groups.height > 1 else ()
        yield from details(cost, mask, False, 3)


def headline(cost: Cost) -> str:
    total = cost.total
    runs = plural(total.runs, "run")
    if total.cost_usd is None:
        return f"The cost of {runs} is unknown." if total.runs else "No runs."
    words = f"{runs} cost {'at least ' * bool(total.unpriced_runs)}{money(total.cost_usd)}"
    words += f": {known(total.cost_per_run, money)} a {'priced ' * bool(total.unpriced_runs)}run"
    if total.cost_per_success is not None:
        words += f", and {money(total.cost_per_success)} per success"
        if (judged := total.succeeded + total.failed) < total.runs:
            words += f" among the {plural(judged, 'run')} with an outcome"
    if total.failed_cost_usd:
        share = percent(total.failed_cost_usd / total.cost_usd)
        words += f". {money(total.failed_cost_usd)} ({share}) went to {plural(total.failed, 'failed run')}"
    return f"{words}."


def group_name(by: str, key: str | None, mask: Mask) -> str:
    return f"(no {'time' if by in PERIODS else by})" if key is None else clip(mask(key), 60)


def spend(cost: Cost, mask: Mask, everything: bool = False) -> Iterator[Block]:
    total, groups = cost.total, cost.groups
    if not everything:
        groups = groups.tail(_GROUPS) if cost.by in PERIODS else groups.head(_GROUPS)
    columns: dict[str, Callable[[dict[str, Any]], str]] = {"Runs": lambda row: f"{row['runs']:,}"}
    if total.cost_usd:
        whole = total.cost_usd
        columns["Cost"] = lambda row: known(
            row["cost_usd"], lambda usd: money(usd) + "+" * bool(row["unpriced_runs"])
        )
        columns["Share"] = lambda row: known(row["cost_usd"], lambda usd: percent(min(usd / whole, 1)))
        columns["Per run"] = lambda row: known(row["cost_per_run"], money)
        if total.succeeded + total.failed:
            columns["Per success"] = lambda row: known(row["cost_per_success"], money)
            columns["On failed runs"] = lambda row: known(row["failed_cost_usd"], money)
    if total.input_tokens is not None:
        columns["Input tokens"] = lambda row: known(row["input_tokens"], "{:,}".format)
        columns["Output tokens"] = lambda row: known(row["output_tokens"], "{:,}".format)
    if len(columns) > 1:
        yield Table(
            [cost.by.capitalize() if cost.by.isalpha() else mask(cost.by), *columns],
            [
                [group_name(cost.by, row["key"], mask), *(cell(row) for cell in columns.values())]
                for row in groups.to_dicts()
            ],
        )
        if more := cost.groups.height - groups.height:
            yield Text(f"{more:,} more; `tracekit cost --all` lists them.", "quiet")


def details(cost: Cost, mask: Mask, everything: bool, level: int) -> Iterator[Block]:
    """The savings, and each agent's input."""
    if cost.savings:
        yield Heading("Estimated savings, which overlap", level)
        shown = merged(cost.savings, mask)[: None if everything else _SAVINGS]
        yield Items([_saving(*each) for each in shown], numbered=True)
    for agent in cost.inputs if everything else cost.inputs[:_AGENTS]:
        yield Heading(f"Estimated input of {clip(mask(agent.agent), 60)}, by source", level)
        yield _parts(agent, mask, everything)
        yield Text(" ".join(remarks(agent, mask)), "quiet")
    if not everything and (more := len(cost.inputs) - _AGENTS) > 0:
        yield Text(f"`tracekit cost --all` shows the input of {plural(more, 'more agent')}.", "quiet")


def merged(savings: list[Saving], mask: Mask) -> list[tuple[str, Saving]]:
    """Each saving under its headline. Agents that need the same change share one."""
    alike: dict[tuple[str, str], list[Saving]] = {}
    for each in savings:
        alike.setdefault((each.title, each.advice if each.tokens is None else each.agent), []).append(each)
    rows = []
    for same in sorted(alike.values(), key=lambda same: -sum(each.cost_usd or 0 for each in same)):
        top, dollars = same[0], sum(each.cost_usd or 0 for each in same)
        names = [clip(mask(each.agent), 60) for each in same]
        saved = money(dollars) if dollars else plural(top.tokens or 0, "token")
        evidence = f"In {names[0]}, {top.evidence[0].lower()}{top.evidence[1:]}" if same[1:] else top.evidence
        rows.append(
            (f"{listed(names, 3)}: {top.title} (saves about {saved}).", replace(top, evidence=evidence))
        )
    return rows


def _saving(title: str, saving: Saving) -> list[Line]:
    lines: list[Line] = [Strong(title), f"{saving.evidence} {saving.advice}"]
    if saving.example_run_id:
        lines.append(["Example: ", Code(f"tracekit show {saving.example_run_id[:SHORT_ID]}")])
    return lines


def part_name(part: InputPart, mask: Mask) -> str:
    tool = "tools called together" if part.tool is None else clip(mask(part.tool or "an unnamed tool"), 50)
    return _PARTS.get(part.kind) or f"Results of {tool}"


def part_detail(part: InputPart) -> str:
    if part.results is None or part.tokens_each is None or part.times_sent is None:
        return ""
    times = "once" if part.times_sent < 1.05 else f"{number(part.times_sent)} times"
    return f"{plural(part.results, 'result')} of {plural(part.tokens_each, 'token')}, sent {times}"


def _parts(agent: AgentInput, mask: Mask, everything: bool) -> Table:
    small = [] if everything else [part for part in agent.parts if part.kind == "tool_results"][_TOOLS:]
    small = small if len(small) > 1 else []
    rows = [
        (part_name(part, mask), part.tokens, part.cost_usd, part_detail(part))
        for part in agent.parts
        if part not in small
    ]
    if small:
        cost = None if agent.input_cost_usd is None else sum(part.cost_usd or 0 for part in small)
        rows.append((f"Results of {len(small)} other tools", sum(part.tokens for part in small), cost, ""))
    priced = slice(0 if agent.input_cost_usd is None else None)
    return Table(
        ("Part", "Share", "Tokens", *("Cost",)[priced], "On average"),
        [
            (
                name,
                percent(min(tokens / agent.input_tokens, 1)),
                f"{tokens:,}",
                *(known(usd, money),)[priced],
                detail,
            )
            for name, tokens, usd, detail in rows
        ],
    )


def remarks(agent: AgentInput, mask: Mask) -> Iterator[str]:
    """How far to trust the estimate, and what the table does not show."""
    turns = plural(agent.turns, "turn")
    if not agent.from_usage:
        yield f"No turn has a token count, so this is from the length of the text of {turns}, and cannot be checked."
    else:
        yield f"The parts add up to the {plural(agent.input_tokens, 'token')} recorded on {turns}."
        if agent.text_share is None:
            yield "The traces hold no text, so results are sized by how much the input grew."
        else:
            yield f"Counting the text alone, at four bytes a token, gives {agent.text_share:.0%} of that."
    if any(part.kind == "not_recorded" and part.share >= 0.1 for part in agent.parts):
        has = {part.kind for part in agent.parts if part.share >= 0.01}
        lacking = [_PARTS[kind].lower() for kind in ("system_prompt", "tool_definitions") if kind not in has]
        lacking += ["first messages"] if agent.text_share is None else []
        yield f"What is not in the trace is probably {f'the {listed(lacking)}' if lacking else 'images, files or reasoning'}."
    if agent.cached_share:
        yield f"{percent(agent.cached_share)} was read from the cache."
    if agent.unused_tools:
        yield f"Offered and never called: {listed([clip(mask(each.tool), 40) for each in agent.unused_tools], 6)}."
