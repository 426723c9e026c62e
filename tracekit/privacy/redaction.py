"""Replace secrets and personal identifiers in a span with hashed placeholders, also inside JSON text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from tracekit.core.jsontext import MAX_DEPTH, dumps, parsed
from tracekit.privacy import finders
from tracekit.privacy.finders.assignments import SECRET_FLAG, SECRET_NAME
from tracekit.privacy.finders.base import MARK, blank, fold
from tracekit.privacy.recent import Recent
from tracekit.spans import attrs
from tracekit.spans.span import Span

# What these say decides how a span is counted, and is never anyone's data.
_STRUCTURAL = frozenset(
    (attrs.OPERATION, attrs.REQUEST_MODEL, attrs.RESPONSE_MODEL, attrs.EXIT_REASON, attrs.FINISH_REASONS)
) | {"openinference.span.kind", "traceloop.span.kind", "llm.model_name", "role", "type", "finish_reason"}
_VALUE_CACHE_BYTES, _NAME_CACHE_BYTES = 4 * 2**20, 2**19
_NAME_KEYS, _VALUE_KEYS = ("name", "key", "Name", "Key"), ("value", "Value")
_TOO_DEEP = "[nested too deeply]"
_SHORTEST_CARD = 10**12
# Replacing a secret can bare one that touched it. The limit keeps a long chain of those from being quadratic.
_MOST_PASSES = 8


def _secret_name(pair: dict[str, Any]) -> str | None:
    """The name in `{"name": "DB_PASSWORD", "value": …}`, as Kubernetes, AWS and HAR files list settings."""
    return next(
        (name for name in map(pair.get, _NAME_KEYS) if type(name) is str and SECRET_NAME.search(name)), None
    )


class Redactor:
    def __init__(self, mark: Callable[[str], str], patterns: Iterable[str]) -> None:
        self._mark = mark
        self._own = [re.compile(pattern) for pattern in patterns]
        self._values = Recent(_VALUE_CACHE_BYTES)
        self._plain_names = Recent(_NAME_CACHE_BYTES)  # Keys that stay, and say nothing about their value

    def span(self, span: Span) -> Span:
        return msgspec.structs.replace(
            span,
            name=self._name(span.name),
            status_message=span.status_message and self.text(span.status_message),
            trace_state=span.trace_state and self.text(span.trace_state),
            attributes=self._mapping(span.attributes, 1),
            resource=self._mapping(span.resource, 1),
            links=[link | {"attributes": self.value(link.get("attributes", {}))} for link in span.links],
            events=[
                msgspec.structs.replace(
                    event, name=self._name(event.name), attributes=self.value(event.attributes)
                )
                for event in span.events
            ],
        )

    def value(self, value: Any, name: str = "", depth: int = 0) -> Any:
        """Any JSON value, redacted. `name` is the key it stands under."""
        if isinstance(value, dict):
            return self._mapping(value, depth + 1) if depth < MAX_DEPTH else _TOO_DEEP
        if isinstance(value, list):
            return self._list(value, name, depth + 1) if depth < MAX_DEPTH else _TOO_DEEP
        if (
            value is None
            or isinstance(value, bool | float)
            or (name in _STRUCTURAL and len(str(value)) < 60 and "@" not in str(value))
        ):
            return value
        if name and not self._plain_names.get(name) and SECRET_NAME.search(name):
            is_count = isinstance(value, int) and name.lower().endswith("token")  # time_to_first_token
            return value if is_count else self._secret(value)
        if isinstance(value, str):
            return self._values.get(value) or self._string(value, depth)
        return value if depth < 2 or (text := self.text(str(value))) == str(value) else text

    def text(self, text: str) -> str:
        text = before = self._without_secrets(text)
        for pattern in self._own:
            pieces = MARK.split(text)
            pieces[::2] = [pattern.sub(self._own_mark, piece) for piece in pieces[::2]]
            text = "".join(pieces)
        return text if text == before else self._without_secrets(text)

    def _mapping(self, values: dict[str, Any], depth: int) -> dict[str, Any]:
        """Most entries have a name and a value that were seen before, and those cost no call."""
        cleaned = {}
        is_plain, known = self._plain_names.get, self._values.get
        for key, item in values.items():
            if not is_plain(key):
                cleaned[self._name(key)] = self.value(item, key, depth)
            elif (
                known(item) == item
                if type(item) is str
                else item is None or (type(item) is int and abs(item) < _SHORTEST_CARD and not self._own)
            ):
                cleaned[key] = item
            else:
                cleaned[key] = self.value(item, key, depth)
        for key in _VALUE_KEYS:
            if type(values.get(key)) in (str, int) and (name := _secret_name(values)):
                cleaned[key] = self.value(values[key], name, depth)
        return cleaned

    def _list(self, items: list[Any], name: str, depth: int) -> list[Any]:
        """In a command's arguments, the one after `--password` is a secret."""
        cleaned, flag = [], False
        for item in items:
            is_text = isinstance(item, str)
            is_secret = flag and is_text and not item.startswith("-")
            cleaned.append(self._secret(item) if is_secret else self.value(item, name, depth))
            flag = is_text and item.startswith("--") and bool(SECRET_FLAG.fullmatch(item))
        return cleaned

    def _name(self, key: str) -> str:
        if self._plain_names.get(key):
            return key
        cleaned = self.text(key)
        if cleaned == key and not SECRET_NAME.search(key):
            self._plain_names.keep(key, key)
        return cleaned

    def _string(self, text: str, depth: int) -> str:
        """Text that may be JSON. Nothing can be said in advance about what the user's own patterns match."""
        if not self._own and not finders.may_hold_secret(text):
            result = text
        elif isinstance(inner := parsed(text), str):
            result = self.text(text)
        else:
            cleaned = self.value(inner, "", depth + 1)
            result = text if cleaned == inner else dumps(cleaned)
        return self._values.keep(text, result)

    def _without_secrets(self, text: str) -> str:
        for _ in range(_MOST_PASSES):
            before, folded, blanked = text, fold(text), ""
            for kind, screen, find in finders.FINDERS:
                if not screen(text, folded):
                    continue
                blanked = blanked or blank(text)
                pieces, done = [], 0
                for start, end, secret in find(text, blanked):
                    pieces += [text[done:start], self._placeholder(kind, secret)]
                    done = end
                if pieces:
                    text = "".join(pieces) + text[done:]
                    folded, blanked = fold(text), ""
            if text is before:
                break
        return text

    def _placeholder(self, kind: str, secret: str) -> str:
        if kind == "email":  # Still an address, so that a claim can be held against a call's recipient.
            return f"r0{self._mark(secret)}@redacted.invalid"
        return f"[{kind}:{self._mark(secret)}]"

    def _secret(self, value: Any) -> Any:
        return value if value == "" or MARK.fullmatch(str(value)) else self._placeholder("secret", str(value))

    def _own_mark(self, match: re.Match[str]) -> str:
        return match[0] and self._placeholder("redacted", match[0])
