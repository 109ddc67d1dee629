"""The providers' prompt caches.

- GPT before 5.6, Gemini from 2.5: Any prefix from the model's minimum, in steps of 128 tokens: 5
  minutes; 24 hours on GPT-5.5, or if asked.
- GPT from 5.6: The whole prompt and its explicit breakpoints, for a fee: 30 minutes.
- Claude: Up to each mark, for a fee. A mark finds an earlier request's within 20 blocks.: 5
  minutes, or an hour.

A read renews the lifetime.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from tracemask_bite_proofs.scripted.calls import Call, at
from tracemask_bite_proofs.scripted.prompts import Block, tokens_of

_SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "24h": 86_400}
_STEP = 128
_LOOK_BACK = 20
"""How many blocks before a mark Claude searches for a prefix that an earlier request marked."""
_BREAKPOINTS = 4


class Clock:
    """The time by which cached prompts expire. It stands still until it is moved."""

    def __init__(self) -> None:
        self.now = 0.0

    def advance(self, seconds: float) -> None:
        self.now += seconds


class Cached(NamedTuple):
    """How many tokens of a prompt were read from the cache, and written to it for a fee."""

    read: int = 0
    written: int = 0
    written_for_an_hour: int = 0


class PromptCache:
    """The prefixes that each model has cached."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._entries: dict[int, tuple[float, int]] = {}
        """By the hash of a model and a prefix: when it was last used, and its lifetime."""

    def clear(self) -> None:
        self._entries.clear()

    def use(self, call: Call, prompt: Sequence[Block]) -> Cached:
        """Read what the cache holds of a prompt, and store what the provider would."""
        ends = list(accumulate(len(block.words) for block in prompt))
        spec = call.spec
        if not (spec and spec.cache_minimum and ends and ends[-1] >= spec.cache_minimum):
            return Cached()
        tokens = list(tokens_of(prompt))
        marks = {place: block.mark for place, block in enumerate(prompt) if block.mark}
        if spec.maker == "anthropic":
            searched = {n for place in marks for n in range(max(place - _LOOK_BACK, 0), place + 1)}
        elif spec.maker == "openai" and spec.version >= 5.6:
            is_implicit = at(call.body, "prompt_cache_options.mode") != "explicit"
            places = [*marks, *[len(prompt) - 1] * is_implicit][-_BREAKPOINTS:]
            marks = dict.fromkeys(places, "30m")
            searched = set(range(max(places, default=-1) + 1))
        else:
            is_lasting = at(call.body, "prompt_cache_retention") == "24h" or "gpt-5.5" in spec.name
            steps = range(spec.cache_minimum, len(tokens) + 1, _STEP)
            lifetimes = dict.fromkeys(steps, "24h" if is_lasting else "5m")
            return Cached(self._exchange(call.model, tokens, steps, lifetimes))
        stored = {ends[n]: mark for n, mark in marks.items() if ends[n] >= spec.cache_minimum}
        read = self._exchange(call.model, tokens, sorted({ends[n] for n in searched}), stored)
        lasting = [end for end, mark in stored.items() if mark == "1h"]
        return Cached(read, max([read, *stored]) - read, max([read, *lasting]) - read)

    def _exchange(
        self, model: str, tokens: list[str], ends: Sequence[int], stored: dict[int, str]
    ) -> int:
        """Return the longest cached prefix among `ends`, and cache those in `stored`."""
        now, read, key = self._clock.now, 0, hash(model)
        for start, end in pairwise([0, *ends]):
            for token in tokens[start:end]:
                key = hash((key, token))
            used, lifetime = self._entries.get(key, (now, 0))
            if now < used + lifetime:
                read, self._entries[key] = end, (now, lifetime)
            elif end in stored:
                self._entries[key] = now, _SECONDS.get(stored[end], _SECONDS["5m"])
        return read
