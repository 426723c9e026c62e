"""A webhook on a free loopback port, which keeps what it is sent."""

from __future__ import annotations

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Webhook:
    def __init__(self) -> None:
        bodies: list[bytes] = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                with contextlib.suppress(OSError):  # The sender may be killed at any moment.
                    size = int(self.headers.get("Content-Length", 0))
                    if len(body := self.rfile.read(size)) == size > 0:
                        bodies.append(body)
                    self.send_response(200)
                    self.end_headers()

            def log_message(self, format: str, *args: object) -> None:
                pass

        server = HTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.bodies, self.url = bodies, f"http://127.0.0.1:{server.server_port}/alerts"
