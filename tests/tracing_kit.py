"""What the tests of `instrument` share."""

import json
import os
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from tracemask_collector import otlp

APP = """
import tracemask
@tracemask.component(kind="tool")
def inner(text): return text.upper()
@tracemask.component
def outer(text): return inner(text)
"""
PROVIDER = """
import json
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
"""


def python(*parts, **environment):
    """Runs a script, which must succeed in silence, and returns the JSON that it prints."""
    Path("script.py").write_text("\n".join(map(textwrap.dedent, parts)))
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, env=os.environ | environment
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout or "null")


@contextmanager
def receiving():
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
