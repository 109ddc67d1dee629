"""The keywords with which code asks for edits to a request: the provider's own, or a library's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tracemask._interventions.caching import TOOLS, Cache
from tracemask._interventions.intervention import RequestEdit
from tracemask._llm.dialects import rewritten
from tracemask._trim.patching.project import Project
from tracemask._trim.patching.settings import Change, changes_between
from tracemask_collector.spans import Span


def spellings(project: Project, call: Span, edits: Sequence[RequestEdit]) -> Iterator[list[Change]]:
    """Yield the sets of keywords that may make these edits to a call, the likeliest first."""
    points = [point for edit in edits if isinstance(edit, Cache) for point in _points(edit)]
    if points and project.goes_through(call.name, "litellm"):
        rest = _as_sent(call, list(map(_without_points, edits)))
        yield [*rest, Change("cache_control_injection_points", None, points)]
    if changes := _as_sent(call, edits):
        yield changes


def _as_sent(call: Span, edits: Sequence[RequestEdit]) -> list[Change]:
    bodies = rewritten(call, [edit.apply for edit in edits])
    return changes_between(*bodies) if bodies else []


def _points(marks: Cache) -> Iterator[dict[str, object]]:
    """Yield where LiteLLM is to put marks. It builds the provider's messages and tools itself."""
    if marks.after == TOOLS:
        yield {"location": "tool_config"}
    elif marks.after is not None and not marks.until:
        yield {"location": "message", "index": marks.after}
    if marks.whole == "message":
        yield {"location": "message", "index": -1}


def _without_points(edit: RequestEdit) -> RequestEdit:
    if not isinstance(edit, Cache):
        return edit
    whole = edit.whole if edit.whole == "request" else None
    return replace(edit, after=edit.after if edit.until else None, whole=whole)
