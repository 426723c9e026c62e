"""Keep, redact or drop content. Every path into a store calls this before anything is written."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from tracekit.core.config import Settings
from tracekit.privacy.dropping import Dropper
from tracekit.privacy.redaction import Redactor
from tracekit.spans import result_states
from tracekit.spans.span import Span

_KEY_BYTES = 32


@dataclass(frozen=True)
class Privacy:
    mode: str = "keep"
    patterns: tuple[str, ...] = ()
    key_file: Path | None = None
    key: bytes | None = field(default=None, repr=False)

    @classmethod
    def of(cls, settings: Settings, db: str | os.PathLike[str] | None = None) -> Privacy:
        """The policy for these settings. Custom `redact` patterns turn redaction on even in keep mode."""
        path = Path(db or settings.db).expanduser().resolve()
        mode = "redact" if settings.redact and settings.content == "keep" else settings.content
        return cls(mode, tuple(settings.redact), path.with_name(f"{path.name}.inbox") / "key")

    def portable(self) -> Privacy:
        """A copy that carries the key, for a process that cannot read the key file."""
        return replace(self, key=_key(self.key_file)) if self.key_file and self.mode != "keep" else self

    def apply(self, span: Span) -> Span:
        """The span as it may be stored. Applying this again changes nothing."""
        if self.mode == "keep":
            return span
        redactor, dropper = _workers(self)
        stored = dropper.span(span) if self.mode == "drop" else redactor.span(span)
        if (stored.attributes, stored.events) != (span.attributes, span.events):
            result_states.preserve(span, stored)
        return stored


@functools.lru_cache(maxsize=8)
def _workers(privacy: Privacy) -> tuple[Redactor, Dropper]:
    key = privacy.key or (_key(privacy.key_file) if privacy.key_file else os.urandom(_KEY_BYTES))

    def mark(text: str) -> str:
        """A placeholder with a keyed hash. Equal values match, but cannot be guessed without the key."""
        return hashlib.blake2b(text.encode(errors="replace"), key=key, digest_size=6).hexdigest()

    redactor = Redactor(mark, privacy.patterns)
    return redactor, Dropper(mark, redactor)


def _key(path: Path) -> bytes:
    """Read or create the store's hashing key. If several processes create it at once, the first wins."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_name(f"key.{os.getpid()}.{os.urandom(4).hex()}")
        draft.touch(0o600)
        draft.write_bytes(os.urandom(_KEY_BYTES))
        try:
            os.link(draft, path)
        except OSError:  # It exists by now, or the file system has no hard links.
            if not path.exists():
                draft.replace(path)
        with contextlib.suppress(FileNotFoundError):
            draft.unlink()
    return path.read_bytes()[:_KEY_BYTES]


def masker(patterns: list[str]) -> Redactor:
    """A redactor for text that leaves the store, as in a report. Its hashes are valid for this use only."""
    return _workers(Privacy("redact", tuple(patterns)))[0]
