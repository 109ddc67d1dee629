"""Adapters: what one declares, and finding and installing them."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from tracemask._tracing.patching import app_spans, threads
from tracemask._tracing.patching.seams import Patches, Seam
from tracemask._values.parts import Parts, declare


@dataclass(frozen=True)
class Adapter:
    """Published under the entry-point group `tracemask.integrations`, whose key is its name.

    The module that defines it must not import its framework until a seam is reached.
    """

    seams: Sequence[Seam]
    packages: Sequence[str] = ()
    """The distributions it patches. A change in their versions calls for a new bite-proof."""
    parts: Mapping[str, Parts] = field(default_factory=dict)
    """By "module:Class"."""
    runner: Callable[[Any], Callable[..., Any] | None] | None = None
    """Given one of the framework's own objects, a function from input to result; else None."""


@cache
def adapters() -> dict[str, Adapter]:
    from importlib.metadata import entry_points

    found = {"component": Adapter([*threads.SEAMS, *app_spans.SEAMS])}
    for entry in entry_points(group="tracemask.integrations"):
        try:
            found[entry.name] = entry.load()
            declare(found[entry.name].parts)
        except Exception:
            logging.getLogger("tracemask").exception("The adapter %s did not load", entry.name)
    return found


_lock = threading.RLock()
_patches: Patches | None = None


def install() -> Patches:
    """Patch every adapter's seams, once. They do nothing until a run is active."""
    global _patches
    with _lock:
        if _patches is None:
            _patches = Patches()
            for name, adapter in adapters().items():
                for seam in adapter.seams:
                    _patches.add(name, seam)
        return _patches


def uninstall() -> None:
    global _patches
    with _lock:
        if _patches is not None:
            _patches.undo()
            _patches = None
