"""MLflow's server, to compare with: in an environment of its own, on 127.0.0.1, calling no one."""

from __future__ import annotations

import contextlib
import http.client
import os
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import measuring
from benchmarks.measuring import BenchmarkFailed

VERSION = "3.18.2"
HEADERS = {"x-mlflow-experiment-id": "0"}

_START_SECONDS = 180
_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # Or it fetches prices.
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # Idle job runners would take its share of the cores.
}


def installed() -> Path:
    """The environment's Python. The first call installs it in the user's cache folder."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = cache / "tracekit-benchmarks" / f"mlflow-{VERSION}"
    python, done = home / ("Scripts" if os.name == "nt" else "bin") / "python", home / "installed"
    if not done.exists():
        print(f"Installing MLflow {VERSION} in {home}", file=sys.stderr)
        for command in (
            [sys.executable, "-m", "venv", str(home)],
            [str(python), "-m", "pip", "install", "--quiet", f"mlflow=={VERSION}"],
        ):
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise BenchmarkFailed(f"`{' '.join(command)}` failed")
        done.touch()
    return python


@contextlib.contextmanager
def running(db: Path) -> Iterator[tuple[int, int]]:
    """The process id and the port of a server with the SQLite store `db`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [installed(), "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    command += ["--backend-store-uri", f"sqlite:///{db}"]
    inherited = {k: v for k, v in measuring.environment().items() if not k.startswith(("MLFLOW_", "PYTHON"))}
    said = db.with_suffix(".log")
    with (
        said.open("wb") as out,
        measuring.started(
            command, cwd=db.parent, env=inherited | _SETTINGS, stdout=out, stderr=out
        ) as server,
    ):
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise BenchmarkFailed(f"MLflow did not start:\n{said.read_text()[-2000:]}")
            time.sleep(0.2)
        yield server.pid, port


def _answers(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False


def stored(db: Path) -> tuple[int, int]:
    """The spans and the traces that a query sees."""
    with contextlib.closing(sqlite3.connect(f"{db.as_uri()}?mode=ro", uri=True, timeout=60)) as connection:
        sql = "SELECT (SELECT count(*) FROM spans), (SELECT count(*) FROM trace_info)"
        spans, traces = connection.execute(sql).fetchone()
    return spans, traces
