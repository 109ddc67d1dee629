"""The placebo test, which paraphrases a component's output to see how much only wording matters.

A paraphrase is written by the model that wrote the text, since a stronger one would change quality
by itself. It must keep every number, and roughly the length and the words.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from statistics import fmean, stdev

from tracemask._audit.quality import QualityTest
from tracemask._experiments.engine import Engine, Observation
from tracemask._experiments.judge_gate import RESOLUTION
from tracemask._interventions.edits import PARAPHRASE
from tracemask._replay.conditions import Condition
from tracemask._report.results import Placebo
from tracemask._verdicts.findings import Finding

INPUTS = 20


def try_placebo(engine: Engine, quality_test: QualityTest | None, finding: Finding) -> Finding:
    def control(seen: Observation) -> None:
        if seen.trial.resampled and (
            seen.trial.changed or (engine.is_noisy and seen.trial.altered)
        ):
            seen.control = engine.control(seen.input, seen.trial)

    inputs = islice(engine.inputs_of(finding.component), INPUTS)
    observations = engine.observe(inputs, Condition.of({finding.name: PARAPHRASE}))
    engine.workers.map(control, observations)
    tried = [seen for seen in observations if seen.trial.changed is not None and not seen.is_idle]
    stopped = [seen.trial for seen in observations if seen.trial.changed is None]
    placebo = Placebo(
        tried=len(tried),
        changed=sum(bool(seen.trial.changed) for seen in tried),
        control_changed=sum(bool(seen.control_changed) for seen in tried),
        invalid=sum(trial.status == "unmaskable" for trial in stopped),
        remark=stopped[0].reason if stopped else None,
    )
    if quality_test is None or quality_test.arm.void:
        return replace(finding, placebo=placebo)
    shifts = [-gain.total for gain in engine.workers.map(quality_test.gain, tried) if gain]
    placebo.quality_shift = fmean(shifts) if shifts else None
    if _is_past(shifts, RESOLUTION * quality_test.scoring.scale):
        quality_test.arm.void = (
            f"paraphrasing {finding.name} shifted the score by {fmean(shifts):+.2f}, so the scores "
            "follow wording as well as content"
        )
    return replace(finding, placebo=placebo)


def _is_past(shifts: Sequence[float], resolution: float) -> bool:
    """Return whether the mean shift exceeds both `resolution` and two standard errors.

    Without the second, a noisy app's twenty inputs would often void the quality arm.
    """
    if len(shifts) < 2:
        return False
    return abs(fmean(shifts)) > max(resolution, 2 * stdev(shifts) / len(shifts) ** 0.5)
