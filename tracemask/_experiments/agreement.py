"""Turns an app's recordings and replays into answers, and sets up the panel that compares them.

An input's *second answer* comes from running the unchanged app again, to show its own noise.
"""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tracemask._apps.cases import Case
from tracemask._compare.agreement.answers import Answer, AnswerTurn, Pair, text_or_json
from tracemask._compare.agreement.blind_judge import SENSITIVITY
from tracemask._compare.agreement.criteria import Criterion, Scores, UsersComparison
from tracemask._compare.agreement.fields import Fields
from tracemask._compare.agreement.judging import Judging
from tracemask._compare.agreement.panel import Panel
from tracemask._compare.scoring import ScorerFailed, Scoring
from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._experiments.judge_gate import ANSWERS, RESOLUTION, examine_judge
from tracemask._experiments.judges import Judges
from tracemask._llm.speakers import CannotAsk, Unanswered
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.conditions import SECOND_ANSWER
from tracemask._replay.outcomes import Outcome
from tracemask._replay.settings import ReplaySettings
from tracemask._replay.trials import Trial
from tracemask._values import content
from tracemask._values.encoding import Tree, to_tree
from tracemask._values.names import matches
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import Attribute
from tracemask_collector.store import AMONG, Store

Pairs = Mapping[Input, Pair]

_CRASHES = ("raised", "looped", "blocked")
_MOSTLY = 0.8
_FEWEST_TO_CALL_FIXED = 5
_QUOTED = 60
_PICK = "Name the part of the result that matters in --answer"


class Comparer:
    """Compares the answers of one app, under one command's settings."""

    def __init__(
        self,
        settings: ReplaySettings,
        scoring: Scoring | None,
        cases: Mapping[str, Case],
        judges: Judges,
    ) -> None:
        """`cases`: by digest, those that were given. Their labels may be newer than the traces."""
        self._settings, self._scoring, self._cases = settings, scoring, cases
        self.judges = judges
        self.judging = Judging(judges, may_spend=settings.budget != 0)
        self._given: list[Criterion] | None = None
        self._refusal: str | None = None
        """Why the judge that was named as the scorer is not used."""
        self.unanswered: dict[Input, Trial] = {}
        """The attempts at a second answer that gave none."""

    def answer(self, input: Input, outcomes: Sequence[Outcome]) -> Answer:
        """Build the answer to compare, of what the app said and did, from each turn's outcome."""
        turns: list[AnswerTurn] = []
        for entry, recording, outcome in zip(
            input.entries, input.recordings, outcomes, strict=True
        ):
            case = self._cases.get(entry.input_digest) or recording.case
            said = outcome.with_classes or outcome.comparable
            if transcript := outcome.transcript:
                given = set(map(text_or_json, content.nodes(to_tree(case.input))))  # as a history
                replies = [each for each in transcript.replies if text_or_json(each) not in given]
                if replies or not transcript.is_last_word_its_own:
                    said = {"replies": [*replies, *[said] * transcript.is_last_word_its_own]}
            turns.append(AnswerTurn(case, outcome.answer, said, self._actions(outcome)))
        return Answer(tuple(turns))

    def _actions(self, outcome: Outcome) -> dict[str, list[Tree]]:
        """Group its writes and tool calls by target. A tool counts unless known only to read."""
        actions: dict[str, list[Tree]] = defaultdict(list)
        calls = (c for c in outcome.tool_calls if not matches(c[0], self._settings.allow_tools))
        for target, arguments in (*outcome.written, *calls):
            actions[target].append(arguments)
        return dict(sorted(actions.items()))

    def answer_of(self, input: Input, trial: Trial) -> Answer | str:
        """Return the trial's answer, or why it gave none."""
        outcomes = [outcome for outcome in trial.outcomes if outcome]
        if len(outcomes) < len(input.entries):
            return trial.reason or "a later turn gave no answer"
        return self.answer(input, outcomes)

    def recorded(self, input: Input) -> Answer:
        """Return the input's recorded answer, as its unmasked replay gave it."""
        assert input.unmasked is not None
        answer = self.answer_of(input, input.unmasked)
        assert isinstance(answer, Answer)
        return answer

    def pairs(self, engine: Engine, inputs: Sequence[Input]) -> Pairs:
        """Get a second answer for each input, and pair it with the recorded one.

        Where no second answer can be had, the recorded one stands in, which excuses nothing.
        """
        pairs = {}
        for seen in engine.observe(inputs, SECOND_ANSWER):
            recorded, second = self.recorded(seen.input), self.answer_of(seen.input, seen.trial)
            self.unanswered.pop(seen.input, None)
            if isinstance(second, str):
                self.unanswered[seen.input] = seen.trial
            pairs[seen.input] = recorded, second if isinstance(second, Answer) else recorded
        return pairs

    def panel(
        self, pairs: Pairs, reruns: Sequence[Pair] = (), crashed: Collection[Input] = ()
    ) -> Panel[Input]:
        """Build the panel for these pairs. A judge that cannot be asked is dropped as scorer.

        `crashed`: inputs whose stored second answer is a crash. Those asked here are known.
        """
        crashed = {
            *crashed,
            *(i for i, t in self.unanswered.copy().items() if t.status in _CRASHES),
        }
        if self._given is None:
            self._given = self._users_criteria([one for one, _ in pairs.values()])
        try:
            return Panel(pairs, self.judging, self._given, reruns=reruns, crashed=crashed)
        except CannotAsk as why:  # the scorer is a judge
            self._refusal = str(why)
            self._given = [each for each in self._given if not isinstance(each, Scores)]
            return self.panel(pairs, reruns, crashed)

    def needs_judge(self, recorded: Sequence[Answer]) -> bool:
        """Whether a model is likely to read these answers, as far as the recordings show."""
        if self._scoring and self._scoring.grader:
            return True
        is_replaced = self._scoring is not None or self._settings.compare != "text"
        return bool(Fields(recorded, ()).named("prose", only_actions=is_replaced))

    def doubt_about_guess(self, runs: Sequence[Sequence[Outcome]]) -> str | None:
        """Say why the part of the result taken for the answer cannot be it, or return None.

        `runs` holds each input's recorded turns.
        """
        if self._settings.answer is not None:
            return None
        outcomes = [outcome for turns in runs for outcome in turns]
        transcripts = [outcome.transcript for outcome in outcomes if outcome.transcript]
        if 2 * sum(not each.is_last_word_its_own for each in transcripts) > len(outcomes):
            return (
                f"The result's last message is the user's, not the app's. {_PICK}: the key of the "
                "messages compares all of the app's replies and tool calls."
            )
        if len(runs) < _FEWEST_TO_CALL_FIXED:
            return None
        [(text, count)] = Counter(
            text_or_json(o.with_classes or o.comparable) for o in outcomes
        ).most_common(1)
        if transcripts and count > _MOSTLY * len(outcomes):
            return (
                f"The result's last message is {text[:_QUOTED]!r} on {count} of {len(outcomes)} "
                f"runs, so a worse answer would not show in it. {_PICK}."
            )
        if count == len(outcomes) and not any(map(self._actions, outcomes)):
            return (
                f"The app returns {text[:_QUOTED]!r} on every input and writes nothing, so a worse "
                f"answer would not show. Have it return what the user gets, and name that in "
                "--answer. If it does so already, add inputs that get another answer."
            )
        return None

    def warnings(self, panel: Panel[Input]) -> Iterator[str]:
        """Yield warnings about criteria that were asked for or needed, and could not be used."""
        if self._refusal:
            yield f"No scores were used, as {self._refusal}."
        for criterion in (each for each in panel.given if each not in panel.replacing):
            yield (
                f"{criterion.name} did not notice when an answer was swapped for another input's, "
                "so it adds to the default comparison, and does not replace it."
            )
        yield from self.about_judge()

    def about_judge(self) -> Iterator[str]:
        """Yield a warning if a judge was needed and none could be used."""
        if refusal := self.judging.refusal:
            yield (
                f"No judge was used, as {refusal}. So any new wording counts as a harm. Name an "
                "able model in --judge-model, or give --answer or --scorer."
            )

    def _users_criteria(self, answers: Sequence[Answer]) -> list[Criterion]:
        given: list[Criterion] = (
            [] if self._settings.compare == "text" else [UsersComparison(self._same)]
        )
        if (scoring := self._scoring) is None:
            return given
        turns = [(turn.case, turn.result) for answer in answers for turn in answer.turns]
        if scoring.grader:
            _, self._refusal = examine_judge(scoring, turns[:ANSWERS])
        elif turns and all(scoring.score(*turn) is None for turn in turns):
            raise UsageError(
                f"The scorer {scoring.name} scores no answer. Give each case an `expected`, or "
                "leave out --scorer."
            )
        if not self._refusal:
            # A judge's marks are whole points, and one of them is as likely to be chance.
            step = RESOLUTION * (1.5 if scoring.grader else 1)
            given.append(scores := Scores(_total(scoring), lambda: step * scoring.scale))
            scores.most_sensitivity = SENSITIVITY if scoring.grader else 1
        return given

    def _same(self, one: Any, other: Any) -> bool:
        def outcome(answer: Any) -> Outcome:
            tree = to_tree(answer)
            return Outcome(answer, content.plain(tree), Counter(), True, content.own_classes(tree))

        return outcome(one).same_answer(outcome(other), self._settings)


