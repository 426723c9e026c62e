"""Write a synthetic production log as OTLP JSON Lines, with known faults planted in it.

    python -m benchmarks.workload OUT.jsonl --runs 20000 [--seed 1] [--no-content] [--outcomes]

The right answers go to OUT.jsonl.truth.json. As in real logs, every model call repeats the
whole conversation so far, and one run's spans straddle several lines. The sound agent also
retries and polls, as sound agents do.
The prose is filler: use this for speed, scale and counting, never to judge claim detection.
"""

from __future__ import annotations

import argparse
import itertools
import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

START_NS = 1_793_577_600 * 10**9  # Monday 2026-11-02 00:00 UTC
WEEKS = 4
TURN_CAP = 20
SPANS_PER_LINE = 512
SUPPORT_PATHS = [
    ["find_order", "send_email"],
    ["find_order", "issue_refund", "send_email"],
    ["search_faq", "find_order", "get_policy", "send_email"],
]
TOOLS = {
    "billing": ["get_invoice", "get_payments"],
    "support": ["find_order", "search_faq", "get_policy", "issue_refund", "send_email"],
    "research": ["web_search", "read_page", "lookup_paper"],
    "analyst": ["list_tables", "describe_table", "query_table", "read_chart", "get_metric"],
}


@dataclass
class Plan:
    tools: list[str]
    capped: bool = False
    phantom: bool = False


def plan_run(agent: str, week: int, rng: random.Random) -> Plan:
    """billing is a fixed chain, support has three paths, research has a tail, analyst is sound."""
    tools, roll = TOOLS[agent], rng.random()
    if agent == "billing":
        return Plan(tools if roll < 0.98 else tools[:1])
    if agent == "support":
        if roll < 0.01:
            return Plan(["find_order"], phantom=True)
        return Plan(rng.choice(SUPPORT_PATHS))
    if agent == "research" and roll < (0.12 if week == WEEKS - 1 else 0.04):
        return Plan(["web_search"] * TURN_CAP, capped=True)
    return Plan(rng.choices(tools, k=rng.randint(1, 9)))


def attributes(values: dict[str, Any]) -> list[dict[str, Any]]:
    def encode(value: Any) -> dict[str, Any]:
        if isinstance(value, bool):
            return {"boolValue": value}
        if isinstance(value, int):
            return {"intValue": str(value)}
        return {"stringValue": value if isinstance(value, str) else json.dumps(value)}

    return [{"key": key, "value": encode(value)} for key, value in values.items()]


