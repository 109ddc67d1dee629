"""The bite-proof of `tracemask.apply`: a cut reaches the provider, and never costs the answer."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

from tracemask import apply, component
from tracemask._interventions.cuts import Brief
from tracemask._shipping.plan_file import CutSet, EditOf, PlanFile, PlannedCut, Stub
from tracemask._shipping.prompts import Template
from tracemask_bite_proofs.bench import CANARY, Bench, Probe, holds, require
from tracemask_bite_proofs.scripted import ScriptedModel, echo

_BRIEF = Brief(7)


@contextmanager
def _applying(cut: PlannedCut, step: str, model: str) -> Iterator[None]:
    cuts, any_prompt = (
        CutSet(cuts=[cut]),
        Template(model=model, clauses=frozenset(), system_clauses=None, tools=None),
    )
    plan = PlanFile(
        id="probe",
        entry=None,
        root="app",
        plain=cuts,
        with_read_first=cuts,
        steps={step: [any_prompt]},
    )
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "plan.json")).write_text(plan.model_dump_json(), encoding="utf-8")
        apply(file)
        try:
            yield
        finally:
            apply(None)


def check_plans(scripted: ScriptedModel, ask: Callable[[str], Any], model: str) -> None:
    """Check an edit, its refusal and a removal, on a function that puts a prompt to `model`."""

    @component("write")
    def write(text: str) -> Any:
        return ask(text)

    @component("app")
    def app(text: str) -> Any:
        return write(text)

    step = f"write/{model}"
    edit = PlannedCut(kind="brief", component="write", edits=[EditOf.spelling(step, _BRIEF)])
    with _applying(edit, step, model):
        scripted.script = echo
        require(_BRIEF.sentence in str(app(CANARY)), "the plan's edit did not reach the model")
        scripted.script = lambda sent: (
            HTTPStatus(400) if _BRIEF.sentence in sent.text else echo(sent)
        )
        require(CANARY in str(app(CANARY)), "a refused edit cost the app its answer")
    stubs = [Stub(step=step, gives="an empty reply")]
    with _applying(PlannedCut(kind="remove", component="write", stubs=stubs), step, model):
        scripted.requests.clear()
        require(CANARY not in str(app(CANARY)) and not scripted.requests, "a removed call was made")


def applies(
    name: str, seams: Sequence[str], build: Callable[[ScriptedModel], Any], model: str
) -> Probe:
    """Return a probe that a plan's cuts are made. `build` returns a function that asks `model`."""

    def check(bench: Bench) -> None:
        check_plans(bench.model, build(bench.model), model)

    return holds(name, seams, check)
