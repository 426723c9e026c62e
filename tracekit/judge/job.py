"""Draw a sample of runs, say what judging it would cost, and then judge it."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracekit.checks import registry
from tracekit.core.config import Price
from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import digest
from tracekit.core.progress import Progress, no_progress
from tracekit.diagnosis import chunks, loading, scheduling
from tracekit.judge import answers, endpoint, fitting, prompt, results, transcript, verdicts
from tracekit.judge.budget import Budget, CapReached, Charge
from tracekit.judge.endpoint import CallFailed, Endpoint, Request, TooLong
from tracekit.judge.results import Estimate, Judged
from tracekit.judge.transcript import Entry, Transcript
from tracekit.judge.verdicts import Verdicts
from tracekit.privacy.policy import masker
from tracekit.store.database import Database
from tracekit.store.selection import Selection

_RUNS_PER_READ = 50
_FAILURES_IN_A_ROW = 3
_LEAST_ROOM = 500
_TEMPLATE_ROOM = 100
_USUAL_OUTPUT, _MOST_OUTPUT = 60, 150  # tokens for each mode


@dataclass(frozen=True)
class Options:
    """`Store.judge` describes these."""

    model: str
    base_url: str | None
    modes: tuple[str, ...]
    sample: int
    seed: int
    max_cost: float | None
    max_tokens: int | None
    price: tuple[float, float] | None
    context: int
    max_output: int | None
    timeout: float
    retry_unjudged: bool

    def __post_init__(self) -> None:
        if not self.model.strip() or not self.model.isprintable():
            raise TracekitError("the judge needs a model.", "give the name that the server knows it by.")
        amounts = [("max-cost", self.max_cost), *(("price", rate) for rate in self.price or ())]
        for name, amount in amounts:
            if amount is not None and not 0 <= amount < math.inf:
                raise TracekitError(f"--{name} must be an amount of dollars, not {amount}.")
        for name in ("sample", "max_tokens", "context", "max_output", "timeout"):
            if (value := getattr(self, name)) is not None and not 0 < value < 2**63:
                raise TracekitError(f"--{name.replace('_', '-')} must be a number above zero, not {value}.")


class Job:
    """A sample of runs to judge. Nothing is sent until you call `run`; `estimate` has the expected cost."""

    def __init__(
        self, database: Database, selection: Selection, options: Options, progress: Progress
    ) -> None:
        # Any other filter may pick runs for their faults, which would skew the rates.
        self._is_random = selection == Selection(selection.agent, selection.since, selection.until)
        self._database, self._selection, self._options = database, selection, options
        self._url, shown = endpoint.address(options.base_url)
        self._masker = masker(database.settings.redact)
        prices = (
            {options.model: Price(input=options.price[0], output=options.price[1])} if options.price else {}
        )
        prices = prices or database.settings.prices
        self._budget = Budget(options.model, prices, options.max_cost, options.max_tokens)
        if (room := self._room(options.modes)) < _LEAST_ROOM:
            raise TracekitError(
                f"a context of {options.context:,} tokens leaves too little room for a run.",
                f"give --context {options.context - room + _LEAST_ROOM} or more, or ask for fewer modes.",
            )
        self._sample: list[str] = []
        self.estimate = self._plan(shown, progress)

    def _plan(self, shown: str, progress: Progress) -> Estimate:
        options, budget = self._options, self._budget
        with self._database.reading() as connection:
            everything = loading.select_runs(connection, self._selection)
        runs = loading.settled(everything, self._database.settings)
        # Any start of this order is a random sample, and runs that arrive later take their fair place in it.
        order = sorted(runs.filter("has_content")["run_id"], key=lambda id: digest(options.seed, id))
        empty, shortened = runs.height - len(order), 0
        usual: list[Charge] = []
        worst: list[Charge] = []
        for run, known in self._load(order):
            if not run.has_content:
                empty += 1
                continue
            self._sample.append(run.run_id)
            if modes := self._lacking(known):
                request, is_shortened = self._request(run.masked(self._masker), modes, self._room(modes))
                usual.append(
                    Charge(_tokens(request.messages), min(_USUAL_OUTPUT * len(modes), request.max_output))
                )
                worst.append(request.worst)
                shortened += is_shortened
            progress("Estimating", len(self._sample), min(options.sample, len(order)))
            if len(self._sample) >= options.sample:
                break
        cost, worst_cost = (
            None if budget.cost is None else math.fsum(budget.price(charge) or 0 for charge in charges)
            for charges in (usual, worst)
        )
        return Estimate(
            model=options.model,
            endpoint=shown,
            modes=list(options.modes),
            selected=runs.height,
            in_flight=everything.height - runs.height,
            without_content=empty,
            sampled=len(self._sample),
            already_judged=len(self._sample) - len(usual),
            to_judge=len(usual),
            shortened=shortened,
            input_tokens=sum(charge.input for charge in usual),
            output_tokens=sum(charge.output for charge in usual),
            cost_usd=cost,
            worst_cost_usd=worst_cost,
            max_cost_usd=budget.max_cost,
            max_tokens=budget.max_tokens,
        )

    def run(self, progress: Progress = no_progress) -> Judged:
        """Send the sample to the model, storing each run's verdicts before the next call.

        It stops at the first run that the cap cannot cover: going on to cheaper ones would favour short
        runs. The cap is the job's, so calling this again does not renew it.
        """
        options, budget = self._options, self._budget
        with self._database.writing():
            pass  # A store that cannot be written should fail before anything is paid for.
        rows: list[dict[str, Any]] = []
        counts: Counter[str] = Counter()
        stopped, error = None, None
        with contextlib.closing(Endpoint(self._url, options.model, options.timeout, budget)) as server:
            try:
                for run_id, outcome, found in self._judge_all(server):
                    counts[outcome] += 1
                    rows += [found[mode] | {"run_id": run_id, "mode": mode} for mode in options.modes]
                    progress("Judging runs", counts.total(), len(self._sample))
            except CapReached:
                stopped = "cap"
            except TracekitError as caught:
                stopped, error = "error", caught
        table = pl.DataFrame(rows, results.VERDICT_SCHEMA)
        return Judged(
            verdicts=table,
            claims=results.second_opinion(table, self._phantoms(table)),
            judged=counts["judged"],
            reused=counts["reused"],
            failed=counts["failed"],
            not_reached=len(self._sample) - counts.total(),
            calls=budget.calls,
            assumed_calls=budget.assumed_calls,
            tokens=budget.tokens,
            cost_usd=budget.cost,
            stopped=stopped,
            error=error.message if error else None,
            hint=error.hint if error else None,
        )

    def _judge_all(self, server: Endpoint) -> Iterator[tuple[str, str, Verdicts]]:
        """Each run's id; whether it was judged, reused or failed; and its verdicts."""
        unsaved: list[tuple[str, Verdicts]] = []
        failures = 0  # runs in a row without a reply, or with one that held no answer
        try:
            for run, known in self._load(self._sample):
                modes = self._lacking(known)
                failed: Verdicts = {}
                unusable = None
                try:
                    if modes:
                        answered = self._judge(server, run, modes)
                        known |= answered
                        unusable = answers.why_unusable(answered)
                        failures = failures + 1 if unusable else 0
                except CallFailed as error:
                    failed = {mode: {"present": None, "problem": str(error)} for mode in modes}
                    failures += run.has_content
                # Reused verdicts are saved too: the run may be in a random sample for the first time.
                own = {
                    "run_id": run.run_id,
                    "random": self._is_random,
                }
                found = {mode: known[mode] | own for mode in self._options.modes if mode in known}
                unsaved.append((run.trace_id, found))
                if modes:
                    self._save(unsaved)
                found = found | failed
                is_void = all(verdict.get("present") is None for verdict in found.values())
                yield run.run_id, "failed" if is_void else "judged" if modes else "reused", found
                if failures >= _FAILURES_IN_A_ROW and unusable:
                    raise self._no_answers(failures, unusable, modes)
                if failures >= _FAILURES_IN_A_ROW:
                    raise TracekitError(
                        f"{failures} runs in a row got no reply: {failed[modes[0]]['problem']}",
                        "check the server and run the command again; it goes on where it stopped.",
                    )
        finally:
            self._save(unsaved)

    def _no_answers(self, runs: int, problem: str, modes: Sequence[str]) -> TracekitError:
        cure = "choose a model that can answer in JSON"
        if problem == answers.CUT_OFF:
            problem = f"the model used all {self._max_output(modes):,} output tokens before it answered"
            cure = "a reasoning model needs room to think: raise --max-output, and --context with it"
        elif problem == answers.EMPTY:
            cure = "raise --max-output if the model reasons; else check the server's log, or choose another model"
        return TracekitError(
            f"stopped after {runs} runs in a row got no verdict: {problem}.",
            f"{cure}. Earlier verdicts are kept; add --retry-unjudged to ask about these runs again.",
        )

    def _judge(self, server: Endpoint, run: Transcript, modes: list[str]) -> Verdicts:
        if self._budget.was_exceeded:
            raise TracekitError(
                "the server used more tokens than the request allowed, so the spending limit cannot be enforced.",
                "use a server that obeys max_tokens, or raise --max-output.",
            )
        if not run.has_content:
            raise CallFailed("the run was pruned after the estimate")
        entries, room = run.masked(self._masker), self._room(modes)
        while True:
            request, is_shortened = self._request(entries, modes, room)
            try:
                reply, is_cut_off = server.ask(request)
            except TooLong:
                room = min(room, _tokens(request.messages[1:])) // 2
                if room < _LEAST_ROOM // 2:
                    raise
            else:
                stamp = verdicts.stamp(run, self._options.model) | {"shortened": is_shortened}
                return {
                    mode: each | stamp
                    for mode, each in answers.read(reply, is_cut_off, modes, entries).items()
                }

    def _load(self, run_ids: Sequence[str]) -> Iterator[tuple[Transcript, Verdicts]]:
        """Load transcripts, closing the store before yielding them."""
        rest = iter(run_ids)
        while some := list(itertools.islice(rest, _RUNS_PER_READ)):
            with self._database.reading() as connection:
                runs = transcript.load(connection, some)
                known = verdicts.stored(connection, runs, self._options.model)
            yield from zip(runs, known, strict=True)

    def _save(self, unsaved: list[tuple[str, Verdicts]]) -> None:
        if any(found for _, found in unsaved):
            try:
                with self._database.writing() as connection:
                    verdicts.save(connection, unsaved)
            except TracekitError as error:
                raise TracekitError(
                    f"the last run's verdicts were not stored: {error.message}",
                    "earlier verdicts are kept. Free the store and run the command again.",
                ) from error
        unsaved.clear()

    def _lacking(self, known: Verdicts) -> list[str]:
        again = self._options.retry_unjudged
        return [
            m for m in self._options.modes if m not in known or (again and known[m].get("present") is None)
        ]

    def _max_output(self, modes: Sequence[str]) -> int:
        return self._options.max_output or _MOST_OUTPUT * (len(modes) + 1)

    def _room(self, modes: Sequence[str]) -> int:
        """The tokens that are left for the run itself."""
        return (
            self._options.context
            - self._max_output(modes)
            - _tokens(prompt.messages("", modes))
            - _TEMPLATE_ROOM
        )

    def _request(self, entries: list[Entry], modes: Sequence[str], room: int) -> tuple[Request, bool]:
        text, is_shortened = fitting.fit(entries, room)
        return Request(
            prompt.messages(text, modes), prompt.schema(modes), self._max_output(modes)
        ), is_shortened

    def _phantoms(self, table: pl.DataFrame) -> chunks.ChunkResult:
        asked = table.filter(pl.col("present").is_not_null(), mode=prompt.CLAIMS)
        if asked.is_empty():
            return chunks.ChunkResult(chunks.as_frame([]), pl.DataFrame(schema=chunks.NOTE_SCHEMA))
        with self._database.reading() as connection:
            runs = loading.select_runs(connection, Selection()).join(asked, on="run_id", how="semi")
        checks = list(map(registry.named, registry.with_role("claims")))
        return scheduling.check_runs(self._database, runs, checks, no_progress)


def _tokens(messages: list[dict[str, str]]) -> int:
    return sum(fitting.tokens(message["content"]) for message in messages)
