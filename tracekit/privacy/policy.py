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
        """Patterns of your own are a request to redact, whatever the mode says."""
        path = Path(db or settings.db).expanduser().resolve()
        mode = "redact" if settings.redact and settings.content == "keep" else settings.content
        return cls(mode, tuple(settings.redact), path.with_name(f"{path.name}.inbox") / "key")

    def portable(self) -> Privacy:
        """With the key itself, for a process that may not see its file."""
        return replace(self, key=_key(self.key_file)) if self.key_file and self.mode != "keep" else self

    def apply(self, span: Span) -> Span:
        """The span as it may be stored. Applying this again changes nothing."""
        if self.mode == "keep":
            return span
        redactor, dropper = _workers(self)
        return dropper.span(span) if self.mode == "drop" else redactor.span(span)


@functools.lru_cache(maxsize=8)
def _workers(privacy: Privacy) -> tuple[Redactor, Dropper]:
    key = privacy.key or (_key(privacy.key_file) if privacy.key_file else os.urandom(_KEY_BYTES))

    def mark(text: str) -> str:
        """Equal values get equal marks. Without the key, a guess at the value cannot be confirmed."""
        return hashlib.blake2b(text.encode(errors="replace"), key=key, digest_size=6).hexdigest()

    redactor = Redactor(mark, privacy.patterns)
    return redactor, Dropper(mark, redactor)


def _key(path: Path) -> bytes:
    """The store's secret. Of several processes that make one at once, the first to link it wins."""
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
    """For text that leaves the store, as in a report. Its marks hold for this one use."""
    return _workers(Privacy("redact", tuple(patterns)))[0]
