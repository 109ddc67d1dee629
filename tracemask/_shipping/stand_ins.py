"""What a deleted step returns, as a fixed form whose gaps are filled from the step's input."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tracemask._interventions.intervention import OutputEdit, Site, Unmaskable
from tracemask._values import content
from tracemask._values.encoding import Tree

_GAP = "(input)"
"""The only key of a gap. Its value is a path into the input."""
_TIMES = ("date", "datetime", "time")
_NO_ID = "00000000-0000-0000-0000-000000000000"
_ENOUGH_CALLS = 4
Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Filled(OutputEdit):
    """An edit that answers a step with a form, as `apply` would."""

    form: str
    """As JSON."""

    def apply(self, output: Tree, site: Site) -> Tree:
        return filled(json.loads(self.form), json.loads(site.frame.span.input or "null"))


def filled(form: Tree, given: Tree) -> Tree:
    """Return the form with its gaps filled. Raises `Unmaskable` if the input lacks a part."""
    if isinstance(form, list):
        return [filled(each, given) for each in form]
    if not isinstance(form, dict):
        return form
    if _GAP in form:
        return _at(given, form[_GAP])
    return {key: filled(each, given) for key, each in form.items()}


def classes(tree: Tree) -> set[str]:
    """The tags and classes that decoding a value, or a form, would use."""
    tagged = (node for node in content.nodes(tree) if isinstance(node, dict) and "$" in node)
    return {json.dumps([node["$"], node.get("type")]) for node in tagged}


def form_of(given: Sequence[Tree], gave: Sequence[Tree]) -> Tree:
    """Return the form of some calls' outputs, or None if they have none in common.

    A part that is always at one place in the input becomes a gap. Any other that varies is
    blanked, as is all content, so that the form holds nothing of a trace.
    """
    if len(given) < _ENOUGH_CALLS:
        return None
    said: set[Tree] = set()
    content.edit_content(gave[0], said.add)

    def common(parts: Sequence[Tree]) -> Tree:
        first = parts[0]
        is_fixed = all(each == first for each in parts)
        if not is_fixed:
            places = (set(_paths(whole, part)) for whole, part in zip(given, parts, strict=True))
            if shared := set.intersection(*places):
                return {_GAP: list(min(shared, key=lambda path: (len(path), str(path))))}
        if any(type(each) is not type(first) for each in parts):
            return None
        if isinstance(first, list):
            is_even = all(len(each) == len(first) for each in parts)
            return [common(each) for each in zip(*parts, strict=True)] if is_even else []
        if not isinstance(first, dict):
            is_kept = is_fixed and not (isinstance(first, str) and first in said)
            return first if is_kept else type(first)()
        if content.tag_of(first) in _TIMES:
            return None
        if content.tag_of(first) == "uuid":
            return first | {"text": _NO_ID}
        keys = (key for key in first if all(key in each for each in parts))
        return {key: common([each[key] for each in parts]) for key in keys}

    return common(gave)


def _paths(whole: Tree, part: Tree, path: Path = ()) -> Iterator[Path]:
    """Yield each place of a part. Lists count from the end, where the latest message stays."""
    if whole == part:
        yield path
    elif isinstance(whole, dict):
        for key, each in whole.items():
            yield from _paths(each, part, (*path, key))
    elif isinstance(whole, list):
        for place, each in enumerate(whole, -len(whole)):
            yield from _paths(each, part, (*path, place))


def _at(whole: Tree, path: Path) -> Tree:
    try:
        for key in path:
            whole = whole[key]
    except (LookupError, TypeError):
        raise Unmaskable("its input lacks a part that it is to hand on") from None
    return whole
