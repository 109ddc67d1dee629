"""Proving an edit: the edited app must send the very requests that the confirmed trial sent."""

from __future__ import annotations

import logging
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._experiments.proofs import QUIET_ENVIRONMENT
from tracemask._interventions.edits import Model
from tracemask._interventions.intervention import Intervention
from tracemask._llm.dialects import rewritten
from tracemask._replay.cache.keys import label_of
from tracemask._replay.conditions import Condition, Mode
from tracemask._replay.processes.fresh import CannotStart, FreshProcess
from tracemask._replay.trials import Trial
from tracemask._trim.cuts import Cuts, condition_of
from tracemask._trim.patching.files import Splice, edited
from tracemask._values.encoding import dumps
from tracemask_collector.spans import Attribute, Span

_log = logging.getLogger("tracemask")


class Prover:
    """Replays edited copies of the app in new processes, on stored replies alone."""

    def __init__(
        self, engine: Engine, target: str, plan: Cuts, inputs: Sequence[Input], sample: int
    ):
        """`sample` numbers the replies on which the plan was confirmed, on these inputs."""
        self._replayer, self._target, self._plan = engine.replayer, target, plan
        self._condition = replace(condition_of(plan, sample), mode=Mode.FREE, detailed=True)
        trials = {input: engine.run(input, self._condition) for input in inputs}
        self.trials = {input: trial for input, trial in trials.items() if trial.status == "ok"}

    def holds(self, splices: Iterable[Splice], made: Cuts) -> bool:
        """Whether these splices make just the cuts in `made`. The plan's others are simulated."""
        if not self.trials or (texts := edited(splices)) is None:
            return False
        others = condition_of(tuple(cut for cut in self._plan if cut not in made)).interventions
        renamed = tuple(_as_named_after(each, made) for each in others)
        in_source = condition_of(made)
        condition = replace(
            self._condition, interventions=renamed, edited=True, reuses=self._condition.variant
        )
        with tempfile.TemporaryDirectory() as folder:
            copies = {str(file.path): str(Path(folder, str(n))) for n, file in enumerate(texts)}
            for file, text in texts.items():
                Path(copies[str(file.path)]).write_bytes(text.encode())
            try:
                with FreshProcess(
                    self._replayer, self._target, QUIET_ENVIRONMENT, copies
                ) as process:
                    return all(
                        self._is_alike(process, each, condition, in_source) for each in self.trials
                    )
            except CannotStart as why:
                _log.debug("An edit is not proved, as the app %s", why)
                return False

    def _is_alike(
        self, process: FreshProcess, input: Input, condition: Condition, made: Condition
    ) -> bool:
        confirmed = self.trials[input]
        wanted = [[self._as_sent(call, made) for call in turn] for turn in _requests(confirmed)]
        trial = process.trial(input.recordings, condition, wanted)
        if trial.status != "ok":
            _log.debug("An edit is not proved, as %s", trial.reason)
            return False
        keys, settings = input.recordings[0].keys, self._replayer.settings
        old, new = (
            Counter(keys.request(c) for turn in each for c in turn)
            for each in (wanted, _requests(trial))
        )
        outcomes = zip(confirmed.outcomes, trial.outcomes, strict=True)
        return old == new and all(a and b and a.same_as(b, settings) for a, b in outcomes)

    def _as_sent(self, call: Span, made: Condition) -> Span:
        """A confirmed call as the app itself sends it once these edits are in its source.

        It then names its new model, and has its cache marks. It serves as a paid reply.
        """
        names, request = {*call.path, call.name}, call.input
        attributes = call.attributes | {Attribute.VARIANT: self._condition.variant}
        is_swapped = any(isinstance(edit, Model) for _, edit in made.request_edits(names))
        if is_swapped and call.adapter == "http":
            old, via = label_of(call), attributes.get(Attribute.VIA)
            attributes[Attribute.LABEL] = call.model
            attributes[Attribute.VIA] = via and via.replace(old, call.model or old)
        if (marking := made.marking(names)) and (bodies := rewritten(call, [marking.apply])):
            request = dumps(bodies[1])
        return replace(
            call,
            input=request,
            attributes=attributes,
            baseline_id=call.baseline_id or call.trace_id,
        )


def _requests(trial: Trial) -> Iterator[list[Span]]:
    """Yield each turn's model calls, but for those that a cut answered in the model's place."""
    for turn in trial.spans:
        yield [s for s in turn if s.kind == "model" and s.model_calls and s.source != "skipped"]


def _as_named_after(intervention: Intervention, made: Cuts) -> Intervention:
    """The intervention, for a step that is named after a model which the source no longer asks."""
    for cut in made:
        [own, *_] = cut.interventions
        if (
            isinstance(own.edit, Model)
            and own.target == intervention.target
            and own.target.endswith(str(cut.was))
        ):
            return replace(
                intervention, target=own.target.removesuffix(str(cut.was)) + own.edit.name
            )
    return intervention
