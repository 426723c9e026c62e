"""The registry of checks. A check is a function; its docstring is its page."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import pkgutil
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, get_type_hints

import msgspec

from tracekit.checks import builtin
from tracekit.checks.facts import Facts, Role, Trend
from tracekit.checks.results import SEVERITIES, Outcome, Severity
from tracekit.core import plugins
from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError, suggest
from tracekit.core.jsontext import digest

Function = TypeVar("Function", bound=Callable[..., Iterable[Outcome]])

_SECTION = re.compile(r"^(Why it matters|False alarms|What to do):", re.MULTILINE)
_checks: dict[str, Check] = {}
_from_plugins: set[str] = set()


@dataclass(frozen=True)
class Check:
    id: str
    function: Callable[..., Iterable[Outcome]]
    scope: Literal["run", "agent"]
    severity: Severity
    mast: str | None
    version: int
    enabled: bool
    facts: Facts
    source: str | None  # for a user's check, a digest of the file that defines it

    @functools.cached_property
    def page(self) -> dict[str, str]:
        """The docstring's parts: "What", then "Why it matters", "False alarms" and "What to do"."""
        parts = ["What", *_SECTION.split(inspect.getdoc(self.function) or self.id)]
        return {title: " ".join(text.split()) for title, text in zip(parts[::2], parts[1::2], strict=True)}

    @property
    def is_built_in(self) -> bool:
        return self.source is None

    @property
    def is_per_run(self) -> bool:
        """Whether it tells which runs have the fault."""
        return self.scope == "run" or self.facts.at_fault is not None

    @property
    def trend(self) -> Trend:
        return self.facts.trend or Trend(f"runs with {self.id}")

    @property
    def is_importable(self) -> bool:
        """Whether any other process is sure to know this check too: it is built in, or came with a plug-in."""
        return self.is_built_in or self.id in _from_plugins

    @property
    def title(self) -> str:
        return (inspect.getdoc(self.function) or self.id).partition("\n")[0].removesuffix(".")

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        """The check's own settings: its keyword-only parameters."""
        parameters = inspect.signature(self.function).parameters.values()
        return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}

    def options(self, settings: Settings, agent: str | None = None) -> dict[str, Any]:
        """`enabled`, `severity` and the check's own settings, as they apply to an agent."""
        declared = settings.agents.get(agent) if agent is not None else None
        given = settings.checks.get(self.id, {}) | (declared.checks.get(self.id, {}) if declared else {})
        options = {"enabled": self.enabled, "severity": None} | self.defaults
        where = f"{settings.file or 'settings'}: checks.{self.id}"
        for key, value in given.items():
            if key not in options:
                raise TracekitError(f"{where} has no setting {key}.", suggest(key, options))
            types = {"enabled": bool, "severity": Literal[SEVERITIES]} | get_type_hints(
                self.function, include_extras=True
            )
            try:
                options[key] = msgspec.convert(value, types.get(key, Any))
            except msgspec.ValidationError as error:
                raise TracekitError(f"{where}.{key}: {error}.", f"see `tracekit checks {self.id}`.") from None
        return options


def check(
    id: str,
    *,
    scope: Literal["run", "agent"] = "run",
    severity: Severity = "warning",
    mast: str | None = None,
    version: int = 1,
    enabled: bool = True,
    facts: Facts | None = None,
) -> Callable[[Function], Function]:
    """Register a check: a function that yields `Finding`, `NotEvaluated` or `Tally`.

    Its docstring is its page, and its keyword-only parameters are its settings.

    Args:
        id: The check's name in findings, settings and `--check`.
        scope: "run" to be given `Runs`, or "agent" to be given `AgentRuns` for each agent.
        severity: For findings that state none.
        mast: The MAST failure mode that its findings show, such as "1.3".
        version: Findings about single runs are stored, and made again when the check's file or its
            settings change. Raise this when the rule changes in some other file.
        enabled: Whether it runs without being asked for.
        facts: What else the diagnosis and the report should know about it.

    Example:
        @check("many-calls", facts=Facts(trend=Trend("runs with many calls")))
        def many_calls(data, *, limit: int = 20):
            for run in data.runs.iter_rows(named=True):
                if run["tool_calls"] > limit:
                    yield Finding(message=f"{run['tool_calls']} tool calls.", run_id=run["run_id"])
    """

    def register(function: Function) -> Function:
        _checks[id] = Check(
            id, function, scope, severity, mast, version, enabled, facts or Facts(), _source(function)
        )
        return function

    return register


def _source(function: Callable[..., object]) -> str | None:
    """Read as the check is registered, since a later edit does not change the code that runs."""
    if (function.__module__ or "").startswith(f"{builtin.__name__}."):
        return None
    try:
        return digest(Path(inspect.getfile(inspect.unwrap(function))).read_bytes().hex())
    except (OSError, TypeError):  # As in a notebook: every new definition counts as an edit.
        return uuid.uuid4().hex


@contextlib.contextmanager
def _noting_plugins() -> Iterator[None]:
    before = set(_checks)
    yield
    _from_plugins.update(_checks.keys() - before)


def all_checks() -> dict[str, Check]:
    """The built-in checks by module, then the user's own."""
    _import_built_in()
    with _noting_plugins():
        plugins.load("tracekit.checks")
    own = sorted((each for each in _checks.values() if each.is_built_in), key=lambda c: c.function.__module__)
    return {each.id: each for each in own} | _checks


@functools.cache
def _import_built_in() -> None:
    for module in pkgutil.iter_modules(builtin.__path__):
        importlib.import_module(f"{builtin.__name__}.{module.name}")


def with_role(*roles: Role) -> list[str]:
    return [id for id, each in all_checks().items() if each.facts.role in roles]


def named(id: str) -> Check:
    known = all_checks()
    if id not in known:
        raise TracekitError(f"there is no check called {id!r}.", suggest(id, known))
    return known[id]


def chosen(ids: Iterable[str], settings: Settings) -> list[Check]:
    """The checks asked for by id, or else those that are on for anyone. Refuses unknown settings."""
    all_checks()
    with _noting_plugins():
        for name in settings.plugins:
            plugins.load_module(name, Path(settings.file).parent if settings.file else Path.cwd())
    agents = [None, *settings.agents]
    for id in (*settings.checks, *(id for agent in settings.agents.values() for id in agent.checks)):
        for agent in agents:
            named(id).options(settings, agent)
    if asked := [named(id) for id in dict.fromkeys(ids)]:
        return asked
    return [
        each for each in all_checks().values() if any(each.options(settings, a)["enabled"] for a in agents)
    ]
