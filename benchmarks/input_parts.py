"""How far the parts that `tracekit cost` estimates are from those that a real tokenizer counts.

    python -m benchmarks.input_parts TOKENIZER CHATS.jsonl.gz...

Each conversation is given the usage that the tokenizer counts in ChatML. This needs `tokenizers` 1.0, which
downloads the named tokenizer from Hugging Face.
"""

from __future__ import annotations

import gzip
import importlib
import itertools
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tracekit

_CONVERSATIONS = 150  # of each file
_KINDS = {"system": "system_prompt", "user": "user_messages", "assistant": "history"}


def add_usage(messages: list[dict[str, Any]], count: Callable[[str], int]) -> Counter[str]:
    """Put usage on each reply. Returns the tokens that were sent in all, by part or by tool."""
    held: Counter[str] = Counter()
    sent: Counter[str] = Counter()
    tools = {}
    for message in messages:
        role, calls = message["role"], message.get("tool_calls") or []
        tools |= {call["id"]: call["function"]["name"] for call in calls}
        text = f"{message.get('content') or ''}{''.join(json.dumps(call['function']) for call in calls)}"
        if role == "assistant":
            sent += held
            message["usage"] = {"prompt_tokens": held.total(), "completion_tokens": count(text)}
        part = _KINDS.get(role) or tools.get(message.get("tool_call_id"), "")
        held[part] += count(f"{role}\n{text}\n") + 2
    return sent


def main(name: str, paths: list[str]) -> None:
    tokenizer = importlib.import_module("tokenizers").Tokenizer.from_pretrained(name).compile()
    for path in paths:
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            chats = [json.loads(line)["messages"] for line in itertools.islice(lines, _CONVERSATIONS)]
        true = sum(
            (add_usage(chat, lambda text: len(tokenizer.encode(text))) for chat in chats), Counter[str]()
        )
        errors = []
        for content in ("keep", "drop"):
            with tempfile.TemporaryDirectory() as folder:
                log = Path(folder, "chats.jsonl")
                log.write_text("".join(json.dumps({"agent": "a", "messages": chat}) + "\n" for chat in chats))
                store = tracekit.open(Path(folder, "store.duckdb"), content=content)
                store.ingest(log)
                (agent,) = store.cost().inputs
            found = {part.tool or part.kind: part.share for part in agent.parts}
            # Without text, only tool results and replies can be told apart.
            parts = {*true, *found} - (
                {"system_prompt", "user_messages", "not_recorded"} if content == "drop" else set()
            )
            errors.append(max(abs(found.get(part, 0) - true[part] / true.total()) for part in parts))
        print(
            f"{Path(path).name}: largest error {100 * errors[0]:.1f} points; without content {100 * errors[1]:.1f}"
        )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
