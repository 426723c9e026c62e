"""Turn measured differences into verdicts and summary sentences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from tracekit.compare import stats
from tracekit.compare.measures import Match
from tracekit.compare.results import EqualBudget, Pair, Role, Verdict
from tracekit.compare.stats import Difference
from tracekit.core.formatting import clip, duration, listed, money, percent, plural

_WORTH_SAYING = 0.1


def _dollars(amount: float) -> str:
    """One run of a small model can cost less than a hundredth of a cent."""
    return f"${amount:.6f}" if 0 < amount < 0.001 else money(amount)


FORMATTERS: dict[str, Callable[[float], str]] = {
    "findings": "{:.2f}".format,
    "turns": "{:,.1f}".format,
    "tokens": "{:,.0f}".format,
    "cost": _dollars,
    "cost_per_success": _dollars,
    "latency": duration,
    "score": "{:.3g}".format,
}


def verdict(found: Difference, margin: float) -> Verdict:
    if found.is_shown:
        return "better" if found.difference > 0 else "worse"
    if found.low is not None and found.high is not None and -margin <= found.low and found.high <= margin:
        return "equivalent"
    return "inconclusive"


def conclude(pair: Pair, match: Match, metric: str | None, margin: float, role: str | None) -> None:
    found = pair.score if metric == "score" else pair.success
    a, b = clip(pair.baseline, 60), clip(pair.variant, 60)
    if found is None:
        opening = (
            f"Cannot tell whether {b} works better than {a}: add outcomes to both with `tracekit label`."
        )
    else:
        pair.verdict = verdict(found, margin)
        pair.role = _role(pair, match, found, margin, role)
        opening = {
            "better": f"{b} is better than {a}",
            "worse": f"{b} is worse than {a}",
            "equivalent": f"{b} is as good as {a}, to within {_gap(margin, metric).lstrip('+')}{_unit(metric)}",
            "inconclusive": f"It is not yet clear whether {b} is better or worse than {a}",
        }[pair.verdict] + f": {figures(found, metric)}."
        if pair.verdict == "inconclusive":
            pair.tasks_needed = stats.units_needed(found, margin)
            if pair.tasks_needed:
                unit = "tasks" if pair.paired else "runs of each"
                opening += f" About {pair.tasks_needed:,} {unit} in all would settle it."
    moved = price_changes(pair)
    sentences = [opening, f"It takes {price_words(moved)}." * bool(moved)]
    if pair.verdict == "better" and pair.equal_budget.verdict != "not evaluated":
        wins = pair.equal_budget.verdict == "wins"
        sentences.append(
            f"It {'still wins' if wins else 'does not clearly win'} when the baseline may spend as much."
        )
    pair.summary = " ".join(filter(None, sentences))


def _gap(value: float, metric: str | None) -> str:
    return f"{value * 100:+.1f}" if metric == "success" else f"{value:+.3g}"


def _unit(metric: str | None) -> str:
    return " points" if metric == "success" else ""


def figures(found: Difference, metric: str | None) -> str:
    a, b = (percent(x) if metric == "success" else f"{x:.3g}" for x in (found.baseline, found.variant))
    interval = ""
    if ends := found.ends(metric == "success"):
        interval = f", 95% interval {_gap(ends[0], metric)} to {_gap(ends[1], metric)}"
    both = (
        f"it did the task {b} of the time, against {a}" if metric == "success" else f"score {b} against {a}"
    )
    return f"{both} ({_gap(found.difference, metric)}{_unit(metric)}{interval})"


def price_changes(pair: Pair) -> dict[str, float]:
    """The variant's spend, then its time, as multiples of the baseline's, where they clearly differ."""
    spend = next((name for name in ("cost", "tokens", "turns") if name in pair.measures), "")
    return {
        name: each.variant / each.baseline
        for name in (spend, "latency")
        if (each := pair.measures.get(name))
        and each.is_shown
        and each.baseline
        and abs(each.difference) >= _WORTH_SAYING * each.baseline
    }


def price_words(ratios: dict[str, float]) -> str:
    return listed(
        [f"{ratio:{'.2g' if ratio < 9.95 else ',.0f'}} times the {name}" for name, ratio in ratios.items()]
    )


def is_higher(pair: Pair, measure: str) -> bool:
    found = pair.measures.get(measure)
    return bool(found and found.is_shown and found.difference > 0)


def _role(pair: Pair, match: Match, found: Difference, margin: float, named: str | None) -> Role | None:
    """A role is an agent that only one side has, or else the named thing that the variant leaves out."""
    a, b = match.before.agents, match.after.agents
    if named:
        name, in_variant = named, named in b - a
    elif a < b or b < a:
        name, in_variant = listed(sorted(a ^ b)), a < b
    else:
        return None
    sign = 1 if in_variant else -1
    gains = [sign * end for end in (found.low, found.high) if end is not None]
    decision: Literal["keep", "drop", "inconclusive"] = "inconclusive"
    if found.is_shown:
        decision = "keep" if sign * found.difference > 0 else "drop"
    elif gains and max(gains) <= margin:
        decision = "drop"
    rescued = [flip.task_id for flip in pair.flipped if sign * (flip.variant - flip.baseline) > 0]
    spoiled = [flip.task_id for flip in pair.flipped if flip.task_id not in rescued]
    return Role(name, pair.variant if in_variant else pair.baseline, decision, rescued, spoiled)


def budget_words(budget: EqualBudget) -> str:
    """Say whether the variant's result could be down to spending more."""
    if budget.verdict == "not evaluated":
        return f"Cannot compare them at equal spending: {budget.why}."
    why = f"{budget.why[:1].upper()}{budget.why[1:]}."
    if (budget.k or 0) <= 1:
        return why
    return f"{why} At equal spending the variant {'wins' if budget.verdict == 'wins' else 'does not clearly win'}."


def role_words(role: Role) -> str:
    name = clip(role.name, 60)
    advice = {
        "keep": f"Keep {name}: results are worse without it",
        "drop": f"Drop {name}: results are as good or better without it",
        "inconclusive": f"It is not yet clear whether {name} helps",
    }[role.verdict]
    tasks = f" ({listed([clip(task, 30) for task in role.rescued], 5)})" if role.rescued else ""
    return f"{advice}. It fixed {plural(len(role.rescued), 'task')}{tasks} and broke {len(role.spoiled)}."
