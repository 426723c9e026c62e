"""Lay out the results of `tracekit whatif` as documents."""

from __future__ import annotations

import json
import math

from tracekit.checks.routes import MODEL, SOMEWHERE, UNKNOWN, lack_turns
from tracekit.compare.caps import GOOD_RUNS, LIMITS, Caps
from tracekit.compare.pipeline import Pipeline
from tracekit.compare.team import Team
from tracekit.core.formatting import clip, money, path, percent, plural
from tracekit.report.document import Block, Document, Heading, Items, Table, Text, known

_NOTHING = Text("No finished runs. Check the filters, or see `tracekit doctor`.")
_WHOLE = "{:,.0f}".format


def caps(agents: list[Caps], were_asked: bool) -> Document:
    blocks: list[Block] = [] if agents else [_NOTHING]
    for each in agents:
        good = GOOD_RUNS[each.success_means]
        blocks.append(
            Heading(f"{clip(each.agent, 60)} ({plural(each.runs, 'run')}; {each.successes:,} {good})")
        )
        cheap = [r for r in each.replays if r.runs_cut and r.successes_cut <= each.successes * 0.01]
        best = sorted(cheap, key=lambda r: -r.turns_saved)[:1]
        blocks += [Text(replay.summary) for replay in (each.replays if were_asked else best)]
        if each.replays and not were_asked:
            header = (
                "Limit",
                "Value",
                "Runs stopped",
                f"Of them, {good.removeprefix('that ')}",
                "Turns saved",
                "Tokens saved",
                "Money saved",
            )
            rows = [
                (
                    r.limit,
                    *map(_WHOLE, (r.value, r.runs_cut, r.successes_cut)),
                    percent(r.turns_saved),
                    known(r.tokens_saved, percent),
                    known(r.usd_saved, money),
                )
                for r in each.replays
            ]
            blocks.append(Table(header, rows))
        if any(each.recommended.values()):
            blocks += [
                Text(f"Recommended limits for tracekit.toml, enough for 99% of the runs {good}:"),
                Text(settings(each), "code"),
            ]
        blocks += [Text(note, "quiet") for note in each.notes]
    return Document("Other limits, replayed", blocks)


def settings(agent: Caps) -> str:
    """The recommendation as lines of tracekit.toml."""
    values = agent.recommended
    budget = ", ".join(f"{name} = {values[name]}" for name in LIMITS[1:] if values[name] is not None)
    lines = [f"[agents.{json.dumps(agent.agent, ensure_ascii=False)}]"]
    lines += [f"max_turns = {values['turns']}", 'cap_scope = "run"'] * (values["turns"] is not None)
    return "\n".join(lines + [f"budget = {{ {budget} }}"] * bool(budget))


def pipelines(agents: list[Pipeline]) -> Document:
    blocks: list[Block] = [] if agents else [_NOTHING]
    for each in agents:
        blocks.append(Heading(f"{clip(each.agent, 60)} ({plural(each.requests, 'request')})"))
        if not each.paths:
            blocks.append(Text("No tool sequence comes up often enough to put in code."))
            continue
        if lack_turns(each.paths):
            blocks.append(Text("Single model calls are not recorded, so what code would save is unknown."))
            blocks.append(
                Items([[f"{path(r.tools, 12)}: {percent(r.share)} of requests"] for r in each.paths])
            )
            continue
        dollars = f" and {money(each.usd_saved)}" if each.usd_saved else ""
        is_unsure = any(
            flow.source.startswith((UNKNOWN, SOMEWHERE)) for route in each.paths for flow in route.flows
        )
        sequences = plural(len(each.paths), "tool sequence")
        blocks.append(
            Text(
                f"With {sequences} in code, {percent(each.still_agent)} of requests would still need the agent. "
                f"That saves {'at most ' * is_unsure}{each.model_calls_saved:,} "
                f"of {plural(each.model_calls, 'model call')}{dollars}."
                if each.model_calls_saved
                else f"Putting its top {sequences} in code would save none of its {plural(each.model_calls, 'model call')}."
            )
        )
        for route in each.paths:
            saved = plural(route.model_calls_saved, "model call")
            blocks.append(
                Heading(f"{path(route.tools, 12)}: {percent(route.share)} of requests, {saved} saved", 3)
            )
            rows = [
                (f"{f.call}. {clip(f.tool, 40)}", clip(f.argument, 40), _source(f.source, f.share))
                for f in route.flows
            ]
            blocks += [Table(("Call", "Argument", "Comes from"), rows)] * bool(rows)
    if agents:
        blocks.append(
            Text(
                "A model still reads each request, writes the answer, and writes the arguments that code cannot.",
                "quiet",
            )
        )
    return Document("Common tool sequences as code", blocks)


def _source(source: str, share: float) -> str:
    if source == MODEL:
        return f"{MODEL} (code could supply it in only {percent(1 - share)})" if share < 1 else MODEL
    return source if source == UNKNOWN else f"{clip(source, 80)}, in {percent(share)} of these requests"


def team(priced: Team) -> Document:
    p, chain = priced.parameters, priced.chain
    header = ("Agents", "Shared transcript", "Broadcast", "Separate contexts", "Final context", "Speed-up")
    rows = [
        (
            *map(_WHOLE, (s.agents, s.shared_transcript, s.broadcast, s.separate_contexts, s.final_window)),
            f"{s.speed_up:.2f}",
        )
        for s in priced.sizes
    ]
    return Document(
        "The cost of a team",
        [
            Heading("Input tokens per run, and speed, by team size"),
            Table(header, rows),
            Text(
                "Shared transcript: every agent reads one conversation. Broadcast: each round's messages go to all "
                "agents. Separate contexts: each reads only its own. Final context: the shared transcript's last size.",
                "quiet",
            ),
            Text(_best_size(priced)),
            Heading("Reliability"),
            Text(
                f"If each step succeeds {percent(p.step_success)} of the time, {percent(chain.success)} of "
                f"{p.steps}-step runs succeed. To reach {percent(p.target)}, each step needs "
                f"{chain.step_success_needed:.2%}. With a verifier that catches {percent(p.recall)} of failed steps, "
                f"{percent(chain.with_gate)} of runs succeed; it redoes {chain.steps_redone:.2f} steps per run, "
                f"{chain.steps_redone_needlessly:.2f} of them needlessly."
            ),
            Heading("Inputs (explained in --help) and assumptions"),
            Text(
                ", ".join(
                    f"--{name.replace('_', '-')} {getattr(p, name):g} ({origin.replace('fitted', 'from your runs')})"
                    for name, origin in priced.origins.items()
                )
                + "."
            ),
            Items([[each] for each in priced.assumes]),
        ],
    )


def _best_size(priced: Team) -> str:
    if priced.parameters.serial == 1 or (priced.best_size and priced.best_size < math.sqrt(2)):
        return "1 agent is fastest: a second saves no more time than it adds."
    best = "Each further agent helps."
    if priced.best_size:
        best = f"The team is fastest at {priced.best_size:,.1f} agents."
    if priced.ceiling:
        best += f" No team can be more than {priced.ceiling:,.2f} times as fast as one agent."
    return best
