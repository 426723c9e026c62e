"""The result of running the checks."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import polars as pl

from tracekit.checks import registry
from tracekit.checks.pieces import Pieces
from tracekit.checks.results import SEVERITIES
from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError, suggest
from tracekit.core.formatting import clip, listed, plural
from tracekit.core.jsontext import as_text, loads
from tracekit.diagnosis import causes, checked, mast

_MOST_NAMED = 20
if TYPE_CHECKING:
    from tracekit.explain.result import Why

RANK = pl.col("severity").replace_strict(
    {name: rank for rank, name in enumerate(SEVERITIES)}, return_dtype=pl.Int8
)


@dataclass(frozen=True)
class Problem:
    """One agent's findings of one kind, grouped for display."""

    agent: str
    severity: str
    checks: list[str]
    title: str
    runs: int
    messages: list[str]  # every agent-level message, or one example from a single run
    is_example: bool
    is_measurement: bool  # a figure that every system has, not a fault
    example_run_id: str | None
    advice: str  # empty for a measurement
    wasted_tokens: float | None
    wasted_usd: float | None
    wasted_ms: float | None
    sources: list[tuple[str, str | None]] = field(default_factory=list)  # each message's check and tool

    def rest(self, shown: int) -> str:
        """Name what the messages after the first `shown` are about, as in "Also: refund and search."."""
        tools = [clip(tool, 40) for _, tool in self.sources[shown:] if tool]
        others = len(self.messages[shown:]) - len(tools)
        names = tools + [plural(others, "more finding")] * bool(others)
        return f"Also: {listed(names, _MOST_NAMED)}." if names else ""


@dataclass(frozen=True)
class SummaryInputs:
    """What the summaries of a diagnosis are worked out from, on demand."""

    priced_turns: pl.DataFrame  # each finding's wasted turns
    verdicts: pl.DataFrame
    signs: pl.DataFrame
    examined: pl.DataFrame
    run_ids: dict[str, pl.Series]  # by the id of a finding about many runs


