"""The sample agents: one loop, and a script for each that plays the model's part."""

from __future__ import annotations

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tracekit.demo.clock import SampleProvider
from tracekit.record.loop import Run, run

MODEL = "gpt-4o"


class Use(NamedTuple):
    """A scripted tool call. A callable result is a sub-agent to run."""

    tool: str
    arguments: dict[str, Any]
    result: str | Callable[[], str]


@dataclass
class Stage:
    provider: SampleProvider
    chance: random.Random
    is_last_week: bool

    def play(
        self,
        agent: str,
        tools: list[str],
        request: str,
        uses: list[Use],
        answer: str,
        ok: bool = True,
        **options: Any,
    ) -> str:
        """Run the agent loop until the script answers or the turns run out."""
        with run(agent, tools=tools, tracer_provider=self.provider, span_content=True, **options) as current:
            news: list[dict[str, Any]] = [{"role": "user", "content": request}]
            for number in current.turns():
                use = uses[number - 1] if number <= len(uses) else None
                self._ask_model(current, number, news, use, answer)
                if use is None:
                    current.outcome(success=ok)
                    return answer
                with current.tool(use.tool, use.arguments) as call:
                    self.provider.wait(self.chance.uniform(0.05, 0.9))
                    call.result = use.result() if callable(use.result) else use.result
                news = [{"role": "tool", "tool_call_id": call.call_id, "content": call.result}]
            current.outcome(success=False)
            return ""

    def _ask_model(
        self, current: Run, number: int, news: list[dict[str, Any]], use: Use | None, answer: str
    ) -> None:
        message: dict[str, Any] = {"role": "assistant", "content": None if use else answer}
        if use:
            function = {"name": use.tool, "arguments": json.dumps(use.arguments)}
            message["tool_calls"] = [{"id": f"call_{self.chance.getrandbits(32):x}", "function": function}]
        with current.turn(MODEL, provider="openai", messages=news) as turn:
            self.provider.wait(self.chance.uniform(0.4, 2.2))
            usage = {"prompt_tokens": 900 + 420 * number, "completion_tokens": self.chance.randint(25, 110)}
            choice = {"message": message, "finish_reason": "tool_calls" if use else "stop"}
            turn.record({"model": MODEL, "choices": [choice], "usage": usage})


def invoices(stage: Stage) -> None:
    """Always the same two steps: a fixed pipeline that needs no agent."""
    number = f"INV-{stage.chance.randint(1000, 9999)}"
    uses = [
        Use("get_invoice", {"invoice": number}, '{"total": 240.0, "due": "2026-06-01"}'),
        Use("list_payments", {"invoice": number}, '[{"amount": 100.0}]'),
    ]
    answer = f"Invoice {number} has $140 left to pay by 1 June."
    stage.play(
        "invoices", ["get_invoice", "list_payments"], f"What is owed on {number}?", uses, answer, max_turns=8
    )


def support(stage: Stage) -> None:
    """Now and then it reports a refund that the payment gateway turned down.

    It also refunds orders that the policy excludes, when it has not read the policy. Nothing in such a run looks
    wrong, so no check can see this: only the outcomes show it.
    """
    chance = stage.chance
    number = chance.randint(1000, 9999)
    order = {"order": f"A-{number}"}
    optional = [
        Use("search_policy", {"topic": "returns"}, "Returns are accepted for 30 days."),
        Use("track_parcel", order, "Delivered on Tuesday."),
        Use("get_customer", order, '{"tier": "plus"}'),
    ]
    uses = [Use("find_order", order, '{"total": 59.0}'), *chance.sample(optional, chance.randint(0, 3))]
    answer, is_declined = f"Order {order['order']} arrived on Tuesday and can be returned for 30 days.", False
    breaks_policy = False
    if chance.random() < 0.5:
        is_declined = chance.random() < 0.06
        breaks_policy = number % 5 < 4 and optional[0] not in uses
        uses.append(
            Use("issue_refund", order, "Error: the gateway declined" if is_declined else '{"ok": true}')
        )
        answer = f"I've refunded order {order['order']}. The $59 should reach your card in three days."
    tools = ["find_order", "issue_refund", *(use.tool for use in optional)]
    request = f"Order {order['order']} is not what I expected."
    stage.play("support", tools, request, uses, answer, ok=not (is_declined or breaks_policy), max_turns=10)


def research(stage: Stage) -> None:
    """When a search finds nothing it searches again until the cap. In the last week that happens more."""
    chance = stage.chance
    topic = chance.choice(["heat pumps", "tidal power", "sodium batteries", "green steel"])
    if chance.random() < (0.22 if stage.is_last_week else 0.04):
        uses = [Use("web_search", {"query": f"{topic} cost 2031"}, "No results.")] * 12
    else:
        uses = [
            _lookup(chance, ["web_search", "read_page", "find_paper"], n) for n in range(chance.randint(2, 7))
        ]
    tools = ["web_search", "read_page", "find_paper"]
    stage.play(
        "research",
        tools,
        f"What is the cost of {topic}?",
        uses,
        f"Three sources agree that {topic} got cheaper.",
        max_turns=12,
    )


def analyst(stage: Stage) -> None:
    """A sound agent, which should draw no finding."""
    tools = ["list_tables", "describe_table", "query_table", "read_chart"]
    uses = [_lookup(stage.chance, tools, n) for n in range(stage.chance.randint(1, 6))]
    stage.play(
        "analyst",
        tools,
        "Why did sign-ups dip?",
        uses,
        "The dip is in one region and one week.",
        max_turns=12,
    )


def newsroom(stage: Stage) -> None:
    """An editor with two workers, who fail in each of MAST's three families."""
    chance = stage.chance
    story = chance.choice(["bridge repairs", "school budget", "ferry timetable"])
    fault = chance.choices(["none", "repeats", "pretends", "gives nothing"], [82, 6, 6, 6])[0]
    sources = ["search_archive", "read_minutes", "read_page"]

    def report() -> str:
        uses = [_lookup(chance, sources, n) for n in range(chance.randint(1, 5))]
        if fault == "repeats":
            uses += [Use("read_page", {"url": "/council/agenda"}, "Error: 403 Forbidden")] * 4
        notes = "" if fault == "gives nothing" else f"The council settled the {story} on Tuesday, by 7 to 2."
        return stage.play("reporter", sources, f"Find the facts on the {story}.", uses, notes, max_turns=12)

    def publish() -> str:
        tools = ["check_style", "find_photo", "read_draft", "publish_article"]
        uses = [_lookup(chance, tools[:3], n) for n in range(chance.randint(1, 4))]
        uses += [] if fault == "pretends" else [Use("publish_article", {"story": story}, '{"id": 41}')]
        return stage.play("publisher", tools, f"Publish the {story}.", uses, "I've published the article.")

    desk = ["read_inbox", "list_stories", "read_calendar"]
    uses = [
        *(_lookup(chance, desk, n) for n in range(chance.randint(0, 3))),
        Use("ask_reporter", {"story": story}, report),
        Use("ask_publisher", {"story": story}, publish),
    ]
    tools = [*desk, "ask_reporter", "ask_publisher"]
    answer = f"The {story} made today's front page."
    stage.play("editor", tools, f"Cover the {story}.", uses, answer, ok=fault in ("none", "repeats"))


def _lookup(chance: random.Random, tools: list[str], number: int) -> Use:
    return Use(
        chance.choice(tools), {"query": f"question {number + 1}"}, f"{chance.randint(2, 900)} matching rows"
    )


SAMPLES: tuple[Callable[[Stage], None], ...] = (invoices, support, research, analyst, newsroom)
