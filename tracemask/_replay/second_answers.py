"""Asking a recorded app again, inside the boundary, so that its noise is known."""

from __future__ import annotations

from collections.abc import Collection

from tracemask._apps import stored_traces
from tracemask._apps.calling import App
from tracemask._apps.workers import Workers
from tracemask._interventions.outputs import Outputs
from tracemask._llm.budget import Budget
from tracemask._replay.cache.recordings import load_recordings
from tracemask._replay.conditions import SECOND_ANSWER
from tracemask._replay.replayer import Replayer
from tracemask._replay.settings import ReplaySettings
from tracemask_collector.errors import UsageError
from tracemask_collector.store import Store


def require_repeat(repeat: int) -> None:
    """Raise `UsageError` unless `repeat` is 1 or 2."""
    if repeat not in (1, 2):
        raise UsageError("repeat is 1 or 2: a second answer is all that a comparison needs.")


def ask_again(
    app: App,
    store: Store,
    trace_ids: Collection[str],
    settings: ReplaySettings,
    budget: Budget,
    workers: Workers,
) -> list[str]:
    """Store a second answer for each conversation with these traces. Return why some gave none."""
    entries = stored_traces.entries_of(app, store) if trace_ids else []
    conversations = ([e.trace_id for e in turns] for turns in stored_traces.conversations(entries))
    chosen = [ids for ids in conversations if any(id in trace_ids for id in ids)]
    every = [id for ids in chosen for id in ids]
    recordings = load_recordings(store, every, settings) if every else {}
    replayer = Replayer(app, store, settings, Outputs(store, every), budget)

    def again(ids: list[str]) -> str | None:
        turns = [recordings[id] for id in ids]
        if any(recording.flaw() for recording in turns):
            return None
        last = replayer.turns(turns, SECOND_ANSWER)[-1]
        return None if last.outcome else last.reason

    with app.after_replays:
        return list(filter(None, workers.map(again, chosen)))
