"""The result of a replay: a turn for each trace, and a trial for the whole input."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise

from tracemask._apps.workers import Fate, fate_of
from tracemask._interventions.intervention import Intervention
from tracemask._llm.bills import Charge, after_a_pause, charges_of
from tracemask._replay.baselines import Baseline
from tracemask._replay.cache.keys import label_of, way_of
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.conditions import Condition, Status
from tracemask._replay.jobs import PlayedTurn
from tracemask._replay.outcomes import Outcome
from tracemask._replay.settings import ReplaySettings
from tracemask._values import content
from tracemask_collector.spans import Span


def all_spans(recording: Recording, played: PlayedTurn) -> Iterator[Span]:
    """Every call that a replay made, with the recorded ones inside the calls that were served."""
    yield from played.spans
    for served in played.served:
        yield from recording.descendants(recording.by_id[served])


def joined(recordings: Sequence[Recording], bills: Sequence[Sequence[Charge]]) -> list[Charge]:
    """Join the bills of a conversation's turns, with the pauses that the recording had."""
    pauses = ((b.root.start_ns - a.root.end_ns) / 1e9 for a, b in pairwise(recordings))
    return [*bills[0], *chain.from_iterable(map(after_a_pause, bills[1:], pauses))]


@dataclass(frozen=True)
class Turn:
    """One replayed trace beside its baseline."""

    baseline: Baseline
    condition: Condition
    played: PlayedTurn
    status: Status
    reason: str
    recorded: Outcome
    outcome: Outcome | None
    changed: bool | None
    """None: the replay gives no evidence either way."""
    differs_in_figures: bool
    """Its writes differ only in numbers, ids or times, as they may with nothing masked."""

    @property
    def recording(self) -> Recording:
        return self.baseline.recording

    def spans(self) -> Iterator[Span]:
        """Every call of the replay, with the recorded ones inside the calls that were served."""
        return all_spans(self.recording, self.played)

    def shown(self) -> tuple[str, str]:
        """The recorded and the replayed outcome, as text."""
        if self.outcome is None:
            return self.recorded.shown(), f"({self.reason})"
        return self.recorded.shown(self.outcome), self.outcome.shown(self.recorded)

    def skipped_calls(self) -> list[Span]:
        """The successful recorded calls that this replay left out, going by the count per name."""
        recording = self.recording
        effects = recording.outermost(recording.root, recording.settings.has_side_effects)
        withheld = {inner.span_id for each in effects for inner in recording.descendants(each)}
        calls = [
            span
            for span in recording.spans
            if not (span.role == "root" or span.error or way_of(span) or span.span_id in withheld)
        ]
        lacking = Counter(span.name for span in calls) - Counter(s.name for s in self.spans())
        served = {*self.played.served, *(span.span_id for span in self.spans())}
        skipped = []
        for span in sorted(calls, key=lambda span: span.span_id not in self.baseline.cached):
            if lacking[span.name] > 0 and span.span_id not in served:
                lacking[span.name] -= 1
                skipped.append(span)
        return skipped

    def bill(self) -> list[Charge]:
        """What the app would have paid, with the steps that a cache kept from this replay."""
        cached = self.baseline.cached
        hidden = [span for span in self.skipped_calls() if span.span_id in cached] if cached else []
        return [*self.played.bill, *charges_of(hidden)]

    def left_out(self) -> list[Span]:
        """The recorded model calls that this replay made to no model, and that `bill` lacks.

        The rounds that an agent's model chose to do without do not count, nor do the calls of a
        step that the app's plan skips.
        """
        before, now = _by_site(self.recording.spans), _by_site(self.spans())
        lacking = Counter(
            {
                site: len(calls) - len(now[site])
                for site, calls in before.items()
                if not _was_ended_by_model(calls, now[site])
            }
        )
        found, by_plan = [], {span.name for span in self.played.spans if span.source == "skipped"}
        for span in (span for span in self.skipped_calls() if by_plan.isdisjoint(span.path)):
            if span.model_calls and span.span_id not in self.baseline.cached:
                found += [span] * (lacking[_site(span)] > 0)
                lacking[_site(span)] -= 1
        return found

    def resampled(self) -> set[str]:
        """The span ids of the recorded model calls that this replay asked a model for again."""
        redone = {span.name for span in self.played.spans if is_sampled(span)}
        return {
            span.span_id
            for span in (self._unserved() if redone else ())
            if any(span.name == name or span.name.startswith(f"{name}/") for name in redone)
        }

    def unanswered(self) -> set[str]:
        """The span ids of the recorded model calls that a stopped replay had yet to make."""
        return {span.span_id for span in self._unserved() if span.name not in self.played.fired}

    def _unserved(self) -> list[Span]:
        served, masked = set(self.played.served), self.condition.edits.keys()
        return [
            span
            for span in self.recording.spans
            if span.model_calls and span.span_id not in served and masked.isdisjoint(span.path)
        ]


