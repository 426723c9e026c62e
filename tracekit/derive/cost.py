"""What a model call cost: your own price, else the source's figure, else the bundled price list."""

from __future__ import annotations

import functools
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any

from tracekit.core.config import Price
from tracekit.core.jsontext import as_float, first
from tracekit.spans import attrs
from tracekit.spans.usage import Usage

STATED = (attrs.COST, "gen_ai.usage.cost", "llm.cost.total", "operation.cost")
_NS_PER_DAY = 86_400 * 10**9

# Dollars per million tokens for input, output, cache reads and cache writes.
Rates = tuple[float, float, float, float]


def stated_cost(values: dict[str, Any]) -> float | None:
    stated = first(values, *STATED)
    cost = None if stated is None else as_float(stated)
    return cost if cost is not None and 0 <= cost < 1e9 else None


def cost_of(
    usage: Usage | None,
    model: str | None,
    provider: str | None,
    time_ns: int | None,
    stated: float | None,
    prices: dict[str, Price],
) -> float | None:
    if not usage or not model or usage.input is None or usage.output is None:
        return stated
    rates = _own_rates(model, prices) if prices else None
    if rates is None:
        if stated is not None:
            return stated
        for start, rates in _listed_rates(model, provider, time_ns // _NS_PER_DAY if time_ns else None):  # noqa: B007
            if usage.input > start:
                break
        else:
            return None
    read, written = usage.cache_read or 0, usage.cache_write or 0
    fresh = usage.input - read - written
    return (fresh * rates[0] + usage.output * rates[1] + read * rates[2] + written * rates[3]) / 1e6


def _own_rates(model: str, prices: dict[str, Price]) -> Rates | None:
    price = prices.get(model) or next((p for name, p in prices.items() if fnmatchcase(model, name)), None)
    if price is None:
        return None
    read, written = (price.input if rate is None else rate for rate in (price.cache_read, price.cache_write))
    return price.input, price.output, read, written


@functools.lru_cache(maxsize=16_384)
def _listed_rates(model: str, provider: str | None, day: int | None) -> list[tuple[int, Rates]]:
    """The listed rates on that day for each input-size tier, largest tier first."""
    price = _look_up(model[:200], provider, day)
    if price is None or getattr(price, "input_mtok", None) is None:
        return []
    listed = [
        getattr(price, f"{unit}_mtok", None) for unit in ("input", "output", "cache_read", "cache_write")
    ]
    listed = [listed[0], listed[1] or 0, *(listed[0] if rate is None else rate for rate in listed[2:])]
    starts = {-1} | {tier.start for rate in listed for tier in getattr(rate, "tiers", ())}
    tiers = []
    for start in sorted(starts, reverse=True):
        a, b, c, d = (_rate_above(rate, start) for rate in listed)
        tiers.append((start, (a, b, c, d)))
    return tiers


def _rate_above(rate: Any, start: int) -> float:
    if not hasattr(rate, "tiers"):
        return float(rate)
    return float(next((tier.price for tier in reversed(rate.tiers) if tier.start <= start), rate.base))


def _look_up(model: str, provider: str | None, day: int | None) -> Any:
    import genai_prices

    prefix, _, bare = model.rpartition("/")
    if {provider, prefix} & {"ollama", "ollama_chat", "vllm", "hosted_vllm"}:
        return None  # Self-hosted: a hosted provider's price for the same weights would mislead.
    when = None if day is None else datetime(1970, 1, 1, 12, tzinfo=UTC) + timedelta(days=day)
    calculate: Callable[..., Any] = genai_prices.calc_price
    for name, host in dict.fromkeys([(model, provider), (bare, prefix or provider), (bare, None)]):
        try:
            nothing = genai_prices.Usage(input_tokens=0, output_tokens=0)
            return calculate(nothing, name, provider_id=host, genai_request_timestamp=when).model_price
        except (LookupError, ValueError):
            continue
    return None
