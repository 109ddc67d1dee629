"""The rules for a removal that replays and recordings can settle. docs/audit.md has them all."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from tracemask._audit.checks.setup import parts_beside_the_answer
from tracemask._audit.checks.skipping import costs_more
from tracemask._audit.findings import Finding, Findings
from tracemask._audit.objections import Objection, objection
from tracemask._experiments.corpus import Input
from tracemask._experiments.costs import Ledger
from tracemask._experiments.engine import Engine, Observation
from tracemask._interventions.edits import BYPASS, DROP
from tracemask._interventions.handing_on import changed_keys, could_be_a_filter, hands_on_its_input
from tracemask._replay.conditions import Condition
from tracemask._values import content
from tracemask_collector.spans import OUTSIDE_KINDS, Span

_WAVE = 8
_SAMPLES = 3
_MIN_SHARED = 4


@dataclass(frozen=True)
class Rules:
    engine: Engine
    ledger: Ledger
    inputs: Sequence[Input]
    """Those on which the removal set is checked."""

    def check(self, finding: Finding) -> list[Objection]:
        """The first that fails. Those that may cost model calls come last."""
        rules = (
            self._worked,
            self._faithful,
            self._can_be_absent,
            self._ever_filtered,
            self._fills_the_result,
            self._has_duties,
            self._says_a_keyword,
            self._next_turn,
            self._filter,
        )
        return next(filter(None, (list(rule(finding)) for rule in rules)), [])

    def as_recorded(self, finding: Finding) -> list[Objection]:
        """The rules that say whether its traces are evidence at all."""
        return [*self._worked(finding), *self._faithful(finding)]

    def _worked(self, finding: Finding) -> Iterator[Objection]:
        """A step that failed, and was caught, has shown nothing."""
        ran = [input for input in self.inputs if input.ran(finding.name)]
        failures = {input: error for input in ran if (error := _failure(finding.name, input))}
        if failures and len(ran) - len(failures) < self.engine.rule.enough:
            why = next(iter(failures.values()))[:120]
            yield objection(
                "failed_when_recorded",
                finding.name,
                "held",
                failed=len(failures),
                tried=len(ran),
                why=why,
            )

    def _faithful(self, finding: Finding) -> Iterator[Objection]:
        """A cache that the recording filled can stand in for the very step that reads this one."""
        for input in (seen.input for seen in finding.observations):
            for recording in input.recordings:
                own = recording.by_name.get(finding.name, ())
                skipped = (span for span in recording.spans if span.span_id in recording.unreplayed)
                for span in skipped:
                    if finding.name in span.path or any(_is_given(span, call) for call in own):
                        yield objection("replay_skips_a_step", finding.name, "held", step=span.name)
                        return

    def _can_be_absent(self, finding: Finding) -> Iterator[Objection]:
        """Code that cannot run without the output goes with it. A service that then fails stays."""
        observations = () if finding.keeps_its_code else finding.observations
        for seen in (each for each in observations if each.stood_in_for_drop):
            dropped = self.engine.for_free().mask(seen.input, {finding.name: DROP})
            if dropped.status == "failed":
                yield objection("fails_without_it", finding.name, "held", why=dropped.reason)
                return

    def _ever_filtered(self, finding: Finding) -> Iterator[Objection]:
        """A scrubber that found nothing takes no branch that we can see."""
        calls = [
            c for i in self.inputs for r in i.recordings for c in r.by_name.get(finding.name, ())
        ]
        if not finding.is_unread and calls and all(map(hands_on_its_input, calls)):
            yield objection("never_filtered", finding.name, "held")

    def _fills_the_result(self, finding: Finding) -> Iterator[Objection]:
        """Where the answer is only our guess, callers may well read what stands beside it."""
        if self.engine.replayer.settings.answer is not None or not finding.observations:
            return
        recording = finding.observations[0].input.recordings[-1]
        written = {key for call in recording.by_name[finding.name] for key in changed_keys(call)}
        if keys := sorted(written & parts_beside_the_answer(recording)):
            yield objection("fills_the_result", finding.name, "held", keys=keys)

    def _has_duties(self, finding: Finding) -> Iterator[Objection]:
        for output in self.engine.replayer.outputs.of(finding.name)[:_SAMPLES]:
            parts = content.declared_parts(output.tree)
            if parts and (duties := output.tree["fields"].get(parts.duties)):
                yield objection("has_duties", finding.name, "held", duties=duties)
                return

    def _says_a_keyword(self, finding: Finding) -> Iterator[Objection]:
        """Masks keep the words that a team waits for, so no replay has gone without them."""
        for output in self.engine.replayer.outputs.of(finding.name)[:_SAMPLES]:
            parts = content.declared_parts(output.tree)
            kept = map(output.tree["fields"].get, parts.steering) if parts and parts.text else ()
            if words := next((each for each in kept if each and isinstance(each, list)), None):
                yield objection("says_a_keyword", finding.name, "held", word=words[0])
                return

    def _next_turn(self, finding: Finding) -> Iterator[Objection]:
        """What a framework keeps between turns is read by nobody if every trace is a first turn."""
        inputs = [seen.input for seen in finding.observations]
        if any(len(input.entries) > 1 for input in inputs):
            return
        for input in islice((i for i in inputs if i.entries[0].conversation), _SAMPLES):
            [recording] = input.recordings
            twice = Input(input.entries, [recording, recording])
            without = Condition.of({finding.name: finding.mask})
            before, after = (
                self.engine.run(twice, replace(condition, improvises=True, detailed=True)).spans
                for condition in (Condition(), without)
            )
            requests = [
                [
                    {recording.keys.request(s) for s in turn if _is_anothers_call(s, finding.name)}
                    for turn in turns
                ]
                for turns in (before, after)
            ]
            if len(before) > 1 and finding.is_unread and requests[0][1:] != requests[1][1:]:
                yield objection("read_in_next_turn", finding.name, "held")
                return

    def _filter(self, finding: Finding) -> Iterator[Objection]:
        """Deleting a trimmer or a scrubber leaves its input, which dropping it never tried."""
        name, inputs = finding.name, [seen.input for seen in finding.observations]
        calls = (c for i in inputs for r in i.recordings for c in r.by_name.get(name, ()))
        is_no_filter = finding.component.kind in ("model", "retriever") or finding.keeps_its_code
        if is_no_filter or not any(map(could_be_a_filter, calls)):
            return
        tried: list[Observation] = []
        while wave := inputs[len(tried) : len(tried) + (_WAVE if tried else 1)]:
            tried += self.engine.observe(wave, Condition.of({name: BYPASS}))
            for seen in tried[-len(wave) :]:
                trial, trace = seen.trial, seen.input.trace_ids[0]
                if trial.changed is not False and trial.status != "unmaskable":
                    why = trial.reason or "the outcome changed"
                    yield objection("needed_as_filter", name, "held", trace=trace, why=why)
                    return
        yield from costs_more(self.ledger, name, self.ledger.saving([finding.component], tried))


def feeding_the_kept(engine: Engine, findings: Findings) -> Iterator[Objection]:
    """A guard that never fired changes no answer, and so neither does what it is given."""
    kept = {
        name
        for name, finding in findings.items()
        if finding.verdict in ("dead", "redundant", "inconclusive") and not finding.could_go
    }
    for finding in reversed(list(findings.values())):
        read = (seen for seen in finding.observations if seen.trial.missed)
        for seen in islice(read, _SAMPLES if finding.could_go and kept else 0):
            turns = engine.run(seen.input, replace(seen.trial.condition, detailed=True)).spans
            new = (s for turn in turns for s in turn if s.source in ("new", "reused", "ran"))
            readers = {n for s in new if s.kind in OUTSIDE_KINDS for n in (*s.path[-1:], s.name)}
            if fed := sorted(readers & kept - {*finding.component.path}):
                kept.add(finding.name)
                yield objection("feeds_a_kept_one", finding.name, "held", readers=fed)
                break


def _failure(name: str, input: Input) -> str | None:
    """An error in it that no retry made good."""
    own = [s for r in input.recordings for s in r.spans if name in (*s.path, s.name)]
    answered = {span.name for span in own if span.error is None}
    return next((span.error for span in own if span.name not in answered), None)


def _is_given(reader: Span, call: Span) -> bool:
    def texts(stored: str | None) -> list[str]:
        nodes = content.nodes(content.plain(json.loads(stored or "null")))
        return [node for node in nodes if isinstance(node, str)]

    own = set(texts(call.output)) - set(texts(call.input))
    given = "\0".join(texts(reader.input)) if reader.start_ns >= call.start_ns else ""
    return any(len(text) >= _MIN_SHARED and text in given for text in own)


def _is_anothers_call(span: Span, name: str) -> bool:
    return (
        span.kind in OUTSIDE_KINDS and span.role != "root" and name not in (*span.path, span.name)
    )
