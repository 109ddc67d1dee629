"""What the app's own code does with a component's output, and which of that code never ran."""

from __future__ import annotations

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args
from weakref import WeakKeyDictionary

from tracemask._experiments.corpus import Corpus, Input
from tracemask._experiments.engine import Engine
from tracemask._flow.calls import store_name
from tracemask._flow.coverage import file_of
from tracemask._flow.following import follow
from tracemask._flow.trail import UNTRIED, FollowedComponent, Kind
from tracemask._flow.watching import Argument, Watch
from tracemask._interventions.handing_on import changed_keys, fields_given
from tracemask._replay.conditions import Condition
from tracemask._source.locations import location
from tracemask._values import content
from tracemask._values.encoding import Tree, to_tree
from tracemask._verdicts.masking import Masking
from tracemask._verdicts.objections import Objection, objection

_INPUTS = 3
_EXCERPT = 60
_OF_OUR_FORM = {"$", "type", "how"}

_Found = dict[Kind, ast.AST | None]


def check_code(
    engine: Engine,
    maskings: Sequence[Masking],
    inputs: Sequence[Input],
    if_used: Sequence[Objection] = (),
) -> Iterator[Objection]:
    """Object to deleting a component whose output reaches a write, a state or untried code.

    A few inputs clear most components. Only if some code stays untried are all `inputs` run.
    `if_used` are raised too, unless their component's output goes nowhere.
    """
    reader = _Reader(engine)
    traced = {masking.name: reader.trace(masking) for masking in maskings}
    for name, (source, masked) in traced.items():
        found = follow(source, reader.unmasked, masked)
        if not UNTRIED.isdisjoint(found) and reader.cover(inputs):
            found = follow(source, reader.unmasked, masked)
        yield from _objections(name, found, _kept_in(source, found, reader.unmasked, masked))
        if "is_used" in found:
            yield from (each for each in if_used if each.component == name)


def _kept_in(source: FollowedComponent, found: _Found, unmasked: Watch, masked: Watch) -> list[str]:
    """Return every variable that keeps the output, so that the user hears of them all at once."""
    names: list[str] = []
    while (store := found.get("leaves_state")) and (name := store_name(store)) not in ("", *names):
        names.append(name)
        found = follow(replace(source, logs=[*source.logs, *names]), unmasked, masked)
    return names


def _objections(name: str, found: _Found, kept_in: list[str]) -> Iterator[Objection]:
    """Turn each use that was found of a component's output into an objection, with its location."""
    for kind in (kind for kind in get_args(Kind) if kind in found.keys() - {"is_used"}):
        node = found[kind]
        where = location(file_of(node), getattr(node, "lineno", 1)) if node else None
        code = ast.unparse(node).partition("\n")[0][:_EXCERPT] if node else None
        if kind == "is_logged":
            yield objection(kind, name, "note", location=where, where=where)
        elif kind == "leaves_state":
            logs = ",".join(kept_in) or "NAME"
            yield objection(kind, name, "held", location=where, where=where, source=code, logs=logs)
        elif kind == "decides_untried_branch":
            awaits = _texts_tested(node)
            yield objection(
                kind, name, "held", location=where, where=where, source=code, awaits=awaits
            )
        else:
            yield objection(kind, name, "held", location=where, where=where, source=code)


def _texts_tested(test: ast.AST | None) -> list[str]:
    """Return the strings that a test compares with: "UNSAFE" in `reply["verdict"] == "UNSAFE"`."""
    nodes = list(ast.walk(test)) if test else []
    keys = {node.slice for node in nodes if isinstance(node, ast.Subscript)}
    constants = (
        node.value for node in nodes if isinstance(node, ast.Constant) and node not in keys
    )
    return [text for text in constants if isinstance(text, str) and re.search(r"\w", text)]


def _records(outputs: Sequence[str]) -> set[str]:
    """Return the keys whose value is a non-empty dict in every output that has them."""
    updates = (content.plain(json.loads(output)) for output in outputs)
    pairs = [pair for update in updates if isinstance(update, dict) for pair in update.items()]
    return {key for key, _ in pairs} - {k for k, v in pairs if not (v and isinstance(v, dict))}


@dataclass
class _Seen:
    """What the unmasked replays of some inputs showed. It holds for every later check of them."""

    watch: Watch = field(default_factory=Watch)
    inputs: set[Input] = field(default_factory=set)
    given: dict[Input, set[tuple[Argument, str]]] = field(default_factory=dict)
    """For those that were watched closely, what libraries passed to the app's functions."""


