"""Getting each mode's answer to each case."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tracemask._apps.cases import Case
from tracemask._apps.workers import Workers
from tracemask._experiments.components import cost_of
from tracemask._interventions.edits import Mask, mask_named
from tracemask._replay.api import Masks
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.settings import Names, ReplaySettings, listed
from tracemask._report.results import Cost
from tracemask._values.names import resolve
from tracemask.studies._bench import Bench
from tracemask_collector.spans import Span
from tracemask_collector.store import Store


@dataclass(frozen=True)
class Masked:
    """A mode that is `app` with some components masked. Names alone are dropped."""

    app: Any
    mask: Masks | Names


@dataclass(frozen=True)
class Answer:
    value: Any
    cost: Cost
    error: str | None


class Runner:
    """Each app is recorded once, and its masked modes are replays of those recordings."""

    def __init__(
        self,
        cases: Sequence[Case],
        store: Store,
        settings: ReplaySettings,
        prices: Mapping[str, Sequence[float]],
        workers: Workers,
    ) -> None:
        self._cases, self._store, self._settings = cases, store, settings
        self._prices, self._workers = prices, workers
        self._benches: dict[int, Bench] = {}

    def answers(self, mode: Any) -> list[Answer]:
        app = mode.app if isinstance(mode, Masked) else mode
        if id(app) not in self._benches:
            self._benches[id(app)] = Bench(
                app, self._cases, self._store, self._settings, self._workers
            )
        bench = self._benches[id(app)]
        masks = _masks(mode.mask, bench) if isinstance(mode, Masked) else {}
        return self._workers.map(lambda r: self._answer(bench, r, masks), bench.recordings)

    def _answer(self, bench: Bench, recording: Recording, masks: dict[str, Mask]) -> Answer:
        if recording.root.error or not masks:
            answer = bench.replayer.baseline(recording).answer
            return Answer(answer, self._cost(recording.spans), recording.root.error)
        turn = bench.masked(recording, masks)
        answer = turn.outcome.answer if turn.outcome else None
        return Answer(answer, self._cost(turn.spans()), None if turn.outcome else turn.reason)

    def _cost(self, spans: Iterable[Span]) -> Cost:
        return cost_of([span for span in spans if span.source != "skipped"], self._prices)


def _masks(given: Masks | Names, bench: Bench) -> dict[str, Mask]:
    kinds = given if isinstance(given, Mapping) else dict.fromkeys(listed(given), "drop")
    bench.require_proofs()
    return {
        name: mask_named(kind)
        for pattern, kind in kinds.items()
        for name in resolve(pattern, bench.names)
    }
