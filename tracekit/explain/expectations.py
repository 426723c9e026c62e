"""How a run's calls differ from the expected ones: a missing call, an extra write or a wrong argument."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from tracekit.core.jsontext import as_dict, as_list, canonical
from tracekit.explain import arguments
from tracekit.explain.loading import Piece, RunData
from tracekit.explain.pieces import hashed
from tracekit.explain.traits import SCHEMA
from tracekit.privacy.dropping import DROPPED
from tracekit.spans.content import HIDDEN

STATED, PEERS = "stated", "peers"  # A trait's `value`: where the expected calls came from.
OF_WRITES = ("missing-write", "extra-write", "wrong-argument")
KINDS = (*OF_WRITES, "missing-call")
is_peers = pl.col("kind").is_in(KINDS) & (pl.col("value") == PEERS)
_IS_WHOLE = pl.col("records_tools") & ~pl.col("spans_missing")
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


def traits(data: RunData) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """For each piece: its runs' differences, the first of each kind, and the runs that could be compared."""
    for found, compared in every_difference(data):
        yield found.unique(["row", "kind", "subject", "detail"], keep="first", maintain_order=True), compared


def every_difference(data: RunData) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """As `traits`, with a row for each call that differs. The compared runs have the columns row and value."""
    references = _references(data)
    for piece in data.pieces:
        rows: list[tuple[Any, ...]] = []
        compared: list[tuple[int, str]] = []
        for basis, runs in (
            (STATED, _against_stated(data, piece)),
            (PEERS, _against_peers(data, piece.share(references))),
        ):
            for row, found in runs:
                compared.append((row, basis))
                rows.extend((row, kind, tool, name, basis, *rest) for kind, tool, name, *rest in found)
        yield (
            pl.DataFrame(rows, SCHEMA, orient="row"),
            pl.DataFrame(compared, {"row": pl.UInt32, "value": pl.String}, orient="row"),
        )


def _against_stated(data: RunData, piece: Piece) -> Iterator[tuple[int, list[Difference]]]:
    runs = data.runs_of(piece, "expected", "records_tools", "spans_missing")
    runs = runs.filter(_IS_WHOLE).select("row", "expected").drop_nulls()
    calls = _calls(piece.arguments().join(runs, on="row", how="semi"))
    for row, text in runs.iter_rows():
        expected = [Call(each["tool"], each.get("arguments")) for each in as_list(text)]
        yield row, differences(expected, calls[row], data.writes.__contains__)


def _against_peers(data: RunData, runs: pl.DataFrame) -> Iterator[tuple[int, list[Difference]]]:
    """Compare each run with the nearest of its references."""
    differing = runs.filter(pl.col("references").list.len() > 0)
    writes = _writes(data, data.pieces, pl.concat([differing["row"], differing["references"].explode()]))
    for row, references in runs.iter_rows():
        found = (differences(_done(writes[each]), writes[row], lambda _: True) for each in references)
        yield row, min(found, key=len, default=[])


def _references(data: RunData) -> pl.DataFrame:
    """The runs to compare with others of their task: row, and references.

    A reference is a run that succeeded in one of the task's usual ways. A run that did just as a success has none.
    """
    runs = _peers(data)
    ways = (
        runs.filter("success")
        .group_by("task", "way")
        .agg(successes=pl.len(), first=pl.col("row").min(), reference=pl.col("row").max())
    )
    usual = (
        ways.sort("successes", "first", descending=[True, False])
        .filter(pl.int_range(pl.len()).over("task") <= _MOST_REFERENCES)
        .group_by("task")
        .agg(references="reference")
    )
    # A success is no reference for itself.
    is_alike = pl.col("successes").fill_null(0) > pl.col("success").cast(pl.UInt32)
    asked = runs.filter(~pl.col("is_stated")).join(ways, on=["task", "way"], how="left")
    others = (
        asked.filter(~is_alike)
        .select("row", "task", own="reference")
        .join(usual, on="task")
        .explode("references")
        .filter(pl.col("references").ne_missing(pl.col("own")))
        .group_by("row")
        .agg(pl.col("references").head(_MOST_REFERENCES))
    )
    none = pl.lit([], others.schema["references"])
    return pl.concat([others, asked.filter(is_alike).select("row", references=none)])


def _peers(data: RunData) -> pl.DataFrame:
    """The runs of tasks that have a success: row, task, success, is_stated and way (a hash of the run's writes)."""
    runs = (
        data.runs.lazy()
        .filter(_IS_WHOLE, pl.col("task_id").is_not_null(), pl.col("agent").is_not_null())
        .select(
            "row",
            pl.col("success").fill_null(False),
            pl.col("agent").hash(),
            task=hashed("agent", "task_id"),
            is_stated=pl.col("expected").is_not_null(),
        )
        .collect()
        .filter((pl.col("success").any() & (pl.len() > 1) & ~pl.col("is_stated").all()).over("task"))
    )
    writers: set[int] = set()
    ways = [runs.clear().with_columns(way=pl.lit(0, pl.Int64))]
    for piece in data.pieces if runs.height else ():
        writing = piece.calls().filter("is_write")
        writers.update(
            data.runs_of(piece, "agent").join(writing, on="row", how="semi")["agent"].unique().hash()
        )
        own = piece.share(runs)
        writes = _writes(data, [piece], own["row"])
        keys = [hash(canonical([call[:2] for call in _done(writes[row])])) for row in own["row"]]
        ways.append(own.with_columns(way=pl.Series(keys, dtype=pl.Int64)))
    return pl.concat(ways).filter(pl.col("agent").is_in(pl.Series(list(writers), dtype=pl.UInt64).implode()))


def _writes(data: RunData, pieces: list[Piece], rows: pl.Series) -> dict[int, list[Call]]:
    """These runs' calls that change something."""
    is_write = pl.col("tool").is_in(pl.Series(list(data.writes), dtype=pl.String).implode())
    calls: dict[int, list[Call]] = defaultdict(list)
    for piece in pieces if len(rows) else ():
        if len(own := piece.among(rows)):
            calls |= _calls(piece.arguments().filter(is_write, pl.col("row").is_in(own.implode())))
    return calls


def _calls(steps: pl.DataFrame) -> dict[int, list[Call]]:
    calls: dict[int, list[Call]] = defaultdict(list)
    for row, step, tool, failed, text in steps.sort("row", "step").iter_rows():
        is_unknown = not text or text.startswith(DROPPED) or text in HIDDEN
        calls[row].append(Call(tool, None if is_unknown else as_dict(text), step, failed))
    return calls


def _done(calls: list[Call]) -> list[Call]:
    return [call for call in calls if not call.failed]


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
