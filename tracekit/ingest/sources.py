"""Expand files, folders, globs and URLs into sources to read."""

from __future__ import annotations

import contextlib
import glob
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import first, valid_text

Opened = contextlib.AbstractContextManager[IO[bytes]]

# A store and its inbox may well lie in the folder that is being read.
_OWN_ENDINGS = (".duckdb", ".duckdb.wal", ".inbox", ".duckdb.shards")
_URL = re.compile(r"(?:\w+::)*[A-Za-z][\w+.-]+://")


@dataclass(frozen=True)
class Source:
    name: str  # as shown to the user and kept in `runs.source`
    path: Path | None = None  # None for standard input and remote files
    size: int | None = None  # how much of it to read
    fingerprint: str | None = None  # "size:time", which differs whenever the file has changed
    named: bool = True  # False where a folder or a pattern led to it
    opener: Callable[[], Opened] | None = None  # for a file that is no longer at its path

    @property
    def key(self) -> str:
        return valid_text(str(self.path.resolve())) if self.path else self.name

    def open(self, buffer: int = 1 << 20) -> Opened:
        if self.opener:
            return self.opener()
        return (
            self.path.open("rb", buffering=buffer) if self.path else contextlib.nullcontext(sys.stdin.buffer)
        )


def find(paths: Iterable[str | os.PathLike[str]], *, must_exist: bool = True) -> list[Source]:
    """List each file once. A path that matches nothing raises before anything is read."""
    found: dict[str, Source] = {}
    for given in map(str, paths):
        sources = _remote(given) if _URL.match(given) else _local(given)
        if sources is None and must_exist:
            raise TracekitError(
                f"{_shown(given)}: no such file or folder.", "check the path. Nothing was read."
            )
        for source in sources or ():
            found.setdefault(source.key, source)
    if not found and must_exist:
        raise TracekitError("no log file was found.", "check the path: hidden files and stores are skipped.")
    return list(found.values())


def in_groups(sources: list[Source], size: int) -> Iterator[list[Source]]:
    """Split the sources, in order, into groups of about `size` bytes."""
    ends = itertools.accumulate(source.size or 0 for source in sources)
    for _, group in itertools.groupby(zip(ends, sources, strict=True), lambda pair: pair[0] // size):
        yield [source for _, source in group]


def _local(given: str) -> list[Source] | None:
    if given == "-":
        return [Source("stdin")]
    path = Path(given).expanduser()
    if path.exists():
        return list(_walk(path) if path.is_dir() else _source(path, named=True))
    matches = [Path(match) for match in sorted(glob.glob(str(path), recursive=True))]  # noqa: PTH207
    wanted = (match for match in matches if not any(part.endswith(_OWN_ENDINGS) for part in match.parts))
    found = [each for m in wanted for each in (_walk(m) if m.is_dir() else _source(m, named=False))]
    return found if matches else None


def _walk(top: Path) -> Iterator[Source]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if not _is_passed_over(name))
        for name in sorted(names):
            if not _is_passed_over(name) and (path := Path(folder, name)).is_file():
                yield from _source(path, named=False)


def _is_passed_over(name: str) -> bool:
    return name.startswith(".") or name.endswith(_OWN_ENDINGS)


def _source(path: Path, named: bool) -> Iterator[Source]:
    name = valid_text(str(path))
    with contextlib.suppress(FileNotFoundError):  # Rotated away just now
        stat = path.stat()
        if path.is_file():
            yield Source(name, path, stat.st_size, f"{stat.st_size}:{stat.st_mtime_ns}", named)
        else:  # A pipe
            yield Source(name, path, named=named)


def _remote(url: str) -> list[Source] | None:
    try:
        import fsspec

        system, path = fsspec.core.url_to_fs(url)
        is_pattern = glob.has_magic(path) and not url.startswith("http")
        is_file = not is_pattern and (url.startswith("http") or not system.isdir(path))
        if is_file:
            entries = {path: system.info(path)}
        else:
            entries = system.glob(path, detail=True) if is_pattern else system.find(path, detail=True)
    except FileNotFoundError:
        return None
    except ImportError as error:
        hint = (
            'in the clone, run: pip install ".[s3]" for S3, or ".[remote]" and the package that fsspec names.'
        )
        raise TracekitError(f"{_shown(url)} needs another package: {error}", hint) from None
    except Exception as error:  # Each storage library has exceptions of its own.
        raise TracekitError(f"{_shown(url)}: {error}", "check the address and your credentials.") from None
    files = {key: info for key, info in entries.items() if info.get("type") != "directory"}
    return [
        _remote_source(system, key, info, is_file)
        for key, info in sorted(files.items())
        if is_file or not _is_passed_over(key.rpartition("/")[2])
    ] or None


def _remote_source(system: Any, path: str, info: dict[str, Any], named: bool) -> Source:
    size, stamp = info.get("size"), first(info, "ETag", "etag", "LastModified", "updated", "mtime", "created")

    @contextlib.contextmanager
    def opener() -> Iterator[IO[bytes]]:
        try:
            file = system.open(path, "rb")
        except Exception as error:
            raise OSError(str(error)) from error
        with file:
            yield file

    fingerprint = f"{size}:{stamp}" if stamp and size is not None else None
    return Source(_shown(system.unstrip_protocol(path)), None, size, fingerprint, named, opener)


def _shown(url: str) -> str:
    """The URL without its password or query string, which must not reach the store."""
    return re.sub(r"(?<=://)[^/@]*@|(?<=[^/])\?\w+=.*", "", url) if _URL.match(url) else url
