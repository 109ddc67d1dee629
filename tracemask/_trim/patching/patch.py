"""Building a plan's patch, one proved hunk after another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._interventions.intervention import Intervention
from tracemask._replay.conditions import Condition, Mode
from tracemask._trim.cuts import Cut, Cuts, condition_of
from tracemask._trim.patching.files import Hunk, unified
from tracemask._trim.patching.footprints import Footprints
from tracemask._trim.patching.project import Project
from tracemask._trim.patching.proposing import OF_SETTINGS, proposals
from tracemask._trim.patching.proving import Prover

_MOST_TRIED = 8
"""Proposals for one cut. Each costs the start of a process."""
_LEAST_INPUTS = 6


@dataclass
class Patch:
    """The proved edits of a plan's cuts. Cuts of one step's settings may share one."""

    hunks: dict[Cut, Hunk] = field(default_factory=dict)

    def text(self) -> str:
        """The patch of the cuts that need no reading."""
        return unified(s for cut, hunk in self.hunks.items() if not cut.read_first for s in hunk)

    def shown(self, cut: Cut) -> tuple[str, str] | None:
        """A cut's proved location, and its part of the patch."""
        if not (hunk := self.hunks.get(cut)):
            return None
        return f"{hunk[0].file.name}:{hunk[0].file.line_of(hunk[0].start)}", unified(hunk)


def prove_cuts(
    engine: Engine,
    target: str,
    plan: Cuts,
    tested: Sequence[Input],
    sample: int,
    enter: Callable[[str], None],
) -> dict[Cut, Hunk]:
    """Find a proved hunk for each cut that has one. The plan ran on the `tested` inputs."""
    inputs, footprints = _varied(tested), Footprints()
    for input in inputs:
        with footprints.replay():
            engine.replayer.watch(
                input.recordings, Condition(mode=Mode.FREE, edited=True), footprints
            )
    project, prover = Project(footprints), Prover(engine, target, plan, inputs, sample)
    before = {
        s.name: s for input in inputs for r in input.recordings for s in r.spans if not s.error
    }
    after = {s.name: s for trial in prover.trials.values() for turn in trial.spans for s in turn}

    def ways(group: Cuts) -> list[Hunk]:
        joint = replace(group[0], interventions=_marks_last(group)) if group[1:] else group[0]
        return list(islice(_distinct(proposals(project, joint, before, after)), _MOST_TRIED))

    proved: dict[Cut, Hunk] = {}

    def accept(new: dict[Cuts, Hunk]) -> bool:
        both = proved | {cut: hunk for group, hunk in new.items() for cut in group}
        if holds := prover.holds((s for hunk in both.values() for s in hunk), tuple(both)):
            proved.update(both)
        return holds

    enter("Proving the patch")
    waiting = {group: ways(group) for group in _groups(plan)}
    likeliest = {group: own[0] for group, own in waiting.items() if own}
    if len(likeliest) > 1 and accept(likeliest):
        waiting = {group: own for group, own in waiting.items() if not own}
    for group, own in waiting.items():
        enter(f"Proving the edit of {group[0].component}")
        if not any(accept({group: hunk}) for hunk in own) and group[1:]:
            for cut in group:
                any(accept({(cut,): hunk}) for hunk in ways((cut,)))
    return proved


def _groups(plan: Cuts) -> list[Cuts]:
    """The cuts, with those of one step's settings together, since they edit the same call."""
    groups: dict[object, list[Cut]] = defaultdict(list)
    for cut in plan:
        is_of_settings = cut.kind in OF_SETTINGS and len(cut.interventions) == 1
        groups[(cut.interventions[0].target, not cut.read_first) if is_of_settings else cut].append(
            cut
        )
    return list(map(tuple, groups.values()))


def _marks_last(group: Cuts) -> tuple[Intervention, ...]:
    return tuple(sorted(condition_of(group).interventions, key=lambda i: i.edit.changes_no_token))


def _distinct(hunks: Iterator[Hunk]) -> Iterator[Hunk]:
    seen: set[frozenset[object]] = set()
    for hunk in hunks:
        if hunk and frozenset(hunk) not in seen:
            seen.add(frozenset(hunk))
            yield hunk


def _varied(inputs: Sequence[Input]) -> list[Input]:
    """A few inputs, among them one of each set of steps that any input ran."""
    routes = {
        frozenset(input.unmasked.components): input for input in reversed(inputs) if input.unmasked
    }
    return list(dict.fromkeys([*routes.values(), *inputs]))[: max(len(routes), _LEAST_INPUTS)]
