"""A step behind the app's own `lru_cache` would run in no replay, and so could not be masked."""

from __future__ import annotations

import functools
import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tracemask._interventions.outputs import Outputs
from tracemask._source.locations import defined_at, user_function
from tracemask_collector.spans import Attribute, Span

if TYPE_CHECKING:
    from tracemask._replay.trials import Turn

_EVERY_INPUT = 3
"""What ran in fewer traces is fetched once a process, and the other traces count on its cache."""


class Memos:
    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs

    def find(self, unmasked: Turn) -> bool:
        """Whether this replay shows some for the first time. Its recording then holds them."""
        recording = unmasked.run.recording
        if recording.memos is not None:
            return False
        replayed = {span.name for span in unmasked.spans()}
        steps = (s for s in recording.spans if s.role == "component" or s.model_calls)
        hidden = [s for s in steps if s.name not in replayed and self._runs_for_each_input(s)]
        candidates = self._all if hidden else ()
        recording.memos = [memo for memo in candidates if any(_hides(memo, s) for s in hidden)]
        return bool(recording.memos)

    def _runs_for_each_input(self, span: Span) -> bool:
        traces = {id for output in self._outputs.of(span.name) for id in output.trace_ids}
        return len(traces) >= _EVERY_INPUT

    @functools.cached_property
    def _all(self) -> list[Any]:
        memos = (each for each in gc.get_objects() if type(each) is functools._lru_cache_wrapper)
        return [memo for memo in memos if user_function(memo)]


def _hides(memo: Any, span: Span) -> bool:
    """Only such a cache is emptied. Another may hold a connection, or a session's history."""
    place = defined_at(user_function(memo) or memo)
    return place in (
        span.attributes.get(Attribute.LOCATION),
        *span.attributes.get(Attribute.CALLERS, ()),
    )


@contextmanager
def emptied(memos: Iterable[Any]) -> Iterator[None]:
    """Afterwards too, or the real app would be handed a masked value."""
    for memo in memos:
        memo.cache_clear()
    try:
        yield
    finally:
        for memo in memos:
            memo.cache_clear()
