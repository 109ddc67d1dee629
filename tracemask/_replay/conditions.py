"""What one replay is to do differently from its recording."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Literal

from tracemask._interventions.intervention import Edit, Intervention, OutputEdit, RequestEdit

Status = Literal["ok", "raised", "looped", "blocked", "budget", "failed", "unmaskable"]
"""How a replay ended. `raised` and `looped` count as a change. The last four give no evidence."""


class Mode(Enum):
    """What a replay does with a request that has no stored reply."""

    PAY = auto()
    """Make the call, if the budget allows."""
    FREE = auto()
    """Stop."""
    STUB = auto()
    """Answer with any recorded reply of that step, to see what the app's own code does next."""
    OVERLAP = auto()
    """Stop, and also delay each served call, so that replays which run side by side overlap."""


@dataclass(frozen=True)
class Condition:
    """The interventions of one replay, and the mode in which it runs."""

    interventions: tuple[Intervention, ...] = ()
    """Several edits of one component apply in this order."""
    mode: Mode = Mode.PAY
    resample: frozenset[str] | Literal["all"] = frozenset()
    """Recorded model calls to make again: some span ids for a control, all for a second answer."""
    edited: bool = False
    """The app's code is not as it was recorded, so any request may be new."""
    sample: int = 0
    """New calls are shared only among replays with the same number."""
    reuses: str | None = None
    """The `variant` of another condition, whose paid replies it takes as its own."""
    detailed: bool = False
    """The trial holds its spans, and is not kept in memory."""

    @classmethod
    def of(
        cls, edits: Mapping[str, Edit], *, free: bool = False, detailed: bool = False
    ) -> Condition:
        """The condition that makes one edit to each of these components."""
        interventions = tuple(Intervention(name, edits[name]) for name in sorted(edits))
        return cls(interventions, Mode.FREE if free else Mode.PAY, detailed=detailed)

    def for_free(self) -> Condition:
        """This condition, in a mode that makes no new call."""
        return replace(self, mode=Mode.FREE) if self.mode is Mode.PAY else self

    def paying(self) -> Condition:
        """This condition with mode FREE turned into PAY. Any other mode stays."""
        return replace(self, mode=Mode.PAY) if self.mode is Mode.FREE else self

    @property
    def is_free(self) -> bool:
        """Whether the mode forbids paying for new calls."""
        return self.mode is not Mode.PAY

    @cached_property
    def edits(self) -> dict[str, Edit]:
        """The last edit of each target, of those that change what the app or a model reads."""
        return {i.target: i.edit for i in self.interventions if not i.edit.changes_no_token}

    @cached_property
    def _by_target(self) -> dict[str, dict[Edit, int]]:
        """Each target's edits, with their places. A replay may mask hundreds of components."""
        found: dict[str, dict[Edit, int]] = {}
        for place, each in enumerate(self.interventions):
            found.setdefault(each.target, {}).setdefault(each.edit, place)
        return found

    @cached_property
    def _of_requests(self) -> list[tuple[str, RequestEdit]]:
        return [(i.target, i.edit) for i in self.interventions if isinstance(i.edit, RequestEdit)]

    def place_of(self, target: str, edit: Edit) -> int:
        """The index in `interventions` of this edit of this target."""
        return self._by_target[target][edit]

    def output_edits(self, name: str, asked_by: Collection[str]) -> list[tuple[str, OutputEdit]]:
        """The edits of a call's output. `asked_by`: for a model call, the components around it."""
        return [
            (target, edit)
            for target in dict.fromkeys([*asked_by, name])
            for edit in self._by_target.get(target, ())
            if isinstance(edit, OutputEdit)
            and (target in asked_by if edit.is_for_its_models else target == name)
        ]

    def request_edits(self, names: Collection[str]) -> list[tuple[str, RequestEdit]]:
        """The edits of what models read in the requests that these components make."""
        return [
            (t, edit) for t, edit in self._of_requests if t in names and not edit.changes_no_token
        ]

    def marking(self, names: Collection[str]) -> RequestEdit | None:
        """The edit that adds cache marks to these components' requests. The last one holds."""
        own = (
            edit for t, edit in reversed(self._of_requests) if t in names and edit.changes_no_token
        )
        return next(own, None)

    def is_control_for(self, span_id: str) -> bool:
        """Whether this recorded call is among those picked to be made again."""
        return self.resample != "all" and span_id in self.resample

    @property
    def is_unmasked(self) -> bool:
        """Whether the replay should repeat its recording exactly."""
        return not (self.interventions or self.resample or self.edited or self.mode is Mode.OVERLAP)

    @property
    def variant(self) -> str:
        """The label of its new calls. A replay reuses only those with its own label."""
        return self.reuses or f"{self._purpose or 'masked'} {self.sample}"

    @property
    def _purpose(self) -> str:
        resampling = "second answer" if self.resample == "all" else "control"
        return " ".join(["edited"] * self.edited + [resampling] * bool(self.resample))

    def __str__(self) -> str:
        return ", ".join(map(str, self.interventions)) or self._purpose or "unmasked"


UNMASKED = Condition()
SECOND_ANSWER = Condition(resample="all")
