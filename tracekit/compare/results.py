"""The result types of a comparison."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

from tracekit.compare.stats import Difference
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


class ReasonChanges(msgspec.Struct, kw_only=True):
    """The failure reasons of a baseline and a variant, the significant changes first."""

    counts: Literal["failed runs", "runs"] = "runs"  # "runs" unless most runs of each side have an outcome
    reasons: list[ReasonChange] = []
    baseline_unexplained: Count | None = None  # of its failed runs, those that show no reason
    variant_unexplained: Count | None = None


class Pair(msgspec.Struct, kw_only=True):
    """One variant against the baseline."""

    baseline: str
    variant: str
    decision: Decision = Decision("not yet known", "")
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
    equal_budget: EqualBudget
    role: Role | None = None
    flipped: list[Flip]
    exit_reasons: list[Shift]
    tool_paths: list[Shift]
    warnings: list[str]


class Comparison(msgspec.Struct):
    """How each variant differs from the baseline, as returned by `Store.compare`.

    Attributes:
        by: The column or tag that holds the variants' names.
        metric: What the verdicts are based on, or None if the runs have no outcomes.
        margin: The largest difference in the metric that counts as equal.
        variants: Each variant's own figures by name, including the baseline's.
        comparisons: One entry for each variant, with its `decision`, `failure_reasons`, `verdict`, `summary`
            and differences.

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

    def to_dict(self) -> dict[str, Any]:
        """What `tracekit compare --json` prints."""
        return dict(msgspec.to_builtins(self))
