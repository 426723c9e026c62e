"""Complete a model call's usage with what its span says outside the usage attributes."""

from __future__ import annotations

import re
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, dumps, first
from tracekit.spans import attrs, usage
from tracekit.spans.span import Span
from tracekit.spans.usage import Usage

KEPT_BODY = "tracekit.usage.of_response"  # the usage in a response that was dropped

# These copy Anthropic's or Bedrock's input, which leaves out the cache, and give no total that shows it.
_CACHE_BESIDE = frozenset(
    (
        "openlit.instrumentation.anthropic",
        "openlit.instrumentation.bedrock",
        "opentelemetry.instrumentation.bedrock",
    )
)
_INPUT_KEYS = (attrs.INPUT_TOKENS, "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
# Few responses change the price, and a search for the signs is far quicker than parsing them all.
_SIGNS = re.compile(
    r'_(?:tier": ?"(?:flex|priority|batch|fast|ultra)|DEMAND_|cost": ?0[,}]'
    r'|1h_input_tokens": ?[1-9]|search_requests": ?[1-9])'
)
_VERCEL_SIGNS = re.compile(r'"(?:cache\w+": ?[1-9]|flex"|priority"|fast")')


def complete(counts: Usage, span: Span) -> None:
    values = span.attributes
    if span.scope in _CACHE_BESIDE and counts.input is not None and counts.input == _stated_input(values):
        counts.input += (counts.cache_read or 0) + (counts.cache_write or 0)
    if body := _of_response(values):
        fresh = (body.input or 0) - (body.cache_read or 0) - (body.cache_write or 0)
        if fresh != body.input and fresh == _stated_input(values):
            counts.input = body.input
        counts.fill_from(body)


def kept_attributes(span: Span) -> dict[str, Any]:
    """What must be saved on a span before its content is dropped, for its usage to stay the same."""
    counts = usage.from_attributes(span.attributes)
    if counts is None:
        return {}
    body = _of_response(span.attributes)
    kept = {usage.SERVICE_TIER: counts.tier, KEPT_BODY: dumps(body.attributes()) if body else None}
    return {key: value for key, value in kept.items() if value}


def _stated_input(values: dict[str, Any]) -> int | None:
    return as_count(first(values, *_INPUT_KEYS))


def _of_response(values: dict[str, Any]) -> Usage | None:
    if KEPT_BODY in values:
        return usage.from_attributes(as_dict(values[KEPT_BODY]))
    if isinstance(text := values.get("ai.response.providerMetadata"), str):
        return _of_vercel_metadata(as_dict(text), values) if _VERCEL_SIGNS.search(text) else None
    if isinstance(text := values.get("output.value"), str) and (_SIGNS.search(text) or '"fast"' in text):
        return usage.from_body(as_dict(text))
    return None


def _of_vercel_metadata(metadata: dict[str, Any], values: dict[str, Any]) -> Usage | None:
    """Before version 6, the AI SDK's input leaves out Anthropic's and Bedrock's cache, which is only here."""
    given = {"inputTokens": _stated_input(values)}
    anthropic, bedrock = as_dict(metadata.get("anthropic")), as_dict(metadata.get("bedrock"))
    if anthropic:
        return usage.from_response(anthropic.get("usage") or anthropic | given)
    if written := as_dict(bedrock.get("usage")).get("cacheWriteInputTokens"):
        cache = {"cacheWrites": written, "cacheReads": values.get("ai.usage.cachedInputTokens")}
        return usage.from_response(given | cache)
    return usage.from_body(as_dict(next(iter(metadata.values()), None)) | {"usage": given})
