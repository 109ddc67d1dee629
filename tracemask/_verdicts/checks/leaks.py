"""Checks for a mask that the app got around, through a cache or global that outlives a replay.

If a conversation's state travels through the client, or a store that a tool reads, a component
whose output arrives there is inconclusive. A number, a flag or a text under four characters must
arrive in a field of its own, and vary. Otherwise its write must be declared with
`side_effects=True`.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise

from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._experiments.unusual import longest_conversations
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.conditions import Condition
from tracemask._values import content
from tracemask._verdicts.findings import Finding
from tracemask._verdicts.objections import Objection, objection
from tracemask_collector.spans import OUTSIDE_KINDS, Span

_INPUTS = 2
_MIN_LENGTH = 16
_CONVERSATIONS = 5
_MIN_CARRIED = 4
_MOST_FIELDS = 32
"""Of one list or dict, which may be a vector."""


def check_for_leak(engine: Engine, finding: Finding) -> Iterator[Objection]:
    """Object if text from the component's replies shows up in a run that masks it.

    A reply that was never fetched in the masked run must not show up in it.
    """
    inputs = [seen.input for seen in finding.observations]
    if len(inputs) < 2:
        return
    for input in inputs[:_INPUTS]:
        private = _private_texts(finding.name, input, other=inputs[-1])
        if not private:
            continue
        spans = [span for turn in _masked_spans(engine, finding, input) for span in turn]
        visible = _searchable(s.output if s.role == "root" else s.input for s in spans)
        if leaked := next((text for text in private if text in visible), None):
            yield objection("mask_leaks", finding.name, "inconclusive", text=leaked[:40])
            return


def check_for_carry(engine: Engine, finding: Finding) -> Iterator[Objection]:
    """Object if the component's output reaches a later turn even when it is masked.

    A client or a database may carry an output to a later turn, which replays it as recorded.
    """
    name = finding.name
    tested = [seen.input for seen in finding.observations]
    inputs = dict.fromkeys([*tested, *longest_conversations(engine, finding.component)])
    carrying = (
        (input, texts)
        for input in inputs
        if len(input.recordings) > 1
        and (texts := _carried(name, input, [s for s in tested[:2] if s is not input][:1]))
    )
    for input, texts in islice(carrying, _CONVERSATIONS):
        turns = _masked_spans(engine, finding, input)
        for number, text in texts:
            if text in _received(name, [span for turn in turns[number + 1 :] for span in turn]):
                yield objection("carried_to_later_turn", name, "inconclusive", text=text[:40])
                return
    if field := _carried_field(name, inputs):
        yield objection("carried_to_later_turn", name, "inconclusive", text=field)


def _masked_spans(engine: Engine, finding: Finding, input: Input) -> Sequence[Sequence[Span]]:
    """Replay with the component masked and no model call, and return each turn's spans."""
    condition = Condition.of({finding.name: finding.masking.mask}, free=True, detailed=True)
    return engine.run(input, condition).spans


def _carried(name: str, input: Input, others: list[Input]) -> list[tuple[int, str]]:
    """Texts that first appear in this component's output, by turn, and again in a later one."""
    public = [span.output for other in others for r in other.recordings for span in r.spans]
    found = []
    for number, recording in enumerate(input.recordings[:-1]):
        own = recording.by_name.get(name, [])
        started = min((span.start_ns for span in own), default=0)
        public += [recording.root.input, *(span.input for span in own)]
        known = _searchable([*public, *(s.output for s in recording.spans if s.end_ns <= started)])
        later = _received(name, [s for r in input.recordings[number + 1 :] for s in r.spans])
        found += [
            (number, text)
            for text in _strings_in(span.output for span in own)
            if len(text) >= _MIN_CARRIED and text in later and text not in known
        ]
    return found


