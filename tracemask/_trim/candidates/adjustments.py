"""What else an edit changes in a step's requests, in words, so that the user changes it too."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tracemask._interventions.intervention import RequestEdit
from tracemask._llm.dialects import DIALECTS
from tracemask._llm.request import ModelRequest
from tracemask._trim.cuts import Cut, Cuts


def adjustments(requests: Sequence[ModelRequest], edit: RequestEdit) -> tuple[str, ...]:
    """List the settings and cache marks that an edit changes, besides what it is named for."""
    pairs = ((request, edit.apply(request)) for request in requests if request.api)
    return tuple(dict.fromkeys(said for old, new in pairs for said in _differences(old, new)))


def beside_its_model(cut: Cut, plan: Cuts) -> Cut:
    """Restate an `effort` cut for the model that the plan gives its step."""
    effort = cut.interventions[0]
    swaps = (each for other in plan if other.kind == "model" for each in other.interventions)
    swap = next((each.edit for each in swaps if each.target == effort.target), None)
    if cut.kind != "effort" or not isinstance(swap, RequestEdit):
        return cut
    assert isinstance(effort.edit, RequestEdit)
    requests = list(map(swap.apply, cut.requests))
    level = effort.edit.apply(requests[0]).effort or cut.value
    return replace(cut, value=level, adjustments=adjustments(requests, effort.edit))


def _differences(old: ModelRequest, new: ModelRequest) -> Iterator[str]:
    dialect = DIALECTS[str(old.api)]
    if new.limit_key != old.limit_key:
        yield f"rename `{old.limit_key}` to `{new.limit_key}`"
    values: list[tuple[str | None, object, object]]
    values = [(new.limit_key, old.output_limit, new.output_limit)]
    values += [(dialect.effort, old.effort, new.effort)] if new.model != old.model else []
    values += [(p, old.settings.get(n), new.settings.get(n)) for n, p in dialect.settings.items()]
    for path, was, value in values:
        if value != was:
            yield f"drop `{path}`" if value is None else f"set `{path}` to `{json.dumps(value)}`"
    if _marked(new) - _marked(old):
        yield "move the cache mark to what precedes it"


def _marked(request: ModelRequest) -> set[object]:
    """The tools and messages that carry a cache mark."""
    tools = (tool.name for tool in request.tools if tool.cache_mark)
    return {*tools, *(id(message.original) for message in request.messages if message.cache_marks)}
