"""Components that nothing reads until another one fails."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from itertools import islice

from tracemask._audit.findings import Finding
from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._experiments.subsets import Names, smallest_with
from tracemask._interventions.edits import FAIL, Mask
from tracemask._replay.trials import Trial
from tracemask._report.wording import listing

_INPUTS = 2
_FREE_INPUTS = 6

# The suspects are left unexecuted on both sides, so that they cannot themselves fail or cost.
AS_RECORDED = Mask("as-recorded", lambda output, _: output, runs=False)


def find_fallbacks(engine: Engine, findings: Mapping[str, Finding]) -> None:
    def unread() -> dict[str, Finding]:
        return {n: f for n, f in findings.items() if f.verdict == "dead" and f.is_unread}

    primaries = [f for f in findings.values() if f.verdict != "dead"]
    for primary in primaries:
        untested = unread()
        most = max(engine.rule.enough, _FREE_INPUTS) if untested else 0
        inputs = islice(engine.inputs_of(primary.component), most)
        for position, input in enumerate(inputs):
            # The first inputs, and then any that bring a suspect not yet met.
            suspects = {name: f for name, f in unread().items() if input.ran(name)}
            if suspects and (position < _INPUTS or suspects.keys() & untested.keys()):
                _test(engine, input, primary, suspects)
            elif suspects and position < _FREE_INPUTS:
                _test(engine.for_free(), input, primary, suspects, is_extra=True)
            untested = {name: f for name, f in untested.items() if name not in suspects}
    for finding in unread().values():
        if finding.may_back_up:
            others = listing(sorted(finding.may_back_up))
            finding.reason += f"; whether it is a fallback for {others} could not be checked"


def _test(
    engine: Engine,
    input: Input,
    primary: Finding,
    suspects: dict[str, Finding],
    *,
    is_extra: bool = False,
) -> None:
    removed = engine.remove(input, primary.name)
    if removed.changed is None and not is_extra:
        for suspect in suspects.values():
            suspect.may_back_up.add(primary.name)
    dropping, raising = dict(removed.condition.masks), {primary.name: FAIL}
    for broken in [dropping] if is_extra else [dropping, raising]:
        open = dict(suspects)
        while open:
            matters = partial(_matters, engine, input, broken, open)
            if not matters(frozenset(open)):
                break
            found = {name: open.pop(name) for name in smallest_with(matters, sorted(open))}
            # Run for real, they may fail along with the primary, and so stand in for nothing.
            others = {**dict.fromkeys(open, AS_RECORDED), **broken}
            dropped = others | {name: finding.mask for name, finding in found.items()}
            with_them = engine.mask(input, others)
            if with_them.outcomes[-1] and not _differ(
                engine, with_them, engine.mask(input, dropped)
            ):
                continue
            for name, finding in found.items():
                del suspects[name]
                finding.group = sorted([name, primary.name])
                finding.decide(
                    "redundant", f"a fallback: it is read only when {primary.name} fails"
                )
                finding.keep(f"it is the fallback for {primary.name}")
                broken[name] = finding.mask  # the fallback may have a fallback


def _matters(
    engine: Engine,
    input: Input,
    broken: Mapping[str, Mask],
    suspects: Mapping[str, Finding],
    dropped: Names,
) -> bool:
    present = {**dict.fromkeys(suspects, AS_RECORDED), **broken}
    with_them = engine.mask(input, present)
    absent = present | {name: suspects[name].mask for name in dropped}
    return _differ(engine, with_them, engine.mask(input, absent))


def _differ(engine: Engine, one: Trial, other: Trial) -> bool:
    if one.changed is None:
        return one.missed != other.missed
    if one.status != other.status:
        return True
    return any(
        first is not None
        and second is not None
        and not first.same_as(second, engine.replayer.settings)
        for first, second in zip(one.outcomes, other.outcomes, strict=False)
    )
