"""The time and memory of every command, beside an earlier commit's.

    python benchmarks/speed.py [--beside COMMIT] [commands|steps|turns|memory|waiting|demo]

Each command runs in a process of its own, and its CPU includes that of the processes it starts. The
model is scripted, and serves from this process. By default the other commit is release 6defc55,
which needs matplotlib. `--beside none` times this checkout alone.
"""

import argparse
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zlib
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tracemask_bite_proofs import ScriptedModel, ToolCall

ROOT = Path(__file__).parents[1]
RELEASE = "6defc55"
SMALL, USUAL = 60, 200
FACTS = re.compile(r"\d+|not true|Larkspur")
PLEASANTRIES = [
    f"{who} {what}."
    for who in ("We are", "All of us here are", "Our whole team is")
    for what in ("glad to help", "happy to hear from you", "at your service", "pleased to say so")
]


def script(request):
    """Answer with a checksum of all that matters, which a small model miscalculates."""
    script.calls += 1
    time.sleep(script.seconds)
    if request.answers:
        facts = {id: FACTS.findall(text) for id, text in request.answers.items()}
        return json.dumps({"worse": [id for id in facts if [*facts.values()].count(facts[id]) < 2]})
    system, *messages = request.body["messages"]
    task = system["content"].split()
    if task[0] == "Tell":
        opening, closing = random.sample(PLEASANTRIES, 2)
        return f"{opening} Your code is {request.last}. {closing} Yours, Larkspur"
    if task[0] == "Read" and len(messages) // 2 < int(task[1]):
        return ToolCall("look_up", {"page": len(messages) // 2 + 1})
    is_wrong = "mini" in request.body["model"] and task[0] != "Copy."
    said = " ".join([*task[:3], *(each.get("content") or "" for each in messages)])
    return f"{zlib.crc32(said.encode()) + is_wrong}"


script.seconds = script.calls = 0


@dataclass
class Usage:
    cpu: float
    wall: float
    megabytes: float
    calls: int

    def __str__(self):
        return f"{self.cpu:6.1f} s of CPU, {self.wall:6.1f} s, {self.megabytes:4.0f} MB"


@dataclass
class Version:
    """One version of tracemask, and the folders that hold its packages."""

    name: str
    folders: list[Path]

    @contextmanager
    def project(self, size, inputs):
        """A new folder with the apps at this size, and so many inputs."""
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(Path(__file__).with_name("speed_apps.py"), Path(folder, "apps.py"))
            cases = [f"case {number}" for number in range(inputs)]
            Path(folder, "cases.json").write_text(json.dumps(cases))
            paths = os.pathsep.join(map(str, self.folders))
            own = {"PYTHONPATH": paths, "SIZE": str(size), "MODEL_URL": model.url}
            yield Project(Path(folder), os.environ | own | {"PYTHONDONTWRITEBYTECODE": ""})


@dataclass
class Project:
    folder: Path
    environment: dict[str, str]

    def run(self, *words, meanwhile=lambda process: process.stdout.read()):
        """Run Python with these arguments. None if this version has no such command."""
        started = time.perf_counter()
        script.calls, model.requests = 0, deque(maxlen=0)  # a child's peak starts at our memory
        model.cache.clear()
        model.invoice.clear()
        with subprocess.Popen(
            [sys.executable, *words],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            said = meanwhile(process)
            _, status, used = os.wait4(process.pid, 0)
        if re.search("No such command|No such option|has no attribute 'apply'", said):
            return None
        assert status == 0, said
        wall = time.perf_counter() - started
        return Usage(sum(used[:2]), wall, used.ru_maxrss / 1024, script.calls)

    def command(self, line, **more):
        return self.run("-m", "tracemask", *line.split(), **more)

    def trim(self, app, more=""):
        line = f"trim apps.py:{app} --inputs cases.json --models gpt-4o-mini --json plan.json"
        return self.command(f"{line} {more}")

    def plan(self):
        found = json.loads((self.folder / "plan.json").read_text())
        return sorted((cut["kind"], cut["component"]) for cut in found["cuts"])


def browse(server):
    """Open each kind of page ten times, and stop the server."""
    address = next(filter(None, (re.search(r"http://[\d.:]+\d", line) for line in server.stdout)))
    with httpx.Client(base_url=address[0], timeout=60) as http:
        trace = re.search(r"/traces/\w{32}", http.get("/traces").text)[0]
        for page in ["/traces", "/traces?q=case+17", trace, "/audits", "/monitor"] * 10:
            http.get(page).raise_for_status()
    server.send_signal(signal.SIGINT)
    return server.stdout.read()


def every_command(project):
    """Yield the name and usage of each, in an order in which a user could run them."""
    app = "apps.py:pipeline"
    yield "--help", project.command("--help")
    yield "record", project.command(f"record {app} --inputs cases.json")
    yield "cost", project.command("cost")
    yield "export", project.command("export --otlp spans.json")
    yield "import", project.command("import spans.json --store imported")
    yield "monitor", project.command(f"monitor {app} --once --calls-per-hour 10000")
    yield "audit", project.command(f"audit {app} --inputs cases.json")
    yield "report", project.command("report --html report.html")
    yield "trim", project.trim("pipeline")
    yield "trim again", project.trim("pipeline")
    yield "verify", project.command(f"verify {app}")
    yield "50 pages", project.command("serve --port 0 --grpc-port 0", meanwhile=browse)
    start = "import json, apps, tracemask; cases = json.load(open('cases.json'))"
    trim = "tracemask.trim(apps.pipeline, cases, models=['gpt-4o-mini'], store='other')"
    yield "trim()", project.run("-c", f"{start}; {trim}")
    project.trim("pipeline", "--plan cuts.json")
    apply = "tracemask.apply('cuts.json'); [apps.pipeline(case) for case in cases]"
    yield "apply()", project.run("-c", f"{start}; {apply}")


def report(label, found):
    """Print each version's usage, and the ratio of their CPU."""
    ratio = f"  {found[-1].cpu / found[0].cpu:.2f} of the CPU" if found[1:] and all(found) else ""
    columns = " | ".join(f"{each or 'absent'!s:35}" for each in found)
    print(f"{label:32}", columns, ratio, flush=True)


def commands(versions):
    for inputs in (SMALL, 10 * USUAL):
        columns = []
        for version in versions:
            with version.project(4, inputs) as project:
                columns.append(dict(every_command(project)))
        for name in columns[0]:
            report(f"{name}, {inputs} inputs", [column[name] for column in columns])


def growth(versions, app, sizes, unit):
    """Trim at one size and at twice that, and then again with nothing changed."""
    for size in sizes:
        first, again, plans = [], [], []
        for version in versions:
            with version.project(size, 100) as project:
                first.append(project.trim(app))
                plans.append(project.plan())
                again.append(project.trim(app))
                assert project.plan() == plans[-1]
        report(f"trim, {size} {unit}", first)
        report("  again", again)
        print(f"  {first[-1].calls} model calls. Cuts:", *map(len, plans), end=", ")
        print("the same" if plans[0] == plans[-1] else "which differ")


def memory(versions):
    for inputs in (100, 300):
        found = []
        for version in versions:
            with version.project(50, inputs) as project:
                found.append(project.command("audit apps.py:agent --inputs cases.json"))
        report(f"audit, 50 turns, {inputs} inputs", found)


def waiting(versions):
    """This checkout alone, beside the time that its calls would take one by one."""
    script.seconds = 1
    with versions[-1].project(2, USUAL) as project:
        used = project.trim("desk", "--workers auto")
    script.seconds = 0
    print(f"waiting: {used}, which is {used.wall / used.calls:.3f} of {used.calls} calls in turn")


def demo(versions):
    found = []
    for version in versions:
        with version.project(0, 0) as project:
            found.append(project.command("demo --store demo"))
    report("demo", found)


def installed(commit, folder):
    """Install a commit of this repository into a folder, without its dependencies."""
    source, target = folder / "source", folder / "installed"
    source.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=source, check=True)
    install = ["pip", "install", "-q", "--no-deps", "--python", sys.executable, "--target"]
    subprocess.run([sys.executable, "-m", "uv", *install, target, source], check=True)
    return Version(commit, [target])


PARTS = {
    "commands": commands,
    "steps": lambda versions: growth(versions, "pipeline", (10, 20), "steps"),
    "turns": lambda versions: growth(versions, "agent", (10, 20), "turns"),
    "memory": memory,
    "waiting": waiting,
    "demo": demo,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help="Default: all.")
    parser.add_argument("--beside", default=RELEASE)
    options = parser.parse_args()
    packages = [ROOT / name for name in ("", "collector", "integrations", "bite_proofs")]
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel(script) as model:
        others = [] if options.beside == "none" else [installed(options.beside, Path(scratch))]
        versions = [*others, Version("now", packages)]
        for version in versions:  # which compiles it, and runs its bite-proofs
            with version.project(4, 4) as project:
                project.command("audit apps.py:pipeline --inputs cases.json")
        print(f"{'':32}", " | ".join(f"{version.name:35}" for version in versions))
        for part in options.parts or PARTS:
            PARTS[part](versions)
