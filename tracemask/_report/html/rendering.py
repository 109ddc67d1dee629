"""Rendering the HTML templates.

Every value is escaped, and stripped of characters that reorder text.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import jinja2

from tracemask._report import advice, wording
from tracemask._report.documents import Document, Section
from tracemask._report.html import charts, views
from tracemask._report.html.diffs import diffed
from tracemask._report.results import AuditResult


def _as_text(value: Any) -> Any:
    return wording.printable(value) if type(value) is str else value


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        advice=advice, wording=wording, views=views, charts=charts, diffed=diffed
    )
    return environment


def page(template: str, *, served: bool = False, **values: Any) -> str:
    """Render a template. A `served` page is one of the collector's, and may link to the others."""
    return _templates().get_template(template).render(served=served, **values)


def render(shown: AuditResult | Document, *, served: bool = False) -> str:
    if isinstance(shown, AuditResult):
        return page("audit.html", served=served, report=shown)
    return page("document.html", served=served, document=shown)


def fragment(shown: AuditResult | Document) -> str:
    """Render a report as a piece of HTML for a notebook, whose own styles apply."""
    if isinstance(shown, AuditResult):
        rows = [(*wording.table_row(c, shown), wording.explanation(c)) for c in shown.components]
        sections = [Section((*wording.HEADINGS, "Reason"), rows), *wording.further_tables(shown)]
        shown = Document(wording.conclusion(shown), wording.lead(shown), sections, shown.warnings)
    return page("fragment.html", document=shown)
