"""Lay out a comparison of variants as a document."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from tracekit.compare import gates
from tracekit.compare.results import COSTS, Comparison, Pair
from tracekit.compare.stats import Difference
from tracekit.compare.verdicts import FORMATTERS, budget_words, role_words
from tracekit.core.formatting import clip, ending, percent, plural
from tracekit.report import comparison_reasons
from tracekit.report.document import Block, Document, Heading, Items, Picture, Strong, Table, Text, known

if TYPE_CHECKING:
    from tracekit.report.charts import AnyChart

_FLIPS_SHOWN = 8
_TRIES_SHOWN = 10
_STATUSES = {"tripped": "Tripped", "not checked": "Could not check", "passed": "Passed"}
_NAMES = COSTS | {"success": "did the task"}


def page(comparison: Comparison, files: Mapping[str, str] | None = None) -> Document:
    """`files` gives each variant's file, where they were compared without keeping a store."""
    pairs = comparison.comparisons
    blocks: list[Block] = [Text(_decision(pair), "lead") for pair in pairs]
    blocks += [block for pair in pairs for block in _gates(pair)]
    blocks += [block for pair in pairs for block in comparison_reasons.blocks(pair)]
    blocks += [Text(pair.summary) for pair in pairs]
    if len(pairs) > 1:
        blocks.append(
            Text(
                f"The verdicts are corrected for testing {len(pairs)} variants at once; the intervals are not.",
                "quiet",
            )
        )
    blocks += _pictures(comparison)
    for pair in pairs:
        blocks += _pair(comparison, pair, files)
    return Document(f"Comparison with {clip(pairs[0].baseline, 60)}", blocks)


def _decision(pair: Pair) -> str:
    action = pair.decision.action
    return f"{action.capitalize()}{' for' * (action == 'not yet known')} {clip(pair.variant, 60)}: {pair.decision.reason}"


def _gates(pair: Pair) -> Iterator[Block]:
    """Those that tripped, then those that could not be checked, then the rest."""
    for each in sorted(pair.gates, key=lambda each: list(_STATUSES).index(each.status)):
        label = (
            "Too few runs for"
            if each.status != "passed" and each.gate.startswith(gates.MIN_RUNS)
            else _STATUSES[each.status]
        )
        yield Text([Strong(f"{label} {gates.flag(each)}:"), f" {each.message}."])
        if each.evidence:
            yield Items([[line] for line in each.evidence])


def _tries(comparison: Comparison, pair: Pair) -> Iterator[tuple[str, ...]]:
    """pass^k up to the number of trials, also where only one side has that many."""
    sides = [comparison.variants[name] for name in (pair.baseline, pair.variant)]
    # A side's own figures cover all its tasks, so they fit this table only if none was left out.
    own = [side.pass_hat_k if not pair.paired or side.tasks == pair.tasks else {} for side in sides]
    lasts = {len(pair.pass_hat_k) + 1, *map(len, own)}  # A pair's figures start at k = 2.
    for k in range(2, max(lasts) + 1):
        if k <= _TRIES_SHOWN or k in lasts or k.bit_count() == 1:
            name = f"did it in all {k} tries"
            if found := pair.pass_hat_k.get(str(k)):
                yield _row(name, found)
            else:
                yield name, *(known(each.get(str(k)), percent) for each in own), "–", "–"


