"""The last rule: the whole set is removed, and the inputs run in their recorded order, from cold.

A process that has already run the app may hold a cache or a session that does a step's work for it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

from tracemask._audit.checks.groups import Joint
from tracemask._audit.objections import Objection, objection
from tracemask._experiments.corpus import Input
from tracemask._experiments.proofs import QUIET_ENVIRONMENT
from tracemask._experiments.subsets import NameSet, smallest_with
from tracemask._replay.processes.fresh import CannotStart, FreshProcess
from tracemask._replay.replayer import Replayer


def rehearse(joint: Joint, removable: Iterable[str], target: str | None) -> Iterator[Objection]:
    """`target`: the name by which a new process can load the app, if there is one."""
    names = frozenset(removable)
    try:
        if target is None:
            raise CannotStart("is not at the top level of a module that can be imported")
        yield from list(_culprits(joint, names, target))
    except CannotStart as why:
        yield objection("rehearsed_warm", None, "note", why=str(why))
        yield from _culprits(joint, names, None)


def _culprits(joint: Joint, names: NameSet, target: str | None) -> Iterator[Objection]:
    inputs = sorted(joint.inputs, key=lambda input: input.entries[0].start_ns)

    @cache
    def first_change(removed: NameSet) -> Input | None:
        with _started(joint.engine.replayer, target) as process:
            for input in inputs:
                trial = process.trial(input.recordings, joint.condition(input, removed))
                if trial.changed is not False:
                    return input
        return None

    while names and first_change(names):
        if first_change(frozenset()) and target:
            raise CannotStart("does not replay in a new process")
        culprits = smallest_with(lambda some: bool(first_change(some)), sorted(names))
        changed = first_change(culprits) or inputs[0]
        for name in culprits:
            yield objection("fails_the_rehearsal", name, "held", trace=changed.trace_ids[0])
        names -= culprits


@contextmanager
def _started(replayer: Replayer, target: str | None) -> Iterator[Replayer | FreshProcess]:
    if target is None:
        yield replayer
    else:
        with FreshProcess(replayer, target, QUIET_ENVIRONMENT) as process:
            yield process
