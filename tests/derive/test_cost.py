import json
from datetime import UTC, datetime

import genai_prices
import pytest
from builders import START_NS, Trace
from derive.support import run_of

from tracekit.core.config import Price
from tracekit.derive.cost import cost_of, listed_or_own_rates
from tracekit.derive.rules import Rules
from tracekit.derive.runs import derive
from tracekit.privacy.policy import Privacy
from tracekit.spans.span import Span
from tracekit.spans.usage import Usage


def call(model, read=0, written=0, tokens=1000, stated=None):
    trace = Trace()
    values = {
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.cache_write.input_tokens": written,
        "tracekit.cost_usd": stated,
    }
    trace.turn(trace.agent(), usage=(tokens, 100), model=model, attributes=values)
    return trace


@pytest.mark.parametrize(
    ("model", "tokens", "written"),
    [("gpt-4o", 1000, 0), ("claude-sonnet-4-5", 1000, 100), ("gemini-2.5-pro", 300_000, 0)],
)
def test_cost_agrees_with_the_price_list_on_the_day_of_the_call(model, tokens, written):
    usage = genai_prices.Usage(
        input_tokens=tokens, output_tokens=100, cache_read_tokens=800, cache_write_tokens=written
    )
    day = datetime.fromtimestamp(START_NS / 1e9, UTC)
    listed = float(genai_prices.calc_price(usage, model, genai_request_timestamp=day).total_price)
    assert run_of(call(model, 800, written, tokens)).cost_usd == pytest.approx(listed)


@pytest.mark.parametrize("model", ["our-own-model", "ollama/gpt-oss-20b"])
def test_unknown_and_self_hosted_models_cost_null(model):
    assert run_of(call(model)).cost_usd is None


def test_your_price_beats_a_stated_cost_which_beats_the_list():
    trace = call("gpt-4o", read=800, written=100, stated=7.0)
    assert run_of(trace).cost_usd == 7.0
    prices = {"gpt-4*": Price(input=10, output=20, cache_read=1)}
    assert run_of(trace, prices=prices).cost_usd == pytest.approx((200 * 10 + 800 * 1 + 100 * 20) / 1e6)


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * 10**9


def priced(usage, model, when="2026-11-02T12:00", prices=None, provider=None):
    return cost_of(usage, model, provider, at(when), None, prices or {})


def in_the_list(model, when, context=None, **units):
    moment = datetime.fromisoformat(when).replace(tzinfo=UTC)
    usage = genai_prices.Usage(**units)
    found = genai_prices.calc_price(usage, model, genai_request_timestamp=moment, price_context=context)
    return pytest.approx(float(found.total_price))


@pytest.mark.parametrize(
    ("model", "tier", "name"),
    [
        ("gpt-5.4", "flex", "service_tier"),
        ("gpt-5-mini", "priority", "service_tier"),
        ("claude-sonnet-4-5", "batch", "processing"),
        ("gemini-2.5-pro", "batch", "processing"),
    ],
)
@pytest.mark.parametrize("tokens", [1000, 300_000])
def test_a_service_tier_has_its_listed_rates(model, tier, name, tokens):
    units = {"input_tokens": tokens, "output_tokens": 100, "cache_read_tokens": 800}
    listed = in_the_list(model, "2026-11-02T12:00", {name: tier}, **units)
    assert priced(Usage(tokens, 100, 800, tier=tier), model) == listed
    assert priced(Usage(tokens, 100, 800), model) != listed


@pytest.mark.parametrize(
    ("model", "provider", "tier", "share"),
    [
        pytest.param("gpt-5-mini", None, "priority", 1.8, id="before-the-list-has-the-tier"),
        pytest.param("gpt-4o", "azure", "batch", 0.5, id="not-listed"),
        pytest.param("deepseek-chat", None, "flex", 1, id="not-sold"),
    ],
)
def test_a_tier_without_rates_on_that_day(model, provider, tier, share):
    special, standard = (
        priced(Usage(1000, 100, tier=each), model, "2026-01-05T12:00", provider=provider)
        for each in (tier, None)
    )
    assert special == pytest.approx(standard * share)


def test_the_time_of_day_counts():
    times = [f"2026-12-21T{time}" for time in ("00:59:59", "01:00", "03:59:59", "04:00", "07:00", "23:59")]
    costs = [priced(Usage(1000, 100), "deepseek-v4-pro", when) for when in times]
    assert costs == [
        in_the_list("deepseek-v4-pro", when, input_tokens=1000, output_tokens=100) for when in times
    ]
    assert len(set(costs)) == 2


