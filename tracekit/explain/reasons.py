"""Choose each agent's reasons from its runs' traits, and put first the few that account for most failures."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import polars as pl

from tracekit.checks.inputs import TOKENS
from tracekit.core.formatting import plural
from tracekit.explain import expectations, mining, wording
from tracekit.explain.evidence import Evidence
from tracekit.explain.result import AgentReasons, Example, Kind, Part, Reason
from tracekit.explain.traits import CLEARLY_MORE, KEY, Trait, favours_failure
from tracekit.explain.wording import Counts, Quoting

EXAMPLES = 3
_RULES_OUT = 3  # successful runs. Fewer say nothing about the runs without an outcome.
_MORE_THAN_PEERS = 4  # Successful runs differ from one another in all that the task leaves free.
# What a failure accounted for is worth in the order of the reasons: less where the evidence is weaker.
_WORTH = {"pattern": 0.4, "peers": 0.6, "missing-call": 0.5}

Sighting = tuple[int | None, str | None, str | None]  # step, seen, expected


@dataclass
class Seen:
    """A trait and the runs that show it."""

    number: int
    trait: Trait
    rows: dict[int, Sighting]


@dataclass
class Draft:
    trait: Trait
    kind: Kind
    parts: list[Seen]
    among: Counts  # the runs that could have shown it
    check: mining.Check | None = None
    rows: set[int] = field(init=False)

    def __post_init__(self) -> None:
        self.rows = {row for part in self.parts for row in part.rows}


@dataclass(frozen=True)
class Explained:
    agents: list[AgentReasons]
    traits: dict[str, list[int]]  # the id of each reason, part and ruled-out finding -> its traits
    unexplained: list[str]


def explain(evidence: Evidence, quoting: Quoting) -> Explained:
    held = mining.confirmed(evidence.shown, evidence.runs)
    direct = pl.col("kind").is_in(["finding", "exit", *expectations.KINDS])
    wanted = (
        evidence.shown.filter(
            direct | pl.col("trait").is_in(pl.Series(list(held), dtype=pl.UInt32).implode())
        )
        .group_by("trait")
        .agg("row", "step", "seen", "expected")
        .join(evidence.traits, on="trait")
        .sort("trait")
    )
    seen: dict[str, list[Seen]] = defaultdict(list)
    for each in wanted.iter_rows(named=True):
        sightings = zip(each["step"], each["seen"], each["expected"], strict=True)
        trait = Trait(*(each[name] for name in KEY))
        seen[each["agent"]].append(Seen(each["trait"], trait, dict(zip(each["row"], sightings, strict=True))))
    runs = evidence.runs.join(evidence.compared.rename({"value": "basis"}), on="row", how="left").select(
        "agent",
        "row",
        "run_id",
        "success",
        "basis",
        "unit",
        "task_id",
        "outcome_source",
        "cost_usd",
        "turns",
        tokens=TOKENS,
    )
    result = Explained([], {}, [])
    for (name,), own in runs.sort("row").partition_by("agent", as_dict=True).items():
        agent = _Agent(name, own, evidence.advice, quoting)
        result.agents.append(agent.explain(seen[name], held, result))
    result.agents.sort(key=lambda each: (-each.failed, -each.runs, each.agent))
    return result


def _favours_failure(mine: Counts, among: Counts, times: float = CLEARLY_MORE) -> bool:
    return mine.failed > 0 and bool(
        favours_failure(mine.failed, among.failed, mine.succeeded, among.succeeded, times)
    )


class _Agent:
    def __init__(
        self, name: str, runs: pl.DataFrame, advice: dict[tuple[str, str], str], quoting: Quoting
    ) -> None:
        self._name, self._advice, self._quoting = name, advice, quoting
        self._runs = runs.to_dict(as_series=False)
        self._at = {row: at for at, row in enumerate(self._runs["row"])}
        self._failed, self._succeeded = (self._where("success", value) for value in (False, True))
        self._all = self._counts(self._at)

    def _where(self, column: str, value: object) -> set[int]:
        return {row for row, own in zip(self._runs["row"], self._runs[column], strict=True) if own == value}

    def _values(self, column: str, rows: Iterable[int]) -> list[Any]:
        return [value for row in rows if (value := self._runs[column][self._at[row]]) is not None]

    def _counts(self, rows: Iterable[int]) -> Counts:
        rows = set(rows)
        failed, succeeded = len(rows & self._failed), len(rows & self._succeeded)
        return Counts(failed, succeeded, len(rows) - failed - succeeded)

    def explain(self, seen: list[Seen], held: dict[int, mining.Check], result: Explained) -> AgentReasons:
        found = [each for each in seen if each.trait.kind in ("finding", "exit")]
        ruled_out = [each for each in found if not self._is_telling(each.rows, self._all)]
        drafts = [
            *(Draft(each.trait, "finding", [each], self._all) for each in found if each not in ruled_out),
            *self._expectations(seen),
        ]
        direct = {row for draft in drafts if draft.trait.value != expectations.PEERS for row in draft.rows}
        drafts += self._patterns([each for each in seen if each.number in held], held, direct)
        reasons, left = [], set(self._failed)
        while drafts:
            best = max(drafts, key=lambda draft: self._worth(draft, left))
            drafts = [draft for draft in drafts if draft is not best]
            reasons.append(self._reason(best, len(best.rows & left)))
            left -= best.rows
            result.traits[reasons[-1].id] = [part.number for part in best.parts]
            result.traits.update({part.trait.id(self._name): [part.number] for part in best.parts})
        result.traits.update({each.trait.id(self._name): [each.number] for each in ruled_out})
        unexplained = self._values("run_id", self._varied(left, len(left)))
        result.unexplained.extend(unexplained)
        return AgentReasons(
            agent=self._name,
            runs=self._all.total,
            failed=self._all.failed,
            succeeded=self._all.succeeded,
            no_outcome=self._all.no_outcome,
            outcome_sources=dict(Counter(filter(None, self._runs["outcome_source"])).most_common()),
            unexplained=len(left),
            weakly_explained=len(self._failed - direct - left),
            unexplained_examples=unexplained[:EXAMPLES],
            reasons=reasons,
            ruled_out=[self._part(each, wording.title(each.trait, self._quoting)) for each in ruled_out],
            notes=list(self._notes()),
        )

    def _is_telling(self, rows: Iterable[int], among: Counts, times: float = CLEARLY_MORE) -> bool:
        """Whether it is a reason until shown otherwise: successful runs do not have it about as often."""
        mine = self._counts(rows)
        if not mine.succeeded or (mine.succeeded < _RULES_OUT and mine.no_outcome > mine.known):
            return True
        return _favours_failure(mine, among, times)

    def _expectations(self, seen: list[Seen]) -> Iterator[Draft]:
        """One reason for each kind of difference, without the tools and arguments in which successful runs differ too."""
        for basis in (expectations.STATED, expectations.PEERS):
            among = self._counts(self._where("basis", basis))
            times = _MORE_THAN_PEERS if basis == expectations.PEERS else CLEARLY_MORE
            for kind in expectations.KINDS:
                parts = [
                    each
                    for each in seen
                    if (each.trait.kind, each.trait.value) == (kind, basis)
                    and self._is_telling(each.rows, among, times)
                ]
                draft = Draft(Trait(kind, value=basis), "expectation", parts, among)
                if parts and self._is_telling(draft.rows, among):
                    yield draft

    def _patterns(self, seen: list[Seen], held: dict[int, mining.Check], direct: set[int]) -> Iterator[Draft]:
        """The patterns that do not just restate a stronger one, or blur a finding or an expectation."""
        known, covered = self._failed | self._succeeded, set[int]()
        totals = {"all_failed": self._all.failed, "all_runs": self._all.known}

        def strength(each: Seen) -> tuple[bool, float]:
            """Mined patterns come first, since they name a tool or a value."""
            mine = self._counts(each.rows)
            excess = mine.failed / self._all.failed - mine.succeeded / self._all.succeeded
            return held[each.number].how != "fixed", excess

        for each in sorted(seen, key=strength, reverse=True):
            rows = known.intersection(each.rows)
            # Where the other reasons leave off, its runs must still fail more. A version or a tag is of
            # interest either way, since it says where the other reasons occur.
            rest, among = self._counts(rows - direct - covered), self._counts(known - direct - covered)
            holds = not rest.succeeded or _favours_failure(rest, among)
            if (holds or each.trait.kind == "setting") and mining.adds_to(
                covered, rows, self._failed, totals
            ):
                covered |= rows
                kind: Kind = "finding" if each.trait.kind == "hint" else "pattern"
                yield Draft(each.trait, kind, [each], self._all, held[each.number])

    def _worth(self, draft: Draft, left: set[int]) -> tuple[float, int, int]:
        mine = self._counts(draft.rows)
        by_chance = mine.succeeded * draft.among.failed / max(draft.among.succeeded * mine.failed, 1)
        weight = _WORTH.get("pattern" if draft.check else draft.trait.value, _WORTH.get(draft.trait.kind, 1))
        return len(draft.rows & left) * max(1 - by_chance, 0.1) * weight, mine.failed, mine.total

    def _reason(self, draft: Draft, adds: int) -> Reason:
        trait, mine, quoting = draft.trait, self._counts(draft.rows), self._quoting
        parts = sorted(draft.parts, key=lambda part: (-self._counts(part.rows).failed, -len(part.rows)))
        is_check = trait.kind in ("finding", "hint")
        if draft.kind == "pattern":
            summary = wording.contrast(wording.clause(trait, quoting), mine, self._all)
        else:
            summary = wording.rates(
                mine, draft.among, "" if draft.among == self._all else " that could be compared"
            )
        caveat = (
            wording.PEERS_CAVEAT
            if draft.kind == "expectation" and trait.value == expectations.PEERS
            else None
        )
        if draft.check:
            caveat = wording.association(draft.check, self._units())
        costly = (draft.rows & self._failed) or draft.rows
        dollars, tokens = self._values("cost_usd", sorted(costly)), self._values("tokens", costly)
        return Reason(
            id=trait.id(self._name),
            kind=draft.kind,
            title=wording.title(trait, quoting),
            summary=summary,
            caveat=caveat,
            advice=self._advice[self._name, trait.subject] if is_check else wording.advice(trait, quoting),
            failed=mine.failed,
            succeeded=mine.succeeded,
            no_outcome=mine.no_outcome,
            adds=adds,
            cost_usd=round(sum(dollars), 10) if dollars else None,
            tokens=sum(tokens) if tokens else None,
            check=trait.subject if is_check else None,
            parts=[
                self._part(part, wording.part_name(part.trait, quoting))
                for part in parts
                if draft.kind == "expectation"
            ],
            examples=list(self._examples(parts)),
        )

    def _units(self) -> str:
        if any(self._runs["task_id"]):
            return "tasks"
        return "runs" if self._runs["unit"] == self._runs["run_id"] else "conversations"

    def _part(self, seen: Seen, name: str) -> Part:
        return Part(id=seen.trait.id(self._name), name=name, **asdict(self._counts(seen.rows)))

    def _examples(self, parts: list[Seen]) -> Iterator[Example]:
        """Failed runs if there are any, from the largest parts."""
        used: set[int] = set()
        for part in (parts * EXAMPLES)[:EXAMPLES]:
            rows = part.rows.keys() - used
            for row in self._varied((rows & self._failed) or (rows - self._succeeded), 1, used):
                used.add(row)
                text = wording.example(part.trait, *part.rows[row], self._quoting)
                yield Example(self._runs["run_id"][self._at[row]], part.rows[row][0], text)

    def _varied(self, rows: set[int], count: int, used: Iterable[int] = ()) -> list[int]:
        """Short runs first, as they are quicker to read, and one from each task before a second from any."""
        units, turns, ids = (self._runs[name] for name in ("unit", "turns", "run_id"))
        times = Counter(self._values("unit", used))
        ordered: list[tuple[int, int, int]] = []
        for at in sorted((self._at[row] for row in rows), key=lambda at: (turns[at] or 0, ids[at])):
            ordered.append((times[units[at]], len(ordered), self._runs["row"][at]))
            times[units[at]] += 1
        return [row for *_, row in sorted(ordered)[:count]]

    def _notes(self) -> Iterator[str]:
        failed, succeeded, _ = self._all.failed, self._all.succeeded, self._all.no_outcome
        if failed and not succeeded:
            yield (
                "No run is known to have succeeded, so there is nothing to contrast the failures with: "
                "the reasons below may be as common in good runs. Label some successful runs too."
            )
        elif failed and min(failed, succeeded) < mining.FEWEST_OF_EACH:
            yield (
                f"Patterns were not sought: that takes {mining.FEWEST_OF_EACH} failed and {mining.FEWEST_OF_EACH} "
                f"successful runs, and there are {failed:,} and {succeeded:,}."
            )
        if 0 < self._all.known < self._all.total / 2:
            yield (
                f"Only {self._all.known:,} of {plural(self._all.total, 'run')} "
                f"{'has' if self._all.known == 1 else 'have'} an outcome, so the rest may fail more or less often."
            )
