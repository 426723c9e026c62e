"""Choose the run to compare another with."""

from __future__ import annotations

import difflib
import re
from typing import Any

from tracekit.store.connection import Connection, frame, in_batches, register_ids

Row = dict[str, Any]
_CANDIDATES, _CALLS = 200, 60
_LIKE = "by its request and tool calls"
# Where to look, in order, and what to say of a run that is found there.
_PLACES = (
    ("success AND task_id = a.task AND agent = a.name", "B is a successful run of the same task."),
    (
        "success AND agent = a.name",
        f"No success of the same task is known. B is this agent's most similar successful run, {_LIKE}.",
    ),
    (
        "agent = a.name",
        f"No other run of this agent is known to have succeeded. B is its most similar run, {_LIKE}.",
    ),
    ("true", f"This agent has no other finished run. B is the most similar run of any agent, {_LIKE}."),
)
_NEAREST = f"""
    WITH a AS (SELECT $task::VARCHAR AS task, $agent::VARCHAR AS name, $tools::VARCHAR[] AS tools)
    SELECT batch, run_id, tool_sequence[:{_CALLS}] AS tool_sequence FROM runs, a
    WHERE run_id != $run AND finished AND {{}}
    ORDER BY (task_id = a.task) IS TRUE DESC,
        list_unique(tool_sequence) + len(a.tools) - 2 * len(list_intersect(tool_sequence, a.tools)),
        abs(tool_calls - $calls), run_id
    LIMIT {_CANDIDATES}
"""


def choose(connection: Connection, run: Row) -> tuple[str, str] | None:
    """A run's id, and a sentence on why it was chosen. None if there is no other finished run."""
    tools = run["tool_sequence"] or []
    values = {
        "run": run["run_id"],
        "task": run["task_id"],
        "agent": run["agent"],
        "tools": sorted(set(tools)),
        "calls": run["tool_calls"],
    }
    for condition, why in _PLACES:
        if candidates := frame(connection, _NEAREST.format(condition), values).to_dicts():
            return _most_similar(connection, run["run_id"], tools[:_CALLS], candidates), why
    return None


def _most_similar(connection: Connection, run_id: str, tools: list[str], candidates: list[Row]) -> str:
    register_ids(connection, "candidates", [run_id, *(each["run_id"] for each in candidates)])
    [(batch,)] = connection.execute("SELECT batch FROM runs WHERE run_id = ?", [run_id]).fetchall()
    sql = f"""
        SELECT run_id, arg_min(left(text, 2000), step) FROM steps
        WHERE {in_batches([batch, *(each["batch"] for each in candidates)])} AND kind = 'user' AND step <= 20
            AND run_id IN (FROM candidates) GROUP BY ALL
    """
    words = {
        id: set(re.findall(r"\w+", (text or "").casefold()))
        for id, text in connection.execute(sql).fetchall()
    }
    own = words.get(run_id, set())

    def similarity(other: Row) -> float:
        theirs = words.get(other["run_id"], set())
        calls = difflib.SequenceMatcher(None, tools, other["tool_sequence"] or [], autojunk=False).ratio()
        return calls + len(own & theirs) / (len(own | theirs) or 1)

    return str(max(candidates, key=similarity)["run_id"])
