"""What the tests of `instrument` share."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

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
