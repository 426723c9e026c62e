"""The receiver's size and time limits. docs/serve.md states the same numbers."""

from __future__ import annotations

from dataclasses import dataclass

from tracekit.core.errors import TracekitError

MB = 2**20
MAX_REQUEST_MB = 64
CLIENT_TIMEOUT_SECONDS = 30.0
REQUESTS_IN_FLIGHT = 256
DECODERS = 2  # One decodes while the other waits for the disk. More would only add to the memory in use.
GRPC_READERS = 8
GRACE_SECONDS = 10
RETRY_AFTER_SECONDS = 1


@dataclass(frozen=True)
class Limits:
    request_mb: int = MAX_REQUEST_MB
    client_timeout: float = CLIENT_TIMEOUT_SECONDS

    def __post_init__(self) -> None:
        if not 1 <= self.request_mb <= 1024:
            raise TracekitError(f"--max-request-mb is {self.request_mb}.", "choose from 1 to 1024.")
        if not 0 < self.client_timeout <= 3600:
            raise TracekitError(f"--client-timeout is {self.client_timeout}.", "choose above 0, up to 3600.")

    @property
    def request_bytes(self) -> int:
        """The size limit of one request, as sent and after decompression."""
        return self.request_mb * MB

    @property
    def in_flight_bytes(self) -> int:
        """The limit on the total size of unanswered requests, as sent."""
        return 4 * self.request_bytes

    @property
    def batch_bytes(self) -> int:
        """The size limit of one request in the inbox, where each span repeats its resource."""
        return 8 * self.request_bytes
