"""The fields that a table can give, and the column names that usually hold them."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass


@functools.lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name without its case and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold().replace("#", "num"))


@dataclass(frozen=True)
class Field:
    """`names` are best first. A name marked ? has other meanings, so its values must fit the kind."""

    kind: str
    names: str
    rows: str = "runs steps"


def _counted(*nouns: str) -> str:
    forms = (
        "{}s",
        "num_{}s",
        "n_{}s",
        "{}_count",
        "{}s_count",
        "total_{}s",
        "number_of_{}s",
        "{}s_used",
        "{}s_taken",
    )
    return " ".join(form.format(noun) for noun in nouns for form in forms)


def _maybe(names: str) -> str:
    return " ".join(f"{name}?" for name in names.split())


def _tokens(*sides: str) -> str:
    forms = (
        "{}_tokens",
        "tokens_{}",
        "total_{}_tokens",
        "{}_token_count",
        "{}_tok",
        "tok_{}",
        "n_{}_tokens",
        "num_{}_tokens",
    )
    return " ".join(form.format(side) for side in sides for form in forms)


def _durations(*units: str) -> str:
    nouns = "duration latency elapsed elapsed_time wall_time runtime total_time time_taken execution_time response_time took"
    return " ".join(f"{noun}{unit}" for noun in nouns.split() for unit in units) + "".join(
        f" time{u}?" for u in units
    )


_TURNS = _counted("turn", "llm_call", "model_call")
_STEPS = _counted("step", "iteration", "round", "api_call")
_SEQUENCE = (
    "tool_sequence tool_seq tools_used tools_called tool_names tool_path tool_chain tool_list tool_trace"
)
_EXIT = "exit_reason termination_reason exit_status end_reason terminated_by"
_RUN_ID = "run_id run trace_id episode_id episode trajectory_id execution_id invocation_id"
_CONVERSATION = "conversation_id session_id thread_id chat_id conv_id conversation? session? thread?"
_TOOL = "tool_name tool tool_called tool_used"
_STEP = "step step_number step_num step_no step_index step_idx"
_TURN = "turn turn_number turn_num turn_no turn_index turn_idx"
_CAP = "max_turns turn_cap turn_limit max_steps step_limit max_iterations"

# Where two fields claim a column, the one listed first has it.
FIELDS = {
    "id": Field("id", f"{_RUN_ID} run_number id uuid job_id request_id"),
    "source_id": Field("id", "source_id"),
    "conversation_id": Field("id", _CONVERSATION),
    "task_id": Field(
        "id", "task_id instance_id case_id problem_id question_id sample_id example_id task? case?"
    ),
    "agent": Field("label", "agent agent_name agent_id bot bot_name workflow"),
    "model": Field("label", "model model_name model_id llm llm_model"),
    "variant": Field("label", "variant variant_name arm condition? treatment?"),
    "environment": Field("label", "environment env"),
    "version": Field("label", "version agent_version"),
    "time": Field(
        "time",
        "started_at start_time start_ts start_timestamp timestamp created_at datetime start_date started? start?"
        " ts? created? time? date? when? logged_at event_time run_date day?",
    ),
    "time_of_day": Field("clock", "time_of_day start_time? time?"),
    "end_time": Field(
        "time", "ended_at end_time? finished_at completed_at end_ts end_timestamp ended? finished? end?"
    ),
    "duration_ms": Field("duration", _durations("ms", "millis", "milliseconds", "msec")),
    "duration_s": Field("duration", _durations("s", "sec", "secs", "seconds") + " seconds? secs?"),
    "duration_min": Field("duration", _durations("min", "mins", "minutes") + " minutes?"),
    "duration": Field("duration", _durations("")),
    "turns": Field("count", f"turns? {_TURNS.partition(' ')[2]} {_maybe(_STEPS)}"),
    "max_turns": Field("count", f"{_CAP} max_iter cap?"),
    "cap_scope": Field("label", "cap_scope"),
    "tool_calls": Field("count", _maybe(_counted("tool_call", "tool") + " tools_called"), "runs"),
    "tool_sequence": Field(
        "sequence",
        _maybe(f"{_SEQUENCE} tools tool_calls action_sequence actions trajectory steps sequence"),
        "runs",
    ),
    "tool_errors": Field("count", _maybe(_counted("tool_error", "tool_failure")), "runs"),
    "step": Field("count", f"{_STEP} step_id? seq? sequence? sequence_number? index? idx?", "steps"),
    "turn": Field("count", f"{_TURN} turn_id? iteration? iter? round?", "steps"),
    "kind": Field(
        "kind",
        "kind? step_type? event_type? role? type? event? speaker? actor? sender? action_type?",
        "steps",
    ),
    "tool": Field("tool", f"{_TOOL} function_name function? action_name action?", "steps"),
    "requests": Field("requests", "tool_calls?", "steps"),
    "name": Field("tool", "name? step_name?", "steps"),
    "call_id": Field("id", "tool_call_id call_id tool_use_id", "steps"),
    "arguments": Field(
        "content",
        "arguments args tool_arguments tool_args tool_input action_input function_arguments parameters params input",
        "steps",
    ),
    "result": Field("content", "tool_result tool_output tool_response result observation output", "steps"),
    "text": Field("content", "text content message assistant_message response reply thought", "steps"),
    "status": Field("label", "tool_status step_status status ok tool_success tool_ok", "steps"),
    "input_tokens": Field("count", _tokens("input", "prompt", "in")),
    "output_tokens": Field("count", _tokens("output", "completion", "out")),
    "cache_read_tokens": Field(
        "count", "cache_read_tokens cached_tokens cached_input_tokens cache_read_input_tokens"
    ),
    "cache_write_tokens": Field(
        "count", "cache_write_tokens cache_creation_tokens cache_creation_input_tokens"
    ),
    "reasoning_tokens": Field("count", "reasoning_tokens thinking_tokens"),
    "total_tokens": Field("count", _maybe(_counted("token") + " tokens_total")),
    "cost": Field(
        "money", "cost_usd total_cost_usd usd_cost cost total_cost cost_dollars usd? spend? price?"
    ),
    "success": Field(
        "flag",
        "success is_success succeeded successful passed pass? correct is_correct resolved solved outcome? result? verdict?",
    ),
    "score": Field("score", "score reward eval_score grade? accuracy? outcome?"),
    "exit_reason": Field(
        "exit",
        f"{_EXIT} stop_reason finish_reason termination exit? run_status final_status status? outcome? state? result?",
    ),
    "error": Field("error", "error error_message error_msg exception err tool_error is_error failed"),
    "prompt": Field("content", "prompt user_message user_input question query request input task"),
    "answer": Field(
        "content",
        "final_answer final_response final_output final_message answer response reply output result",
    ),
    "expected": Field("content", ""),  # Only by --map; tables/evaluation.py finds the usual columns.
    "tags": Field("tags", "tags?"),
    "exit_stated": Field("flag", "exit_stated", "runs"),
    "records_tools": Field("flag", "records_tools", "runs"),
    "tokens_partial": Field("flag", "tokens_partial", "runs"),
    "cost_partial": Field("flag", "cost_partial", "runs"),
}


def _index() -> dict[str, list[tuple[str, int, bool]]]:
    index: dict[str, list[tuple[str, int, bool]]] = {}
    for field, about in FIELDS.items():
        for rank, name in enumerate(about.names.split()):
            index.setdefault(fold(name), []).append((field, rank, name.endswith("?")))
    return index


def _folded(names: str) -> frozenset[str]:
    return frozenset(map(fold, names.split()))


_INDEX = _index()
_TOO_PLAIN_TO_NEST = _folded(
    "id uuid name type kind index version text content message input output start end run"
)
_NOTE = re.compile(r"\s*[(\[](?:utc|gmt|\$|usd|count|n|#|tokens?|0-1)[)\]]\s*$|_utc$", re.IGNORECASE)
_NESTED = 1000
RUN_IDS = _folded(f"{_RUN_ID} {_CONVERSATION}")
# Each group that a header has a name from counts once towards its being an agent log.
_SIGNS = [
    *((2, _folded(names)) for names in (_TURNS, _SEQUENCE, _EXIT, _TOOL, "max_turns turn_cap turn_limit")),
    (2, _folded(_tokens("input", "prompt", "in", "output", "completion", "out"))),
    (1, RUN_IDS),
    *((1, _folded(names)) for names in ("agent agent_name", _STEPS, f"{_STEP} {_TURN}", _counted("token"))),
    (1, _folded(_counted("tool_call", "tool"))),
    (1, _folded("stop_reason finish_reason final_answer")),
    (1, _folded("arguments args tool_args tool_input action_input observation")),
]
_ROLES = _folded("role speaker kind step_type")
_TEXTS = _folded("text content message")
_OTHER_TABLES = _folded("span_id finding_id")  # a row of these is neither a run nor a step
_ENOUGH = 3


@functools.lru_cache(maxsize=4096)
def _spellings(column: str) -> tuple[str, ...]:
    """The whole name, then the ends of a dotted one: metrics.tokens.input is tokens_input."""
    parts = _NOTE.sub("", column).split(".")
    ends = (fold("".join(parts[start:])) for start in range(1, len(parts)))
    return fold("".join(parts)), *(end for end in ends if end not in _TOO_PLAIN_TO_NEST)


def claims(column: str) -> list[tuple[str, int, bool]]:
    """The fields that a column may hold, each with its rank there and whether its values must fit."""
    for depth, name in enumerate(_spellings(column)):
        if name in _INDEX:
            return [(field, rank + depth * _NESTED, weak or depth > 0) for field, rank, weak in _INDEX[name]]
    return []


def is_agent_log(columns: Iterable[str]) -> bool:
    names = {name for column in columns if column.count(".") < 3 for name in _spellings(column)}
    if names & _OTHER_TABLES:
        return False
    points = sum(weight for weight, group in _SIGNS if names & group)
    points += bool(names & _ROLES) + bool(names & _TEXTS and "role" in names)
    # The run's turns beside any id are enough; tokens or a tool beside one are an invoice or an inventory.
    points += bool(names & _SIGNS[0][1] and names & {"taskid", "model", "success", "maxturns"})
    return points >= _ENOUGH
