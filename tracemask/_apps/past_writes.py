"""Which inputs wrote, or may have written, when they were recorded.

A trace may have written if it holds:

- a declared side effect, or a known client's write;
- an HTTP request to anything but a model, or an undeclared tool that was not seen to only read;
- traffic that cannot be read;
- writes that were not watched, as under `instrument`.

A run that is killed leaves no trace. Its input is run again only if the app has other traces, and
none of them holds any of those.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tracemask._apps import stored_traces
from tracemask._options import Names
from tracemask._values.names import matches
from tracemask_collector.spans import Attribute, Span
from tracemask_collector.store import AMONG, Store


def possible_write(spans: Iterable[Span], side_effects: Names) -> str | None:
    """Name the first thing in a run that wrote or may have written, if there is one."""
    for span in spans:
        attributes = span.attributes
        if span.role == "root" and Attribute.WATCHED not in attributes:
            return "its writes were not watched"
        if peers := attributes.get(Attribute.UNREADABLE):
            return str(peers[0])
        is_unknown = span.kind == "tool" and span.side_effects is None
        is_declared = span.side_effects or matches(span.name, side_effects)
        if is_declared or (is_unknown and Attribute.ONLY_READ not in attributes):
            return str(attributes.get(Attribute.LABEL, span.name))
    return None


def past_writes(
    store: Store, app: str, digests: Collection[str] | None, side_effects: Names
) -> dict[str, str]:
    """Return what each of these inputs, or of all, may have written in any trace of the app."""
    own = stored_traces.entries(store, "app = ?", [app])
    inputs = {
        e.trace_id: e.input_digest for e in own if digests is None or e.input_digest in digests
    }
    found: dict[str, str] = {}
    for span in store.each_span(f"trace_id {AMONG}", [",".join(inputs)]) if inputs else ():
        if write := possible_write([span], side_effects):
            found.setdefault(inputs[span.trace_id], write)
    return found


def never_writes(store: Store, app: str, side_effects: Names) -> bool:
    """Whether the app has been recorded to its end, and no trace of it may have written."""
    is_known = stored_traces.entries(store, "app = ? AND NOT failed", [app])
    return bool(is_known) and not past_writes(store, app, None, side_effects)
