"""Each page's commands run in order, in a shell, in a small project of the kind that it assumes.

They differ from the page only in their addresses, which become free ports on loopback. The examples
get their first three cases, and a scripted model.
"""

import os
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from docs_kit import fenced, is_shown_in, pages_with
from importing_kit import RAG, saved
from kit import ENOUGH, ROOT

import tracemask
from tracemask._replay.api import open_store

APP = """
import tracemask

@tracemask.component
def writer(question):
    return f"About {question}"

@tracemask.component
def answer(question):
    return writer(question)

if __name__ == "__main__":
    answer("tides")
"""
# What a command that goes on running says once it is ready.
SERVERS = {
    "tracemask serve": "Collecting into",
    "tracemask monitor": "INFO app:answer",
    "uvicorn": "Application startup complete",
    "dask scheduler": "Scheduler at",
    "dask worker": "Registered to",
}


def commands(language, text):
    lines = re.findall(r"- run: (tracemask .*)", text) if language == "yaml" else []
    lines += text.splitlines() if language == "sh" else []
    return [line.partition("  #")[0].strip() for line in lines if line.strip()]


def make_project(page):
    shutil.copytree(ROOT / "examples", "examples")
    for file in Path("examples").glob("*/*_cases.jsonl"):
        file.write_text("".join(file.read_text().splitlines(keepends=True)[:3]))
    Path("cases.jsonl").write_text("".join(f'"{question}"\n' for question in ENOUGH))
    Path("script.py").write_text(APP)
    Path("app.py").write_text(APP)
    saved(RAG, "traces.json")
    if page == "monitor.md":
        shutil.copytree("examples/production", ".", dirs_exist_ok=True)
    if page == "store.md":
        for store in ("collectors/1", "collectors/2"):
            tracemask.record(runpy.run_path("app.py")["answer"], ["tides"], store=store)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Shell(ExitStack):
    def __init__(self):
        super().__init__()
        self._exports = f"set -e; export COLUMNS=120; PATH={Path(sys.executable).parent}:$PATH"
        self._ports = {port: free_port() for port in ("4318", "8000", "8786")}

    def run(self, line):
        if line.startswith("export "):
            self._exports += f"; {line}"
            return
        ready = next((said for start, said in SERVERS.items() if start in line), None)
        log = Path(f"{time.monotonic_ns()}.log")
        with log.open("w") as output:
            arguments = ["bash", "-c", f"{self._exports}; {self._localised(line)}"]
            process = subprocess.Popen(
                arguments, stdout=output, stderr=output, start_new_session=True
            )
        self.callback(self._stop, process)
        deadline = time.monotonic() + 300
        while process.poll() is None and not (ready and ready in log.read_text()):
            assert time.monotonic() < deadline, (line, log.read_text())
            time.sleep(0.05)
        assert process.returncode == (None if ready else 0), (line, log.read_text())
        self.printed = log.read_text()

    def _localised(self, line):
        if "TRACE " in f"{line} ":
            [newest] = open_store(None).rows("FROM traces ORDER BY started DESC LIMIT 1")
            line = line.replace("TRACE", newest["trace_id"][:12])
        if "tracemask serve" in line:
            self._ports["4318"] = free_port()
            line += " --port 4318 --grpc-port 0"
        if "dask scheduler" in line:
            line += " --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0"
        line = line.replace("0.0.0.0", "127.0.0.1")
        line = line.replace("https://example.com", "http://127.0.0.1:4318")
        return re.sub(r"\b(4318|8000|8786)\b", lambda port: str(self._ports[port[0]]), line)

    def _stop(self, process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def check_without_running(line):
    """CI has installed the project and is running its tests."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    if extra := re.match(r"pip install '\.\[(\w+)]'", line):
        assert extra[1] in project["optional-dependencies"]
    elif line.startswith("make "):
        assert f"\n{line.split()[1]}:" in (ROOT / "Makefile").read_text()
    else:
        assert re.fullmatch(r"pip install \.( \w+)?", line)


@pytest.mark.parametrize("page", pages_with("sh"))
@pytest.mark.slow
def test_a_pages_commands_run(page, model):
    make_project(page)
    with Shell() as shell:
        for language, text in fenced(page):
            if language == "python" and (file := re.match(r"# (\w+\.py)\n", text)):
                Path(file[1]).write_text(text)
            elif language == "text" and page == "tutorial.md":
                assert is_shown_in(text, shell.printed), shell.printed
            for line in commands(language, text):
                is_setup = line.startswith(("pip ", "make "))
                (check_without_running if is_setup else shell.run)(line)
