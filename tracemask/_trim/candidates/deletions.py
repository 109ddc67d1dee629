"""Cuts that delete a component, under the audit's rules for a removal.

To *remove* one drops its output. To *skip* one hands on its input instead. To *defer* one runs it
only in the rare branch that reads it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tracemask._experiments.corpus import Input
from tracemask._flow.trail import UNTRIED
from tracemask._interventions.edits import BYPASS, MUTE
from tracemask._interventions.handing_on import handed_on
from tracemask._interventions.intervention import Edit, Intervention
from tracemask._report.results import WASTE
from tracemask._report.trimming.parts import CutKind
from tracemask._trim.candidates.lists import share_of_texts, texts_in
from tracemask._trim.candidates.steps import ModelStep
from tracemask._trim.cuts import Cut, Dial
from tracemask._verdicts.checks.skipping import can_bypass, stand_in
from tracemask._verdicts.examiner import Examiner
from tracemask._verdicts.findings import Finding, with_objections
from tracemask._verdicts.objections import Objection, sentences
from tracemask._verdicts.removal.choice import choose
from tracemask._verdicts.removal.rehearsal import rehearse
from tracemask_collector.spans import Span

_BY_RULE_5 = {*UNTRIED, "read_by_untried_template"}
_NEVER_ACTED = "it changed nothing on these inputs, as a guard would that has not been needed yet"


class Deletions:
    """The cuts that delete a step, and the audit that holds each to the rules for a removal."""

    def __init__(
        self,
        examiner: Examiner,
        steps: Sequence[ModelStep],
        inputs: Sequence[Input],
        target: str | None,
    ) -> None:
        """Run an audit that calls a model only to tell a fallback from waste.

        `target` is how a new process loads the app.
        """
        paying = examiner.engine
        self._examiner = examiner = replace(examiner, engine=paying.for_free())
        self._steps, self._inputs = steps, inputs
        self._alone = examiner.each_alone()
        findings, joint, cover = examiner.together(self._alone)
        if any(map(_may_only_be_a_fallback, findings.values())):
            findings, joint, cover = examiner.together(self._alone, breaking=paying)
        findings = choose(examiner.ledger, findings, joint, cover)
        if chosen := [name for name, finding in findings.items() if finding.could_go]:
            findings = with_objections(findings, rehearse(joint, chosen, target))
        self._findings = findings
        self._branches: dict[str, list[Objection]] = {}

    @property
    def findings(self) -> list[Finding]:
        """The audit's finding for each component."""
        return list(self._findings.values())

    def settled(self) -> list[Cut]:
        """Return the removals and deferrals that the audit has shown to change nothing."""
        found = [f for f in self._findings.values() if f.could_go or f.is_deferrable]
        names = {finding.name for finding in found}
        return [
            self._cut("remove" if finding.could_go else "defer", finding)
            for finding in found
            if names.isdisjoint(finding.component.path)
        ]

    def held_back(self) -> Iterator[tuple[Cut, str]]:
        """Yield each removal that changed no answer but that a rule forbids, with the reason."""
        for finding in self._findings.values():
            if finding.is_quiet and not finding.is_deferrable and (why := _reason_to_keep(finding)):
                yield self._cut("remove", finding), why

    def dials(self) -> Iterator[Dial]:
        """Yield, for each component, the deletions that only a model's answers can settle."""
        for finding in self._findings.values():
            if finding.verdict == "unauditable" or finding.could_go or finding.is_deferrable:
                continue
            may_go = _awaits_a_model(finding) or finding.has("too_few_inputs")
            may_skip = not finding.is_quiet and self._can_bypass(finding)
            kinds: list[tuple[CutKind, bool]] = [("remove", may_go), ("skip", may_skip)]
            yield [self._cut(kind, finding) for kind, applies in kinds if applies]

    def may_guard(self, name: str) -> bool:
        """Return whether a component may be a guard that has never fired.

        It may be if its output is constant, or decides a branch that no input took. A weakened
        guard passes every test on inputs that never needed one.
        """
        return self._is_constant(name) or bool(self._untried_branches(name))

    def disarms(self, name: str, passage: str) -> str | None:
        """Return why cutting a passage would disarm a guard, or None if nothing shows that.

        It would if the passage is where the guard's model learns the word that makes it fire.
        """
        for each in self._untried_branches(name):
            for word in each.facts["awaits"]:
                if re.search(rf"(?<!\w){re.escape(word)}(?!\w)", passage, re.IGNORECASE):
                    return f"the passage asks for {word!r}, and {sentences([each])[0]}"
        return None

    def _is_constant(self, name: str) -> bool:
        return len(self._examiner.engine.replayer.outputs.of(name)) == 1

    def _untried_branches(self, name: str) -> list[Objection]:
        if name not in self._branches and (finding := self._findings.get(name)):
            objections = list(finding.objections)
            # The audit reads the code only around what it has shown to be waste.
            if finding.has("too_few_inputs") or (
                finding.verdict == "live" and self._is_constant(name)
            ):
                objections += self._against(name, finding.masking.mask)
            self._branches[name] = [o for o in objections if o.code == "decides_untried_branch"]
        return self._branches.get(name, [])

    def as_skip(self, cut: Cut) -> Cut | None:
        """Return the cut that hands on the component's input, or None if that cannot be done.

        A user may delete a step that way too, so a removal must be harmless both ways.
        """
        finding = self._findings[cut.component]
        may_be = cut.interventions[0].edit != MUTE and self._can_bypass(finding)
        return self._cut("skip", finding) if may_be else None

    def muted(self, cut: Cut) -> Cut | None:
        """Return a cut of only the component's model calls, for when its code must stay.

        Return None if it makes none, or if `cut` is such a cut already.
        """
        name = cut.component
        if cut.interventions[0].edit == MUTE or not any(name in s.within[:-1] for s in self._steps):
            return None
        return self._cut("remove", self._findings[name], MUTE)

    def vet(self, cut: Cut) -> Cut | str:
        """Check a deletion for harms that no answer shows, such as a lost write or guard.

        Return why it is refused, or else the cut. That may have become a deferral, or carry a doubt
        for the user to read before making it.
        """
        if cut.interventions[0].edit == MUTE:
            return self._vet_muted(cut)
        if cut.kind == "remove":
            finding = self._without(cut.component)
            if finding.could_go or finding.is_deferrable:
                return cut if finding.could_go else replace(cut, kind="defer")
            if finding.holds == {"read_more_on_failure"} and finding.verdict in WASTE:
                return replace(cut, read_first=_reason_to_keep(finding))
            return _reason_to_keep(finding) or "the app's code depends on what it returns"
        held = [each for each in self._against(cut.component, BYPASS) if each.implies == "held"]
        if firm := [each for each in held if each.code not in _BY_RULE_5]:
            return sentences(firm)[0]
        doubt = sentences(held)[0] if held else _NEVER_ACTED * self._never_acts(cut.component)
        return replace(cut, read_first=doubt or None)

    def _vet_muted(self, cut: Cut) -> Cut | str:
        """Vet a cut of a component's model calls, as `vet` does any other.

        If code that never ran reads the reply, the cut is marked to be read first. A test of the
        reply makes the component a guard, and the cut is refused.
        """
        name = cut.component
        held = [each for each in self._against(name, MUTE) if each.implies == "held"]
        if firm := [each for each in held if each.code != "read_by_untried_code"]:
            return sentences(firm)[0]
        return replace(cut, kind="skip", read_first=sentences(held)[0]) if held else cut

    def _without(self, name: str) -> Finding:
        """Audit a component again, as if losing it changed no model's reply."""
        examiner = replace(self._examiner, engine=self._examiner.engine.stubbed())
        own = replace(examiner, components={name: examiner.components[name]}).each_alone()[name]
        findings = {n: f for n, f in self._alone.items() if not _awaits_a_model(f)}
        # How many inputs it takes is for the confirmation to say.
        findings[name] = own.presuming_enough_inputs()
        return choose(examiner.ledger, *examiner.together(findings))[name]

    def _against(self, name: str, edit: Edit) -> list[Objection]:
        return self._examiner.objections_to(name, edit, self._inputs, self._alone)

    def _can_bypass(self, finding: Finding) -> bool:
        return can_bypass(self._examiner.engine, Finding(finding.component))

    def _never_acts(self, name: str) -> bool:
        trees = (
            [json.loads(text or "null") for text in (call.input, call.output)]
            for input in self._inputs
            for call in _calls(name, input)
        )
        pairs = ((handed_on(given, made), made) for given, made in trees)
        return all(passed and texts_in(passed.tree) == texts_in(made) for passed, made in pairs)

    def _cut(self, kind: CutKind, finding: Finding, mask: Edit | None = None) -> Cut:
        name, mask = finding.name, mask or finding.masking.mask
        made = {
            input: [
                t for c in _calls(name, input) for t in texts_in(json.loads(c.output or "null"))
            ]
            for input in (
                self._inputs if kind == "remove" and not finding.masking.is_unread else ()
            )
        }
        shares = {
            s.name: 1.0 if name in s.within else share_of_texts(s, made, name) for s in self._steps
        }
        edit = Intervention(name, BYPASS if kind == "skip" else mask)
        cut = Cut(kind, name, (edit,), location=finding.component.location, shares=shares)
        if kind == "skip":
            return replace(cut, value=stand_in(self._examiner.engine, finding))
        own = [step for step in self._steps if name in step.within]
        if mask == MUTE and own:
            calls = own[0].name if len(own) == 1 else f"{name}/*"
            return replace(cut, value=calls, location=own[0].location)
        return cut


def _awaits_a_model(finding: Finding) -> bool:
    """Return whether a component's removal can be judged only by asking a model.

    The new request may come only when it is masked along with another. It holds even if an earlier
    run paid for the reply, so that a resumed run goes the same way.
    """
    trials = (seen.trial for seen in finding.observations)
    is_asked = any(trial.status == "budget" or trial.sampled for trial in trials)
    return (is_asked or finding.has("may_matter_with_others")) and not finding.could_go


def _may_only_be_a_fallback(finding: Finding) -> bool:
    """Return whether all that holds a component is not knowing what follows another's failure."""
    return finding.holds == {"fallback_unchecked"}


def _calls(name: str, input: Input) -> list[Span]:
    """Return the named component's recorded calls on this input."""
    return [call for recording in input.recordings for call in recording.by_name.get(name, ())]


def _reason_to_keep(finding: Finding) -> str | None:
    """Word the first objection that holds the component, or return None if none does."""
    return next(iter(sentences(o for o in finding.objections if o.implies == "held")), None)
