"""Delete the damaged lines that were set aside in the inbox, along with the runs that a prune deletes."""

from __future__ import annotations

import re
from collections.abc import Collection
from datetime import datetime

from tracekit.record import inbox

_TRACE_ID = re.compile(rb"[0-9a-f]{32}")


def prune(folder: inbox.Inbox, trace_ids: Collection[str], before: datetime | None, everything: bool) -> None:
    """Delete every file, or those from `before` a time, and in the others each line that names one of the traces."""
    for path in folder.files(inbox.DAMAGED_SUFFIX):
        is_old = everything or (before is not None and path.stat().st_mtime < before.timestamp())
        lines = [] if is_old else path.read_bytes().splitlines()
        kept = [line for line in lines if not any(id.decode() in trace_ids for id in _TRACE_ID.findall(line))]
        if not kept:
            path.unlink(missing_ok=True)
        elif len(kept) < len(lines):
            path.write_bytes(b"\n".join(kept))
