"""The Python API. Each command is a thin call into it."""

from tracekit.api.functions import diagnose, list_checks, open, scratch, why
from tracekit.api.session import ReadSession
from tracekit.api.store import Store, compare_stores

__all__ = ["ReadSession", "Store", "compare_stores", "diagnose", "list_checks", "open", "scratch", "why"]
