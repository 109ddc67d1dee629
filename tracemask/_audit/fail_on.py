"""The gate for a user's CI: which verdicts fail it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from pydantic import BaseModel, ValidationError

from tracemask._report.results import WASTE, ComponentResult, Report, Verdict
from tracemask._values.names import matches, suggest
from tracemask_collector.errors import UsageError


class _Earlier(BaseModel):
    """Only what a baseline needs, so that any version's report will do, or one cut down by hand."""

    class Component(BaseModel):
        name: str
        verdict: Verdict

    components: list[Component]


@dataclass(frozen=True)
class FailOn:
    failing: Sequence[str]
    earlier: Mapping[str, Verdict] = field(default_factory=dict)

    @classmethod
    def of(cls, fail_on: Sequence[str], baseline: str | os.PathLike[str] | None) -> FailOn:
        verdicts = get_args(Verdict)
        for word in set(fail_on).difference(verdicts):
            raise UsageError(f"There is no verdict {word!r}. {suggest(word, verdicts)}")
        if baseline is None:
            return cls(fail_on)
        try:
            earlier = _Earlier.model_validate_json(Path(baseline).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise UsageError(f"Cannot read the baseline {baseline}: {error.strerror}.") from None
        except (ValidationError, UnicodeDecodeError):
            raise UsageError(
                f"The baseline {baseline} is not what `audit --json` writes."
            ) from None
        return cls(fail_on or WASTE, {c.name: c.verdict for c in earlier.components})

    def offenders(self, report: Report, keep: Sequence[str]) -> list[ComponentResult]:
        return [
            component
            for component in report.components
            if component.verdict in self.failing
            and self.earlier.get(component.name) not in self.failing
            and not matches(component.name, keep)
        ]
