"""The kind of run that tracemask itself starts, whose writes past the seams are seen too."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import FunctionType

from tracemask._confinement.board import MAY_SEND, MAY_WRITE
from tracemask._confinement.threads import Permit
from tracemask._confinement.witness import Report
from tracemask._tracing import oversight
from tracemask._tracing.app_state import AppState
from tracemask._tracing.context import contained
from tracemask._tracing.handovers import pollers
from tracemask._tracing.oversight import Oversight
from tracemask._tracing.patching import adapters
from tracemask._tracing.patching.native_objects import apps_whose_steps_hand_over, watch_objects_of
from tracemask._tracing.runs import Frame, Run, Sink, note_peer, open_frame
from tracemask._tracing.tool_watch import ToolWatch
from tracemask_collector.spans import Attribute

MEMORY = "the app's memory"
"""Among a tool's peers, if it changed a variable or a container that outlasts its call."""
_NUMBERED = re.compile(r"[^\W_]*\d[^\W_]*")

_peers_of_steps: dict[int, set[str]] = defaultdict(set)
"""By the id of an app, the families of the peers that its steps have had."""


class OverseenRun(Run):
    """A recording under oversight. It also finds the undeclared tools that only read."""

    def __init__(self, sink: Sink, entry: object = None) -> None:
        super().__init__(sink, entry)
        self._entered: set[Frame] = set()
        self._tools: dict[Frame, ToolWatch] = {}
        self._calls_out: dict[Frame, list[Callable[[], None]]] = {}
        self._have_acted: set[Frame] = set()
        """The frames inside which a write was made, or a tool was called that may have made one."""

    def overseen(self, allowed: Sequence[str] | None = None) -> AbstractContextManager[None]:
        """Return the context in which the writes that no seam sees are laid to this run.

        `allowed`: for a replay, the peers that it may write to.
        """
        if oversight.is_paused():
            return nullcontext()
        self.oversight, self._pollers = Oversight(self._found_write, allowed), pollers()
        self._patches = adapters.install()
        return self.oversight

    @property
    def is_confined(self) -> bool:
        """Whether the kernel's witness has it, which refuses a replay's unexplained writes."""
        return self.oversight is not None and self.oversight.is_confined

    def entering(self, frame: Frame) -> Callable[[], None]:
        """Give the thread the frame's permit, and lay what it writes from now on to the frame."""
        overseeing, outer = self.oversight, open_frame.get()
        assert overseeing is not None
        if not (outer and outer.records and outer.run is self):
            outer = frame.parent or frame
        permit = self.permit_for(frame)
        overseeing.cross(outer, frame, is_real=bool(permit))
        if frame not in self._entered:  # a stream's is entered for each chunk
            self._entered.add(frame)
            self.starting(frame)
        take_back = permit and oversight.grant(permit)

        def leave() -> None:
            if take_back:
                take_back()
            overseeing.cross(frame, outer, is_real=bool(permit))

        return leave

    def permit_for(self, frame: Frame) -> Permit | None:
        """What the code inside a frame may do beyond what the seams judge."""
        if frame.is_declared:
            return oversight.ANYTHING
        outside = frame.outside_call
        if outside and outside.call.adapter == "http":
            return oversight.HTTP
        return oversight.SERVICE if outside and outside.call.kind != "tool" else None

    def starting(self, frame: Frame) -> None:
        """Look at a call that is about to really run."""
        call = frame.call
        if type(call.function) is FunctionType and call.function not in self._patches.scanned:
            with contained("the app's objects"):
                watch_objects_of(call.function, self._patches)
        if (threads := self._pollers.fed_by(call.function)) and not frame.is_declared:
            self.guard(threads[0], frame)
        if call.is_remote or call.kind in ("model", "retriever"):
            self._calls_out[frame] = [state.calling_out() for state in self.kept_states()]
        is_local_tool = call.kind == "tool" and frame.parent and not call.is_remote
        if is_local_tool and self.is_confined and not frame.is_declared:
            self._tools[frame] = ToolWatch(frame)

    def kept_states(self) -> list[AppState]:
        """The copies of the app's state that are being kept just now."""
        return [watch.state for watch in list(self._tools.values())]

    def closed(self, frame: Frame) -> None:
        """Judge a tool that has ended, and tell the frames around a call what it did."""
        span = frame.span
        for returned in self._calls_out.pop(frame, ()):
            returned()
        if watch := self._tools.pop(frame, None):
            self.left_tool(frame, watch)
        if Attribute.READ_ONLY_HINT in span.attributes and frame.call.side_effects is None:
            peers = {*span.attributes.get(Attribute.PEERS, ())} - {MEMORY}  # as a session counts
            span.side_effects = None if peers or frame in self._have_acted else False
        is_unknown = span.kind == "tool" and span.side_effects is None
        if span.side_effects or (is_unknown and Attribute.ONLY_READ not in span.attributes):
            self._have_acted.update(frame.ancestors())
        sender = frame.parent.outside_call if frame.parent and frame.call.is_remote else None
        if sender and sender.call.kind == "tool":
            note_peer(sender.span, Attribute.PEERS, frame.call.name)
        if frame.parent and (unreadable := span.attributes.get(Attribute.UNREADABLE)):
            _peers_of_steps[id(self.entry)].update(map(_family_of, unreadable))
        super().closed(frame)

    def left_tool(self, frame: Frame, watch: ToolWatch) -> None:
        """Mark an undeclared tool's call if it was seen to change nothing, in memory or outside."""
        attributes = frame.span.attributes
        if watch.has_changed_memory():
            note_peer(frame.span, Attribute.PEERS, MEMORY)
        has_acted = Attribute.PEERS in attributes or frame in self._have_acted
        if not has_acted and watch.is_called_for_its_reply():
            attributes[Attribute.ONLY_READ] = True

    def _found_write(self, report: Report, frame: Frame | None) -> None:
        """Take a witness's report, unless the frame may make such a write."""
        if frame is None:
            return
        if self.oversight and not self.replaying and report.peer.startswith("file "):
            self.oversight.afterwards.add(oversight.watch_mapped_files)  # it may now be one
        if report.is_judged:
            is_explained = not frame.parent and self._is_left_by_a_step(report)
        else:
            needed = MAY_WRITE if report.peer.startswith("file ") else MAY_SEND
            permit = self.permit_for(frame)
            is_explained = bool(permit and permit.bits & needed)
        if not is_explained:
            self.note_unseen(report, frame)

    def _is_left_by_a_step(self, report: Report) -> bool:
        """Whether a native thread may be finishing a step's work.

        Its peer is like that step's, or it sends, and a step has handed something to a library in
        C. The step will be served. If the work is another's, a replay's write is still refused.
        """
        if self.replaying or self.oversight is None or report.thread in self.oversight.frames:
            return False
        if report.peer.startswith("socket ") and id(self.entry) in apps_whose_steps_hand_over:
            return True
        return _family_of(report.peer) in _peers_of_steps.get(id(self.entry), ())

    def note_unseen(self, report: Report, frame: Frame) -> None:
        """Note a write that no seam saw."""
        Run.guard(self, report.peer, frame)
        if not frame.is_outside:
            frame.component.span.attributes[Attribute.UNSEEN] = True


def _family_of(peer: str) -> str:
    """A peer's name, and for a file without the numbers and the suffixes that a store varies."""
    if not peer.startswith("file "):
        return peer
    folder, _, name = peer.removeprefix("file ").rpartition("/")
    return _NUMBERED.sub("0", f"file {folder}/{name.lstrip('.').partition('.')[0]}")
