"""The report as Markdown, for a pull request."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from tracemask._report import advice, wording
from tracemask._report.documents import AdviceList, Document, Section, SideBySide
from tracemask._report.results import AuditResult

# An underscore inside a word is no emphasis, and names are full of them.
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "&#64;"}


def escape(text: str) -> str:
    line = wording.printable(" ".join(text.split()))
    return _SPECIAL.sub(r"\\\g<0>", line).translate(str.maketrans(_ENTITIES))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [map(escape, headings), ["---"] * len(headings), *(map(escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def render(shown: AuditResult | Document) -> str:
    blocks = _blocks(shown) if isinstance(shown, AuditResult) else _document(shown)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _document(document: Document) -> Iterable[str]:
    sections = [*map(wording.as_table, document.advice), *document.sections]
    examples = (example for example in document.examples if not example.is_folded)
    return [
        f"## {escape(document.conclusion)}",
        *map(escape, document.lead),
        *(block for section in sections if section.rows for block in _section(section)),
        *_hunks(document.advice),
        *_commands(document.advice[:1]),
        *(block for example in examples for block in _side_by_side(example)),
        *_closing(document.warnings, document.notes),
    ]


def _section(section: Section) -> list[str]:
    title = section.title and f"**{escape(section.title)}**"
    below = map(escape, (*section.footnotes, section.remark))
    return [title, table(section.headings, section.rows), *below]


def _hunks(lists: Iterable[AdviceList]) -> Iterator[str]:
    """Yield each proved edit once, as a block whose fence is longer than any run of ` in it."""
    for hunk in dict.fromkeys(row.hunk for each in lists for row in each.rows if row.hunk):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", hunk))])
        yield f"{fence}diff\n{wording.printable(hunk)}{fence}"


def _commands(lists: Iterable[AdviceList]) -> list[str]:
    """Return the advice's replay commands as a code block, after a line that introduces it.

    The block is indented rather than fenced, since a name could close a fence.
    """
    commands = [wording.printable(row.command) for each in lists for row in each.rows]
    code = textwrap.indent("\n".join(filter(None, commands)), "    ")
    return ["To see each edit on one trace:", code] if code else []


def _side_by_side(example: SideBySide) -> list[str]:
    answers = wording.one_line_each(example.before, example.after, 300)
    texts = [wording.one_line(example.input, 300), *answers]
    return [escape(example.title), table(("Input", *example.labels), [texts])]


def _closing(warnings: Iterable[str], notes: Iterable[str]) -> Iterator[str]:
    yield from (f"**Warning:** {escape(warning)}" for warning in warnings)
    yield from map(escape, notes)


def _blocks(report: AuditResult) -> Iterator[str]:
    yield f"## {escape(wording.conclusion(report))}"
    yield from map(escape, wording.lead(report))
    yield from _commands([advice.to_do(report)])
    yield table(wording.HEADINGS, (wording.table_row(c, report) for c in report.components))
    yield "\n".join(
        f"- **{escape(component.name)}**: {escape(wording.explanation(component))}"
        for component in filter(wording.needs_explaining, report.components)
    )
    yield from (table(s.headings, s.rows) for s in wording.further_tables(report))
    if change := wording.first_change(report):
        _, example = change
        yield escape(f"With {example.mask} on trace {example.trace_id[:8]}:")
        answers = wording.one_line_each(example.unmasked, example.masked, 300)
        yield table(
            ("Input", "Answer", "Masked"), [[wording.one_line(example.input, 300), *answers]]
        )
    yield from _closing(report.warnings, wording.footnotes(report))
