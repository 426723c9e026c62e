"""The registry of checks. A check is a function; its docstring is its page."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, get_type_hints

import msgspec

from tracekit.checks.results import SEVERITIES, Outcome, Severity
from tracekit.core import plugins
from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError, suggest

Function = TypeVar("Function", bound=Callable[..., Iterable[Outcome]])

_BUILT_IN = (
    "autonomy",
    "caps",
    "phantom",
    "budgets",
    "loops",
    "tools",
    "contracts",
    "teams",
    "coordination",
    "memory",
    "group_chats",
)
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

    @functools.cached_property
    def page(self) -> dict[str, str]:
        """The docstring's parts: "What", then "Why it matters", "False alarms" and "What to do"."""
        parts = ["What", *_SECTION.split(inspect.getdoc(self.function) or self.id)]
        return {title: " ".join(text.split()) for title, text in zip(parts[::2], parts[1::2], strict=True)}

    @property
    def is_importable(self) -> bool:
        """Whether any other process is sure to know this check too: it is ours, or came with a plug-in."""
        return (self.function.__module__ or "").startswith(
            "tracekit.checks.builtin."
        ) or self.id in _from_plugins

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
) -> Callable[[Function], Function]:
    """Register a check. It is given `Runs`, or `AgentRuns` for each agent, and yields its outcomes.

    Findings about one run are stored, so raise `version` whenever the rule changes.
    """

    def register(function: Function) -> Function:
        _checks[id] = Check(id, function, scope, severity, mast, version, enabled)
        return function

    return register


@contextlib.contextmanager
def _noting_plugins() -> Iterator[None]:
    before = set(_checks)
    yield
    _from_plugins.update(_checks.keys() - before)


def all_checks() -> dict[str, Check]:
    """In one order, whichever module was imported first. The user's own come last."""
    for module in _BUILT_IN:
        importlib.import_module(f"tracekit.checks.builtin.{module}")
    with _noting_plugins():
        plugins.load("tracekit.checks")
    place = {f"tracekit.checks.builtin.{module}": at for at, module in enumerate(_BUILT_IN)}
    return dict(sorted(_checks.items(), key=lambda item: place.get(item[1].function.__module__, len(place))))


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
