"""What a package needs to add a file format or a dialect. docs/runs.md has an example of each."""

from tracekit.derive.dialects.base import Dialect
from tracekit.derive.node import Node
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.transcript import Transcript
from tracekit.spans.messages import Message, Request, Result
from tracekit.spans.span import Span

__all__ = [
    "BadRecord",
    "Dialect",
    "Format",
    "Message",
    "Node",
    "Reading",
    "Record",
    "Request",
    "Result",
    "Span",
    "Transcript",
    "has",
]