def _pair(comparison: Comparison, pair: Pair, files: Mapping[str, str] | None) -> Iterator[Block]:
    a, b = clip(pair.baseline, 28), clip(pair.variant, 28)
    sizes = " and ".join(f"{comparison.variants[name].runs:,}" for name in (pair.baseline, pair.variant))
    how = f"on the same {plural(pair.tasks, 'task')}" if pair.paired else "not matched by task"
    yield Heading(f"{b} against {a} ({sizes} runs, {how})")
    is_repeat = pair.score and pair.success and pair.score.difference == pair.success.difference
    found = {
        "success": pair.success,
        "score": None if is_repeat and comparison.metric != "score" else pair.score,
    }
    results, costs = (
        [_row(name, each) for name, each in part.items() if each] for part in (found, pair.measures)
    )
    yield Table(
        ("Measure", a, b, "Difference", "95% interval"), [*results, *_tries(comparison, pair), *costs]
    )
    yield Text(budget_words(pair.equal_budget))
    if pair.role:
        yield Text(role_words(pair.role))
    for title, shifts, words in (
        ("Share of runs, by how they ended", pair.exit_reasons, ending),
        ("Share of runs, by tool sequence", pair.tool_paths, str),
    ):
        if shifts:
            rows = [(clip(words(s.name), 120), percent(s.baseline), percent(s.variant)) for s in shifts]
            yield Table((title, a, b), rows)
    if pair.flipped:
        formatter = percent if comparison.metric == "success" else FORMATTERS["score"]
        losses = [flip for flip in pair.flipped if flip.variant < flip.baseline]
        gains = pair.flipped[len(losses) :]
        shown = losses[: max(_FLIPS_SHOWN - len(gains), _FLIPS_SHOWN // 2)]
        shown += gains[: _FLIPS_SHOWN - len(shown)]
        yield Heading(f"Tasks whose result changed most: {len(losses)} worse, {len(gains)} better", 3)
        yield Table(
            (
                "Task" if comparison.metric == "score" else "Task, and how often it was done",
                a,
                b,
                "Baseline run",
                "Variant run",
            ),
            [
                (
                    clip(f.task_id, 40),
                    formatter(f.baseline),
                    formatter(f.variant),
                    f.baseline_run[:12],
                    f.variant_run[:12],
                )
                for f in shown
            ],
        )
    if pair.flipped or pair.errors.new:
        if files:
            names = (pair.baseline, pair.variant)
            loads = [shlex.join(["tracekit", "ingest", files[n], "--set", f"variant={n}"]) for n in names]
            yield Text("No store was kept. To open a run, load the files first:", "quiet")
            yield Text("\n".join([*loads, "tracekit show RUN"]), "code")
        else:
            yield Text("Open a run with tracekit show RUN.", "quiet")
    if pair.warnings:
        yield Heading("Warnings", 3)
        yield Items([[warning] for warning in pair.warnings])


def _row(name: str, found: Difference) -> tuple[str, ...]:
    formatter = FORMATTERS.get(name, percent)

    def signed(value: float) -> str:
        return (
            f"{value * 100:+.1f}"
            if formatter is percent
            else ("-" if value < 0 else "+") + formatter(abs(value))
        )

    interval = " to ".join(map(signed, found.ends(formatter is percent) or ())) or "–"
    gap = signed(found.difference) + " points" * (formatter is percent)
    return _NAMES.get(name, name), formatter(found.baseline), formatter(found.variant), gap, interval


def _pictures(comparison: Comparison) -> Iterator[Picture]:
    metric, variants = comparison.metric, comparison.variants
    gaps = {
        pair.variant: found
        for pair in comparison.comparisons
        if (found := getattr(pair, metric or "success"))
    }
    if not metric or not gaps:
        return

    def intervals() -> AnyChart:
        from tracekit.report import charts

        rows = []
        for name, gap in gaps.items():
            low, high = gap.ends(metric == "success") or (None, None)
            *_, size, interval = _row(metric, gap)
            tip = f"{charts.label(name, 60)}: {size} (95% interval {interval})"
            scale = 100 if metric == "success" else 1
            ends = {"difference": gap.difference, "low": low, "high": high}
            rows.append({"name": name, "tip": tip} | {key: x and x * scale for key, x in ends.items()})
        unit = "tasks done (percentage points)" if metric == "success" else metric
        return charts.intervals(rows, f"change in {unit}", "+,~f")

    words = "; ".join(
        f"{clip(name, 40)}: {_row(metric, x)[3]} ({_row(metric, x)[4]})" for name, x in gaps.items()
    )
    yield Picture("Differences, with 95% intervals", f"{words}.", intervals)
    spend = next(
        (s for s in ("cost", "tokens", "turns") if all(getattr(v, s) is not None for v in variants.values())),
        None,
    )
    if spend is None:
        return
    values = {
        name: (getattr(v, spend), v.success_rate if metric == "success" else v.score)
        for name, v in variants.items()
    }

    def trade_off() -> AnyChart:
        from tracekit.report import charts

        rows = []
        for name, (x, y) in values.items():
            low, high = (metric == "success" and variants[name].success_interval) or (None, None)
            point = {"spend": x, "value": y, "low": low, "high": high}
            rows.append(point | {"name": charts.label(name, 120), "tip": charts.label(tips[name], 200)})
        return charts.trade_off(rows, spend, metric)

    unit = "" if spend == "cost" else f" {spend}"
    tips = {
        name: f"{clip(name, 40)}: {known(y, FORMATTERS.get(metric, percent))} at {FORMATTERS[spend](x)}{unit} per run"
        for name, (x, y) in values.items()
    }
    words = "; ".join(tips.values())
    title = "Score" if metric == "score" else "How often it did the task,"
    yield Picture(f"{title} against {spend}", f"{words}.", trade_off)
