"""Estimate the tokens, speed and reliability of a team of agents from a few parameters."""

from __future__ import annotations

import math
from typing import Annotated, Any

import msgspec
import polars as pl
from msgspec import Meta

from tracekit.checks import topology
from tracekit.checks.agents import AgentData
from tracekit.core.errors import TracekitError

_LARGEST = 100_000
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1, le=_LARGEST)]
ASSUMES = (
    "The work has a fixed size, so that more agents divide it.",
    "Steps and retries succeed or fail independently.",
    "A step that the verifier catches is redone correctly.",
)


class Parameters(msgspec.Struct, forbid_unknown_fields=True):
    agents: Count = 4
    rounds: Count = 8
    context: Amount = 2000  # c0, the tokens that a turn starts with
    message: Amount = 500  # m, the tokens that a turn adds
    serial: Share = 0.3
    coordination: Share = 0.02  # k, the share of the work that each further agent adds
    step_success: Share = 0.95
    steps: Count = 20
    recall: Share = 0.8
    false_alarms: Share = 0.05
    target: Share = 0.9


class Size(msgspec.Struct):
    agents: int
    shared_transcript: float
    broadcast: float
    separate_contexts: float
    final_window: float
    speed_up: float


class Chain(msgspec.Struct):
    success: float
    step_success_needed: float
    with_gate: float
    steps_redone: float
    steps_redone_needlessly: float


class Team(msgspec.Struct):
    parameters: Parameters
    origins: dict[str, str]  # for each parameter: given, fitted or default
    sizes: list[Size]
    ceiling: float | None
    best_size: float | None
    chain: Chain
    assumes: tuple[str, ...] = ASSUMES


def price(given: dict[str, Any], fitted: dict[str, Any]) -> Team:
    try:
        p = msgspec.convert(fitted | given, Parameters)
    except msgspec.ValidationError as error:
        raise TracekitError(f"{error}.", "see `tracekit whatif team --help`.") from None
    best = max(math.sqrt((1 - p.serial) / p.coordination), 1.0) if p.coordination else None
    needless = p.steps * p.step_success * p.false_alarms
    return Team(
        p,
        {
            name: "given" if name in given else "fitted" if name in fitted else "default"
            for name in p.__struct_fields__
        },
        [_size(p, n) for n in sorted({1, 2, 4, 8, 16, p.agents, round(min(best or 1, _LARGEST))})],
        1 / p.serial if p.serial else None,
        best,
        Chain(
            success=p.step_success**p.steps,
            step_success_needed=p.target ** (1 / p.steps),
            with_gate=(1 - (1 - p.step_success) * (1 - p.recall)) ** p.steps,
            steps_redone=p.steps * (1 - p.step_success) * p.recall + needless,
            steps_redone_needlessly=needless,
        ),
    )


def _size(p: Parameters, n: int) -> Size:
    def read(turns: int) -> float:
        return turns * p.context + p.message * turns * (turns + 1) / 2

    turns = n * p.rounds
    return Size(
        agents=n,
        shared_transcript=read(turns),
        broadcast=turns * (p.context + p.message) + n**2 * p.message * p.rounds * (p.rounds - 1) / 2,
        separate_contexts=n * read(p.rounds),
        final_window=p.context + turns * p.message,
        speed_up=1 / (p.serial + (1 - p.serial) / n + p.coordination * (n - 1)),
    )


def fit(agent: AgentData) -> dict[str, Any]:
    """Estimate parameters from a top-level agent's runs. `coordination` would need several team sizes."""
    size, turns, calls = agent.led.select(pl.col("agents", "turns", "tool_calls").median()).row(0)
    size = max(round(size or 1), 1)
    found: dict[str, Any] = {"agents": size}
    if turns:
        found["rounds"] = max(round(turns / size), 1)
    if growth := topology.growth(agent):
        found |= {"context": max(round(growth.c0), 0), "message": max(round(growth.m), 0)}
    if size > 1 and (alone := topology.alone(agent)):
        found["serial"] = round(alone[0], 3)
    if calls:
        failed = int(agent.led["tool_errors"].sum()) / int(agent.led["tool_calls"].sum())
        found |= {"steps": max(round(calls), 1), "step_success": round(1 - failed, 4)}
    return found
