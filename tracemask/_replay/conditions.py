from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from tracemask._interventions.intervention import Edit, Intervention, OutputEdit, RequestEdit

# A replay that `raised` or `looped` has an outcome: it differs. The last four give no evidence.
Status = Literal["ok", "raised", "looped", "blocked", "budget", "failed", "unmaskable"]


@dataclass(frozen=True)
class Condition:
    """What one replay does differently from its recording."""

    interventions: tuple[Intervention, ...] = ()
    """Several edits of one component apply in this order."""
    afresh: frozenset[str] = frozenset()
    """Recorded model calls, by span id, to make again: this is the control for noise."""
    anew: bool = False
    """No recorded reply of a model is served, so that the answer is a second one."""
    edited: bool = False
    """The app's code is not as it was recorded, so any request may be new."""
    sample: int = 0
    """New calls are shared only among replays with the same number."""
    free: bool = False
    """Stop rather than make a new call."""
    improvises: bool = False
    """Answer a new request with any recorded reply of that step, only to see what is asked."""
    detailed: bool = False
    """The trial holds its spans, and is not kept in memory."""
    lingers: bool = False
    """Each served call takes a moment, so that replays which run side by side overlap."""

    @classmethod
    def of(
        cls, edits: Mapping[str, Edit], *, free: bool = False, detailed: bool = False
    ) -> Condition:
        interventions = tuple(Intervention(name, edits[name]) for name in sorted(edits))
        return cls(interventions, free=free, detailed=detailed)

    @cached_property
    def edits(self) -> dict[str, Edit]:
        """The last for each target."""
        return {each.target: each.edit for each in self.interventions}

    @cached_property
    def _by_target(self) -> dict[str, dict[Edit, int]]:
        """With their places. A replay asks at each call, and may mask hundreds of components."""
        found: dict[str, dict[Edit, int]] = {}
        for place, each in enumerate(self.interventions):
            found.setdefault(each.target, {}).setdefault(each.edit, place)
        return found

    @cached_property
    def _of_requests(self) -> list[tuple[str, RequestEdit]]:
        return [(i.target, i.edit) for i in self.interventions if isinstance(i.edit, RequestEdit)]

    def place_of(self, target: str, edit: Edit) -> int:
        return self._by_target[target][edit]

    def output_edits(self, name: str, asked_by: Collection[str]) -> list[tuple[str, OutputEdit]]:
        """`asked_by`: for a model's call, the components around it."""
        return [
            (target, edit)
            for target in dict.fromkeys([*asked_by, name])
            for edit in self._by_target.get(target, ())
            if isinstance(edit, OutputEdit)
            and (target in asked_by if edit.is_for_its_models else target == name)
        ]

    def request_edits(self, names: Collection[str]) -> list[tuple[str, RequestEdit]]:
        return [(target, edit) for target, edit in self._of_requests if target in names]

    @property
    def is_unmasked(self) -> bool:
        return not (self.interventions or self.afresh or self.anew or self.edited or self.lingers)

    @property
    def variant(self) -> str:
        return f"{self._unmasked_name or 'masked'} {self.sample}"

    @property
    def _unmasked_name(self) -> str:
        names = {"edited": self.edited, "second answer": self.anew, "control": self.afresh}
        return " ".join(name for name, applies in names.items() if applies)

    def __str__(self) -> str:
        return ", ".join(map(str, self.interventions)) or self._unmasked_name or "unmasked"


UNMASKED = Condition()
SECOND_ANSWER = Condition(anew=True)
