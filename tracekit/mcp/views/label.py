"""Save or remove the assistant's label on a failed run."""

from __future__ import annotations

from tracekit.core.errors import TracekitError
from tracekit.mcp.pages import Reply
from tracekit.mcp.reader import Call
from tracekit.store.selection import find_run
from tracekit.validation import model_labels
from tracekit.validation.model_labels import ModelLabel


def reply(call: Call, run: str, label: ModelLabel | None) -> Reply:
    with call.reader.database.reading() as connection:
        run_id = find_run(connection, run)
    if run_id is None:
        raise TracekitError(
            f"there is no run {run!r}.", 'find_runs(reason="unexplained") lists runs to label.'
        )
    had_one = model_labels.save(call.reader.writer(), run_id, call.masker.strings(label))
    place = call.place(run_id)
    if label is None:
        return Reply(
            (), [f"Removed the model's label from {place}." if had_one else f"{place} had no model's label."]
        )
    instead = ", in place of the earlier one" * had_one
    return Reply(
        (), [f"Saved on {place} as model-labelled{instead}. People's labels and all counts are unchanged."]
    )
