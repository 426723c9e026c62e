"""Undo a request's Content-Encoding, giving up as soon as the result passes the limit."""

from __future__ import annotations

import zlib
from typing import Any

from tracekit.core.zstd import zstd
from tracekit.receive.replies import Refusal, too_large

# How much is fed at a time. Deflate expands at most about 1,000 times and zstd 32,000, so a step gives 16 MB at most.
_STEPS = {"gzip": 16384, "deflate": 16384, "zstd": 512}
_MAX_FRAMES = 10_000


def encoding_of(header: str) -> str:
    name = header.strip().lower().removeprefix("x-") or "identity"
    if name != "identity" and name not in _STEPS:
        raise Refusal(415, "Content-Encoding must be gzip, deflate, zstd or identity")
    return name


def decompressed(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding == "identity" or not body:
        return body
    parts: list[bytes] = []
    size = at = 0
    for _ in range(_MAX_FRAMES):
        frame = _frame(encoding, body[at : at + 2])
        while not frame.eof:
            step = body[at : at + _STEPS[encoding]]
            if not step:
                raise Refusal(400, f"the {encoding} body is cut off")
            try:
                parts.append(frame.decompress(step))
            except (zlib.error, zstd.ZstdError):
                raise Refusal(400, f"the body is not valid {encoding}; check Content-Encoding") from None
            at += len(step)
            size += len(parts[-1])
            if size > limit:
                raise too_large(limit, " after decompression")
        at -= len(frame.unused_data)
        if at == len(body):
            return b"".join(parts)
    raise Refusal(400, f"the {encoding} body has more than {_MAX_FRAMES:,} frames")


def _frame(encoding: str, head: bytes) -> Any:
    if encoding == "zstd":
        return zstd.ZstdDecompressor()
    if encoding == "gzip":
        return zlib.decompressobj(16 + zlib.MAX_WBITS)
    # HTTP's deflate has a zlib header, which some senders leave out.
    has_header = head[0] & 0x0F == 8 and int.from_bytes(head) % 31 == 0
    return zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
