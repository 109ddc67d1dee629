"""Running an experiment on inputs. The audit, the monitor and the studies all come here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

from tracemask._apps.workers import Workers
from tracemask._experiments.components import Component
from tracemask._experiments.corpus import Corpus, Input
from tracemask._experiments.statistics import Rule
from tracemask._interventions.edits import DROP, DROP_NULL, DROP_SWAP, DROP_VALUES, FILL, MUTE
from tracemask._interventions.intervention import Edit
from tracemask._llm.faults import is_passing
from tracemask._replay.conditions import Condition, Mode
from tracemask._replay.replayer import Replayer
from tracemask._replay.trials import Trial
from tracemask._report.results import Noise

_REPEATS = 2


LADDER = (DROP, DROP_VALUES, DROP_NULL, DROP_SWAP, MUTE)
"""From most like deleting to least. Only the last executes the component, without its models."""


@dataclass(frozen=True)
class Removal:
    """Drop a component or, if the app cannot run so, come as near to it as the app allows."""

    name: str


Experiment = Condition | Removal


@dataclass
class Observation:
    """One input's trial, and its control once that has been run."""

    input: Input
    trial: Trial
    control: Trial | None = None

    @property
    def mask(self) -> Edit:
        return self.trial.condition.interventions[0].edit

    @property
    def stood_in_for_drop(self) -> bool:
        """Whether a later mask on `LADDER` was used, as the app cannot run on the empty value."""
        return self.mask in LADDER[1:]

    @property
    def is_idle(self) -> bool:
        """Whether the mask never fired or left the value as it was, so no change is no evidence."""
        return self.trial.changed is False and not self.trial.altered

    @property
    def control_changed(self) -> bool | None:
        """Whether the control changed the outcome. None while it is needed but not known."""
        if self.control is not None:
            return self.control.changed
        return None if self.trial.resampled else False


