"""A run, which is one trace in the making, and its frames, which are its open spans."""

from __future__ import annotations

import json
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar, Token
from types import FunctionType
from typing import Any, ClassVar, NoReturn, Protocol

from tracemask._source.locations import callers_defined_at
from tracemask._tracing import clock, ids
from tracemask._tracing.background import Work
from tracemask._tracing.calls import Call, Form
from tracemask._tracing.export import mirror
from tracemask._tracing.hidden_inputs import context_digest
from tracemask._tracing.naming import new_span
from tracemask._tracing.oversight import Oversight
from tracemask._tracing.reach.digests import Digests, digests_of
from tracemask._tracing.sampling import conversations
from tracemask._tracing.sampling.sampler import Keeps
from tracemask._values.decoding import decode
from tracemask._values.encoding import Tree, dumps, encode
from tracemask._values.secrets import note_environment, revealed
from tracemask_collector.secrets.rules import has_stand_in, scrubbed
from tracemask_collector.secrets.streams import scrubbed_output, scrubbed_stream
from tracemask_collector.secrets.vault import VAULT
from tracemask_collector.spans import OUTSIDE_KINDS, Attribute, Span
from tracemask_collector.texts import valid_unicode

Sink = Callable[[Sequence[Span]], None]

open_frame: ContextVar[Frame | None] = ContextVar("tracemask_frame", default=None)

_POLL_SECONDS = 0.001
_MOST_FILES = 32
_log = logging.getLogger("tracemask")
_reported: set[tuple[str, type]] = set()


def discard(spans: Sequence[Span]) -> None:
    """Drop the spans. This is the sink of a run that is not kept."""


class ReplayStopped(Exception):
    """The error raised into the app when a replay may not go on.

    The run remembers why, even if the app catches it.
    """


class Cuts(Protocol):
    """The cuts that `tracemask.apply` makes in one run."""

    def edit_request(self, call: Call, span: Span) -> None: ...

    def decide(self, frame: Frame) -> None: ...


class Rollout(Protocol):
    """What `tracemask.apply` sets up in a process."""

    def cutter_for(self, frame: Frame) -> Cuts | None: ...


