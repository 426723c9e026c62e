"""The process that a receiver starts for one look. It reads its settings from stdin."""

from __future__ import annotations

import logging
import sys
from datetime import UTC, datetime

import msgspec

from tracekit.alerts import delivery, messages, runner
from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError
from tracekit.core.progress import no_progress
from tracekit.ingest.pipeline import catch_up
from tracekit.store.database import Database

log = logging.getLogger("tracekit")


def main() -> int:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    log.addHandler(handler)  # Not on the root logger, where apprise's lines could show a URL.
    settings = msgspec.json.decode(sys.stdin.buffer.read(), type=Settings)
    database = Database(settings)
    try:
        to = delivery.destinations(settings.alert_to)
        if not (database.exists() or database.inbox.files()):
            return 0
        catch_up(database, no_progress)
        content, weekly = settings.alerts.content, settings.alerts.weekly
        result = runner.look(database, to, datetime.now(UTC), no_progress, content=content, weekly=weekly)
    except TracekitError as error:
        log.warning("could not look for alerts: %s %s", error.message, error.hint or "")
        return 2
    for alert in result.alerts:
        print("\n  ".join(messages.lines(alert)), flush=True)
    for problem in result.problems:
        log.warning("%s", problem)
    return 2 if result.problems else 0


if __name__ == "__main__":
    sys.exit(main())