class Engine:
    """Runs trials on the inputs of a corpus, side by side, and remembers each."""

    def __init__(
        self,
        replayer: Replayer,
        corpus: Corpus,
        workers: Workers,
        rule: Rule,
        on_trial: Callable[[Trial], None] = lambda _: None,
    ) -> None:
        self.replayer = replayer
        self.corpus = corpus
        self.workers = workers
        self.rule = rule
        self.noise: Noise | None = None
        self.unusual_traces: dict[str, list[str]] = {}
        """By component, once worked out: that reads every output it ever gave."""
        self._mode = Mode.PAY
        self._on_trial = on_trial
        self._trials: dict[tuple[Input, Condition], Trial] = {}

    def for_free(self) -> Engine:
        """This engine, with every replay stopping rather than make a new call."""
        engine = copy(self)
        engine._mode = Mode.FREE if self._mode is Mode.PAY else self._mode
        return engine

    def stubbed(self) -> Engine:
        """This engine, with new requests answered by recorded replies: only the code can react."""
        engine = copy(self)
        engine._mode = Mode.STUB
        return engine

    def halves(self) -> Iterator[Engine]:
        """Two engines over disjoint halves of the inputs."""
        for start in (0, 1):
            engine = copy(self)
            engine.corpus = self.corpus.part(self.corpus.distinct[start::2])
            yield engine

    @property
    def is_noisy(self) -> bool:
        """Whether the app was seen to change its answer with nothing masked."""
        return bool(self.noise and self.noise.changed)

    @property
    def is_all_noise(self) -> bool:
        """Whether the answer changed on every input on which noise was measured."""
        return self.is_noisy and self.noise is not None and self.noise.changed == self.noise.tried

    def inputs_of(self, component: Component) -> Iterator[Input]:
        """Yield the distinct, usable inputs on which the component ran."""
        recorded = component.trace_ids
        likely = (s for s in self.corpus.distinct if not recorded or recorded & set(s.trace_ids))
        return (input for input in self.corpus.usable(likely) if input.ran(component.name))

    def observe(self, inputs: Iterable[Input], experiment: Experiment) -> list[Observation]:
        """Run an experiment on the inputs in parallel, and return the results in their order.

        `evidence.gather` decides how many to ask for.
        """

        def observe(input: Input) -> Observation:
            if isinstance(experiment, Removal):
                return Observation(input, self.remove(input, experiment.name))
            return Observation(input, self.run(input, experiment))

        return self.workers.map(observe, inputs)

    def run(self, input: Input, condition: Condition) -> Trial:
        """The trial of an input under a condition, replayed only if it is not yet known."""
        condition = self._in_own_mode(condition)
        key = (input, condition.paying())
        trial = self._trials.get(key)
        if trial is None or (trial.changed is None and trial.condition.is_free > condition.is_free):
            attempt = partial(self._attempt, input, condition)
            trial = self.workers.paced(attempt, lambda each: each.fate, resumes=True)
            if not condition.detailed:
                self._trials[key] = trial
            self._on_trial(trial)
        return trial

    def _in_own_mode(self, condition: Condition) -> Condition:
        if self._mode is Mode.STUB:
            return replace(condition, mode=Mode.STUB)
        return condition.for_free() if self._mode is Mode.FREE else condition

    def knows(self, input: Input, condition: Condition) -> bool:
        """Whether a trial of this input under this condition is already remembered."""
        return (input, self._in_own_mode(condition).paying()) in self._trials

    def learn(self, input: Input, trial: Trial) -> None:
        """Remember a trial that was inferred from others."""
        self._trials[input, self._in_own_mode(trial.condition).paying()] = trial

    def _attempt(self, input: Input, condition: Condition) -> Trial:
        budget = self.replayer.budget
        if is_passing(budget.outage) and not self.workers.has_given_up:
            budget.try_service_again()
        return self.replayer.trial(input.recordings, condition)

    def mask(self, input: Input, masks: Mapping[str, Edit], *, free: bool = False) -> Trial:
        """Return the input's trial with these masks, by component. `free` forbids new calls."""
        return self.run(input, Condition.of(masks, free=free))

    def remove(self, input: Input, name: str) -> Trial:
        """The trial of the first mask on `LADDER` that the app can run with."""
        dropped = self.mask(input, {name: DROP})
        if dropped.status == "ok" and not dropped.changed and not dropped.altered:
            # Its output was empty already. Would it matter if it were not?
            filled = self.mask(input, {name: FILL})
            return filled if filled.altered and not filled.crashed else dropped
        asks = dropped.crashed and any(name in charge.within[:-1] for charge in input.bill)
        for mask in LADDER if asks else LADDER[:-1]:
            trial = self.mask(input, {name: mask})
            # It may be what counts the rounds, which another input's output does only by luck.
            if asks and trial.never_ends and _ran_on(muted := self.mask(input, {name: MUTE})):
                return muted
            if trial.status == "looped" or _ran_on(trial):
                return dropped if mask == MUTE and trial.crashed else trial
            if self.replayer.budget.outage:
                return trial if trial.changed is None else dropped
        return dropped

    def control(self, input: Input, trial: Trial) -> Trial:
        """Run the control for `trial`: resample the same calls, with nothing masked."""
        return self.run(input, Condition(resample=trial.resampled, sample=trial.condition.sample))

    def is_repeatable(self, seen: Observation) -> bool:
        """Whether this one change is surely the mask's doing, and not sampling."""
        input, trial = seen.input, seen.trial
        if not trial.changed or not trial.sampled:
            return bool(trial.changed)
        for sample in range(_REPEATS + 1):
            again = self.run(input, replace(trial.condition.paying(), sample=sample))
            if not again.changed or (
                again.resampled and self.control(input, again).changed is not False
            ):
                return False
        return True


def _ran_on(trial: Trial) -> bool:
    """Whether the mask took effect, and the app could go on with it."""
    is_idle = trial.changed is False and not trial.altered
    return not (trial.crashed or trial.status in ("failed", "unmaskable") or is_idle)
