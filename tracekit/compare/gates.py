"""The gates of `compare --fail-on` and `--min-runs`: conditions that fail a CI job."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from tracekit.compare import verdicts
from tracekit.compare.results import (
    COSTS,
    Comparison,
    Count,
    Decision,
    GateResult,
    NewError,
    Pair,
    Sample,
    Unchecked,
)
from tracekit.compare.stats import Difference
from tracekit.core.errors import TracekitError, suggest
from tracekit.core.formatting import clip, ending, listed, percent, plural

GATES = ("worse", "inconclusive", "new-errors", "broken-tasks", *COSTS)
MIN_RUNS = "min-runs"
_PERCENTAGE = re.compile(r"\+?(\d{1,9}(?:\.\d*)?|\.\d+) ?%", re.ASCII)
# Real traffic has the odd run that a check cannot read. The variant may have this much more of them.
_MORE_UNCHECKED = 0.05
# A rise over the tolerance gets a second test, so that one is strict, to add few false alarms.
_TRIALS_ALPHA = 0.01
# Twice what the tolerance allows is too much to pass unexplained. Findings are rare, so they double easily.
_LARGE, _LEAST_LARGE = 2.0, {"findings": 0.25}
_MOST_LISTED, _EXAMPLES = 10, 3
_ADD_OUTCOMES = "record an outcome for each run, or add them with `tracekit label`."


@dataclass(frozen=True)
class Gate:
    name: str
    tolerance: float | None = None  # in percent of the baseline's figure

    def __str__(self) -> str:
        return self.name if self.tolerance is None else f"{self.name}={self.tolerance:.12g}%"


def parse(texts: Iterable[str]) -> list[Gate]:
    return list(dict.fromkeys(map(_parse, texts)))


def _parse(text: str) -> Gate:
    if not isinstance(text, str):
        raise TracekitError(
            f"a gate is a string, not {text!r}.", 'give each on its own: "worse", "cost=10%".'
        )
    name, has_value, value = (part.strip() for part in text.partition("="))
    if name not in GATES:
        hint = "give --fail-on once for each gate." if "," in text else suggest(name, GATES)
        raise TracekitError(f"{name!r} is not a value of --fail-on.", hint)
    if not has_value:
        return Gate(name)
    if name not in COSTS:
        hint = f"only {listed(list(COSTS), len(COSTS))} take one."
        raise TracekitError(f"--fail-on {name} takes no tolerance.", hint)
    if not (found := _PERCENTAGE.fullmatch(value)):
        raise TracekitError(
            f"the tolerance of --fail-on {name} must be a percentage of 0 or more, not {value!r}.",
            f"--fail-on {name}=10% allows a tenth more than the baseline.",
        )
    return Gate(name, float(found[1]))


def apply(comparison: Comparison, gates: Sequence[Gate], min_runs: int | None) -> Comparison:
    """A copy with each gate's result, and with decisions that agree with them."""
    if any(pair.gates for pair in comparison.comparisons):
        raise TracekitError(
            "this comparison already has gates.", "give all the gates at once to the result of `compare`."
        )
    if min_runs is not None and min_runs < 1:
        raise TracekitError(f"min_runs must be 1 or more, not {min_runs}.")
    pairs = []
    for pair in comparison.comparisons:
        results = [_result(gate, pair, comparison.metric or "success") for gate in gates]
        results += [_min_runs(pair, min_runs)] if min_runs else []
        pairs.append(replace(pair, gates=results, decision=_decision(pair.decision, results)))
    return replace(comparison, comparisons=pairs)


def fails(comparison: Comparison) -> bool:
    """Whether a gate tripped. One that could not be checked is an error, since it could never fail."""
    results = [each for pair in comparison.comparisons for each in pair.gates]
    tripped, unknown = ([x for x in results if x.status == status] for status in ("tripped", "not checked"))
    if unknown:
        lines = [line for each in (*unknown, *tripped) for line in (sentence(each), *each.evidence)]
        raise TracekitError("\n".join(lines), unknown[0].hint)
    return bool(tripped)


def flag(result: GateResult) -> str:
    """The gate as it is written on the command line."""
    name, _, value = result.gate.partition("=")
    return f"--{MIN_RUNS} {value}" if name == MIN_RUNS else f"--fail-on {result.gate}"


