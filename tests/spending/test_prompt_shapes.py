"""Agents that do more than append to one list of messages, and healthy ones that need no advice."""

import json
from collections import Counter
from contextlib import ExitStack

import pytest
from builders import says, user, uses

import tracekit

TOOLS = [{"name": name, "description": "Use it well. " * 80} for name in ("lookup", "final_answer", "spare")]


def words(tokens, word="the "):
    return word * tokens


class Prompt:
    """One list of messages. Its usage is a quarter of the length of its JSON."""

    def __init__(self, sent, system, question, tools=None, model="gpt-4o"):
        self.sent, self.tools, self.model = sent, tools, model
        self.messages = [{"role": "system", "content": system}, user(question)]

    def send(self, run, reply=None, reasoning=0, **usage):
        reply = reply or says(words(30))
        kinds = {"system": "system_prompt", "user": "user_messages", "assistant": "history", "tool": "lookup"}
        parts = Counter(tool_definitions=len(json.dumps(self.tools)) // 4 if self.tools else 0)
        for message in self.messages:
            parts[kinds[message["role"]]] += len(json.dumps(message)) // 4
        self.sent.update(parts)
        with run.turn(model=self.model, messages=self.messages, tools=self.tools) as turn:
            turn.record({"choices": [{"message": reply}]})
            turn.usage(
                input_tokens=parts.total(), output_tokens=len(json.dumps(reply)) // 4 + reasoning, **usage
            )
        self.messages = [*self.messages, reply]

    def look_up(self, run, **options):
        request, result = uses("lookup", {"page": len(self.messages)}, words(1200))
        self.send(run, request | {"content": words(60)}, **options)
        with run.tool("lookup", {"page": len(self.messages) - 1}) as call:
            call.result = result["content"]
        self.messages.append(result)


def main_prompt(sent, **options):
    return Prompt(sent, words(1100), words(300), TOOLS, **options)


def router(run, sent):
    Prompt(sent, words(80, "one "), words(30)).send(run)
    main = main_prompt(sent)
    main.look_up(run)
    main.send(run)


def side_call(run, sent):
    main = main_prompt(sent)
    main.look_up(run)
    Prompt(sent, words(80, "one "), words(30)).send(run)
    main.look_up(run)
    main.send(run)


def stages(run, sent):
    for stage, size in enumerate((1200, 2500, 5200, 10_500, 21_500, 44_000, 90_000)):
        Prompt(sent, words(50 + stage), words(size)).send(run, cache_read_tokens=0)


def clears_results(run, sent):
    main = main_prompt(sent)
    for _ in range(8):
        main.look_up(run)
        *old, newest = main.messages
        main.messages = [*(m | {"content": "[cleared]"} if m["role"] == "tool" else m for m in old), newest]
    main.send(run)


def reasons_unseen(run, sent):
    main = main_prompt(sent)
    main.look_up(run, reasoning=900)
    main.look_up(run, reasoning=900)
    main.send(run)


def pastes_documents(run, sent):
    with run.tool("lookup", {}) as call:
        call.result = words(2000)
    Prompt(sent, f"Answer from these: {call.result}", words(20)).send(run)


def cost_of(script):
    sent = Counter()
    with tracekit.run("desk", db="desk.duckdb") as run:
        script(run, sent)
    return tracekit.open("desk.duckdb").cost(), sent


@pytest.mark.slow
@pytest.mark.parametrize(
    "script", [router, side_call, stages, clears_results, reasons_unseen, pastes_documents]
)
def test_each_part_is_within_five_points(script):
    cost, sent = cost_of(script)
    found = Counter({part.tool or part.kind: part.share for part in cost.inputs[0].parts})
    assert found.total() == pytest.approx(1, abs=0.001)
    for part in {*found, *sent}:
        assert found[part] == pytest.approx(sent[part] / sent.total(), abs=0.05), part


@pytest.mark.parametrize("content", ["keep", "drop"])
def test_stages_that_grow_do_not_repeat_each_other(monkeypatch, content):
    monkeypatch.setenv("TRACEKIT_CONTENT", content)
    assert not cost_of(stages)[0].savings


def test_an_agent_that_clears_results_is_not_told_to():
    assert not any("drop each" in each.advice for each in cost_of(clears_results)[0].savings)


def test_a_conversation_that_the_provider_keeps_is_not_taken_for_new_prompts():
    def script(run, _):
        for number in range(6):
            messages = [{"role": "system", "content": words(500)}, user(f"{number} {words(100)}")]
            with run.turn(model="gpt-4o", messages=messages) as turn:
                turn.record(words(200))
                turn.usage(input_tokens=600 + 300 * number, output_tokens=200)

    parts = {part.kind: part.tokens for part in cost_of(script)[0].inputs[0].parts}
    assert parts["history"] == pytest.approx(15 * 200, rel=0.05)


def test_a_tool_that_gives_the_answer_is_not_unused():
    assert [each.tool for each in cost_of(router)[0].inputs[0].unused_tools] == ["spare"]


@pytest.mark.parametrize(("model", "is_missed"), [("claude-sonnet-4-5", True), ("claude-haiku-4-5", False)])
def test_a_prompt_too_short_for_the_models_cache_is_no_miss(model, is_missed):
    def script(run, sent):
        main = main_prompt(sent, model=model)
        for _ in range(7):
            main.send(run, cache_read_tokens=0)
            main.messages.append(user("And then?"))

    assert any(each.kind == "cache-missed" for each in cost_of(script)[0].savings) == is_missed


def test_calls_that_start_together_miss_no_cache():
    def script(run, _):
        with ExitStack() as calls:
            for number in range(8):
                messages = [{"role": "system", "content": words(3000)}, user(f"Item {number}")]
                turn = calls.enter_context(run.turn(model="gpt-4o", messages=messages))
                turn.record("Fine.")
                turn.usage(input_tokens=3010, output_tokens=2, cache_read_tokens=0)

    assert not cost_of(script)[0].savings


def test_misses_are_noticed_where_a_count_of_zero_is_left_out():
    def script(run, sent):
        main = main_prompt(sent)
        for number in range(8):
            main.look_up(run, **({"cache_read_tokens": 2000} if number == 1 else {}))

    assert "cache-missed" in {each.kind for each in cost_of(script)[0].savings}
