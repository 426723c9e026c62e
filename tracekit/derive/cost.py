"""What a model call cost: your own price, else the source's figure, else the bundled price list."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any

import msgspec

from tracekit.core.config import Price
from tracekit.core.jsontext import as_float, first
from tracekit.derive import price_list
from tracekit.derive.price_list import Rates as Rates
from tracekit.spans import attrs
from tracekit.spans.usage import Usage

STATED = (attrs.COST, "gen_ai.usage.cost", "llm.cost.total", "operation.cost")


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
    calls: int = 1,
) -> float | None:
    """`usage` may be the total of several `calls`. The mean one then decides whether long inputs cost more."""
    if usage and usage.is_replayed:
        return 0.0
    if not usage or not model or usage.input is None or usage.output is None:
        return stated
    rates = _own_rates(model, usage.tier, prices) if prices else None
    if rates is None and stated is None:
        rates = price_list.rates(model, provider, time_ns, usage.input // calls, usage.tier)
    if rates is None:
        return stated
    if usage.advisor:
        advisor, part = usage.advisor
        own = msgspec.structs.replace(usage, advisor=None)
        own.add(part, -1)
        advice = cost_of(part, advisor, provider, time_ns, None, prices)
        rest = cost_of(own, model, provider, time_ns, None, prices)
        return stated if advice is None or rest is None else advice + rest
    read, written, for_an_hour = usage.cache_read or 0, usage.cache_write or 0, usage.cache_write_1h or 0
    per_million = (
        (usage.input - read - written) * rates.input
        + usage.output * rates.output
        + read * rates.cache_read
        + (written - for_an_hour) * rates.cache_write
        + for_an_hour * rates.cache_write_1h
    )
    return per_million / 1e6 + (usage.web_searches or 0) * rates.web_search


def listed_or_own_rates(
    model: str | None,
    provider: str | None,
    time_ns: int | None,
    input_tokens: int | None,
    prices: dict[str, Price],
) -> Rates | None:
    """The rates at the standard tier for a call of that size at that time, or None for an unknown model."""
    if not model:
        return None
    own = _own_rates(model, None, prices)
    return own or price_list.rates(model, provider, time_ns, input_tokens or 0, None)


def _own_rates(model: str, tier: str | None, prices: dict[str, Price]) -> Rates | None:
    price = prices.get(model) or next((p for name, p in prices.items() if fnmatchcase(model, name)), None)
    if price is None:
        return None
    read, write = (price.input if rate is None else rate for rate in (price.cache_read, price.cache_write))
    hour = write if price.cache_write_1h is None else price.cache_write_1h
    rates = Rates(price.input, price.output, read, write, hour, price.web_search)
    factor = next((factor for name, factor in price.tiers.items() if name == tier), None)
    return rates if factor is None else rates.times(factor)