def text_message(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


class Workload:
    def __init__(self, seed: int, content: bool, outcomes: bool = False) -> None:
        self.rng = rng = random.Random(seed)
        self.content, self.outcomes = content, outcomes
        vocabulary = ["".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(3, 9))) for _ in range(8000)]
        zipf = list(itertools.accumulate(1 / rank for rank in range(1, 8001)))
        self.words = rng.choices(vocabulary, cum_weights=zipf, k=2_000_000)
        self.prompts = {agent: self.prose(200) for agent in TOOLS}
        self.truth: dict[str, Counter[str]] = defaultdict(Counter)

    def prose(self, words: int) -> str:
        at = self.rng.randrange(len(self.words) - words)
        return " ".join(self.words[at : at + words])

    def run(self, start_ns: int) -> list[dict[str, Any]]:
        rng = self.rng
        agent = rng.choice(list(TOOLS))
        plan = plan_run(agent, (start_ns - START_NS) // (7 * 86_400 * 10**9), rng)
        trace_id, root_id = rng.randbytes(16).hex(), rng.randbytes(8).hex()
        spans: list[dict[str, Any]] = []
        clock = start_ns

        def span(name: str, ms: int, facts: dict[str, Any], content: dict[str, Any]) -> None:
            nonlocal clock
            spans.append({
                "traceId": trace_id, "spanId": rng.randbytes(8).hex(), "parentSpanId": root_id,
                "name": name, "kind": 1, "startTimeUnixNano": str(clock),
                "endTimeUnixNano": str(clock := clock + ms * 10**6),
                "attributes": attributes(facts | content if self.content else facts), "status": {},
            })  # fmt: skip

        truth = self.truth[agent]
        history = [text_message("system", self.prompts[agent]), text_message("user", self.prose(30))]
        context, stuck = 450, {"query": self.prose(4)}
        arguments, again, failed = stuck, False, False
        script = plan.tools if plan.capped else [*plan.tools, None]
        for tool, following in zip(script, [*script[1:], None], strict=True):
            call_id = "call_" + rng.randbytes(6).hex()
            if not (plan.capped or again):
                arguments = {"query": self.prose(4)}
            again = agent == "analyst" and tool == following and rng.random() < 0.5
            failed = again and not failed and tool != "get_metric"
            again = failed or (again and tool == "get_metric")
            if tool:
                call = {"type": "tool_call", "id": call_id, "name": tool, "arguments": arguments}
                reply = {"role": "assistant", "parts": [call]}
            else:
                claim = "I have sent the email to the customer. " if agent == "support" else ""
                reply = text_message("assistant", claim + self.prose(40))
            written = rng.randint(20, 90)
            span("chat gpt-4o-mini", rng.randint(300, 2500), {
                "gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai",
                "gen_ai.request.model": "gpt-4o-mini",
                "gen_ai.usage.input_tokens": context, "gen_ai.usage.output_tokens": written,
            }, {
                "gen_ai.tool.definitions": [{"type": "function", "name": t} for t in TOOLS[agent]],
                "gen_ai.input.messages": history,
                "gen_ai.output.messages": [reply | {"finish_reason": "tool_call" if tool else "stop"}],
            })  # fmt: skip
            truth.update(turns=1, input_tokens=context, output_tokens=written)
            if tool:
                result = "no results" if plan.capped else "Error: timeout" if failed else self.prose(80)
                span(f"execute_tool {tool}", rng.randint(10, 800), {
                    "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool,
                    "gen_ai.tool.call.id": call_id,
                }, {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": result})  # fmt: skip
                if failed:
                    spans[-1]["status"] = {"code": 2, "message": "timeout"}
                response = {"type": "tool_call_response", "id": call_id, "response": result}
                history += [reply, {"role": "tool", "parts": [response]}]
                context += written + 130
                truth.update(tool_calls=1)

        root: dict[str, Any] = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent}
        status: dict[str, Any] = {}
        if plan.capped:
            root["error.type"] = "MaxTurnsExceeded"
            status = {"code": 2, "message": f"Max turns ({TURN_CAP}) exceeded"}
        if self.outcomes and rng.random() < 0.8:
            risk = 1 if plan.capped or plan.phantom else 0.4 if "read_chart" in plan.tools else 0.1
            root["tracekit.success"] = succeeded = rng.random() >= risk
            truth.update(failed=int(not succeeded))
        spans.append({
            "traceId": trace_id, "spanId": root_id, "name": f"invoke_agent {agent}", "kind": 1,
            "startTimeUnixNano": str(start_ns), "endTimeUnixNano": str(clock),
            "attributes": attributes(root), "status": status,
        })  # fmt: skip
        phantom = plan.phantom and self.content
        truth.update(runs=1, spans=len(spans), max_turns=int(plan.capped), phantom=int(phantom))
        return spans

    def runs(self, count: int) -> Iterator[list[dict[str, Any]]]:
        """The spans of each of `count` runs, spread evenly over the weeks."""
        gap_ns = WEEKS * 7 * 86_400 * 10**9 // count
        return (self.run(START_NS + index * gap_ns) for index in range(count))


def export_request(spans: list[dict[str, Any]]) -> str:
    resource = {"attributes": attributes({"service.name": "shop"})}
    scope_spans = [{"scope": {"name": "workload"}, "spans": spans}]
    request = {"resourceSpans": [{"resource": resource, "scopeSpans": scope_spans}]}
    return json.dumps(request, separators=(",", ":")) + "\n"


def write(path: Path, runs: int, seed: int = 1, content: bool = True, outcomes: bool = False) -> None:
    workload = Workload(seed, content, outcomes)
    pending: list[dict[str, Any]] = []
    with path.open("w", encoding="utf-8") as out:
        for spans in workload.runs(runs):
            pending += spans
            if len(pending) >= 2 * SPANS_PER_LINE:
                workload.rng.shuffle(pending)
                out.write(export_request(pending[:SPANS_PER_LINE]))
                del pending[:SPANS_PER_LINE]
        out.write(export_request(pending))
    truth = {"total": sum(workload.truth.values(), Counter()), "agents": workload.truth}
    truth_file(path).write_text(json.dumps(truth, indent=1, sort_keys=True) + "\n")


def truth_file(log: Path) -> Path:
    return Path(f"{log}.truth.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--runs", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-content", action="store_true", help="no messages, arguments, results")
    parser.add_argument("--outcomes", action="store_true", help="four runs in five say whether they failed")
    args = parser.parse_args()
    write(args.out, args.runs, args.seed, not args.no_content, args.outcomes)


if __name__ == "__main__":
    main()
