"""Span attribute names: the GenAI conventions that tracekit writes, and its own additions."""

OPERATION = "gen_ai.operation.name"
AGENT_NAME = "gen_ai.agent.name"
CONVERSATION_ID = "gen_ai.conversation.id"
PROVIDER = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
RESPONSE_ID = "gen_ai.response.id"
FINISH_REASONS = "gen_ai.response.finish_reasons"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"
TOOL_NAME = "gen_ai.tool.name"
TOOL_DESCRIPTION = "gen_ai.tool.description"
CALL_ID = "gen_ai.tool.call.id"
CALL_ARGUMENTS = "gen_ai.tool.call.arguments"
CALL_RESULT = "gen_ai.tool.call.result"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens"
ERROR_TYPE = "error.type"
MCP_METHOD = "mcp.method.name"

# What tools call a conversation's id, likeliest first.
USER_ID = "user.id"
USER_KEYS = (
    USER_ID,
    "enduser.id",
    "enduser.pseudo.id",
    "langfuse.user.id",
    "traceloop.association.properties.user_id",
    "ai.telemetry.metadata.userId",
    "user_id",
    "userId",
)
CONVERSATION_KEYS = (
    CONVERSATION_ID,
    "session.id",
    "langfuse.session.id",
    "traceloop.association.properties.session_id",
    "traceloop.association.properties.thread_id",
)

# On an agent span.
EXIT_REASON = "tracekit.exit_reason"
EXIT_INFERRED = "tracekit.exit_inferred"  # true: the exit reason was deduced, not stated by the source
MAX_TURNS = "tracekit.max_turns"
CAP_SCOPE = "tracekit.cap_scope"  # "invocation" (the default) or "run"
RUNG = "tracekit.rung"
BUDGET = "tracekit.budget"  # JSON: config.Budget
CONTRACT = "tracekit.contract"  # JSON: the scope, result, proof and approvals of a config.Contract
CONTRACT_TEXT = "tracekit.content.contract"  # JSON: its other terms, which are content
PROGRESS = "tracekit.content.progress"  # how far it had got when it stopped
RESUMED_FROM = "tracekit.resumed_from"  # the id of the run that it carries on
ITEMS = "tracekit.items"  # how many items came in, where code handles the plain ones
ITEMS_ESCALATED = "tracekit.items_escalated"  # how many of them the agent had to handle
TASK_ID = "tracekit.task_id"
VARIANT = "tracekit.variant"
SCORE = "tracekit.score"
SUCCESS = "tracekit.success"
EXPECTED = "tracekit.expected"  # JSON: the tool calls that the task expects; also the key of that label
VERDICT_PREFIX = "tracekit.verdict."  # true or false: an evaluation or the user's feedback, by its name
TAG_PREFIX = "tracekit.tag."
SOURCE_ID = "tracekit.source_id"
RECORDS_TOOLS = "tracekit.records_tools"  # true: a tool call would have left a trace
TRANSCRIPT = "tracekit.transcript"  # true: user messages and changes of speaker start invocations
CLOSING_MESSAGES = "tracekit.closing_messages"  # messages after a transcript's last turn

# On an agent span whose turns have no spans of their own, as in a table with a row per run.
SUMMARY = "tracekit.summary"  # true: the totals below replace those counted from spans
TURNS = "tracekit.turns"
TOOL_CALLS = "tracekit.tool_calls"
TOOL_ERRORS = "tracekit.tool_errors"
DURATION_MS = "tracekit.duration_ms"  # where there is no start time
TOKENS_PARTIAL = "tracekit.tokens_partial"
COST_PARTIAL = "tracekit.cost_partial"
SUMMARY_SCOPE = "tracekit.read.summary"  # the scope of spans that give way to the trace's real steps

# On a model or tool span. The first three keep facts that otherwise live only in content.
TOOL_REQUESTS = "tracekit.tool_requests"  # JSON: [{"id": ..., "name": ...}]
TOOL_FAILED = "tracekit.tool_failed"
TOOL_EMPTY = "tracekit.tool_empty"
COST = "tracekit.cost_usd"

# On any span.
INDEX = "tracekit.index"  # order among siblings, for sources without reliable times
REVISION = "tracekit.revision"  # a higher revision of a span replaces a lower one
TRUNCATED = "tracekit.truncated"  # names of the attributes that were cut short
LABEL_PREFIX = "tracekit.label."  # a label of the run, as an export carries it

RECORDER_SCOPE = "tracekit"  # the scope of the spans of `tracekit.run`, its turns and its tools

# On a span whose content was redacted or dropped: whether results that no longer show it failed or were empty.
RESULT_STATE = "tracekit.kept.result_state"  # of a tool span
RESULT_STATES = "tracekit.kept.result_states"  # of the results in its messages, as JSON

# On a span whose content was dropped: the outline of what other conventions had recorded.
CONTENT_DROPPED = "tracekit.content_dropped"
KEPT_INPUT = "tracekit.kept.input_messages"
KEPT_OUTPUT = "tracekit.kept.output_message"
KEPT_TOOLS = "tracekit.kept.tools"
KEPT_AGENT = "tracekit.kept.agent"
KEPT_WAIT = "tracekit.kept.waits"  # true: its result said that a call waits for a person
