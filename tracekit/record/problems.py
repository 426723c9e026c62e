"""Recording reports its problems on the "tracekit" logger and never raises them into the agent."""

from __future__ import annotations

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from tracekit.core import config, config_loading
from tracekit.core.errors import TracekitError
from tracekit.record.forks import PerProcess

REPORT_SECONDS = 30.0

logger = logging.getLogger("tracekit")


@functools.lru_cache(maxsize=256)
def warn_once(message: str) -> None:
    logger.warning("%s", message)


@contextlib.contextmanager
def logged(action: str) -> Iterator[None]:
    """Log an error in place of raising it. Only its type is named, since its text may quote a prompt."""
    try:
        yield
    except Exception as error:
        warn_once(f"tracekit could not {action} ({type(error).__name__}). The DEBUG log has the traceback.")
        logger.debug("tracekit could not %s", action, exc_info=True)


def settings_or_defaults() -> config.Settings:
    try:
        return config_loading.load()
    except (TracekitError, OSError) as error:
        # The broken settings may have asked for privacy, and stored content cannot be unstored.
        logger.warning("tracekit is recording with its default settings, and without content: %s", error)
        return config.Settings(content="drop")


class Losses(PerProcess):
    """The spans that did not reach one store.

    Counting is separate from reporting, so that log handlers never run under a writer's lock.
    """

    def __init__(self, db: Path) -> None:
        self._db = db
        super().__init__()

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self.total = 0
        self._reported = 0
        self._cause = ""
        self._quiet_until = 0.0

    def add(self, count: int, cause: str) -> None:
        with self._lock:
            self.total += count
            self._cause = cause

    def report(self) -> None:
        """Log the running count if it has grown, unless it was logged a moment ago."""
        with self._lock:
            if self.total == self._reported or time.monotonic() < self._quiet_until:
                return
            self._reported, self._quiet_until = self.total, time.monotonic() + REPORT_SECONDS
        self._log("so far")

    def report_total(self) -> None:
        with self._lock:
            self._reported, self._quiet_until = self.total, 0.0
        if self.total:
            self._log("in total")

    def _log(self, extent: str) -> None:
        spans = "1 span" if self.total == 1 else f"{self.total:,} spans"
        logger.warning("tracekit lost %s %s for %s: %s", spans, extent, self._db, self._cause)