@dataclass(frozen=True)
class Diagnosis:
    """What the checks found, as returned by `Store.diagnose` and `tracekit.diagnose`.

    Attributes:
        findings: One row per finding, worst first. The `evidence` column holds JSON text.
        not_evaluated: The checks that could not run for an agent, why, and how to fix that.
        agents: One row per agent, with its runs, cost, and whether code could take its steps.
        claims: For each agent and tool, how many claims to have acted were true, false or uncheckable.
        notes: Warnings about missing data that skews the figures.
        runs: The number of runs checked.
        in_flight: The number of runs left out because they are still running.
        dismissed: The number of findings hidden with `tracekit label`.
        why: How many runs failed and for what reasons, without a review order. None if no run has an outcome,
            or if only some checks were asked for.

    Example:
        diagnosis = tracekit.diagnose("logs/")
        for problem in diagnosis.problems():
            print(problem.agent, problem.title, problem.advice)
    """

    findings: pl.DataFrame
    not_evaluated: pl.DataFrame
    agents: pl.DataFrame
    claims: pl.DataFrame
    notes: list[str]
    runs: int
    in_flight: int
    dismissed: int
    crashed: list[str]  # the checks that raised an exception; `not_evaluated` says which
    _inputs: SummaryInputs = field(repr=False)
    why: Why | None = None
    _settings: Settings | None = field(default=None, repr=False, compare=False)  # for masking secrets

    def _repr_html_(self) -> str:
        from tracekit.report import notebook

        return notebook.of_diagnosis(self)

    @property
    def waste(self) -> dict[str, float | None]:
        """The tokens, money and time that warnings and errors account for, each turn counted once."""
        return causes.total(self.findings.filter(RANK > 0), self._inputs.priced_turns)

    @functools.cached_property
    def blame(self) -> pl.DataFrame:
        """For each run that shows a failure mode: its modes, and the turn and agent of the first sign of trouble.

        That is where a check first found something, which need not be the root cause.
        """
        return mast.blame(self._inputs.signs)

    @functools.cached_property
    def modes(self) -> pl.DataFrame:
        """For each agent, how many runs show each of the 14 modes of MAST, a taxonomy of agent failures."""
        return mast.modes(self._inputs.examined, self._inputs.signs, self._inputs.verdicts)

    @functools.cached_property
    def families(self) -> pl.DataFrame:
        """For each agent, the share of runs in each of MAST's three groups of failures, with a remedy."""
        return mast.families(self._inputs.examined, self._inputs.signs)

    def fails(self, severity: str, *, min_runs: int | None = None) -> bool:
        """Return whether any finding is at least this severe.

        Args:
            severity: "info", "warning" or "error".
            min_runs: Raise `TracekitError` if fewer runs than this were checked; see `require_runs`.

        Example:
            assert not store.diagnose().fails("error", min_runs=50)
        """
        if severity not in SEVERITIES:
            raise TracekitError(f"{severity!r} is not a severity.", suggest(severity, SEVERITIES))
        found = self.findings.filter(SEVERITIES.index(severity) <= RANK)
        if min_runs is not None:
            checks = listed(found["check"].unique(maintain_order=True).to_list())
            self._require_runs(min_runs, f" Even so, there are findings of {checks}." * bool(checks))
        return not found.is_empty()

    def require_runs(self, min_runs: int) -> None:
        """Raise `TracekitError` if too few runs were checked, as `tracekit diagnose --min-runs` exits 2.

        Args:
            min_runs: The fewest runs that will do. Those that are still running do not count.

        Example:
            store.diagnose(since="1d").require_runs(50)
        """
        self._require_runs(min_runs, "")

    def _require_runs(self, min_runs: int, also: str) -> None:
        if min_runs < 1:
            raise TracekitError(f"min_runs must be 1 or more, not {min_runs}.")
        if self.runs < min_runs:
            running = f", with {self.in_flight:,} more still running" * bool(self.in_flight)
            raise TracekitError(
                f"--min-runs {min_runs} is not met: {plural(self.runs, 'run')} checked{running}.{also}",
                "check that the runs were recorded, or widen the filters.",
            )

    def problems(self) -> list[Problem]:
        """Group the findings as `tracekit diagnose` prints them, worst first.

        Findings with one cause are listed together, under the check of the most severe.
        """
        known = registry.all_checks()
        led = self.findings.with_columns(
            lead=pl.col("check").first().over("cause_id"),
            lead_agent=pl.col("agent").first().over("cause_id"),
            lead_severity=pl.col("severity").first().over("cause_id"),
            is_example=pl.col("run_id").is_not_null().first().over("cause_id"),
        )
        problems = []
        for (agent, lead, severity, is_example), group in led.group_by(
            "lead_agent", "lead", "lead_severity", "is_example", maintain_order=True
        ):
            first = group.row(0, named=True)
            evidence = loads(first["evidence"])
            told = group.head(1) if is_example else group.filter(pl.col("run_id").is_null())
            problems.append(
                Problem(
                    agent,
                    severity,
                    group["check"].unique(maintain_order=True).to_list(),
                    evidence.get("title") or (known[lead].title if lead in known else lead),
                    self._runs_with(group),
                    told["message"].to_list(),
                    is_example,
                    bool(evidence.get("measurement")) and severity == "info",
                    first["run_id"] or next(iter(evidence.get("examples", ())), None),
                    first["advice"],
                    **causes.total(group, self._inputs.priced_turns),
                    sources=[
                        (check, as_text(loads(text).get("tool")))
                        for check, text in told.select("check", "evidence").iter_rows()
                    ],
                )
            )
        return sorted(
            problems,
            key=lambda p: (
                -SEVERITIES.index(p.severity),
                p.is_measurement,
                -(p.wasted_usd or 0),
                -p.runs,
                p.agent,
            ),
        )

    def _runs_with(self, findings: pl.DataFrame) -> int:
        """How many runs show any of these findings. One that only counts its runs gives a lower bound."""
        run_ids, counts = [findings["run_id"].drop_nulls()], []
        for id, text in findings.filter(pl.col("run_id").is_null()).select("finding_id", "evidence").rows():
            if id in self._inputs.run_ids:
                run_ids.append(pl.Series(self._inputs.run_ids[id], dtype=pl.String))
            else:
                evidence = loads(text)
                counts.append(evidence.get("runs", evidence.get("count", 0)))
        return max([pl.concat(run_ids).n_unique(), *(n for n in counts if isinstance(n, int))])

    def to_dict(self) -> dict[str, Any]:
        """What `tracekit diagnose --json` prints."""
        return {
            "runs": self.runs,
            "in_flight": self.in_flight,
            "agents": self.agents.to_dicts(),
            "findings": [
                row | {"evidence": loads(row["evidence"])} for row in self.findings.iter_rows(named=True)
            ],
            "not_evaluated": self.not_evaluated.to_dicts(),
            "claims": self.claims.to_dicts(),
            "notes": self.notes,
            "dismissed": self.dismissed,
            "waste": self.waste,
            "why": self.why.to_dict()["agents"] if self.why else [],
            "mast": {
                "families": self.families.to_dicts(),
                "modes": self.modes.to_dicts(),
                "runs": self.blame.to_dicts(),
            },
        }


@dataclass(frozen=True)
class Analysis:
    """A diagnosis with the data that it was made from, for reports and comparisons. It is not public."""

    diagnosis: Diagnosis
    runs: pl.DataFrame
    outlines: Pieces
    unchecked: pl.DataFrame  # as in `Checked`
    settings: Settings

    def missed_by(self, check: str) -> pl.Series:
        """The ids of the runs that a check could not look at."""
        return self.unchecked["run_id"].filter(checked.is_unchecked(self.unchecked, check))

    @property
    def wasted_turns(self) -> pl.DataFrame:
        """The turns that each finding counts as wasted: finding_id, run_id, turn."""
        return self.diagnosis._inputs.priced_turns

    def runs_showing(self, finding_id: str) -> pl.Series:
        """The runs behind a finding about many runs: those that its check names, or else those with waste."""
        wasteful = self.wasted_turns.filter(finding_id=finding_id)["run_id"]
        return pl.Series(self.diagnosis._inputs.run_ids.get(finding_id, wasteful), dtype=pl.String)
