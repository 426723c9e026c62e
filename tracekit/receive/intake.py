"""Decode a request and write it durably to the inbox. HTTP and gRPC share this."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from tracekit.core.config import Settings
from tracekit.privacy.policy import Privacy
from tracekit.read import otlp_json, otlp_protobuf
from tracekit.read.base import MALFORMED, Reading, Record
from tracekit.receive import access, compression
from tracekit.receive.limits import DECODERS, MB, REQUESTS_IN_FLIGHT, Limits
from tracekit.receive.replies import JSON, Receipt, Refusal, Signal, too_large
from tracekit.receive.tally import Tally
from tracekit.record.inbox import Inbox, encode_span
from tracekit.spans.span import Span

SOURCE = "receiver"
BUSY = "too many requests are in flight; send this one again shortly"
_MEASURE_SECONDS = 1.0
_BLOCK_BYTES = 2**18

log = logging.getLogger("tracekit")


class Intake:
    """Accepts requests. Call it from the event loop; it decodes and writes in its own threads."""

    def __init__(self, settings: Settings, limits: Limits) -> None:
        self.limits = limits
        self.tally = Tally()
        self.inbox = Inbox(settings.db)
        self.inbox_bytes = 0
        self._token = access.usable_token(settings.token)
        self._privacy = Privacy.of(settings)
        self._inbox_max_mb = settings.inbox_max_mb
        self._measure_at = 0.0
        self._requests = self._held_bytes = 0
        self._threads = ThreadPoolExecutor(DECODERS, "tracekit-intake")

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self.tally.report(everything=True)

    @contextlib.contextmanager
    def admitted(self, authorization: str) -> Iterator[Callable[[int], None]]:
        """Let a request in before its body is read. Yields a function to call with the size of each part."""
        access.authorize(authorization, self._token)
        if self._requests >= REQUESTS_IN_FLIGHT:
            raise Refusal(503, BUSY)
        if self.is_full():
            advice = "`tracekit sync` empties it; inbox_max_mb is the limit"
            raise Refusal(503, f"the inbox has reached {self._inbox_max_mb} MB; {advice}")
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if held + size > self.limits.request_bytes:
                raise too_large(self.limits.request_bytes)
            if self._held_bytes + size > self.limits.in_flight_bytes:
                raise Refusal(503, BUSY)
            held += size
            self._held_bytes += size

        self._requests += 1
        try:
            yield hold
        finally:
            self._requests -= 1
            self._held_bytes -= held

    def is_full(self) -> bool:
        """Whether the inbox is at its limit. Its size is re-measured periodically, as other processes change it."""
        if (started := time.monotonic()) >= self._measure_at:
            with contextlib.suppress(OSError):  # The write that follows will report it.
                self.inbox_bytes = self.inbox.size()
            self._measure_at = started + max(_MEASURE_SECONDS, 20 * (time.monotonic() - started))
        return self.inbox_bytes >= self._inbox_max_mb * MB

    async def accept(
        self, signal: Signal, body: bytes, media_type: str, encoding: str = "identity"
    ) -> Receipt:
        """Returns once the batch would survive a power cut, or raises Refusal."""
        work = self._threads.submit(self._store, signal, body, media_type, encoding)
        try:
            receipt, count, size = await asyncio.wrap_future(work)
        except OSError as error:
            raise Refusal(503, f"the inbox cannot be written: {error.strerror}; check the disk") from None
        except Refusal:
            raise
        except Exception as error:  # Only its type is named, since its text may quote a prompt.
            log.debug("a request could not be stored", exc_info=True)
            raise Refusal(500, f"the request could not be stored ({type(error).__name__})") from None
        self.inbox_bytes += size
        self.tally.stored(receipt, count)
        return receipt

    def _store(self, signal: Signal, body: bytes, media_type: str, encoding: str) -> tuple[Receipt, int, int]:
        """The receipt, the number of spans or log records stored, and their bytes in the inbox."""
        reading = Reading(SOURCE, format="OTLP")
        body = compression.decompressed(body, encoding, self.limits.request_bytes)
        spans = _decoded(signal, body, media_type, reading)
        size = 0

        def blocks() -> Iterator[bytes]:
            """Join lines into large blocks, for fewer writes."""
            nonlocal size
            lines, written = [], 0
            for span in spans:
                lines.append(line := encode_span(self._privacy.apply(span)))
                size += len(line)
                if size > self.limits.batch_bytes:
                    raise too_large(self.limits.batch_bytes, " once each span has a copy of its resource")
                if size - written >= _BLOCK_BYTES:
                    yield b"".join(lines)
                    lines, written = [], size
            yield b"".join(lines)

        if spans:
            self.inbox.write(blocks(), fsync=True)
        reason = "; ".join(list(dict.fromkeys(problem.message[:200] for problem in reading.problems))[:3])
        count = len(spans) if signal == "traces" else sum(len(span.events) for span in spans)
        return Receipt(signal, reading.rejected, reason), count, size


def _decoded(signal: Signal, body: bytes, media_type: str, reading: Reading) -> list[Span]:
    if not body:
        return []
    try:
        if media_type == JSON:
            return otlp_json.spans(Record(1, body.decode(errors="replace").encode()), reading)
        return (otlp_protobuf.traces if signal == "traces" else otlp_protobuf.logs)(body, reading)
    except MALFORMED as error:
        raise Refusal(400, reading.explain(error)[:300]) from None
