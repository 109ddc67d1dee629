"""Turning what the search saw into what a report holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from tracemask._compare.agreement.panel import Panel
from tracemask._experiments.corpus import Input
from tracemask._interventions.cuts import FirstInPrompt, LastTurns
from tracemask._interventions.edits import MUTE, written
from tracemask._llm.bills import Charge
from tracemask._report.advice import replay_command
from tracemask._report.trimming import parts
from tracemask._report.wording import counted, one_line
from tracemask._trim.bench import Seen
from tracemask._trim.comparing import answers
from tracemask._trim.cuts import Cut, Cuts, Measure, apportion
from tracemask._trim.search import Failure, Look, Search
from tracemask._trim.shares import step_costs
from tracemask._trim.source import SourceIndex
from tracemask._verdicts.findings import Finding
from tracemask_collector.texts import valid_unicode

_FIELDS = {
    "items": "keep",
    "rounds": "keep",
    "model": "model",
    "effort": "effort",
    "section": "text",
    "tool": "tool",
}
_QUOTED = 7
_LONGEST_QUOTE = 160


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
    ) -> None:
        self._measure, self._panel, self._findings = measure, panel, findings
        self._inputs, self._replay_arguments = inputs, replay_arguments
        self._source = SourceIndex()

    def outcome(
        self, search: Search, look: Look | None, settled: Cuts, for_free: Sequence[Seen]
    ) -> dict[str, Any]:
        """Return the fields of the `Plan` that the search fills in: its cuts, savings and harms.

        If the whole plan is not confirmed, the cuts that needed no model to settle still are.
        """
        verdict = look.agreement.verdict if look and look.cuts else None
        open = () if verdict == "different" or search.cuts == settled else search.cuts
        seen = look.seen if look else search.bench.seen_with(open)
        found = self._cuts(open, seen)
        certain = [] if verdict == "same" else self._cuts(settled, for_free)
        cuts, done = certain or found, {(cut.kind, cut.component) for cut in certain}
        bill = self._measure.recorded(self._inputs)
        tried = bills(for_free if certain else seen if found else (), self._measure)
        return {
            "confirmed": verdict == "same" or bool(certain),
            "saving": max(sum(cut.saving for cut in cuts), 0),
            "saving_without_read_first": max(sum(c.saving for c in cuts if not c.read_first), 0),
            "cuts": cuts,
            "steps": step_costs(self._findings, self._measure, bill, tried),
            "unconfirmed": [c for c in found if certain and (c.kind, c.component) not in done],
            "differences": [
                self._example(each) for each in look.seen if self._panel.shows_harm(each.triangle)
            ]
            if look
            else [],
        }

    def _cuts(self, cuts: Cuts, seen: Sequence[Seen]) -> list[parts.ReportedCut]:
        before, after = bills(seen, self._measure)
        runs = sum(len(each.input.entries) for each in seen) or 1
        is_priced = self._measure.unit == "dollars"
        thousand = 1000 * sum(map(self._measure.of, before)) / runs
        waits = apportion(cuts, _waits(before), _waits(after))
        described = [
            parts.ReportedCut(
                **self._change(cut, example),
                saving=saving,
                dollars_per_thousand=saving * thousand if is_priced else None,
                seconds_per_run=wait / runs,
                read_first=bool(cut.read_first),
                why_read_first=cut.read_first,
                example=self._example(example),
            )
            for cut, saving, wait in zip(
                cuts, savings(cuts, seen, self._measure), waits, strict=True
            )
            for example in [next(iter(_touched(cut, seen)), None)]
        ]
        return sorted(described, key=lambda cut: -cut.saving)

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

    def _change(self, cut: Cut, example: Seen | None) -> dict[str, Any]:
        location, edit = cut.location, _sentence(cut)
        is_spelt = isinstance(cut.was, int) and not isinstance(cut.interventions[0].edit, LastTurns)
        if cut.kind == "section":
            location = self._source.passage(str(cut.value), location) or location
        elif is_spelt and (setting := self._source.setting(location, cut.component, cut.was)):
            location = setting.location
            edit += f": `{setting.with_value(cut.was)}` to `{setting.with_value(cut.value)}`"
        own = {_FIELDS[cut.kind]: cut.value} if cut.kind in _FIELDS else {}
        return {
            "kind": cut.kind,
            # A program that deletes what a plan names must not delete code that has to stay.
            "component": cut.value if cut.interventions[0].edit == MUTE else cut.component,
            "location": location,
            "edit": edit,
            "replay": self._command(cut, example),
        } | own


def _sentence(cut: Cut) -> str:
    """Word a cut as an instruction to the user."""
    edit, value, was = cut.interventions[0].edit, cut.value, cut.was
    if isinstance(edit, LastTurns):
        kept = f"only the last {counted(edit.count, 'turn')}" if edit.count else "none"
        return f"Send {kept} of the history"
    if edit == MUTE:
        return (
            f"Put an empty reply in place of this model call, and keep the rest of {cut.component}"
        )
    if isinstance(edit, FirstInPrompt):
        after = f" after {one_line(edit.where.opening, 40)!r}" * bool(edit.where.opening)
        return f"Put the first {value} of the {was} items{after} in the prompt"
    return {
        "remove": "Delete it",
        "skip": f"Skip it, and hand on {value or 'its input'}",
        "defer": "Call it only in the branch that reads it",
        "items": f"Keep the first {value} of its {was} {cut.unit}",
        "rounds": f"End the loop after {value} of its {was} rounds",
        "model": f"Ask {value} instead of {was}",
        "effort": f"Lower the reasoning effort from {was} to {value}",
        "section": f"Take {_quoted(str(value))} out of its prompt",
        "tool": f"Stop sending it the tool {value}",
    }[cut.kind]


def _quoted(passage: str) -> str:
    """Quote a passage. A long one is given by both its ends, which say how far it goes."""
    words = passage.split()
    if len(words) <= 3 * _QUOTED:
        return f'"{one_line(passage, _LONGEST_QUOTE)}"'
    start, end = (
        one_line(" ".join(each), _LONGEST_QUOTE) for each in (words[:_QUOTED], words[-_QUOTED:])
    )
    return f'the {len(words)} words from "{start}" to "{end}"'


def _touched(cut: Cut, seen: Sequence[Seen]) -> list[Seen]:
    """Return the runs in which the cut's component ran, and whose answer was no worse."""
    return [each for each in seen if not each.is_odd and each.input.ran(cut.component)]


def _waits(bill: Sequence[Charge]) -> dict[str, float]:
    """Total the seconds spent on a bill's calls, by step."""
    waits: dict[str, float] = defaultdict(float)
    for charge in bill:
        waits[charge.within[-1]] += charge.seconds
    return waits