class Run:
    """One execution of the app, which gathers the spans of a trace and decides each call.

    This class is a recording: every call runs, and the trace goes to `sink` when its root ends. A
    replay overrides its hooks.
    """

    replaying = False
    stopped: tuple[str, str] | None = None
    """Once a replay may not go on: its status, and why."""
    greedy = False
    """Model calls are to be made at temperature 0."""
    watches_imports = False
    """What a module of the app does as it is imported counts too. Usually it happens only once."""
    is_ours = False
    """We called the app, to record or replay it. Otherwise it is serving a request of its own."""
    is_over = False
    """A replay and its background work have ended, or have been given up on."""
    is_silent = False
    """It is not recorded, and has spans only so that a plan can find its steps."""
    wants_plan = True
    """If it is ours: the plan that the app applies is to be followed."""
    needs_plan = False
    """It is an experiment on the plan, which it gets whatever the share."""
    oversight: Oversight[Frame] | None = None
    rollout: ClassVar[Rollout | None] = None

    def __init__(self, sink: Sink, entry: object = None) -> None:
        self.trace_id = ids.trace_id(is_replay=self.replaying)
        self.entry = entry
        self.spans: list[Span] = []
        self.root_attributes: dict[str, Any] = {}
        self.declared_conversation: str | None = None
        """The app's own `gen_ai.conversation.id`. It overrides what an adapter infers."""
        self.is_kept: Keeps | None = None
        self.tracer = None if self.replaying else mirror.tracer()
        """The app's own, which gets copies."""
        self.finished = False
        self.scratch: dict[str, Any] = {}
        """For adapters: whatever should live exactly as long as this run, such as a throwaway."""
        self.background: list[Work] = []
        self.on_end: list[Callable[[], None]] = []
        """In a replay, for adapters: called once it and its background work have ended."""
        self.wired: list[Callable[[], Iterable[FunctionType | str]]] = []
        """In a replay, from adapters: each lists what a graph may run, whether it does or not."""
        self._sink = sink
        note_environment()
        self._secrets_met = VAULT.additions

    def remember(self, name: str, state: object) -> None:
        """Store state that the run started from, for `recall` in its replays."""
        self.root_attributes.setdefault(Attribute.STATE + name, encode(state).text)

    def recall(self, name: str) -> Any:
        """What the recording remembered under `name`, or None."""
        text = self.root_attributes.get(Attribute.STATE + name)
        return None if text is None else decode(revealed(json.loads(text)))

    def join_conversation(self, conversation: str, *, continues: bool) -> None:
        """Mark this trace as a turn. `continues`: it starts from what an earlier turn left."""
        self.root_attributes.setdefault(Attribute.CONVERSATION, conversation)
        self.root_attributes.setdefault(Attribute.CONTINUES, continues)

    def allows(self, peer: str, frame: Frame) -> bool:
        """Whether `peer` may really be reached from here."""
        return True

    def guard(self, name: str, frame: Frame) -> None:
        """Note an outside effect that cannot be recorded, before it happens.

        A replay may refuse it.
        """
        if (outside := frame.outside_call) is None:
            note_peer(frame.component.span, Attribute.UNREADABLE, name)
        elif outside.call.kind == "tool":
            note_peer(outside.span, Attribute.PEERS, name)

    def entering(self, frame: Frame) -> Callable[[], None] | None:
        """Under oversight, called as a thread enters a frame. Its result is called as it leaves."""
        return None

    def edit_request(self, call: Call, span: Span) -> None:
        """Do nothing. This hook may edit a model's request, before its span has it or is opened."""

    def decide(self, frame: Frame) -> None:
        """Decide what happens to a call that is about to start.

        A recording only notes the call's callers, hidden inputs and reach. A replay may serve it,
        or ask for its output to be rewritten.
        """
        call = frame.call
        self.declared_conversation = self.declared_conversation or conversations.ambient()
        if self.is_ours and not call.plumbing and (callers := callers_defined_at()):
            frame.span.attributes[Attribute.CALLERS] = callers
        if call.unstored and frame.parent and (call.kind in OUTSIDE_KINDS or call.side_effects):
            context = encode(call.unstored()).text
            if digest := context_digest(context, self.trace_id):
                frame.span.attributes[Attribute.CONTEXT] = digest
        # Any component may be served, since `verify` can be told that it has side effects.
        if frame.parent and (call.bodies or call.function):
            frame.reach = digests_of(call)

    def is_early(self, frame: Frame) -> bool:
        """Whether a served call must still wait for one that ended before it when recorded."""
        return False

    def enter_thread(self) -> None:
        """Note that this thread is about to work for the run."""
        if self.oversight:
            self.oversight.enlist(open_frame.get())

    def lend(self, original: Tree, handed: Tree) -> None:
        """Called before the app is handed a stored or masked reply that held a credential."""

    def stop(self, why: str) -> NoReturn:
        """End a replay that can give no evidence."""
        raise ReplayStopped(why)

    def closed(self, frame: Frame) -> None:
        """Collect a span that has ended. If it is the root, send the trace to the sink.

        A span that ends after its root is sent by itself.
        """
        if frame.dissolved:
            return
        if reach := frame.reach:
            reach = digests_of(frame.call) if reach.is_stale else reach
            frame.span.attributes.update({Attribute.REACH: reach.text} if reach.text else {})
        if self.finished:
            self._sink([frame.span])
            return
        self.spans.append(frame.span)
        if frame.parent is None:
            self._finish(frame.span)

    def _finish(self, root: Span) -> None:
        attributes = self.root_attributes
        if self.declared_conversation not in (None, attributes.get(Attribute.CONVERSATION)):
            attributes[Attribute.CONVERSATION] = self.declared_conversation
            attributes.pop(Attribute.CONTINUES, None)
        root.attributes.update(attributes)
        if self.is_kept and not self.is_kept(attributes.get(Attribute.CONVERSATION)):
            self._sink = discard
        note_environment()
        if VAULT.additions != self._secrets_met:  # one may have been seen before it was known
            for span in self.spans:
                _hide_known_secrets(span)
        self.finished = True
        self._sink(self.spans)


class SilentRun(Run):
    """A run that stores nothing, for an unwanted trace in a process that follows a plan."""

    is_silent = True

    def __init__(self) -> None:
        super().__init__(discard)
        self.tracer = None

    def decide(self, frame: Frame) -> None:
        self.declared_conversation = self.declared_conversation or conversations.ambient()

    def closed(self, frame: Frame) -> None:
        self.finished |= frame.parent is None


