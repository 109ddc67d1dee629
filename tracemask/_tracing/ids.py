"""Trace and span ids.

Not from `random`'s shared generator: an app that seeds it would repeat our ids, and we would shift
its numbers. Nor from `os.urandom`: it lets go of the GIL and takes it straight back, which keeps
the export's thread from its turn for as long as the app is busy.
"""

from __future__ import annotations

import os
import random

_bits = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_bits.seed)


def trace_id(*, is_replay: bool = False) -> str:
    # The process id tells apart the children of a server that forks without Python's hooks.
    # A replay runs in none, and asking would stop it for the supervisor.
    return f"{_bits.getrandbits(128) ^ (0 if is_replay else os.getpid()) << 96:032x}"


def span_id() -> str:
    return f"{_bits.getrandbits(64) or 1:016x}"
