"""Making one set of confirmed cuts in the calls of a running app."""

from __future__ import annotations

import json
import logging
from collections import defaultdict
from copy import copy
from dataclasses import dataclass, field
from functools import partial

from tracemask._interventions.cuts import EndLoop, FirstInLists
from tracemask._interventions.edits import First
from tracemask._interventions.intervention import RequestEdit, Unmaskable
from tracemask._llm.request import ModelRequest
from tracemask._shipping import stand_ins
from tracemask._shipping.plan_file import CutSet, Loop, PlanFile, Stub
from tracemask._tracing.calls import Call
from tracemask._tracing.runs import Frame
from tracemask._values import content
from tracemask._values.encoding import Tree, dumps, encode, to_tree
from tracemask_collector.spans import Attribute, Span

_REFUSALS_BEFORE_GIVING_UP = 5
_ROUNDS = "tracemask.plan.rounds"
"""Its key in a run's scratch."""
log = logging.getLogger("tracemask")


@dataclass
class _Rounds:
    """How far one run has come in a loop."""

    replies: list[Tree] = field(default_factory=list)
    repeats: int = 0

    def keep(self, reply: Tree) -> Tree:
        if content.readable(dumps(reply)):
            self.replies.append(reply)
        return reply


class Cutter:
    """The cuts of one version of a plan file. It switches itself off when they may not hold."""

    def __init__(self, plan: PlanFile, cuts: CutSet) -> None:
        """Raises `ValueError` if the file asks for an edit that there is not."""
        self.plan, self.cuts = plan, cuts
        self.is_on = True
        self._refusals = 0
        self._is_shared = True
        self._stubs = {stub.step: stub for cut in cuts.cuts for stub in cut.stubs}
        self._returned: dict[str, set[str]] = defaultdict(set)
        """By step, the classes that it has been seen to return."""
        self._firsts: dict[str, First | FirstInLists] = {}
        self._loops = [loop for cut in cuts.cuts for loop in cut.loops]
        self._edits: dict[str, list[RequestEdit]] = defaultdict(list)
        for spelt in (each for cut in cuts.cuts for each in cut.edits):
            if isinstance(edit := spelt.built(), First | FirstInLists):
                self._firsts[spelt.step] = edit
            elif isinstance(edit, RequestEdit):
                self._edits[spelt.step].append(edit)

    def for_one_run(self) -> Cutter:
        """A copy for a replay, whose masked prompts must not switch the plan off for the others."""
        own = copy(self)
        own.is_on, own._is_shared = True, False
        return own

    def edit_request(self, call: Call, span: Span) -> None:
        """Check a model's request against those tested, and edit it.

        A framework's call leaves both to the HTTP request beneath it, which can be sent again.
        """
        templates = self.plan.steps.get(span.name)
        if templates is None or call.adapter != "http" or span.name in self._stubs:
            return
        edits = self._edits.get(span.name, ())

        def checked(request: ModelRequest) -> ModelRequest:
            if not any(template.fits(request) for template in templates):
                self.switch_off(f"the prompt or model of {span.name} is not what was tested")
            for edit in edits if self.is_on else ():
                request = edit.apply(request)
            return request

        if edits:
            call.on_answer = partial(self._should_resend, span, call.input, call.model)
        if call.edit_request([checked]) is None and edits:
            self.switch_off(f"a request of {span.name} cannot be edited")

    def _should_resend(
        self, span: Span, given: object, model: str | None, is_refused: bool, is_passing: bool
    ) -> bool:
        """Note how an edited request fared, and return whether the app's own is to be sent."""
        if not is_refused:
            self._refusals = 0
            return False
        self._refusals += not is_passing
        if self._refusals >= _REFUSALS_BEFORE_GIVING_UP:
            self.switch_off(f"the provider keeps refusing the edited requests of {span.name}")
        span.attributes[Attribute.PLAN_REFUSED] = True
        span.model, span.input = model, span.input and encode(given).text
        return True

    def decide(self, frame: Frame) -> None:
        """Answer a deleted step or a spare round, or have a step's list shortened as it returns."""
        name, call = frame.span.name, frame.call
        stub = self._stubs.get(name)
        if stub and stub.gives == "a form":
            self._fill_in(stub, frame)
        elif stub and (stub.gives != "an empty reply" or call.adapter == "http"):
            frame.skip(_output(stub, call))
            frame.form = "awaitable" if stub.is_awaited else frame.form
        elif first := self._firsts.get(name):
            frame.rewrite = partial(_shortened, first, frame)
        elif call.adapter == "http":
            for loop in (each for each in self._loops if each.step == name):
                if EndLoop(loop.openings).concerns(encode(frame.given).text):
                    _go_round(loop, frame)
                    break

    def _fill_in(self, stub: Stub, frame: Frame) -> None:
        """Answer a step with its form. It runs until it has shown that those classes are its own.

        So a file cannot have an object built of any other class.
        """
        returned = self._returned[stub.step]

        def note(output: Tree) -> Tree:
            returned.update(stand_ins.classes(output))
            return output

        if not stand_ins.classes(stub.form) <= returned:
            frame.rewrite = note
            return
        try:
            output = stand_ins.filled(stub.form, json.loads(encode(frame.given).text))
        except Unmaskable:
            return
        frame.only_fills_gaps = stub.only_fills_gaps
        frame.skip(output)
        frame.form = "awaitable" if stub.is_awaited else frame.form

    def switch_off(self, why: str) -> None:
        """Stop making any cut. Part of a plan is untested, and can raise the bill."""
        was_on, self.is_on = self.is_on, False
        if was_on and self._is_shared:
            log.warning("tracemask: plan %s is switched off, as %s. Trim again.", self.plan.id, why)


def _output(stub: Stub, call: Call) -> Tree:
    if stub.gives != "its input":
        return stub.value
    return to_tree(call.input if stub.argument is None else call.input.named[stub.argument])


def _go_round(loop: Loop, frame: Frame) -> None:
    """Keep the reply to a call of a loop, or answer the call with the last that was kept."""
    rounds = frame.run.scratch.setdefault(_ROUNDS, {}).setdefault(loop, _Rounds())
    if len(rounds.replies) < loop.calls:
        frame.rewrite = rounds.keep
    elif loop.calls + rounds.repeats < loop.longest:
        rounds.repeats += 1
        last = rounds.replies[-1]
        frame.skip(content.empty(last, frame.call.shape.stop_words) if loop.accumulates else last)


def _shortened(first: First | FirstInLists, frame: Frame, output: Tree) -> Tree:
    if frame.span.unreplayable:
        raise Unmaskable(f"its output cannot be copied: {frame.span.unreplayable}")
    try:
        return first.shortened(output)
    except Unmaskable:
        return output  # as a search that found nothing may be
