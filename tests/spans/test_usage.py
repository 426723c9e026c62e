import pytest
from genai_prices import data_snapshot

from tracekit.spans.usage import Usage, from_attributes, from_body, from_response


@pytest.mark.parametrize(
    ("prefix", "names"),
    [
        ("gen_ai.usage.", "input_tokens cache_read.input_tokens cache_write.input_tokens"),
        ("gen_ai.usage.", "input_tokens cache_read.input_tokens cache_creation.input_tokens"),
        ("gen_ai.usage.", "prompt_tokens cache_read_input_tokens cache_creation_input_tokens"),
        ("gen_ai.usage.", "input_tokens details.cache_read_tokens details.cache_write_tokens"),
        ("gen_ai.usage.", "input_tokens input_tokens.cached input_tokens.cache_write"),
        ("ai.usage.", "inputTokens inputTokenDetails.cacheReadTokens inputTokenDetails.cacheWriteTokens"),
        ("llm.token_count.", "prompt prompt_details.cache_read prompt_details.cache_write"),
    ],
)
@pytest.mark.parametrize("stated", [100, "100", 10], ids=["inside", "as-text", "beside"])
def test_input_includes_the_cache_under_every_attribute_spelling(prefix, names, stated):
    values = {prefix + name: count for name, count in zip(names.split(), (stated, 80, 10), strict=True)}
    assert from_attributes(values) == Usage(100, None, 80, 10)


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 20, "output_tokens": 5, "cache_read_input_tokens": 80},
        {"input_tokens": 90, "output_tokens": 5, "cache_read_input_tokens": 10},
        {"inputTokens": 20, "outputTokens": 5, "cacheReadInputTokens": 80, "totalInputTokens": 100},
        {"inputTokens": 60, "outputTokens": 5, "cacheReadInputTokens": 40, "totalTokens": 105},
        {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 80}},
        {"prompt_tokens": 100, "completion_tokens": 5, "cache_read_input_tokens": 80},
        {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 80}},
        {"promptTokenCount": 100, "candidatesTokenCount": 2, "thoughtsTokenCount": 3},
        {"prompt_eval_count": 100, "eval_count": 5},
        {"promptTokenCount": 40, "toolUsePromptTokenCount": 60, "thoughtsTokenCount": 5},
        {"prompt_tokens": 100, "completion_tokens": 2, "total_tokens": 105},
        {"prompt_tokens": 100, "completion_tokens": 3, "reasoning_tokens": 2, "total_tokens": 105},
        {"prompt_tokens": 100, "completion_tokens": 5, "reasoning_tokens": 2, "total_tokens": 105},
        {"prompt_tokens": 100, "completion_tokens": 1, "reasoning_tokens": 4},
        {"prompt_tokens": 100, "completion_tokens": 5, "prompt_cache_miss_tokens": 100},
        {"input": 60, "output": 3, "reasoning": 2, "cache": {"read": 30, "write": 10}, "total": 105},
        {"input": 100, "output": 5, "cost": {"input": 300, "cacheRead": 700}, "total": 900},
        {"billed_units": {"input_tokens": 100, "output_tokens": 5}},
        {
            "prompt_tokens": 70,
            "completion_tokens": 5,
            "prompt_tokens_details": {"cached_tokens": 60},
            "cache_creation_input_tokens": 30,
        },
    ],
)
def test_every_providers_usage_gives_the_same_totals(usage):
    found = from_response(usage)
    assert (found.input, found.output) == (100, 5)


@pytest.mark.parametrize("count", [None, "NaN", -1, "n/a", True, 2**60])
def test_an_implausible_count_is_unknown(count):
    assert from_attributes({"gen_ai.usage.input_tokens": count}) is None


UNITS = {  # Each part is smaller than its whole.
    "input_tokens": 9000,
    "output_tokens": 800,
    "cache_read_tokens": 700,
    "cache_write_tokens": 60,
    "cache_write_1h_tokens": 50,
    "cache_write_5m_tokens": 10,
    "output_reasoning_tokens": 40,
    "output_citation_tokens": 7,
    "input_tool_tokens": 30,
    "web_searches": 2,
}
EXTRACTORS = [
    pytest.param(extractor, id=f"{provider.id}-{extractor.api_flavor}")
    for provider in data_snapshot.get_snapshot().providers
    for extractor in provider.extractors or ()
    # Cursor's billing events have the names of others' responses with another meaning, and are no response.
    if provider.id != "cursor" and any(each.dest == "output_tokens" for each in extractor.mappings)
]


