"""The differences between two variants, measure by measure."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from tracekit.compare import stats
from tracekit.compare.arms import CRASHES, Arm
from tracekit.compare.results import COSTS, AlwaysPassed, BrokenTask, Count, Flip, Sample, Shift
from tracekit.compare.stats import Difference
from tracekit.core.formatting import collapsed, path
from tracekit.explain.wording import Quoting

_LEAST_SHIFT = 0.02
_LEAST_REPEATS = 10  # With fewer, trials can agree by luck.


@dataclass(frozen=True)
class Match:
    """A baseline and a variant. If they are paired, each holds only the tasks that both have."""

    before: Arm
    after: Arm
    paired: bool

    @classmethod
    def of(cls, before: Arm, after: Arm) -> Match:
        shared = sorted(before.tasks & after.tasks)
        if not shared:
            return cls(before, after, False)
        a, b = (
            replace(arm, runs=arm.runs.filter(pl.col("task_id").is_in(shared))) for arm in (before, after)
        )
        return cls(a, b, True)

    def means(self, *columns: str) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Each side's mean per task, or else per conversation or run, where all the columns are known."""
        a, b = (
            arm.runs.drop_nulls(columns)
            .group_by("unit")
            .agg(pl.col(columns).cast(pl.Float64).mean())
            .sort("unit")
            for arm in (self.before, self.after)
        )
        if not self.paired:
            return a, b
        return a.join(b, on="unit", how="semi", maintain_order="left"), b.join(
            a, on="unit", how="semi", maintain_order="left"
        )

    def trials(self) -> list[tuple[str, int, int, int, int]]:
        """Per task: its id, then the successes and trials of each side."""
        return self.before.trials.join(self.after.trials, on="task_id", maintain_order="left").rows()


def difference(match: Match, name: str) -> Difference | None:
    a, b = (side[name].to_list() for side in match.means(name))
    if not a or not b:
        return None
    if not match.paired:
        return stats.unpaired_shares(a, b) if name == "success" else stats.unpaired(a, b)
    span = {"success": 1.0, "score": max(*a, *b, 1.0) - min(*a, *b, 0.0)}.get(name)
    return stats.paired(a, b, span)


def over_trials(match: Match, name: str) -> Difference | None:
    """The difference on these very tasks, tested against how much trials of one task vary.

    `difference` asks whether other tasks would differ too, so it misses a large change on a few.
    """
    if not match.paired:
        return None
    a, b = (
        _per_run(arm, name)
        .group_by("task_id")
        .agg(mean=pl.col("value").mean(), variance=pl.col("value").var() / pl.len(), repeats=pl.len() - 1)
        .filter(pl.col("repeats") > 0)
        for arm in (match.before, match.after)
    )
    a, b = (x.join(y, on="task_id", how="semi").sort("task_id") for x, y in ((a, b), (b, a)))
    both = pl.concat([a, b])
    if both["repeats"].sum() < _LEAST_REPEATS:
        return None
    before, after = (statistics.fmean(side["mean"]) for side in (a, b))
    gap, variance = after - before, math.fsum(both["variance"])
    error = math.sqrt(variance) / a.height
    if error <= 1e-9 * max(before, after):
        p = float(math.isclose(before, after))
        return Difference(before, after, gap, None, None, p, a.height, p)
    # Welch and Satterthwaite's degrees of freedom: few, where a few tasks hold most of the spread.
    df = 1 / math.fsum((both["variance"] / variance) ** 2 / both["repeats"])
    half, p = stats.t_95(df) * error, stats.t_tails(gap / error, df)
    return Difference(before, after, gap, gap - half, gap + half, p, a.height, p)


def _per_run(arm: Arm, name: str) -> pl.DataFrame:
    """Each run's task and `value`. For cost per success that is its share, as in `cost_per_success`."""
    if name != "cost_per_success":
        return arm.runs.select("task_id", value=pl.col(name).cast(pl.Float64)).drop_nulls()
    runs = arm.runs.select("task_id", pl.col("cost", "success").cast(pl.Float64)).drop_nulls()
    cost, rate = (
        pl.col(each).mean().over("task_id").filter(pl.col("task_id").is_first_distinct()).mean()
        for each in ("cost", "success")
    )
    share = cost / rate + (pl.col("cost") - cost / rate * pl.col("success")) / rate
    return runs.select("task_id", value=share).filter(pl.col("value").is_finite())


def share_difference(runs: pl.DataFrame, column: str, is_paired: bool) -> tuple[Difference, int] | None:
    """The change in a share from `part` 0 to 1, and how many tasks, conversations or runs speak of one."""
    means = runs.group_by("part", "unit").agg(share=pl.col(column).mean()).sort("unit")
    before, after = (means.filter(part=part) for part in (0, 1))
    if is_paired:
        both = before.join(after, on="unit", maintain_order="left")
        a, b = both["share"].to_list(), both["share_right"].to_list()
    else:
        a, b = before["share"].to_list(), after["share"].to_list()
    if not a or not b:
        return None
    if is_paired:
        found, units = stats.paired(a, b, 1.0), sum(x != y for x, y in zip(a, b, strict=True))
        # Student's t overrates a few tasks that differ among many that do not.
        found.p = max(found.p, min(2 * 0.5**units, 1.0))
    else:
        found, units = stats.unpaired_shares(a, b), sum(map(bool, a + b))
    found.p_adjusted = 1.0
    return found, units


