"""A stored trace, indexed for replay.

A peer is the other end of traffic that no adapter can read, and so none can record.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from itertools import pairwise
from operator import is_
from typing import TYPE_CHECKING, Any

from tracemask._apps.cases import Case
from tracemask._llm.bills import Charge, charges_of
from tracemask._llm.faults import fell_back, unrecovered_outage
from tracemask._llm.hosted import hosted_writes
from tracemask._replay.cache.keys import Keys, label_of, uuids_in, way_of
from tracemask._replay.cache.replies import Replies
from tracemask._replay.cache.shelf import Shelf
from tracemask._replay.cache.twins import Twins
from tracemask._replay.settings import ReplaySettings
from tracemask._tracing.reach.files import drop_written_files
from tracemask._values.content import without_generated
from tracemask._values.decoding import decode
from tracemask._values.names import allows
from tracemask._values.secrets import note_environment, revealed
from tracemask_collector.redaction import REDACTED
from tracemask_collector.secrets.vault import KEYED_STAND_IN, VAULT
from tracemask_collector.spans import NOT_GENERATING, OUTSIDE_KINDS, Attribute, Span

if TYPE_CHECKING:  # a process that only replays need not load DuckDB
    from tracemask_collector.store import Store


class Recording:
    """A stored trace, indexed for replay. It never changes: the `with_` methods make another."""

    def __init__(
        self,
        spans: Sequence[Span],
        settings: ReplaySettings,
        stable_ids: frozenset[str] = frozenset(),
        added_steps: Sequence[Span] = (),
        twins: Twins | None = None,
    ) -> None:
        """`spans`: the trace's own, and the new calls of its earlier replays, oldest first.

        Calibration finds the rest: UUIDs that are data, steps that the app has gained, and twins.
        """
        self.settings = settings
        own = [span for span in spans if span.baseline_id is None]
        self.spans = self._marked_as_tools(own, own)
        self.paid_earlier = tuple(
            span for span in spans if span.baseline_id and REDACTED not in span.attributes
        )
        """The replies that the trials of earlier commands paid for."""
        self.root = next(span for span in self.spans if span.role == "root")
        self.trace_id = self.root.trace_id
        self.by_id = {span.span_id: span for span in self.spans}
        self.added_steps = tuple(added_steps)
        self.by_name: dict[str, list[Span]] = {}
        self._children: dict[str | None, list[Span]] = {}
        note_environment()
        for span in self.spans:
            VAULT.seek(f"{span.input} {span.output}")
            self._children.setdefault(span.parent_id, []).append(span)
        calls = [span for span in self.spans if span.role != "root"]
        for span in (*calls, *added_steps):
            self.by_name.setdefault(span.name, []).append(span)
        self.via = {span.attributes.get(Attribute.VIA) for span in spans}
        """The frameworks' model calls that reached their provider through an HTTP call."""
        self.fell_back = fell_back(self.spans)
        self.tools = {span.name: peer for span in calls if (peer := self.forbidden_peer(span))}
        """The steps that count as tools, each with a peer that we cannot read its traffic to."""
        self.reached = reached_by(self.spans)
        twins = twins or Twins.of(self.spans, self._from_outside(KEYED_STAND_IN.findall))
        self.keys = Keys(tuple(settings.ignore), stable_ids | self._from_outside(uuids_in), twins)
        self._replies = Replies(filter(self._is_a_reply, self.outside_calls()))
        by_start = sorted(self.served_calls(), key=lambda call: call.start_ns)
        self.overlaps = any(later.start_ns < call.end_ns for call, later in pairwise(by_start))
        """Whether any two served calls were under way at once."""
        self.why_outdated = self._unmarked_write()
        """Why it is unsafe to replay, if it lacks a mark that recordings now carry."""

    def __reduce__(self) -> tuple[Any, ...]:
        settings = self.settings.without_functions()
        keys = self.keys
        return Recording, (self.spans, settings, keys.stable_ids, self.added_steps, keys.twins)

    def _is_a_reply(self, span: Span) -> bool:
        is_down = span.attributes.get(Attribute.OUTAGE) and span.span_id not in self.fell_back
        return not span.unreplayable and not is_down

    def generating_calls(self) -> list[Span]:
        """Its successful model calls that write text, in the order they began."""
        calls = (s for s in self.spans if s.model_calls and generates(s) and not s.error)
        return sorted(calls, key=lambda call: call.start_ns)

    def forbidden_peer(self, span: Span) -> str | None:
        """A peer that the span itself had unreadable traffic with, and a replay may not reach."""
        peers = span.attributes.get(Attribute.UNREADABLE, ())
        return next((p for p in peers if not allows(p, self.settings.allow_tools)), None)

    @property
    def unseen_peer(self) -> str | None:
        """A forbidden peer of the entry function itself, if it has one that no seam can guard."""
        return self.forbidden_peer(self.root) if Attribute.UNSEEN in self.root.attributes else None

    def _marked_as_tools(self, spans: Sequence[Span], seen: Iterable[Span]) -> list[Span]:
        """`spans`, with copies marked as tools for the steps that had such a peer in `seen`."""
        peers = {
            (span.role == "root" or span.name): span.attributes[Attribute.UNREADABLE]
            for span in seen
            if self.forbidden_peer(span)
        }

        def marked(span: Span) -> Span:
            found = peers.get(span.role == "root" or span.name)
            kind = span.kind if span.role == "root" else "tool"
            if not found or (span.kind == kind and self.forbidden_peer(span)):
                return span
            span = copy(span)
            span.kind, span.attributes = kind, span.attributes | {Attribute.UNREADABLE: found}
            return span

        return list(map(marked, spans))

    def with_traffic_of(self, unmasked: Iterable[Span]) -> Recording:
        """This recording, with steps marked as tools if they reached a forbidden peer in replay."""
        spans = self._marked_as_tools(self.spans, unmasked)
        if all(map(is_, spans, self.spans)):
            return self
        spans += self.paid_earlier
        keys = self.keys
        return Recording(spans, self.settings, keys.stable_ids, self.added_steps, keys.twins)

    def with_ids_and_steps_of(self, unmasked: Sequence[Span]) -> Recording:
        """This recording, with the UUIDs that a replay repeated as data, and its new steps."""
        replayed = _uuids(unmasked)
        ids = self.keys.stable_ids | (replayed and replayed & _uuids(self.spans))
        added: dict[str, Span] = {}
        for span in unmasked:
            if span.role == "component" and span.name not in self.by_name:
                added.setdefault(span.name, span)
        twins = self.keys.twins.matched(self.spans, unmasked)
        if ids == self.keys.stable_ids and not added and twins is self.keys.twins:
            return self
        steps = [*self.added_steps, *added.values()]
        return Recording([*self.spans, *self.paid_earlier], self.settings, ids, steps, twins)

    def _from_outside(self, find: Callable[[str], list[str]]) -> frozenset[str]:
        """What `find` finds first in the input or in a reply, rather than in a request."""
        events = [(0, self.root.input, True)]
        for span in self.outside_calls():
            events += [(span.start_ns, span.input, False), (span.end_ns, span.output, True)]
        is_data: dict[str, bool] = {}
        for _, text, from_outside in sorted(events, key=lambda event: event[0]):
            for found in find(text or ""):
                is_data.setdefault(found, from_outside)
        return frozenset(found for found, data in is_data.items() if data)

    def has_doubtful_ids(self) -> bool:
        """Whether only a replay can show which UUIDs each run generates, or which twins match."""
        texts = [self.root.output, *(span.input for span in self.outside_calls())]
        return self.keys.twins.are_unmatched or any(
            found not in self.keys.stable_ids
            for text in texts
            if text and uuids_in(text)
            for found in uuids_in(json.dumps(without_generated(json.loads(text))))
        )

    def replies(self, request: str) -> Sequence[Span]:
        """The recorded replies to a request, as `keys.request` spells it."""
        return self._replies.to(request, self.keys)

    def outside_calls(self) -> list[Span]:
        """The calls of models, tools and retrievers, and the declared side effects."""
        return [
            span
            for span in self.spans
            if span.role != "root"
            and (span.kind in OUTSIDE_KINDS or self.settings.has_side_effects(span))
        ]

    def served_calls(self) -> list[Span]:
        """The outside calls that an unmasked replay asks for, other than known clients'."""
        calls = self.outermost(self.root, lambda span: span.kind in OUTSIDE_KINDS)
        return [
            s for s in calls if not way_of(s) and not (s.error and s.span_id not in self.fell_back)
        ]

    def descendants(self, span: Span) -> Iterator[Span]:
        for child in self._children.get(span.span_id, ()):
            yield child
            yield from self.descendants(child)

    def outermost(self, within: Span, wanted: Callable[[Span], bool]) -> Iterator[Span]:
        """The wanted spans inside `within` that are inside no other wanted one."""
        for child in self._children.get(within.span_id, ()):
            if wanted(child):
                yield child
            else:
                yield from self.outermost(child, wanted)

    def wraps_model(self, label: str) -> bool:
        """Whether the model of this label only passes its request on to another model call."""
        return any(
            span.kind == "model" and not span.model_calls and label_of(span) == label
            for span in self.spans
        )

    def has_read_only_hint(self, name: str) -> bool:
        """Whether each call of this tool only handed on to a service that says it only reads."""
        calls = self.by_name.get(name, ())
        return bool(calls) and all(
            span.side_effects is False and Attribute.READ_ONLY_HINT in span.attributes
            for span in calls
        )

    def dearest_like(self, call: Span) -> list[Charge]:
        """Estimate a new model call's cost by the largest that this step, or else any, has made."""
        own = charges_of(self.by_name.get(call.name, ())) or charges_of(self.spans)
        largest = sorted(own, key=lambda charge: charge.size)[-1:]
        return [charge._replace(model=call.model or charge.model) for charge in largest]

    def input(self) -> Any:
        """The app's input: a new copy each time, since the app may change it."""
        return decode(revealed(json.loads(self.root.input or "null")))

    @property
    def case(self) -> Case:
        """The case that was recorded: its input, id, expected answer and category."""
        attributes = self.root.attributes
        return Case(
            decode(json.loads(self.root.input or "null"), lenient=True),
            attributes.get(Attribute.CASE_ID),
            decode(json.loads(attributes.get(Attribute.EXPECTED, "null")), lenient=True),
            attributes.get(Attribute.CATEGORY),
        )

    def _unmarked_write(self) -> str | None:
        for span in self.spans:
            is_unmarked = span.adapter == "http" and span.kind == "model" and not span.side_effects
            if is_unmarked and (hosted := hosted_writes(json.loads(span.input or "null"))):
                return (
                    f"an earlier release recorded it, and did not mark that {span.name} writes on "
                    f"the provider's side ({', '.join(hosted)}); record it again"
                )
        return None

    def flaw(self) -> str | None:
        """Why no replay of this trace can be evidence, if that is plain from the trace."""
        if self.why_outdated:
            return self.why_outdated
        if self.root.error is not None:
            return f"the app raised {self.root.error.partition(':')[0]} when it was recorded"
        if (problem := self.root.unreplayable or "").startswith("its input"):
            return f"the app's {problem.removeprefix('its ')}"
        if failed := unrecovered_outage(self.spans):
            return f"the service was failing when it was recorded ({failed.error})"
        for span in self.outermost(self.root, self.settings.has_side_effects):
            if (span.unreplayable or "").startswith("its input"):
                return f"{span.name} has side effects, but {span.unreplayable}"
        return None


