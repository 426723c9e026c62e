"""Find an ATIF file's run. Only parents refer to children, so the neighbouring files are searched."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_list, as_text, digest, first
from tracekit.read.base import Reading, uuid_hex
from tracekit.read.sidecars import read_sidecar

MAX_NEIGHBOURS = 64  # In a fuller folder, only files whose name starts this one's are looked at.
_CONTINUED = re.compile(r"(.+)-cont-(\d{1,6})")


@dataclass(frozen=True)
class Place:
    trace_id: str
    handles: tuple[str, ...] = ()  # what its caller knows a sub-agent by
    part: int = 0  # how many files of the main agent come before it


@dataclass(frozen=True)
class _Outline:
    session: str | None
    handle: str
    fingerprint: str
    parent_session: str | None
    part: int
    references: tuple[tuple[str, str | None], ...]  # handle and path of each sub-agent
    continued_in: str | None


def handle(fields: dict[str, Any]) -> str:
    """The key that matches a reference with the trajectory that it points to."""
    return str(first(fields, "trajectory_id", "session_id", "trajectory_path"))


def place(document: dict[str, Any], reading: Reading) -> Place:
    outline, path = _outline(document), reading.path.resolve() if reading.path else None
    handles: tuple[str, ...] = ()
    steps_up, visited = 0, {path}
    while path and (found := _referrer(outline, path, visited)):
        outline, path, known_as = found
        visited.add(path)
        handles = handles or ((known_as,) if known_as else ())
        steps_up += 1
    if (
        not handles
        and outline.parent_session
        and not outline.part
        and uuid_hex(_base(outline.parent_session))
    ):
        handles = (outline.handle,)
    own_id = uuid_hex(_base(outline.parent_session)) or uuid_hex(_base(outline.session))
    return Place(reading.trace_id(own_id, outline.fingerprint), handles, outline.part + steps_up)


def _base(session: str | None) -> str | None:
    continued = _CONTINUED.fullmatch(session or "")
    return continued[1] if continued else session


def _outline(document: dict[str, Any]) -> _Outline:
    steps = [as_dict(step) for step in as_list(document.get("steps"))]
    agent, session = as_dict(document.get("agent")), as_text(document.get("session_id"))
    extra = as_dict(document.get("extra")) | as_dict(agent.get("extra"))
    results = (r for step in steps for r in as_list(as_dict(step.get("observation")).get("results")))
    references = [
        as_dict(each) for r in results for each in as_list(as_dict(r).get("subagent_trajectory_ref"))
    ]
    continued = _CONTINUED.fullmatch(session or "")
    # A dated first step tells a run from others, and stays the same while the file grows.
    opening = steps[:1] if steps and steps[0].get("timestamp") else steps
    return _Outline(
        session,
        handle(document),
        digest(session, agent.get("name"), agent.get("model_name"), opening, size=16),
        as_text(extra.get("parent_session_id")),
        int(continued[2]) if continued else as_count(extra.get("continuation_index")) or 0,
        tuple((handle(each), as_text(each.get("trajectory_path"))) for each in references),
        as_text(document.get("continued_trajectory_ref")),
    )


@functools.lru_cache(maxsize=1024)
def _outline_of(path: Path, _size: int, _modified_ns: int) -> _Outline:
    return _outline(read_sidecar(path))


def _referrer(
    own: _Outline, path: Path, visited: set[Path | None]
) -> tuple[_Outline, Path, str | None] | None:
    """The file that refers to this one, and the reference's key. The key is None for a continuation."""
    by_id = None
    for other in _neighbours(path):
        try:
            status = other.stat()
        except OSError:
            continue
        if other in visited:
            continue
        outline = _outline_of(other, status.st_size, status.st_mtime_ns)
        if _means(outline.continued_in, other, path):
            return outline, other, None
        for known_as, target in outline.references:
            if _means(target, other, path):
                return outline, other, known_as
            if known_as == own.handle != outline.handle:
                by_id = by_id or (outline, other, known_as)
    return by_id


def _means(target: str | None, referrer: Path, path: Path) -> bool:
    """Whether a reference is to `path`, allowing for a moved folder and for a prefix given to both names."""
    if not target:
        return False
    prefix, found, _ = referrer.name.partition("trajectory")
    name = re.split(r"[/\\]", target)[-1]
    is_beside = referrer.parent == path.parent and path.name == (prefix + name if found else name)
    return is_beside or os.path.normpath(referrer.parent / target) == str(path)


def _neighbours(path: Path) -> Iterator[Path]:
    words = path.name.split(".")
    yield from (path.with_name(".".join([*words[:count], "json"])) for count in range(1, len(words) - 1))
    for folder in (path.parent, path.parent.parent):
        try:
            with os.scandir(folder) as entries:
                names = [entry.name for entry in itertools.islice(entries, MAX_NEIGHBOURS + 1)]
        except OSError:
            continue
        if len(names) <= MAX_NEIGHBOURS:
            is_own = folder == path.parent
            wanted = (name for name in sorted(names) if name.endswith(".json") and (is_own or "traj" in name))
            yield from (folder / name for name in wanted)
