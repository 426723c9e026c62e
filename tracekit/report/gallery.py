"""The example runs of a page, and the links that lead to them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from tracekit.core.formatting import clip, plural
from tracekit.report import run_view, transcript
from tracekit.report.document import Block, Fold, Heading, Line, Link, More, Piece, Strong, Text
from tracekit.report.example import Example
from tracekit.report.run_view import RunDetail
from tracekit.report.screening import Screen
from tracekit.store.connection import Connection

LISTED = 20  # runs named for one fault
# These limits keep the page under 3 MB.
_MOST_RUNS = 80
_ROOMY = 36  # A fault's further runs are shown only while the page has fewer runs than this.
_SHOWN_EACH = 3
_STEPS, _STEPS_EACH = 1800, 80
_TEXT_BYTES = 1_000_000


@dataclass(frozen=True)
class Sample:
    """Some of the runs that share a fault: one example for each run, the clearest first."""

    examples: Sequence[Example]
    runs: int = 0  # how many runs have the fault, if more than are given
    shown: int = _SHOWN_EACH  # how many of the runs may be on the page


@dataclass(frozen=True)
class Gallery:
    samples: Mapping[Hashable, Sample]
    details: Mapping[str, RunDetail]  # the runs that the page has room for

    def link(self, key: Hashable) -> Piece:
        """A link to the first example of a sample, or its run's id if the page has no room for that run."""
        return next(map(self._link, self._sample(key).examples), "")

    def others(self, key: Hashable) -> Piece:
        """The other runs of a sample, in a list that opens."""
        sample = self._sample(key)
        return self._others(sample, sample.examples[0]) if sample.examples else ""

    def blocks(self, screen: Screen) -> Iterator[Block]:
        """The section that the links lead to."""
        if not self.details:
            return
        yield Heading("Example runs")
        masking = "Secrets that could be recognised are masked."
        yield Text(masking if screen.has_content else "Content is left out.", "quiet")
        linked: dict[str, list[Example]] = {}
        footers: dict[str, Line] = {}
        for sample in self.samples.values():
            for each in self._shown(sample):
                linked.setdefault(each.run_id, []).append(each)
                footers[each.anchor] = footers.get(each.anchor) or self._others(sample, each)
        steps = min(_STEPS // len(self.details), _STEPS_EACH)
        excerpts = [
            transcript.excerpt(detail, screen, steps, linked[run_id])
            for run_id, detail in self.details.items()
        ]
        length = transcript.longest_text(excerpts, _TEXT_BYTES)
        for excerpt in excerpts:
            run = excerpt.detail.run
            name = Strong(f"{clip(run['agent'], 50)}, run {run['run_id'][:8]}")
            blocks = list(transcript.blocks(excerpt, screen, length, footers))
            yield Fold([name, f": {run_view.summary(run)}"], blocks, f"run-{run['run_id']}")

    def _sample(self, key: Hashable) -> Sample:
        return self.samples.get(key, Sample(()))

    def _shown(self, sample: Sample) -> list[Example]:
        return [each for each in sample.examples[: sample.shown] if each.run_id in self.details]

    def _link(self, each: Example) -> Piece:
        if each.run_id in self.details:
            return Link(f"run\u00a0{each.run_id[:8]}", f"#{each.anchor}")
        return f"run {each.run_id[:12]}"

    def _others(self, sample: Sample, but: Example) -> Piece:
        others = [each for each in sample.examples[:LISTED] if each != but]
        if not others:
            return ""
        shown, count = self._shown(sample), max(sample.runs, len(sample.examples)) - 1
        line = [piece for each in others if each in shown for piece in (self._link(each), " ")]
        if ids := [each.run_id[:12] for each in others if each not in shown]:
            line.append(f"Not on this page (use tracekit show): {', '.join(ids)}")
        line += [f" and {count - len(others):,} more."] * (count > len(others))
        return More(plural(count, "other run"), line)


def load(connection: Connection, samples: Mapping[Hashable, Sample], findings: pl.DataFrame) -> Gallery:
    """Read the runs that the page has room for: the first of each sample in turn, then further ones."""
    chosen: dict[str, None] = {}
    for rank in range(_SHOWN_EACH):
        for sample in samples.values():
            if rank < min(len(sample.examples), sample.shown) and len(chosen) < (
                _ROOMY if rank else _MOST_RUNS
            ):
                chosen[sample.examples[rank].run_id] = None
    return Gallery(samples, {run_id: run_view.load(connection, run_id, findings) for run_id in chosen})
