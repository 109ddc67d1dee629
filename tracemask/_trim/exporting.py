"""Turning a plan's cuts into the file that `apply` reads."""

from __future__ import annotations

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise

from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._interventions.cuts import EndLoop
from tracemask._interventions.edits import MUTE
from tracemask._interventions.intervention import Edit, Intervention, OutputEdit, RequestEdit
from tracemask._llm.dialects import request_of
from tracemask._llm.dialects.paths import get
from tracemask._llm.request import ModelRequest
from tracemask._replay.conditions import Condition, Mode
from tracemask._replay.trials import Trial
from tracemask._shipping import prompts, stand_ins
from tracemask._shipping.plan_file import EDITS, CutSet, EditOf, Loop, PlanFile, PlannedCut, Stub
from tracemask._trim.candidates.lists import texts_in
from tracemask._trim.cuts import Cut, Cuts, condition_of
from tracemask._values import content
from tracemask._values.encoding import Tree
from tracemask_collector.secrets.rules import has_stand_in
from tracemask_collector.spans import Attribute, Span

_READ_ON = 60
_STUBBED_ON = 8
_NEEDS_THE_PATCH = "it changes the app's own code, which only the patch can"
_UNCONFIRMED = "the cuts that can be applied were not confirmed without the others"

Confirm = Callable[[Cuts], float | None]
"""Gives the saving of some cuts if they are confirmed together, testing them if need be."""


