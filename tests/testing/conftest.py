import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SUITES = Path(__file__).with_name("suites")


@pytest.fixture
def run_pytest(monkeypatch):
    """Real pytest in a process of its own, since `agent_trace` can set the global tracer provider.

    `suite` names a file of suites/ to run, and `code` is a test module to run. Gives the output.
    For speed, other plugins load only where an option names them. test_example.py loads all as usual.
    """
    for name in [name for name in os.environ if name.startswith(("PYTEST_", "LANGSMITH_", "LANGCHAIN_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    Path("pytest.ini").write_text("[pytest]\n")
    shutil.copy(SUITES / "scripted.py", ".")

    def run(*options, suite=None, code=None, status=0):
        if suite or code:
            Path("test_it.py").write_text(code or (SUITES / f"{suite}.py").read_text("utf-8"), "utf-8")
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "--tb=short",
            "--disable-plugin-autoload",
            "-ptracekit",
            *options,
        ]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
