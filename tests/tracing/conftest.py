import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tracemask_collector import otlp


@pytest.fixture
def receiver():
    """An OTLP/HTTP receiver on loopback."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.paths.append(self.path)
            server.tokens.append(self.headers["authorization"])
            server.spans += otlp.decode(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.tokens, server.spans, server.status = [], [], [], 200
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
