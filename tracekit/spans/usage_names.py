"""What the name of a usage field means, in a provider's response or among a span's attributes."""

from __future__ import annotations

import functools
import re

(
    INPUT,
    OUTPUT,
    TOTAL,
    CACHE_READ,
    CACHE_WRITE,
    HOUR_WRITE,  # the part of the cache writes that is kept for an hour
    SHORT_WRITE,  # and the part that is kept for five minutes
    UNCACHED,
    REASONING,
    TOOL_INPUT,  # the results of tools that the provider ran, which Gemini counts by themselves
    CITATIONS,
    SEARCHES,
    TIER,  # From here on, the fields are not counts.
    REPLAYED,
    ADVISOR,
) = range(15)

_WHOLE_NAMES = {
    INPUT: "input_tokens prompt_tokens prompt input prompt_eval_count prompt_token_count total_input_tokens"
    " input_token_count input_text_token_count input_tokens.total tokens.input_tokens",
    OUTPUT: "output_tokens completion_tokens completion output eval_count candidates_token_count"
    " total_output_tokens output_token_count response_token_count generation_token_count"
    " output_tokens.total tokens.output_tokens",
    TOTAL: "total_tokens total total_token_count",
    SEARCHES: "web_searches web_search_requests server_tool_use.web_search_requests num_search_queries"
    " details.web_search_requests prompt_tokens_details.web_search_requests"
    " tool_calls_details.search_web.invocation",
    TIER: "service_tier service_tier.type speed traffic_type",
}
# The parts of the input and output have too many spellings to list. These are what is left of their
# names without the words that say nothing: `prompt_tokens_details.cached_tokens` is "cached".
_FILLER = re.compile(r"tokens?|count|details?|input|prompt|output|completion|content|total|ephemeral|^num")
_PARTS = {
    CACHE_READ: "cached cacheread cachereads cachedread cachehit cachedtext",
    CACHE_WRITE: "cachewrite cachewrites cachedwrite cachecreation",
    HOUR_WRITE: "1h cache1h cachewrite1h cachecreation1h cachecreationcachecreation1h",
    SHORT_WRITE: "5m cache5m cachewrite5m cachecreation5m cachecreationcachecreation5m",
    UNCACHED: "nocache uncached noncached cachemiss",
    REASONING: "reasoning thinking thought thoughts",
    TOOL_INPUT: "tool tooluse",
    CITATIONS: "citation",
}
_TIER_IN_NAME = re.compile(r"^(?:flex|priority)")  # LangChain's `input_token_details.flex_cache_read`


@functools.lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """The name without case, dots or underscores."""
    return name.lower().replace("_", "").replace(".", "")


_BY_NAME = {fold(name): field for field, names in _WHOLE_NAMES.items() for name in names.split()}
_BY_PART = {name: field for field, names in _PARTS.items() for name in names.split()}


@functools.lru_cache(maxsize=4096)
def field_of(folded: str) -> int | None:
    if folded in _BY_NAME:
        return _BY_NAME[folded]
    return _BY_PART.get(_TIER_IN_NAME.sub("", _FILLER.sub("", folded)))
