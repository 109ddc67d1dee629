"""The HTTP server of a scripted model."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from tracemask_bite_proofs.scripted.scripts import Request
from tracemask_integrations.http import framing


class Response(NamedTuple):
    """An HTTP response. The text of a stream is server-sent events, whatever its content type."""

    status: int
    text: str
    content_type: str = "application/json"
    headers: Mapping[str, str] = {}


class Server(ThreadingHTTPServer):
    """A server on a free loopback port, which passes each GET or POST to `respond`."""

    request_queue_size = 256
    stopped = False

    def __init__(self, respond: Callable[[Request], Response]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond


class _Handler(BaseHTTPRequestHandler):
    """The request handler of a `Server`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.server.stopped:  # a kept-alive connection outlives the listening socket
            self.close_connection = True
            return
        is_json = "json" in self.headers.get("content-type", "json" * raw.startswith(b"{")) and raw
        body = json.loads(raw) if is_json else {"prompt": raw.decode(errors="replace") or self.path}
        response = self.server.respond(Request(self.path, body))
        reply = framing.served(framing.framing_of(response.content_type, b""), response.text)
        self.send_response(response.status)
        self.send_header("content-type", response.content_type)
        self.send_header("content-length", str(len(reply)))
        for name, value in {"retry-after-ms": "1", **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        pass
