"""A new span's place in its trace, its name, and where it is in the app's source."""

from __future__ import annotations

from tracemask._llm.hosted import hosted_writes
from tracemask._source.locations import built_at, called_at, defined_at
from tracemask._source.usercode import call_site
from tracemask._tracing import clock, ids
from tracemask._tracing.calls import Call
from tracemask_collector.spans import NOT_GENERATING, Attribute, Role, Span
from tracemask_collector.texts import valid_unicode

_MAX_BUILT = 4096
_built: dict[tuple[type, str, str | None], str | None] = {}
"""Where components were made, by class, name and where they were called."""


def new_span(
    call: Call, trace_id: str, around: Span | None, replaced: Span | None, is_stored: bool = True
) -> Span:
    """Make the span for `call`, with its role, name and location.

    `replaced` is the span of a framework's model, whose name and location this one takes.
    """
    path: tuple[str, ...] = ()
    role: Role = "root"
    if around is not None:
        path = (*around.path, around.name) if around.role == "component" else around.path
        is_charged = call.plumbing or (call.kind == "model" and path)
        role = "call" if is_charged and not _is_asked_by_tool(call, around) else "component"
    name = replaced.name if replaced else valid_unicode(_name(call, around, path, role))
    attributes = dict(call.attributes or ())
    if call.kind == "model" and call.adapter == "http" and (hosted := hosted_writes(call.input)):
        attributes[Attribute.HOSTED], call.side_effects = hosted, True
    if name != call.name:
        attributes[Attribute.LABEL] = call.name
    outer = replaced or around
    location = outer.attributes.get(Attribute.LOCATION) if outer else None
    try:  # noqa: SIM105 (`suppress` costs each span more)
        location = (
            location if replaced or not is_stored else _location(call, name, location, trace_id)
        )
    except Exception:  # the app's objects may raise at a look, and a span can do without
        pass
    if location:
        attributes[Attribute.LOCATION] = location
    parent_id = around.span_id if around else None
    span = Span(trace_id, ids.span_id(), parent_id, name, call.kind, role, clock.now_ns(), 0, path)
    # Not as keywords, which make the constructor of so many fields twice as slow.
    span.adapter, span.side_effects, span.attributes = call.adapter, call.side_effects, attributes
    span.model, span.model_calls = call.model, int(call.kind == "model")
    return span


def _is_asked_by_tool(call: Call, around: Span) -> bool:
    """Whether a tool component makes this model call to generate something.

    A tool that must stay may still do without its model, so that call gets its own verdict.
    """
    is_in_tool = around.kind == "tool" and around.role == "component"
    operation = (call.attributes or {}).get(Attribute.OPERATION)
    return is_in_tool and not call.plumbing and operation not in NOT_GENERATING


def _name(call: Call, around: Span | None, path: tuple[str, ...], role: Role) -> str:
    """Return a span's name: the call's own, prefixed where it needs telling from others."""
    if around is None:
        is_bare_request = call.anonymous and call.adapter == "http"
        return "/".join([*call_site(), call.name]) if is_bare_request else call.name
    if role == "call" or (call.kind == "model" and path):
        return "/".join([*path[-1:], call.name])
    place = [call.place] if call.place else []
    if call.anonymous:
        return "/".join([*path[-1:], *(place or call_site()), call.name])
    name = "/".join([*place, call.name])
    if name == around.name and call.kind != around.kind and around.role == "component":
        return f"{name}/{name}"
    return name


def _location(call: Call, name: str, enclosing: str | None, trace_id: str) -> str | None:
    """Return where in the app's source a component is defined, built or else called."""
    if call.function is not None:
        return defined_at(call.function, trace_id)
    made, caller = call.built or call.target, called_at()
    # One model serves many components, so the line that calls it says more.
    if made is None or (caller and call.kind == "model"):
        return caller or enclosing
    key = (type(made), name, caller or enclosing)
    if key not in _built and len(_built) < _MAX_BUILT:
        _built[key] = built_at(made, call.name, caller or enclosing or "")
    return _built.get(key) or caller or enclosing
