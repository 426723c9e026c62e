"""The attributes that describe a whole run, copied to its row so that filters need not read the spans."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import Any

from tracekit.core.jsontext import as_text, canonical
from tracekit.spans.span import Span

_LONGEST_VALUE = 256
_MOST_KEYS = 200
# Content, and what the run's own columns and tags already hold.
_LEFT_OUT = re.compile(
    r"tracekit\.|(?:input|output)\.|(?:gen_ai|llm|ai)\.(?:usage|token_count|cost)\."
    r"|(?:gen_ai|llm|ai|traceloop|langfuse|mlflow|logfire|pydantic_ai|retrieval|embedding|reranker|tool|gcp)\."
    r".*(?i:input|output|message|prompt|completion|instruction|argument|result|tool|text|document|parameter|schema)"
)
_OF_ONE_STEP = re.compile(r"(?:gen_ai|llm|ai|tool|tool_call|openinference|graph|code|exception)\.")


def as_json(spans: list[Span], outermost: Iterable[Span], values: dict[str, Any]) -> str:
    """Attributes of the resource and the outermost spans, and others that have one value throughout the run.

    `values` has every attribute of the first span's resource and of all the spans.
    """
    own = dict(spans[0].resource)
    for span in outermost:
        own |= span.resource
        own |= span.attributes
    found = {key: own[key] for key in filter(_is_kept, own)}
    for key in filter(_may_be_shared, values):
        if key not in found and all(span.attributes.get(key, values[key]) == values[key] for span in spans):
            found[key] = values[key]
    texts = [(key, as_text(value)) for key, value in found.items()]
    short = [(key, text) for key, text in texts if text is not None and len(text) <= _LONGEST_VALUE]
    return canonical(dict(short[:_MOST_KEYS]))


@functools.lru_cache(maxsize=8192)
def _is_kept(key: str) -> bool:
    return not _LEFT_OUT.match(key)


@functools.lru_cache(maxsize=8192)
def _may_be_shared(key: str) -> bool:
    return _is_kept(key) and not _OF_ONE_STEP.match(key)
