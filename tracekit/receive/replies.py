"""OTLP's replies: success, partial success and refusal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)

Signal = Literal["traces", "logs"]

JSON = "application/json"
PROTOBUF = "application/x-protobuf"

# HTTP status -> google.rpc.Code
_CODES = {400: 3, 401: 16, 404: 12, 405: 12, 408: 4, 413: 8, 415: 3, 500: 13, 503: 14}


class Refusal(Exception):
    """A refused request: none of it was stored. The message never quotes the request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status, self.message, self.code = status, message, _CODES[status]

    def encoded(self, media_type: str) -> bytes:
        """A google.rpc.Status."""
        if media_type == JSON:
            return msgspec.json.encode({"code": self.code, "message": self.message})
        # On the wire both are an integer in field 1 and a string in field 2, which spares a dependency.
        same = ExportTracePartialSuccess(rejected_spans=self.code, error_message=self.message)
        return same.SerializeToString()


def too_large(limit: int, when: str = "") -> Refusal:
    advice = "send smaller batches (OTEL_BSP_MAX_EXPORT_BATCH_SIZE) or raise --max-request-mb"
    return Refusal(413, f"the request is larger than {limit >> 20} MB{when}; {advice}")


@dataclass(frozen=True)
class Receipt:
    """An accepted request, and how many of its spans or log records were rejected."""

    signal: Signal
    rejected: int = 0
    reason: str = ""

    def encoded(self, media_type: str) -> bytes:
        if not self.rejected:
            return b"{}" if media_type == JSON else b""
        if media_type == JSON:
            key = "rejectedSpans" if self.signal == "traces" else "rejectedLogRecords"
            return msgspec.json.encode(
                {"partialSuccess": {key: str(self.rejected), "errorMessage": self.reason}}
            )
        # The response for logs has the same fields under other names.
        partial = ExportTracePartialSuccess(rejected_spans=self.rejected, error_message=self.reason)
        return ExportTraceServiceResponse(partial_success=partial).SerializeToString()
