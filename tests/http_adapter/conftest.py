import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or importing it downloads one


@pytest.fixture
def wire(model):
    """A server whose replies are spelt out by the test, not written by our own code.

    `wire.reply(request)` gives JSON, or a status, headers and an iterable of chunks.
    """
    wire = SimpleNamespace(requests=[], reply=None)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            raw = self.rfile.read(int(self.headers.get("content-length", 0)))
            seen = {"method": self.command, "path": self.path, "headers": self.headers, "raw": raw}
            wire.requests.append(request := SimpleNamespace(**seen))
            reply = wire.reply(request)
            if not isinstance(reply, tuple):
                reply = 200, {"content-type": "application/json"}, [json.dumps(reply).encode()]
            status, headers, chunks = reply
            self.send_response(status)
            for name, value in (headers | {"transfer-encoding": "chunked"}).items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

        do_GET = do_PUT = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        wire.address = f"http://127.0.0.1:{server.server_port}"
        yield wire
        server.shutdown()
