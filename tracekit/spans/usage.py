"""Read token usage under any provider's names. Input always includes cache reads and writes."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import msgspec

from tracekit.core.jsontext import as_count
from tracekit.spans import attrs


class Usage(msgspec.Struct, gc=False):
    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None
    tier: str | None = None  # the service tier, such as flex, priority or batch

    def attributes(self) -> dict[str, int]:
        values = {
            attrs.INPUT_TOKENS: self.input,
            attrs.OUTPUT_TOKENS: self.output,
            attrs.CACHE_READ_TOKENS: self.cache_read,
            attrs.CACHE_WRITE_TOKENS: self.cache_write,
            attrs.REASONING_TOKENS: self.reasoning,
        }
        return {key: value for key, value in values.items() if value is not None}


# In the order of Usage's fields, then the total. Compared without case, dots or underscores.
_SPELLINGS = (
    "input_tokens prompt_tokens prompt input prompt_eval_count prompt_token_count",
    "output_tokens completion_tokens completion output eval_count candidates_token_count",
    "cache_read.input_tokens cache_read_tokens cached_tokens cached_input_tokens input_tokens.cached"
    " prompt_details.cache_read prompt_tokens_details.cached_tokens input_tokens_details.cached_tokens"
    " input_token_details.cache_read details.cache_read_tokens details.cache_read_input_tokens"
    " cached_content_token_count prompt_cache_hit_tokens input_tokens_cache_read input_cached_tokens"
    " input_cache_read",
    "cache_write.input_tokens cache_creation.input_tokens cache_write_tokens cache_creation_tokens"
    " prompt_details.cache_write input_token_details.cache_creation details.cache_write_tokens"
    " details.cache_creation_input_tokens prompt_tokens_details.cache_write_tokens"
    " input_tokens_details.cache_write_tokens input_tokens_cache_write input_cache_creation",
    "reasoning.output_tokens reasoning_tokens completion_details.reasoning output_token_details.reasoning"
    " completion_tokens_details.reasoning_tokens output_tokens_details.reasoning_tokens"
    " details.reasoning_tokens thoughts_token_count",
    "total_tokens total total_token_count",
)
_PLAIN_KEYS = ((attrs.INPUT_TOKENS, 0), (attrs.OUTPUT_TOKENS, 1))
_PREFIXES = ("gen_ai.usage.", "llm.token_count.", "llm.usage.", "gen_ai.aggregated_usage.", "ai.usage.")


def _fold(key: str) -> str:
    return key.lower().replace("_", "").replace(".", "")


_FIELDS = {_fold(name): field for field, names in enumerate(_SPELLINGS) for name in names.split()}


@functools.lru_cache(maxsize=4096)
def keys_among(keys: tuple[str, ...]) -> tuple[tuple[str, int], ...]:
    """The attributes that hold usage, each with the number of its field."""
    names = (
        (key, _fold(key[len(prefix) :])) for key in keys for prefix in _PREFIXES if key.startswith(prefix)
    )
    return tuple((key, _FIELDS[name]) for key, name in names if name in _FIELDS)


def from_attributes(attributes: Mapping[str, Any]) -> Usage | None:
    return from_keys(attributes, keys_among(tuple(attributes)))


def from_keys(attributes: Mapping[str, Any], keys: tuple[tuple[str, int], ...]) -> Usage | None:
    if keys == _PLAIN_KEYS:
        given, written = attributes[attrs.INPUT_TOKENS], attributes[attrs.OUTPUT_TOKENS]
        if type(given) is type(written) is int and 0 <= given | written < 2**30:
            return Usage(given, written)
    counts: list[int | None] = [None] * 6
    for key, field in keys:
        if counts[field] is None:
            counts[field] = as_count(attributes[key])
        else:
            _keep_largest(counts, field, attributes[key])
    return _settle(counts, False)


def from_body(body: Mapping[str, Any]) -> Usage | None:
    """Read the usage of a whole response or message, wherever its provider puts it."""
    return from_response(body.get("usage") or body.get("usageMetadata") or body.get("usage_metadata") or body)


def from_response(usage: Any) -> Usage | None:
    """Read a provider's own usage object. For Ollama, pass the response itself."""
    if not isinstance(usage, Mapping):
        return None
    flat: dict[str, Any] = {}
    for key, value in usage.items():
        if isinstance(value, Mapping):
            flat |= {_fold(f"{key}{inner}"): item for inner, item in value.items()}
        else:
            flat[_fold(str(key))] = value
    counts: list[int | None] = [None] * 6
    for key, value in flat.items():
        if key in _FIELDS:
            _keep_largest(counts, _FIELDS[key], value)
    if "candidatestokencount" in flat and counts[4]:  # Gemini counts thoughts beside the output.
        counts[1] = (counts[1] or 0) + counts[4]
    # Anthropic and Bedrock count cached tokens beside the input. Everyone else counts them inside it.
    beside = ("cachereadinputtokens", "cachecreationinputtokens", "cachewriteinputtokens")
    return _settle(counts, cache_is_extra="prompttokens" not in flat and any(k in flat for k in beside))


def _keep_largest(counts: list[int | None], field: int, value: Any) -> None:
    count, known = as_count(value), counts[field]
    if count is not None and (known is None or count > known):
        counts[field] = count


def _settle(counts: list[int | None], cache_is_extra: bool) -> Usage | None:
    given, written, read, stored, reasoning, total = counts
    if given is None and written is None:
        return None
    cached = (read or 0) + (stored or 0)
    if cached and given is not None:
        if total == given + (written or 0) + cached or cached > given:
            cache_is_extra = True
        elif total == given + (written or 0):
            cache_is_extra = False
        if cache_is_extra:
            given += cached
    return Usage(given, written, read, stored, reasoning)
