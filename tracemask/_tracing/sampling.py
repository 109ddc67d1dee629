"""Which traces are kept. The choice is made at the root, and holds for all that is under it."""

from __future__ import annotations

import hashlib
import os
import random

from tracemask_collector.errors import UsageError

_MAX_ENTRIES = 1_000

# Not the shared generator: an app that seeds it would repeat our numbers, and we would shift its.
chance = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=chance.seed)


class Sampler:
    """Keeps a share of conversations, the same in every process, and of the traces in none.

    With only some turns of a conversation, what is read in the next turn would look dead. So an
    entry point that names its conversation while it runs is always recorded, and judged at its
    end. So is the first call of any entry point, to find that out.
    """

    def __init__(self, rate: float) -> None:
        if isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 <= rate <= 1:
            raise UsageError(f"sample is the share of traces to keep, from 0 to 1, not {rate!r}.")
        self._rate = rate
        self._names_late: dict[str, bool] = {}

    def draw(self, conversation: str | None) -> bool:
        if conversation is None:
            return chance.random() < self._rate
        digest = hashlib.blake2b(conversation.encode(errors="replace"), digest_size=6).digest()
        return int.from_bytes(digest) < self._rate * 2**48

    def must_wait(self, entry: str) -> bool:
        """Whether a call that lost the draw must be recorded all the same, until it ends."""
        return self._rate > 0 and self._names_late.get(entry, True)

    def keeps(self, entry: str, drawn: bool, known: str | None, conversation: str | None) -> bool:
        """For a trace that has ended. `known`: the conversation that it was drawn by."""
        if len(self._names_late) >= _MAX_ENTRIES:
            self._names_late.clear()
        if conversation in (None, known):
            self._names_late.setdefault(entry, False)
            return drawn
        self._names_late[entry] = True
        return self.draw(conversation)
