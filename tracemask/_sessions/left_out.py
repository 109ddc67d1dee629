"""The warnings about inputs that are not recorded again, as they may write a second time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

from tracemask._apps.cases import Case
from tracemask._experiments.corpus import Corpus, Input
from tracemask._report.wording import counted

_REMEDY = "To record again, and so repeat any writes, pass --record-again."


def warnings_for(
    cases: Sequence[Case], digests: Sequence[str], writes: Mapping[str, str | None], corpus: Corpus
) -> list[str]:
    """Return a warning for each reason, which names all its inputs.

    `writes` has what each may have written, by its digest, or None if its run left no trace.
    """
    traced = {entry.input_digest: input for input in corpus.distinct for entry in input.entries}
    groups: dict[str, list[int]] = defaultdict(list)
    for place, digest in enumerate(digests):
        if digest in writes:
            groups[_reason(writes[digest], traced.get(digest))].append(place)
    warnings = []
    for reason, places in groups.items():
        first = traced.get(digests[places[0]])
        example = f" For example, {first.problem.rstrip('.')}." if first and first.problem else ""
        which = f"{counted(len(places), 'input')} ({_named(cases, places)})"
        warnings.append(f"Left out {which}: {reason}.{example} {_REMEDY}")
    return warnings


def _reason(write: str | None, input: Input | None) -> str:
    if write is None:
        return "the recording was cut short, and may have written by then"
    if input is None:
        fault = "was made with another setting of --greedy"
    else:
        fault = "no longer replays" if input.drifted else "cannot be replayed"
    return f"the recording may have written ({write}), and {fault}"


def _named(cases: Sequence[Case], places: Sequence[int]) -> str:
    """Name cases by their ids or, if any has none, by their places from 1, as in "no. 1-3, 7"."""
    if all(cases[place].id is not None for place in places):
        return ", ".join(str(cases[place].id) for place in places)
    steps = groupby(enumerate(places), key=lambda pair: pair[1] - pair[0])
    runs = ([place + 1 for _, place in run] for _, run in steps)
    return "no. " + ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
