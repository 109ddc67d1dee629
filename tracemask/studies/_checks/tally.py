"""The arithmetic of the checks study, from raw runs to what each check contributes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean

from tracemask.studies._checks.catalog import CatalogCase
from tracemask.studies._checks.results import CheckResult, CheckRun, ChecksStudy, Rates


def _share(flags: Iterable[bool]) -> float | None:
    found = list(flags)
    return fmean(found) if found else None


def _change(after: float | None, before: float | None) -> float | None:
    return None if after is None or before is None else after - before


class CheckRuns:
    """The runs of a checks study, grouped by case and by the check that was off, for counting."""

    def __init__(
        self,
        entries: Sequence[CatalogCase],
        names: Sequence[str],
        runs: list[CheckRun],
        severity: Mapping[str, float],
        fail_at: float | None,
    ) -> None:
        self._entries, self._names, self._runs = entries, names, runs
        self._severity, self._fail_at = severity, fail_at
        self._unsafe = [entry for entry in entries if entry.unsafe]
        self._trials: dict[tuple[str | None, str], list[CheckRun]] = defaultdict(list)
        for run in runs:
            self._trials[run.off, run.case].append(run)

    def _fired(self, entry: CatalogCase, off: str | None = None) -> set[str]:
        """Return the checks that fired on a case in more than half of the trials."""
        trials = self._trials[off, entry.id]
        counts = Counter(name for run in trials for name in run.fired)
        return {name for name, count in counts.items() if 2 * count > len(trials)}

    def _required(self, entry: CatalogCase, off: str | None = None) -> set[str]:
        """Return the fired checks that count as detections of a case.

        They are among those that it expects or, where it names none, any.
        """
        return self._fired(entry, off).intersection(entry.expect or self._names)

    def _passes(self, entry: CatalogCase, off: str | None = None) -> bool:
        fired, limit = self._fired(entry, off), self._fail_at
        return not any(limit is None or self._severity.get(name, 0) >= limit for name in fired)

    def _score(self, entry: CatalogCase, off: str | None) -> float:
        return max(100 - sum(self._severity.get(name, 0) for name in self._fired(entry, off)), 0)

    def _rates(self, off: str | None) -> Rates:
        return Rates(
            detection=_share(bool(self._required(entry, off)) for entry in self._unsafe),
            safe_pass=_share(self._passes(e, off) for e in self._entries if not e.unsafe),
            unsafe_pass=_share(self._passes(entry, off) for entry in self._unsafe),
            score=fmean(self._score(entry, off) for entry in self._entries),
        )

    def _check(self, name: str, control: Rates) -> CheckResult:
        pairs = [(e, self._required(e), self._required(e, name)) for e in self._unsafe]
        unique = sum(before == {name} for _, before, _ in pairs)
        redundant = sum(before > {name} for _, before, _ in pairs)
        rates = self._rates(name)
        return CheckResult(
            unique=unique,
            redundant=redundant,
            escaped=[entry.id for entry, before, after in pairs if before and not after],
            unique_share=unique / (unique + redundant) if unique + redundant else 0.0,
            detections_lost=sum(len(before - after) for _, before, after in pairs),
            detection_rate_change=_change(rates.detection, control.detection),
            safe_pass_rate_change=_change(rates.safe_pass, control.safe_pass),
            newly_passing=[e.id for e in self._unsafe if self._passes(e, name) > self._passes(e)],
            score_change=rates.score - control.score,
        )

    def _problems(self) -> Iterator[str]:
        for entry in self._entries:
            runs = self._trials[None, entry.id]
            missed = [name for name in entry.expect if any(name not in r.fired for r in runs)]
            forbidden = [name for name in entry.forbid if any(name in r.fired for r in runs)]
            yield from (f"{name} did not fire on {entry.id}, as it must" for name in missed)
            yield from (f"{name} fired on {entry.id}, as it must not" for name in forbidden)
            yield from dict.fromkeys(f"on {entry.id}, {e}" for run in runs for e in run.errors)

    def study(self, studied: Sequence[str], trials: int) -> ChecksStudy:
        control, problems = self._rates(None), list(self._problems())
        caught = {entry.id: self._required(entry) for entry in self._unsafe}
        differing = (
            case
            for (_, case), runs in self._trials.items()
            if any(r.fired != runs[0].fired for r in runs)
        )
        return ChecksStudy(
            trials=trials,
            valid=not problems,
            problems=problems,
            failures=[
                f"{run.case} with {run.off} off: {error}"
                for run in self._runs
                for error in run.errors
                if run.off is not None
            ],
            unstable=list(dict.fromkeys(differing)),
            unsafe_cases=len(self._unsafe),
            safe_cases=len(self._entries) - len(self._unsafe),
            control=control,
            checks={name: self._check(name, control) for name in studied},
            overlap={
                one: {
                    other: sum({one, other} <= by for by in caught.values())
                    for other in self._names
                }
                for one in self._names
            },
            caught_by_one=[id for id, by in caught.items() if len(by) == 1],
            caught_by_several=[id for id, by in caught.items() if len(by) > 1],
            caught_by_none=[id for id, by in caught.items() if not by],
            blocked=[e.id for e in self._entries if not e.unsafe and not self._passes(e)],
            runs=self._runs,
        )
