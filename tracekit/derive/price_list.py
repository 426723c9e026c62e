"""Rates from the price list that genai-prices bundles, resolved once for each model, tier and period."""

from __future__ import annotations

import bisect
import functools
import time
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice


class Rates(NamedTuple):
    """US dollars per million tokens, and for one web search."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    web_search: float = 0.0

    def times(self, factor: float) -> Rates:
        """The rates of tokens multiplied by `factor`."""
        a, b, c, d, e, search = self
        return Rates(a * factor, b * factor, c * factor, d * factor, e * factor, search)


_SECONDS_PER_DAY = 86_400
_SELF_HOSTED = {"ollama", "ollama_chat", "vllm", "hosted_vllm"}
# These charge half for batch and flex calls, also for the models for which the list does not say so.
_HALF_PRICE_PROVIDERS = {"anthropic", "openai", "azure", "aws", "google"}


def rates(
    model: str, provider: str | None, time_ns: int | None, input_tokens: int, tier: str | None
) -> Rates | None:
    """The listed rates of a call. A call without a time has today's rates."""
    listed = _find(model, provider)
    if listed is None:
        return None
    day, second = divmod(time_ns // 10**9, _SECONDS_PER_DAY) if time_ns else (_today(), _SECONDS_PER_DAY // 2)
    since = listed.changes[bisect.bisect_right(listed.changes, second) - 1]
    for start, found in _by_size(listed, tier, day * _SECONDS_PER_DAY + since):
        if input_tokens > start:
            return found
    return None


def _today() -> int:
    return int(time.time()) // _SECONDS_PER_DAY


class _Listed:
    """A model in the list."""

    def __init__(self, model: Any, provider_id: str) -> None:
        self.model, self.provider_id = model, provider_id
        dated = [*(model.prices if isinstance(model.prices, list) else ()), *(model.price_variants or ())]
        hours = [each.constraint for each in dated if hasattr(each.constraint, "start_time")]
        edges = [edge for each in hours for edge in (each.start_time, each.end_time)]
        # The seconds of the day, in UTC, from which another price may hold.
        self.changes = sorted({0, *map(_second_of_day, edges)})

    def prices(self, when: datetime, tier: str | None = None) -> ModelPrice:
        # Providers have three names for the choice of a tier.
        context = dict.fromkeys(("service_tier", "processing", "speed"), tier) if tier else None
        prices: ModelPrice = self.model.get_prices(when, context)
        return prices

    def first_priced(self, tier: str, when: datetime) -> datetime | None:
        """The first time from `when` on at which the list has prices for the tier."""
        starts = [
            getattr(variant.constraint, "start_date", when.date())
            for variant in self.model.price_variants or ()
            if tier in variant.when.values()
        ]
        return max(when, datetime.combine(min(starts), when.timetz())) if starts else None


def _second_of_day(edge: Any) -> int:
    moment = datetime.combine(datetime(2000, 1, 1), edge, edge.tzinfo or UTC)
    return int(moment.timestamp()) % _SECONDS_PER_DAY


@functools.lru_cache(maxsize=4096)
def _find(model: str, provider: str | None) -> _Listed | None:
    import genai_prices

    model = model[:200]
    prefix, _, bare = model.rpartition("/")
    if {provider, prefix} & _SELF_HOSTED:
        return None  # A hosted provider's price for the same weights would mislead.
    nothing = genai_prices.Usage(input_tokens=0, output_tokens=0)
    for name, host in dict.fromkeys([(model, provider), (bare, prefix or provider), (bare, None)]):
        try:
            found = genai_prices.calc_price(nothing, name, provider_id=host)
        except (LookupError, ValueError):
            continue
        return _Listed(found.model, found.provider.id)
    return None


@functools.lru_cache(maxsize=16_384)
def _by_size(listed: _Listed, tier: str | None, second: int) -> list[tuple[int, Rates]]:
    """The rates for inputs above each size, largest size first."""
    when = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=second)
    standard = listed.prices(when)
    if standard.input_mtok is None:
        return []
    priced = listed.first_priced(tier, when) if tier else None
    if priced is None:
        factor = 0.5 if tier in ("batch", "flex") and listed.provider_id in _HALF_PRICE_PROVIDERS else 1
        return [(start, _above(standard, start).times(factor)) for start in _sizes(standard)]
    special = listed.prices(priced, tier)
    if priced == when:
        return [(start, _above(special, start)) for start in _sizes(special)]
    # The list dates a tier from the day on which its prices were checked, not from the day on which it
    # was first sold. An earlier call gets the same share of the standard rates of its own day.
    later, found = listed.prices(priced), []
    for start in _sizes(standard, special, later):
        each = zip(_above(standard, start), _above(special, start), _above(later, start), strict=True)
        found.append((start, Rates(*(rate * part / whole if whole else rate for rate, part, whole in each))))
    return found


def _sizes(*prices: ModelPrice) -> list[int]:
    tiers = (tier for each in prices for rate in vars(each).values() for tier in getattr(rate, "tiers", ()))
    return sorted({-1, *(tier.start for tier in tiers)}, reverse=True)


def _above(prices: ModelPrice, start: int) -> Rates:
    def rate(name: str, otherwise: float) -> float:
        listed = getattr(prices, name, None)
        if listed is None:
            return otherwise
        if not hasattr(listed, "tiers"):
            return float(listed)
        return float(next((t.price for t in reversed(listed.tiers) if t.start <= start), listed.base))

    fresh = rate("input_mtok", 0)
    write = rate("cache_write_mtok", fresh)
    return Rates(
        fresh,
        rate("output_mtok", 0),
        rate("cache_read_mtok", fresh),
        write,
        rate("cache_write_1h_mtok", write),
        rate("web_searches_kcount", 0) / 1000,
    )
