"""A disk with little room: a small tmpfs where one can be mounted, or else a limit on the size of files."""

from __future__ import annotations

import contextlib
import os
import resource
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

SHORT = "FAULTS_SHORT_OF_SPACE"  # set for a victim; to the size limit, if there is one


def become_victim() -> None:
    """Take on the limit, and Ctrl-C, which a harness in the background would hand down as ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if limit := os.environ.get(SHORT):
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), int(limit)))


@contextlib.contextmanager
def small_file_system(folder: Path) -> Iterator[bool]:
    """Whether `folder` is now one."""
    command = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", str(folder)]
    is_mounted = bool(shutil.which("mount")) and not subprocess.run(command, capture_output=True).returncode
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", str(folder)], check=True)


@contextlib.contextmanager
def filled(mount: Path, room: int) -> Iterator[dict[str, str]]:
    """Leave `room` bytes of a small file system free. Gives the victim's variables."""
    ballast = mount / "ballast"
    with ballast.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(mount).free - room)
    try:
        yield {SHORT: ""}
    finally:
        ballast.unlink()


def limited(room: int) -> dict[str, str]:
    """No file may grow past `room` bytes. Python would leave cut-off bytecode files under such a limit."""
    return {SHORT: str(max(room, 1024)), "PYTHONDONTWRITEBYTECODE": "1"}
