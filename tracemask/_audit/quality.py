"""The audit's quality arm, which tests whether the answers score worse without a component."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import fmean

from tracemask._apps.cases import Case
from tracemask._compare.scoring import Score, ScorerFailed, Scoring
from tracemask._experiments import judge_gate, paired
from tracemask._experiments.corpus import Input
from tracemask._experiments.costs import Ledger
from tracemask._experiments.engine import Engine, Experiment, Observation, Removal
from tracemask._interventions.edits import BYPASS, FILL
from tracemask._llm.speakers import Unanswered
from tracemask._replay.conditions import Condition
from tracemask._replay.trials import Trial
from tracemask._report.results import Effect, Quality, QualityArm
from tracemask._verdicts.checks.groups import tools_affected
from tracemask._verdicts.checks.skipping import can_bypass, costs_more
from tracemask._verdicts.findings import Finding
from tracemask._verdicts.objections import objection
from tracemask_collector.errors import UsageError

MAX_INPUTS = 300
_WAVE = 4
_MISSING_SHARE = 0.1
_FLOOR_SHARE = 0.8
_GIVE_UP_AFTER = 8
_DISPENSABLE = ("harms", "no measurable gain")


@dataclass
class _Pairs:
    """One component's scored trials, each beside the same input with nothing masked."""

    gains: list[Score] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)
    missing: int = 0
    acts_outside: bool = False
    """Some side effect or tool call differed, which no scorer sees."""


class QualityTest:
    """A paired test, by the user's scorer, of whether answers get worse without a component."""

    def __init__(
        self,
        engine: Engine,
        ledger: Ledger,
        scoring: Scoring,
        margin: float,
        given: Mapping[str, Case],
    ) -> None:
        """Set up the test.

        `given`: cases by digest. Their `expected` may be newer than the trace's.
        """
        self.engine = engine
        self.scoring = scoring
        self.arm = QualityArm(scorer=scoring.name, margin=margin)
        self._ledger = ledger
        self._given = given
        self._is_at_floor = False

    def cases(self, input: Input) -> list[Case]:
        return [
            self._given.get(entry.input_digest) or recording.case
            for entry, recording in zip(input.entries, input.recordings, strict=True)
        ]

    def check_scorer(self) -> None:
        """Check that the scorer is usable, before anything is spent on it.

        A judge must pass its gate. Any other scorer is tried on the recorded answers.
        """
        corpus, scoring = self.engine.corpus, self.scoring
        answers = [
            (case, outcome.answer)
            for input in islice(corpus.usable(corpus.distinct), self.engine.rule.enough)
            if input.unmasked
            for case, outcome in zip(self.cases(input), input.unmasked.outcomes, strict=True)
            if outcome
        ]
        if scoring.grader is None:
            totals = [score.total for answer in answers if (score := scoring.score(*answer))]
            self._is_at_floor = totals.count(0) > _FLOOR_SHARE * len(totals)
            if self._is_at_floor:
                self.arm.remark = (
                    f"{totals.count(0)} of {len(totals)} recorded answers score 0, so the scorer "
                    "cannot show that a component gains nothing. Try another."
                )
            if not totals:
                lack = "no case has `expected`" if scoring.name == "expected" else "it gave None"
                raise UsageError(f"The scorer can score no recorded answer: {lack}.")
            return
        self.arm.judge, self.arm.void = judge_gate.examine_judge(scoring, answers)

    def gain(self, seen: Observation) -> Score | None:
        """The score with the component, less the score under the mask."""
        input, masked, reference = seen.input, seen.trial, seen.input.unmasked
        if self.engine.is_noisy and masked.resampled and masked.changed is not None:
            reference = self.engine.control(input, masked)
        if masked.changed is None or reference is None or reference.status != "ok":
            return None
        if self.scoring.grader and _answers(reference) == _answers(masked):
            return Score(0.0, {})
        if (intact := self._score(input, reference)) is None:
            return None
        if masked.crashed:
            return Score(intact.total - self.scoring.lowest, {})
        if (without := self._score(input, masked)) is None:
            return None
        shared = intact.dimensions.keys() & without.dimensions.keys()
        by_name = {name: intact.dimensions[name] - without.dimensions[name] for name in shared}
        return Score(intact.total - without.total, by_name)

    def _score(self, input: Input, trial: Trial) -> Score | None:
        turns = zip(self.cases(input), trial.outcomes, strict=False)
        try:
            scores = [self.scoring.score(case, turn.answer) for case, turn in turns if turn]
        except (Unanswered, ScorerFailed):
            return None
        return _mean(list(filter(None, scores)))

    def weigh(self, finding: Finding, unusual: Sequence[Input] = ()) -> Finding:
        """Return the finding with the component's measured effect on the score.

        A quiet component is weighed on the replays that it has had, any other on new ones.
        """
        engine, name = self.engine, finding.name
        if self.arm.void or finding.verdict == "unauditable" or not finding.observations:
            return finding
        tested = [seen.input for seen in finding.observations]
        inputs = tested if finding.is_quiet else engine.inputs_of(finding.component)
        experiment: Experiment = Removal(name)
        mask = "drop"
        pairs = self._compare(inputs, experiment)
        effect = self._summarise(pairs, mask).effect
        if effect in ("helps", "harms") and finding.verdict != "live":
            found = objection("changes_quality", name, "live", pairs=len(pairs.gains))
            finding = finding.plus([found])
        # Nobody would delete an editor and hand on nothing.
        if effect == "helps" and can_bypass(engine, finding, edits_only=True):
            skipping = Condition.of({name: BYPASS})
            skipped = self._compare(engine.inputs_of(finding.component), skipping)
            if self._summarise(skipped, "bypass").effect != "helps":
                pairs, experiment, mask = skipped, skipping, "bypass"
        self.arm.scale = self.scoring.scale
        quality = self._summarise(pairs, mask)
        if quality.effect == "no measurable gain" and self._is_at_floor:
            quality.effect = "unclear"
        if quality.effect in _DISPENSABLE:
            rare = self._observe(_Pairs(), [s for s in unusual if s.ran(name)], experiment)
            quality.acts_outside |= rare.acts_outside
            quality.helps_rare_cases = self._loses_beyond_chance(rare, pairs)
            saving = self._ledger.saving([finding.component], pairs.observations)
            finding = replace(finding, saving=saving).plus(costs_more(self._ledger, name, saving))
        return replace(finding, quality=quality)

    def _loses_beyond_chance(self, rare: _Pairs, usual: _Pairs) -> bool:
        """Return whether the unusual inputs score worse without the component, beyond chance.

        Where no usual input scores better without it, one rare loss is enough.
        """
        margin = self.arm.margin * self.scoring.scale
        by_chance = 2 * fmean(gain.total < -margin for gain in usual.gains)
        net = sum((gain.total > margin) - (gain.total < -margin) for gain in rare.gains)
        return net > 2 * math.sqrt(by_chance * len(rare.gains))

    def _compare(self, inputs: Iterable[Input], experiment: Experiment) -> _Pairs:
        pairs, waiting = _Pairs(), islice(inputs, MAX_INPUTS)
        while wave := list(islice(waiting, _WAVE)):
            self._observe(pairs, wave, experiment)
            is_hopeless = pairs.missing >= max(_GIVE_UP_AFTER, len(pairs.gains))
            if is_hopeless or self._summarise(pairs, "").effect != "unclear":
                break
        return pairs

    def _observe(self, pairs: _Pairs, inputs: list[Input], experiment: Experiment) -> _Pairs:
        observed = self.engine.observe(inputs, experiment)
        telling = [seen for seen in observed if not seen.is_idle and seen.mask != FILL]
        pairs.observations += telling
        for seen, gain in zip(telling, self.engine.workers.map(self.gain, telling), strict=True):
            pairs.gains += [gain] if gain else []
            pairs.missing += gain is None
            pairs.acts_outside |= _acts_outside(seen)
        return pairs

    def _summarise(self, pairs: _Pairs, mask: str) -> Quality:
        scale = self.scoring.scale
        totals = [gain.total for gain in pairs.gains]
        low, high = paired.interval(totals, scale, self.engine.rule.confidence)
        # The answers that could not be scored may be just the bad ones.
        is_whole = pairs.missing <= _MISSING_SHARE * len(totals)
        effect: Effect = "unclear"
        if low > 0:
            effect = "helps"
        elif is_whole and high < 0:
            effect = "harms"
        elif is_whole and max(-low, high) <= self.arm.margin * scale:
            effect = "no measurable gain"
        mean = _mean(pairs.gains) or Score(0.0, {})
        return Quality(
            effect=effect,
            mask=mask,
            gain=mean.total,
            interval=(low, high),
            dimensions=dict(mean.dimensions),
            pairs=len(totals),
            missing=pairs.missing,
            acts_outside=pairs.acts_outside,
        )


