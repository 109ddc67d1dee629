"""Printing a cost report, for `cost` and `import`."""

from __future__ import annotations

from dataclasses import replace

from tracemask._cli import output
from tracemask._report import terminal
from tracemask._report.spending.layout import cost_document
from tracemask._report.spending.results import CostReport

ROWS = 25


def show(report: CostReport, limit: int = ROWS) -> None:
    document = cost_document(report, limit)
    output.show(terminal.render(replace(document, notes=())))
    for note in document.notes:
        output.note(note)
