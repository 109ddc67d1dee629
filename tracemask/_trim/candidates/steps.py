"""The places where an app asks a model, and what it sends from each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from tracemask._experiments.corpus import Input
from tracemask._interventions.intervention import RequestEdit
from tracemask._llm.bills import Charge, charges_of
from tracemask._llm.dialects import request_of
from tracemask._llm.request import ModelRequest
from tracemask._trim.cuts import Measure
from tracemask_collector.spans import Attribute, Span

_READ_ON = 30


@dataclass
class ModelStep:
    """One place where the app asks a model, with its recorded calls, requests and cost."""

    name: str
    calls: dict[Input, list[Span]]
    measure: Measure

    @cached_property
    def requests(self) -> list[list[ModelRequest]]:
        """What it sent, by input, on the first few inputs."""
        sampled = islice(self.calls.values(), _READ_ON)
        return [[*filter(None, map(request_of, calls))] for calls in sampled]

    @property
    def sent(self) -> list[ModelRequest]:
        """All of `requests`, in one list."""
        return [request for requests in self.requests for request in requests]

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

    @cached_property
    def bill(self) -> list[Charge]:
        return charges_of(self.spans)

    @cached_property
    def cost(self) -> float:
        """The cost of all its recorded calls, in the unit of `measure`."""
        return sum(map(self.measure.of, self.bill))

    @cached_property
    def prompt_share(self) -> float:
        """The share of the step's cost that goes on prompts, cached tokens at their own price."""
        sent = (c._replace(tokens=(c.tokens[0], 0, c.tokens[2])) for c in self.bill if c.tokens)
        return sum(map(self.measure.of, sent)) / self.cost if self.cost else 0

    @cached_property
    def prompt_size(self) -> int:
        """The number of characters in all of `requests`."""
        return sum(size_of(request) for requests in self.requests for request in requests)

    def share_saved_by(self, edit: RequestEdit) -> float:
        """Estimate the share of the step's cost that an edit saves by shortening its requests."""
        edited = sum(size_of(edit.apply(each)) for requests in self.requests for each in requests)
        return self.share_of(self.prompt_size - edited)

    def share_of(self, characters: float) -> float:
        """Return the share of the step's cost that so many characters in all of `requests` take."""
        return self.prompt_share * min(characters / max(self.prompt_size, 1), 1)


def size_of(request: ModelRequest) -> int:
    """Count the characters in a request's messages and tool definitions."""
    tools = sum(len(str(tool.definition)) for tool in request.tools)
    return tools + sum(len(message.text) for message in request.messages)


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
    return [ModelStep(name, dict(calls), measure) for name, calls in found.items()]
