"""The pytest plugin. Every pytest run loads it, so it imports the rest of tracekit only once it is used."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tracekit.testing.assertions import AgentTrace


class _Test:
    def __init__(self, trace: AgentTrace) -> None:
        self.trace = trace
        self.passed: bool | None = None  # None until it has run, and if it was skipped


_running: dict[pytest.Item, _Test] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tracekit")
    group.addoption(
        "--tracekit-keep",
        metavar="FILE",
        help="Keep the runs of tests that use agent_trace in this store, with each test's result as the outcome.",
    )
    group.addoption(
        "--tracekit-variant", metavar="NAME", help="The variant of the kept runs, for `tracekit compare`."
    )


def pytest_configure(config: pytest.Config) -> None:
    db = _store(config)
    if db is None and config.getoption("tracekit_variant"):
        raise pytest.UsageError("--tracekit-variant names the kept runs, so it needs --tracekit-keep=FILE.")
    if db is not None and db.is_dir():
        raise pytest.UsageError(f"--tracekit-keep needs a file such as runs.duckdb, and {db} is a folder.")


def _store(config: pytest.Config) -> Path | None:
    given = config.getoption("tracekit_keep")
    return config.invocation_params.dir / Path(given).expanduser() if given else None


@pytest.fixture
def agent_trace(request: pytest.FixtureRequest) -> Iterator[AgentTrace]:
    """Record the agent runs that this test makes, and assert on their findings, tool calls and budgets."""
    from tracekit.core import config_loading
    from tracekit.record.capture import Capture
    from tracekit.testing import keeping
    from tracekit.testing.assertions import AgentTrace

    settings, capture, item = config_loading.load(), Capture(), request.node
    test = _running[item] = _Test(AgentTrace(capture, settings))
    capture.start()
    yield test.trace
    capture.stop()
    del _running[item]
    test.trace._close()
    if (db := _store(request.config)) and capture.spans and test.passed is not None:
        labels = {
            "task_id": f"{item.parent.nodeid}::{item.name}",  # xdist can add a group's name to its own id.
            "variant": request.config.getoption("tracekit_variant"),
            "success": test.passed,
        }
        keeping.keep(capture.spans, db, settings, labels)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # The older kind of wrapper, which every pytest can load.
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    outcome = yield
    test = _running.get(item)
    if test is None or call.when != "call":
        return
    report = outcome.get_result()
    if not report.skipped or hasattr(report, "wasxfail"):
        test.passed = call.excinfo is None and test.passed is not False  # Subtests report one by one.
    if report.failed and call.excinfo and (text := test.trace._text_for(call.excinfo.value)):
        report.sections.append(("Captured agent runs", text))


_summary: dict[pytest.Config, str] = {}


def pytest_sessionfinish(session: pytest.Session) -> None:
    config = session.config
    if (db := _store(config)) is None or hasattr(config, "workerinput") or config.getoption("collectonly"):
        return
    from tracekit.core.errors import TracekitError
    from tracekit.testing import keeping

    try:
        _summary[config] = keeping.finish(db, config.getoption("tracekit_variant"))
    except (TracekitError, OSError) as error:
        _summary[config] = f"The runs could not be stored: {error}"
        session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if text := _summary.pop(config, None):
        terminalreporter.write_line(f"tracekit: {text}")