def generates(span: Span) -> bool:
    """Whether it is a model call that writes text, unlike an embedding or a reranking."""
    operation = span.attributes.get(Attribute.OPERATION)
    return span.kind == "model" and operation not in NOT_GENERATING


def is_step(span: Span) -> bool:
    """Whether it has a row in a report or a line on a bill: a component, or a model call."""
    return span.role == "component" or bool(span.model_calls)


def reached_by(spans: Sequence[Span]) -> frozenset[str]:
    """The clients and peers that these calls used, by the names that `allow_tools` takes."""
    peers = (peer for span in spans for peer in span.attributes.get(Attribute.UNREADABLE, ()))
    return frozenset((*peers, *(label_of(span) for span in spans if way_of(span))))


def _uuids(spans: Iterable[Span]) -> frozenset[str]:
    """Every UUID in these spans' inputs and outputs."""
    return frozenset(found for s in spans for found in uuids_in(f"{s.input} {s.output}"))


def load_recordings(
    store: Store, trace_ids: Sequence[str], settings: ReplaySettings
) -> dict[str, Recording]:
    """Read these traces from the store, by id."""
    from tracemask_collector.store import AMONG

    shelf = Shelf()
    grouped: dict[str, list[Span]] = defaultdict(list)
    where = f"coalesce(baseline_id, trace_id) {AMONG} AND (baseline_id IS NULL OR source = 'new')"
    for span in store.each_span(where, [",".join(trace_ids)]):
        grouped[span.baseline_id or span.trace_id].append(shelf.shelved(span))
    drop_written_files(span for group in grouped.values() for span in group)
    # A step that no seam can stop is served in every trace, as a mask may lead it to its write.
    steps = (span for group in grouped.values() for span in group if span.role != "root")
    unseen = [span for span in steps if Attribute.UNSEEN in span.attributes]
    recordings = (
        Recording(sorted(g, key=lambda s: s.start_ns), settings) for g in grouped.values()
    )
    return {each.trace_id: each.with_traffic_of(unseen) for each in recordings}