def sentence(result: GateResult) -> str:
    """The result on its own, for a gate that did not pass."""
    if result.status == "tripped":
        return f"{result.message} ({flag(result)})."
    verb = "is not met" if result.gate.startswith(MIN_RUNS) else "cannot be checked"
    return f"{flag(result)} {verb}: {result.message}."


def _decision(decision: Decision, results: list[GateResult]) -> Decision:
    if decision.action == "don't ship":
        return decision
    # An inconclusive result is "not yet known" already, with the number of runs that would settle it.
    if tripped := [each for each in results if each.status == "tripped" and each.gate != "inconclusive"]:
        return Decision("don't ship", f"it trips {listed([flag(each) for each in tripped])}.")
    unknown = [each for each in results if each.status == "not checked"]
    if unknown and decision.action == "ship":
        return Decision("not yet known", sentence(unknown[0]))
    return decision


def _result(gate: Gate, pair: Pair, metric: str) -> GateResult:
    if gate.name == "new-errors":
        return _new_errors(pair)
    if gate.name == "broken-tasks":
        result, needs = _broken_tasks(pair), "success"
    elif gate.name in COSTS:
        result, needs = _measure(gate, pair), "success" * (gate.name == "cost_per_success")
    else:
        result, needs = _verdict(gate, pair, metric), metric
    if not needs or not (lacking := _lacking_outcomes(pair, needs)):
        return result
    if result.status == "not checked" and gate.name in COSTS and "cost" not in pair.measures:
        return result
    return _unchecked(result, lacking, _ADD_OUTCOMES)


def _unchecked(result: GateResult, lacking: str, hint: str) -> GateResult:
    """In place of a result that rests on too few of the runs."""
    seen = [f"On the runs that have one, {result.message}.", *result.evidence] * (result.status == "tripped")
    return GateResult(result.gate, "not checked", lacking, seen, hint)


def _sides(pair: Pair) -> list[tuple[str, Sample]]:
    return [(clip(pair.baseline, 60), pair.baseline_runs), (clip(pair.variant, 60), pair.variant_runs)]


def _names(pair: Pair) -> tuple[str, str]:
    return clip(pair.baseline, 60), clip(pair.variant, 60)


def _lacking_outcomes(pair: Pair, metric: str) -> str:
    """In words, the sides on which most runs have no outcome."""
    found = []
    for name, sample in _sides(pair):
        if (missing := sample.without_outcome[metric]).is_most:
            crashes = ", not counting those that crashed or hit a limit," * (
                missing.of not in (sample.total, sample.compared)
            )
            what = "score" if metric == "score" else "outcome (success or failure)"
            verb = "has" if missing.runs == 1 else "have"
            found.append(f"{_of(missing)} of {name}{crashes} {verb} no {what}")
    return "; ".join(found)


def _of(count: Count) -> str:
    return f"{count.runs:,} of {plural(count.of, 'run')}"


def _capped(lines: list[str], noun: str) -> list[str]:
    left = len(lines) - _MOST_LISTED
    return lines[:_MOST_LISTED] + [f"--json has {plural(left, f'more {noun}')}."] * (left > 0)


def _verdict(gate: Gate, pair: Pair, metric: str) -> GateResult:
    a, b = _names(pair)
    found = pair.score if metric == "score" else pair.success
    if found is None:
        message = f"no task has an outcome for both {a} and {b}"
        return GateResult(gate.name, "not checked", message, hint=_ADD_OUTCOMES)
    figures = verdicts.figures(found, metric)
    if pair.verdict in ("worse", gate.name):
        return GateResult(gate.name, "tripped", f"{b} is {pair.verdict}: {figures}")
    words = {"better": "better", "equivalent": "as good"}.get(pair.verdict, "not clearly worse")
    return GateResult(gate.name, "passed", f"{b} is {words}: {figures}")


def _measure(gate: Gate, pair: Pair) -> GateResult:
    hint = "record that for both variants, or choose another --fail-on."
    if (found := pair.measures.get(gate.name)) is None:
        message = f"the {COSTS[gate.name]} of {_names(pair)[1]} cannot be compared"
        return GateResult(str(gate), "not checked", message, hint=hint)
    result = _change(gate, pair, found)
    known = [
        f"{_of(Count(missing.of - missing.runs, missing.of))} of {name}"
        for name, sample in _sides(pair)
        if (missing := sample.without_measure[gate.name]).is_most
    ]
    if not known:
        return result
    lacking = f"the figure for {gate.name.removesuffix('_per_success')} rests on only {' and '.join(known)}"
    if gate.tolerance is None:
        return replace(result, message=f"{result.message}; {lacking}")
    return _unchecked(result, lacking, hint)


