"""The runs of a conversation as one page."""

from __future__ import annotations

from tracekit.core.formatting import SHORT_ID, clip
from tracekit.report import run_view, transcript
from tracekit.report.document import Block, Document, Heading, Text
from tracekit.report.run_view import RunDetail
from tracekit.report.screening import Screen

_MOST_STEPS, _LEAST_STEPS_PER_RUN, _PAGE_BYTES = 10_000, 20, 20_000_000


def page(details: list[RunDetail], screen: Screen) -> Document:
    """`details` holds at least one run, oldest first."""
    details = [run_view.with_masked_names(detail, screen) for detail in details]
    fits = sum(detail.steps.height for detail in details) <= _MOST_STEPS
    room = _MOST_STEPS if fits else max(_MOST_STEPS // len(details), _LEAST_STEPS_PER_RUN)
    excerpts = [transcript.excerpt(detail, screen, room) for detail in details]
    length = transcript.longest_text(excerpts, _PAGE_BYTES)
    blocks: list[Block] = []
    for number, excerpt in enumerate(excerpts, 1):
        run = excerpt.detail.run
        name = f"{number}. {clip(run['agent'], 60)}, run {run['run_id'][:SHORT_ID]}"
        blocks += [Heading(name, anchor=f"run-{number}"), Text(run_view.summary(run), "quiet")]
        blocks += transcript.blocks(excerpt, screen, length)
    return Document(f"Conversation {clip(screen.name(details[0].run['conversation_id']), 80)}", blocks)