class Exporter:
    """Works out which cuts can be made in a running app, and how."""

    def __init__(self, engine: Engine, inputs: Sequence[Input]) -> None:
        self._engine, self._inputs = engine, inputs[:_READ_ON]
        self._planned: dict[Cut, PlannedCut | str] = {}

    def file(self, app: str, stages: Sequence[Cuts], confirm: Confirm) -> PlanFile:
        """The file for a plan whose confirmed stages have these cuts, the smallest stage first."""
        plain = [cuts for cuts in stages if not any(cut.read_first for cut in cuts)]
        chosen = [self._confirmed(each, confirm) for each in (plain, stages)]
        sets = [
            self._cut_set(made, saving, own[-1] if own else ())
            for (made, saving), own in zip(chosen, (plain, stages), strict=True)
        ]
        spelt = json.dumps([each.model_dump(include={"cuts"}) for each in sets])
        return PlanFile(
            id=hashlib.sha256(spelt.encode()).hexdigest()[:8],
            entry=app if ":" in app else None,
            root=self._inputs[0].recordings[0].root.name,
            plain=sets[0],
            with_read_first=sets[1],
            steps=dict(self._templates([made for made, _ in chosen])),
        )

    def _confirmed(self, stages: Sequence[Cuts], confirm: Confirm) -> tuple[Cuts, float]:
        """The cuts that can be made, of the last stage that confirms those, and their saving."""
        for cuts in reversed(stages):
            can = tuple(cut for cut in cuts if not isinstance(self._plan(cut), str))
            if can and (saving := confirm(can)) is not None:
                return can, saving
        return (), 0.0

    def _cut_set(self, made: Cuts, saving: float, planned: Cuts) -> CutSet:
        order = condition_of(made).interventions
        ordered = sorted(
            made, key=lambda cut: (cut.changes_no_token, order.index(cut.interventions[0]))
        )
        others = [(cut, self._plan(cut)) for cut in planned if cut not in made]
        return CutSet(
            saving=saving,
            cuts=[each for each in map(self._plan, ordered) if isinstance(each, PlannedCut)],
            left_out=[
                f"{cut.kind} at {cut.component}, as {why if isinstance(why, str) else _UNCONFIRMED}"
                for cut, why in others
            ],
        )

    def _plan(self, cut: Cut) -> PlannedCut | str:
        """The cut as `apply` would make it, or why it cannot."""
        if cut not in self._planned:
            self._planned[cut] = self._deletion(cut) if cut.deletes else self._edited(cut)
        return self._planned[cut]

    def _edited(self, cut: Cut) -> PlannedCut | str:
        if cut.kind == "rounds":
            return self._rounds(cut)
        if any(type(each.edit) not in EDITS.values() for each in cut.interventions):
            return _NEEDS_THE_PATCH
        steps = (each.target for each in cut.interventions if isinstance(each.edit, RequestEdit))
        if any(call.adapter != "http" for step in steps for call in self._calls(step)):
            return (
                "its model is not reached over HTTP, so a refused request could not be sent again"
            )
        edits = [EditOf.spelling(each.target, each.edit) for each in cut.interventions]
        if any(has_stand_in(each.model_dump_json()) for each in edits):
            return "its text holds a secret"
        return PlannedCut(kind=cut.kind, component=cut.component, edits=edits)

    def _rounds(self, cut: Cut) -> PlannedCut | str:
        loops = [self._loop(each.target, each.edit) for each in cut.interventions]
        if None in loops:
            return _NEEDS_THE_PATCH
        return PlannedCut(kind=cut.kind, component=cut.component, loops=[*filter(None, loops)])

    def _loop(self, step: str, edit: Edit) -> Loop | None:
        """One part in a loop, if each spare call has an earlier reply over HTTP to repeat."""
        assert isinstance(edit, EndLoop)
        runs: dict[str, list[Span]] = defaultdict(list)
        for call in sorted(self._calls(step), key=lambda call: call.start_ns):
            if call.adapter != "http":
                return None
            if edit.concerns(call.input or ""):
                runs[call.trace_id].append(call)
        overlap = any(a.end_ns > b.start_ns for own in runs.values() for a, b in pairwise(own))
        if overlap or not runs or not edit.calls:
            return None
        return Loop(
            step=step,
            openings=edit.openings,
            calls=edit.calls,
            accumulates=edit.accumulates,
            longest=max(map(len, runs.values())),
        )

    def _deletion(self, cut: Cut) -> PlannedCut | str:
        if cut.kind == "defer":
            return _NEEDS_THE_PATCH
        [deletion] = cut.interventions
        masked = self._masked(deletion)
        stubs = [_stub(name, calls) for name, calls in masked.items()]
        if not stubs or None in stubs or getattr(deletion.edit, "when", None) != "instead":
            stubs = [self._form(deletion, masked.get(deletion.target, ()))]
        if None in stubs:
            return "what it would return cannot be made without a recording"
        return PlannedCut(kind=cut.kind, component=cut.component, stubs=[*filter(None, stubs)])

    def _form(self, deletion: Intervention, calls: Sequence[Span]) -> Stub | None:
        """A form for these masked calls, if the app does with it just what it did with them."""
        when = deletion.edit.when if isinstance(deletion.edit, OutputEdit) else "after"
        if not calls or when == "after":
            return None
        form = stand_ins.form_of(*_sides(calls))
        if form is None or has_stand_in(spelt := json.dumps(form)):
            return None
        filling = Intervention(deletion.target, stand_ins.Filled(spelt, when=when))
        settings = self._engine.replayer.settings
        for input in self._running(deletion.target):
            old, new = (
                self._engine.run(input, Condition((each,), Mode.STUB, detailed=True))
                for each in (deletion, filling)
            )
            if old.status != new.status or _asked(input, old) != _asked(input, new):
                return None
            outcomes = zip(old.outcomes, new.outcomes, strict=True)
            if not all(a == b or (a and b and a.same_as(b, settings)) for a, b in outcomes):
                return None
        return Stub(
            step=deletion.target,
            gives="a form",
            form=form,
            only_fills_gaps=when == "in gaps",
            is_awaited=calls[0].attributes.get(Attribute.FORM) == "awaitable",
        )

    def _running(self, step: str) -> Iterator[Input]:
        """A few inputs that run a step."""
        return islice((each for each in self._inputs if each.ran(step)), _STUBBED_ON)

    def _masked(self, deletion: Intervention) -> dict[str, list[Span]]:
        """By step, the calls that a deletion answers on a few inputs, with what they returned."""
        found = defaultdict(list)
        condition = Condition((deletion,), Mode.STUB, detailed=True)
        for input in self._running(deletion.target):
            for span in (s for turn in self._engine.run(input, condition).spans for s in turn):
                if span.mask and (span.name == deletion.target or deletion.edit == MUTE):
                    found[span.name].append(span)
        return found

    def _calls(self, step: str) -> Iterator[Span]:
        recordings = (each for input in self._inputs for each in input.recordings)
        return (call for each in recordings for call in each.by_name.get(step, ()))

    def _templates(self, sets: Sequence[Cuts]) -> Iterator[tuple[str, list[prompts.Template]]]:
        """Yield what each step's requests share, as recorded and under each of these sets."""
        sent: dict[str, dict[Input, list[ModelRequest]]] = defaultdict(lambda: defaultdict(list))
        data: list[str] = []
        for input in self._inputs:
            for recording in input.recordings:
                for call in recording.generating_calls():
                    sent[call.name][input] += filter(None, [request_of(call)])
                given = (
                    s.output for s in recording.spans if s.kind in ("model", "tool", "retriever")
                )
                data += (
                    t
                    for each in (recording.root.input, *given)
                    for t in texts_in(json.loads(each or "null"))
                )
        after = [call for cuts in dict.fromkeys(sets) for call in self._calls_after(cuts)]
        for step, by_input in sorted(sent.items()):
            if found := prompts.templates(list(by_input.values()), dict.fromkeys(data)):
                own = (request_of(call) for call in after if call.name == step)
                yield step, prompts.widened(found, filter(None, own))

    def _calls_after(self, cuts: Cuts) -> Iterator[Span]:
        """Yield a few inputs' model calls as the app makes them once these cuts change outputs.

        What a deleted step always gave was fixed text in the recorded prompts, and is then gone.
        """
        edits = tuple(e for e in condition_of(cuts).interventions if isinstance(e.edit, OutputEdit))
        for input in dict.fromkeys(i for each in edits for i in self._running(each.target)):
            trial = self._engine.run(input, Condition(edits, Mode.STUB, detailed=True))
            yield from (span for turn in trial.spans for span in turn if span.kind == "model")


