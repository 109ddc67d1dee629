"""Turning what the search saw into what a report holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tracemask._compare.agreement.panel import Panel
from tracemask._experiments.corpus import Input
from tracemask._interventions.edits import MUTE, written
from tracemask._llm.bills import Charge
from tracemask._report.advice import replay_command
from tracemask._report.trimming import parts
from tracemask._trim.bench import Seen
from tracemask._trim.candidates.adjustments import beside_its_model
from tracemask._trim.comparing import answers
from tracemask._trim.cuts import Cut, Cuts, Measure, apportion
from tracemask._trim.instructions import instruction
from tracemask._trim.locations import own_locations
from tracemask._trim.patching.patch import Patch
from tracemask._trim.search import Failure, Look
from tracemask._trim.shares import step_costs
from tracemask._verdicts.findings import Finding
from tracemask_collector.texts import valid_unicode

_FIELDS = {
    "items": "keep",
    "rounds": "keep",
    "brief": "keep",
    "clip": "keep",
    "model": "model",
    "effort": "effort",
    "section": "text",
    "tool": "tool",
}
_IDLE_DIFFERS = 0.05
"""The saving in idle traffic is given too, if it is this far from that in busy traffic."""


class Stage(NamedTuple):
    """A plan as one stage of the search left it, with the runs that it is priced on."""

    cuts: Cuts
    """Those of the stage before, and then its own."""
    seen: Sequence[Seen]
    is_confirmed: bool
    sample: int = 0
    """The number of the replies that `seen` got."""


def bills(seen: Sequence[Seen], measure: Measure) -> tuple[list[Charge], list[Charge]]:
    """Return these runs' charges before and after the cuts. A run with no answer saves nothing."""
    after = (
        each.input.bill if isinstance(each.run.answer, str) else each.run.bill for each in seen
    )
    return measure.recorded(each.input for each in seen), measure.steady(after)


def savings(cuts: Cuts, seen: Sequence[Seen], measure: Measure) -> list[float]:
    """Return each cut's saving, as a share of the bill."""
    before, after = map(measure.by_step, bills(seen, measure))
    return [saved / (sum(before.values()) or 1) for saved in apportion(cuts, before, after)]


