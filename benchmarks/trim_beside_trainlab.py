"""trainlab-optimize and `trim` on three apps, by the invoice. It needs trainlab-optimize.

    python benchmarks/trim_beside_trainlab.py [one_call] [pipeline] [agent]

Each tool gets the same source, inputs, cheaper models and judge. Its advice is then made in a copy
of the source, which runs on new inputs. trainlab sends nothing but its experiments' requests, and
those go to the scripted model.
"""

import difflib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from help_desk import question
from three_apps_script import PROMPTS, ThreeApps, is_correct

from tracemask_bite_proofs import ScriptedModel

HERE = Path(__file__).resolve().parent
INPUTS, FRESH = {"one_call": 100, "pipeline": 200, "agent": 100}, 200
CHEAPER = {"one_call": "gpt-4o-mini", "pipeline": "gpt-4o-mini", "agent": "claude-haiku-4-5"}
DRIVER = """\
import json, app
answers = [app.answer(json.loads(line)["input"]) for line in open("cases.jsonl")]
print(json.dumps(answers))
"""
"""What trainlab's user writes to run the inputs. `trim` runs them itself."""
MARKED = 'system=[{"type": "text", "text": POLICY, "cache_control": {"type": "ephemeral"}}],'


class Copy:
    """An app in a folder of its own, whose source can be edited."""

    def __init__(self, app, folder):
        self.app, self.folder = app, Path(folder)
        self.original = (HERE / "three_apps" / f"{app}.py").read_text()
        self.lines = self.original.splitlines()
        shutil.copy(HERE / "three_apps" / "shop.py", folder)
        # As literals, which trainlab's scanner can measure.
        self._write("prompts.py", (f"{name} = {text!r}" for name, text in PROMPTS.items()))
        self._write("driver.py", [DRIVER])

    def _write(self, name, lines):
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines))

    def use(self, questions):
        self._write("cases.jsonl", (json.dumps({"input": each}) for each in questions))
        self._write("app.py", self.lines)

    def run(self, *arguments, may_fail=False):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=self.folder, capture_output=True, text=True
        )
        if done.returncode and not may_fail:
            raise RuntimeError(done.stdout + done.stderr)
        return done.stdout

    def edit(self, old, new, location=":1"):
        """Replace the first match of a pattern, from a `file:line` on."""
        start = int(location.rpartition(":")[2]) - 1
        place = next(n for n in range(start, len(self.lines)) if re.search(old, self.lines[n]))
        self.lines[place] = re.sub(old, new, self.lines[place])

    def ask(self, model, location):
        self.edit('model=".*"', f'model="{model}"', location)

    @property
    def lines_edited(self):
        changes = difflib.ndiff(self.original.splitlines(), self.lines)
        return sum(line.startswith("- ") for line in changes)


def by_trainlab(copy):
    """Make each swap that it validates, and add the cache mark if a finding asks for one."""
    trainlab = ("-m", "trainlab_optimize.cli")
    copy.run(*trainlab, "trace", "--capture", "--", sys.executable, "driver.py")
    options = ("--candidates", CHEAPER[copy.app], "--judge", "gpt-4o", "--max-cost", "20")
    copy.run(*trainlab, "experiment", "run", *options, may_fail=True)  # as with no samples
    copy.run(*trainlab, "report", "--format", "json")
    for path in sorted(copy.folder.glob(".trainlab/experiments/*/result.json")):
        if (result := json.loads(path.read_text()))["recommended"]:
            copy.ask(result["recommended"], result["site"])
            yield f"{result['recommended']} at {result['site']}"
    [report] = copy.folder.glob(".trainlab/report/*.json")
    rules = {finding["rule"] for finding in json.loads(report.read_text())["findings"]}
    if rules & {"R103", "R108"}:
        copy.edit("system=POLICY,", MARKED)
    yield f"findings {', '.join(sorted(rules))}"


def by_trim(copy):
    """Make the cuts of a confirmed plan that need no reading."""
    options = ("--inputs", "cases.jsonl", "--models", CHEAPER[copy.app], "--json", "-")
    plan = json.loads(copy.run("-m", "tracemask", "trim", "app.py:answer", *options, may_fail=True))
    for cut in plan["cuts"] if plan["confirmed"] else ():
        if not cut["read_first"]:
            make(cut, copy)
            yield f"{cut['component']}: {cut['edit']}"


def make(cut, copy):
    match cut["kind"]:
        case "model":
            # The location may be the line that calls the function which asks.
            start = f"def {cut['component'].split('/')[-2]}("
            own = (f":{n}" for n, line in enumerate(copy.lines, 1) if line.startswith(start))
            copy.ask(cut["model"], next(own, cut["location"]))
        case "items":
            copy.edit(r"\[:8\]", f"[:{cut['keep']}]")
        case "rounds":
            copy.edit(r"range\(3\)", f"range({cut['keep']})")
        case "remove" | "skip" if "critic" in cut["component"]:
            copy.edit(r"^    critic\(draft\)", "")
        case "clip":
            limit = f"[: {cut['keep']} if block.name == {cut['tool']!r} else None]"
            copy.edit(r"use\(block\)", f"use(block){limit}")
        case "cache":
            if "the system prompt" in cut["edit"]:
                copy.edit("system=POLICY,", MARKED)
            if "to the request" in cut["edit"]:
                copy.edit("tools=TOOLS,", 'tools=TOOLS, cache_control={"type": "ephemeral"},')
        case _:
            raise ValueError(f"This benchmark cannot make the edit: {cut}")


def for_real(copy, model, questions):
    """The invoice, and the number of wrong answers."""
    copy.use(questions)
    model.invoice.clear()
    model.cache.clear()
    answers = json.loads(copy.run("driver.py"))
    wrong = sum(not is_correct(copy.app, *pair) for pair in zip(questions, answers, strict=True))
    return model.invoice.dollars, wrong


def compare(app, model):
    fresh = [question(number) for number in range(5000, 5000 + FRESH)]
    with tempfile.TemporaryDirectory() as folder:
        bill, wrong = for_real(Copy(app, folder), model, fresh)
    for name, advise in (("trainlab", by_trainlab), ("trim", by_trim)):
        with tempfile.TemporaryDirectory() as folder:
            copy = Copy(app, folder)
            copy.use(map(question, range(INPUTS[app])))
            model.script = ThreeApps()
            model.invoice.clear()
            advice = list(advise(copy))
            spent = model.invoice.dollars
            model.script = ThreeApps()
            after, still_wrong = for_real(copy, model, fresh)
        print(
            f"{app}, {name}: saves {1 - after / bill:.1%}; {still_wrong} of {FRESH} wrong, against "
            f"{wrong}; spent ${spent:.2f}, or {spent / (bill * INPUTS[app] / FRESH):.1f} runs; "
            f"{copy.lines_edited} lines edited. {'; '.join(advice)}",
            flush=True,
        )


def main(apps):
    os.environ["PYTHONPATH"] = os.pathsep.join([str(HERE), *sys.path])
    for app in apps:
        with ScriptedModel(ThreeApps()) as model:
            for provider, url in (("OPENAI", model.url), ("ANTHROPIC", model.address)):
                os.environ[f"{provider}_API_KEY"] = "scripted"
                os.environ[f"{provider}_BASE_URL"] = os.environ[f"TRAINLAB_BASE_{provider}"] = url
            compare(app, model)


if __name__ == "__main__":
    main(sys.argv[1:] or CHEAPER)