def _asked(input: Input, trial: Trial) -> Counter[object]:
    """The requests that a trial sent to models."""
    calls = (s for turn in trial.spans for s in turn if s.kind == "model" and s.source != "skipped")
    return Counter(map(input.recordings[0].keys.request, calls))


def _sides(calls: Sequence[Span]) -> tuple[list[Tree], list[Tree]]:
    """What these calls were given, and what they gave."""
    return (
        [json.loads(call.input or "null") for call in calls],
        [json.loads(call.output or "null") for call in calls],
    )


def _stub(step: str, calls: Sequence[Span]) -> Stub | None:
    """What stands for these masked calls, if that is the same for all and needs no trace's data."""
    given, gave = _sides(calls)
    if all(call.kind == "model" and call.adapter == "http" for call in calls):
        is_empty = not any(
            content.readable(call.output) or content.steering(tree)
            for call, tree in zip(calls, gave, strict=True)
        )
        return Stub(step=step, gives="an empty reply") if is_empty else None
    if any("stream" in call.attributes.get(Attribute.FORM, "") for call in calls):
        return None
    stub = partial(
        Stub, step=step, is_awaited=calls[0].attributes.get(Attribute.FORM) == "awaitable"
    )
    is_plain = not any(isinstance(node, dict) and "$" in node for node in content.nodes(gave[0]))
    if is_plain and not any(texts_in(gave[0])) and all(each == gave[0] for each in gave):
        return stub(gives="a value", value=gave[0])
    if given == gave:
        return stub(gives="its input")
    arguments = [get(each, "fields.named") or {} for each in given]
    for name in arguments[0]:
        if [each.get(name) for each in arguments] == gave:
            return stub(gives="its input", argument=name)
    return None