_seen: WeakKeyDictionary[Corpus, _Seen] = WeakKeyDictionary()


class _Reader:
    """A watcher of replays, which notes the app's code that runs with and without a component."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        seen = _seen.setdefault(engine.corpus, _Seen())
        self.unmasked, self._watched, self._given = seen.watch, seen.inputs, seen.given

    def cover(self, inputs: Sequence[Input]) -> bool:
        """Watch an unmasked replay of each input not yet seen. Return whether there was any."""
        new = [input for input in inputs if input not in self._watched]
        for input in new:
            self._replay(input, Condition(), self.unmasked, closely=False)
        self._watched.update(new)
        return bool(new)

    def trace(self, masking: Masking) -> tuple[FollowedComponent, Watch]:
        """Watch a few replays with and without a component, to prepare for following its output.

        Return what is known of the component, and the watch of the masked replays.
        """
        masked, altered = Watch(), set[Argument]()
        inputs = [seen.input for seen in masking.observations[:_INPUTS]]
        for input in inputs:
            if input not in self._given:
                self._given[input] = self._replay(input, Condition(), self.unmasked)
                self._watched.add(input)
            without = Condition.of({masking.name: masking.mask}, free=True)
            before, after = self._given[input], self._replay(input, without, masked)
            ran_again = {function for (function, _, _), _ in after}
            altered |= {argument for argument, _ in before ^ after if argument[0] in ran_again}
        name, answer = masking.name, self._engine.replayer.settings.answer
        calls = [call for i in inputs for r in i.recordings for call in r.by_name.get(name, ())]
        outputs = [call.output or "null" for call in calls]
        keys = {key for call in calls for key in changed_keys(call)}
        given = {key for call in calls for key in fields_given(call)}
        by_framework = masking.component.adapters != ["component"]
        source = FollowedComponent(
            name,
            keys=keys,
            by_framework=by_framework,
            outputs=" ".join(outputs),
            is_read=not masking.is_unread,
            steers=any(content.steering(json.loads(output)) for output in outputs),
            altered=altered,
            unchanged=given - keys if by_framework else (),
            steady=self._steady(masking, inputs) if masking.keeps_its_code else (),
            logs=list(self._engine.replayer.settings.logs),
            keeps_code=masking.keeps_its_code,
            never_empty=_records(outputs) if masking.keeps_its_code else (),
            answer=answer.partition(".")[0] if isinstance(answer, str) else None,
        )
        return source, masked

    def _steady(self, masking: Masking, inputs: Sequence[Input]) -> set[str]:
        muted = Condition.of({masking.name: masking.mask}, detailed=True)
        written: list[dict[str, list[Tree]]] = [defaultdict(list), defaultdict(list)]
        for input in inputs:
            turns = self._engine.stubbed().run(input, muted).spans
            for by_key, spans in zip(
                written, ([r.spans for r in input.recordings], turns), strict=True
            ):
                calls = (span for turn in spans for span in turn if span.name == masking.name)
                for node in content.nodes([json.loads(call.output or "null") for call in calls]):
                    for key, value in node.items() if isinstance(node, dict) else ():
                        by_key[key].append(value)
        recorded, without = written
        # Whether it calls a tool is in doubt only if it was offered some, and never did.
        asked = [s for i in inputs for r in i.recordings for s in r.spans if masking.name in s.path]
        models = [span for span in asked if span.model_calls]
        is_offered = any('"tools":' in (span.input or "") for span in models)
        has_called = any(content.steering(json.loads(span.output or "null")) for span in models)
        tried = {"tool_calls"} if has_called or not is_offered else set()
        is_plain = {
            key
            for key, values in recorded.items()
            if all(v and isinstance(v, str | int) for v in values)
        }
        return tried | {key for key in is_plain - _OF_OUR_FORM if recorded[key] == without[key]}

    def _replay(
        self, input: Input, condition: Condition, watch: Watch, *, closely: bool = True
    ) -> set[tuple[Argument, str]]:
        keys = input.recordings[0].keys
        with watch.replay((lambda value: keys.text(to_tree(value))) if closely else None):
            self._engine.replayer.watch(input.recordings, condition, watch)
        return watch.given
