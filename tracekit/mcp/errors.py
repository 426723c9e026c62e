"""A failed call as a reply that says what to do next. Messages can quote runs, so they are masked and fenced."""

from __future__ import annotations

import sys
import traceback

from pydantic import ValidationError

from tracekit.core.errors import TracekitError
from tracekit.core.formatting import printable
from tracekit.mcp.masking import Masker
from tracekit.mcp.pages import Reply
from tracekit.mcp.reader import StoreUnavailable
from tracekit.store.connection import StoreBusy

# The API's hints name commands. The assistant has these tools instead.
_TOOLS = {"`tracekit runs`": "find_runs", "`tracekit why`": "why", "`tracekit show`": "read_run"}
_UNFENCED_TOKENS = 2000


def reply(error: BaseException, masker: Masker) -> Reply:
    if isinstance(error, StoreBusy):
        return Reply(
            (), [f"The store is busy: {masker.line(error.message)}", "hint: call again in a moment."]
        )
    if isinstance(error, StoreUnavailable):
        return Reply((), _lines(error, masker, _UNFENCED_TOKENS))
    if isinstance(error, ValidationError):
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        error = TracekitError(f"{'; '.join(problems)}.", "the tool's input schema says what it takes.")
    if isinstance(error, TracekitError):
        note = "The call failed. The error and hint are tracekit's, but names and values in them may come from runs."
        return Reply(_lines(error, masker), [note], if_cut="")
    print(printable(masker.mask("".join(traceback.format_exception(error)))), file=sys.stderr)
    crash = TracekitError(f"{type(error).__name__}: {error}")
    return Reply(
        _lines(crash, masker), ["The call crashed. The server's log has the traceback. Tell the user."]
    )


def _lines(error: TracekitError, masker: Masker, most: int | None = None) -> list[str]:
    hint = error.hint or ""
    for command, tool in _TOOLS.items():
        hint = hint.replace(command, tool)
    return [f"error: {masker.line(error.message, most)}", *[f"hint: {masker.line(hint, most)}"] * bool(hint)]
