import contextlib
import re
import signal
import subprocess
import sys
import threading

import httpx
import pytest
import uvicorn

from tracekit.ui import app, server
from tracekit.ui.explorer import Explorer


@pytest.fixture
def explore():
    """Serve a store from this process, on a real socket. Gives an HTTP client; `base_url` is its address."""
    with contextlib.ExitStack() as stack:

        def start(store, read_only=False, token=None):
            explorer = Explorer.of(store._database.settings, store.path.name, read_only)
            listener = stack.enter_context(server.listen("127.0.0.1", 0, token))
            running = uvicorn.Server(
                uvicorn.Config(app.create(explorer, token), log_level="error", lifespan="off", ws="none")
            )
            thread = threading.Thread(target=running.run, args=([listener],))
            thread.start()
            stack.callback(explorer.analyst.close)
            stack.callback(thread.join)
            stack.callback(setattr, running, "should_exit", True)
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            client = stack.enter_context(httpx.Client(base_url=address, timeout=120, trust_env=False))
            client.explorer = explorer
            return client

        yield start


@pytest.fixture
def command():
    """`with command(*arguments) as address` runs `tracekit ui` as a process of its own."""

    @contextlib.contextmanager
    def start(*arguments):
        words = [sys.executable, "-m", "tracekit", "ui", "--no-browser", "--port", "0", *map(str, arguments)]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield re.search(r"https?://[\d.:]+", process.stdout.readline())[0]
            finally:
                process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0

    return start


@pytest.fixture
def tab(browser):
    """`tab(address)` opens a page. The test fails if it throws, breaks the policy, opens a dialog or asks another host."""
    complaints, pages = [], []

    def open_page(address, width=1280, height=800, **options):
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        pages.append(page)
        page.set_default_timeout(90_000)
        page.on(
            "console", lambda said: "Failed to load resource" in said.text or complaints.append(said.text)
        )
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on(
            "request", lambda sent: sent.url.startswith("http://127.0.0.1:") or complaints.append(sent.url)
        )
        page.goto(str(address))
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []
