"""What a replay does with the HTTP requests of a retriever, model function or tool that it runs.

- An unchanged request is served.
- One like a recorded write is withheld and compared, and any other is sent. In a tool, both stop
  the replay.

A recorded request was a write if it failed, if its reply was empty (no body, `{}` or `null`), or if
the app never read the reply. A new one is matched with the nearest in the same trace, by method,
host, path and fields. A read is sent again if its reply set a cookie or had over 256 KiB, or to get
a model's second answer.
"""

from __future__ import annotations

import json
from difflib import SequenceMatcher
from functools import cached_property

from tracemask._replay.cache.keys import label_of, way_of
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.calls import Stop
from tracemask._replay.settings import ReplaySettings
from tracemask._tracing.hidden_inputs import context_digest
from tracemask._tracing.runs import Frame
from tracemask._values.encoding import Tree, encode
from tracemask._values.names import matches
from tracemask_collector.secrets.rules import has_stand_in
from tracemask_collector.secrets.vault import VAULT
from tracemask_collector.spans import OUTSIDE_KINDS, Attribute, Span

_CHARACTERS_COMPARED = 400


class NestedRequests:
    """Serves an unchanged request, and withholds one that is like a recorded write.

    Any other is sent by a retriever or a model function, and stops the replay in an unknown tool.
    """

    def __init__(self, recording: Recording, settings: ReplaySettings, stop: Stop) -> None:
        self._recording, self._settings, self._stop = recording, settings, stop
        self._used: set[str] = set()

    @cached_property
    def _recorded(self) -> list[Span]:
        return [span for span in self._recording.spans if Attribute.NESTED in span.attributes]

    def decide(self, frame: Frame) -> None:
        span, settings = frame.span, self._settings
        span.source = "ran"
        around = [each.span for each in frame.ancestors() if each.parent is not None]
        if any(matches(each.name, settings.allow_tools) for each in around):
            return
        sender = next(each for each in around if each.kind in OUTSIDE_KINDS)
        tool = sender if settings.is_unknown_tool(sender) else None
        is_allowed = settings.allows(label_of(span), span)
        same = self._unchanged(frame)
        if same and way_of(same) == "write":
            self._withhold(frame, same)
        elif same and _can_serve(same) and (tool or not any(map(self._is_resampled, around))):
            self._serve(frame, same)
        elif tool and not is_allowed:
            self._stop(
                f"the tool {tool.name} would send a new request, {label_of(span)}; if that is "
                f"safe, pass --allow-tools '{tool.name}' or --allow-tools '{label_of(span)}', and "
                f"if not, --side-effects '{tool.name}'",
                "blocked",
            )
        elif not is_allowed and (like := self._most_like(span)) and way_of(like) == "write":
            self._withhold(frame, like)

    def _unchanged(self, frame: Frame) -> Span | None:
        """The first unused recording of this very request, with the same headers."""
        if frame.input_problem or frame.call.unstored is None:
            return None
        recording = self._recording
        text = encode(frame.call.unstored()).text
        contexts = {
            context_digest(each, recording.trace_id) for each in (text, VAULT.unkeyed(text))
        }
        same = [
            each
            for each in recording.replies(recording.keys.request(frame.span))
            if each.span_id not in self._used
            and each.attributes.get(Attribute.CONTEXT, "") in contexts
        ]
        return min(same, key=lambda each: each.path != frame.span.path, default=None)

    def _is_resampled(self, call: Span) -> bool:
        """Whether a model is asked a recorded request again, to see what else it may answer."""
        is_new = call.kind == "model" and call.source == "new"
        return is_new and bool(self._recording.replies(self._recording.keys.request(call)))

    def _most_like(self, span: Span) -> Span | None:
        """The nearest recorded request with this method and host, and this path or nearly."""
        path, fields, text = _parts(span)

        def distance(other: Span) -> tuple[int, int, float, bool] | None:
            its_path, its_fields, its_text = _parts(other)
            if len(path) != len(its_path) or path[0] != its_path[0]:
                return None
            steps = sum(mine != theirs for mine, theirs in zip(path, its_path, strict=True))
            likeness = SequenceMatcher(None, text, its_text, autojunk=False).ratio()
            return steps, len(fields ^ its_fields), -likeness, way_of(other) == "write"

        alike = [each for each in self._recorded if label_of(each) == label_of(span)]
        if all(way_of(each) == "read" for each in alike):
            return None
        near = [(far, n) for n, each in enumerate(alike) if (far := distance(each))]
        return alike[min(near)[1]] if near else None

    def _withhold(self, frame: Frame, recorded: Span) -> None:
        """Answer as the recorded write was answered. The request becomes part of the outcome."""
        self._serve(frame, recorded)
        frame.span.source, frame.span.side_effects = "skipped", True
        frame.span.attributes[Attribute.CROSSING] = "write"

    def _serve(self, frame: Frame, recorded: Span) -> None:
        self._used.add(recorded.span_id)
        frame.span.source = "recorded"
        if recorded.attributes.get(Attribute.PARTIAL):
            frame.span.attributes[Attribute.PARTIAL] = True
        raised = recorded.attributes.get(Attribute.RAISED)
        frame.answer_with(json.loads(raised or recorded.output or "null"), raises=bool(raised))


def _can_serve(read: Span) -> bool:
    """Whether a read's reply was stored with all that the app may need of it."""
    is_whole = read.error is None and Attribute.ABRIDGED not in read.attributes
    return is_whole and not has_stand_in(read.output or "")


def _parts(span: Span) -> tuple[list[str], set[str], str]:
    """A request's path in segments, the names of its fields, and how its content begins."""
    stored = json.loads(span.input or "null")
    sent = stored[-1] if isinstance(stored, list) and isinstance(stored[-1], dict) else {}
    content = [sent.get("query"), sent.get("body")]
    path = str(sent.get("path")).strip("/").split("/")
    return path, _fields(content), json.dumps(content)[:_CHARACTERS_COMPARED]


def _fields(tree: Tree) -> set[str]:
    if isinstance(tree, dict):
        return set(tree).union(*map(_fields, tree.values()))
    return set[str]().union(*map(_fields, tree)) if isinstance(tree, list) else set()
