"""Describe each agent's reasons: their counts, cost and examples, and what the runs cannot tell."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from tracekit.checks.inputs import TOKENS
from tracekit.core.formatting import plural
from tracekit.explain import choosing, expectations, mining, wording
from tracekit.explain.choosing import Draft, Outcomes, Seen
from tracekit.explain.evidence import Evidence
from tracekit.explain.result import AgentReasons, Example, Part, Reason
from tracekit.explain.traits import KEY, Trait
from tracekit.explain.wording import Quoting

EXAMPLES = 3


@dataclass(frozen=True)
class Explained:
    agents: list[AgentReasons]
    traits: dict[str, list[int]]  # the id of each reason, part and ruled-out finding -> its traits
    unexplained: list[str]


def explain(evidence: Evidence, quoting: Quoting) -> Explained:
    held = mining.confirmed(evidence.shown, evidence.runs)
    seen = _seen_by_agent(evidence, list(held))
    # Examples are taken in this order: short runs are quicker to read.
    runs = (
        evidence.runs.join(evidence.compared.rename({"value": "basis"}), on="row", how="left")
        .sort("turns", "run_id")
        .select(
            *(
                "agent",
                "row",
                "run_id",
                "success",
                "score",
                "basis",
                "unit",
                "task_id",
                "outcome_source",
                "cost_usd",
            ),
            tokens=TOKENS,
            has_expected=pl.col("expected").is_not_null(),
        )
    )
    result = Explained([], {}, [])
    for (name,), own in runs.partition_by("agent", as_dict=True).items():
        result.agents.append(_Agent(name, own, evidence.advice, quoting).explain(seen[name], held, result))
    result.agents.sort(key=lambda each: (-each.failed, -each.runs, each.agent))
    return result


def _seen_by_agent(evidence: Evidence, patterns: list[int]) -> dict[str, list[Seen]]:
    is_direct = pl.col("kind").is_in(["finding", "exit", *expectations.KINDS])
    is_confirmed = pl.col("trait").is_in(pl.Series(patterns, dtype=pl.UInt32).implode())
    wanted = (
        evidence.shown.filter(is_direct | is_confirmed)
        .group_by("trait")
        .agg("row", "step", "seen", "expected")
    )
    seen: dict[str, list[Seen]] = defaultdict(list)
    for each in wanted.join(evidence.traits, on="trait").sort("trait").iter_rows(named=True):
        sightings = zip(each["step"], each["seen"], each["expected"], strict=True)
        trait = Trait(*(each[name] for name in KEY))
        seen[each["agent"]].append(Seen(each["trait"], trait, dict(zip(each["row"], sightings, strict=True))))
    return seen


class _Agent:
    def __init__(
        self, name: str, runs: pl.DataFrame, advice: dict[tuple[str, str], str], quoting: Quoting
    ) -> None:
        self._name, self._advice, self._quoting = name, advice, quoting
        self._runs = runs.to_dict(as_series=False)
        self._at = {row: at for at, row in enumerate(self._runs["row"])}
        compared = {basis: self._where("basis", basis) for basis in (expectations.STATED, expectations.PEERS)}
        self._outcomes = Outcomes(
            set(self._at), self._where("success", False), self._where("success", True), compared
        )
        self._all = self._outcomes.count(self._at)

    def _where(self, column: str, value: object) -> set[int]:
        return {row for row, own in zip(self._runs["row"], self._runs[column], strict=True) if own == value}

    def _values(self, column: str, rows: Iterable[int]) -> list[Any]:
        return [value for row in rows if (value := self._runs[column][self._at[row]]) is not None]

    def explain(self, seen: list[Seen], held: dict[int, mining.Check], result: Explained) -> AgentReasons:
        drafts, ruled_out = choosing.choose(self._outcomes, seen, held)
        reasons, left, unproven = [], set(self._outcomes.failed), set(self._outcomes.failed)
        for draft in drafts:
            reasons.append(self._reason(draft, len(draft.rows & left)))
            left -= draft.rows
            unproven -= set() if draft.is_weak else draft.rows
            result.traits[reasons[-1].id] = [part.number for part in draft.parts]
        for part in (*ruled_out, *(part for draft in drafts for part in draft.parts)):
            result.traits[part.trait.id(self._name)] = [part.number]
        result.unexplained.extend(self._values("run_id", sorted(left)))
        examples: list[int] = []
        for _ in range(EXAMPLES):
            self._pick(left, examples)
        return AgentReasons(
            agent=self._name,
            runs=self._all.total,
            **asdict(self._all),
            outcome_sources=dict(Counter(sorted(filter(None, self._runs["outcome_source"]))).most_common()),
            unexplained=len(left),
            weakly_explained=len(unproven - left),
            unexplained_examples=self._values("run_id", examples),
            reasons=reasons,
            ruled_out=[self._part(each, wording.title(each.trait, self._quoting)) for each in ruled_out],
            notes=list(self._notes(bool(reasons))),
        )

    def _reason(self, draft: Draft, adds: int) -> Reason:
        trait, mine, quoting = draft.trait, self._outcomes.count(draft.rows), self._quoting
        parts = sorted(
            draft.parts, key=lambda part: (-self._outcomes.count(part.rows).failed, -len(part.rows))
        )
        is_check = trait.kind in ("finding", "hint")
        if draft.kind == "pattern":
            summary = wording.contrast(wording.clause(trait, quoting), mine, self._all)
        else:
            summary = wording.rates(mine, draft.among, is_everyone=draft.among == self._all)
        caveat = wording.association(draft.check, self._units()) if draft.check else wording.PEERS_CAVEAT
        costly = sorted((draft.rows & self._outcomes.failed) or draft.rows)
        dollars, tokens = self._values("cost_usd", costly), self._values("tokens", costly)
        return Reason(
            id=trait.id(self._name),
            kind=draft.kind,
            title=wording.title(trait, quoting),
            summary=summary,
            caveat=caveat if draft.is_weak else None,
            advice=self._advice[self._name, trait.subject] if is_check else wording.advice(trait, quoting),
            **asdict(mine),
            adds=adds,
            cost_usd=round(sum(dollars), 10) if dollars else None,
            tokens=sum(tokens) if tokens else None,
            check=trait.subject if is_check else None,
            parts=[
                self._part(part, wording.part_name(part.trait, quoting))
                for part in parts
                if draft.kind == "expectation"
            ],
            examples=list(self._examples(parts, bool(mine.failed))),
        )

    def _units(self) -> str:
        if set(self._runs["unit"]) & set(self._runs["task_id"]):
            return "tasks"
        return "runs" if self._runs["unit"] == self._runs["run_id"] else "conversations"

    def _part(self, seen: Seen, name: str) -> Part:
        return Part(id=seen.trait.id(self._name), name=name, **asdict(self._outcomes.count(seen.rows)))

    def _examples(self, parts: list[Seen], of_failures: bool) -> Iterator[Example]:
        """From the largest parts."""
        fit = self._outcomes.failed if of_failures else self._outcomes.rows - self._outcomes.succeeded
        parts = ([part for part in parts if not fit.isdisjoint(part.rows)] * EXAMPLES)[:EXAMPLES]
        used: list[int] = []
        for part in parts:
            if (row := self._pick(fit.intersection(part.rows), used)) is not None:
                text = wording.example(part.trait, *part.rows[row], self._quoting)
                yield Example(self._runs["run_id"][self._at[row]], part.rows[row][0], text)

    def _pick(self, rows: set[int], used: list[int]) -> int | None:
        """Add to `used` the first of these runs, from a task that is not among them if there is one."""
        units, at = self._runs["unit"], self._at
        taken = set(self._values("unit", used))
        row = min(rows.difference(used), key=lambda row: (units[at[row]] in taken, at[row]), default=None)
        used += [] if row is None else [row]
        return row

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
        if scored := len(self._values("score", self._where("success", None))):
            yield (
                f"A score is not an outcome, and {plural(scored, 'run has', 'runs have')} only that. "
                "Load a `success` column with `tracekit label --file`."
            )
        if skipped := len(self._where("has_expected", True) - self._outcomes.compared[expectations.STATED]):
            yield (
                f"{plural(skipped, 'run')} could not be compared with the expected calls: spans are missing, "
                "or the log holds no tool call at all and may not record them."
            )
