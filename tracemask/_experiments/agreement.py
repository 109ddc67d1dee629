"""Putting an app's recorded answers, second answers and a variant's before the senses."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tracemask._apps.cases import Case
from tracemask._compare.agreement import senses
from tracemask._compare.agreement.panel import Panel
from tracemask._compare.agreement.statements import Answer
from tracemask._compare.scoring import ScorerFailed, Scoring
from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._experiments.judge_gate import ANSWERS, RESOLUTION, examine_judge
from tracemask._llm.client import Unanswered
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.conditions import SECOND_ANSWER
from tracemask._replay.outcomes import Outcome
from tracemask._replay.settings import ReplaySettings
from tracemask._replay.trials import Trial
from tracemask._values import content
from tracemask._values.encoding import Tree, to_tree
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import Attribute
from tracemask_collector.store import AMONG, Store

Pairs = Mapping[Input, tuple[Answer, Answer]]


class Comparer:
    def __init__(
        self,
        settings: ReplaySettings,
        scoring: Scoring | None,
        cases: Mapping[str, Case],
        *,
        allows_rewording: bool,
    ) -> None:
        """`cases`: by digest, those that were given. Their labels may be newer than the traces."""
        self._settings, self._scoring, self._cases = settings, scoring, cases
        self._allows_rewording = allows_rewording
        self._given: list[senses.Sense] | None = None
        self.refusal: str | None = None
        """Why the judge that was named is not used."""
        self.unanswered: dict[Input, Trial] = {}
        """The attempts at a second answer that gave none."""

    def answer(self, input: Input, outcomes: Sequence[Outcome]) -> Answer:
        trees = [_tree(outcome) for outcome in outcomes]
        cases = (
            self._cases.get(entry.input_digest) or recording.case
            for entry, recording in zip(input.entries, input.recordings, strict=True)
        )
        return Answer(
            trees[0] if len(trees) == 1 else {f"turn {n}": t for n, t in enumerate(trees, 1)},
            Counter(target for outcome in outcomes for target, _ in outcome.written),
            tuple(zip(cases, (outcome.answer for outcome in outcomes), strict=True)),
        )

    def answer_of(self, input: Input, trial: Trial) -> Answer | str:
        """Or why it gave none."""
        outcomes = [outcome for outcome in trial.outcomes if outcome]
        if len(outcomes) < len(input.entries):
            return trial.reason or "a later turn gave no answer"
        return self.answer(input, outcomes)

    def pairs(self, engine: Engine, inputs: Sequence[Input]) -> Pairs:
        """Where no second answer can be had, the recorded one stands in, which excuses nothing."""
        pairs = {}
        for seen in engine.observe(inputs, SECOND_ANSWER):
            assert seen.input.unmasked is not None
            recorded = self.answer_of(seen.input, seen.input.unmasked)
            assert isinstance(recorded, Answer)
            second = self.answer_of(seen.input, seen.trial)
            self.unanswered.pop(seen.input, None)
            if isinstance(second, str):
                self.unanswered[seen.input] = seen.trial
            pairs[seen.input] = recorded, second if isinstance(second, Answer) else recorded
        return pairs

    def panel(self, pairs: Pairs, earlier: Sequence[Answer] = ()) -> Panel[Input]:
        if self._given is None:
            self._given = self._users_senses([one for one, _ in pairs.values()])
        minds_wording = not (self._allows_rewording or self._given)
        return Panel(pairs, self._given, minds_wording=minds_wording, earlier=earlier)

    def _users_senses(self, answers: Sequence[Answer]) -> list[senses.Sense]:
        given: list[senses.Sense] = []
        if self._settings.compare == "semantic":
            given.append(senses.Embeddings())
        elif self._settings.compare != "text":
            given.append(senses.Sameness("compare", self._same, "differs by `compare`"))
        if (scoring := self._scoring) is None:
            return given
        turns = [turn for answer in answers for turn in answer.turns]
        if scoring.grader:
            _, self.refusal = examine_judge(scoring, turns[:ANSWERS])
        elif turns and all(scoring.score(*turn) is None for turn in turns):
            raise UsageError(
                f"The scorer {scoring.name} scores no answer. Give each case an `expected`, or "
                "leave out --scorer."
            )
        if not self.refusal:
            # A judge's marks are whole points, and one of them is as likely to be chance.
            step = RESOLUTION * (1.5 if scoring.grader else 1)
            given.append(senses.Scores(scoring.name, _total(scoring), lambda: step * scoring.scale))
        return given

    def _same(self, one: Answer, other: Answer) -> bool:
        def outcome(answer: Any) -> Outcome:
            return Outcome(answer, content.plain(to_tree(answer)), Counter(), is_whole=True)

        turns = zip(one.turns, other.turns, strict=False)
        return all(outcome(a).same_answer(outcome(b), self._settings) for (_, a), (_, b) in turns)


class SecondAnswer(NamedTuple):
    outcome: Outcome
    first_written: Sequence[tuple[str, Tree]]
    """What the recorded answer wrote. Only a replay holds what goes into a file."""


def stored_second_answers(
    store: Store, inputs: Sequence[Input], settings: ReplaySettings
) -> dict[Input, list[SecondAnswer]]:
    """The first for each input that has one. The app that gave them may be gone."""
    roots = store.spans(
        f"""baseline_id {AMONG} AND role = 'root'
        AND (attributes ->> '$."{Attribute.CONDITION}"') = ?
        AND json_exists(attributes, '$."{Attribute.WRITTEN}"')""",
        [",".join(id for input in inputs for id in input.trace_ids), str(SECOND_ANSWER)],
    )
    first = {root.baseline_id: root for root in sorted(roots, key=lambda root: -root.start_ns)}

    def second(recording: Recording) -> SecondAnswer:
        root = first[recording.trace_id]
        own = root.attributes[Attribute.WRITTEN]
        written, before = (
            settings.still_compared(json.loads(text))
            for text in (own, root.attributes.get(Attribute.BASELINE_WRITTEN, own))
        )
        outcome = Outcome.of(root, (), recording.keys, settings)
        return SecondAnswer(replace(outcome, written=written), before)

    return {
        input: list(map(second, input.recordings))
        for input in inputs
        if all(id in first for id in input.trace_ids)
    }


def _total(scoring: Scoring) -> Callable[[Case, Any], float | None]:
    def total(case: Case, answer: Any) -> float | None:
        try:
            score = scoring.score(case, answer)
        except (ScorerFailed, Unanswered):
            return None
        return score.total if score else None

    return total


def _tree(outcome: Outcome) -> Tree:
    tree: dict[str, Tree] = {"": outcome.comparable}
    for target, written in outcome.written:
        tree.setdefault(target, []).append(_by_position(written))
    return tree


def _by_position(tree: Tree) -> Tree:
    """The values of a row keep their places."""
    items = enumerate(tree) if isinstance(tree, list) else None
    return {str(place): _by_position(item) for place, item in items} if items else tree
