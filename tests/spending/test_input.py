"""A scripted agent whose prompts have known parts, counted in a way that tracekit does not know."""

import json
import re
from collections import Counter

import pytest
from builders import chat, says, store_of, user, uses

import tracekit
from tracekit.spending import loading

SYSTEM = "You help the customers of a garden shop. Look things up before you answer, and keep it brief. " * 45
TOOLS = [
    {
        "name": name,
        "description": f"Use {name} when the customer asks about it, and pass the id that they gave. " * 6,
        "parameters": {"type": "object", "properties": {"id": {"type": "string"}}},
    }
    for name in ("lookup", "stock", "book_visit", "order_seeds")
]
RESULTS = {
    "lookup": json.dumps([{"sku": f"P-{n * 7919}", "price": n * 1.25, "left": n} for n in range(160)]),
    "stock": "There are plenty of those in the shed behind the shop. " * 12,
}
MODEL = "claude-sonnet-4-5"


def count(value):
    """Words, digit groups and marks. JSON comes to about half the bytes a token that prose does."""
    return len(
        re.findall(r"[A-Za-z]+|\d{1,3}|[^\w\s]+", value if isinstance(value, str) else json.dumps(value))
    )


class Agent:
    """`cache` is None (not recorded), "off", "on", or "clock": on, with the time in the system prompt."""

    def __init__(self, cache=None, window=None, **options):
        self.cache, self.window, self.options = cache, window, options
        self.sent, self.turns = Counter(), 0

    def converse(self, number, questions=2):
        self.history, self.cached = [], 0
        for _ in range(questions):
            with tracekit.run("shop", db="shop.duckdb", conversation_id=f"c{number}", **self.options) as run:
                self.history.append(("user_messages", user("Do you have any rakes, and what do they cost?")))
                for tool in ("lookup", "stock"):
                    request, result = uses(tool, {"id": "rake"}, RESULTS[tool])
                    self.turn(run, request)
                    with run.tool(tool, {"id": "rake"}) as call:
                        call.result = RESULTS[tool]
                    self.history.append((tool, result))
                self.turn(run, says("We have several rakes, from the small one to the wide one."))

    def turn(self, run, reply):
        self.turns += 1
        self.history = self.history[-self.window :] if self.window else self.history
        system = f"It is {self.turns} o'clock. " * (self.cache == "clock") + SYSTEM
        parts = Counter(system_prompt=count(system), tool_definitions=count(TOOLS))
        for part, message in self.history:
            parts[part] += 3 + count(message["content"] or message["tool_calls"][0]["function"])
        self.sent += parts
        read = self.cached if self.cache == "on" else 0
        written = 0 if self.cache == "off" else parts.total() - read
        usage = {"input_tokens": parts.total(), "output_tokens": 14}
        if self.cache:
            usage["input_tokens"] -= read + written
            usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        self.cached = parts.total()
        messages = [{"role": "system", "content": system}, *(message for _, message in self.history)]
        with run.turn(model=MODEL, messages=messages, tools=TOOLS) as turn:
            turn.record({"model": MODEL, "choices": [{"message": reply}], "usage": usage})
        self.history.append(("history", reply))


def cost_of(agent, conversations=2):
    for number in range(conversations):
        agent.converse(number)
    return tracekit.open("shop.duckdb").cost()


def shares(cost):
    return {part.tool or part.kind: part.share for part in cost.inputs[0].parts}


def by_kind(cost):
    return {saving.kind: saving for saving in cost.savings}


@pytest.mark.parametrize("window", [None, 4])
def test_each_part_is_within_five_points(window):
    agent = Agent(window=window)
    cost = cost_of(agent)
    true = {part: tokens / agent.sent.total() for part, tokens in agent.sent.items()}
    assert {"not_recorded": 0} | shares(cost) == pytest.approx(true | {"not_recorded": 0}, abs=0.05)
    (found,) = cost.inputs
    assert found.input_tokens == cost.total.input_tokens == agent.sent.total()
    assert sum(part.tokens for part in found.parts) == pytest.approx(found.input_tokens, abs=4)
    assert sum(part.cost_usd for part in found.parts) == pytest.approx(found.input_cost_usd)


def test_a_result_is_counted_each_time_it_is_sent_in_the_conversation():
    cost = cost_of(Agent())
    lookup = cost.inputs[0].parts[0]
    assert (lookup.tool, lookup.results, lookup.times_sent) == ("lookup", 4, pytest.approx(3.5))
    assert lookup.tokens_each == pytest.approx(count(RESULTS["lookup"]), rel=0.02)
    trim = by_kind(cost)["trim-result"]
    assert (trim.tool, trim.cost_usd) == ("lookup", pytest.approx(lookup.tokens / 2 * 3e-6, rel=0.01))
    assert trim.example_run_id in tracekit.open("shop.duckdb").runs()["run_id"]


