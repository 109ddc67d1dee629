"""`tracemask.apply`: following a plan file, and choosing the runs that get its cuts."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tracemask._shipping import entry
from tracemask._shipping.cutting import Cutter, log
from tracemask._shipping.plan_file import PlanFile
from tracemask._source.untraced import untraced
from tracemask._source.usercode import adopt_local_installs
from tracemask._tracing.patching import adapters
from tracemask._tracing.runs import Frame, Run
from tracemask._tracing.sampling import conversations
from tracemask._tracing.sampling.sampler import chance, falls_within
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import Attribute

_CONVERSATIONS_KEPT = 100_000
_CHOICE = "tracemask.plan"
"""Its key in a run's scratch."""
APPLIED, HOLDOUT = "applied", "holdout"


class _Choice(NamedTuple):
    """The version of the plan that a run or a conversation began with, and whether it gets it."""

    cutter: Cutter | None
    is_applied: bool


class Rollout:
    """A plan file that a process follows."""

    def __init__(self, path: Path, share: float, *, read_first: bool) -> None:
        self._path, self._share, self._read_first = path, share, read_first
        self._lock = threading.RLock()
        self._version: object = self
        self._cutter: Cutter | None = None
        self._conversations: OrderedDict[str, _Choice] = OrderedDict()
        self._entries: dict[str, Callable[[], None]] = {}
        """The entry functions that have been found, each with the way to let go of it."""
        self.refresh()

    def refresh(self) -> None:
        """Read the file again if it has changed, and look for its app if that is still missing."""
        with self._lock, untraced():
            try:
                found = self._path.stat()
                version: object = found.st_mtime_ns, found.st_size, found.st_ino
            except OSError as error:
                version = error.strerror
            if version != self._version:
                self._version, self._cutter = version, self._load()
            self._find_the_entry()

    def _load(self) -> Cutter | None:
        try:
            if (plan := PlanFile.read(self._path)) is None:
                log.warning("tracemask: %s is empty, so no cut is made.", self._path)
                return None
            cutter = Cutter(plan, plan.with_read_first if self._read_first else plan.plain)
        except (OSError, ValueError, RecursionError) as error:
            why = " ".join(str(error).split())[:200]
            log.warning(
                "tracemask: no cut is made, as %s is no file of `trim --plan`: %s", self._path, why
            )
            return None
        for cut in cutter.cuts.left_out:
            log.warning("tracemask: not applied: %s.", cut)
        log.info(
            "tracemask: plan %s promises %.0f%% of the bill.", plan.id, 100 * cutter.cuts.saving
        )
        is_missing = plan.entry and entry.find(plan.entry) is None
        if plan.entry and is_missing and not entry.when_defined(plan.entry, self._find_the_entry):
            log.warning("tracemask: %s is not defined yet, so a run may go uncut.", plan.entry)
        return cutter if cutter.cuts.cuts else None

    def current(self) -> tuple[str, float] | None:
        """The id of the plan in the file and the saving that it promises, if it makes any cut."""
        self.refresh()
        return (self._cutter.plan.id, self._cutter.cuts.saving) if self._cutter else None

    def _find_the_entry(self) -> None:
        name = self._cutter and self._cutter.plan.entry
        if name and name not in self._entries and (found := entry.find(name)) is not None:
            self._entries[name] = entry.give_a_span(found)

    def close(self) -> None:
        self._cutter = None
        while self._entries:
            self._entries.popitem()[1]()

    def cutter_for(self, frame: Frame) -> Cutter | None:
        """The cuts to make in a call that is about to start, if its run gets any."""
        run = frame.run
        if frame.parent is None:
            self.refresh()
            run.scratch[_CHOICE] = None if self._is_the_app(frame) else _Choice(None, False)
            return None
        # Not at the root, since a framework names its conversation only once it has begun.
        with self._lock:
            choice = run.scratch[_CHOICE] = run.scratch.get(_CHOICE) or self._choose(run)
        return (
            choice.cutter if choice.is_applied and choice.cutter and choice.cutter.is_on else None
        )

    def _is_the_app(self, root: Frame) -> bool:
        """Whether a trace that starts here has the steps that were tested, under their names."""
        plan = self._cutter and self._cutter.plan
        return root.run.is_ours or root.call.entry_only or not plan or root.span.name == plan.root

    def _choose(self, run: Run) -> _Choice:
        if run.needs_plan:
            choice = _Choice(self._cutter and self._cutter.for_one_run(), True)
        elif run.is_ours:
            choice = _Choice(self._cutter, run.wants_plan and self._share > 0)
        elif (name := _conversation_of(run)) is None:
            choice = _Choice(self._cutter, chance.random() < self._share)
        else:
            # Every process chooses alike, and not as the sampler of traces does.
            drawn = _Choice(self._cutter, falls_within(f"{name[::-1]} plan", self._share))
            choice = self._conversations.setdefault(name, drawn)
            self._conversations.move_to_end(name)
            if len(self._conversations) > _CONVERSATIONS_KEPT:
                self._conversations.popitem(last=False)
        if choice.cutter and choice.cutter.is_on:
            run.root_attributes |= {
                Attribute.PLAN: choice.cutter.plan.id,
                Attribute.PLAN_ARM: APPLIED if choice.is_applied else HOLDOUT,
                Attribute.PLAN_SAVING: choice.cutter.cuts.saving,
            }
        return choice


def _conversation_of(run: Run) -> str | None:
    declared = run.declared_conversation or conversations.ambient()
    return declared or run.root_attributes.get(Attribute.CONVERSATION)


def loaded_plan() -> tuple[str, float] | None:
    """The id and the promised saving of the plan that this process applies, if there is one."""
    return Run.rollout.current() if isinstance(Run.rollout, Rollout) else None


def apply(
    plan: str | os.PathLike[str] | None, share: float = 1.0, read_first: bool = False
) -> None:
    """Make the cuts in a file from `trim --plan`, in this process. Call it once, at start-up.

    `share` of the conversations get them, and the rest are the holdout. `read_first` adds the cuts
    that a person must read first. The file is read again when it changes, and an empty one makes no
    cut. A second call replaces the first, and None ends it.
    """
    if isinstance(share, bool) or not isinstance(share, int | float) or not 0 <= share <= 1:
        raise UsageError(f"share is the share of conversations to cut, from 0 to 1, not {share!r}.")
    if not isinstance(plan, str | os.PathLike | None):
        raise UsageError('apply takes the path of a file that trim(..., plan="plan.json") wrote.')
    if isinstance(earlier := Run.rollout, Rollout):
        Run.rollout = None
        earlier.close()
    if plan is not None:
        adopt_local_installs()
        adapters.install(to_replay=False)
        Run.rollout = Rollout(Path(plan).absolute(), share, read_first=read_first)
