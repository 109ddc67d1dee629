"""The sampler, which chooses at a trace's root whether all that is under it is kept."""

from __future__ import annotations

import os
import random
import zlib
from collections.abc import Callable
from functools import partial

from tracemask_collector.errors import UsageError

Keeps = Callable[[str | None], bool]
"""Asked when a trace ends, with the conversation that it is a turn of."""

_MAX_ENTRIES = 1_000

# Not the shared generator: an app that seeds it would repeat our numbers, and we would shift its.
chance = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=chance.seed)


def falls_within(name: str, share: float) -> bool:
    """Whether a name is among a share of all names, by a draw that every process makes alike."""
    # The multiplier scatters the checksums of ids that differ by a digit.
    return zlib.crc32(name.encode("utf-8", "replace")) * 0x9E3779B1 & 0xFFFFFFFF < share * 2**32


class Sampler:
    """A sampler that keeps a share of whole conversations, and of the traces that are in none.

    Every process keeps the same conversations.

    With only some turns of a conversation, what is read in the next turn would look dead. So an
    entry point that names its conversation while it runs is always recorded, and judged at its end.
    So is the first call of any entry point, to find that out.
    """

    def __init__(self, rate: float) -> None:
        if isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 <= rate <= 1:
            raise UsageError(f"sample is the share of traces to keep, from 0 to 1, not {rate!r}.")
        self.rate = rate
        self._names_late: dict[object, bool] = {}

    def choose(self, entry: object, conversation: str | None) -> Keeps | None:
        """Return the test of whether to keep this call's trace, to be asked when it ends.

        None if this call of `entry` need not be recorded at all.
        """
        drawn = (
            chance.random() < self.rate
            if conversation is None
            else falls_within(conversation, self.rate)
        )
        if drawn or (self.rate and self._names_late.get(entry, True)):
            return partial(self._keeps, entry, drawn, conversation)
        return None

    def _keeps(
        self, entry: object, drawn: bool, known: str | None, conversation: str | None
    ) -> bool:
        """Whether to keep a trace that has ended. `known` is the conversation it was drawn by."""
        if len(self._names_late) >= _MAX_ENTRIES:
            self._names_late.clear()
        if conversation is None or conversation == known:
            self._names_late.setdefault(entry, False)
            return drawn
        self._names_late[entry] = True
        return falls_within(conversation, self.rate)
