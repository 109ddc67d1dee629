"""Masks: what a consumer is given in place of a component's output."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from tracemask._interventions.outputs import Outputs
from tracemask._interventions.paraphrases import NoParaphrase, Paraphraser
from tracemask._llm.client import Unanswered
from tracemask._tracing.frames import Frame
from tracemask._values import content
from tracemask._values.classes import ARGUMENTS
from tracemask._values.decoding import decode
from tracemask._values.encoding import Tree, to_tree
from tracemask._values.names import suggest
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import Span


class Unmaskable(Exception):
    """The mask does not apply to this output. The message says why."""


@dataclass(frozen=True)
class Site:
    """Where a mask is being applied."""

    frame: Frame
    canonical: Callable[[Tree], str]
    outputs: Outputs
    paraphraser: Paraphraser
    seed: str
    """The same in every replay of one input."""

    def is_chunks(self, output: Tree) -> bool:
        return self.frame.form in ("stream", "async_stream") and isinstance(output, list)

    def others(self) -> Iterator[Tree]:
        """What this component returned in any trace, starting at a place that `seed` picks."""
        outputs = self.outputs.of(self.frame.span.name)
        start = zlib.crc32(self.seed.encode()) % max(len(outputs), 1)
        return (output.tree for output in outputs[start:] + outputs[:start])


@dataclass(frozen=True)
class Mask:
    name: str
    apply: Callable[[Tree, Site], Tree]
    runs: bool = True
    """False: the component is not executed, and `apply` is given its recorded output."""
    raises: bool = False
    only_fills_gaps: bool = False
    """It stands for deleting the component, where the app cannot run on an empty value."""


def _null(output: Tree, site: Site) -> Tree:
    return content.null(output, site.frame.call.shape.stop_words)


def _empty(output: Tree, site: Site) -> Tree:
    stop_words = site.frame.call.shape.stop_words
    if site.is_chunks(output):
        return [word for word in stop_words if word in json.dumps(output)]
    return content.empty(output, stop_words)


def _hollow(tree: Tree) -> Tree:
    if isinstance(tree, dict) and "$" not in tree:
        return {key: _hollow(value) for key, value in tree.items()}
    if (parts := content.declared_parts(tree)) and not parts.text:
        fields = {k: _hollow(v) if k in parts.content else v for k, v in tree["fields"].items()}
        return tree | {"fields": fields}
    return content.empty(tree)


def _paraphrase(output: Tree, site: Site) -> Tree:
    frame = site.frame
    try:
        return site.paraphraser.reword(
            output, frame.span.name, frame.call.shape.stop_words, site.is_chunks(output)
        )
    except NoParaphrase as error:
        raise Unmaskable(str(error)) from None
    except Unanswered as error:
        frame.run.stop(str(error))


def _swapping(aspect: Callable[[Tree], Tree]) -> Callable[[Tree, Site], Tree]:
    def swap(output: Tree, site: Site) -> Tree:
        own = site.canonical(aspect(output))
        return next((o for o in site.others() if site.canonical(aspect(o)) != own), output)

    return swap


def _bypass(output: Tree, site: Site) -> Tree:
    if (passed := passthrough(json.loads(site.frame.span.input or "null"), output)) is None:
        raise Unmaskable("its output does not have the shape of its input")
    return passed


def passthrough(input: Tree, output: Tree) -> Tree:
    """The argument that `output` looks like an edit of, or None."""
    if body := _body_field(output):
        passed = passthrough(input, output["fields"][body])
        return None if passed is None else _with_field(content.empty(output), body, passed)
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


def undone(call: Span, output: Tree) -> Tree:
    """`output`, with each field that an argument had too as it was there.

    A framework's dicts are its state, and its adapter sees to those in `Shape.filling_gaps`.
    """
    input = json.loads(call.input or "null")
    states = [input]
    if content.tag_of(input) == "object" and input["type"] == ARGUMENTS:
        states = [input["fields"]["named"], *input["fields"]["named"].values()]
    earlier = {key: held for state in states for key, held in _members(state).items() if held}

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


def _body_field(output: Tree) -> str | None:
    parts = content.declared_parts(output)
    return parts.body if parts else None


def _with_field(output: Tree, name: str, value: Tree) -> Tree:
    return output | {"fields": output["fields"] | {name: value}}


def _same_shape(one: Tree, other: Tree) -> bool:
    # A message's text may be of a subclass of str.
    one, other = (t["value"] if content.tag_of(t) == "subclass" else t for t in (one, other))
    if type(one) is not type(other) or one is None or isinstance(one, bool):
        return False
    if isinstance(one, list):
        return not (one and other) or _same_shape(one[0], other[0])
    if isinstance(one, dict):
        if "$" in one:
            return (one["$"], one.get("type")) == (other.get("$"), other.get("type"))
        return set(one) == set(other)
    return True


def _words(tree: Tree) -> set[str]:
    return set(re.findall(r"\w+", json.dumps(content.plain(tree)).lower()))


def _by_function(function: Callable[[Any], Any]) -> Mask:
    def edit(tree: Tree) -> Tree:
        value = decode(tree)
        try:
            return to_tree(function(value))
        except Exception as error:
            raise Unmaskable(f"the mask function raised {error!r}") from error

    def apply(output: Tree, _site: Site) -> Tree:
        if body := _body_field(output):
            return _with_field(output, body, edit(output["fields"][body]))
        return edit(output)

    return Mask("function", apply)


NULL = Mask("null", _null)
DROP = Mask("drop", _empty, runs=False)
SWAP = Mask("swap", _swapping(lambda output: output))
BYPASS = Mask("bypass", _bypass, runs=False)
PARAPHRASE = Mask("paraphrase", _paraphrase)

# The audit's own. Like `drop`, they leave the component unexecuted.
BLANK = replace(NULL, name="drop-null", runs=False, only_fills_gaps=True)
REPLACE = replace(SWAP, name="drop-swap", runs=False, only_fills_gaps=True)
REROUTE = Mask("swap-route", _swapping(content.steering), runs=False)
FAIL = Mask("raise", lambda *_: to_tree(RuntimeError("masked")), runs=False, raises=True)
HOLLOW = Mask("drop-values", lambda output, _: _hollow(output), runs=False, only_fills_gaps=True)
"""The same keys with empty values, for a reader that cannot do without the key."""
FILL = replace(SWAP, name="fill", runs=False)
"""Another input's output, in place of one that was empty."""
UNDO = Mask("undo", lambda output, site: undone(site.frame.span, output), runs=False)

_PUBLIC = {mask.name: mask for mask in (NULL, DROP, SWAP, BYPASS, PARAPHRASE)}
_ALL = _PUBLIC | {mask.name: mask for mask in (BLANK, REPLACE, REROUTE, FAIL, HOLLOW, FILL, UNDO)}


def mask_named(kind: str | Callable[[Any], Any]) -> Mask:
    if callable(kind):
        return _by_function(kind)
    if kind not in _ALL:
        raise UsageError(f"There is no mask {kind!r}. {suggest(str(kind), _PUBLIC)}")
    return _ALL[kind]
