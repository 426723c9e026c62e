"""A run's steps as blocks, with each fault named above its step. Nothing here reads the store."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import polars as pl

from tracekit.core.formatting import clip, duration, money, plural
from tracekit.report import claim_evidence, example, speakers
from tracekit.report.document import Badge, Block, Fault, Line, Link, Piece, Step, Strong, Text
from tracekit.report.example import Example
from tracekit.report.screening import Screen
from tracekit.report.speakers import Speaker

if TYPE_CHECKING:
    from tracekit.report.run_view import RunDetail

Row = dict[str, Any]
START = 0  # The place of a fault that is about the whole run.
_STATUS = {"succeeded": "", "failed": "failed", "requested": "no result"}
_FINDINGS_PER_STEP = 3
_LENGTHS = (20_000, 8000, 4000, 2000, 1200, 600, 300, 150, 60)
_MARKED_LENGTH = 4  # A step with a fault gets this many times the room of the others.
_CUT_NOTE = " [cut short; tracekit show --full has the rest]"
_ESCAPED = r"[<>&\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"  # Each grows by up to 4 bytes.


@dataclass(frozen=True)
class Excerpt:
    """The steps of a run that a page has room for, and what it says of them, by step number."""

    detail: RunDetail
    steps: pl.DataFrame
    speakers: dict[int, Speaker]
    faults: dict[int, list[Example]]
    part_of: dict[int, list[str]]

    @cached_property
    def depths(self) -> dict[int, int]:
        """How deep in the agent tree each invocation is."""
        return dict(self.detail.invocations.select("invocation", "depth").iter_rows())

    @cached_property
    def colours(self) -> dict[str | None, int]:
        return {
            agent: at for at, agent in enumerate(self.detail.invocations["agent"].unique(maintain_order=True))
        }


def excerpt(detail: RunDetail, screen: Screen, most_steps: int, linked: Sequence[Example] = ()) -> Excerpt:
    """Choose the steps nearest to the faults and to the run's ends. The `linked` examples are always shown."""
    who = speakers.of_steps(detail.steps, detail.invocations, screen.person)
    faults: dict[int, list[Example]] = {}
    part_of: dict[int, list[str]] = {}
    wanted = {each.anchor for each in linked}
    for anchor, each in {each.anchor: each for each in (*linked, *own_faults(detail, screen))}.items():
        first, *rest = agents_steps(each.steps, who) or [START]
        has_room = (
            len(faults[first]) < _FINDINGS_PER_STEP if first in faults else len(faults) < most_steps // 4
        )
        if anchor in wanted or has_room:
            faults.setdefault(first, []).append(each)
            for step in rest:
                part_of.setdefault(step, []).append(each.label or "the fault")
    places = pl.DataFrame({"near": sorted({*faults, 1, detail.steps.height} - {START})})
    shown = (
        detail.steps.sort("step")
        .join_asof(places, left_on="step", right_on="near", strategy="nearest")
        .with_columns(is_marked=pl.col("step").is_in(list(faults)))
        .sort(~pl.col("is_marked"), (pl.col("step") - pl.col("near")).abs(), "step")
        .head(max(most_steps, len(faults)))
        .sort("step")
    )
    return Excerpt(detail, shown, who, dict(sorted(faults.items())), part_of)


def own_faults(detail: RunDetail, screen: Screen) -> Iterator[Example]:
    """One for each finding, in their order, and then one for each time that an agent ran out of turns."""
    turns = detail.steps.filter(kind="model")
    for found in detail.findings.iter_rows(named=True):
        evidence = partial(claim_evidence.of, found, detail.steps, screen)
        yield replace(example.of_finding(found, screen, turns), evidence=evidence)
    capped = turns.join(detail.invocations.filter(exit_reason="max_turns"), on="invocation", how="semi")
    for step in capped.group_by("invocation").agg(pl.col("step").max())["step"].sort():
        yield example.out_of_turns(detail.run["run_id"], step)


def agents_steps(steps: Sequence[int], who: dict[int, Speaker]) -> list[int]:
    """A fault is the agent's. If it names only what the agent was told, mark the reply, or else its last step."""
    named = [step for step in dict.fromkeys(steps) if step in who]
    if not named:
        return []
    if own := [step for step in named if who[step].agent is not None]:
        return own
    every = [step for step, speaker in who.items() if speaker.agent is not None]
    return [step for step in every if step > named[0]][:1] or every[-1:]


