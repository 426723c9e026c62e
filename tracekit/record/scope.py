"""What a run, a turn and a tool call share: a span that is open for the length of a `with` block."""

from __future__ import annotations

from abc import ABC, abstractmethod
from types import TracebackType
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from opentelemetry import context, trace
from opentelemetry.trace import SpanKind, Status, StatusCode

from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import plain
from tracekit.record import provider
from tracekit.record.problems import logged
from tracekit.spans import attrs

if TYPE_CHECKING:
    from tracekit.record.loop import Run

_SCOPE = context.create_key("tracekit-scope")


def current_scope() -> Scope | None:
    return cast("Scope | None", context.get_value(_SCOPE))


def current_run() -> Run | None:
    """The innermost run of the calling thread or task, or None outside any run.

    Example:
        if run := tracekit.current_run():
            run.outcome(success=True)
    """
    scope = current_scope()
    return scope.run if scope else None


def is_failure(error: BaseException | None) -> bool:
    """False for the exceptions that only mean "stop here": a closed generator, or `sys.exit(0)`."""
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return error is not None and not isinstance(error, GeneratorExit)


def error_text(error: BaseException) -> str:
    message = plain(error)
    return f"{type(error).__qualname__}: {message}" if message else type(error).__qualname__


class Scope(ABC):
    """`span` is the OpenTelemetry span, for attributes of your own. `run` is the run it belongs to."""

    _operation: ClassVar[str]
    _kind: ClassVar[SpanKind] = SpanKind.INTERNAL

    def __init__(self, subject: str | None, run: Run | None) -> None:
        self.span: trace.Span = trace.INVALID_SPAN
        self.run = run
        self._name = f"{self._operation} {subject}" if subject else self._operation
        self._attributes: dict[str, Any] = {attrs.OPERATION: self._operation}  # for every exporter
        self._content: dict[str, str] = {}  # for other exporters only when asked
        self._destination = provider.NOWHERE
        self._outer: Scope | None = None
        self._context: context.Context | None = None  # current inside the block
        self._context_before = context.Context()

    def __enter__(self) -> Self:
        if self._context is not None:
            raise TracekitError(f"{self._name} was already entered.", "make a new one for each `with` block.")
        self._context_before = parent = context.get_current()
        self._outer = current_scope()
        if self.run is None:
            self.run = current_run()
        elif self.run is not current_run() and self.run._context is not None:
            parent = self.run._context  # Called from another thread, or from within a sub-agent.
        with logged(f"read the arguments of {self._operation}"):
            self._begin()
        with logged("start a span"):
            self._destination = self._choose_destination()
            self.span = self._destination.start(self._name, self._kind, parent, self._known_attributes())
        if self.span.get_span_context().is_valid:  # Otherwise the application's own span stays current.
            parent = trace.set_span_in_context(self.span, parent)
        self._context = context.set_value(_SCOPE, self, parent)
        context.attach(self._context)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._restore_context()
        with logged(f"record the end of {self._operation}"):
            self._finish(error)
        if error is not None and is_failure(error):
            with logged("record an exception"):
                self._fail(type(error).__qualname__, error_text(error))
                self.span.record_exception(error)
        with logged("end a span"):
            self.span.set_attributes(self._known_attributes())
            content, self._content = self._content, {}
            self._destination.end(self.span, content)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    @abstractmethod
    def _begin(self) -> None:
        """Note what is known before the span starts."""

    @abstractmethod
    def _finish(self, error: BaseException | None) -> None:
        """Note what is known as the block is left."""

    def _choose_destination(self) -> provider.Destination:
        return self.run._destination if self.run else provider.choose()

    def _known_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in self._attributes.items() if value is not None}

    def _fail(self, kind: str, description: str) -> None:
        self._attributes[attrs.ERROR_TYPE] = kind
        self.span.set_status(Status(StatusCode.ERROR, description))

    def _restore_context(self) -> None:
        # Not `context.detach`: a block in a generator can be left in another thread or task than it was
        # entered in, whose context must then stay as it is.
        scope = current_scope()
        while scope is not None and scope is not self:
            scope = scope._outer
        if scope is self:
            context.attach(self._context_before)
