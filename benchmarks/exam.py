"""The exam on its scripted model: tracemask beside deadwood-audit, the tool of TR-020.

    pip install deadwood-audit
    python benchmarks/exam.py

Calls are counted at the model, beyond one unmasked run of each input. Neither tool has a judge.
"""

import tempfile
from types import SimpleNamespace

import deadwood_audit
from deadwood_audit.core import canon

from tracemask._audit.settings import AuditSettings
from tracemask._exam import marking, script, sitting
from tracemask._exam.inputs import COUNT
from tracemask._exam.systems import SYSTEMS
from tracemask._llm.client import Chat
from tracemask_collector.store import Store

BASELINE = COUNT * sum(bool(step.instruction) for s in SYSTEMS.values() for step in s.steps)


class Model:
    name = "scripted"
    calls = 0

    def complete(self, prompt):
        self.calls += 1
        return script.complete(prompt)

    def generate(self, prompt, **_):
        return self.complete(prompt)[0]


def by_deadwood_audit(system, model):
    def as_component(step):
        def work(context, item, earlier):
            return step.run(context.generate, [(item | earlier)[name] for name in step.reads])

        return deadwood_audit.Component(step.name, work, [r for r in step.reads if r != "input"])

    canon.FAMILY_OF_SYSTEM[system.name] = system.compare
    wired = deadwood_audit.System(
        system.name, [*map(as_component, system.steps)], system.steps[-1].name
    )
    items = [{"id": number, "input": text} for number, text in enumerate(system.inputs)]
    no_judge = SimpleNamespace(score=lambda *_, **__: None)
    return deadwood_audit.Auditor(wired, items, model, no_judge, str).audit()["verdicts"]


def show(title, verdicts, calls=None):
    marks = marking.mark(verdicts)
    spent = "" if calls is None else f", {calls:,} new model calls"
    print(f"{title}: {marks.class_exact}/{marks.components}, kappa {marks.kappa:.2f}{spent}")


def main():
    model = Model()
    chat = Chat.offline(model.name, model.complete)
    with tempfile.TemporaryDirectory() as folder:

        def sit(title, **settings):
            reports = sitting.sit(chat, Store(folder), AuditSettings(**settings), COUNT)
            show(title, {name: r.verdicts for name, r in reports.items()}, model.calls - BASELINE)
            return reports

        sit("tracemask, budget=0", budget=0)
        sit("tracemask")
        ours = model.calls - BASELINE
        reports = sit("tracemask, replicated", replicate=True)
    for half in (0, 1):
        verdicts = {n: {c.name: c.halves[half] for c in r.components} for n, r in reports.items()}
        show(f"  half {half + 1}", verdicts)
    model = Model()
    verdicts = {name: by_deadwood_audit(system, model) for name, system in SYSTEMS.items()}
    show(f"deadwood-audit {deadwood_audit.__version__}", verdicts, model.calls - BASELINE)
    print(f"tracemask makes {(model.calls - BASELINE) / ours:.0f} times fewer")


if __name__ == "__main__":
    main()
