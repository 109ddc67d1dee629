"""The placebo: how much of a component's effect is only its wording?"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from statistics import fmean, stdev

from tracemask._audit.corpus import Subject
from tracemask._audit.findings import Finding
from tracemask._audit.gate import RESOLUTION
from tracemask._audit.lab import Lab, Observation
from tracemask._audit.quality import Scales
from tracemask._replay.masks import PARAPHRASE
from tracemask._report.results import Placebo

INPUTS = 20


def try_placebo(lab: Lab, scales: Scales | None, finding: Finding) -> None:
    def observe(subject: Subject) -> Observation:
        seen = Observation(subject, lab.mask(subject, {finding.name: PARAPHRASE}))
        if seen.trial.afresh and (seen.trial.changed or (lab.is_noisy and seen.trial.altered)):
            seen.control = lab.control(subject, seen.trial)
        return seen

    observations = lab.workers.map(observe, islice(lab.subjects_of(finding.component), INPUTS))
    tried = [seen for seen in observations if seen.trial.changed is not None and not seen.is_idle]
    stopped = [seen.trial for seen in observations if seen.trial.changed is None]
    finding.placebo = Placebo(
        tried=len(tried),
        changed=sum(bool(seen.trial.changed) for seen in tried),
        control_changed=sum(bool(seen.control_changed) for seen in tried),
        invalid=sum(trial.status == "unmaskable" for trial in stopped),
        remark=stopped[0].reason if stopped else None,
    )
    if scales is None or scales.arm.void:
        return
    shifts = [-gain.total for gain in lab.workers.map(scales.gain, tried) if gain]
    finding.placebo.quality_shift = fmean(shifts) if shifts else None
    if _is_past(shifts, RESOLUTION * scales.scoring.scale):
        scales.arm.void = (
            f"paraphrasing {finding.name} shifted the score by {fmean(shifts):+.2f}, so the scores "
            "follow wording as well as content"
        )


def _is_past(shifts: Sequence[float], resolution: float) -> bool:
    """And by two standard errors, or a noisy app's twenty inputs would often void the arm."""
    if len(shifts) < 2:
        return False
    return abs(fmean(shifts)) > max(resolution, 2 * stdev(shifts) / len(shifts) ** 0.5)
