"""Replace secrets and personal identifiers in a span with hashed placeholders, also inside JSON text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from tracekit.core.jsontext import MAX_DEPTH, dumps, parsed
from tracekit.spans import attrs
from tracekit.spans.span import Span

_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret(?:[_-]?(?:access[_-]?)?key)?|api[_-]?key|private[_-]?key|authorization"
    r"|cvv|cvc|cookie|(?<!next_)(?<!page_)token)"
)
_PATTERNS = {
    "key": r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----(?s:.{0,16000}?)(?:-----END [A-Z ]{0,30}PRIVATE KEY-----|\Z)"
    r"|(?:\b|(?<=\\n))(?:(?:sk|pk|rk)[-_](?=[\w-]{0,60}[\dA-Z])[\w-]{16,}|(?:gh[pousr]|github_pat|hf|npm|gsk|lsv2)_\w{20,}"
    r"|(?:glpat|xox[abeprs]|xai|pypi)-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{30,}|ya29\.[\w.-]{20,}"
    r"|SG\.[\w-]{16,}\.[\w-]{16,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    "token": r"(?<=\b[Bb]earer )(?=[\w.~+/=-]{0,40}[\d_.-])[\w.~+/=-]{8,}"
    r"|(?<=\bBasic )(?=\w*[\d=A-Z]\w*[\d=A-Z])[A-Za-z0-9+/]{12,}=*",
    "email": r"(?<![\w.+%-])(?<!\\)[\w.+%-]{1,64}@(?!redacted\.invalid)(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}\b"
    r"|(?<=\\[nt])[\w.+%-]{1,64}@(?!redacted\.invalid)(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}\b",
    "card": r"(?<![\w.-])[2-6]\d{3}(?:[ -]?\d){9,15}(?![\w-]|\.\d)",
}
# A cheap substring search for each pattern lets most text skip the regular expression.
_TELLTALES = {
    "key": r"PRIVATE KEY|[spr]k[-_]|gh[pousr]_|_pat_|hf_|npm_|lsv2_|glpat-|xox|xai-|pypi-|A[KS]IA|AIza|ya29|SG\.|eyJ",
    "token": r"earer |Basic ",
    "email": "@",
    "card": r"\d{4}[ -]?\d{4}",
}
_RULES = [(kind, re.compile(_TELLTALES[kind]), re.compile(pattern)) for kind, pattern in _PATTERNS.items()]
_ASSIGNED = re.compile(
    rf"({_SECRET_NAME}[\"']?(?: is| ?[:=]) ?[\"']?)(?!\[|Bearer |Basic )((?=[^\s\"']{{0,40}}[\d_!@#$%^*-])[^\s\"',;&)\\]{{6,}})",
    re.IGNORECASE,
)
_IN_URL = re.compile(r"(://[^\s/:@\"]{1,100}:)(?!\[)([^\s/@\"]{1,200})(?=@)")
_NAMES_SECRET = re.compile(rf"{_SECRET_NAME}$", re.IGNORECASE)
_MAY_NAME_SECRET = ("pass", "secret", "key", "token", "authorization", "cv", "cookie")
_MARK = re.compile(
    r"(\[(?:key|token|secret|card|redacted|dropped):[0-9a-f]{12}\]|r0[0-9a-f]{12}@redacted\.invalid)"
)
# What these say decides how a span is counted, and is never anyone's data.
_STRUCTURAL = frozenset(
    (attrs.OPERATION, attrs.REQUEST_MODEL, attrs.RESPONSE_MODEL, attrs.EXIT_REASON, attrs.FINISH_REASONS)
) | {"openinference.span.kind", "traceloop.span.kind", "llm.model_name", "role", "type", "finish_reason"}


class Redactor:
    def __init__(self, mark: Callable[[str], str], patterns: Iterable[str]) -> None:
        self._mark = mark
        self._own = [re.compile(pattern) for pattern in patterns]

    def span(self, span: Span) -> Span:
        return msgspec.structs.replace(
            span,
            name=self.text(span.name),
            status_message=self.text(span.status_message),
            attributes=self.value(span.attributes),
            resource=self.value(span.resource),
            links=[link | {"attributes": self.value(link.get("attributes", {}))} for link in span.links],
            events=[
                msgspec.structs.replace(
                    event, name=self.text(event.name), attributes=self.value(event.attributes)
                )
                for event in span.events
            ],
        )

    def value(self, value: Any, name: str = "", depth: int = 0) -> Any:
        """Any JSON value, redacted. `name` is the key it stands under."""
        if depth > MAX_DEPTH:
            return "[nested too deeply]"
        if isinstance(value, dict):
            return {self.text(key): self.value(item, key, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, name, depth + 1) for item in value]
        if (
            value is None
            or isinstance(value, bool | float)
            or (name in _STRUCTURAL and len(str(value)) < 60 and "@" not in str(value))
        ):
            return value
        if _NAMES_SECRET.search(name) and value != "" and not _MARK.fullmatch(str(value)):
            is_count = isinstance(value, int) and name.lower().endswith("token")  # time_to_first_token
            return value if is_count else f"[secret:{self._mark(str(value))}]"
        if not isinstance(value, str):
            return value if depth < 2 or (text := self.text(str(value))) == str(value) else text
        inner = parsed(value)
        if isinstance(inner, str):
            return self.text(value)
        cleaned = self.value(inner, "", depth + 1)
        return value if cleaned == inner else dumps(cleaned)

    def text(self, text: str) -> str:
        if "://" in text:
            text = _IN_URL.sub(self._secret, text)
        for kind, telltale, pattern in _RULES if len(text) > 5 else ():
            if telltale.search(text):
                text = pattern.sub(lambda match, kind=kind: self._replacement(kind, match[0]), text)  # type: ignore[misc]
        lowered = text.lower()
        if any(word in lowered for word in _MAY_NAME_SECRET):
            text = self._outside_marks(text, _ASSIGNED, self._secret)
        for pattern in self._own:
            text = self._outside_marks(
                text, pattern, lambda match: match[0] and f"[redacted:{self._mark(match[0])}]"
            )
        return text

    @staticmethod
    def _outside_marks(text: str, pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str]) -> str:
        pieces = _MARK.split(text)
        pieces[::2] = [pattern.sub(replace, piece) for piece in pieces[::2]]
        return "".join(pieces)

    def _secret(self, match: re.Match[str]) -> str:
        return f"{match[1]}[secret:{self._mark(match[2])}]"

    def _replacement(self, kind: str, found: str) -> str:
        if kind == "email":  # Still an address, so that a claim can be held against a call's recipient.
            return f"r0{self._mark(found.lower())}@redacted.invalid"
        if kind == "card":
            found, spelled = re.sub(r"\D", "", found), found
            if not _passes_luhn(found):
                return spelled
        return f"[{kind}:{self._mark(found)}]"


def _passes_luhn(digits: str) -> bool:
    doubled = (int(digit) * (1 + at % 2) for at, digit in enumerate(reversed(digits)))
    return sum(number - 9 * (number > 9) for number in doubled) % 10 == 0