def _carried_field(name: str, inputs: Iterable[Input]) -> str | None:
    """Name a field that always gives a turn what the component returned in the turn before.

    This finds numbers, flags and short texts, which are too common to search for. The field must
    vary, and not merely hold what the earlier turn was given too.
    """
    steps = [
        (returned, _fields_given(name, earlier), _fields_given(name, later))
        for input in inputs
        for earlier, later in pairwise(input.recordings)
        if (own := earlier.by_name.get(name)) and (returned := _short_fields("", own[-1].output))
    ]
    candidates = (
        (source, field)
        for returned, _, given in steps
        for source, value in returned.items()
        for field in given
        if given[field] == value
    )
    for source, field in dict.fromkeys(candidates):
        seen = [
            (returned[source], before.get(field), given[field])
            for returned, before, given in steps
            if source in returned and field in given
        ]
        varies = len({value for value, _, _ in seen}) > 1
        is_new = any(before != now for _, before, now in seen)
        if varies and is_new and all(value == now for value, _, now in seen):
            return field
    return None


def _fields_given(name: str, recording: Recording) -> dict[str, str]:
    """The short fields of a turn's input, and of what the rest of the app fetched in it."""
    found = _short_fields("input", recording.root.input)
    for span in recording.spans:
        if span.kind in ("tool", "retriever") and name not in (*span.path, span.name):
            found = _short_fields(span.name, span.output) | found
    return found


def _short_fields(path: str, stored: str | None) -> dict[str, str]:
    """The numbers, flags and short texts in a stored value, as JSON, by their dotted paths."""
    found, waiting = {}, [(path, content.plain(json.loads(stored or "null")))]
    while waiting:
        path, node = waiting.pop()
        if isinstance(node, dict | list):
            items = node.items() if isinstance(node, dict) else enumerate(node)
            waiting += [(f"{path}.{key}", item) for key, item in islice(items, _MOST_FIELDS)]
        elif node is not None and not (isinstance(node, str) and len(node) >= _MIN_CARRIED):
            found[path] = json.dumps(node)
    return found


def _received(name: str, spans: Sequence[Span]) -> str:
    """What the rest of the app was given, or fetched, in these spans."""
    rest = [span for span in spans if name not in (*span.path, span.name)]
    fetched = (span.output for span in rest if span.kind in ("tool", "retriever"))
    return _searchable([*(span.input for span in rest), *fetched])


def _private_texts(name: str, input: Input, other: Input) -> list[str]:
    """Texts that only this component's outside calls could have supplied, on this input only."""
    own: list[str | None] = []
    public = [text for r in other.recordings for s in r.spans for text in (s.input, s.output)]
    for recording in input.recordings:
        inside, elsewhere = _own_and_public(recording, name)
        own += inside
        public += elsewhere
    known = _searchable(public)
    return [text for text in _strings_in(own) if len(text) >= _MIN_LENGTH and text not in known]


def _own_and_public(recording: Recording, name: str) -> tuple[list[str | None], list[str | None]]:
    """Return the replies to the component's own calls, and the text that it did not supply."""
    started = min((span.start_ns for span in recording.by_name.get(name, ())), default=0)
    inside, elsewhere = [], [recording.root.input]
    for span in recording.spans:
        is_outside_call = span.kind in OUTSIDE_KINDS and span.role != "root"
        if name in (*span.path, span.name):
            elsewhere.append(span.input)
            inside += [span.output] * is_outside_call
        elif is_outside_call or span.end_ns <= started:
            elsewhere.append(span.output)
    return inside, elsewhere


def _strings_in(stored: Iterable[str | None]) -> list[str]:
    """The strings in stored inputs or outputs, leaving out ids and times."""
    found = (content.plain(content.without_generated(json.loads(text))) for text in stored if text)
    return [node.strip() for tree in found for node in content.nodes(tree) if isinstance(node, str)]


def _searchable(stored: Iterable[str | None]) -> str:
    """Those strings as one text, to search for a substring."""
    return "\0".join(_strings_in(stored))
