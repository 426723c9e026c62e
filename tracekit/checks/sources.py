"""Where a model could have read a value: in its run's steps, its prompts, or its conversation's other runs."""

from __future__ import annotations

import bisect
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

from tracekit.checks.inputs import Runs
from tracekit.checks.run_tree import Row, rows_of
from tracekit.core.jsontext import as_text
from tracekit.privacy.dropping import DROPPED
from tracekit.spans import attrs, content
from tracekit.spans.span import Span

_COLUMNS = ("run_id", "step", "invocation", "agent", "turn", "kind", "name", "status", "empty", "error")
_CUT = re.compile(r"truncated|elided|omitted|clipped|\b(?:char\w*|lines|tokens|bytes) (?:cut|removed|hidden)")
_WORD = re.compile(r"[\w#](?:[\w.@/+-]*\w)?")
_GAP = r"(?:[\W_]{1,2}| at | dot |%40)?"
_PREFIXED_NUMBER = re.compile(r"\W?(?:[a-z]{0,4}[_-]|[a-z])?0*(\d+)")
_PHONE = re.compile(r"\+?[\d ().-]{10,20}")
_LOCAL_DIGITS = 9
_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())


def steps_by_run(data: Runs, rows: pl.DataFrame) -> Iterator[list[Row]]:
    """The steps of each run that these rows belong to. Lighter than `Runs.view`."""
    steps = data.steps.filter(pl.col("run_id").is_in(rows["run_id"].unique().implode()))
    named = rows_of(steps.select(*_COLUMNS, "text", "arguments", "result"))
    return (list(own) for _, own in itertools.groupby(named, key=lambda step: step["run_id"]))


class GivenText:
    """What users and tools said in a run, as they wrote it. Most values are copied from there letter for letter."""

    def __init__(self, texts: list[str]) -> None:
        self._text = "".join(texts)
        self._starts = [0, *itertools.accumulate(map(len, texts))]

    def has(self, value: str, step: int) -> bool:
        """Whether the value stands before that step, and not as the start of a longer number."""
        at = self._text.find(value, 0, self._starts[step - 1])
        return at >= 0 and not self._text[at + len(value) : at + len(value) + 1].isdigit()


def given_text(data: Runs, run_ids: Iterable[str]) -> Iterator[tuple[str, GivenText]]:
    """Much lighter than `StepText`, which need only be asked about what is not in here."""
    said = pl.when(pl.col("text") != "").then("text").otherwise("result")
    steps = data.steps.filter(pl.col("run_id").is_in(list(run_ids)))
    texts = steps.select(pl.when(pl.col("kind") != "model").then(said).fill_null("") + "\n").to_series()
    start = 0
    for length, run_id in steps["run_id"].rle().struct.unnest().iter_rows():
        yield run_id, GivenText(texts.slice(start, length).to_list())
        start += length


def answer_of(call: Row) -> str:
    return call["result"] or call["error"] or ""


def mentions(text: str, value: str) -> bool:
    """Whether lower-case text holds the value, allowing for the ways in which a model rightly tidies one.

    Case and punctuation may differ, and a number may gain leading zeros, a short prefix or a country code.
    """
    value = value.lower()
    number = _PREFIXED_NUMBER.fullmatch(value)
    if number and number[1] in text and re.search(rf"(?<!\d)0{{0,20}}{number[1]}(?!\d)", text):
        return True
    letters = _squeezed(value)[-_LOCAL_DIGITS if _PHONE.fullmatch(value) else 0 :]
    is_spelled_out = "@" in value and (" dot " in text or "%40" in text)
    if not (is_spelled_out or letters in _squeezed(text)):
        return False
    return re.search(_GAP.join(letters) + (r"(?!\d)" if value[-1].isdigit() else ""), text) is not None


def _squeezed(text: str) -> str:
    """Its ASCII letters and digits."""
    return text.encode("ascii", "ignore").translate(None, _PUNCTUATION).decode()


