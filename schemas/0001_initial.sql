-- docs/store.md describes these tables. There are no keys or indexes, which DuckDB would hold in
-- memory: writers keep rows unique, one at a time, under the file lock.

CREATE TABLE meta (key VARCHAR NOT NULL, value VARCHAR NOT NULL);

CREATE SEQUENCE batches;

-- The record.

CREATE TABLE spans (
    trace_id VARCHAR NOT NULL,
    span_id VARCHAR NOT NULL USING COMPRESSION zstd,
    parent_id VARCHAR,
    name VARCHAR NOT NULL,
    start_ns BIGINT,
    end_ns BIGINT,
    status TINYINT NOT NULL,
    status_message VARCHAR NOT NULL,
    attributes VARCHAR NOT NULL USING COMPRESSION zstd,
    events VARCHAR USING COMPRESSION zstd,
    resource VARCHAR NOT NULL,
    scope VARCHAR NOT NULL,
    kind TINYINT NOT NULL,
    links VARCHAR,
    trace_state VARCHAR NOT NULL,
    dropped_attributes INTEGER NOT NULL,
    dropped_events INTEGER NOT NULL,
    source VARCHAR NOT NULL,
    batch BIGINT NOT NULL
);

-- User data: never rebuilt.

CREATE TABLE labels (
    trace_id VARCHAR NOT NULL,
    span_id VARCHAR,
    kind VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    value VARCHAR NOT NULL,
    labelled_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE files (
    path VARCHAR NOT NULL,
    fingerprint VARCHAR,
    options VARCHAR NOT NULL,
    sha256 VARCHAR,
    variant VARCHAR NOT NULL,
    id_variant VARCHAR NOT NULL,
    format VARCHAR,
    read_bytes BIGINT,
    read_lines BIGINT,
    anchor VARCHAR,
    ingested_at TIMESTAMPTZ NOT NULL
);

-- Traces that were deleted ('run') or emptied ('content'), and must not come back.
CREATE TABLE pruned (trace_id VARCHAR NOT NULL, kind VARCHAR NOT NULL, pruned_at TIMESTAMPTZ NOT NULL);

-- Folders of Parquet that a cluster wrote. Without a batch: a folder that may hold files to delete.
CREATE TABLE shards (batch BIGINT, folder VARCHAR NOT NULL);

-- The traces whose spans are in a shard, and not in `spans`.
CREATE TABLE sharded (trace_id VARCHAR NOT NULL, batch BIGINT NOT NULL, spans BIGINT NOT NULL);

-- Derived from spans and labels.

CREATE TABLE stale_traces (trace_id VARCHAR NOT NULL);

CREATE TABLE runs (
    run_id VARCHAR NOT NULL,
    trace_id VARCHAR NOT NULL,
    trace_ids VARCHAR[] NOT NULL,
    source VARCHAR NOT NULL,
    source_id VARCHAR,
    agent VARCHAR NOT NULL,
    environment VARCHAR,
    version VARCHAR,
    model VARCHAR,
    conversation_id VARCHAR,
    started_at TIMESTAMPTZ,
    duration_ms DOUBLE,
    last_seen_at TIMESTAMPTZ,
    turns BIGINT,
    tool_calls BIGINT NOT NULL,
    tool_errors BIGINT NOT NULL,
    tool_sequence VARCHAR[] NOT NULL,
    agents BIGINT NOT NULL,
    depth BIGINT NOT NULL,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cache_read_tokens BIGINT,
    cache_write_tokens BIGINT,
    reasoning_tokens BIGINT,
    cost_usd DOUBLE,
    tokens_partial BOOLEAN NOT NULL,
    cost_partial BOOLEAN NOT NULL,
    exit_reason VARCHAR NOT NULL,
    exit_stated BOOLEAN NOT NULL,
    error VARCHAR,
    turn_cap BIGINT,
    cap_scope VARCHAR,
    task_id VARCHAR,
    variant VARCHAR,
    score DOUBLE,
    success BOOLEAN,
    tags JSON NOT NULL,
    finished BOOLEAN NOT NULL,
    spans_missing BOOLEAN NOT NULL,
    attributes_dropped BOOLEAN NOT NULL,
    has_agent_span BOOLEAN NOT NULL,
    has_content BOOLEAN NOT NULL,
    records_tools BOOLEAN NOT NULL,
    sampled BOOLEAN NOT NULL,
    batch BIGINT NOT NULL
);

CREATE TABLE invocations (
    run_id VARCHAR NOT NULL,
    invocation BIGINT NOT NULL,
    parent BIGINT,
    parent_step BIGINT,
    depth BIGINT NOT NULL,
    agent VARCHAR NOT NULL,
    via VARCHAR NOT NULL,
    span_id VARCHAR USING COMPRESSION zstd,
    started_at TIMESTAMPTZ,
    duration_ms DOUBLE,
    turns BIGINT,
    tool_calls BIGINT NOT NULL,
    tool_errors BIGINT NOT NULL,
    tool_path VARCHAR[] NOT NULL,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cost_usd DOUBLE,
    exit_reason VARCHAR NOT NULL,
    exit_stated BOOLEAN NOT NULL,
    error VARCHAR,
    turn_cap BIGINT,
    cap_scope VARCHAR,
    hides_cap BOOLEAN NOT NULL,
    last_tool VARCHAR,
    model_chose BOOLEAN,
    declared_rung BIGINT,
    budget VARCHAR,
    contract VARCHAR,
    progress VARCHAR,
    resumed_from VARCHAR,
    items BIGINT,
    items_escalated BIGINT,
    tools_offered VARCHAR[],
    tool_definitions VARCHAR USING COMPRESSION zstd,
    batch BIGINT NOT NULL
);

CREATE TABLE steps (
    run_id VARCHAR NOT NULL,
    step BIGINT NOT NULL,
    invocation BIGINT NOT NULL,
    agent VARCHAR NOT NULL,
    turn BIGINT,
    kind VARCHAR NOT NULL,
    name VARCHAR,
    status VARCHAR,
    span_id VARCHAR USING COMPRESSION zstd,
    started_at TIMESTAMPTZ,
    duration_ms DOUBLE,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cache_read_tokens BIGINT,
    cache_write_tokens BIGINT,
    reasoning_tokens BIGINT,
    cost_usd DOUBLE,
    finish_reason VARCHAR,
    call_id VARCHAR USING COMPRESSION zstd,
    text VARCHAR USING COMPRESSION zstd,
    arguments VARCHAR USING COMPRESSION zstd,
    result VARCHAR USING COMPRESSION zstd,
    error VARCHAR,
    batch BIGINT NOT NULL
);

-- What the checks made of each run.

CREATE TABLE findings (
    finding_id VARCHAR NOT NULL,
    run_id VARCHAR NOT NULL,
    "check" VARCHAR NOT NULL,
    check_key VARCHAR NOT NULL,
    severity VARCHAR NOT NULL,
    agent VARCHAR NOT NULL,
    turns BIGINT[] NOT NULL,
    steps BIGINT[] NOT NULL,
    mast VARCHAR,
    message VARCHAR NOT NULL,
    evidence JSON NOT NULL,
    advice VARCHAR NOT NULL,
    cause_id VARCHAR NOT NULL,
    wasted_turns BIGINT[] NOT NULL,
    wasted_tokens BIGINT,
    wasted_usd DOUBLE,
    wasted_ms DOUBLE
);

CREATE TABLE check_notes (
    run_id VARCHAR NOT NULL,
    "check" VARCHAR NOT NULL,
    agent VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    subject VARCHAR NOT NULL,
    detail VARCHAR NOT NULL
);

CREATE TABLE checked (run_id VARCHAR NOT NULL, check_keys VARCHAR NOT NULL);
