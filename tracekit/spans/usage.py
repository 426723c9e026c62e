"""Read token usage under any provider's names. Input includes the cache, and output includes reasoning.

genai-prices has extractors for the providers' own responses, but they need to be told the provider and
its API, and loading them would cost the agent's process 0.3 s and 23 MB. A test holds this module to
every one of them instead.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import msgspec

from tracekit.core.jsontext import as_count, as_dict, dumps, first
from tracekit.spans import attrs
from tracekit.spans import usage_names as names

HOUR_WRITE_TOKENS = "tracekit.usage.cache_write_1h_tokens"
WEB_SEARCHES = "tracekit.usage.web_searches"
SERVICE_TIER = "tracekit.usage.service_tier"
REPLAYED = "tracekit.usage.replayed"
ADVISOR = "tracekit.usage.advisor"
_TOKEN_FIELDS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "reasoning")


class Usage(msgspec.Struct, gc=False):
    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None
    tier: str | None = None  # the service tier, such as flex, priority or batch; None is the standard one
    cache_write_1h: int | None = None  # the part of `cache_write` that is kept for an hour
    web_searches: int | None = None  # made by the provider, which charges for each
    is_replayed: bool = False  # the reply came from a framework's own cache, so nobody was paid
    advisor: tuple[str, Usage] | None = (
        None  # a model that the provider consulted, and its part of the counts
    )

    def attributes(self) -> dict[str, int | str]:
        values = {
            attrs.INPUT_TOKENS: self.input,
            attrs.OUTPUT_TOKENS: self.output,
            attrs.CACHE_READ_TOKENS: self.cache_read,
            attrs.CACHE_WRITE_TOKENS: self.cache_write,
            attrs.REASONING_TOKENS: self.reasoning,
            SERVICE_TIER: self.tier,
            HOUR_WRITE_TOKENS: self.cache_write_1h,
            WEB_SEARCHES: self.web_searches,
            REPLAYED: self.is_replayed or None,
            ADVISOR: dumps({self.advisor[0]: self.advisor[1].attributes()}) if self.advisor else None,
        }
        return {key: value for key, value in values.items() if value is not None}

    def fill_from(self, other: Usage) -> None:
        """Take the details that this lacks from another record of the same call."""
        if other.input == self.input:
            for name in ("cache_read", "cache_write", "cache_write_1h"):
                if not getattr(self, name) and getattr(other, name) is not None:
                    setattr(self, name, getattr(other, name))
        self.tier, self.web_searches = self.tier or other.tier, self.web_searches or other.web_searches
        self.is_replayed |= other.is_replayed

    def add(self, other: Usage, times: int = 1) -> None:
        for name in _TOKEN_FIELDS:
            if count := getattr(other, name):
                setattr(self, name, max((getattr(self, name) or 0) + times * count, 0))


_PLAIN_KEYS = ((attrs.INPUT_TOKENS, names.INPUT), (attrs.OUTPUT_TOKENS, names.OUTPUT))
_PREFIXES = (
    "gen_ai.usage.",
    "llm.token_count.",
    "llm.usage.",
    "gen_ai.aggregated_usage.",
    "ai.usage.",
    "tracekit.usage.",
)
_OTHER_KEYS = {
    REPLAYED: names.REPLAYED,
    "litellm.cache_hit": names.REPLAYED,
    ADVISOR: names.ADVISOR,
}
_MODEL_KEYS = (attrs.RESPONSE_MODEL, attrs.REQUEST_MODEL, "llm.model_name", "ai.model.id")
# With these, tokens that are only in the total are cached input.
_CACHE_IN_TOTAL = re.compile(r"claude|anthropic|nova|bedrock", re.IGNORECASE)
_TIER = re.compile(r"(?:on_demand_|service_tier_)?(flex|priority|batch|fast|ultrafast)", re.IGNORECASE)


@functools.lru_cache(maxsize=4096)
def keys_among(keys: tuple[str, ...]) -> tuple[tuple[str, int], ...]:
    """The attributes that hold usage, each with the number of its field."""
    fields = ((key, _field_of_attribute(key)) for key in keys)
    return tuple((key, field) for key, field in fields if field is not None)


def _field_of_attribute(key: str) -> int | None:
    if key.endswith(".response.service_tier"):
        return names.TIER
    prefix = next((prefix for prefix in _PREFIXES if key.startswith(prefix)), None)
    return _OTHER_KEYS.get(key, names.field_of(names.fold(key[len(prefix) :])) if prefix else None)


def from_attributes(attributes: Mapping[str, Any]) -> Usage | None:
    return from_keys(attributes, keys_among(tuple(attributes)))


def from_keys(attributes: Mapping[str, Any], keys: tuple[tuple[str, int], ...]) -> Usage | None:
    if keys == _PLAIN_KEYS:
        given, written = attributes[attrs.INPUT_TOKENS], attributes[attrs.OUTPUT_TOKENS]
        if type(given) is type(written) is int and 0 <= given | written < 2**30:
            return Usage(given, written)
    fields = _collect(attributes, keys)
    return _settle(
        fields, (), bool(fields[names.TOTAL]) and _may_hide_reasoning(first(attributes, *_MODEL_KEYS))
    )


_PLACES = ("usage", "usage_metadata", "usageMetadata", "token_usage", "tokenUsage")
_HOLDERS = ("response_metadata", "llm_output", "llmOutput", "_hidden_params", "x_groq", "meta")
_BARE_NAMES = frozenset(("input", "output", "prompt", "completion", "total"))


def from_body(body: Mapping[str, Any]) -> Usage | None:
    """Read the usage of a whole response or message, wherever its provider puts it."""
    holders = [body, *(held for key in _HOLDERS if isinstance(held := body.get(key), Mapping))]
    if message := _generated_message(body):
        holders[1:1] = [message, as_dict(message.get("response_metadata"))]
    model = next(filter(None, (first(at, "model", "model_name") for at in holders)), None)
    found = [each for at in holders for key in _PLACES if (each := _read(at.get(key), model))]
    if not found:  # Ollama and some of Bedrock's models have no usage object.
        loose = (_read({k: v for k, v in at.items() if _is_loose_count(k, v)}, None) for at in holders)
        found = [each for each in loose if each]
    if not found:
        return None
    usage = found[0]
    for other in found[1:]:
        usage.fill_from(other)
    for at in holders:
        tier = first(at, "service_tier", "serviceTier")
        usage.tier = usage.tier or _tier(tier.get("type") if isinstance(tier, Mapping) else tier)
        usage.is_replayed |= at.get("cache_hit") is True  # LiteLLM
    return usage


def _generated_message(body: Mapping[str, Any]) -> dict[str, Any] | None:
    """The first message in LangChain's result, whose generations are a list of lists."""
    generation = body.get("generations")
    for _ in range(2):
        generation = generation[0] if isinstance(generation, list) and generation else generation
    if not isinstance(generation, dict):
        return None
    message = as_dict(generation.get("message"))
    return as_dict(message.get("kwargs")) or message


