"""Running an app with some components masked, through the audit's recorder and engine."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tracemask._apps.calling import app_of
from tracemask._apps.cases import Case
from tracemask._apps.recorder import Recorder
from tracemask._apps.workers import Workers
from tracemask._experiments import proofs
from tracemask._experiments.components import adapters_in
from tracemask._experiments.corpus import Corpus, Input
from tracemask._experiments.engine import Engine
from tracemask._experiments.statistics import Rule
from tracemask._interventions.intervention import Edit
from tracemask._interventions.outputs import Outputs
from tracemask._llm.budget import Budget
from tracemask._replay.api import StorePath, open_store
from tracemask._replay.cache.recordings import Recording, load_recordings
from tracemask._replay.conditions import Condition
from tracemask._replay.replayer import Replayer
from tracemask._replay.settings import ReplaySettings
from tracemask._replay.trials import Trial
from tracemask_collector.errors import UsageError
from tracemask_collector.store import Store


@contextmanager
def store_or_scratch(store: StorePath) -> Iterator[Store]:
    with tempfile.TemporaryDirectory() as scratch:
        yield open_store(store or scratch)


class RecordedCases:
    """An app's recordings on some cases, in the cases' order, ready to be replayed with masks."""

    def __init__(
        self,
        app: Any,
        cases: Sequence[Case],
        store: Store,
        settings: ReplaySettings,
        workers: Workers,
    ) -> None:
        app = app_of(app)
        self._trace_ids = [
            run.trace_id for run in Recorder(app, store, workers, Budget()).record(cases)
        ]
        loaded = load_recordings(store, self._trace_ids, settings)
        self.recordings = [loaded[trace_id] for trace_id in self._trace_ids]
        self.names = list(dict.fromkeys(name for r in self.recordings for name in r.by_name))
        self.replayer = Replayer(app, store, settings, Outputs(store, self._trace_ids))
        self._store = store
        self._engine = Engine(
            self.replayer, Corpus([], store, self.replayer, workers), workers, Rule()
        )

    def require_proofs(self) -> None:
        for proof in proofs.prove(adapters_in(self._store, self._trace_ids)):
            if not proof.passed:
                why = f"The {proof.adapter} adapter failed its bite-proof: {proof.failures[0]}"
                raise UsageError(
                    f"{why}. No mask can be trusted. `tracemask prove` shows all that failed."
                )

    def masked(self, recordings: Iterable[Recording], masks: Mapping[str, Edit]) -> list[Trial]:
        inputs = [Input([], [recording]) for recording in recordings]
        condition = Condition.of(masks, detailed=True)
        with self.replayer.app.after_replays:
            return [seen.trial for seen in self._engine.observe(inputs, condition)]
