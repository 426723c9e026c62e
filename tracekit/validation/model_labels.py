"""What an assistant says went wrong in a failed run. It is kept apart from people's labels, and is never truth.

Such a label is stored as a verdict, like the judge's, so that pruning a run's content drops its free text too.
"""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from tracekit.core.errors import TracekitError
from tracekit.core.formatting import plural
from tracekit.core.jsontext import as_count, as_dict, as_text, canonical
from tracekit.diagnosis.mast import MODES
from tracekit.store import labels, refresh
from tracekit.store.connection import Connection, column
from tracekit.store.database import Database

_NO_MODE = "other"
KEYS = [f"{labels.MODEL_LABELLED}:{mode}" for mode in (*MODES, _NO_MODE)]


class ModelLabel(msgspec.Struct, frozen=True):
    cause: str  # a few words, the same for runs that failed alike
    reason: str  # the evidence
    step: int | None
    mode: str | None  # of MAST
    model: str | None  # the assistant, as it names itself


def save(database: Database, run_id: str, label: ModelLabel | None) -> bool:
    """Replace the run's model label, or with None remove it. Returns whether it had one."""
    if label and label.mode not in (None, *MODES):
        modes = "; ".join(f"{mode} {name}" for mode, name in MODES.items())
        raise TracekitError(
            f"{label.mode!r} is not a failure mode.", f"leave it out, or choose from: {modes}."
        )
    if label and not (label.cause.strip() and label.reason.strip()):
        raise TracekitError("a label needs a cause and evidence.", "give both.")
    with database.writing() as connection:
        had_one = bool(on_runs(connection, [run_id]))
        values: dict[str, str | None] = dict.fromkeys(KEYS)
        if label:
            values[f"{labels.MODEL_LABELLED}:{label.mode or _NO_MODE}"] = _value(connection, run_id, label)
        changes = [(run_id, labels.VERDICT, key, value) for key, value in values.items()]
        labels.change(connection, changes, refresh.rules_of(connection).group_by == "agent")
    return had_one


def _value(connection: Connection, run_id: str, label: ModelLabel) -> str:
    if column(connection, "SELECT success FROM runs WHERE run_id = ?", [run_id]) != [False]:
        raise TracekitError(
            "only a run that is known to have failed can be labelled, and this one is not.",
            "a person can give it an outcome with `tracekit label RUN --failure`.",
        )
    steps = column(connection, "SELECT count(*) FROM steps WHERE run_id = ?", [run_id])[0]
    if label.step is not None and not 1 <= label.step <= steps:
        raise TracekitError(f"there is no step {label.step}: the run has {plural(steps, 'step')}.")
    said = {"problem": " ".join(label.cause.lower().split()), "reason": label.reason, "step": label.step}
    return canonical(said | {"present": True, "model": label.model, "run_id": run_id})


def on_runs(connection: Connection, run_ids: Iterable[str]) -> dict[str, ModelLabel]:
    """The latest label of each run that has one."""
    found = {}
    stored = labels.on_runs(connection, labels.VERDICT, run_ids)
    for run_id, key, text in stored.filter(stored["key"].is_in(KEYS)).iter_rows():
        value, mode = as_dict(text), key.partition(":")[2]
        found[run_id] = ModelLabel(
            as_text(value.get("problem")) or "",
            as_text(value.get("reason")) or "",
            as_count(value.get("step")) if value.get("run_id") == run_id else None,  # Regrouping renumbers.
            mode if mode in MODES else None,
            as_text(value.get("model")),
        )
    return found
