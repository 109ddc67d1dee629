"""Vector stores: a write is a side effect, unless the index lives and dies with the run.

An index that outlives the run still holds what the recording wrote, so a dropped writer would not
be missed, and each replay would write to it again.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from tracemask.adapter import Call, Seam, active_run, effect

_MODULE = "langchain_core.vectorstores.base"
_IN_MEMORY = frozenset({"InMemoryVectorStore", "FAISS"})
_OWN = "langchain.indexes"


def _note_new(index: Any, *_: Any, **__: Any) -> None:
    if (run := active_run()) and type(index).__name__ in _IN_MEMORY:
        run.scratch.setdefault(_OWN, {})[id(index)] = index


def _write(operation: str, index: Any, *args: Any, **kwargs: Any) -> Call | None:
    run = active_run()
    if run is None or id(index) in run.scratch.get(_OWN, ()):
        return None
    written = [*args, *kwargs.values()]
    return effect(f"vectorstore.{operation}", written)


SEAMS = [
    Seam(_MODULE, "VectorStore.__init__", _note_new, subclasses=True),
    *(
        Seam(_MODULE, f"VectorStore.{name}", partial(_write, method), subclasses=True)
        for method in ("add_texts", "add_documents", "delete")
        for name in (method, f"a{method}")
    ),
]
