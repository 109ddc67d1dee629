"""The matching of passwords in a trace that was recorded under another key.

The app's own password, as from its environment, has one stand-in in such a trace and another in a
replay here. One that came with the input or a reply needs no matching: a replay is handed that
stand-in.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tracemask_collector.secrets.vault import KEYED_STAND_IN, VAULT
from tracemask_collector.spans import Span

_ANY = "[credential]"


@dataclass(frozen=True)
class Twins:
    """The stand-ins of the app's own passwords in a trace, and those that they have here."""

    recorded: frozenset[str] = frozenset()
    pairs: tuple[tuple[str, str], ...] | None = None
    """Each local one with its twin. Until an unmasked replay shows them, any may be any."""

    @classmethod
    def of(cls, spans: Sequence[Span], from_outside: frozenset[str]) -> Twins:
        marks = {mark for found in _stand_ins(spans).values() for mark in found} - from_outside
        return cls(frozenset(mark for mark in marks if not VAULT.has_key_of(mark)))

    @property
    def are_unmatched(self) -> bool:
        return bool(self.recorded) and self.pairs is None

    def matched(self, spans: Sequence[Span], unmasked: Sequence[Span]) -> Twins:
        """Pair the stand-ins that a trace and its unmasked replay have in the same place."""
        if not self.are_unmatched:
            return self
        before = _stand_ins(spans)
        pairs = {
            (local, twin)
            for place, marks in _stand_ins(unmasked).items()
            for local, twin in zip(marks, before.get(place, ()), strict=False)
            if twin in self.recorded and VAULT.has_key_of(local)
        }
        return Twins(self.recorded, tuple(sorted(pairs)))

    def as_recorded(self, text: str) -> str:
        """Return `text` with twins spelt alike."""
        return KEYED_STAND_IN.sub(lambda m: self._spelling(m[0]), text) if self.recorded else text

    def _spelling(self, mark: str) -> str:
        if self.pairs is None:
            return _ANY if mark in self.recorded or VAULT.has_key_of(mark) else mark
        return dict(self.pairs).get(mark, mark)


def _stand_ins(spans: Sequence[Span]) -> dict[tuple[str, ...], list[str]]:
    """List the keyed stand-ins of each step's calls, in the order of the calls."""
    found: dict[tuple[str, ...], list[str]] = {}
    for span in sorted(spans, key=lambda span: span.start_ns):
        place = () if span.role == "root" else (*span.path, span.name)
        found.setdefault(place, []).extend(KEYED_STAND_IN.findall(f"{span.input} {span.output}"))
    return found
