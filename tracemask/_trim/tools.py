"""Which of an app's undeclared tools a search can give new requests."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote_plus

from tracemask._experiments.corpus import Input
from tracemask._llm.dialects import request_of
from tracemask._replay.cache.keys import label_of
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.settings import ReplaySettings
from tracemask._tracing.overseen import MEMORY
from tracemask._values import content
from tracemask._values.names import allows
from tracemask_collector.spans import Attribute, Span

_READ_ON = 5


def _tool_calls(inputs: Sequence[Input]) -> Iterator[Span]:
    recordings = (recording for input in inputs for recording in input.recordings)
    return (span for each in recordings for span in each.spans if span.kind == "tool")


def readers(inputs: Sequence[Input]) -> set[str]:
    """The tools whose every recorded call was seen to change nothing."""
    calls = list(_tool_calls(inputs))
    others = {span.name for span in calls if Attribute.ONLY_READ not in span.attributes}
    return {span.name for span in calls} - others


def tools_to_declare(inputs: Sequence[Input], settings: ReplaySettings) -> list[str]:
    """The tools that use another service, whose requests a model words, and that nobody allowed.

    A model is offered them, or the app sends them its words, as a search query. A cheaper model or
    a shorter prompt words most such requests anew, and each would be blocked.
    """

    def uses_a_service(tool: Span) -> bool:
        peers = (p for p in tool.attributes.get(Attribute.PEERS, ()) if p != MEMORY)
        unknown = (not p.startswith("file") and not allows(p, settings.allow_tools) for p in peers)
        return tool.adapter == "http" or any(unknown)

    found = {
        span.name: label_of(span)
        for span in _tool_calls(inputs)
        if settings.is_unknown_tool(span) and uses_a_service(span)
    }
    recordings = [recording for input in inputs for recording in input.recordings] if found else []
    firsts = {call.name: call for each in recordings for call in each.generating_calls()[::-1]}
    requests = filter(None, map(request_of, firsts.values()))
    offered = {tool.name for request in requests for tool in request.tools}
    worded = {name for each in recordings[:_READ_ON] for name in _sent_a_models_words(each)}
    return sorted(name for name, label in found.items() if label in offered or name in worded)


def _sent_a_models_words(recording: Recording) -> Iterator[str]:
    """Yield the tools that, between two model calls, were sent a phrase of a model's own."""
    calls, given = recording.generating_calls(), _words(recording.root.input)
    for tool in recording.spans:
        if tool.kind == "tool" and any(tool.end_ns <= call.start_ns for call in calls):
            sent = _words(unquote_plus(tool.input or ""))
            earlier = (call for call in calls if call.end_ns <= tool.start_ns)
            if any(p in sent and p not in given for call in earlier for p in _phrases(call)):
                yield tool.name


def _phrases(call: Span) -> list[str]:
    """A reply, or each text in its JSON. One word may be a label, which no rewording changes."""
    reply = content.readable(call.output)
    texts = content.nodes(content.json_inside(reply) or reply)
    return [words for text in texts if isinstance(text, str) and " " in (words := _words(text))]


def _words(text: str | None) -> str:
    return " ".join(re.findall(r"\w+", text or ""))