def put(body, path, value):
    *steps, last = [path] if isinstance(path, str) else path
    for step, following in zip(steps, [*steps[1:], last], strict=False):
        if isinstance(step, str):
            body = body.setdefault(step, {} if isinstance(following, str) else [])
        else:
            body.append(body := {step.field: step.match.equals})
    body[last] = min(value, body.get(last, value)) if isinstance(value, int) else value


@pytest.mark.parametrize("extractor", EXTRACTORS)
def test_usage_agrees_with_each_extractor_of_the_price_list(extractor):
    usage, body = {}, {}
    for each in extractor.mappings:
        if each.dest in UNITS and "modality" not in repr(each.path):
            put(usage, each.path, UNITS[each.dest])
        elif each.required:
            put(usage, each.path, 0)
    put(body, extractor.root, usage)
    theirs = extractor.extract(body)[1].reported_value
    if "completion_tokens" in usage:
        usage["total_tokens"] = theirs("input_tokens") + theirs("output_tokens")
    ours = from_response(usage)
    counts = (ours.input, ours.output, ours.cache_read, ours.cache_write, ours.cache_write_1h, ours.reasoning)
    units = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "output_reasoning")
    assert [count or 0 for count in counts] == [theirs(f"{unit}_tokens") for unit in units]
    assert (ours.web_searches or 0) == theirs("web_searches")


@pytest.mark.parametrize(("model", "output"), [("gemini-2.5-pro", 500), ("us.anthropic.claude-sonnet-4", 10)])
def test_tokens_that_are_only_in_the_total_are_reasoning_unless_they_may_be_cached_input(model, output):
    counts = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 600}
    values = {f"gen_ai.usage.{name}": count for name, count in counts.items()}
    assert from_attributes(values | {"gen_ai.request.model": model}).output == output
    assert from_body({"model": model, "usage": counts}).output == output


PLAIN = {"input_tokens": 100, "output_tokens": 5}


@pytest.mark.parametrize(
    ("body", "tier"),
    [
        ({"usage": PLAIN, "service_tier": "flex"}, "flex"),
        ({"usage": PLAIN, "service_tier": "default"}, None),
        ({"usage": PLAIN | {"service_tier": "batch"}}, "batch"),
        ({"usage": PLAIN | {"service_tier": "standard", "speed": "fast"}}, "fast"),
        ({"usage": PLAIN, "serviceTier": {"type": "priority"}}, "priority"),
        ({"usageMetadata": {"promptTokenCount": 1, "trafficType": "ON_DEMAND_FLEX"}}, "flex"),
        ({"usage_metadata": PLAIN | {"input_token_details": {"priority": 100}}}, "priority"),
        ({"usage_metadata": PLAIN, "response_metadata": {"service_tier": "flex"}}, "flex"),
    ],
)
def test_the_service_tier_is_found_wherever_a_provider_puts_it(body, tier):
    assert from_body(body).tier == tier


def test_passes_that_the_call_leaves_out_are_added_once():
    passes = [
        {"type": "compaction", "input_tokens": 1000, "output_tokens": 50, "cache_read_input_tokens": 200},
        {"type": "advisor_message", "model": "wise", "input_tokens": 30, "output_tokens": 7},
        {"type": "message", **PLAIN},
    ]
    found = from_response(PLAIN | {"iterations": passes})
    assert found == Usage(1330, 62, 200, advisor=("wise", Usage(30, 7)))
    summed = {"prompt_tokens": 1300, "completion_tokens": 55, "iterations": passes}
    assert from_response(summed) == Usage(1300, 55)


def test_everything_comes_back_from_the_attributes():
    usage = Usage(100, 9, 50, 20, 4, "flex", 15, 2, True, ("wise", Usage(10, 1, 5)))
    assert from_attributes(usage.attributes()) == usage


@pytest.mark.parametrize(
    "body",
    [
        {"input": "7", "output": 42},
        {"usage": "none", "meta": {"usage": []}, "generations": [[]]},
        {"usage": {1: 2, "cacheDetails": [1, {}], "iterations": 3, "billed_units": 1}},
    ],
)
def test_a_body_without_usage_has_none(body):
    assert from_body(body) is None
