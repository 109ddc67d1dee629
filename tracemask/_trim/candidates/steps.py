"""The places where an app asks a model, and what it sends from each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from tracemask._experiments.corpus import Input
from tracemask._interventions.intervention import RequestEdit
from tracemask._llm.bills import Charge
from tracemask._llm.dialects import request_of
from tracemask._llm.request import ModelRequest
from tracemask._trim.candidates.forecast import Forecast, Sent
from tracemask._trim.cuts import IDLE_LOSS, WORTH_TRYING, Measure
from tracemask_collector.spans import Attribute, Span

_READ_ON = 30


@dataclass
class ModelStep:
    """One place where the app asks a model, with its recorded calls, requests and cost."""

    name: str
    calls: dict[Input, list[Span]]
    bill: list[Charge]
    measure: Measure

    @cached_property
    def _sent(self) -> list[list[Sent]]:
        sampled = islice(self.calls.items(), _READ_ON)
        return [
            [Sent(input, call, request) for call in calls if (request := request_of(call))]
            for input, calls in sampled
        ]

    @cached_property
    def requests(self) -> list[list[ModelRequest]]:
        """What it sent, by input, on the first few inputs."""
        return [[each.request for each in sent] for sent in self._sent]

    @property
    def sent(self) -> list[ModelRequest]:
        """All of `requests`, in one list."""
        return [request for requests in self.requests for request in requests]

    def texts_sent_on(self, input: Input) -> list[str]:
        """The text of each message that it sent on an input, if that is among the first few."""
        own = (each for sent in self._sent for each in sent if each.input is input)
        return [message.text for each in own for message in each.request.messages]

    @property
    def spans(self) -> list[Span]:
        return [span for spans in self.calls.values() for span in spans]

    @cached_property
    def _first(self) -> Span:
        return self.spans[0]

    @property
    def component(self) -> str:
        """The name of the component that is this step, or else of the nearest one around it."""
        return self.name if self._first.role == "component" else self.within[-2:][0]

    @property
    def within(self) -> tuple[str, ...]:
        """The names of the components around the step, outermost first, and then its own."""
        return (*self._first.path, self.name)

    @property
    def location(self) -> str | None:
        """The file and line of the call."""
        return self._first.attributes.get(Attribute.LOCATION)

    def charges(self, calls: Iterable[Span]) -> list[Charge]:
        """The charges of some of its recorded calls."""
        starts = {call.start_ns for call in calls}
        return [charge for charge in self.bill if charge.start_ns in starts]

    @cached_property
    def cost(self) -> float:
        """The cost of all its recorded calls, in the unit of `measure`."""
        return self.measure.total(self.bill)

    @cached_property
    def prompt_share(self) -> float:
        """The share of the step's cost that goes on prompts, cached tokens at their own price."""
        sent = (c._replace(tokens=(c.sent, 0, c.cached)) for c in self.bill if c.tokens)
        return self.measure.total(sent) / self.cost if self.cost else 0

    @property
    def is_direct(self) -> bool:
        """Whether its calls go to the model's maker, and not to a cloud that resells it."""
        return self._first.attributes.get(Attribute.PROVIDER) in (None, "anthropic")

    def share_saved_by(self, edit: RequestEdit, marking: RequestEdit | None = None) -> float:
        """Estimate the share of the step's cost that an edit saves. A rise is negative."""
        return self.forecast.share_saved(lambda sent: edit.apply(sent.request), marking)

    def doubt_when_idle(self, edit: RequestEdit, marking: RequestEdit | None = None) -> str | None:
        """Say so if an edit would raise the bill in rare traffic, and the rate is unknown."""
        if self.measure.cache.knows_traffic or not any(charge.prefixes for charge in self.bill):
            return None
        idle = Forecast(self._sent, self.measure.when_idle())
        is_loss = idle.share_saved(lambda sent: edit.apply(sent.request), marking) < -WORTH_TRYING
        return IDLE_LOSS if is_loss else None

    def cuts_users_text(self, edit: RequestEdit) -> bool:
        """Whether an edit would take out any of what the user sent in that turn."""
        for sent, lines in self._users_lines:
            kept = "\n".join(message.text for message in edit.apply(sent.request).messages)
            if not all(line in kept for line in lines):
                return True
        return False

    @cached_property
    def _users_lines(self) -> list[tuple[Sent, list[str]]]:
        """The first request of each input, with the user's lines that it holds."""
        firsts = (
            (sent, "\n".join(m.text for m in sent.request.messages))
            for sent, *_ in filter(None, self._sent)
        )
        return [
            (sent, [line for line in sent.users_lines() if line in text]) for sent, text in firsts
        ]

    @cached_property
    def forecast(self) -> Forecast:
        return Forecast(self._sent, self.measure)


def steps_of(inputs: Sequence[Input], measure: Measure) -> list[ModelStep]:
    """Return the app's model steps.

    Only calls that worked when recorded, and that an unmasked replay makes again, are counted.
    """
    found: dict[str, dict[Input, list[Span]]] = defaultdict(lambda: defaultdict(list))
    for input in inputs:
        for baseline in input.baselines:
            for span in baseline.recording.generating_calls():
                if span.span_id not in baseline.skipped:
                    found[span.name][input].append(span)
    charges = {each.key: each for each in measure.recorded(inputs)}

    def bill(name: str) -> list[Charge]:
        keys = ((name, call.start_ns) for calls in found[name].values() for call in calls)
        return [charges[key] for key in keys if key in charges]

    return [ModelStep(name, dict(calls), bill(name), measure) for name, calls in found.items()]
