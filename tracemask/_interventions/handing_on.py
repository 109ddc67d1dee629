"""What a component would hand on if it left its input alone."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

from tracemask._values import content
from tracemask._values.classes import ARGUMENTS
from tracemask._values.encoding import Tree
from tracemask_collector.spans import Span


def passthrough(input: Tree, output: Tree) -> Tree:
    """The argument that `output` looks like an edit of, or None."""
    if body := body_field(output):
        passed = passthrough(input, output["fields"][body])
        return None if passed is None else with_field(content.empty(output), body, passed)
    candidates = [input]
    if content.tag_of(input) == "object" and input["type"] == ARGUMENTS:
        candidates = list(input["fields"]["named"].values())
    passed = _most_alike(candidates, output)
    return _passed_by_key(input, output) if passed is None else passed


def _passed_by_key(state: Tree, update: Tree) -> Tree:
    """For an update of a state: each key gets the value it had, or else the one it came from."""
    if content.tag_of(state) == "object" and content.declared_parts(state) is None:
        state = state["fields"]
    if not all(isinstance(tree, dict) and "$" not in tree for tree in (state, update)):
        return None
    passed = {
        key: _most_alike([state[key]] if state.get(key) else state.values(), value)
        for key, value in update.items()
    }
    return None if None in passed.values() else passed


def _most_alike(candidates: Iterable[Tree], output: Tree) -> Tree:
    words = _words(output)

    def overlap(candidate: Tree) -> float:
        others = _words(candidate)
        return len(words & others) / (len(words | others) + 1)

    return max((c for c in candidates if _same_shape(c, output)), key=overlap, default=None)


def could_be_a_filter(call: Span) -> bool:
    """Whether its output may be its input with something taken out, as a scrubber's is."""
    given, output = (json.loads(text or "null") for text in (call.input, call.output))
    if (passed := passthrough(given, output)) is None or passed == output:
        return False
    before, after = _words(passed), _words(output)
    is_text = isinstance(content.plain(output), str)
    return not is_text or len(before) > 2 * len(after) or len(before & after) * 2 >= len(after)


def hands_on_its_input(call: Span) -> bool:
    given, output = (json.loads(text or "null") for text in (call.input, call.output))
    return bool(output) and passthrough(given, output) == output


def changed_keys(call: Span) -> set[str]:
    """Of a state, an update or a record that it returned: those that it was not given so."""
    earlier = fields_given(call)

    def keys(tree: Tree) -> set[str]:
        if content.tag_of(tree) == "tuple" and call.adapter != "component":
            return {key for update in tree["items"] for key in keys(update)}
        if parts := content.declared_parts(tree):
            is_command = parts.steering and len(parts.content) == 1
            return keys(tree["fields"].get(parts.content[0])) if is_command else set()
        return {key for key, value in _members(tree).items() if earlier.get(key, ...) != value}

    return keys(json.loads(call.output or "null"))


def fields_given(call: Span) -> dict[str, Tree]:
    """The fields of whatever it was given."""
    input = json.loads(call.input or "null")
    states = [input]
    if content.tag_of(input) == "object" and input["type"] == ARGUMENTS:
        states = [input["fields"]["named"], *input["fields"]["named"].values()]
    return {key: held for state in states for key, held in _members(state).items() if held}


def undone(call: Span, output: Tree) -> Tree:
    """`output`, with each field that an argument had too as it was there.

    A framework's dicts are its state, and its adapter sees to those in `Shape.filling_gaps`.
    """
    earlier = fields_given(call)

    def restored(members: dict[str, Tree]) -> dict[str, Tree]:
        return {key: earlier[key] if key in earlier else undo(v) for key, v in members.items()}

    def undo(tree: Tree) -> Tree:
        match content.tag_of(tree):
            case "tuple":
                return tree | {"items": list(map(undo, tree["items"]))}
            case "object" if content.declared_parts(tree) is None:
                return tree | {"fields": restored(tree["fields"])}
            case None if isinstance(tree, dict) and call.adapter == "component":
                return restored(tree)
        return tree

    return undo(output)


def _members(tree: Tree) -> dict[str, Tree]:
    """Of a dict or an object."""
    if content.tag_of(tree) == "object":
        tree = tree["fields"]
    return tree if isinstance(tree, dict) and "$" not in tree else {}


def body_field(output: Tree) -> str | None:
    parts = content.declared_parts(output)
    return parts.body if parts else None


def with_field(output: Tree, name: str, value: Tree) -> Tree:
    return output | {"fields": output["fields"] | {name: value}}


def _same_shape(one: Tree, other: Tree) -> bool:
    # A message's text may be of a subclass of str.
    one, other = (t["value"] if content.tag_of(t) == "subclass" else t for t in (one, other))
    if type(one) is not type(other) or one is None or isinstance(one, bool):
        return False
    if isinstance(one, list):
        return not (one and other) or _same_shape(one[0], other[0]) or _is_part(other[0], one[0])
    if isinstance(one, dict):
        if "$" in one:
            return (one["$"], one.get("type")) == (other.get("$"), other.get("type"))
        return set(one) == set(other)
    return True


def _is_part(part: Tree, whole: Tree) -> bool:
    is_dicts = all(isinstance(tree, dict) and "$" not in tree for tree in (part, whole))
    return is_dicts and part.keys() < whole.keys()


def _words(tree: Tree) -> set[str]:
    return set(re.findall(r"\w+", json.dumps(content.plain(tree)).lower()))
