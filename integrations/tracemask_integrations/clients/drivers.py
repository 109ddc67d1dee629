"""Seams for a known client's driver, whose traffic in C no witness is to report."""

from __future__ import annotations

from typing import Any

from tracemask.adapter import Seam, call_as_client


def upkeep(module: str, target: str, *, subclasses: bool = False) -> Seam:
    """Return the seam of a call that only looks after a connection, such as opening it.

    The statements that are sent on that connection have their own.
    """
    return Seam(module, target, wrapper=_as_client, subclasses=subclasses, only_permits=True)


def _as_client(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    return call_as_client(wrapped, *args, **kwargs)