class Frame:
    """An open span: one call in progress, with what its run has decided to do with it.

    Use as: if `served`, hand on `serve()`. Otherwise run the call inside `with frame:`, then hand
    on `finish(result)` or report `fail(error)`.
    """

    records = is_wanted = True
    is_read_whole = False
    """Set by an adapter that must see all of a stream before the app sees any."""
    reach: Digests | None = None
    _ready: Sequence[Any] = ()

    def __init__(self, call: Call, run: Run, parent: Frame | None, form: Form = "value") -> None:
        self.call = call
        self.run = run
        self.form = form
        self.served = False
        self.rewrite: Callable[[Tree], Tree] | None = None
        self.dissolved = False
        self.only_fills_gaps = False
        self.paid = False
        self.given = call.input
        self._output: Tree = None
        self._raises = False
        self._tokens: list[tuple[Token[Frame | None], object, Callable[[], None] | None]] = []

        self.replaces = parent if parent and parent.call.defers and call.kind == "model" else None
        self.parent: Frame | None = self.replaces.parent if self.replaces else parent
        around = self.parent.span if self.parent else None
        replaced = self.replaces.span if self.replaces else None
        self.span: Span = new_span(call, run.trace_id, around, replaced, not run.is_silent)
        self._mirror = None
        if self.replaces:
            self.replaces.dissolved = True
            self.span.attributes[Attribute.VIA] = self.replaces.call.name
        elif call.kind == "model":
            for outer in self.ancestors():
                outer.span.model_calls = 0
        self._cuts: Cuts | None = None
        if rollout := Run.rollout:
            try:
                self._cuts = rollout.cutter_for(self)
                if self._cuts and call.kind == "model":
                    self._cuts.edit_request(call, self.span)
            except Exception as fault:
                contain(fault, f"the plan at {self.span.name}", run)
        if call.kind == "model" and not (self.replaces and self.replaces.call.is_edited):
            run.edit_request(call, self.span)
            self.span.model = call.model
        self.input_problem: str | None = None
        if not run.is_silent:
            self.span.input, self.input_problem = encode(call.input)
        if run.tracer and not call.defers:
            self._mirror = mirror.start(run.tracer, self.span)

    def decide(self) -> None:
        """Settle what happens to the call: by the app's plan, if any, and then by the run."""
        if self._cuts:
            try:
                self._cuts.decide(self)
            except Exception as fault:
                contain(fault, f"the plan at {self.span.name}", self.run)
        if not self.served:
            self.run.decide(self)

    def skip(self, output: Tree) -> None:
        """Have the call answered with `output`. If this raises, the call is executed after all."""
        self._ready = [self._hand_on(output)]
        self.served, self.span.source, self.span.model_calls = True, "skipped", 0

    @property
    def unedited_input(self) -> str:
        """The call's input as the app gave it, as JSON."""
        return encode(self.given).text if self.call.is_edited else self.span.input or "null"

    def ancestors(self) -> Iterator[Frame]:
        frame = self.parent
        while frame is not None:
            yield frame
            frame = frame.parent

    @property
    def component(self) -> Frame:
        """The innermost component that this is or is in, or else the root."""
        return next(f for f in (self, *self.ancestors()) if f.span.role != "call")

    @property
    def is_declared(self) -> bool:
        """Whether this is, or is in, a call whose side effects were declared, as some or none."""
        parent = self.parent
        return parent is not None and (self.call.side_effects is not None or parent.is_declared)

    @property
    def outside_call(self) -> Frame | None:
        """The innermost call of a model, tool or retriever that this is or is in."""
        parent = self.parent
        return parent and (self if self.call.kind in OUTSIDE_KINDS else parent.outside_call)

    @property
    def is_outside(self) -> bool:
        """Whether this is, or is in, an outside call, whose requests are its own business."""
        return self.outside_call is not None

    @property
    def buffered(self) -> bool:
        """Whether a stream must be read to its end before any of it is handed on."""
        return self.is_read_whole or self.rewrite is not None or self.span.source == "new"

    def __enter__(self) -> None:
        leave = self.run.entering(self) if self.run.oversight else None
        mirror_token = self._mirror and mirror.attach(self._mirror)
        self._tokens.append((open_frame.set(self), mirror_token, leave))

    def __exit__(self, *_: object) -> None:
        token, mirror_token, leave = self._tokens.pop()
        if mirror_token:
            mirror.detach(mirror_token)
        open_frame.reset(token)
        if leave:
            leave()

    def answer_with(self, output: Tree, *, raises: bool = False) -> None:
        """Have the call served with `output`, and not executed. This is for runs to call."""
        self.served, self._output, self._raises = True, output, raises

    async def serve_async(self) -> Any:
        """Do as `serve` does, but wait for the call's turn without blocking the event loop."""
        while self.run.is_early(self):
            await sys.modules["asyncio"].sleep(_POLL_SECONDS)
        return self.serve()

    def serve(self) -> Any:
        """Return or raise what `answer_with` set, after any rewrite, and end the span.

        Unless on an event loop, it first waits for calls that ended before this one when recorded.
        """
        while self.run.is_early(self) and not _is_on_a_loop():
            time.sleep(_POLL_SECONDS)
        try:
            if self._raises:
                error = decode(self._output, lenient=True)
                if not isinstance(error, Exception):
                    self.run.stop(f"the error that {self.span.name} raised cannot be rebuilt")
            else:
                result = self._ready[0] if self._ready else self._hand_on(self._output)
        except Exception as fault:
            contain(fault, self.span.name, self.run)
        if self._raises:
            self.fail(error)
            raise error
        self._close()
        return result

    def finish(self, result: Any, *, partial: bool = False) -> Any:
        """End the span with its result, and return what the app should get, which may be masked.

        `partial`: the reader left the stream early.
        """
        try:
            if not self.dissolved and (self.rewrite or not self.run.is_silent):
                result = self._capture(result, partial)
        except Exception as fault:
            self.span.unreplayable = f"recording it raised {type(fault).__name__}"
            contain(fault, self.span.name, self.run)
        self._close()
        return result

    def _capture(self, result: Any, partial: bool) -> Any:
        span, shape = self.span, self.call.shape
        contribution = shape.capture(result)
        scrub = scrubbed_stream if "stream" in self.form else scrubbed_output
        span.output, span.unreplayable = encode(contribution, scrub)
        if partial:
            span.attributes[Attribute.PARTIAL] = True
        if outage := shape.outage(contribution):
            span.error = outage
            span.attributes[Attribute.OUTAGE] = True
            return result
        if span.model_calls and (usage := shape.usage(contribution)):
            span.input_tokens = usage.input_tokens
            span.output_tokens = usage.output_tokens
            span.cached_tokens = usage.cached_tokens
        if self.rewrite is None:
            return result
        span.attributes[Attribute.UNMASKED] = span.output
        return self._hand_on(json.loads(span.output))

    def _hand_on(self, original: Tree) -> Any:
        output = self.rewrite(original) if self.rewrite else original
        self.span.output = stored = dumps(output)
        if self.call.kind != "model" and has_stand_in(dumps(original) if self.rewrite else stored):
            self.run.lend(original, output)
        if has_stand_in(stored):
            output = revealed(output)
        shape, contribution = self.call.shape, decode(output)
        return shape.restore(
            shape.filling_gaps(contribution) if self.only_fills_gaps else contribution
        )

    def fail(self, error: BaseException, *, outage: bool = False) -> None:
        """End the span with an error. `outage`: the service could not be reached."""
        span = self.span
        if span.end_ns:
            return
        span.error = describe_error(error)
        if (
            self.call.kind in OUTSIDE_KINDS
            and not self.run.is_silent
            and isinstance(error, Exception)
        ):
            span.attributes[Attribute.RAISED] = encode(error).text
        if outage:
            span.attributes[Attribute.OUTAGE] = True
        self._close()

    def _close(self) -> None:
        span = self.span
        if span.end_ns:
            return
        span.end_ns = clock.now_ns()
        if self.form != "value":
            span.attributes.setdefault(Attribute.FORM, self.form)
        if self.input_problem and (self.parent is None or span.kind in OUTSIDE_KINDS):
            span.unreplayable = f"its input was not stored whole: {self.input_problem}"
        try:
            try:
                if self._mirror:
                    mirror.end(self._mirror, span)
            finally:  # a fault in the app's provider must not leave a hole in the trace
                self.run.closed(self)
        except Exception as fault:
            contain(fault, span.name, self.run)


