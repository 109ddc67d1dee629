"""A workflow's state, as the writes that each step or tool made to it."""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import Any

from tracemask_integrations.llamaindex.loaded import is_a
from tracemask_integrations.writes import Write, apply, differences, members, snapshot


class State:
    """Steps run side by side, so a change is put down to whichever is running when it shows."""

    def __init__(self, store: Any) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._seen = snapshot(self.now)

    @property
    def now(self) -> Any:
        return self._store._memory_storage.load_sync().data

    def changes(self) -> list[tuple[Write, Write]]:
        """Each write since the last call, with the one that would undo it."""
        with self._lock:
            seen, self._seen = self._seen, snapshot(self.now)
            found = differences(seen, self._seen)
        return [pair for pair in found if not any(_is_memory(write.value) for write in pair)]

    def apply(self, writes: list[Write]) -> None:
        with self._lock:
            for write in writes:
                apply(self.now, write)
                apply(self._seen, replace(write, value=snapshot(write.value)))


def entries_of(store: Any) -> dict[Any, Any]:
    """A state's top-level keys and values, where the store is in memory."""
    if not is_a(store, "InMemoryStateStore"):
        return {}
    entries = members(store._memory_storage.load_sync().data) or {}
    entries = entries.get("_data", entries)
    return {key: held for key, held in entries.items() if not _is_memory(held)}


def _is_memory(value: object) -> bool:
    """An agent keeps one in its state. It has seams of its own."""
    return is_a(value, "BaseMemory")
