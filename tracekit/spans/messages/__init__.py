"""One message type, read from the shapes that providers, frameworks and conventions use."""

from tracekit.spans.messages.blocks import content_text
from tracekit.spans.messages.bodies import read_response
from tracekit.spans.messages.catalogue import read_tools
from tracekit.spans.messages.model import Message, Request, Result, as_one, role_of
from tracekit.spans.messages.reader import looks_like_message, read_message, read_messages

__all__ = [
    "Message",
    "Request",
    "Result",
    "as_one",
    "content_text",
    "looks_like_message",
    "read_message",
    "read_messages",
    "read_response",
    "read_tools",
    "role_of",
]