def note_peer(span: Span, attribute: str, peer: str) -> None:
    """Add a peer to a span's list of them. A native store may write thousands of files."""
    known = span.attributes.get(attribute, ())
    if sum(each.startswith("file ") for each in known) < _MOST_FILES or peer[:5] != "file ":
        span.attributes[attribute] = sorted({peer, *known})


def _is_on_a_loop() -> bool:
    """Whether this thread runs an event loop, where waiting would hold up what is waited for."""
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and asyncio._get_running_loop() is not None


def contain(error: Exception, where: str, run: Run | None) -> None:
    """Handle a fault in tracemask's own code: log it once in a recording, or stop a replay.

    The fault must not reach a real run. A replay ends on it, or it would pass for evidence.
    """
    if isinstance(error, ReplayStopped):
        raise error
    if run is not None and run.replaying:
        run.stop(f"tracemask failed at {where}: {type(error).__name__}: {error}")
    if (where, type(error)) not in _reported:
        _reported.add((where, type(error)))
        _log.warning("tracemask could not record %s; the app goes on", where, exc_info=error)


def _hide_known_secrets(span: Span) -> None:
    span.input, span.output, span.error = (
        text and VAULT.hide(text) for text in (span.input, span.output, span.error)
    )
    texts = {key: value for key, value in span.attributes.items() if isinstance(value, str)}
    span.attributes.update({key: VAULT.hide(text) for key, text in texts.items()})


def describe_error(error: BaseException) -> str:
    """Return "Type: message" without secrets, or just the type if the message cannot be read."""
    try:
        return valid_unicode(scrubbed(f"{type(error).__name__}: {error}", is_error=True))
    except Exception:
        return type(error).__name__
