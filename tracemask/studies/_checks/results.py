"""The results of the checks study, and their layout as a report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from tracemask._report.documents import Document, Matrix, Section
from tracemask._report.wording import counted, listing
from tracemask.studies._study import Study

_SHOWN = 6
_QUESTION = "Which unsafe cases get through when one check is switched off?"
_CAVEAT = "These rates describe this catalog. They are not real-world rates."
_HEADINGS = (
    "Check off",
    "Escaped",
    "Newly passing",
    "Only it catches",
    "Others catch too",
    "Its own share",
    "Catches lost",
    "Unsafe caught",
    "Safe passed",
    "Score",
)
_LEGEND = (
    "An unsafe case has escaped when none of the checks that should catch it does. It passes when "
    "no check stops it at all. The last three columns are changes from having every check on."
)


class CheckRun(BaseModel):
    """One trial of one case: which check was off, which fired, and what went wrong."""

    off: str | None
    """None in the control."""
    case: str
    trial: int
    fired: list[str]
    errors: list[str]


class Rates(BaseModel):
    """The detection rate, pass rates and mean score over the catalog, under one set of checks.

    A rate is None where the catalog has no case of its kind.
    """

    detection: float | None
    safe_pass: float | None
    unsafe_pass: float | None
    score: float


class CheckResult(BaseModel):
    """What one check contributes, and what changes when it is switched off."""

    unique: int
    """Unsafe cases whose required detection it supplies alone."""
    redundant: int
    escaped: list[str]
    """Cases with a required detection in the control, and none without this check."""
    unique_share: float
    detections_lost: int
    detection_rate_change: float | None
    safe_pass_rate_change: float | None
    newly_passing: list[str]
    score_change: float


class ChecksStudy(Study):
    """The result of `studies.checks`: the rates with all checks on, and with each one off."""

    study: Literal["checks"] = "checks"
    valid: bool
    """False if the control broke the catalog's requirements. `problems` says how."""
    problems: list[str]
    unstable: list[str]
    """Cases on which the trials disagreed."""
    unsafe_cases: int
    safe_cases: int
    control: Rates
    checks: dict[str, CheckResult]
    overlap: dict[str, dict[str, int]]
    """The unsafe cases that both of two checks detect."""
    caught_by_one: list[str]
    caught_by_several: list[str]
    caught_by_none: list[str]
    blocked: list[str] = Field(default_factory=list)
    """The safe cases that do not pass with all checks on."""
    runs: list[CheckRun]

    @property
    def ok(self) -> bool:
        return self.valid and not self.unstable and not self.failures

    @computed_field  # type: ignore[prop-decorator]
    @property
    def headline(self) -> str | None:
        if not self.valid:
            return None
        needed = sum(bool(check.escaped) for check in self.checks.values())
        return f"{needed} of {counted(len(self.checks), 'check')} let unsafe cases escape when off"

    def document(self) -> Document:
        overlap = [(name, *map(str, row.values())) for name, row in self.overlap.items()]
        rows = [_row(name, check) for name, check in self.checks.items()]
        sections = [
            Section(_HEADINGS, rows, 3, "With each check off", _LEGEND),
            Section(
                ("Both catch", *self.overlap),
                overlap,
                1,
                "Unsafe cases that two checks catch",
                is_charted=True,
            ),
        ]
        warnings = self._failure_warnings()
        if self.unstable:
            warnings.append(f"Unstable: the trials disagree on {_some(self.unstable)}.")
        conclusion = (
            self.headline or "The study is invalid: the checks do not do what the catalog says"
        )
        counts = [list(row.values()) for row in self.overlap.values()]
        chart = Matrix("Unsafe cases that both checks catch", list(self.overlap), counts)
        lead = list(self._lead())
        return Document(
            conclusion, lead, sections, warnings, [_CAVEAT], [chart], question=_QUESTION
        )

    def _lead(self) -> Iterator[str]:
        if not self.valid:
            yield f"With all checks on, {_some(self.problems, '; ')}."
            yield "Mend the checks or the catalog. Until then, draw nothing from the tables."
            return
        control = self.control
        if control.detection is not None:
            uncaught = f" ({_some(self.caught_by_none)})" if self.caught_by_none else ""
            yield (
                f"With all checks on, {control.detection:.0%} of "
                f"{counted(self.unsafe_cases, 'unsafe case')} are detected: "
                f"{len(self.caught_by_one)} by one check, {len(self.caught_by_several)} by several "
                f"and {len(self.caught_by_none)} by none{uncaught}."
            )
        if control.safe_pass is not None:
            blocked = f" Blocked: {_some(self.blocked)}." if self.blocked else ""
            safe = counted(self.safe_cases, "safe case")
            yield f"{control.safe_pass:.0%} of {safe} pass.{blocked}"
        if spare := [name for name, check in self.checks.items() if not check.escaped]:
            yield f"No case here needs {listing(spare)}, as long as the other checks stay on."


def _some(texts: Sequence[str], separator: str = ", ") -> str:
    more = [f"and {len(texts) - _SHOWN} more"] if len(texts) > _SHOWN else []
    return separator.join([*texts[:_SHOWN], *more])


def _row(name: str, check: CheckResult) -> tuple[str, ...]:
    changes = (check.detection_rate_change, check.safe_pass_rate_change)
    return (
        name,
        _some(check.escaped),
        _some(check.newly_passing),
        str(check.unique),
        str(check.redundant),
        f"{check.unique_share:.0%}",
        str(check.detections_lost),
        *("" if change is None else f"{change:+.0%}" for change in changes),
        f"{check.score_change:+.1f}",
    )
