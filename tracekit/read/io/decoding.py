"""Turn the bytes of a log or a label file into text. Every reader gets its text from here."""

from __future__ import annotations

import codecs
import functools
import io
import logging
import re
from typing import IO

from tracekit.core.errors import TracekitError
from tracekit.read.base import Reading
from tracekit.read.io import streams

SAMPLE_BYTES = 1 << 20
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_WINDOWS = ("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "cp949", "gb18030")
# A log is mostly ASCII keys and ids, which would crowd its few telling words out of the sample.
_ASCII_FILLER = re.compile(rb"(?<=[\t-~]{24})[\t-~]+(?=[\t-~]{24})")

# Undecodable bytes stay invalid in the UTF-8 output, so that a reader rejects only the line that has them.
MARK = "\udcff"
codecs.register_error("tracekit-mark", lambda error: (MARK, getattr(error, "end", 0)))


@functools.lru_cache(maxsize=2)
def encoding_of(head: bytes) -> str:
    """The encoding of a file that starts with `head`. ASCII and binary data count as UTF-8."""
    import chardet

    found = chardet.detect(
        _ASCII_FILLER.sub(b"", head),
        max_bytes=4096,
        include_encodings=("ascii", *_UNICODE, *_WINDOWS),
        compat_names=False,
        prefer_superset=False,
    )["encoding"]
    return found if found and found != "ascii" else "utf-8"


def named_encoding(mapping: dict[str, str]) -> str | None:
    """The encoding that `--map encoding=NAME` gives, if any."""
    name = next((value for key, value in mapping.items() if key.strip().lower() == "encoding"), None)
    try:
        if name is not None:
            "".encode(name)  # Refuses codecs that are not for text, such as base64.
            return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise TracekitError(
            f"--map encoding={name}: unknown encoding.", "try cp1251, shift_jis or gbk."
        ) from None
    return None


def preview(head: bytes) -> str:
    """The start of a file as text, only for recognising its format."""
    return head.decode(encoding_of(head), "replace")


def as_utf8(stream: IO[bytes], reading: Reading) -> tuple[bytes, IO[bytes], bool]:
    """The head and the whole stream as UTF-8 without a byte order mark, and whether they were converted.

    UTF-8 passes through untouched, so it stays fast and its byte offsets hold.
    """
    sample, stream = streams.peek(stream, SAMPLE_BYTES)
    encoding, named = encoding_of(sample), named_encoding(reading.mapping)
    if named and encoding in ("utf-8", *_WINDOWS):  # A byte order mark, or UTF-16, outranks the option.
        encoding = named
    elif encoding in _WINDOWS:
        reading.memory["guessed_encoding"] = encoding
    has_mac_line_ends = b"\r" in sample and b"\n" not in sample
    if encoding in ("utf-8", "utf-8-sig") and not has_mac_line_ends:
        if sample.startswith(codecs.BOM_UTF8):
            sample = sample.removeprefix(stream.read(3))
        return sample[: streams.HEAD_BYTES], stream, False
    text = io.TextIOWrapper(stream, encoding, "tracekit-mark", newline=None if has_mac_line_ends else "")
    return *streams.peek(streams.pulled(lambda size: text.read(size).encode(errors="surrogateescape"))), True


def as_text(stream: IO[bytes], reading: Reading, newline: str | None = None) -> IO[str]:
    """The stream as text. Undecodable bytes become `MARK`. `newline` is as for `open`."""
    return io.TextIOWrapper(as_utf8(stream, reading)[1], "utf-8", "tracekit-mark", newline=newline)


def utf8_decoder() -> codecs.IncrementalDecoder:
    """For reading the output of `as_utf8` piece by piece. Undecodable bytes become `MARK`."""
    return codecs.getincrementaldecoder("utf-8")("tracekit-mark")


def warn_if_guessed(reading: Reading) -> None:
    """A code page is told from letter statistics, which can be wrong, so the user always hears of it."""
    if encoding := reading.memory.pop("guessed_encoding", None):
        logging.getLogger("tracekit").warning(
            "%s is not UTF-8 and was read as %s, which is a guess. If its text looks wrong, save it as UTF-8 "
            "or name its encoding with --map encoding=NAME, and load it into a new store.",
            reading.name,
            encoding,
        )
