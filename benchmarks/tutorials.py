"""Audit each framework's tutorial shape with the model at OPENAI_BASE_URL.

    MODEL=smollm2 python benchmarks/tutorials.py [STORE]

It takes the first ten cases of each. That can show a component live, and no more.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
SHAPES = (
    "langchain/tool_agent:agent",
    "llamaindex/starter:engine",
    "autogen/planner_executor:team",
    "crewai/researcher_writer:crew",
)

with tempfile.TemporaryDirectory() as scratch:
    store = sys.argv[1] if len(sys.argv) > 1 else scratch
    for shape in SHAPES:
        file, name = shape.split(":")
        cases = Path(scratch, "cases.jsonl")
        cases.write_text(
            "\n".join((EXAMPLES / f"{file}_cases.jsonl").read_text().splitlines()[:10])
        )
        audit = ["audit", f"{EXAMPLES / file}.py:{name}", "--inputs", cases, "--store", store]
        subprocess.run([sys.executable, "-m", "tracemask", *audit], check=True)