def _change(gate: Gate, pair: Pair, found: Difference) -> GateResult:
    (a, b), what = _names(pair), COSTS[gate.name]
    show = verdicts.FORMATTERS[gate.name]
    figures = f"{show(found.variant)} against {show(found.baseline)} for {a}"
    if found.difference <= 1e-9 * found.baseline and not verdicts.is_higher(pair, gate.name):
        return GateResult(str(gate), "passed", f"{b} is no higher in {what}: {figures}")
    if found.baseline:
        figures += f", {percent(found.difference / found.baseline)} more"
    if gate.tolerance and found.difference <= (gate.tolerance / 100 + 1e-9) * found.baseline:
        return GateResult(str(gate), "passed", f"{b} is within the tolerance in {what}: {figures}")
    if verdicts.is_higher(pair, gate.name):
        return GateResult(str(gate), "tripped", f"{b} is worse in {what}: {figures}")
    units = plural(found.units, "task" if pair.paired else "run")
    chance = f"but over {units} that could be chance: {figures}"
    if gate.tolerance is None:
        return GateResult(str(gate), "passed", f"{b} is higher in {what}, {chance}")
    status = over_tolerance(gate, found, pair.repeated_measures.get(gate.name))
    if status == "tripped":
        message = f"{b} is worse in {what} on some tasks, by more than their trials vary: {figures}"
        return GateResult(str(gate), status, message)
    if status == "passed":
        return GateResult(str(gate), status, f"{b} is over the tolerance in {what}, {chance}")
    hint = (
        "run more trials of each task, on both sides." if pair.paired else "add runs, or give each a task_id."
    )
    return GateResult(str(gate), status, f"{b} is far over the tolerance in {what}, {chance}", hint=hint)


def over_tolerance(
    gate: Gate, found: Difference, repeated: Difference | None
) -> Literal["passed", "tripped", "not checked"]:
    """The status for a rise that is over the gate's tolerance, but not significant across tasks."""
    allowed = (gate.tolerance or 0) / 100 * found.baseline
    if (
        repeated
        and repeated.p_adjusted < _TRIALS_ALPHA
        and repeated.difference * repeated.units > allowed * found.units  # without the tasks that ran once
    ):
        return "tripped"
    is_large = found.variant >= _LARGE * (found.baseline + allowed)
    return "not checked" if is_large and found.difference >= _LEAST_LARGE.get(gate.name, 0) else "passed"


def _new_errors(pair: Pair) -> GateResult:
    (a, b), errors = _names(pair), pair.errors
    new = [each for each in errors.new if not each.baseline_unchecked.is_most]
    unsure = [each for each in errors.new if each.baseline_unchecked.is_most]
    blind = [each for each in errors.unchecked if _is_blind(each)]
    notes = [
        f"{_error_line(each)} The check could not look at {_of(each.baseline_unchecked)} of {a}."
        for each in unsure
    ]
    notes = _capped(notes, "error") + _unchecked_lines(pair)
    if errors.dismissed:
        notes.append(f"Left out as dismissed, in {b} or in {a}: {plural(errors.dismissed, 'finding')}.")
    if new:
        message = f"{b} has {plural(len(new), 'kind')} of error-level finding that {a} does not have"
        return GateResult(
            "new-errors", "tripped", message, _capped(list(map(_error_line, new)), "error") + notes
        )
    if blind:
        first = max(blind, key=lambda each: (each.crashed, each.variant.runs))
        off = f"switch the check off with enabled = false under [checks.{first.check}] in tracekit.toml."
        message = f"{listed([each.check for each in blind])} could not look at too many runs of {b}"
        if first.crashed:
            message = f"{first.check} crashed on runs of {b}"
        return GateResult(
            "new-errors", "not checked", message, notes, f"{first.fix}; or {off}" if first.fix else off
        )
    if unsure:
        message = f"{b} has error-level findings that {a} could not be checked for"
        hint = f"`tracekit diagnose` on the runs of {a} says what they lack."
        return GateResult("new-errors", "not checked", message, notes, hint)
    message = f"{b} has no kind of error-level finding that {a} does not have"
    if endings := _more_early_endings(pair):
        message += f", but {'; '.join(endings)}. This gate does not count how runs end"
    return GateResult("new-errors", "passed", message, notes)


