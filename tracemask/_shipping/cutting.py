"""Making one set of confirmed cuts in the calls of a running app."""

from __future__ import annotations

import logging
from collections import defaultdict
from functools import partial

from tracemask._interventions.edits import First
from tracemask._interventions.intervention import RequestEdit, Unmaskable
from tracemask._llm.request import ModelRequest
from tracemask._shipping.plan_file import CutSet, PlanFile, Stub
from tracemask._tracing.calls import Call
from tracemask._tracing.runs import Frame
from tracemask._values.encoding import Tree, encode, to_tree
from tracemask_collector.spans import Attribute, Span

_REFUSALS_BEFORE_GIVING_UP = 5
log = logging.getLogger("tracemask")


class Cutter:
    """The cuts of one version of a plan file. It switches itself off when they may not hold."""

    def __init__(self, plan: PlanFile, cuts: CutSet) -> None:
        """Raises `ValueError` if the file asks for an edit that there is not."""
        self.plan, self.cuts = plan, cuts
        self.is_on = True
        self._refusals = 0
        self._stubs = {stub.step: stub for cut in cuts.cuts for stub in cut.stubs}
        self._firsts: dict[str, First] = {}
        self._edits: dict[str, list[RequestEdit]] = defaultdict(list)
        for spelt in (each for cut in cuts.cuts for each in cut.edits):
            if isinstance(edit := spelt.built(), First):
                self._firsts[spelt.step] = edit
            elif isinstance(edit, RequestEdit):
                self._edits[spelt.step].append(edit)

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
        """Answer a removed or skipped step, or have a list shortened when the step returns it."""
        name, call = frame.span.name, frame.call
        if (stub := self._stubs.get(name)) and (
            stub.gives != "an empty reply" or call.adapter == "http"
        ):
            frame.skip(_output(stub, call))
            frame.form = "awaitable" if stub.is_awaited else frame.form
        elif first := self._firsts.get(name):
            frame.rewrite = partial(_shortened, first, frame)

    def switch_off(self, why: str) -> None:
        """Stop making any cut. Part of a plan is untested, and can raise the bill."""
        if self.is_on:
            self.is_on = False
            log.warning("tracemask: plan %s is switched off, as %s. Trim again.", self.plan.id, why)


def _output(stub: Stub, call: Call) -> Tree:
    if stub.gives != "its input":
        return stub.value
    return to_tree(call.input if stub.argument is None else call.input.named[stub.argument])


def _shortened(first: First, frame: Frame, output: Tree) -> Tree:
    if frame.span.unreplayable:
        raise Unmaskable(f"its output cannot be copied: {frame.span.unreplayable}")
    try:
        return first.shortened(output)
    except Unmaskable:
        return output  # as a search that found nothing may be
