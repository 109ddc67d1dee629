"""`tracemask --help` beside the first release's, which is taken from this clone's history."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FIRST_RELEASE = "9015753"


def cpu_seconds(tree):
    folders = [str(tree / name) for name in ("", "collector", "integrations", "bite_proofs")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(folders),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "tracemask", "--help"]
    subprocess.run(command, cwd=tree, env=environment, capture_output=True, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


with tempfile.TemporaryDirectory() as folder:
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    then, now = (min(cpu_seconds(tree) for _ in range(5)) for tree in (Path(folder), ROOT))
print(f"first release {then:.2f} s of CPU, now {now:.2f} s: {now / then:.2f} of it")
