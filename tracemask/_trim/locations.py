"""Each model step's own place in the source, in an app that has no components around them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tracemask._experiments.corpus import Input
from tracemask_collector.spans import Attribute


def own_locations(inputs: Sequence[Input]) -> dict[str, str]:
    """Locate the steps that one line of the entry leads to, such as that of a wrapper.

    Each is at the outermost function that leads to no other step, or else at its innermost.
    """
    calls = {
        call.name: call
        for input in inputs
        for recording in input.recordings
        for call in recording.generating_calls()
        if call.role == "component" and call.attributes.get(Attribute.CALLERS)
    }
    lines = Counter(call.attributes.get(Attribute.LOCATION) for call in calls.values())
    uses = Counter(
        each for call in calls.values() for each in {*call.attributes[Attribute.CALLERS]}
    )
    found = {}
    for name, call in calls.items():
        *inner, _entry = call.attributes[Attribute.CALLERS]
        own = [each for each in inner if uses[each] == 1]
        if own and (len(calls) == 1 or lines[call.attributes.get(Attribute.LOCATION)] > 1):
            found[name] = own[0] if len(calls) == 1 else own[-1]
    return found