def near_match(text: str, value: str) -> str | None:
    """The latest word of the text that differs from the value by a slip of a character or two."""
    value = value.lower()
    lowered, half = text.lower(), max(len(value) // 2 - 1, 1)
    if value[:half] not in lowered and value[-half:] not in lowered:
        return None
    words = (
        w
        for w in dict.fromkeys(reversed(_WORD.findall(text if "/" in value else text.replace("/", " "))))
        if abs(len(w) - len(value)) <= 2
    )
    return next((word for word in words if _is_slip(word.lower(), value)), None)


def _is_slip(right: str, wrong: str) -> bool:
    shortest = min(len(right), len(wrong))
    if shortest < 4 or right == wrong:
        return False
    start = next((at for at in range(shortest) if right[at] != wrong[at]), shortest)
    end = next((at for at in range(shortest - start) if right[-1 - at] != wrong[-1 - at]), shortest - start)
    old, new = right[start : len(right) - end], wrong[start : len(wrong) - end]
    is_swap = len(old) == 2 and old == new[::-1]
    return is_swap or max(len(old), len(new)) <= (2 if shortest >= 8 else 1)


class StepText:
    """The text of a run's steps, to be searched up to a call."""

    def __init__(self, steps: list[Row]) -> None:
        self.steps = steps
        self._requests = [step["step"] for step in steps if step["kind"] == "user"]
        self._last_source: list[int] = []  # One list often gives many calls their ids.

    @functools.cached_property
    def _lowered(self) -> list[str]:
        return [_text_of(step).lower() for step in self.steps]

    def _read_before(self, call: Row) -> Iterator[int]:
        """The places of the steps that could have given the call a value, latest first.

        The agent's own words count only once the user has answered them. Results of the call's own turn
        count, because some logs put several turns into one.
        """
        asked = bisect.bisect(self._requests, call["step"])
        last_request = self._requests[asked - 1] if asked else 0
        for at in range(call["step"] - 2, -1, -1):
            if self.steps[at]["kind"] != "model" or at < last_request:
                yield at

    def holds(self, call: Row, value: str) -> bool:
        exact = value.lower()
        likeliest = [at for at in self._last_source if at < call["step"] - 1]
        for at in itertools.chain(likeliest, self._read_before(call)):
            text = self._lowered[at]
            if (found := text.find(exact)) >= 0 and not text[found + len(exact) :][:1].isdigit():
                self._last_source = [at]
                return True
        return mentions("\n".join(self._lowered[at] for at in self._read_before(call)), value)

    def before(self, call: Row) -> str:
        return "\n".join(_text_of(self.steps[at]) for at in reversed(list(self._read_before(call))))

    def asked(self, call: Row) -> str:
        """What users had said by then."""
        return "\n".join(self.steps[step - 1]["text"] or "" for step in self._requests if step < call["step"])

    def is_readable(self, call: Row) -> bool:
        """Whether the request, and the result of every call before this one, were recorded."""
        earlier = [self.steps[at] for at in self._read_before(call)]
        asked = self.asked(call)
        return (
            bool(asked.strip())
            and DROPPED not in asked
            and all(s["result"] is not None or s["error"] for s in earlier if s["kind"] == "tool")
        )

    def is_cut(self, call: Row) -> bool:
        """Whether the log may have shortened something that the model read whole."""
        return any(_CUT.search(self._lowered[at]) for at in self._read_before(call))


def _text_of(step: Row) -> str:
    return step["text"] or f"{step['arguments'] or ''}\n{answer_of(step)}"


@dataclass(frozen=True)
class Prompts:
    """What a run's models read and wrote beyond its steps, in lower case."""

    given: str  # system prompts, history, and the conversation's other runs
    tools: str  # their definitions
    written: str  # the replies and calls as the models wrote them, before any code added to them
    has_instructions: bool


def prompts_of(data: Runs, runs: Iterable[StepText]) -> dict[str, Prompts]:
    """Run id -> its prompts. This reads spans, so ask only about runs whose steps leave a doubt."""
    steps = {run.steps[0]["run_id"]: run.steps for run in runs}
    if not steps or data.read_spans is None:
        return {}
    is_wanted = pl.col("run_id").is_in(list(steps))
    rows = data.runs.filter(is_wanted).select("run_id", "trace_ids", "conversation_id", "started_at")
    traces = data.read_spans({trace_id for ids in rows["trace_ids"].to_list() for trace_id in ids})
    offers = data.invocations.filter(is_wanted).group_by("run_id")
    definitions = dict(offers.agg(pl.col("tool_definitions").drop_nulls().unique()).iter_rows())
    others = _other_runs(data, rows)
    return {
        run_id: _prompts(
            [span for trace_id in trace_ids for span in traces[trace_id]],
            steps[run_id],
            others.get(run_id, []),
            definitions.get(run_id, []),
        )
        for run_id, trace_ids, *_ in rows.iter_rows()
        if all(trace_id in traces for trace_id in trace_ids)
    }


def _other_runs(data: Runs, runs: pl.DataFrame) -> dict[str, list[str]]:
    """Run id -> the requests and results of its conversation's earlier runs, which a provider may keep."""
    place = ("conversation_id", "run_started_at", pl.col("run_id").alias("other"))
    texts = [data.earlier_calls.select(*place, text="result")]
    if data.earlier_requests is not None:
        texts.append(data.earlier_requests.select(*place, "text"))
    is_earlier = (pl.col("run_started_at") <= pl.col("started_at")).fill_null(True)
    joined = runs.join(pl.concat(texts).drop_nulls("text"), on="conversation_id")
    earlier = joined.filter(pl.col("other") != pl.col("run_id"), is_earlier)
    return dict(earlier.group_by("run_id").agg("text").iter_rows())


def _prompts(spans: list[Span], steps: list[Row], given: list[str], tools: list[str]) -> Prompts:
    instructions: set[str | None] = set()
    heard: set[str | None] = set()
    written: set[str | None] = set()
    for span in spans:
        if content.is_tool(span) or content.is_chain_step(span):
            continue
        instructions.add(as_text(content.anywhere(span, attrs.SYSTEM_INSTRUCTIONS)))
        for message in content.input_messages(span):
            (instructions if message.role == "system" else heard).add(message.text)
            heard.update(result.text for result in message.results)
        if reply := content.output_message(span):
            written.update((reply.text, *(as_text(request.arguments) for request in reply.requests)))
    # What is in a step is judged in its order: an error that quotes a value is not that value's source.
    heard -= written | {text for step in steps for text in (step["text"], step["result"], step["error"])}
    return Prompts(
        "\n".join(filter(None, (*given, *instructions, *heard))).lower(),
        "\n".join(tools).lower(),
        "\n".join(filter(None, written)).lower(),
        any(instructions),
    )
