"""Numbered agent runs that come out the same every time, whichever way they travel."""

from __future__ import annotations

import hashlib
import json
import random
from collections.abc import Iterable

from tracekit.read.otlp_writer import json_line
from tracekit.spans.span import Span

OLD = range(40)  # in the store before the fault
NEW = range(40, 340)  # on their way in when it strikes

_START_NS = 1_750_000_000 * 10**9


def trace_id(run: int) -> str:
    return hashlib.sha256(b"run %d" % run).hexdigest()[:32]


def agent(run: int) -> str:
    return "billing" if run % 3 else "support"


def spans(run: int) -> list[Span]:
    """The root comes last, as it ends last. Every fifth run loops, so that there are findings."""
    rng, trace = random.Random(run), trace_id(run)
    start, root = _START_NS + run * 600 * 10**9, f"{1:016x}"
    work: list[tuple[str, dict[str, object]]] = []
    for turn in range(rng.randint(1, 7)):
        reply = [{"role": "assistant", "parts": [{"type": "text", "content": rng.randbytes(300).hex()}]}]
        chat = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.input_tokens": rng.randint(100, 900),
            "gen_ai.usage.output_tokens": rng.randint(10, 90),
            "gen_ai.output.messages": json.dumps(reply),
        }
        call: dict[str, object] = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "get_order",
            "gen_ai.tool.call.id": f"call_{turn}",
            "gen_ai.tool.call.arguments": json.dumps({"order": turn if run % 5 else 0}),
            "gen_ai.tool.call.result": rng.randbytes(200).hex() if run % 5 else "Error: no such order",
        }
        work += [("chat gpt-4o", chat), ("execute_tool get_order", call)]
    children = [
        Span(
            trace,
            f"{at + 2:016x}",
            parent_id=root,
            name=name,
            start_ns=start + at * 10**9,
            end_ns=start + (at + 1) * 10**9,
            attributes=attributes,
        )
        for at, (name, attributes) in enumerate(work)
    ]
    about = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent(run)}
    end = children[-1].end_ns
    return [*children, Span(trace, root, name="invoke_agent", start_ns=start, end_ns=end, attributes=about)]


def batches(runs: Iterable[int], size: int) -> list[list[Span]]:
    """So many spans each, which splits most runs between two batches."""
    everything = [span for run in runs for span in spans(run)]
    return [everything[at : at + size] for at in range(0, len(everything), size)]


def log(runs: Iterable[int]) -> bytes:
    """OTLP JSON Lines."""
    return b"".join(map(json_line, batches(runs, 16)))
