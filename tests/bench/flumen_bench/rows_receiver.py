"""An endpoint that serves 1 MiB of rows, and checks that what is posted to it is those rows."""

import functools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from .isolation.payloads import json_rows

ROWS = json_rows(2**20)


@functools.lru_cache(maxsize=1)
def is_intact(body: bytes) -> bool:
    """The answer is cached, because parsing every body would take CPU from the measured side."""
    return bool(json.loads(body) == json.loads(ROWS))


class RowsReceiver:
    def __init__(self) -> None:
        self.intact = 0
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                self.answer(ROWS)

            def do_POST(self) -> None:
                receiver.intact += is_intact(self.rfile.read(int(self.headers["content-length"])))
                self.answer(b"{}")

            def answer(self, body: bytes) -> None:
                self.send_response_only(200)
                self.send_header("content-type", "application/json")
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
