"""An open span: its name, its place in the trace, and how it ends."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import Token
from functools import cached_property
from typing import Any

from tracemask._llm.request import NotEditable, RequestEdit
from tracemask._source.locations import built_at, called_at, defined_at, user_function
from tracemask._source.usercode import call_site
from tracemask._tracing import ids
from tracemask._tracing.calls import Call, Form
from tracemask._tracing.context import active_run, open_frame
from tracemask._tracing.export import mirror
from tracemask._tracing.runs import ReplayStopped, Run, discard
from tracemask._tracing.sampling.sampler import Keeps
from tracemask._values.decoding import decode
from tracemask._values.encoding import Tree, dumps, encode
from tracemask._values.secrets import without_url_credentials
from tracemask_collector.spans import OUTSIDE_KINDS, Attribute, Role, Span
from tracemask_collector.texts import valid_unicode

_log = logging.getLogger("tracemask")
_MAX_BUILT = 4096
_built: dict[tuple[type, str, str | None], str | None] = {}
"""Where components were made, by class, name and where they were called."""
_reported: set[tuple[str, type]] = set()


def contain(error: Exception, where: str, run: Run | None) -> None:
    """Keep a fault of ours from a real run. A replay ends on it, or it would pass for evidence."""
    if isinstance(error, ReplayStopped):
        raise error
    if run is not None and run.replaying:
        run.stop(f"tracemask failed at {where}: {type(error).__name__}: {error}")
    if (where, type(error)) not in _reported:
        _reported.add((where, type(error)))
        _log.warning("tracemask could not record %s; the app goes on", where, exc_info=error)


class contained:
    """`contain` for a block: if it raises, a recording goes on after it, and a replay stops."""

    def __init__(self, where: str) -> None:
        self._where = where

    def __enter__(self) -> None:
        return None

    def __exit__(self, _type: object, fault: BaseException | None, _traceback: object) -> bool:
        if not isinstance(fault, Exception):
            return False
        contain(fault, self._where, active_run())
        return True


def describe_error(error: BaseException) -> str:
    try:
        return valid_unicode(without_url_credentials(f"{type(error).__name__}: {error}"))
    except Exception:
        return type(error).__name__


class Frame:
    """Use as: if `served`, hand on `serve()`. Otherwise run the call inside `with frame:`, then
    hand on `finish(result)` or report `fail(error)`."""

    records = is_wanted = True

    def __init__(self, call: Call, run: Run, parent: Frame | None, form: Form = "value") -> None:
        self.call = call
        self.run = run
        self.form = form
        self.served = False
        self.rewrite: Callable[[Tree], Tree] | None = None
        self.dissolved = False
        self.only_fills_gaps = False
        self.paid = False
        self._is_edited = False
        self._output: Tree = None
        self._raises = False
        self._tokens: list[tuple[Token[Frame | None], object]] = []

        self.replaces = parent if parent and parent.call.defers and call.kind == "model" else None
        self.parent: Frame | None = self.replaces.parent if self.replaces else parent
        self.span = self._open_span()
        self._mirror = None
        if self.replaces:
            self.replaces.dissolved = True
            self.span.attributes[Attribute.VIA] = self.replaces.call.name
        elif call.kind == "model":
            for outer in self.ancestors():
                outer.span.model_calls = 0
        self.span.input, self.input_problem = encode(call.input)
        if run.tracer and not call.defers:
            self._mirror = mirror.start(run.tracer, self.span)

    def _open_span(self) -> Span:
        call, parent = self.call, self.parent
        path: tuple[str, ...] = ()
        role: Role = "root"
        if parent is not None:
            around = parent.span
            path = (*around.path, around.name) if around.role == "component" else around.path
            is_charged = call.plumbing or (call.kind == "model" and path)
            role = "call" if is_charged else "component"
        name = self.replaces.span.name if self.replaces else valid_unicode(self._name(path, role))
        attributes = dict(call.attributes or ())
        if name != call.name:
            attributes[Attribute.LABEL] = call.name
        with suppress(
            Exception
        ):  # the app's objects may raise at a look, and a span can do without
            if location := self._location(name):
                attributes[Attribute.LOCATION] = location
        return Span(
            trace_id=self.run.trace_id,
            span_id=ids.span_id(),
            parent_id=parent.span.span_id if parent else None,
            name=name,
            kind=call.kind,
            role=role,
            start_ns=time.time_ns(),
            path=path,
            adapter=call.adapter,
            side_effects=call.side_effects,
            model=call.model,
            model_calls=int(call.kind == "model"),
            attributes=attributes,
        )

    def _name(self, path: tuple[str, ...], role: Role) -> str:
        call = self.call
        if self.parent is None:
            return call.name
        if role == "call":
            return "/".join([*path[-1:], call.name])
        place = [call.place] if call.place else []
        if call.anonymous:
            return "/".join([*path[-1:], *(place or call_site()), call.name])
        name = "/".join([*place, call.name])
        around = self.parent.span
        if name == around.name and call.kind != around.kind and around.role == "component":
            return f"{name}/{name}"
        return name

    def _location(self, name: str) -> str | None:
        call, around = self.call, self.replaces or self.parent
        inherited: str | None = around.span.attributes.get(Attribute.LOCATION) if around else None
        if self.replaces:
            return inherited
        made = call.built or call.target
        if around is None and self.run.entry is not None:
            made = self.run.entry
            call.function = user_function(made)
        if call.function is not None:
            return defined_at(call.function)
        caller = called_at()
        # One model serves many components, so the line that calls it says more.
        if made is None or (caller and call.kind == "model"):
            return caller or inherited
        key = (type(made), name, caller or inherited)
        if key not in _built and len(_built) < _MAX_BUILT:
            _built[key] = built_at(made, call.name)
        return _built.get(key) or caller or inherited

    def edit_request(self, edit: RequestEdit) -> bool | None:
        """For runs, before the call is made or served: send the model another request.

        Says whether the request changed. None: it cannot be read, or that edit cannot be written.
        """
        if self.replaces and self.replaces._is_edited:
            return True
        if self.call.edit is None:
            return None
        try:
            edited = self.call.edit(edit)
        except NotEditable:
            return None
        if edited is None:
            return False
        call, self._is_edited = self.call, True
        call.input, call.edit, call.target = edited.input, edited.edit, edited.target
        call.model = self.span.model = edited.model
        self.span.input, self.input_problem = encode(call.input)
        return True

    def ancestors(self) -> Iterator[Frame]:
        frame = self.parent
        while frame is not None:
            yield frame
            frame = frame.parent

    @property
    def is_outside(self) -> bool:
        """Whether this is in a model, tool or retriever, whose own requests are its business."""
        return any(
            frame.parent is not None and frame.call.kind in OUTSIDE_KINDS
            for frame in (self, *self.ancestors())
        )

    @property
    def buffered(self) -> bool:
        """Whether a stream must be read to its end before any of it is handed on."""
        return self.rewrite is not None or self.span.source == "new"

    def __enter__(self) -> None:
        self._tokens.append((open_frame.set(self), self._mirror and mirror.attach(self._mirror)))

    def __exit__(self, *_: object) -> None:
        token, mirror_token = self._tokens.pop()
        if mirror_token:
            mirror.detach(mirror_token)
        open_frame.reset(token)

    def answer_with(self, output: Tree, *, raises: bool = False) -> None:
        """For runs: do not execute the call."""
        self.served, self._output, self._raises = True, output, raises

    def serve(self) -> Any:
        try:
            if self._raises:
                error = decode(self._output, lenient=True)
                if not isinstance(error, Exception):
                    self.run.stop(f"the error that {self.span.name} raised cannot be rebuilt")
            else:
                output = self.rewrite(self._output) if self.rewrite else self._output
                result = self._hand_on(output)
        except Exception as fault:
            contain(fault, self.span.name, self.run)
        if self._raises:
            self.fail(error)
            raise error
        self._close()
        return result

    def finish(self, result: Any, *, partial: bool = False) -> Any:
        """End the span. `partial`: the reader left the stream early."""
        try:
            if not self.dissolved:
                result = self._capture(result, partial)
        except Exception as fault:
            self.span.unreplayable = f"recording it raised {type(fault).__name__}"
            contain(fault, self.span.name, self.run)
        self._close()
        return result

    def _capture(self, result: Any, partial: bool) -> Any:
        span, shape = self.span, self.call.shape
        contribution = shape.capture(result)
        span.output, span.unreplayable = encode(contribution)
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
        return self._hand_on(self.rewrite(json.loads(span.output)))

    def _hand_on(self, output: Tree) -> Any:
        self.span.output = dumps(output)
        shape, contribution = self.call.shape, decode(output)
        return shape.restore(
            shape.filling_gaps(contribution) if self.only_fills_gaps else contribution
        )

    def fail(self, error: BaseException, *, outage: bool = False) -> None:
        """End the span. `outage`: the service could not be reached."""
        span = self.span
        if span.end_ns:
            return
        span.error = describe_error(error)
        if self.call.kind in OUTSIDE_KINDS and isinstance(error, Exception):
            span.attributes[Attribute.RAISED] = encode(error).text
        if outage:
            span.attributes[Attribute.OUTAGE] = True
        self._close()

    def _close(self) -> None:
        span = self.span
        if span.end_ns:
            return
        span.end_ns = time.time_ns()
        if self.form != "value":
            span.attributes[Attribute.FORM] = self.form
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


class Placeholder(Frame):
    """Stands where a root would, and records nothing. It holds sampling's choice for its inside.

    With `is_kept`, a trace may start there. Without, none does.
    """

    records = served = dissolved = buffered = False
    parent = replaces = rewrite = _mirror = None

    def __init__(self, call: Call, is_kept: Keeps | None = None) -> None:
        self.call = call
        self.is_kept = is_kept
        self.is_wanted = is_kept is not None
        self._tokens = []

    # Made only for an adapter that asks.
    @cached_property
    def run(self) -> Run:  # type: ignore[override]
        return Run(discard)

    @cached_property
    def span(self) -> Span:  # type: ignore[override]
        return self._open_span()

    def _location(self, name: str) -> None:
        return None

    def finish(self, result: Any, *, partial: bool = False) -> Any:
        return result

    def fail(self, error: BaseException, *, outage: bool = False) -> None:
        return None
