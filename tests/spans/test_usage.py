import pytest

from tracekit.spans.usage import Usage, from_attributes, from_response


@pytest.mark.parametrize(
    ("prefix", "names"),
    [
        ("gen_ai.usage.", "input_tokens cache_read.input_tokens cache_write.input_tokens"),
        ("gen_ai.usage.", "input_tokens cache_read.input_tokens cache_creation.input_tokens"),
        ("gen_ai.usage.", "prompt_tokens cache_read_input_tokens cache_creation_input_tokens"),
        ("gen_ai.usage.", "input_tokens details.cache_read_tokens details.cache_write_tokens"),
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
        {"inputTokens": 60, "outputTokens": 5, "cacheReadInputTokens": 40, "totalTokens": 105},
        {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 80}},
        {"prompt_tokens": 100, "completion_tokens": 5, "cache_read_input_tokens": 80},
        {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 80}},
        {"promptTokenCount": 100, "candidatesTokenCount": 2, "thoughtsTokenCount": 3},
        {"prompt_eval_count": 100, "eval_count": 5},
    ],
)
def test_every_providers_usage_gives_the_same_totals(usage):
    found = from_response(usage)
    assert (found.input, found.output) == (100, 5)


@pytest.mark.parametrize("count", [None, "NaN", -1, "n/a", True, 2**60])
def test_an_implausible_count_is_unknown(count):
    assert from_attributes({"gen_ai.usage.input_tokens": count}) is None
