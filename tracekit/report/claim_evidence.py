"""The calls that should have backed a false claim, to show beside it."""

from __future__ import annotations

from typing import Any

import polars as pl

from tracekit.core.formatting import clip
from tracekit.core.jsontext import as_dict, as_list, as_text
from tracekit.report.document import Code, Link, Piece, Text
from tracekit.report.screening import Screen

Row = dict[str, Any]
_MOST_CALLS, _SEARCHED = 3, 500
_QUOTED = 200  # characters of a call's arguments and result that a finding keeps
_ENDINGS = {"failed": " failed", "succeeded": " succeeded", "requested": " got no result"}


def of(finding: Row, steps: pl.DataFrame, screen: Screen) -> tuple[Text, ...]:
    """Empty unless the finding is about a claim."""
    evidence = as_dict(finding["evidence"])
    if "ran_instead" not in evidence or not finding["steps"] or not screen.has_content:
        return ()
    quote, lines = screen.quoting().content, []
    lines += [Text("The agent said", "quiet"), Text(quote(as_text(evidence.get("quote")), 400), "code")]
    calls = [as_dict(each) for each in as_list(evidence["ran_instead"])][-_MOST_CALLS:]
    tool = as_text(evidence.get("tool")) or ""
    is_uncalled = all(call.get("tool") != tool for call in calls)
    if is_uncalled and tool:
        lines.append(Text(["No call to ", Code(clip(screen.name(tool), 60)), " backs it."], "quiet"))
    elif not calls:
        lines.append(Text("No tool call backs it.", "quiet"))
    for call in calls:
        name = as_text(call.get("tool")) or ""
        line: list[Piece] = [
            "Instead, " if is_uncalled else "The call to ",
            Code(clip(screen.name(name), 60)),
        ]
        line.append(_ENDINGS.get(str(call.get("status")), ""))
        given, got = (quote(as_text(call.get(key)), 400) for key in ("arguments", "result"))
        if step := _step_of(call, steps.filter(pl.col("step") <= finding["steps"][0], name=name)):
            line += [" at ", Link(f"step {step['step']}", f"#step-{step['step']}")]
            given, got = (
                screen.content(text, 400) for text in (step["arguments"], step["error"] or step["result"])
            )
        lines.append(Text(line, "quiet"))
        if text := "\n".join(filter(None, (given, got and f"→ {got}"))):
            lines.append(Text(text, "code"))
    return tuple(lines)


def _step_of(call: Row, steps: pl.DataFrame) -> Row | None:
    """None for a call that an earlier run of the conversation made."""
    for step in steps.tail(_SEARCHED).reverse().iter_rows(named=True):
        if (step["status"], clip(step["arguments"], _QUOTED)) == (call.get("status"), call.get("arguments")):
            return step
    return None
