"""The report as a terminal shows it. Everything is `Text`, so that nothing is read as markup."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tracemask._report import advice, wording
from tracemask._report.documents import AdviceList, Document, Section, SideBySide
from tracemask._report.results import AuditResult

_EXAMPLES = 3
"""A page has room for all."""
_EXAMPLE_ROWS = 10
"""More would scroll the verdict out of sight."""
_STYLES = {
    "live": "green",
    "redundant": "yellow",
    "dead": "bold red",
    "inconclusive": "cyan",
    "unauditable": "magenta",
}


def table(
    headings: Sequence[str], rows: Iterable[Sequence[str | Text]], *, left: int = 99
) -> Table:
    """Build a table of plain text, with the columns after the first `left` aligned right."""
    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for position, heading in enumerate(headings):
        justify = "left" if position < left else "right"
        drawn.add_column(Text(wording.printable(heading)), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        drawn.add_row(*(Text(wording.printable(c)) if isinstance(c, str) else c for c in row))
    return drawn


def labelled(pairs: Iterable[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", overflow="fold")
    grid.add_column(overflow="fold")
    for label, text in pairs:
        grid.add_row(Text(wording.printable(label)), Text(wording.printable(text)))
    return grid


def render(shown: AuditResult | Document) -> RenderableType:
    return _spaced(_sections(shown)) if isinstance(shown, AuditResult) else _document(shown)


def _document(document: Document) -> RenderableType:
    sections = [*map(wording.as_table, document.advice), *document.sections]
    tables = [_section(section) for section in sections if section.rows]
    closing = [_closing(document.warnings, document.notes)] * bool(
        document.warnings or document.notes
    )
    examples = map(_side_by_side, document.examples[:_EXAMPLES])
    opening = _opening(document.conclusion, document.lead)
    return _spaced([opening, *tables, *examples, *_first_command(document.advice), *closing])


def _section(section: Section) -> Group:
    title = [Text(wording.printable(section.title), "bold")] * bool(section.title)
    footnotes = (Text(wording.printable(each)) for each in section.footnotes)
    remark = [Text(wording.printable(section.remark), "dim")] * bool(section.remark)
    rows = section.rows[:_EXAMPLE_ROWS] if section.anchors else section.rows
    left = len(section.rows) - len(rows)
    rest = [Text(f"And {left:,} more. `tracemask report --html FILE` has all.")] * bool(left)
    drawn = table(section.headings, rows, left=section.words)
    return Group(*title, drawn, *rest, *footnotes, *remark)


def _first_command(lists: Iterable[AdviceList]) -> list[Group]:
    """Lay out the advice's first replay command, on one line so that it can be copied."""
    commands = [row.command for each in lists for row in each.rows if row.command]
    label = Text("To see the first edit on one trace (--html has a command for each row):")
    return [
        Group(label, Text(f"  {wording.printable(command)}", no_wrap=True, overflow="ignore"))
        for command in commands[:1]
    ]


def _side_by_side(example: SideBySide) -> Group:
    labels = ("input", *(label.lower() for label in example.labels))
    answers = wording.one_line_each(example.before, example.after, 200)
    texts = (wording.one_line(example.input, 200), *answers)
    rows = ((f"  {label}", text) for label, text in zip(labels, texts, strict=True))
    return Group(Text(wording.printable(example.title)), labelled(rows))


def _spaced(sections: Iterable[RenderableType]) -> Group:
    return Group(*[each for section in sections for each in (Text(), section)][1:])


def _opening(conclusion: str, lead: Iterable[str]) -> Group:
    lines = (Text(wording.printable(line)) for line in lead)
    return Group(Text(wording.printable(conclusion), "bold"), *lines)


def _closing(warnings: Iterable[str], notes: Iterable[str]) -> Group:
    return Group(
        *(Text(f"Warning: {wording.printable(warning)}", "yellow") for warning in warnings),
        *(Text(wording.printable(note), "dim") for note in notes),
    )


def _sections(report: AuditResult) -> Iterator[RenderableType]:
    yield _opening(wording.conclusion(report), wording.lead(report))
    rows = (wording.table_row(component, report) for component in report.components)
    styled: list[list[str | Text]] = [
        [name, Text(verdict, _STYLES[verdict]), *rest] for name, verdict, *rest in rows
    ]
    if styled:
        yield table(wording.HEADINGS, styled, left=2)
    if explained := list(filter(wording.needs_explaining, report.components)):
        yield labelled((component.name, wording.explanation(component)) for component in explained)
    yield from (table(s.headings, s.rows, left=2) for s in wording.further_tables(report))
    if change := wording.first_change(report):
        _, example = change
        answer, masked = wording.one_line_each(example.unmasked, example.masked, 200)
        shown = {"input": example.input, "answer": answer, "masked": masked}
        yield Group(
            Text(wording.printable(f"With {example.mask} on trace {example.trace_id[:8]}:")),
            labelled((f"  {label}", wording.one_line(text, 200)) for label, text in shown.items()),
        )
    yield from _first_command([advice.to_do(report)])
    yield _closing(report.warnings, wording.footnotes(report))
