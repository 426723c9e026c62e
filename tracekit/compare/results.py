"""The result types of a comparison."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

from tracekit.compare.stats import Difference
from tracekit.core.errors import TracekitError
from tracekit.explain.result import Kind

Verdict = Literal["better", "worse", "equivalent", "inconclusive", "no outcomes"]
Change = Literal["removed", "fewer", "unclear", "more", "added"]
# The measures where lower is better, with their display names.
COSTS = {
    "findings": "warnings and errors per run",
    "turns": "turns per run",
    "tokens": "tokens per run",
    "cost": "cost per run",
    "cost_per_success": "cost per task done",
    "latency": "time per run",
}


class Variant(msgspec.Struct):
    runs: int
    tasks: int
    success_rate: float | None
    success_interval: tuple[float, float] | None
    score: float | None
    pass_hat_k: dict[str, float]
    tokens: float | None
    cost: float | None
    turns: float | None


class EqualBudget(msgspec.Struct):
    verdict: Literal["wins", "not shown", "not evaluated"]
    why: str = ""
    k: float | None = None  # how many times the baseline's spend the variant spends
    basis: str | None = None
    is_bound: bool = False  # the baseline has fewer than k trials
    pass_at_k: Difference | None = None
    tries: float | None = None  # how many that spend allows if retrying stops at the first success
    stopping_early: Difference | None = None
    majority_vote: Difference | None = None


class Flip(msgspec.Struct):
    task_id: str
    baseline: float
    variant: float
    baseline_run: str
    variant_run: str


class Role(msgspec.Struct):
    name: str
    present_in: str
    verdict: Literal["keep", "drop", "inconclusive"]
    rescued: list[str]  # tasks that mostly fail without the role and mostly pass with it
    spoiled: list[str]


class Shift(msgspec.Struct):
    """The share of runs with one exit reason or tool path."""

    name: str
    baseline: float
    variant: float


class Decision(msgspec.Struct, frozen=True):
    """What to do with a variant, given its verdict, its errors and its cost."""

    action: Literal["ship", "don't ship", "not yet known"]
    reason: str
    more_runs: int | None = None  # about how many, of both sides together, would settle it


class Count(msgspec.Struct):
    """So many `runs`, `of` those that could have been among them."""

    runs: int
    of: int

    @property
    def is_most(self) -> bool:
        return 2 * self.runs > self.of


class PartChange(msgspec.Struct):
    """One tool's or one argument's share of a reason."""

    name: str
    baseline: Count
    variant: Count


class ReasonChange(msgspec.Struct, kw_only=True):
    """One failure reason on both sides. `change` is "unclear" unless the difference is significant."""

    id: str
    agent: str
    kind: Kind
    title: str
    change: Change
    baseline: Count
    variant: Count
    difference: Difference
    parts: list[PartChange]  # those that moved most in the reason's direction first
    is_weak: bool  # an association, or a difference from successful runs and not from expected calls
    advice: str
    example_run: str  # from the side that has more of it
    check: str | None = None  # whose findings it is made of
    counts_all_runs: bool = False  # an error that decides, counted as the decision counts it: failed or not


class ReasonChanges(msgspec.Struct, kw_only=True):
    """The failure reasons of a baseline and a variant, the significant changes first."""

    counts: Literal["failed runs", "runs"] = "runs"  # "runs" unless most runs of each side have an outcome
    reasons: list[ReasonChange] = []
    baseline_unexplained: Count | None = None  # of its failed runs, those that show no reason
    variant_unexplained: Count | None = None


class NewError(msgspec.Struct, kw_only=True):
    """A check, agent and tool for which the variant has error-level findings and the baseline has none."""

    check: str
    title: str
    agent: str
    tool: str | None
    action: str | None  # what a false claim that names no tool says was done
    runs: Count
    example_runs: list[str]
    baseline_unchecked: Count  # the baseline's runs that the check could not look at

    @property
    def where(self) -> str:
        what = f", tool {self.tool}" if self.tool else f', action "{self.action}"' * bool(self.action)
        return f"agent {self.agent}{what}"


class Unchecked(msgspec.Struct, kw_only=True):
    """The runs that an error-level check could not look at."""

    check: str
    baseline: Count
    variant: Count
    crashed: bool
    reason: str
    fix: str
    example_run: str


class Errors(msgspec.Struct):
    """What `--fail-on new-errors` goes by. It covers all runs, also those on tasks that only one side has."""

    new: list[NewError]
    unchecked: list[Unchecked]
    dismissed: int  # findings that would be new, had they or the baseline's like them not been dismissed


class BrokenTask(msgspec.Struct):
    """A task that passed in every trial of the baseline and failed in every trial of the variant."""

    task_id: str
    baseline_trials: int
    variant_trials: int
    baseline_run: str
    variant_run: str


class AlwaysPassed(msgspec.Struct):
    """The tasks that the baseline always passed, which `--fail-on broken-tasks` goes by."""

    count: int
    broken: list[BrokenTask]
    unknown: list[str]  # The variant has no run of these, or none with an outcome.


class Sample(msgspec.Struct):
    """How many runs one side of a comparison has."""

    total: int
    compared: int  # on tasks that both sides have; all of them, if they share none
    # For "success" and "score": among all runs, or among those compared if that share is higher.
    # Crashes that count as failures are in neither number.
    without_outcome: dict[str, Count]
    without_measure: dict[str, Count]  # for each of COSTS, among all runs or those compared in the same way
    ended_early: dict[str, int]  # of all its runs, those that crashed or hit a limit, by exit reason


class GateResult(msgspec.Struct):
    """One gate for one variant."""

    gate: str  # such as "new-errors", "cost=10%" or "min-runs=50"
    status: Literal["passed", "tripped", "not checked"]
    message: str
    evidence: list[str] = []
    hint: str | None = None  # what to do about a gate that was not checked


class Pair(msgspec.Struct, kw_only=True):
    """One variant against the baseline."""

    baseline: str
    variant: str
    decision: Decision = Decision("not yet known", "")
    gates: list[GateResult] = []
    failure_reasons: ReasonChanges = msgspec.field(default_factory=ReasonChanges)
    verdict: Verdict = "no outcomes"
    summary: str = ""
    paired: bool
    tasks: int
    tasks_needed: int | None = None
    success: Difference | None
    score: Difference | None
    pass_hat_k: dict[str, Difference]
    measures: dict[str, Difference]
    # The same on the tasks that both sides repeated, with only the spread between trials counted as chance.
    repeated_measures: dict[str, Difference]
    equal_budget: EqualBudget
    role: Role | None = None
    flipped: list[Flip]
    exit_reasons: list[Shift]
    tool_paths: list[Shift]
    errors: Errors
    always_passed: AlwaysPassed
    baseline_runs: Sample
    variant_runs: Sample
    warnings: list[str]


class Comparison(msgspec.Struct):
    """How each variant differs from the baseline, as returned by `Store.compare`.

    Attributes:
        by: The column or tag that holds the variants' names.
        metric: What the verdicts are based on, or None if the runs have no outcomes.
        margin: The largest difference in the metric that counts as equal.
        variants: Each variant's own figures by name, including the baseline's.
        comparisons: One entry for each variant, with its `decision`, `failure_reasons`, `verdict`, `summary`
            and differences. Its `gates` are empty until `with_gates` fills them.

    Example:
        pair = store.compare("v1", "v2").comparisons[0]
        print(pair.decision.action, pair.decision.reason)
        for reason in pair.failure_reasons.reasons:
            print(reason.change, reason.title, reason.baseline.runs, reason.variant.runs)
    """

    by: str
    metric: Literal["success", "score"] | None
    margin: float
    variants: dict[str, Variant]
    comparisons: list[Pair]

    def _repr_html_(self) -> str:
        from tracekit.report import notebook

        return notebook.of_comparison(self)

    def fails(self, *gates: str, min_runs: int | None = None) -> bool:
        """Return whether any variant trips any of these gates, as `tracekit compare --fail-on` does.

        Raises `TracekitError` where the command exits 2: a gate could not be checked, or there are too few runs.

        Args:
            *gates: "worse", "inconclusive", "new-errors", "broken-tasks", or a measure with an optional
                tolerance, such as "cost=10%". Leave them out on the result of `with_gates`.
            min_runs: The fewest runs that each side must have in the comparison.

        Example:
            assert not store.compare("v1", "v2").fails("new-errors", "cost=10%", min_runs=50)
        """
        from tracekit.compare.gates import fails

        if gates or min_runs is not None:
            return fails(self.with_gates(*gates, min_runs=min_runs))
        if not any(pair.gates for pair in self.comparisons):
            raise TracekitError("no gate was given, so nothing could fail.", 'name one: fails("worse").')
        return fails(self)

    def with_gates(self, *gates: str, min_runs: int | None = None) -> Comparison:
        """Return a copy in which each variant has its `gates`, with their evidence, and a decision that agrees.

        Args:
            *gates: As for `fails`. One that cannot be checked raises nothing here: its status says so.
            min_runs: The fewest runs that each side must have in the comparison.

        Example:
            for gate in store.compare("v1", "v2").with_gates("new-errors").comparisons[0].gates:
                print(gate.status, gate.message, gate.evidence)
        """
        from tracekit.compare.gates import apply, parse

        return apply(self, parse(gates), min_runs)

    def to_dict(self) -> dict[str, Any]:
        """What `tracekit compare --json` prints."""
        return dict(msgspec.to_builtins(self))
