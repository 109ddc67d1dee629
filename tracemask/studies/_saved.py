"""The store keeps audits and studies in one table."""

from __future__ import annotations

import json

from tracemask._report.documents import Document
from tracemask._report.report import Report
from tracemask.studies._checks.results import ChecksStudy
from tracemask.studies._findings.results import FindingsStudy
from tracemask.studies._modes.results import ModesStudy
from tracemask.studies._study import Study

_KINDS: dict[str | None, type[Report | Study]] = {
    None: Report,
    "findings": FindingsStudy,
    "checks": ChecksStudy,
    "modes": ModesStudy,
}


def saved_result(text: str) -> Report | Study:
    fields = json.loads(text)
    return _KINDS[fields.get("study")].model_validate(fields)


def laid_out(result: Report | Study) -> Report | Document:
    return result if isinstance(result, Report) else result.document()
