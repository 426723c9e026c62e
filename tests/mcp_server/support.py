"""The official MCP client as a synchronous object, and a few runs to ask it about."""

import contextlib
import re
import sys

import pytest
from builders import chat, says, user, uses

pytest.importorskip("mcp")

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from tracekit.core import config_loading
from tracekit.mcp import tokens
from tracekit.mcp.server import Server

CLAIM = "I've refunded order A-17."
FENCE = re.compile(r"<(untrusted-trace-data-[0-9a-f]{12})>\n(.*)\n</\1>", re.DOTALL)


class Assistant:
    """Every reply that passes through is checked for its size."""

    def __init__(self, portal, client):
        self._portal, self._client = portal, client
        self.calls = 0

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def reply(self, name, arguments):
        self.calls += 1
        result = self._portal.call(self._client.call_tool, name, arguments)
        (content,) = result.content
        assert result.structured_content is None
        assert tokens.count(content.text) < 8000
        return result.is_error, content.text

    def ask(self, name, /, **arguments):
        is_error, text = self.reply(name, arguments)
        assert not is_error, text
        return text

    def error(self, name, /, **arguments):
        is_error, text = self.reply(name, arguments)
        assert is_error, text
        return text

    def follow(self, text, start="Next: "):
        """Make the call that a reply suggests."""
        name, given = re.search(rf"{start}(\w+)\((.*?)\)", outside(text)).groups()
        return self.ask(name, **{k: a or int(b) for k, a, b in re.findall(r'(\w+)=(?:"(.*?)"|(\d+))', given)})

    def pages(self, first):
        found = [first]
        while "There is more" in outside(found[-1]):
            found.append(self.follow(found[-1], "There is more: "))
        return found

    def whole(self, name, /, **arguments):
        """The data of all pages, joined again."""
        pages = self.pages(self.reply(name, arguments)[1])
        return "".join(page[2:] if page.startswith("+ ") else f"\n{page}" for page in map(inside, pages))


def inside(text):
    return FENCE.search(text)[2]


def outside(text):
    return FENCE.sub("", text)


@contextlib.contextmanager
def connected(server, **options):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, **options)) as client,
    ):
        yield Assistant(portal, client)


def server_of(db, allow_labels=False, allow_sql=True, **settings):
    return Server(
        config_loading.load(None, db=str(db), **settings), allow_labels=allow_labels, allow_sql=allow_sql
    )


def assistant_of(store, **options):
    return connected(server_of(store.path, **options))


@contextlib.contextmanager
def over_stdio(folder, *options, mode="auto"):
    """The real command. Its stderr goes to mcp.log."""
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "tracekit", "mcp", *options], cwd=folder
    )
    with (folder / "mcp.log").open("w") as log, connected(stdio_client(command, log), mode=mode) as assistant:
        yield assistant


def refund(id, works=True, **fields):
    """A run that claims a refund, falsely unless it `works`."""
    result = {"ok": True} if works else "Error: the payment service is down"
    steps = user("Refund order A-17."), uses("issue_refund", {"order": "A-17"}, result), says(CLAIM)
    return chat(*steps, **{"id": id, "agent": "support", "success": works} | fields)