def _site(call: Span) -> tuple[str, ...]:
    """Where in the app a model call is made, whichever model it asks."""
    return (
        *call.path,
        call.name.removesuffix(label_of(call) if call.adapter == "http" else call.model or ""),
    )


def _by_site(spans: Iterable[Span]) -> dict[tuple[str, ...], list[Span]]:
    """The successful model calls that each site made."""
    calls = defaultdict(list)
    for span in spans:
        if span.kind == "model" and not span.error:
            calls[_site(span)].append(span)
    return calls


def _was_ended_by_model(recorded: Sequence[Span], replayed: Sequence[Span]) -> bool:
    """Whether both are one agent's loop, replayed from its start to a new last reply."""

    def steers(text: str | None) -> bool:
        return bool(content.steering(json.loads(text or "null")))

    def is_whole_loop(calls: Sequence[Span]) -> bool:
        *rounds, last = (steers(call.output) for call in calls)
        return not steers(calls[0].input) and all(rounds) and not last

    is_shorter = 0 < len(replayed) < len(recorded)
    return is_shorter and is_sampled(replayed[-1]) and all(map(is_whole_loop, (recorded, replayed)))


def is_sampled(span: Span) -> bool:
    """Whether a model gave this reply to a replay, and not to the recording."""
    return span.kind == "model" and span.source in ("new", "ran", "reused")


@dataclass(frozen=True)
class Trial:
    """A summary of one input's replay under one condition. It is kept small."""

    condition: Condition
    status: Status
    reason: str
    changed: bool | None
    fired: frozenset[str]
    altered: frozenset[str]
    components: frozenset[str]
    """Those that ran."""
    tools: Counter[str]
    """Calls of tools whose side effects are unknown."""
    sampled: bool
    """Whether a model answered a request that is not in the recording."""
    new_model_calls: int
    resampled: frozenset[str]
    """The recorded model calls that were asked again, which a control must ask again too."""
    unanswered: frozenset[str]
    missed: str | None
    """The first request that is not in the recording."""
    outcomes: Sequence[Outcome | None]
    replay_id: str
    """The turn that changed, or else the last."""
    bill: Sequence[Charge] = ()
    acted: frozenset[Intervention] = frozenset()
    spans: Sequence[Sequence[Span]] = ()
    """By turn, if the condition is `detailed`."""
    fate: Fate = field(default_factory=Fate)
    edited_tools: frozenset[str] = frozenset()
    """The components that were served or withheld, though something that they reach has changed."""
    untried_edits: frozenset[str] = frozenset()
    """What that is: functions, classes, settings and files, by name."""
    left_out: Sequence[Span] = ()
    """If the app is edited, the recorded model calls that it did not make."""

    @classmethod
    def of(cls, turns: Sequence[Turn], settings: ReplaySettings) -> Trial:
        """Summarise the turns. The first that changed, or else the last, gives the status."""
        decisive = next((turn for turn in turns if turn.changed), turns[-1])
        condition, played = decisive.condition, [turn.played for turn in turns]
        spans = [span for turn in turns for span in turn.spans()]
        misses = (t.recording.keys.request(t.played.missed) for t in turns if t.played.missed)
        return cls(
            condition=condition,
            status=decisive.status,
            reason=decisive.reason,
            changed=decisive.changed,
            fired=frozenset().union(*(each.fired for each in played)),
            altered=frozenset().union(*(each.altered for each in played)),
            components=frozenset(span.name for span in spans if span.role == "component"),
            tools=Counter(span.name for span in spans if settings.is_unknown_tool(span)),
            sampled=any(map(is_sampled, spans)),
            new_model_calls=sum(s.model_calls for s in spans if s.source in ("new", "ran")),
            resampled=frozenset().union(*(turn.resampled() for turn in turns)),
            unanswered=frozenset(turns[-1].unanswered() if turns[-1].status == "budget" else ()),
            missed=next(misses, None),
            outcomes=[turn.outcome for turn in turns],
            replay_id=decisive.played.trace_id,
            bill=joined([turn.recording for turn in turns], [turn.bill() for turn in turns]),
            acted=frozenset(condition.interventions[n] for each in played for n in each.acted),
            spans=[list(turn.spans()) for turn in turns if condition.detailed],
            fate=fate_of(s for each in played for s in each.spans),
            edited_tools=frozenset().union(*(each.edited_tools for each in played)),
            untried_edits=frozenset().union(*(each.untried_edits for each in played)),
            left_out=[call for turn in turns if condition.edited for call in turn.left_out()],
        )

    @property
    def crashed(self) -> bool:
        """Whether the app raised, or was stopped for looping."""
        return self.status in ("raised", "looped")

    @property
    def never_ends(self) -> bool:
        """Whether the app was stopped for looping, or hit the recursion limit."""
        return self.status == "looped" or (self.crashed and "RecursionError" in self.reason)
