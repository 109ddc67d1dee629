"""Which of an app's undeclared tools a search can give new requests."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tracemask._experiments.corpus import Input
from tracemask._llm.dialects import request_of
from tracemask._replay.cache.keys import label_of
from tracemask._replay.settings import ReplaySettings
from tracemask._tracing.overseen import MEMORY
from tracemask._values.names import allows
from tracemask_collector.spans import Attribute, Span


def _tool_calls(inputs: Sequence[Input]) -> Iterator[Span]:
    recordings = (recording for input in inputs for recording in input.recordings)
    return (span for each in recordings for span in each.spans if span.kind == "tool")


def readers(inputs: Sequence[Input]) -> set[str]:
    """The tools whose every recorded call was seen to change nothing."""
    calls = list(_tool_calls(inputs))
    others = {span.name for span in calls if Attribute.ONLY_READ not in span.attributes}
    return {span.name for span in calls} - others


def tools_to_declare(inputs: Sequence[Input], settings: ReplaySettings) -> list[str]:
    """The tools that a model is offered and that use another service, which nobody has allowed.

    A cheaper model or a shorter prompt words most requests to them anew, and each would be blocked.
    """

    def uses_a_service(tool: Span) -> bool:
        peers = (p for p in tool.attributes.get(Attribute.PEERS, ()) if p != MEMORY)
        return any(not p.startswith("file") and not allows(p, settings.allow_tools) for p in peers)

    found = {
        span.name: label_of(span)
        for span in _tool_calls(inputs)
        if settings.is_unknown_tool(span) and uses_a_service(span)
    }
    recordings = [recording for input in inputs for recording in input.recordings] if found else []
    firsts = {call.name: call for each in recordings for call in each.generating_calls()[::-1]}
    requests = filter(None, map(request_of, firsts.values()))
    offered = {tool.name for request in requests for tool in request.tools}
    return sorted(name for name, label in found.items() if label in offered)