def worth_trying_without(findings: Iterable[Finding]) -> list[str]:
    def is_dispensable(finding: Finding) -> bool:
        if (quality := finding.quality) is None:
            return finding.has("answers_agree")
        is_needed = quality.acts_outside or quality.helps_rare_cases
        return quality.effect in _DISPENSABLE and not is_needed

    return [
        finding.name
        for finding in findings
        if is_dispensable(finding)
        and finding.verdict in ("live", "inconclusive")
        and not (finding.holds or finding.rare_changes or finding.group)
    ]


def _answers(trial: Trial) -> list[object]:
    return [outcome and outcome.comparable for outcome in trial.outcomes]


def _acts_outside(seen: Observation) -> bool:
    assert seen.input.unmasked is not None
    turns = zip(seen.input.unmasked.outcomes, seen.trial.outcomes, strict=False)
    return seen.trial.status == "ok" and (
        any(before and after and before.effects != after.effects for before, after in turns)
        or bool(tools_affected(seen.input, seen.trial))
    )


def _mean(scores: Sequence[Score]) -> Score | None:
    if not scores:
        return None
    names = sorted({name for score in scores for name in score.dimensions})
    # A pair of equal answers was not sent to the judge, and differs by nothing in any dimension.
    by_name = {
        name: fmean(
            s.dimensions.get(name, 0) for s in scores if name in s.dimensions or not s.total
        )
        for name in names
    }
    return Score(fmean(score.total for score in scores), by_name)
