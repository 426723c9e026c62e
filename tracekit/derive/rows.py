"""The derived tables' rows. docs/store.md describes each column."""

from __future__ import annotations

import msgspec


class Step(msgspec.Struct, eq=False, gc=False):
    kind: str  # user, model, tool, or history: a tool call from before the run
    name: str | None = None
    run_id: str = ""
    step: int = 0
    invocation: int = 0
    agent: str = ""
    turn: int | None = None
    span_id: str | None = None
    status: str | None = None  # requested, succeeded, failed
    started_at: int | None = None
    duration_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    finish_reason: str | None = None
    call_id: str | None = None
    text: str | None = None
    arguments: str | None = None
    result: str | None = None
    error: str | None = None
    empty: bool | None = None  # whether the call found nothing; None without a result
    system_bytes: int | None = None
    system_hash: str | None = None
    history_bytes: int | None = None


class Invocation(msgspec.Struct, eq=False, gc=False):
    agent: str
    via: str  # start, message, delegation, handoff, or tool: a model call inside a tool
    run_id: str = ""
    invocation: int = 0
    parent: int | None = None
    parent_step: int | None = None
    depth: int = 0
    span_id: str | None = None
    started_at: int | None = None
    duration_ms: float | None = None
    turns: int | None = None
    tool_calls: int = 0
    tool_errors: int = 0
    tool_path: list[str] = []
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    exit_reason: str = "completed"
    exit_stated: bool = False
    error: str | None = None
    turn_cap: int | None = None
    cap_scope: str | None = None
    hides_cap: bool = False
    last_tool: str | None = None
    model_chose: bool | None = None
    declared_rung: int | None = None
    budget: str | None = None
    contract: str | None = None
    progress: str | None = None
    resumed_from: str | None = None
    items: int | None = None
    items_escalated: int | None = None
    tools_offered: list[str] | None = None
    tool_definitions: str | None = None


class Run(msgspec.Struct, kw_only=True, gc=False):
    run_id: str
    trace_id: str
    trace_ids: list[str]
    source: str
    source_id: str | None = None
    agent: str
    environment: str | None = None
    version: str | None = None
    model: str | None = None
    conversation_id: str | None = None
    started_at: int | None
    duration_ms: float | None
    last_seen_at: int | None
    turns: int | None
    tool_calls: int = 0
    tool_errors: int = 0
    tool_sequence: list[str] = []
    agents: int = 0
    depth: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    tokens_partial: bool = False
    cost_partial: bool = False
    exit_reason: str
    exit_stated: bool
    error: str | None
    turn_cap: int | None
    cap_scope: str | None
    task_id: str | None = None
    variant: str | None = None
    score: float | None = None
    success: bool | None = None
    tags: str = "{}"
    finished: bool
    spans_missing: bool
    attributes_dropped: bool
    has_agent_span: bool
    has_content: bool = False
    records_tools: bool
    sampled: bool = False
    expected: str | None = None
    outcome_source: str | None = None  # log, label, feedback or evaluation
    user_id: str | None = None
    attributes: str = "{}"


class Derived(msgspec.Struct):
    runs: list[Run] = []
    invocations: list[Invocation] = []
    steps: list[Step] = []
