"""No proof, no verdict: a third party's adapter, whole and broken on purpose."""

import json
import os
from pathlib import Path

import pytest
from kit import ENOUGH, command

FRAMEWORK = """
class Stage:
    def __init__(self, name):
        self.name = name

    def run(self, text):
        self.output = f"{self.name} of {text}"
        return self.output

def chain(stages, text):
    for stage in stages:
        text = stage.run(text)
    return text
"""

# Its chain reads the attribute, so a mask on what `run` returns reaches nobody.
LEAKY = FRAMEWORK.replace(
    "text = stage.run(text)", "stage.run(text); text = vars(stage).get('output')"
)
MOVED = FRAMEWORK.replace("run(", "execute(")

ADAPTER = """
from tracemask.adapter import Adapter, Call, Seam
from tracemask_bite_proofs import CANARY, bites

ADAPTER = Adapter([Seam("stages", "Stage.run", lambda stage, text: Call(stage.name, "step", text))])

def probes():
    import stages

    def build(model):
        return lambda text: stages.chain([stages.Stage(CANARY)], text)

    return [bites("a stage", ["stages:Stage.run"], build, CANARY)]
"""

APP = """
import stages

pipeline = [stages.Stage("summary")]

def answer(text):
    return stages.chain(pipeline, text)
"""

ENTRY_POINTS = """
[tracemask.integrations]
stages = stages_adapter:ADAPTER
[tracemask.bite_proofs]
stages = stages_adapter:probes
"""


@pytest.fixture
def audit(monkeypatch):
    def audit(framework, entry_points=ENTRY_POINTS):
        Path("stages_adapter-1.dist-info").mkdir()
        files = {
            "stages.py": framework,
            "stages_adapter.py": f"{ADAPTER}# {Path.cwd()}",  # so that no other test's proof fits
            "stages_adapter-1.dist-info/METADATA": "Name: stages-adapter\nVersion: 1\n",
            "stages_adapter-1.dist-info/entry_points.txt": entry_points,
            "app.py": APP,
            "cases.json": json.dumps(ENOUGH),
        }
        for name, text in files.items():
            Path(name).write_text(text)
        monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)
        done = command("audit", "app.py:answer", "--inputs", "cases.json", "--json", "-")
        return done.returncode, json.loads(done.stdout)

    return audit


def verdicts(report):
    return [component["verdict"] for component in report["components"]]


def test_an_adapter_that_bites_gives_verdicts_and_its_proof_is_cached(audit):
    code, report = audit(FRAMEWORK)

    assert (code, verdicts(report)) == (0, ["live"])
    assert "cached" in command("prove", "stages").stdout


def test_an_adapter_whose_mask_leaks_gives_none(audit):
    code, report = audit(LEAKY)

    assert (code, report["valid"], report["removable"]) == (1, False, [])
    assert verdicts(report) == ["unauditable"]
    assert "the original reached the answer" in report["components"][0]["reason"]
    assert command("prove", "stages").returncode == 1


def test_an_adapter_without_a_proof_gives_none(audit):
    code, report = audit(FRAMEWORK, ENTRY_POINTS.partition("[tracemask.bite_proofs]")[0])

    assert (code, verdicts(report)) == (1, ["unauditable"])


def test_a_seam_that_has_moved_is_named_and_the_app_still_runs(audit):
    code, report = audit(MOVED)

    assert (code, report["left_out"]) == (1, [])
    assert "the seam stages:Stage.run has moved" in report["problems"][0]
