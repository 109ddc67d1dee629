"""The public class `tracemask.Plan`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field

from tracemask._report import wording
from tracemask._report.documented import Documented
from tracemask._report.documents import Advice, AdviceList, Document, Flow, FlowNode, SideBySide
from tracemask._report.results import Cost
from tracemask._report.trimming import sentences
from tracemask._report.trimming.parts import (
    AgreementResult,
    Answers,
    FailedCut,
    ReportedCut,
    StepCost,
)
from tracemask._report.wording import counted, dollars

_EXAMPLES = 3
_QUOTED = 120


class Plan(Documented):
    """The result of `trim`: the cuts that keep an app's answers, and those that did not."""

    command: Literal["trim"] = "trim"
    app: str
    confirmed: bool
    """The answers were the same on inputs that the search never saw."""
    stopped: str | None = None
    """Why the search did not finish, such as an outage."""
    saving: float
    """A share of the bill, from 0 to 1."""
    saving_without_read_first: float
    """That of the cuts which need no reading: the headline, the patch and `apply`."""
    saving_when_idle: float | None = None
    """The headline's saving if each run found the prompt cache empty, where that differs much."""
    measure: str
    """What the bill is counted in: dollars, tokens or model calls."""
    cuts: list[ReportedCut]
    unconfirmed: list[ReportedCut] = Field(default_factory=list)
    """Further cuts that showed no harm, where the inputs or the money ran out."""
    failed: list[FailedCut] = Field(default_factory=list)
    steps: list[StepCost] = Field(default_factory=list)
    """The components, in the order they run."""
    agreement: AgreementResult | None = None
    """Of the last plan that was put to the test, which `unconfirmed` is part of."""
    differences: list[Answers] = Field(default_factory=list)
    """The answers that got worse in that test, each with the reason."""
    inputs: int
    dollars_per_thousand: float | None
    """Before any cut."""
    estimated: bool = False
    """Some tokens of the bill were judged from the length of the text."""
    spent: Cost
    calls_by_model: dict[str, int] = Field(default_factory=dict)
    """What `spent` went on."""
    verify: str = "tracemask verify"
    """The command that checks the edits, with the options that this plan rests on."""
    warnings: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)

    def document(self) -> Document:
        failed = [
            Advice(cut.component, cut.location, cut.edit, why=_why(cut), command=cut.replay or "")
            for cut in self._mildest_failures()
        ]
        return Document(
            self._conclusion(),
            list(self._lead()),
            [sentences.worse_answers(self.differences)],
            self.warnings,
            list(self._notes()),
            examples=list(self._examples()),
            question=f"What can be cut from {self.app} without changing its answers?",
            advice=[
                self._listed("What to do" if self.confirmed else "Not confirmed", self._plain),
                self._listed("Read first", [cut for cut in self.cuts if cut.read_first]),
                self._listed("Not confirmed yet", self.unconfirmed),
                AdviceList("Tried, and failed", failed, has_failed=True),
            ],
            flow=self._flow() if self.steps else None,
        )

    def _listed(self, title: str, cuts: Sequence[ReportedCut]) -> AdviceList:
        rows = [
            Advice(
                cut.component,
                cut.location,
                cut.edit,
                (
                    f"{cut.saving:.0%}" if cut.saving >= 0.005 else "<1%",
                    self._fee(cut.dollars_per_thousand),
                    wording.duration(max(cut.seconds_per_run, 0)),
                ),
                command=cut.replay or "",
                caution=cut.why_read_first or "",
                hunk=cut.hunk or "",
            )
            for cut in cuts
        ]
        return AdviceList(title, rows, ("Saves", "Per 1,000 runs", "Wait per run"))

    def _flow(self) -> Flow:
        marks: dict[str, list[str]] = {step.name: [] for step in self.steps}
        for cut in self.cuts:
            # A cut of a model call is named after the component around it.
            owners = [name for name in marks if f"{cut.component}/".startswith(f"{name}/")]
            if owners:
                marks[max(owners, key=len)].append(f"{_mark(cut)}: saves {cut.saving:.0%}")
        steps = [
            FlowNode(
                step.name, step.parent, step.share, step.saving, step.verdict, marks[step.name]
            )
            for step in self.steps
        ]
        return Flow(self._whole, steps)

    @property
    def _whole(self) -> str:
        return "the bill" if self.measure == "dollars" else f"the {self.measure}"

    def _fee(self, amount: float | None) -> str:
        return wording.roughly(dollars(amount), self.estimated)

    def _conclusion(self) -> str:
        if not self.cuts:
            return (
                "The search did not finish"
                if self.stopped
                else "No cut was found that keeps the answers"
            )
        bill, (cuts, saving) = self._whole, self._headline
        some = counted(len(cuts), "cut") + " to read first" * (not self._plain)
        if not self.confirmed:
            return f"Not confirmed: {some} may save {saving:.0%} of {bill}"
        return f"{some} save{'s' * (len(cuts) == 1)} {saving:.0%} of {bill}"

    @property
    def _plain(self) -> list[ReportedCut]:
        return [cut for cut in self.cuts if not cut.read_first]

    @property
    def _headline(self) -> tuple[list[ReportedCut], float]:
        """The cuts that need no reading or, if there are none, the others; and their saving."""
        return (
            (self._plain, self.saving_without_read_first)
            if self._plain
            else (self.cuts, self.saving)
        )

    def _lead(self) -> Iterator[str]:
        if self.stopped and self.cuts:
            yield "The search did not finish: see the warnings."
        if self.cuts and (before := self.dollars_per_thousand):
            after = self._fee(before * (1 - self._headline[1]))
            yield f"A thousand runs would cost {after} instead of {self._fee(before)}."
        if (idle := self.saving_when_idle) is not None:
            moves = "falls" if idle >= 0 else "rises"
            yield (
                "That is for traffic busy enough to keep the prompt cache warm. With over five "
                f"minutes between runs, the bill {moves} {abs(idle):.0%}."
            )
        if self.unconfirmed:
            more = sum(cut.saving for cut in self.unconfirmed)
            share = f"another {more:.0%}" if more >= 0.005 else "under 1% more"
            yield f"{counted(len(self.unconfirmed), 'further cut')} may save {share}."
        if self.agreement:
            yield sentences.about_answers(self.agreement, "unseen input")
        if marked := [cut for cut in self.cuts if cut.read_first]:
            rest = f" They save another {self.saving - self.saving_without_read_first:.0%}."
            yield f"Read before you make the {len(marked)} marked *.{rest * bool(self._plain)}"
        if any(cut.kind == "model" for cut in self.cuts):
            yield "Change a model only at the step named. If steps share a client, give it its own."
        if self.cuts:
            yield f"After editing the app, check it with `{self.verify}`."

    def _mildest_failures(self) -> list[FailedCut]:
        """Return only the mildest of each set of failed cuts that differ in degree.

        They are tried from the boldest on, and a milder one's failure says it all.
        """
        return list({(c.kind, c.component, c.text, c.tool): c for c in self.failed}.values())

    def _examples(self) -> Iterator[SideBySide]:
        kept = {cut.example.trace_id: cut.example for cut in self.cuts if cut.example}
        for example in list(kept.values())[:_EXAMPLES]:
            yield sentences.side_by_side("With the plan", example)
        yield from sentences.worse_side_by_side(self.differences)
        for cut in self._mildest_failures():
            if cut.example:
                yield sentences.side_by_side(f"Failed at {cut.component}: {cut.edit}", cut.example)

    def _notes(self) -> Iterator[str]:
        yield from filter(None, [self.agreement.method if self.agreement else None])
        yield from self.notes
        yield from [wording.ESTIMATED] * self.estimated
        yield from [wording.REPLAYED] * bool(self.cuts)
        asked = [f"{calls:,} to {model}" for model, calls in self.calls_by_model.items()]
        spent = wording.spending(self.spent) + f": {wording.listing(asked)}" * (len(asked) > 1)
        yield f"{counted(self.inputs, 'input')}. This run made {spent}."


def _mark(cut: ReportedCut) -> str:
    return {
        "items": f"keep {cut.keep}",
        "rounds": counted(cut.keep or 0, "round"),
        "model": str(cut.model),
        "effort": f"{cut.effort} effort",
        "section": "shorter prompt",
        "tool": f"no {cut.tool}",
        "brief": f"{cut.keep} words",
        "clip": f"clip {cut.tool}",
    }.get(cut.kind, cut.kind)


def _why(cut: FailedCut) -> str:
    answer = cut.example and wording.one_line(cut.example.after, _QUOTED)
    return f'{cut.why}: "{answer}"' if answer and answer[1:-1] not in cut.why else cut.why