def _is_loose_count(key: str, value: Any) -> bool:
    return isinstance(value, int | float) and key not in _BARE_NAMES


def from_response(usage: Any) -> Usage | None:
    """Read a provider's own usage object. For Ollama, pass the response itself."""
    return _read(usage, None)


def _read(usage: Any, model: Any) -> Usage | None:
    if not isinstance(usage, Mapping):
        return None
    flat = _flattened(usage)
    if "inputtokens" in flat:  # Beside it, this total already includes the cache.
        flat.pop("totalinputtokens", None)
    keys = [(key, field) for key in flat if (field := names.field_of(key)) is not None]
    fields = _collect(flat, keys)
    if fields[names.INPUT] is None and fields[names.OUTPUT] is None:
        billed = {key: flat.get(f"billedunits{key}") for key in ("inputtokens", "outputtokens")}  # Cohere
        return _read(billed, None) if any(billed.values()) else None
    if "prompttokencount" in flat and fields[names.OUTPUT] is None and fields[names.TOTAL]:
        fields[names.OUTPUT] = 0  # Gemini leaves out what is zero.
    given, read, stored = (fields[at] or 0 for at in (names.INPUT, names.CACHE_READ, names.CACHE_WRITE))
    if "prompttokensdetailscachedtokens" in flat and read <= given < read + stored:
        fields[names.INPUT] = (
            given + stored
        )  # Older LiteLLM counts reads inside the input, and writes beside it.
    may_hide = _may_hide_reasoning(model) if model else "completiontokens" in flat
    found = _settle(fields, _beside_by_name(flat), may_hide and "input" not in flat)
    if found:
        if "prompttokens" not in flat:  # A gateway that renames the counts has added them up.
            _add_iterations(found, usage.get("iterations"))
        # LangChain marks a reply from its cache so.
        found.is_replayed = "input_tokens" in usage and usage.get("total_cost") == 0
        found.tier = found.tier or next(
            (t for t in ("flex", "priority") if f"inputtokendetails{t}" in flat), None
        )
    return found


def _flattened(usage: Mapping[Any, Any], prefix: str = "", depth: int = 0) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in usage.items():
        if value is None:
            continue
        name = prefix + names.fold(str(key)[:80])
        if name == "cachedetails" and isinstance(value, list):  # Bedrock's writes, by time to live
            value = {str(each.get("ttl")): each for each in value if isinstance(each, Mapping)}
        if type(value) is int or not isinstance(value, Mapping):
            flat[name] = value
        elif depth < 2:
            flat |= _flattened(value, name, depth + 1)
    return flat