def test_without_content_results_are_sized_by_usage(monkeypatch):
    monkeypatch.setenv("TRACEKIT_CONTENT", "drop")
    agent = Agent()
    cost = cost_of(agent)
    assert shares(cost)["lookup"] == pytest.approx(agent.sent["lookup"] / agent.sent.total(), abs=0.01)
    assert "system_prompt" not in shares(cost)
    assert cost.inputs[0].text_share is None


def test_unused_tools_are_advice_only_after_enough_runs(monkeypatch):
    monkeypatch.setitem(RESULTS, "lookup", "One rake.")
    agent = Agent()
    cost = cost_of(agent)
    assert {each.tool for each in cost.inputs[0].unused_tools} == {"book_visit", "order_seeds"}
    assert by_kind(cost).keys() == {"use-cache"}
    for number in range(2, 10):
        agent.converse(number)
    saving = by_kind(tracekit.open("shop.duckdb").cost())["remove-tools"]
    assert saving.tokens == pytest.approx(agent.sent["tool_definitions"] / 2, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cache", "kind", "cause"),
    [
        (None, "use-cache", "If caching is off"),
        ("off", "cache-missed", "Nothing was ever cached"),
        ("clock", "cache-missed", "system prompt or the tools had changed"),
    ],
)
def test_the_caching_estimate_is_what_caching_then_saves(cache, kind, cause):
    before = cost_of(Agent(cache), 1)
    Agent("on", variant="cached").converse(9)
    after = tracekit.open("shop.duckdb").cost(where={"variant": "cached"})
    assert by_kind(before)[kind].cost_usd == pytest.approx(
        before.total.cost_usd - after.total.cost_usd, rel=0.05
    )
    assert cause in by_kind(before)[kind].advice
    assert by_kind(after).keys() == {"trim-result"}
    assert after.inputs[0].cached_share > 0.7


def test_a_chat_log_without_usage_is_estimated_from_its_text():
    system = {"role": "system", "content": "x" * 4000}
    log = chat(system, user("Hi"), uses("lookup", {}, "y" * 8000), says("Done"), user("Thanks"), says("Bye"))
    cost = store_of(log).cost()
    assert not cost.inputs[0].from_usage
    assert shares(cost)["system_prompt"] == pytest.approx(3 / 7, abs=0.01)
    assert shares(cost)["lookup"] == pytest.approx(4 / 7, abs=0.01)


def billed(message, tokens):
    return message | {"model": "gpt-4o", "usage": {"prompt_tokens": tokens, "completion_tokens": 10}}


def test_what_the_text_cannot_account_for_is_not_put_on_it():
    request, result = uses("lookup", {}, "y" * 400)
    cost = store_of(chat(user("Hi"), billed(request, 5000), result, billed(says("Done"), 9000))).cost()
    assert shares(cost)["not_recorded"] > 0.97
    assert "trim-result" not in by_kind(cost)


@pytest.mark.parametrize(("recorded", "tokens"), [(600, 500), (75_100, 75_000)])
def test_a_long_result_counts_as_what_was_sent(recorded, tokens):
    request, result = uses("lookup", {}, "y" * 300_000)
    cost = store_of(chat(user("Hi"), billed(request, 100), result, billed(says("Done"), recorded))).cost()
    assert cost.inputs[0].parts[0].tokens == pytest.approx(tokens, abs=20)


def test_loading_in_pieces_changes_nothing(monkeypatch):
    whole = cost_of(Agent(), 3)
    monkeypatch.setattr(loading, "_STEPS_AT_ONCE", 5)
    pieces = tracekit.open("shop.duckdb").cost()
    assert shares(pieces) == pytest.approx(shares(whole))
    assert (pieces.inputs[0].runs, pieces.inputs[0].turns) == (6, 18)


def test_without_content_tools_called_together_are_not_blamed_alike():
    (large, big), (small, little) = uses("lookup", {}, "y" * 8000), uses("stock", {}, "3")
    request = large | {"tool_calls": large["tool_calls"] + small["tool_calls"]}
    log = chat(user("Hi"), billed(request, 100), big, little, billed(says("Done"), 2120))
    cost = store_of(log, content="drop").cost()
    assert (cost.inputs[0].parts[0].tool, cost.inputs[0].parts[0].results, cost.savings) == (None, 2, [])
    assert "Results of tools called together" in cost._repr_html_()
