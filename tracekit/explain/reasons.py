"""Describe each agent's reasons: their counts, cost and examples, and what the runs cannot tell."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import polars as pl

from tracekit.checks.inputs import TOKENS
from tracekit.core.formatting import plural
from tracekit.explain import choosing, expectations, mining, wording
from tracekit.explain.choosing import Draft, Outcomes, Seen
from tracekit.explain.evidence import Evidence
from tracekit.explain.pieces import count, hashed, mask
from tracekit.explain.result import AgentReasons, Example, Part, Reason
from tracekit.explain.traits import KEY, Trait
from tracekit.explain.wording import Quoting

EXAMPLES = 3
_BASES = (expectations.STATED, expectations.PEERS)


@dataclass
class Explained:
    agents: list[AgentReasons] = field(default_factory=list)
    # The id of each reason, part and ruled-out finding -> its traits.
    traits: dict[str, list[int]] = field(default_factory=dict)
    unexplained: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.UInt32))  # rows


def explain(evidence: Evidence, quoting: Quoting) -> Explained:
    held = mining.confirmed(evidence.traits["kind"], evidence.shown, evidence.runs)
    wanted = _traits_by_agent(evidence, list(held))
    runs = _in_reading_order(evidence.runs)
    # Each run's position among those of its agent.
    places = pl.zeros(evidence.runs.height, pl.UInt32, eager=True).scatter(
        runs["row"], runs.select(pl.int_range(pl.len(), dtype=pl.UInt32).over("agent")).to_series()
    )
    result, start = Explained(), 0
    examples: list[_Unquoted] = []
    for size in runs["agent"].rle().struct.field("len"):
        agent = _Agent(runs.slice(start, size), evidence, quoting, examples)
        seen = [
            Seen(number, trait, mask(size, places[evidence.shown[number]]))
            for number, trait in wanted[agent.name]
        ]
        result.agents.append(agent.explain(seen, held, result))
        start += size
    _quote(examples, evidence, quoting)
    result.agents.sort(key=lambda each: (-each.failed, -each.runs, each.agent))
    return result


def _in_reading_order(runs: pl.DataFrame) -> pl.DataFrame:
    """By agent, and then as examples are taken: short runs are quicker to read."""
    order = runs.select(
        "row", "turns", agent=pl.col("row").min().over("agent"), is_in=pl.col("agent").is_not_null()
    )
    order = order[runs["run_id"].arg_sort()].filter("is_in").sort("agent", "turns", maintain_order=True)
    success, basis = pl.col("success"), pl.col("basis")
    columns = runs.select(
        "cost_usd",
        pl.col("outcome_source").cast(pl.Categorical),
        unit=hashed("unit"),
        tokens=TOKENS,
        failed=success.eq_missing(False),
        succeeded=success.eq_missing(True),
        **{name: basis.eq_missing(name) for name in _BASES},
        is_task=pl.col("unit").eq_missing(pl.col("task_id")),
        is_alone=pl.col("unit") == pl.col("run_id"),
        is_only_scored=success.is_null() & pl.col("score").is_not_null(),
        is_skipped=pl.col("expected").is_not_null() & basis.ne_missing(expectations.STATED),
    )
    return columns[order["row"]].hstack(order.select("row", "agent"))


def _traits_by_agent(evidence: Evidence, patterns: list[int]) -> dict[str, list[tuple[int, Trait]]]:
    is_direct = pl.col("kind").is_in(["finding", "exit", *expectations.KINDS])
    is_confirmed = pl.col("trait").is_in(pl.Series(patterns, dtype=pl.UInt32).implode())
    wanted = evidence.traits.filter(is_direct | is_confirmed, evidence.shown.list.len() > 0)
    found: dict[str, list[tuple[int, Trait]]] = defaultdict(list)
    for agent, number, *key in wanted.select("agent", "trait", *KEY).iter_rows():
        found[agent].append((number, Trait(*key)))
    return found


def _quote(examples: list[_Unquoted], evidence: Evidence, quoting: Quoting) -> None:
    """Fill in the steps and texts, all at once since they have to be read back."""
    pairs = [(each.number, each.row) for each in examples]
    found = evidence.sightings(pl.DataFrame(pairs, {"trait": pl.UInt32, "row": pl.UInt32}, orient="row"))
    for each, (step, seen, expected) in zip(examples, found.drop("trait", "row").iter_rows(), strict=True):
        each.example.step = step
        each.example.text = wording.example(each.trait, step, seen, expected, quoting)


class _Unquoted(NamedTuple):
    example: Example
    trait: Trait
    number: int
    row: int


class _Agent:
    def __init__(
        self, runs: pl.DataFrame, evidence: Evidence, quoting: Quoting, unquoted: list[_Unquoted]
    ) -> None:
        self.name: str = evidence.runs["agent"][runs["row"][0]]
        self._runs, self._run_ids = runs, evidence.runs["run_id"]
        self._advice, self._quoting, self._unquoted = evidence.advice, quoting, unquoted
        compared = {basis: runs[basis] for basis in _BASES}
        failed = runs["failed"]
        self._outcomes = Outcomes(failed | ~failed, failed, runs["succeeded"], compared)
        self._all = self._outcomes.count(self._outcomes.rows)

    def explain(self, seen: list[Seen], held: dict[int, mining.Check], result: Explained) -> AgentReasons:
        drafts, ruled_out = choosing.choose(self._outcomes, seen, held)
        reasons, left = [], self._outcomes.failed
        for draft in drafts:
            reasons.append(self._reason(draft, count(draft.rows & left)))
            left = left & ~draft.rows
            result.traits[reasons[-1].id] = [part.number for part in draft.parts]
        for part in (*ruled_out, *(part for draft in drafts for part in draft.parts)):
            result.traits[part.trait.id(self.name)] = [part.number]
        proven = self._outcomes.showing(draft for draft in drafts if not draft.is_weak)
        result.unexplained.append(self._runs["row"].filter(left).sort())
        examples: list[int] = []
        for _ in range(EXAMPLES):
            self._pick(left, examples)
        return AgentReasons(
            agent=self.name,
            runs=self._all.total,
            **asdict(self._all),
            outcome_sources=self._sources(),
            unexplained=count(left),
            weakly_explained=count(self._outcomes.failed & ~proven & ~left),
            unexplained_examples=[self._run_ids[self._runs["row"][at]] for at in examples],
            reasons=reasons,
            ruled_out=[self._part(each, wording.title(each.trait, self._quoting)) for each in ruled_out],
            notes=list(self._notes(bool(reasons))),
        )

    def _sources(self) -> dict[str, int]:
        counts = Counter(filter(None, self._runs["outcome_source"]))
        return dict(sorted(counts.items(), key=lambda each: (-each[1], each[0])))

    def _reason(self, draft: Draft, adds: int) -> Reason:
        trait, mine, quoting = draft.trait, self._outcomes.count(draft.rows), self._quoting
        parts = sorted(
            draft.parts, key=lambda part: (-self._outcomes.count(part.rows).failed, -count(part.rows))
        )
        is_check = trait.kind in ("finding", "hint")
        if draft.kind == "pattern":
            summary = wording.contrast(wording.clause(trait, quoting), mine, self._all)
        else:
            summary = wording.rates(mine, draft.among, is_everyone=draft.among == self._all)
        caveat = wording.association(draft.check, self._units()) if draft.check else wording.PEERS_CAVEAT
        costly = draft.rows & self._outcomes.failed if mine.failed else draft.rows
        dollars, tokens = (self._runs[name].filter(costly) for name in ("cost_usd", "tokens"))
        return Reason(
            id=trait.id(self.name),
            kind=draft.kind,
            title=wording.title(trait, quoting),
            summary=summary,
            caveat=caveat if draft.is_weak else None,
            advice=self._advice[self.name, trait.subject] if is_check else wording.advice(trait, quoting),
            **asdict(mine),
            adds=adds,
            cost_usd=round(math.fsum(filter(None, dollars)), 10)
            if dollars.null_count() < len(dollars)
            else None,
            tokens=int(tokens.sum()) if tokens.null_count() < len(tokens) else None,
            check=trait.subject if is_check else None,
            parts=[
                self._part(part, wording.part_name(part.trait, quoting))
                for part in parts
                if draft.kind == "expectation"
            ],
            examples=list(self._examples(parts, bool(mine.failed))),
        )

    def _units(self) -> str:
        if self._runs["is_task"].any():
            return "tasks"
        return "runs" if self._runs["is_alone"].all() else "conversations"

    def _part(self, seen: Seen, name: str) -> Part:
        return Part(id=seen.trait.id(self.name), name=name, **asdict(self._outcomes.count(seen.rows)))

    def _examples(self, parts: list[Seen], of_failures: bool) -> Iterator[Example]:
        """From the largest parts."""
        fit = self._outcomes.failed if of_failures else ~self._outcomes.succeeded
        parts = ([part for part in parts if (fit & part.rows).any()] * EXAMPLES)[:EXAMPLES]
        used: list[int] = []
        for part in parts:
            if (at := self._pick(fit & part.rows, used)) is not None:
                row = self._runs["row"][at]
                example = Example(self._run_ids[row], None, None)
                self._unquoted.append(_Unquoted(example, part.trait, part.number, row))
                yield example

    def _pick(self, rows: pl.Series, used: list[int]) -> int | None:
        """Add to `used` the first of these runs, from a task that is not among them if there is one."""
        if not rows.any():
            return None
        units, fresh = self._runs["unit"], rows
        for at in used:
            fresh = fresh & (units != units.slice(at, 1))
        if not fresh.any():
            fresh = rows & ~mask(len(rows), pl.Series(used))
        if not fresh.any():
            return None
        used.append(fresh.arg_max() or 0)
        return used[-1]

    def _notes(self, has_reasons: bool) -> Iterator[str]:
        failed, succeeded, known = self._all.failed, self._all.succeeded, self._all.known
        if failed and not succeeded:
            doubt = ": its reasons may be as common in good runs" * has_reasons
            yield (
                f"No run is known to have succeeded, so there is nothing to contrast the failures with{doubt}. "
                "Label some successful runs too."
            )
        elif failed and min(failed, succeeded) < mining.FEWEST_OF_EACH:
            yield (
                f"Patterns were not sought: that takes {mining.FEWEST_OF_EACH} failed and {mining.FEWEST_OF_EACH} "
                f"successful runs, and there are {failed:,} and {succeeded:,}."
            )
        if 0 < known < self._all.total / 2:
            yield (
                f"Only {known:,} of {plural(self._all.total, 'run')} {'has' if known == 1 else 'have'} an outcome, "
                "so the rest may fail more or less often."
            )
        if scored := count(self._runs["is_only_scored"]):
            yield (
                f"A score is not an outcome, and {plural(scored, 'run has', 'runs have')} only that. "
                "Load a `success` column with `tracekit label --file`."
            )
        if skipped := count(self._runs["is_skipped"]):
            yield (
                f"{plural(skipped, 'run')} could not be compared with the expected calls: spans are missing, "
                "or the log holds no tool call at all and may not record them."
            )