def longest_text(excerpts: Sequence[Excerpt], most_bytes: int) -> int:
    """The length to cut each text to, so that all of them together fit in `most_bytes` of HTML."""
    if not excerpts:
        return _LENGTHS[0]
    columns = ("text", "arguments", pl.coalesce("error", "result"))
    texts = pl.concat(each.steps.select("is_marked", text=c) for each in excerpts for c in columns)
    for length in _LENGTHS:
        cut = pl.col("text").str.head(pl.when("is_marked").then(length * _MARKED_LENGTH).otherwise(length))
        size = cut.str.len_bytes().cast(pl.Int64) + 4 * cut.str.count_matches(_ESCAPED)
        if texts.select(size.sum()).item() <= most_bytes:
            break
    return length


def blocks(
    excerpt: Excerpt,
    screen: Screen,
    length: int,
    footers: Mapping[str, Line] | None = None,
    is_alone: bool = False,
) -> Iterator[Block]:
    """Each text is cut to `length` characters. `footers` has a line to put under a fault, by its anchor.

    A run that `is_alone` on its page has anchors on its steps, and evidence under its faults.
    """
    run = excerpt.detail.run
    command, footers = f"tracekit show {run['run_id'][:12]}", footers or {}

    def faults(step: int) -> list[Fault]:
        here = excerpt.faults.get(step, ())
        return [fault_block(each, footers.get(each.anchor, ()), is_alone) for each in here]

    def left_out(count: int) -> list[Text]:
        return [Text(f"… {plural(count, 'step')} left out; {command} has them all", "quiet")] * (count > 0)

    yield from faults(START)
    if url := screen.url(run):
        yield Text(Link("Open in your trace viewer", url))
    if error := screen.content(run["error"], min(length, 600)):
        yield Text(error, "quote")
    last = 0
    for step in excerpt.steps.iter_rows(named=True):
        yield from left_out(step["step"] - last - 1)
        last = step["step"]
        texts = body(step, screen, length * (_MARKED_LENGTH if step["is_marked"] else 1))
        block = step_block(excerpt, step, texts, faults(last))
        yield replace(block, bar=_bar(step, run), anchor=f"step-{last}" if is_alone else None)
    yield from left_out(excerpt.detail.steps.height - last)


def step_block(excerpt: Excerpt, step: Row, texts: Sequence[str], faults: Sequence[Fault] = ()) -> Step:
    speaker = excerpt.speakers[step["step"]]
    return Step(
        speaker.role,
        speaker.name,
        _facts(step, len(excerpt.colours) > 1),
        texts,
        excerpt.colours.get(speaker.agent, 0),
        excerpt.depths.get(step["invocation"], 0),
        failed=step["status"] == "failed",
        faults=faults,
        part_of=list(dict.fromkeys(excerpt.part_of.get(step["step"], ())))[:_FINDINGS_PER_STEP],
    )


def fault_block(each: Example, footer: Line = (), has_evidence: bool = True) -> Fault:
    line: list[Piece] = [Badge(each.label, each.tone), " "] if each.label else []
    if each.title and not each.fault.startswith(each.title):
        line += [Strong(f"{each.title.rstrip('.')}."), " "]
    return Fault([*line, each.fault], each.anchor, each.tone, footer, each.evidence() if has_evidence else ())


def body(step: Row, screen: Screen, length: int, cut_note: str = _CUT_NOTE) -> list[str]:
    """A step's message, arguments and result, masked and each cut to `length` characters."""
    texts = []
    for lead, text in (("", step["text"]), ("", step["arguments"]), ("→ ", step["error"] or step["result"])):
        if shown := screen.content(text, length):
            texts.append(lead + shown + cut_note * (len(shown) > length))
    return texts


def _facts(step: Row, is_team: bool) -> str:
    is_call = step["kind"] in ("tool", "history")
    facts = (
        is_call and "tool call" + f" by {clip(step['agent'], 40)}" * is_team,
        step["kind"] == "model" and f"turn {step['turn']}",
        step["kind"] != "user" and _STATUS.get(step["status"]),
        step["empty"] and "found nothing",
        step["kind"] == "model" and clip(step["name"], 40),
        step["input_tokens"] is not None and f"{step['input_tokens']:,} tokens in",
        step["output_tokens"] is not None and f"{plural(step['output_tokens'], 'token')} out",
        step["cost_usd"] is not None and money(step["cost_usd"]),
        step["duration_ms"] and duration(step["duration_ms"]),
    )
    return ", ".join(str(fact) for fact in facts if fact)


def _bar(step: Row, run: Row) -> tuple[float, float] | None:
    if not (step["started_at"] and run["started_at"] and run["duration_ms"]) or step["kind"] == "user":
        return None
    start = (step["started_at"] - run["started_at"]).total_seconds() * 1000 / run["duration_ms"]
    return min(max(start, 0), 0.99), min((step["duration_ms"] or 0) / run["duration_ms"], 1)
