"""Run benchmarks, and print each result beside its target."""

from __future__ import annotations

import argparse
import importlib
import platform
import signal
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks.measuring import BenchmarkFailed

# Each is a module with `main(folder: Path) -> None`.
USUAL = ("real", "pipeline", "why", "startup", "serve", "exporter")
SLOW = ("million", "growth", "cluster", "ui", "alerts")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    names = f"by default {', '.join(USUAL)}; only when named, as they are slow: {', '.join(SLOW)}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=names)
    parser.add_argument(
        "--folder", type=Path, help="keep logs here to use again; by default they are deleted"
    )
    own = parser.add_argument_group("to time your own runs in `real`")
    own.add_argument("--chats", type=Path, nargs="+", default=(), help="JSON Lines with `messages`")
    own.add_argument("--traces", type=Path, nargs="+", default=(), help="OTLP JSON, one run in each file")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in USUAL + SLOW]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(USUAL + SLOW)}")

    machine = f"{platform.system()} {platform.machine()}, {psutil.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}, load {psutil.getloadavg()[0]:.1f}\n")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that servers and logs are cleared away.
    status = 0
    with tempfile.TemporaryDirectory(prefix="tracekit-benchmarks-") as temporary:
        folder = Path(arguments.folder or temporary).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.names or USUAL:
            print(f"## {name}\n", flush=True)
            runs = (arguments.chats, arguments.traces)
            try:
                module = importlib.import_module(f"benchmarks.{name}")
                module.main(folder, *(runs if name == "real" and any(runs) else ()))
            except BenchmarkFailed as error:
                print(f"error: {name}: {error}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
