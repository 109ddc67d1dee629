"""The page that shows a masked replay beside its recording."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from starlette.requests import Request

from tracemask._pages.conversations import (
    Block,
    input_blocks,
    output_blocks,
    raw,
    shortened,
    transcript,
)
from tracemask._report.html.rendering import page
from tracemask._values.encoding import dumps
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import Attribute, Span
from tracemask_collector.store import Store

MOST_SPANS = 500
_RESULTS = {True: "the outcome changed", False: "the outcome is the same", None: "it was stopped"}


@dataclass(frozen=True)
class ReplayLine:
    """A replay in one line: its trace id, what was masked, and whether the outcome changed."""

    id: str
    condition: str
    result: str

    @classmethod
    def of(cls, root: Span) -> ReplayLine:
        changed = root.attributes.get(Attribute.CHANGED)
        result = _RESULTS[changed if isinstance(changed, bool) else None]
        return cls(root.trace_id, str(root.attributes.get(Attribute.CONDITION, "")), result)


@dataclass
class Pair:
    """A recorded span and its counterpart in the replay, as shown side by side."""

    name: str
    remark: str
    texts: list[tuple[str, str, str]]
    differs: bool
    is_first: bool = False


def spans_of(store: Store, id: str) -> list[Span]:
    """Return the spans of a trace. `id` may be only a prefix, as commands print it."""
    query = "SELECT DISTINCT trace_id FROM spans WHERE starts_with(trace_id, ?) LIMIT 2"
    found = [] if store.is_empty() else store.rows(query, [id.lower()])
    if len(found) > 1:
        raise UsageError(f"Several traces start with {id[:40]}. Give more of the id.")
    if not found:
        raise UsageError(f"The store has no trace {id[:40]}. It may have been pruned.")
    return store.spans("trace_id = ?", [found[0]["trace_id"]])


def beside_baseline(store: Store, request: Request) -> str:
    with store.held() as held:
        masked = spans_of(held, request.path_params["id"])
        root = next((span for span in masked if span.role == "root" and span.baseline_id), None)
        if root is None or root.baseline_id is None:
            raise UsageError(
                "That trace is no replay. Open it under /traces, which lists its replays."
            )
        recorded = spans_of(held, root.baseline_id)
    attributes = root.attributes
    is_abridged = Attribute.AUDIT in attributes and attributes.get(Attribute.CHANGED) is False
    pairs = _pairs(recorded, masked, is_abridged)[:MOST_SPANS]
    if first := next((pair for pair in pairs if pair.differs), None):
        first.is_first = True
    before, after = (
        str(attributes.get(n, "")) for n in (Attribute.BASELINE_ANSWER, Attribute.ANSWER)
    )
    return page(
        "replay.html",
        served=True,
        replay=ReplayLine.of(root),
        baseline_id=root.baseline_id,
        answers=(before, after),
        pairs=pairs,
        is_abridged=is_abridged,
    )


def _numbered(spans: Sequence[Span]) -> dict[tuple[str, int], Span]:
    """Key the spans by name and repeat number.

    They are in the order they ended, so that a cause stands before its effects.
    """
    repeats: Counter[str] = Counter()
    numbered = {}
    for span in sorted(spans, key=lambda span: span.end_ns):
        repeats[span.name] += 1
        numbered[span.name, repeats[span.name]] = span
    return numbered


def _pairs(recorded: Sequence[Span], masked: Sequence[Span], is_abridged: bool) -> list[Pair]:
    before, after = _numbered(recorded), _numbered(masked)
    pairs = [_pair(before.get(key), span) for key, span in after.items()]
    gone = [] if is_abridged else [span for key, span in before.items() if key not in after]
    return pairs + [_pair(span, None) for span in gone]


def _compared(*sides: tuple[list[Block], str | None]) -> tuple[str, str]:
    """Return the texts of two stored values, each given with its blocks, to be shown side by side.

    They are transcripts, unless the values differ only in what a transcript leaves out, such as a
    setting.
    """
    stored = [text for _, text in sides]
    one, other = (transcript(blocks) or raw(text) for blocks, text in sides)
    if one == other and len({raw(text) for text in stored}) > 1:
        one, other = map(raw, stored)
    return (shortened(one),) * 2 if one == other else (one, other)


def _result(span: Span) -> tuple[list[Block], str | None]:
    return ([], dumps(span.error)) if span.error else (output_blocks(span), span.output)


def _pair(recorded: Span | None, masked: Span | None) -> Pair:
    sides = (recorded, masked)
    inputs = _compared(
        *((input_blocks(span), span.input) if span else ([], None) for span in sides)
    )
    outputs = _compared(*(_result(span) if span else ([], None) for span in sides))
    remarks = [
        masked and masked.mask and f"masked: {masked.mask}",
        not masked and "not called in the replay",
        not recorded and "not called in the recording",
        all(sides) and inputs[0] != inputs[1] and "its input differs",
        all(sides) and outputs[0] != outputs[1] and "its output differs",
    ]
    said = [remark for remark in remarks if isinstance(remark, str)]
    texts = [("Input", inputs[0], inputs[1]), ("Output", outputs[0], outputs[1])]
    name = next(span.name for span in sides if span)
    return Pair(name, "; ".join(said) or "the same", texts, bool(said))
