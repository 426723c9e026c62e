"""The faults. Each strikes one job once, checks what is left, and says whether it met the work under way."""

from __future__ import annotations

import os
import random
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import tracekit
from benchmarks.faults import disk, invariants, sender
from benchmarks.faults.invariants import STORE, require, snapshot
from benchmarks.faults.jobs import Job
from benchmarks.faults.process import Process, wait_for
from tracekit.record.inbox import DAMAGED_SUFFIX, PARTIAL_SUFFIX, Inbox, decode_span

_WITH_DRAIN = {"TRACEKIT_DRAIN": "true"}


@dataclass(frozen=True)
class Strike:
    rng: random.Random
    number: int  # among the strikes of this fault on this job
    reach: float  # 1 at first, and less after each miss: how late, or with how much room, it may strike
    hold_seconds: float


@dataclass(frozen=True)
class Outcome:
    landed: bool
    in_write: bool = False


def kill(job: Job, strike: Strike) -> Outcome:
    folder, target = job.new_folder(), job.targets[strike.number % len(job.targets)]
    delay = strike.rng.uniform(0, job.seconds * strike.reach)
    with job.start(folder, {}) as process:
        process.wait_for_note("begun")
        time.sleep(delay)
        parent, children = [process.pid], process.children()
        process.kill({"parent": parent, "child": children[-1:], "all": parent + children}[target])
        in_write = invariants.has_unfinished_write(folder)
        status = process.wait()
    require(status in ((0, 2) if target == "child" else (0, -9)), f"exit status {status}: {process.said()}")
    _check(job, folder, process)
    return Outcome(not process.has_noted("done"), in_write)


def ctrl_c(job: Job, strike: Strike) -> Outcome:
    folder = job.new_folder()
    delay = strike.rng.uniform(0, job.seconds * strike.reach)
    with job.start(folder, _WITH_DRAIN) as process:
        process.wait_for_note("begun")
        time.sleep(delay)
        process.press_ctrl_c()
        status = process.wait()
    landed = not process.has_noted("done")  # Later, it may have met Python's own shutdown.
    _check(job, folder, process, is_quiet=landed)
    if landed:
        require(status == (0 if job.only_records else 130), f"exit status {status}: {process.said()}")
    return Outcome(landed)


def full_disk(job: Job, strike: Strike) -> Outcome:
    """On a real file system, if one can be mounted. Otherwise the same as `file_limit`."""
    mount = job.home / "mount"
    mount.mkdir(exist_ok=True)
    with disk.small_file_system(mount) as is_mounted:
        if not is_mounted:
            return file_limit(job, strike)
        folder = job.new_folder(mount)
        with disk.filled(mount, int(strike.rng.uniform(0, job.room * strike.reach))) as variables:
            process = _run_short_of_space(job, folder, variables)
        _check(job, folder, process)
    return Outcome(job.was_refused(process))


def file_limit(job: Job, strike: Strike) -> Outcome:
    folder = job.new_folder()
    variables = disk.limited(int(strike.rng.uniform(0, job.file_room * strike.reach)))
    process = _run_short_of_space(job, folder, variables)
    _check(job, folder, process)
    return Outcome(job.was_refused(process))


def _run_short_of_space(job: Job, folder: Path, variables: dict[str, str]) -> Process:
    with job.start(folder, variables | _WITH_DRAIN) as process:
        status = process.wait()
    require(status in (0, 2), f"exit status {status}: {process.said()}")
    require(not job.was_refused(process) or process.said(), "it failed without a word")
    require(not invariants.drafts(folder), f"it keeps the disk full with {invariants.drafts(folder)}")
    return process


def torn_file(job: Job, strike: Strike) -> Outcome:
    """An inbox file ends early, or in zeros, as after a power cut. Only the lines that were hit are missing."""
    folder = job.new_folder()
    inbox = Inbox(folder / STORE)
    path = strike.rng.choice(inbox.files())
    whole = path.read_bytes()
    cut = strike.rng.randrange(len(whole) - 1)
    torn = whole[:cut] + (bytes(len(whole) - cut) if strike.number % 2 else b"")
    path.write_bytes(torn)
    with job.start(folder, {}) as process:
        require(process.wait() == 0, f"it fails: {process.said()}")
    lines, left = set(whole.splitlines()), set(torn.splitlines())
    hit = {(span.trace_id, span.span_id) for span in map(decode_span, lines - left)}
    invariants.spans_between(snapshot(folder), job.reference["spans"].keys() - hit, job.reference)
    aside = {line for each in inbox.files(DAMAGED_SUFFIX) for line in each.read_bytes().splitlines()}
    require(aside == left - lines, "the damaged line was not set aside")
    inbox.write([whole])  # The batch is sent again.
    job.finish(folder, process)
    invariants.same(snapshot(folder), job.reference)
    invariants.no_litter(folder)
    return Outcome(True)


def held_lock(job: Job, strike: Strike) -> Outcome:
    """Recording goes on. A command gives up and names the reader or, if it may wait long enough, finishes."""
    folder = job.new_folder()
    with Process("reader", STORE, folder=folder, variables={}) as reader:
        reader.wait_for_note("begun")
        if not job.only_records:
            with job.start(folder, {"TRACEKIT_LOCK_WAIT_SECONDS": "0.2"}) as hasty:
                status = hasty.wait()
            is_told = status == 3 or (status == 2 and f"PID {reader.pid}" in hasty.said())  # 3: the drain's
            require(is_told, f"exit status {status} under the lock: {hasty.said()}")
        with job.start(folder, _WITH_DRAIN | {"TRACEKIT_LOCK_WAIT_SECONDS": "3600"}) as process:
            process.wait_for_note("begun")
            time.sleep(strike.hold_seconds)
            if isinstance(process, sender.Served):
                wait_for(process.has_sent, "answers while the store is held")
            elif job.only_records:
                process.wait()
            require(job.before == snapshot(folder), "the store changed under its reader")
            require(
                tracekit.open(folder / STORE, lock_wait_seconds=0).runs().height,
                "a second reader gets nothing",
            )
            require(not reader.has_ended(), f"the reader let go early: {reader.said()}")
            reader.kill([reader.pid])
            process.wait_for_note("done")
            require(not job.was_refused(process), f"it did not outlast the reader: {process.said()}")
    _check(job, folder, process)
    return Outcome(True)


def _check(job: Job, folder: Path, process: Process, *, is_quiet: bool = True) -> None:
    require(process.has_noted("begun") or process.wait() == 2, f"it never began: {process.said()}")
    if job.before or (folder / STORE).exists():
        found = snapshot(folder)
        job.check_remains(found)
        if process.wait() == 0 and not job.only_records:  # That is a command's acknowledgement.
            invariants.same(found, job.reference)
    for path in Inbox(folder / STORE).files(PARTIAL_SUFFIX):
        os.utime(path, (0, 0))  # They are swept once they are an hour old.
    job.finish(folder, process)
    job.check_result(snapshot(folder), process)
    if (folder / f"{STORE}.wal").exists():  # Part of the store, until a command has something to write.
        job.sync(folder)
    invariants.no_litter(folder)
    require(not is_quiet or "Traceback" not in process.output, f"a traceback: {process.said()}")
    shutil.rmtree(folder)


FAULTS: dict[str, Callable[[Job, Strike], Outcome]] = {
    "kill": kill,
    "ctrl-c": ctrl_c,
    "full-disk": full_disk,
    "file-limit": file_limit,
    "torn-file": torn_file,
    "held-lock": held_lock,
}
