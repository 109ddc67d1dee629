"""The public class `tracemask.Verification`."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from tracemask._report import wording
from tracemask._report.documented import Documented
from tracemask._report.documents import Document, Section
from tracemask._report.results import Cost
from tracemask._report.trimming import sentences
from tracemask._report.trimming.parts import AgreementResult, Answers
from tracemask._report.wording import counted

_CONCLUSIONS = {
    "same": "The answers are the same",
    "different": "The answers are different",
    "unclear": "It is unclear whether the answers are the same",
}


class Verification(Documented):
    """The result of `verify`: an edited app's answers and bill, beside those that were recorded."""

    command: Literal["verify"] = "verify"
    app: str
    verdict: Literal["same", "different", "unclear"]
    reason: str
    agreement: AgreementResult
    before: Cost
    after: Cost
    """Both over the inputs that were answered. `seconds` is the wait for models.

    If none was, `before` is over all the inputs, and `after` is empty.
    """
    answered: int | None = None
    """The inputs on which the edited app gave an answer."""
    unanswered: int = 0
    saving: float
    """A share of the bill. It is negative if the edit costs more."""
    measure: str
    differences: list[Answers]
    """The inputs on which the new answer is worse, each with the reason."""
    spent: Cost
    warnings: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)

    def document(self) -> Document:
        worse = f"Still, {counted(len(self.differences), 'answer')} got worse: see below."
        return Document(
            self._conclusion(),
            [self.reason, *[worse] * (self.verdict == "same" and bool(self.differences))],
            [self._bills(), sentences.worse_answers(self.differences)],
            self.warnings,
            [
                *filter(None, [self.agreement.method]),
                *self.notes,
                *[wording.ESTIMATED] * (self.before.estimated or self.after.estimated),
                f"This run made {wording.spending(self.spent)}.",
            ],
            examples=sentences.worse_side_by_side(self.differences),
            question=f"Does {self.app}, as it is now, give the answers that were recorded?",
        )

    def _conclusion(self) -> str:
        if self.answered == 0:
            return f"{_CONCLUSIONS[self.verdict]}: the edited app gave none"
        way = "fewer" if self.saving >= 0 else "more"
        return f"{_CONCLUSIONS[self.verdict]}, for {abs(self.saving):.0%} {way} {self.measure}"

    def _bills(self) -> Section:
        before = _figures(self.before)
        after = ("?",) * len(before) if self.answered == 0 else _figures(self.after)
        remark = ""
        if self.answered and self.unanswered:
            remark = f"The bills leave out {counted(self.unanswered, 'input')} with no new answer."
        headings = ("Bill", "Model calls", "Tokens", "Dollars", "Wait")
        return Section(headings, [("Before", *before), ("After", *after)], words=1, remark=remark)


def _figures(bill: Cost) -> tuple[str, ...]:
    return (
        f"{bill.model_calls:,}",
        wording.roughly(f"{bill.tokens:,}", bill.estimated),
        wording.fee(bill),
        wording.duration(bill.seconds),
    )
