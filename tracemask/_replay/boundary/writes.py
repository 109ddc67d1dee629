"""What one input writes when nothing is masked, and how a replay's writes differ from that.

It is taken from unmasked replays, so an old trace needs no span for it. What two runs spell
differently, such as an id or a latency, is not held against a mask.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tracemask._replay.boundary.crossings import Crossing, way_of
from tracemask._replay.cache.keys import Keys, label_of
from tracemask._values.encoding import Tree
from tracemask_collector.spans import Span

_COMPARED = ("write", "setup")
_CLOCK_SLACK_SECONDS = 61.0  # a time may be written to the minute


@dataclass
class Comparison:
    written: list[str] = field(default_factory=list)
    """Each as its unmasked twin is spelt, if it has one."""
    made: list[tuple[str, Tree]] = field(default_factory=list)
    """The target and content of each, as it was made."""
    differs: bool = False
    by_figures_alone: bool = False
    stale_read: str | None = None
    """A read that would have seen a withheld write, had it been made."""


class Writes:
    def __init__(self, recorded: Sequence[Span], seconds: float, *, is_watched: bool) -> None:
        """`is_watched`: the recording has a span for each of its writes."""
        self._recorded = [span for span in recorded if way_of(span) in _COMPARED]
        self._slack = _CLOCK_SLACK_SECONDS + seconds
        self._expected: list[Crossing] | None = None
        self._reads: list[Crossing] = []
        self._incomparable: set[tuple[str, ...]] = set()
        self.is_known = is_watched and not self._recorded
        """False while it takes another unmasked replay to know."""
        self.doubt: str | None = None
        """Why a mask might change a write without that being seen."""

    @property
    def crossings(self) -> Sequence[Crossing]:
        return self._expected or ()

    @property
    def expected(self) -> list[str]:
        return [write.text for write in self.crossings]

    def as_expected(self, keys: Keys) -> Comparison:
        return Comparison(self.expected, _made(self._expected or (), keys))

    def trust_recording(self, keys: Keys) -> None:
        """For an app that has been edited, and so cannot show them again."""
        self._expected = [Crossing.of(span, keys) for span in self._recorded]
        self.is_known = True

    def learn(self, unmasked: Iterable[Span], keys: Keys) -> None:
        crossings = [Crossing.of(span, keys) for span in unmasked]
        writes = self._comparable(crossings)
        self._reads += [each for each in crossings if way_of(each.span) == "read"]
        for write in writes:
            if (write.span.unreplayable or "").startswith("its input"):
                client = label_of(write.span)
                self.doubt = (
                    f"what it writes cannot be compared ({write.span.unreplayable}); if all of the "
                    f"app's writes to {client} are safe to repeat, pass "
                    f"--allow-tools '{client}'"
                )
        if self._expected is None:
            self._learn_first(writes, [Crossing.of(span, keys) for span in self._recorded])
        else:
            self._learn_more(self._expected, writes)

    def _learn_first(self, writes: list[Crossing], recorded: list[Crossing]) -> None:
        made = {write.action for write in writes}
        for lost in recorded:
            if lost.action not in made and way_of(lost.span) == "write":
                self.doubt = f"no replay makes this write of the recording: {lost.text[:120]}"
        self._expected = writes
        self.is_known = not self._align(writes, recorded)

    def _learn_more(self, expected: list[Crossing], writes: list[Crossing]) -> None:
        unmatched = self._align(expected, writes)
        for odd in (*unmatched, *writes):
            if way_of(odd.span) == "write":
                self._incomparable.add(odd.action)
                self.doubt = f"this write differs from run to run: {odd.text[:120]}; see --ignore"
        self._expected = [each for each in self._comparable(expected) if each not in unmatched]
        self.is_known = True

    def _align(self, writes: list[Crossing], others: list[Crossing]) -> list[Crossing]:
        """Returns the writes that have no twin. Those that are twins are taken out of `others`."""
        unmatched = []
        for write in writes:
            if twin := self._twin(write, others):
                others.remove(twin)
                write.unsteady |= set(write.differences(twin, self._slack))
            else:
                unmatched.append(write)
        return unmatched

    def _twin(self, write: Crossing, others: list[Crossing]) -> Crossing | None:
        """The one with the same words, and the most figures in common."""
        best, fewest = None, len(write.figures) + 1
        for other in others:
            if other.words == write.words:
                count = sum(1 for _ in write.differences(other, self._slack))
                if count == 0:
                    return other
                if count < fewest:
                    best, fewest = other, count
        return best

    def _comparable(self, crossings: Iterable[Crossing]) -> list[Crossing]:
        return [
            each
            for each in crossings
            if way_of(each.span) in _COMPARED and each.action not in self._incomparable
        ]

    def compare(self, replayed: Iterable[Span], keys: Keys) -> Comparison:
        crossings = [Crossing.of(span, keys) for span in replayed]
        writes = self._comparable(crossings)
        extra, missing, found = list(writes), [], Comparison(made=_made(writes, keys))
        for expected in self._expected or ():
            twin = self._twin(expected, extra)
            if twin and next(expected.differences(twin, self._slack), None) is None:
                extra.remove(twin)
                found.written.append(expected.text)
            else:
                missing.append(expected)
        extra = [each for each in extra if way_of(each.span) == "write"]
        found.written += [each.text for each in extra]
        found.differs = bool(extra or missing)
        words = [sorted(each.words for each in side) for side in (extra, missing)]
        found.by_figures_alone = found.differs and words[0] == words[1]
        for read in (each for each in crossings if way_of(each.span) == "read"):
            if self._is_stale(read, writes, extra, missing):
                found.stale_read = label_of(read.span)
        return found

    def _is_stale(
        self,
        read: Crossing,
        writes: list[Crossing],
        extra: list[Crossing],
        missing: list[Crossing],
    ) -> bool:
        """What the recording's own writes led to is served, or is in the real store."""
        usual = [each for each in self._reads if each.words == read.words]
        if any(_follows(each, write) for each in usual for write in missing):
            return True
        is_new = read.span.source == "ran" and not usual
        return any(_follows(read, write) for write in (writes if is_new else extra))


def _made(writes: Iterable[Crossing], keys: Keys) -> list[tuple[str, Tree]]:
    return [write.written(keys) for write in writes if way_of(write.span) == "write"]


def _follows(read: Crossing, write: Crossing) -> bool:
    is_data = way_of(write.span) == "write" and not write.text.endswith(("COMMIT", "ROLLBACK"))
    return is_data and write.span.start_ns <= read.span.start_ns and read.touches(write)
