"""Wrap each call of a function, coroutine, generator or async generator in its own scope."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, cast

from opentelemetry import context

from tracekit.record.scope import Scope

MAX_YIELDED = 10_000

F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S", bound=Scope)


def name_of(function: Callable[..., Any]) -> str:
    inner = function.func if isinstance(function, functools.partial) else function
    return str(getattr(inner, "__name__", type(inner).__name__))


def decorate(
    function: F, scope_for: Callable[[tuple[Any, ...], dict[str, Any]], S], keep: Callable[[S, Any], None]
) -> F:
    """`scope_for` makes the scope from a call's arguments; `keep` is given what it returned or yielded."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with scope_for(args, kwargs) as scope:
            result = function(*args, **kwargs)
            keep(scope, result)
            return result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with scope_for(args, kwargs) as scope:
            result = await function(*args, **kwargs)
            keep(scope, result)
            return result

    def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        stream = _Stream()
        with stream, scope_for(args, kwargs) as scope:
            inner, returned = function(*args, **kwargs), None
            resume, value = inner.send, None
            try:
                while True:
                    try:
                        item = resume(value)
                    except StopIteration as stop:
                        returned = stop.value
                        return returned
                    stream.pause(item)
                    try:
                        resume, value = inner.send, (yield item)
                    except GeneratorExit:
                        raise
                    except BaseException as thrown:
                        resume, value = inner.throw, thrown
                    finally:
                        stream.resume()
            finally:
                inner.close()
                keep(scope, stream.yielded() if returned is None else returned)

    async def iterate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        stream = _Stream()
        with stream, scope_for(args, kwargs) as scope:
            inner = function(*args, **kwargs)
            resume, value = inner.asend, None
            try:
                while True:
                    try:
                        item = await resume(value)
                    except StopAsyncIteration:
                        return
                    stream.pause(item)
                    try:
                        resume, value = inner.asend, (yield item)
                    except GeneratorExit:
                        raise
                    except BaseException as thrown:
                        resume, value = inner.athrow, thrown
                    finally:
                        stream.resume()
            finally:
                await inner.aclose()
                keep(scope, stream.yielded())

    kinds: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = [
        (inspect.isasyncgenfunction, iterate_async),
        (inspect.isgeneratorfunction, iterate),
        (inspect.iscoroutinefunction, call_async),
    ]
    wrapper = next((w for is_kind, w in kinds if is_kind(function) or is_kind(type(function).__call__)), call)
    return cast("F", functools.wraps(function)(wrapper))


class _Stream:
    """Keeps a generator's trace context apart from its consumer's, and remembers what it yields."""

    def __init__(self) -> None:
        self._consumer = self._generator = context.get_current()
        self._items: list[Any] = []

    def __enter__(self) -> None:
        self.resume()

    def __exit__(self, *exception: object) -> None:
        context.attach(self._consumer)

    def pause(self, item: Any) -> None:
        if len(self._items) < MAX_YIELDED:
            self._items.append(item)
        elif len(self._items) == MAX_YIELDED:
            self._items.append("[more was yielded]")
        self._generator = context.get_current()
        context.attach(self._consumer)

    def resume(self) -> None:
        self._consumer = context.get_current()
        context.attach(self._generator)

    def yielded(self) -> Any:
        """Pieces of text are joined; other items stay a list."""
        is_text = self._items and all(isinstance(item, str) for item in self._items)
        return "".join(self._items) if is_text else self._items
