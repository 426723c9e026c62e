"""One run: what it was asked, what is wrong with it, and its steps with each fault marked."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from tracekit.core.errors import TracekitError
from tracekit.core.formatting import listed, plural
from tracekit.core.jsontext import as_dict
from tracekit.mcp.pages import Reply
from tracekit.mcp.reader import Call
from tracekit.report import run_view, speakers, transcript
from tracekit.report.document import plain
from tracekit.report.example import Example
from tracekit.report.run_view import RunDetail
from tracekit.store import labels
from tracekit.validation import model_labels

Row = dict[str, Any]
# These keep the heading and the steps before the one asked for well within a page. Sizes are in tokens.
_FAULTS_LISTED, _STEPS_BEFORE, _BRIEF = 8, 3, 150
_STEP, _MARKED_STEP, _FAULTS_PER_STEP = 700, 1500, 3
_STEPS_AFTER = 10
_FACTS = ("task_id", "variant", "model", "version", "environment", "conversation_id", "source_id")
_IF_CUT = (
    "Call again with full=true: with step=N for that step, or without step for the heading and the whole run."
)
_WORTH_A_REFERENCE = 80  # characters
_STATUS = {"failed": "FAILED", "requested": "no result recorded"}


def reply(call: Call, run: str, step: int | None, last_step: int | None, full: bool) -> Reply:
    detail = call.reader.session.show(run)
    count, run_id = detail.steps.height, detail.run["run_id"]
    if step and step > count:
        raise TracekitError(
            f"there is no step {step}: the run has {plural(count, 'step')}.", "leave out step."
        )
    if step and last_step and last_step < step:
        raise TracekitError(f"last_step ({last_step}) is before step ({step}).", "swap them.")
    last = min(last_step or (step + (0 if full else _STEPS_AFTER) if step else count), count)
    view = _View(call, detail, full)
    notes = []
    worst = next(iter(view.faults), 0)
    if not step and worst > _STEPS_AFTER:
        notes.append(f"To go straight to the main fault: {call.read_run(run_id, worst)}")
    if last < count:
        notes.append(f"The run goes on: {call.read_run(run_id, last + 1)[:-1]}, last_step={count})")
    heading = [] if full and step else [*view.heading(), *_labels(call, detail.run, full)]
    return Reply(view.body(heading, step or 1, last), notes, "" if full else _IF_CUT)


@dataclass
class _View:
    call: Call
    detail: RunDetail
    full: bool

    def __post_init__(self) -> None:
        self.masker = self.call.masker
        steps, invocations = self.detail.steps, self.detail.invocations
        names = {*steps["name"].drop_nulls(), *steps["agent"].drop_nulls(), *invocations["agent"]}
        masked = {name: self.masker.mask(name) for name in names}  # before `speakers` cuts them
        self.who = speakers.of_steps(
            steps.with_columns(pl.col("name", "agent").replace(masked)),
            invocations.with_columns(pl.col("agent").replace(masked)),
        )
        self.is_team = invocations["agent"].n_unique() > 1
        self.faults: dict[int, list[Example]] = {}
        self.part_of: dict[int, dict[str, None]] = {}
        for each in (*self._findings(), *self._reasons()):
            first, *rest = transcript.agents_steps(each.steps, self.who) or [transcript.START]
            self.faults.setdefault(first, []).append(each)
            for step in {*rest, *each.steps[:1]} - {first}:  # Lists of runs give a finding's first step.
                self.part_of.setdefault(step, {})[str(first)] = None
        self.seen: dict[str, int] = {}  # long texts, and the step that showed each

    def _findings(self) -> Iterator[Example]:
        """`own_faults` cuts messages, so they are put back whole. Running out of turns has its own words."""
        findings = self.detail.findings
        messages = iter(findings["message"])
        wordless = replace(self.detail, findings=findings.with_columns(message=pl.lit("")))
        for each in transcript.own_faults(wordless, self.masker.screen):
            yield replace(each, fault=next(messages, each.fault))

    def _reasons(self) -> Iterator[Example]:
        """Those that an earlier call found. It takes many runs to tell a reason, so none are sought here."""
        run = self.detail.run
        analyses = self.call.reader.analyses.ready().values()
        found = next((each for each in analyses if run["run_id"] in each.run_ids), None)
        if found is None or run["success"]:
            return
        agents = [agent for agent in found.why.agents if agent.agent == run["agent"]]
        reasons = {each.id: each for agent in agents for each in agent.reasons if each.kind != "finding"}
        for each in found.reasons_in([run["run_id"]], list(reasons)):
            reason = reasons[each.id]
            words = f"{reason.title}{' (weak evidence)' * bool(reason.caveat)}. {each.text}"
            steps = (each.step,) if each.step else ()
            yield Example(each.run_id, words, steps, reason.title, each.id, "reason")

    def _most(self, tokens: int) -> int | None:
        return None if self.full else tokens

    def heading(self) -> Iterator[str]:
        run, masker = self.detail.run, self.masker
        agent, steps = masker.line(run["agent"], self._most(80)), plural(self.detail.steps.height, "step")
        yield f"Run {run['run_id']} of {agent}: {masker.line(run_view.summary(run))}; {steps}."
        facts = {key: run[key] for key in _FACTS if run[key] is not None} | (run["tags"] or {})
        if facts:
            yield masker.json("", facts, self._most(250))
        if not run["finished"]:
            yield "It has not finished, and is not checked while it may still be running."
        if not run["has_content"]:
            yield "Its messages were not recorded, or have been dropped."
        if run["error"]:
            yield f"Error:\n{masker.quote(run['error'], self._most(_BRIEF))}"
        if run["expected"]:
            yield f"The task expects these calls:\n{masker.quote(run['expected'], self._most(500))}"
        faults = [(step, each) for step, here in self.faults.items() for each in here]
        for step, each in faults[: self._most(_FAULTS_LISTED)]:
            if step == transcript.START:
                yield f"{each.tone.upper()} [{each.label}]: {masker.line(each.fault, self._most(_BRIEF))}"
            else:
                yield f"{each.tone.upper()} [{each.label}] at step {step}"
        if not self.full and len(faults) > _FAULTS_LISTED:
            yield f"And {len(faults) - _FAULTS_LISTED:,} more…"
        if not faults:
            yield "No check found a fault in this run."

    def body(self, heading: list[str], first: int, last: int) -> Iterator[str]:
        yield from heading
        steps, number = self.detail.steps, pl.col("step")
        if first > 1 and not self.full:
            before = steps.filter(number < first)
            has_text = pl.any_horizontal(pl.col("text", "arguments", "result", "error").is_not_null())
            near = before.filter(has_text).tail(_STEPS_BEFORE)
            context = pl.concat([before.filter(kind="user").head(1), near]).unique("step").sort("step")
            if context.height:
                yield "\nThe request, and the steps just before, in brief:"
                yield from ("\n".join(self._step(row, _BRIEF)) for row in context.iter_rows(named=True))
        if steps.height:
            yield f"\nSteps {first} to {last} of {steps.height}:"
        for row in steps.filter(number.is_between(first, last)).iter_rows(named=True):
            is_marked = row["step"] in self.faults or row["step"] == first
            title, *texts = self._step(row, self._most(_MARKED_STEP if is_marked else _STEP))
            yield "\n".join([title, *self._faults(row["step"]), *texts])

    def _step(self, step: Row, most: int | None) -> Iterator[str]:
        masker, speaker, kind = self.masker, self.who[step["step"]], step["kind"]
        agent, name = (masker.line(step[key], self._most(40)) for key in ("agent", "name"))
        if kind == "model":
            facts = [f"agent {agent}" if self.is_team else "agent", f"turn {step['turn']}"]
        elif kind == "user":
            facts = [
                masker.name(speaker.name)
                if speaker.role == "user"
                else f"input ({masker.name(speaker.name)})"
            ]
        else:
            facts = [f"{'earlier ' * (kind == 'history')}tool {name}" + f" called by {agent}" * self.is_team]
            facts += ["found nothing"] * bool(step["empty"])
        if kind != "user" and step["status"] in _STATUS:
            facts.append(_STATUS[step["status"]])
        yield f"Step {step['step']}: {', '.join(facts)}"
        is_brief = most == _BRIEF
        for field in ("text", "arguments", "result", "error"):
            text = step[field]
            if not text or (field == "error" and text == step["result"]):
                continue
            if text in self.seen and most == _STEP:
                yield f"{field}: the same as in step {self.seen[text]}"
                continue
            if len(text) > _WORTH_A_REFERENCE and not is_brief:
                self.seen.setdefault(text, step["step"])
            yield f"{field}:\n" * (field != "text") + masker.quote(text, most, 0 if is_brief else most or 0)

    def _faults(self, step: int) -> Iterator[str]:
        here, line = self.faults.get(step, []), self.masker.line
        shown = here[: self._most(_FAULTS_PER_STEP)]
        for each in shown:
            yield f">> {each.tone.upper()} [{each.label}]: {line(each.fault, self._most(300))}"
            # The claim itself is the step's text, so only name the calls that should have backed it.
            if backing := [plain(text.line) for text in each.evidence()[2:] if text.tone != "code"]:
                yield f">> {line('; '.join(words.rstrip('.') for words in backing), self._most(300))}."
        if len(here) > len(shown):
            yield f">> And {len(here) - len(shown):,} more…"
        if parts := list(self.part_of.get(step, ())):
            yield f">> Part of the fault at step {listed(parts, len(parts) if self.full else 4)}"


def _labels(call: Call, run: Row, full: bool) -> Iterator[str]:
    line, most, ids = call.masker.line, None if full else _BRIEF, [run["run_id"]]
    with call.reader.database.reading() as connection:
        failures, notes = (labels.on_runs(connection, kind, ids) for kind in (labels.FAILURE, labels.NOTE))
        given = model_labels.on_runs(connection, ids)
    said = [
        f"{key} {'present' if as_dict(value).get('present') else 'absent'}"
        for _, key, value in failures.rows()
    ]
    if run["outcome_source"] == "label":
        said.insert(0, "task succeeded" if run["success"] else "task failed")
    if said := said + [f"note: {text}" for text in notes["value"]]:
        yield f"Labelled by a person: {line('; '.join(said), most)}"
    for each in given.values():
        facts = (
            each.cause,
            each.mode and f"mode {each.mode}",
            each.step and f"step {each.step}",
            each.reason,
        )
        yield f"Model-labelled, not confirmed: {line('; '.join(str(fact) for fact in facts if fact), most)}"
