"""An async connection works only on the loop that made it, and our runs have a loop of their own.

So they get a pool of their own too, and a notebook can use its client before and after an audit.
"""

from __future__ import annotations

import asyncio
import copy
import threading
import weakref
from types import MethodType
from typing import Any

_twins: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def for_this_loop(send: Any, transport: Any) -> Any:
    """`send` is a method of httpx's transport."""
    pool: Any = getattr(transport, "_pool", None)
    if threading.current_thread().name != "tracemask-loop" or not hasattr(pool, "_connections"):
        return send
    loop = asyncio.get_running_loop()
    if _twins.get(transport, (None,))[0] is not loop:
        twin = copy.copy(transport)
        twin._pool = own = copy.copy(pool)
        own._connections, own._requests = [], []
        _twins[transport] = (loop, twin)
        weakref.finalize(transport, _close, own, loop).atexit = False
    return MethodType(send.__func__, _twins[transport][1])


def _close(pool: Any, loop: asyncio.AbstractEventLoop) -> None:
    loop.call_soon_threadsafe(lambda: loop.create_task(pool.aclose()))
