"""`tracemask.record` and `tracemask.replay`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tracemask._apps import stored_traces
from tracemask._apps.calling import app_of
from tracemask._apps.cases import as_cases
from tracemask._apps.recorder import Recorder
from tracemask._apps.workers import Count, Workers
from tracemask._interventions.edits import edit_named
from tracemask._interventions.outputs import Outputs
from tracemask._llm.budget import Budget
from tracemask._options import Names, called_like
from tracemask._replay.cache.recordings import load_recordings
from tracemask._replay.conditions import Condition, Status
from tracemask._replay.replayer import Replayer
from tracemask._replay.second_answers import ask_again, require_repeat
from tracemask._replay.settings import ReplaySettings
from tracemask._replay.side_by_side import record_all
from tracemask._replay.trials import Turn
from tracemask._tracing.instrument import default_store, flush
from tracemask._values.names import resolve
from tracemask_collector.errors import UsageError
from tracemask_collector.store import Store

StorePath = str | os.PathLike[str] | None
Masks = Mapping[str, str | Callable[[Any], Any]]


@dataclass(frozen=True)
class Replay:
    """One replay beside its recording."""

    answer: Any
    """None unless `status` is "ok"."""
    baseline_answer: Any
    changed: bool | None
    """Whether the answer or a side effect's arguments differ. None: the replay was stopped."""
    status: Status
    reason: str
    """Why the status is not "ok", or that a mask had no chance to act."""
    new_model_calls: int
    trace_id: str
    dollars_spent: float | None = 0.0
    """None if a new call's price is unknown."""


def open_store(store: StorePath) -> Store:
    """Open this store, or the default one, after flushing this process's pending spans."""
    flush()  # what `instrument` has recorded in this process but not yet written
    return Store(store or default_store())


def record(
    app: Any,
    inputs: Iterable[Any],
    *,
    store: StorePath = None,
    workers: Count = 1,
    greedy: bool = False,
    repeat: int = 1,
    side_effects: Names = (),
) -> list[str]:
    """Run `app` on each input, and return the ids of the stored traces.

    An input on which the app raises is stored with its error, and the others go on.
    With `repeat=2` the models are asked again for a second answer, which writes nothing outside,
    and runs no component in `side_effects`.
    """
    require_repeat(repeat)
    settings = ReplaySettings(side_effects=side_effects)
    app, opened, pool = app_of(app), open_store(store), Workers(workers)
    recorded = record_all(
        Recorder(app, opened, pool, Budget(), greedy, settings.side_effects),
        as_cases(inputs),
        settings,
    )
    trace_ids = [entry.trace_id for entry in recorded]
    if repeat > 1:
        ask_again(app, opened, set(trace_ids), settings, Budget(), pool)
    return trace_ids


@dataclass(frozen=True)
class _Arguments(ReplaySettings):
    """The parameters of `replay`, as fields: its own, and the replay settings."""

    app: Any
    trace: str
    mask: Masks | None = None
    _: KW_ONLY
    store: StorePath = None


@called_like(_Arguments)
def replay(given: _Arguments) -> Replay:
    """Run `app` again on a stored trace's input, with the components in `mask` masked.

    `mask` maps a name or glob to "null", "drop", "swap", "bypass", "paraphrase", "first(3)",
    "model(gpt-4o-mini)", or a function of the output.
    """
    budget, store = given.new_budget(), open_store(given.store)
    turn = replay_turn(given.app, given.trace, given.mask or {}, store, given, budget)
    return Replay(
        answer=turn.outcome.answer if turn.outcome else None,
        baseline_answer=turn.recorded.answer,
        changed=turn.changed,
        status=turn.status,
        reason=turn.reason or idle_masks(turn),
        new_model_calls=budget.model_calls,
        trace_id=turn.played.trace_id,
        dollars_spent=budget.dollars if budget.is_priced else None,
    )


def replay_turn(
    app: Any, trace: str, mask: Masks, store: Store, settings: ReplaySettings, budget: Budget
) -> Turn:
    """Replay the trace whose id starts with `trace`."""
    app = app_of(app)
    with store.held() as held:
        trace_id = stored_traces.full_trace_id(held, trace)
        entries = stored_traces.entries(held)
        entry = next((entry for entry in entries if entry.trace_id == trace_id), None)
        if entry is None:
            stored_traces.refuse_foreign(held, trace_id)
            raise UsageError(
                f"The trace {trace} is a replay or has no root. `tracemask traces` lists others."
            )
        recording = load_recordings(held, [trace_id], settings)[trace_id]
    masks = {
        name: edit_named(kind)
        for pattern, kind in mask.items()
        for name in resolve(pattern, recording.by_name)
    }
    outputs = Outputs(store, [other.trace_id for other in entries if other.app == entry.app])
    replayer = Replayer(app, store, settings, outputs, budget)
    with app.after_replays:
        [turn] = replayer.turns([recording], Condition.of(masks))
    return turn


def idle_masks(turn: Turn) -> str:
    """Say which masks had no effect, and why."""
    run = turn.played
    return "; ".join(
        f"the mask on {name} "
        + ("left its output as it was" if name in run.fired else "never fired")
        for name in turn.condition.edits
        if name not in run.altered
    )