class SecondAnswer(NamedTuple):
    """One turn of a second answer that `record --repeat 2` or `trim` stored."""

    outcome: Outcome
    first_written: Sequence[tuple[str, Tree]]
    """What the recorded answer wrote. Only a replay holds what goes into a file."""


def stored_second_answers(
    store: Store,
    inputs: Sequence[Input],
    settings: ReplaySettings,
    baseline: Callable[[Recording], Outcome],
) -> dict[Input, list[SecondAnswer]]:
    """Load each input's earliest stored second answer. The app that gave it may be gone."""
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
        # One that was stored without its tool calls excuses no difference in them.
        stored = root.attributes.get(Attribute.TOOL_CALLS)
        calls = json.loads(stored) if stored else baseline(recording).tool_calls
        outcome = Outcome.of(root, (), (), recording.keys, settings)
        return SecondAnswer(replace(outcome, written=written, tool_calls=calls), before)

    return {
        input: list(map(second, input.recordings))
        for input in inputs
        if all(id in first for id in input.trace_ids)
    }


def with_crashed_second_answers(store: Store, inputs: Sequence[Input]) -> set[Input]:
    """The inputs on which the app as it was, when asked again, gave no answer."""
    by_trace = {id: input for input in inputs for id in input.trace_ids}
    roots = store.spans(
        f"""baseline_id {AMONG} AND role = 'root'
        AND (attributes ->> '$."{Attribute.CONDITION}"') = ?
        AND (attributes ->> '$."{Attribute.STATUS}"') IN {_CRASHES}""",
        [",".join(by_trace), str(SECOND_ANSWER)],
    )
    return {by_trace[str(root.baseline_id)] for root in roots}


def _total(scoring: Scoring) -> Callable[[Case, Any], float | None]:
    """Make a function that gives an answer's total score, or None if it cannot be scored."""

    def total(case: Case, answer: Any) -> float | None:
        try:
            score = scoring.score(case, answer)
        except CannotAsk:
            raise
        except (ScorerFailed, Unanswered):
            return None
        return score.total if score else None

    return total