class Describer:
    """Puts cuts into words, with their places in the source, savings and examples."""

    def __init__(
        self,
        measure: Measure,
        panel: Panel[Input],
        findings: Iterable[Finding],
        inputs: Sequence[Input],
        replay_arguments: Sequence[str],
        patch: Patch,
    ) -> None:
        self._measure, self._panel, self._findings = measure, panel, findings
        self._inputs, self._replay_arguments = inputs, replay_arguments
        self._patch, self._locations = patch, own_locations(inputs)

    def outcome(self, stages: Sequence[Stage], looks: Sequence[Look]) -> dict[str, Any]:
        """Return the fields of the `Plan` that the search fills in: its cuts, savings and harms.

        Its cuts are the confirmed ones or, if there are none, those that showed no harm.
        """
        stages = [stage for stage in stages if stage.cuts]
        sure = [stage for stage in stages if stage.is_confirmed]
        shown = sure or stages
        cuts = self._stacked(shown)
        measure, last = self._measure, shown[-1].seen if shown else ()
        saving = max(sum(cut.saving for cut in cuts), 0)
        plain = max(sum(cut.saving for cut in cuts if not cut.read_first), 0)
        needing_none = [stage for stage in shown if not any(cut.read_first for cut in stage.cuts)]
        return {
            "confirmed": bool(sure),
            "saving": saving,
            "saving_without_read_first": plain,
            "saving_when_idle": self._when_idle((needing_none or shown)[-1]) if shown else None,
            "cuts": _largest_first(cuts),
            "steps": step_costs(
                self._findings, measure, measure.recorded(self._inputs), bills(last, measure)
            ),
            "unconfirmed": _largest_first(self._stacked(stages)[len(cuts) :]),
            "differences": [
                self._example(each)
                for look in looks[-1:]
                for each in look.seen
                if self._panel.shows_harm(each.triangle)
            ],
        }

    def _when_idle(self, stage: Stage) -> float | None:
        """The stage's saving if every run found the cache empty, where that differs much."""
        measures = self._measure, self._measure.when_idle()
        busy, idle = (sum(savings(stage.cuts, stage.seen, measure)) for measure in measures)
        is_news = abs(busy - idle) >= _IDLE_DIFFERS and not self._measure.cache.knows_traffic
        return idle if is_news else None

    def _stacked(self, stages: Sequence[Stage]) -> list[parts.ReportedCut]:
        """Describe each stage's own cuts, with what they add to the stage before."""
        described: list[parts.ReportedCut] = []
        for stage in stages:
            shares = savings(stage.cuts, stage.seen, self._measure)
            own, added = shares[len(described) :], sum(shares) - sum(c.saving for c in described)
            shares[len(described) :] = [share * max(added, 0) / (sum(own) or 1) for share in own]
            described += self._cuts(stage.cuts, stage.seen, shares)[len(described) :]
        return described

    def _cuts(
        self, cuts: Cuts, seen: Sequence[Seen], shares: Sequence[float]
    ) -> list[parts.ReportedCut]:
        before, after = bills(seen, self._measure)
        runs = sum(len(each.input.entries) for each in seen) or 1
        is_priced = self._measure.unit == "dollars"
        thousand = 1000 * sum(map(self._measure.of, before)) / runs
        waits = apportion(cuts, _waits(before), _waits(after))
        return [
            parts.ReportedCut(
                **self._change(cut, example, cuts),
                saving=saving,
                dollars_per_thousand=saving * thousand if is_priced else None,
                seconds_per_run=wait / runs,
                read_first=bool(cut.read_first),
                why_read_first=cut.read_first,
                example=self._example(example),
            )
            for cut, saving, wait in zip(cuts, shares, waits, strict=True)
            for example in [next(iter(_touched(cut, seen)), None)]
        ]

    def failure(self, failure: Failure) -> parts.FailedCut:
        """Describe a refused cut for the report, with the reason and any example."""
        example = self._example(failure.seen)
        why = valid_unicode(failure.why)
        return parts.FailedCut(**self._change(failure.cut, failure.seen), why=why, example=example)

    def _example(self, seen: Seen | None) -> parts.Answers | None:
        if seen is None:
            return None
        recorded, _ = self._panel.pairs[seen.input]
        return answers(seen.input, recorded, seen.run.answer, seen.triangle.complaint)

    def _command(self, cut: Cut, example: Seen | None) -> str | None:
        """Return a `tracemask replay` command that shows the cut, or None if there is none.

        It replays the example, or else the first input that the cut bears on.
        """
        for input in [example.input, *self._inputs] if example else self._inputs:
            for recording in reversed(input.recordings):
                own = (each for each in cut.interventions if each.target in recording.by_name)
                if masks := {each.target: written(each.edit) for each in own}:
                    trace = recording.root.trace_id
                    return replay_command(self._replay_arguments, trace, masks) or None
        return None

    def _change(self, cut: Cut, example: Seen | None, plan: Cuts = ()) -> dict[str, Any]:
        location, hunk = self._patch.shown(cut) or (self._locations.get(cut.component), None)
        edit = instruction(cut := beside_its_model(cut, plan))
        edit += f". Also {', '.join(cut.adjustments)}" if cut.adjustments else ""
        own = {_FIELDS[cut.kind]: cut.value} if cut.kind in _FIELDS else {}
        own |= {"tool": cut.unit} if cut.kind == "clip" else {}
        return {
            "kind": cut.kind,
            # A program that deletes what a plan names must not delete code that has to stay.
            "component": cut.value if cut.interventions[0].edit == MUTE else cut.component,
            "location": location or cut.location,
            "hunk": hunk,
            "edit": edit,
            "replay": self._command(cut, example),
        } | own


def _largest_first(cuts: Iterable[parts.ReportedCut]) -> list[parts.ReportedCut]:
    return sorted(cuts, key=lambda cut: (cut.read_first, -cut.saving))


def _touched(cut: Cut, seen: Sequence[Seen]) -> list[Seen]:
    """Return the runs in which the cut's component ran, and whose answer was no worse."""
    return [each for each in seen if not each.is_odd and each.input.ran(cut.component)]


def _waits(bill: Sequence[Charge]) -> dict[str, float]:
    """Total the seconds spent on a bill's calls, by step."""
    waits: dict[str, float] = defaultdict(float)
    for charge in bill:
        waits[charge.within[-1]] += charge.seconds
    return waits
