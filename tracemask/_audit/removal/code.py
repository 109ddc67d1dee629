"""What the app's own code does with a component's output, and which of that code never ran."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator, Sequence
from typing import get_args

from tracemask._audit.findings import Finding, Findings
from tracemask._audit.objections import Objection, objection
from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._flow.coverage import file_of
from tracemask._flow.following import follow
from tracemask._flow.trail import UNTRIED, Kind, Source
from tracemask._flow.watching import Argument, Watch
from tracemask._interventions.handing_on import changed_keys, fields_given
from tracemask._replay.conditions import Condition
from tracemask._report.results import WASTE
from tracemask._source.locations import location
from tracemask._values import content
from tracemask._values.encoding import to_tree

_INPUTS = 3
_EXCERPT = 60


def check_code(
    engine: Engine, findings: Findings, inputs: Sequence[Input], if_used: Sequence[Objection] = ()
) -> Iterator[Objection]:
    """A few inputs clear most components. Only if some code stays untried are all `inputs` run.

    `if_used` are raised too, unless their component's output goes nowhere.
    """
    reader = _Reader(engine)
    waste = [finding for finding in findings.values() if finding.verdict in WASTE]
    traced = {finding.name: reader.trace(finding) for finding in waste}
    for finding in waste:
        source, masked = traced[finding.name]
        found = follow(source, reader.unmasked, masked)
        if not UNTRIED.isdisjoint(found) and reader.cover(inputs):
            found = follow(source, reader.unmasked, masked)
        yield from _objections(finding, found)
        if "is_used" in found:
            yield from (each for each in if_used if each.component == finding.name)


def _objections(finding: Finding, found: dict[Kind, ast.AST | None]) -> Iterator[Objection]:
    name = finding.name
    for kind in (kind for kind in get_args(Kind) if kind in found.keys() - {"is_used"}):
        node = found[kind]
        where = location(file_of(node), getattr(node, "lineno", 1)) if node else None
        code = ast.unparse(node).partition("\n")[0][:_EXCERPT] if node else None
        if kind == "is_logged":
            yield objection(kind, name, "note", location=where, where=where)
        else:
            yield objection(kind, name, "held", location=where, where=where, source=code)
        if kind == "decides_untried_branch" and finding.verdict == "dead":
            yield objection(
                "may_be_a_guard", name, "inconclusive", location=where, where=where, source=code
            )


class _Reader:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.unmasked = Watch()
        self._given: dict[Input, set[tuple[Argument, str]]] = {}

    def cover(self, inputs: Sequence[Input]) -> bool:
        """Whether any of them was new."""
        new = [input for input in inputs if input not in self._given]
        for input in new:
            self._given[input] = self._replay(input, Condition(), self.unmasked, closely=False)
        return bool(new)

    def trace(self, finding: Finding) -> tuple[Source, Watch]:
        masked, altered = Watch(), set[Argument]()
        inputs = [seen.input for seen in finding.observations[:_INPUTS]]
        for input in inputs:
            if input not in self._given:
                self._given[input] = self._replay(input, Condition(), self.unmasked)
            without = Condition.of({finding.name: finding.mask}, free=True)
            before, after = self._given[input], self._replay(input, without, masked)
            ran_again = {function for (function, _, _), _ in after}
            altered |= {argument for argument, _ in before ^ after if argument[0] in ran_again}
        name, answer = finding.name, self._engine.replayer.settings.answer
        calls = [call for i in inputs for r in i.recordings for call in r.by_name.get(name, ())]
        outputs = [call.output or "null" for call in calls]
        keys = {key for call in calls for key in changed_keys(call)}
        given = {key for call in calls for key in fields_given(call)}
        by_framework = finding.component.adapters != ["component"]
        source = Source(
            name,
            keys=keys,
            by_framework=by_framework,
            outputs=" ".join(outputs),
            is_read=not finding.is_unread,
            steers=any(content.steering(json.loads(output)) for output in outputs),
            altered=altered,
            unchanged=given - keys if by_framework else (),
            answer=answer.partition(".")[0] if isinstance(answer, str) else None,
        )
        return source, masked

    def _replay(
        self, input: Input, condition: Condition, watch: Watch, *, closely: bool = True
    ) -> set[tuple[Argument, str]]:
        keys = input.recordings[0].keys
        with watch.replay((lambda value: keys.text(to_tree(value))) if closely else None):
            self._engine.replayer.watch(input.recordings, condition, watch)
        return watch.given
