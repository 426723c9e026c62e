"""Pass a span's content to tracekit's exporters without exposing it to the application's other exporters."""

from __future__ import annotations

import threading
from collections import OrderedDict
from dataclasses import dataclass

from opentelemetry.trace import SpanContext

from tracekit.record.forks import PerProcess

MAX_SPANS = 10_000
MAX_CHARACTERS = 64 * 2**20


@dataclass(slots=True)
class _Parcel:
    content: dict[str, str]
    size: int
    readers: int


class SideChannel(PerProcess):
    """Holds content until every reader has taken it. When full, it drops the oldest."""

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._parcels: OrderedDict[tuple[int, int], _Parcel] = OrderedDict()
        self._size = 0

    def put(self, span: SpanContext, content: dict[str, str], readers: int) -> None:
        parcel = _Parcel(content, sum(map(len, content.values())), readers)
        with self._lock:
            self._parcels[span.trace_id, span.span_id] = parcel
            self._size += parcel.size
            while len(self._parcels) > MAX_SPANS or (self._size > MAX_CHARACTERS and len(self._parcels) > 1):
                self._size -= self._parcels.popitem(last=False)[1].size

    def take(self, span: SpanContext) -> dict[str, str]:
        key = span.trace_id, span.span_id
        with self._lock:
            parcel = self._parcels.get(key)
            if parcel is None:
                return {}
            parcel.readers -= 1
            if parcel.readers <= 0 and self._parcels.pop(key, None) is not None:
                self._size -= parcel.size
            return parcel.content


side_channel = SideChannel()
