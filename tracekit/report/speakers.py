"""Who is speaking at each step of a run.

A model's API calls every input a "user" message, whether a person, another agent or the framework wrote it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracekit.core.formatting import clip
from tracekit.report.document import Role

Row = dict[str, Any]
_DISTINCTIVE = 20  # A shorter message, such as "Yes.", can equal another by chance.


@dataclass(frozen=True)
class Speaker:
    role: Role
    name: str
    agent: str | None = None  # the agent that speaks or calls the tool


def of_steps(
    steps: pl.DataFrame, invocations: pl.DataFrame, person: Callable[[str], str] = str
) -> dict[int, Speaker]:
    """`person` gives what may be shown of a user's name, which is often an address."""
    works = {row["invocation"]: row for row in invocations.iter_rows(named=True)}
    agents = set(invocations["agent"])
    turns = steps.filter(kind="model").group_by("invocation").agg(pl.col("step").max())
    last_turns = dict(turns.iter_rows())
    speakers: dict[int, Speaker] = {}
    authors: dict[str, Speaker] = {}
    last_kinds: dict[int, str] = {}
    for step in steps.select("step", "invocation", "kind", "agent", "name", "text").iter_rows(named=True):
        work, text = works[step["invocation"]], (step["text"] or "").strip()
        if step["kind"] == "model":
            speaker = Speaker("agent", clip(step["agent"], 40), step["agent"])
        elif step["kind"] != "user":
            name = ("Earlier: " if step["kind"] == "history" else "") + (clip(step["name"], 60) or "tool")
            speaker = Speaker("tool", name, step["agent"])
        elif step["name"] in agents:
            speaker = _message(step["name"], work)
        elif step["name"]:
            speaker = Speaker("user", clip(person(step["name"]), 40) or "User")
        else:
            before = last_kinds.get(step["invocation"])
            is_answered = step["step"] < last_turns.get(step["invocation"], 0)
            speaker = _unnamed(work, works, before, is_answered, authors.get(text))
        speakers[step["step"]] = speaker
        if step["kind"] in ("model", "tool"):
            last_kinds[step["invocation"]] = step["kind"]
        if speaker.role == "user" or len(text) >= _DISTINCTIVE:
            authors.setdefault(text, speaker)
    return speakers


def _unnamed(
    work: Row, works: dict[int, Row], before: str | None, is_answered: bool, author: Speaker | None
) -> Speaker:
    """`before` is the kind of the agent's last step, and `author` is whoever first wrote the same words."""
    program = Speaker("input", f"Input to {clip(work['agent'], 40)}")
    if before == "tool" and is_answered:  # Some frameworks return a tool's result as a user message.
        return program
    if work["depth"]:
        caller: Row | None = work
        while caller and caller["depth"] >= work["depth"]:
            caller = works.get(caller["parent"])
        return _message(caller["agent"], work) if caller else program
    if author and author.role == "agent" and author.agent and author.agent != work["agent"]:
        return _message(author.agent, work)
    is_later_agent = work["via"] != "message" and work["agent"] != works[min(works)]["agent"]
    if is_later_agent and before is None and not (author and author.role == "user"):
        return program
    return Speaker("user", "User")


def _message(sender: str, work: Row) -> Speaker:
    to = f" → {clip(work['agent'], 40)}" * (sender != work["agent"])
    return Speaker("agent", clip(sender, 40) + to, sender)
