"""How to start a Python process that drains the inbox. The recorder and the receiver both start one."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path

STORE_LOCKED = 3  # The exit status of `python -m tracekit.store.drain` if the store stayed locked.

_PACKAGE_ROOT = Path(__file__).resolve().parents[2]


def can_start() -> bool:
    """False in a frozen or embedding program, where `sys.executable` would start the program again."""
    interpreter = Path(sys.executable or "").name.lower()
    return not getattr(sys, "frozen", False) and interpreter.startswith(("python", "pypy"))


def command(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", module, *arguments]


def environment(import_path: Iterable[str]) -> dict[str, str]:
    """This process's environment with the given import path, without instrumentation or the receiver's token."""
    folders = [Path(entry).resolve() for entry in import_path if Path(entry).is_absolute()]
    folders = [folder for folder in folders if folder.name != "auto_instrumentation"]
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("OTEL_") and name != "TRACEKIT_TOKEN"
    }
    return inherited | {
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(map(str, [*folders, _PACKAGE_ROOT]))),
        "OTEL_SDK_DISABLED": "true",
        "TRACEKIT_RECORD": "false",
    }
