"""How a run's calls differ from the expected ones: a missing call, an extra write or a wrong argument."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from tracekit.core.jsontext import as_dict, as_list, canonical
from tracekit.explain import arguments
from tracekit.explain.loading import RunData
from tracekit.explain.traits import SCHEMA
from tracekit.privacy.dropping import DROPPED
from tracekit.spans.content import HIDDEN

STATED, PEERS = "stated", "peers"  # A trait's `value`: where the expected calls came from.
OF_WRITES = ("missing-write", "extra-write", "wrong-argument")
KINDS = (*OF_WRITES, "missing-call")
is_peers = pl.col("kind").is_in(KINDS) & (pl.col("value") == PEERS)
_MOST_REFERENCES = 4  # The different ways of doing a task that a run is compared with.
_MOST_PAIRS = 2500  # Beyond this many pairs of calls of one tool, they are paired in order.


class Call(NamedTuple):
    tool: str
    arguments: dict[str, Any] | None  # None where they were not recorded, or do not matter
    step: int | None = None
    failed: bool = False


class Difference(NamedTuple):
    kind: str
    tool: str
    argument: str = ""
    step: int | None = None
    seen: str | None = None
    expected: str | None = None


def traits(data: RunData) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each run's differences, the first of each kind, and the runs that could be compared: row, value."""
    found, compared = every_difference(data)
    return found.unique(["row", "kind", "subject", "detail"], keep="first", maintain_order=True), compared


def every_difference(data: RunData) -> tuple[pl.DataFrame, pl.DataFrame]:
    """As `traits`, with a row for each call that differs."""
    whole = data.runs.filter("records_tools", ~pl.col("spans_missing"))
    calls = _calls(data)
    rows: list[tuple[Any, ...]] = []
    compared: list[tuple[int, str]] = []

    def add(row: int, basis: str, found: list[Difference]) -> None:
        compared.append((row, basis))
        rows.extend((row, kind, tool, name, basis, *rest) for kind, tool, name, *rest in found)

    is_write = data.writes.__contains__
    for row, text in whole.select("row", "expected").drop_nulls().iter_rows():
        expected = [Call(each["tool"], each.get("arguments")) for each in as_list(text)]
        add(row, STATED, differences(expected, calls[row], is_write))
    tasks = (
        whole.filter(pl.col("task_id").is_not_null())
        .group_by("agent", "task_id")
        .agg("row", "success", is_stated=pl.col("expected").is_not_null())
        .filter(pl.col("success").list.any(), pl.col("row").list.len() > 1, ~pl.col("is_stated").list.all())
    )
    has_writes = set(data.runs[data.calls.filter("is_write")["row"].unique()]["agent"])
    for agent, _, members, outcomes, stated in tasks.iter_rows():
        if agent in has_writes:
            made = {row: [call for call in calls[row] if is_write(call.tool)] for row in members}
            successes = [row for row, ok in zip(members, outcomes, strict=True) if ok]
            asked = [row for row, is_stated in zip(members, stated, strict=True) if not is_stated]
            for row, found in _against_peers(made, successes, asked):
                add(row, PEERS, found)
    return (
        pl.DataFrame(rows, SCHEMA, orient="row"),
        pl.DataFrame(compared, {"row": pl.UInt32, "value": pl.String}, orient="row"),
    )


def _calls(data: RunData) -> dict[int, list[Call]]:
    calls: dict[int, list[Call]] = defaultdict(list)
    for row, step, tool, failed, text in data.arguments.sort("row", "step").iter_rows():
        is_unknown = not text or text.startswith(DROPPED) or text in HIDDEN
        calls[row].append(Call(tool, None if is_unknown else as_dict(text), step, failed))
    return calls


def _against_peers(
    writes: dict[int, list[Call]], successes: list[int], rows: list[int]
) -> Iterator[tuple[int, list[Difference]]]:
    """Compare each run of a task with the nearest of the other runs that succeeded."""
    done = {row: [call for call in calls if not call.failed] for row, calls in writes.items()}
    keys = {row: canonical([call[:2] for call in calls]) for row, calls in done.items()}
    counts = Counter(keys[row] for row in successes)
    examples = {keys[row]: done[row] for row in successes}
    usual, succeeded = counts.most_common(_MOST_REFERENCES + 1), set(successes)
    for row in rows:
        own = keys[row] if row in succeeded else None
        if counts[keys[row]] > (own is not None):
            yield row, []
        elif references := [examples[key] for key, _ in usual if key != own][:_MOST_REFERENCES]:
            yield row, min((differences(each, writes[row], lambda _: True) for each in references), key=len)


def differences(
    expected: Sequence[Call], calls: Sequence[Call], is_write: Callable[[str], bool]
) -> list[Difference]:
    """A call that failed was not made. Order does not matter, and neither do extra lookups."""
    found: list[Difference] = []
    for tool in dict.fromkeys(call.tool for call in (*expected, *calls)):
        wanted = [call for call in expected if call.tool == tool]
        tried = [call for call in calls if call.tool == tool]
        made = [call for call in tried if not call.failed]
        # Among several lookups, one with other arguments is another lookup, not a wrong one.
        may_differ = is_write(tool) or len(wanted) == len(made) == 1
        pairs = _pair(wanted, made, may_differ)
        for at, (index, wrong) in pairs.items():
            given, asked = made[index].arguments or {}, wanted[at].arguments or {}
            for name in wrong:
                seen, right = arguments.contrast(name, given.get(name), asked[name])
                found.append(Difference("wrong-argument", tool, name, made[index].step, seen, right))
        failure = next((call.step for call in reversed(tried) if call.failed), None)
        found += [
            Difference(
                "missing-write" if is_write(tool) else "missing-call", tool, "", failure, None, _spelled(call)
            )
            for at, call in enumerate(wanted)
            if at not in pairs
        ]
        if is_write(tool):
            paired = {index for index, _ in pairs.values()}
            found += [
                Difference("extra-write", tool, "", call.step, _spelled(call))
                for index, call in enumerate(made)
                if index not in paired
            ]
    return found


def _pair(wanted: list[Call], made: list[Call], may_differ: bool) -> dict[int, tuple[int, list[str]]]:
    """Expected call -> the call that is most like it, and the arguments that differ."""
    candidates = (
        [(at, index) for at in range(len(wanted)) for index in range(len(made))]
        if (len(wanted) * len(made) <= _MOST_PAIRS)
        else [(at, at) for at in range(min(len(wanted), len(made)))]
    )
    scored = [(_wrong(wanted[at], made[index]), at, index) for at, index in candidates]
    # The most specific expectations choose first, so that a bare tool name does not take their call.
    scored.sort(key=lambda each: (len(each[0]), -len(wanted[each[1]].arguments or ())))
    pairs: dict[int, tuple[int, list[str]]] = {}
    taken = set()
    for wrong, at, index in scored:
        if at not in pairs and index not in taken and (may_differ or not wrong):
            pairs[at] = index, wrong
            taken.add(index)
    return pairs


def _spelled(call: Call) -> str:
    return arguments.spelled(call.arguments or {})


def _wrong(wanted: Call, made: Call) -> list[str]:
    if wanted.arguments is None or made.arguments is None:
        return []
    return arguments.wrong(made.arguments, wanted.arguments)
