import http.server
import json
import threading
from types import SimpleNamespace

import pytest


@pytest.fixture
def webhook():
    """A local webhook. It answers with `status`, or not at all while `stalls` is set, and keeps what it accepted."""
    hook = SimpleNamespace(status=200, stalls=False, got=[], paths=[], asked=threading.Event())
    released = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if hook.stalls:
                hook.asked.set()
                released.wait()
                return
            if hook.status == 200:
                hook.got.append(body)
                hook.paths.append(self.path)
            self.send_response(hook.status)
            self.send_header("location", "/login")
            self.end_headers()
            hook.asked.set()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hook.url = f"http://127.0.0.1:{server.server_port}/hooks/s3cr3tpath"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield hook
        released.set()
        server.shutdown()
