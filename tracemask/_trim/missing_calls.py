"""Deciding which of the recorded model calls that an edited app left out were really saved.

A cache of any kind leaves a call out just as a deletion does. So the call counts as saved only if
the app's code no longer reaches its step, or if the app has changed and a new process leaves it
out too.

The first of these that applies decides:

- No code or setting that the app uses has changed: not saved, and a `same` stands with a warning.
- The app's code no longer reaches the step's function: saved.
- A new process, which asks no model, leaves the call out too: saved.
- A new process makes the call, or cannot load the app: not saved, and a `same` becomes `unclear`.

The first two need traces from `record`, `audit` or `trim`, and see only the app's own code. A call
to another model from the same place, or an agent's loop that its model ends sooner, leaves nothing
out.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tracemask._experiments.corpus import Input
from tracemask._replay.edits.changes import AppChange, Changes
from tracemask._replay.processes.fresh import CannotStart
from tracemask._replay.replayer import Replayer
from tracemask._replay.trials import Trial
from tracemask._report.wording import counted, listing
from tracemask._trim.before_and_after import EDITED, EditedRun
from tracemask._verdicts.removal.rehearsal import Rehearsal
from tracemask_collector.spans import Span

_NOT_SAVED = (
    "The app left out {count} of {steps}, perhaps because of a cache. That is not counted as a "
    "saving, as {why}."
)
_UNCHANGED = "no change was found in the code and settings that the app uses"
_NOT_WHEN_COLD = (
    "a new process does not do the same. An edit behind that cache was not tried, so turn the "
    "cache off and verify again"
)
_NO_COLD_START = "the code can still reach it, and no new process could check, since the app {}"


@dataclass(frozen=True)
class Unexplained:
    """Recorded model calls that the app left out, though no edit is shown to be the cause."""

    calls: Sequence[Span]
    why: str

    @property
    def may_hide_an_edit(self) -> bool:
        """Whether the app has changed, so that the code which did not run may have too."""
        return self.why != _UNCHANGED

    def __str__(self) -> str:
        steps = sorted({(*call.path, call.name)[0] for call in self.calls})
        count = counted(len(self.calls), "model call")
        return _NOT_SAVED.format(count=count, steps=listing(steps), why=self.why)


def unexplained(
    rows: Sequence[EditedRun], replayer: Replayer, target: str | None
) -> list[Unexplained]:
    """The calls that these runs left out and did not save, grouped by the reason.

    `target` is the name by which a new process can load the app, if there is one.
    """
    changes = Changes(replayer.app.entry)
    unchanged: list[Span] = []
    undecided: dict[Input, list[Span]] = {}
    for row in rows:
        roots = {recording.trace_id: recording.root for recording in row.input.recordings}
        for call in row.trial.left_out:
            change = changes.of_app(roots[call.trace_id], replayer.app.call())
            if change and change.is_none:
                unchanged.append(call)
            elif not (change and _is_cut_off(call, change)):
                undecided.setdefault(row.input, []).append(call)
    found = [Unexplained(unchanged, _UNCHANGED), _after_cold_start(undecided, replayer, target)]
    return [each for each in found if each.calls]


def _is_cut_off(call: Span, change: AppChange) -> bool:
    """Whether the app's code no longer reaches one of the steps that made this call."""
    return not change.lost_functions.isdisjoint((*call.path, *call.name.split("/")))


def _after_cold_start(
    calls: dict[Input, list[Span]], replayer: Replayer, target: str | None
) -> Unexplained:
    """Those of each input's calls that a new process is not seen to leave out as well."""
    remaining: list[Span] = []

    def note(input: Input, trial: Trial) -> bool:
        absent = Counter((call.trace_id, call.name) for call in trial.left_out)
        for call in calls[input]:
            absent[key := (call.trace_id, call.name)] -= 1
            if trial.status != "ok" or absent[key] < 0:
                remaining.append(call)
        return False

    try:
        if calls:
            Rehearsal(replayer, [*calls], target).first(lambda _: EDITED.for_free(), note)
    except CannotStart as why:
        return Unexplained([c for each in calls.values() for c in each], _NO_COLD_START.format(why))
    return Unexplained(remaining, _NOT_WHEN_COLD)