def _more_early_endings(pair: Pair) -> list[str]:
    """In words, the crashes and limits that a larger share of the variant's runs ended with."""
    (a, before), (_, after) = _sides(pair)
    return [
        f"{_of(Count(runs, after.total))} {ending(reason)} ({old:,} of {before.total:,} for {a})"
        for reason, runs in after.ended_early.items()
        if runs * before.total > (old := before.ended_early.get(reason, 0)) * after.total
    ]


def _is_blind(each: Unchecked) -> bool:
    more = each.variant.runs / each.variant.of - each.baseline.runs / each.baseline.of
    return each.crashed or each.variant.is_most or more > _MORE_UNCHECKED + 1e-9


def _error_line(each: NewError) -> str:
    if not each.example_runs:
        return f"{each.check} ({each.where}): {each.title}."
    shown = listed([run[:12] for run in each.example_runs[:_EXAMPLES]])
    examples = f"{', such as' if each.runs.runs > _EXAMPLES else ':'} {shown}"
    return f"{each.check} ({each.where}): {each.title}. In {_of(each.runs)}{examples}."


def _unchecked_lines(pair: Pair) -> list[str]:
    """One line for the checks that miss the same runs for the same reason."""
    a, b = _names(pair)
    checks: dict[str, list[str]] = {}
    for each in pair.errors.unchecked:
        rest = (
            f"could not look at {_of(each.variant)} of {b} ({each.baseline.runs:,} of {each.baseline.of:,} of {a}), "
            f"such as {each.example_run[:12]}: {clip(each.reason, 200)}."
        )
        checks.setdefault(rest, []).append(each.check)
    return [f"{listed(names)} {rest}" for rest, names in checks.items()]


def _broken_tasks(pair: Pair) -> GateResult:
    (a, b), tasks = _names(pair), pair.always_passed
    if not pair.paired:
        hint = "give each run a task_id, the same in both variants."
        return GateResult("broken-tasks", "not checked", f"{a} and {b} have no task id in common", hint=hint)
    notes = []
    if tasks.unknown:
        names = listed([clip(task, 40) for task in tasks.unknown], 5)
        notes.append(
            f"{b} has no run, or no outcome, for {plural(len(tasks.unknown), 'task')} that always passed: {names}."
        )
    known = tasks.count - len(tasks.unknown)
    if len(tasks.unknown) > known and not tasks.broken:
        message = f"{b} has no outcome for {len(tasks.unknown):,} of the {plural(tasks.count, 'task')} that {a} always passed"
        return GateResult(
            "broken-tasks", "not checked", message, notes, "run those tasks, and record their outcomes."
        )
    if not tasks.broken:
        message = (
            f"{b} still passes each of the {plural(known, 'task')} that {a} always passed, at least once"
        )
        return GateResult(
            "broken-tasks", "passed", message if known else f"no task always passed in {a}", notes
        )
    lines = [
        f"Task {clip(each.task_id, 60)}: passed {each.baseline_trials:,} of {each.baseline_trials:,} in {a}, "
        f"0 of {each.variant_trials:,} in {b}. Compare run {each.baseline_run[:12]} with {each.variant_run[:12]}."
        for each in tasks.broken
    ]
    if any(min(each.baseline_trials, each.variant_trials) == 1 for each in tasks.broken):
        notes.append("With one trial of a task, an agent whose results vary can trip this gate by chance.")
    message = f"{b} always fails {len(tasks.broken):,} of the {plural(known, 'task')} that {a} always passed"
    return GateResult("broken-tasks", "tripped", message, _capped(lines, "task") + notes)


def _min_runs(pair: Pair, least: int) -> GateResult:
    sides = _sides(pair)
    message = " and ".join(
        f"{name} has {plural(each.compared, 'run')}"
        + f" on shared tasks (of {each.total:,})" * (each.compared < each.total)
        for name, each in sides
    )
    if all(each.compared >= least for _, each in sides):
        return GateResult(f"{MIN_RUNS}={least}", "passed", message)
    hint = "check that the evaluation ran to its end, or widen the filters."
    return GateResult(f"{MIN_RUNS}={least}", "not checked", message, hint=hint)