def counts(runs: pl.DataFrame) -> tuple[Count, Count]:
    """The runs that are `is_counted`, in `part` 0 and in 1."""
    before, after = (runs.filter(part=part)["is_counted"] for part in (0, 1))
    return Count(int(before.sum()), len(before)), Count(int(after.sum()), len(after))


def sample(whole: Arm, compared: Arm) -> Sample:
    def without(arm: Arm, metric: str) -> Count:
        missing = arm.runs[metric].null_count()
        return Count(missing, missing + int(arm.runs[f"has_{metric}"].sum()))

    def unmeasured(arm: Arm, name: str) -> Count:
        return Count(arm.runs[name.removesuffix("_per_success")].null_count(), arm.runs.height)

    def worst(count: Callable[[Arm, str], Count], name: str) -> Count:
        return max((count(arm, name) for arm in (whole, compared)), key=lambda n: n.runs / max(n.of, 1))

    endings = Counter(whole.runs["exit_reason"])
    return Sample(
        whole.runs.height,
        compared.runs.height,
        {metric: worst(without, metric) for metric in ("success", "score")},
        {name: worst(unmeasured, name) for name in COSTS},
        {reason: endings[reason] for reason in CRASHES if endings[reason]},
    )


def always_passed(before: Arm, after: Arm, quoting: Quoting) -> AlwaysPassed:
    a, b = (
        arm.runs.drop_nulls(["task_id", "success"])
        .group_by("task_id")
        .agg(pl.col("success").mean(), trials=pl.len(), run=pl.col("run_id").min())
        for arm in (before, after)
    )
    tasks = a.filter(success=1).join(b, on="task_id", how="left").sort("task_id")
    broken = tasks.filter(success_right=0).select("task_id", "trials", "trials_right", "run", "run_right")
    return AlwaysPassed(
        tasks.height,
        [BrokenTask(quoting.name(task), *rest) for task, *rest in broken.rows()],
        [quoting.name(task) for task in tasks.filter(pl.col("success_right").is_null())["task_id"]],
    )


def cost_per_success(match: Match) -> Difference | None:
    """A ratio of means, so each task gets its first-order share of the ratio (the delta method)."""
    sides = []
    for side in match.means("cost", "success"):
        if not side["success"].sum():
            return None
        cost, rate = (statistics.fmean(side[name]) for name in ("cost", "success"))
        sides.append((cost / rate + (side["cost"] - cost / rate * side["success"]) / rate).to_list())
    return (stats.paired if match.paired else stats.unpaired)(sides[0], sides[1])


def usual_trials(trials: list[int]) -> int:
    """The most trials that over half of the tasks have."""
    return statistics.median_low(trials) if trials else 0


def pass_hats(match: Match) -> dict[str, Difference]:
    curves = [(stats.pass_hats(c, n), stats.pass_hats(d, m)) for _, c, n, d, m in match.trials()]
    trials, found = [min(map(len, both)) for both in curves], {}
    for k in range(2, usual_trials(trials) + 1):
        rows = [(a[k - 1], b[k - 1]) for (a, b), count in zip(curves, trials, strict=True) if count >= k]
        found[str(k)] = stats.paired([a for a, _ in rows], [b for _, b in rows], 1.0)
    return found


def flips(match: Match, metric: str, quoting: Quoting) -> list[Flip]:
    """Tasks whose result moved by half the range or more, losses first, with the runs that show it best."""
    if not match.paired:
        return []
    value = pl.col(metric).cast(pl.Float64)
    a, b = (
        arm.runs.drop_nulls(metric)
        .sort(value, "run_id")
        .group_by("task_id")
        .agg(value.mean(), worst=pl.col("run_id").first(), best=pl.col("run_id").last())
        for arm in (match.before, match.after)
    )
    rows = a.join(b, on="task_id").rows()
    values = [mean for row in rows for mean in (row[1], row[4])]
    least = 0.5 if metric == "success" else (max(values, default=0) - min(values, default=0)) / 2
    found = [
        Flip(quoting.name(task), x, y, *((x_best, y_worst) if y < x else (x_worst, y_best)))
        for task, x, x_worst, x_best, y, y_worst, y_best in rows
        if x != y and abs(y - x) >= least - 1e-9
    ]
    return sorted(found, key=lambda f: (f.variant > f.baseline, -abs(f.variant - f.baseline), f.task_id))


def shifts(match: Match, name: str, quoting: Quoting, most: int = 5) -> list[Shift]:
    """The values of a column whose share of runs moved most."""
    a, b = (
        arm.runs.group_by(name).agg(share=pl.len() / arm.runs.height) for arm in (match.before, match.after)
    )
    rows = a.join(b, on=name, how="full", coalesce=True).with_columns(pl.exclude(name).fill_null(0)).rows()
    found = [
        Shift(value if isinstance(value, str) else path(collapsed([*map(quoting.name, value)])), x, y)
        for value, x, y in rows
        if abs(y - x) >= _LEAST_SHIFT - 1e-9
    ]
    return sorted(found, key=lambda each: (-abs(each.variant - each.baseline), each.name))[:most]