def _beside_by_name(flat: Mapping[str, Any]) -> list[int]:
    """The parts that a provider with these names counts beside the input and output."""
    beside = []
    if "prompttokens" not in flat and not flat.keys().isdisjoint(_ANTHROPIC_OR_BEDROCK):
        beside += [names.CACHE_READ, names.CACHE_WRITE]
    if not flat.keys().isdisjoint(_GEMINI_XAI_OR_PERPLEXITY):
        beside += [names.REASONING, names.TOOL_INPUT, names.CITATIONS]
    return beside


_ANTHROPIC_OR_BEDROCK = (
    "cachereadinputtokens",
    "cachecreationinputtokens",
    "cachewriteinputtokens",
    "cachereadinputtokencount",
    "cachewriteinputtokencount",
)
_GEMINI_XAI_OR_PERPLEXITY = (
    "thoughtstokencount",
    "tooluseprompttokencount",
    "totalthoughttokens",
    "cachedprompttexttokens",
    "citationtokens",
)


def _add_iterations(usage: Usage, iterations: Any) -> None:
    """Anthropic lists each pass of a call, and leaves compaction and advice out of the call's own counts."""
    for each in iterations if isinstance(iterations, list) else ():
        kind = each.get("type") if isinstance(each, Mapping) else None
        if kind in ("compaction", "advisor_message") and (part := _read({**each, "iterations": None}, None)):
            usage.add(part)
            if kind == "advisor_message" and isinstance(each.get("model"), str):
                usage.advisor = usage.advisor or (each["model"], Usage(0, 0))
                usage.advisor[1].add(part)


def _tier(value: Any) -> str | None:
    match = _TIER.fullmatch(value) if isinstance(value, str) else None
    return match[1].lower() if match else None


def _collect(values: Mapping[str, Any], keys: Iterable[tuple[str, int]]) -> list[Any]:
    """The value of each field. Of a count that is given twice, the larger."""
    fields: list[Any] = [None] * (names.ADVISOR + 1)
    for key, field in keys:
        value, known = values[key], fields[field]
        if field < names.TIER:
            count = as_count(value)
            if count is not None and (known is None or count > known):
                fields[field] = count
        elif not known:
            fields[field] = _READERS[field](value)
    return fields


def _advisor(value: Any) -> tuple[str, Usage] | None:
    for model, values in as_dict(value).items():
        if part := from_attributes(as_dict(values) | {ADVISOR: None}):
            return model, part
    return None


_READERS: dict[int, Callable[[Any], Any]] = {
    names.TIER: _tier,
    names.REPLAYED: lambda value: value in (True, "true", "True"),
    names.ADVISOR: _advisor,
}


_OF_INPUT = (names.CACHE_READ, names.CACHE_WRITE, names.TOOL_INPUT)
_OF_OUTPUT = (names.REASONING, names.CITATIONS)


def _settle(fields: list[Any], beside: Collection[int], may_hide_reasoning: bool) -> Usage | None:
    """Add to the input and output the parts that the source counts beside them."""
    given, written, total, read, stored, hour, short, uncached, reasoning = fields[: names.TOOL_INPUT]
    if given is None and written is None:
        return None
    if hour or short:
        stored = fields[names.CACHE_WRITE] = max(stored or 0, (hour or 0) + (short or 0))
    rest = None if total is None or given is None else total - given - (written or 0)
    if rest and (explained := _parts_that_make(rest, fields)):
        beside = explained
    elif rest == 0:
        beside = ()
    elif written is not None and (reasoning or 0) > written:
        beside = (*beside, names.REASONING)
    elif may_hide_reasoning and written is not None and rest and rest > 0 and not (beside or reasoning):
        reasoning, written = rest, written + rest
    if given is not None:
        cached = (read or 0) + (stored or 0)
        if cached and uncached == given:
            beside = (*beside, names.CACHE_READ, names.CACHE_WRITE)
        for part in _OF_INPUT if beside else ():
            given += (fields[part] or 0) if part in beside else 0
        if cached > given:
            given += cached
    for part in _OF_OUTPUT if beside else ():
        if part in beside and fields[part]:
            written = (written or 0) + fields[part]
    if reasoning and written is not None and reasoning > written:
        reasoning = written
    searches, tier, is_replayed, advisor = fields[names.SEARCHES :]
    return Usage(
        given,
        written,
        read,
        stored,
        reasoning,
        tier,
        hour or None,
        searches or None,
        bool(is_replayed),
        advisor,
    )


def _parts_that_make(rest: int, fields: list[Any]) -> tuple[int, ...]:
    """The parts that add up to what the total has beyond the input and output."""
    parts = [part for part in (*_OF_INPUT, *_OF_OUTPUT) if fields[part]]
    choices = (c for size in range(len(parts), 0, -1) for c in itertools.combinations(parts, size))
    return next((choice for choice in choices if sum(fields[part] for part in choice) == rest), ())


def _may_hide_reasoning(model: Any) -> bool:
    """Whether tokens that are only in the total are reasoning, as with Gemini behind OpenAI's API."""
    return isinstance(model, str) and not _CACHE_IN_TOTAL.search(model)