def test_one_hour_writes_and_searches_have_their_own_rates():
    usage = Usage(1000, 100, 0, 900, cache_write_1h=600, web_searches=2)
    units = {"cache_write_tokens": 900, "cache_write_1h_tokens": 600, "web_searches": 2}
    listed = in_the_list("claude-sonnet-4-5", "2026-11-02", input_tokens=1000, output_tokens=100, **units)
    assert priced(usage, "claude-sonnet-4-5") == listed


def test_your_price_can_have_tiers_one_hour_writes_and_searches():
    prices = {"own": Price(input=10, output=20, cache_write_1h=30, web_search=0.5, tiers={"batch": 0.25})}
    usage = Usage(1000, 100, 0, 900, tier="batch", cache_write_1h=600, web_searches=2)
    assert priced(usage, "own", prices=prices) == pytest.approx(1 + (400 * 10 + 600 * 30 + 100 * 20) / 4e6)
    assert listed_or_own_rates("own", None, None, 1000, prices)[:4] == (10, 20, 10, 10)


def test_advice_has_the_rates_of_the_advisor():
    prices = {"own": Price(input=1, output=1), "wise": Price(input=10, output=10)}
    usage = Usage(1000, 100, advisor=("wise", Usage(300, 40)))
    assert priced(usage, "own", prices=prices) == pytest.approx((760 + 3400) / 1e6)


COUNTS = {"input_tokens": 1000, "output_tokens": 100}
CACHED = COUNTS | {"cache_creation_input_tokens": 600, "cache_creation": {"ephemeral_1h_input_tokens": 600}}
REPLAY = {"generations": [[{"message": {"kwargs": {"usage_metadata": COUNTS | {"total_cost": 0}}}}]]}


@pytest.mark.parametrize(
    ("values", "tokens", "cost"),
    [
        pytest.param({"litellm.cache_hit": False}, 1000, 1100, id="plain"),
        pytest.param({"litellm.cache_hit": True}, 1000, 0, id="litellm-cache"),
        pytest.param({"output.value": json.dumps(REPLAY)}, 1000, 0, id="langchain-cache"),
        pytest.param({"openai.response.service_tier": "flex"}, 1000, 550, id="tier"),
        pytest.param({"openai.request.service_tier": "priority"}, 1000, 1100, id="only-requested"),
        pytest.param(
            {"output.value": json.dumps({"usage": COUNTS, "service_tier": "flex"})}, 1000, 550, id="body"
        ),
        pytest.param(
            {"output.value": json.dumps({"usage": COUNTS, "text": "flex"})}, 1000, 1100, id="only-said"
        ),
        pytest.param(
            {"ai.response.providerMetadata": json.dumps({"anthropic": {"usage": CACHED}})},
            1600,
            2300,
            id="vercel",
        ),
        pytest.param(
            {"ai.response.providerMetadata": json.dumps({"openai": {"serviceTier": "flex"}})},
            1000,
            550,
            id="vercel-tier",
        ),
    ],
)
@pytest.mark.parametrize("is_dropped", [False, True], ids=["kept", "dropped"])
def test_what_a_span_says_beside_its_counts(values, tokens, cost, is_dropped):
    span = model_span(values)
    if is_dropped:
        span = Privacy("drop", key=b"k" * 32).apply(span)
    run = derived(span)
    assert (run.input_tokens, run.cost_usd) == (tokens, pytest.approx(cost / 1e6))


@pytest.mark.parametrize(("scope", "tokens"), [("openlit.instrumentation.anthropic", 1300), ("other", 1000)])
def test_instrumentations_that_count_the_cache_beside_the_input(scope, tokens):
    assert derived(model_span({"gen_ai.usage.cache_read.input_tokens": 300}, scope)).input_tokens == tokens


def model_span(values, scope=""):
    own = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "own"} | Usage(1000, 100).attributes()
    return Span("1" * 32, "1" * 16, name="chat", start_ns=1, end_ns=2, attributes=own | values, scope=scope)


def derived(span):
    price = Price(input=1, output=1, cache_write_1h=2, tiers={"flex": 0.5, "priority": 2})
    return derive({span.trace_id: [span]}, Rules(prices={"own": price}), {}).runs[0]
