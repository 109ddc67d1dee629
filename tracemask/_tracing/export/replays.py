"""The redaction of what replays produce anew, by the rules that their traces were recorded with.

A trace names its patterns, so an audit in another process applies them too. It cannot name a
function, or a pattern that spells out a letter or a digit, which may hold the private text itself.
Unless `instrument` has been given those, replays are not stored, and no answer or error message is
quoted.
"""

from __future__ import annotations

import logging
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from tracemask._tracing.export.destinations import spool_sink
from tracemask._tracing.export.settings import Export
from tracemask_collector.redaction import PLACEHOLDER, Redactor
from tracemask_collector.redaction_notes import RULES, patterns_in
from tracemask_collector.spans import Span

_BATCH_SPANS = 100
_UNKNOWN_RULES = (
    "These traces were redacted by a rule that they cannot hold, such as a function. So their "
    "replays are not stored, and no answer is quoted. To have both, call "
    "tracemask.instrument(redact=...) with the same rules first, or in the app's module."
)

_notes: dict[Path, set[str]] = defaultdict(set)
"""For each store, the rules of the traces that this process has replayed from it."""


class ReplayRedaction:
    """The rules that some traces name, together with those that `instrument` was given."""

    def __init__(self, notes: Iterable[str]) -> None:
        named = [rule for note in sorted(notes) for rule in patterns_in(note)]
        self._named = _redactor(tuple(dict.fromkeys(filter(None, named))))
        self.is_complete = None not in named or Export.redactor is not None
        """False if a rule is missing here, so that no new text may be kept."""

    @classmethod
    def of_traces(cls, roots: Iterable[Span]) -> ReplayRedaction:
        return cls({root.attributes[RULES] for root in roots if RULES in root.attributes})

    @classmethod
    def of_store(cls, folder: Path) -> ReplayRedaction:
        return cls(_notes[folder].copy())

    @property
    def redactors(self) -> list[Redactor]:
        return [each for each in (self._named, Export.redactor) if each]

    def prose(self, text: str) -> str:
        """Redact tracemask's own words, in which some new text may stand."""
        for redactor in self.redactors:
            text = redactor.text(text)
        return text

    def quote(self, text: str) -> str:
        return self.prose(text) if self.is_complete else PLACEHOLDER

    def error(self, described: str | None) -> str:
        """An error as "Type: message", without the message if a rule is missing here."""
        kind, colon, _ = (text := described or "").partition(":")
        return text if self.is_complete or not colon else f"{kind}: {PLACEHOLDER}"


@lru_cache(maxsize=64)
def _redactor(patterns: tuple[str, ...]) -> Redactor | None:
    return Redactor(patterns) if patterns else None


def adopt_rules(folder: Path, root: Span) -> None:
    """Have the replays in this store obey the rules of a trace that is about to be replayed."""
    if (note := root.attributes.get(RULES)) and note not in _notes[folder]:
        _notes[folder].add(note)
        if not ReplayRedaction([note]).is_complete:
            logging.getLogger("tracemask").warning(_UNKNOWN_RULES)


class ReplaySink:
    """A sink that writes the spans of replays, and of tracemask's own calls, to a store's spool."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting: list[Span] = []
        self._lock = threading.Lock()
        self._write = spool_sink(folder, lambda: ReplayRedaction.of_store(folder).redactors)

    def __call__(self, spans: Sequence[Span]) -> None:
        if ReplayRedaction.of_store(self._folder).is_complete:
            self._write(spans)

    def later(self, spans: Sequence[Span]) -> None:
        """Write spans that cost nothing to make again, along with others, or at the next flush."""
        with self._lock:
            self._waiting += spans
        if len(self._waiting) >= _BATCH_SPANS:
            self.flush()

    def flush(self) -> None:
        with self._lock:
            spans, self._waiting = self._waiting, []
            if spans:
                self(spans)
