"""The cache model: what a provider's prompt cache would read and write in steady production.

A replay's own usage is no guide, as it resends prompts that the recording has just cached. So the
old app and the new are both priced from their prompts, by these rules:

- The calls of a run warm the cache for its later ones.
- A prefix that another input sends too is warm, if traffic is busy enough.
- Nothing is warm because the same input was sent before.
- Where the provider reported fewer reads than these rules predict, the provider is believed.

A *hit* is the longest prefix of a call's prompt that is in the cache.

A prompt that the provider holds in part, as with `previous_response_id`, keeps its reported counts.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain
from statistics import median_low
from typing import NamedTuple

from tracemask._llm.bills import Charge
from tracemask._llm.models import facts_of
from tracemask._llm.prefixes import STRIDE, Mark, Prefix, Prefixes, of_size, size_of

Bill = Sequence[Charge]
"""The calls of one input, in the order in which they were made."""

_Name = tuple[str | None, bool]
"""Of a cache: its model, and whether the requests have a cache key, which may reach it better."""

LIFETIME = 300
"""The seconds for which an unused entry is kept."""
_LASTING_LIFETIME = 3600
_USUAL_LEAST = 1024
_STEP = 128
"""OpenAI reads in whole steps of so many tokens."""
_LOOK_BACK = 20
"""The blocks before a mark at which a provider looks for an earlier one's entry."""
_DENSER = 2
"""One part of a prompt may have up to this many times the tokens a byte of another."""
_NEAR_ENOUGH = 0.9
"""A reported read of this share of the predicted one is the same hit, counted more exactly."""


class _Hits(NamedTuple):
    """A call with its hit among the entries of its own run, and among those of all runs."""

    call: Charge
    prefixes: Prefixes
    own: Prefix
    any: Prefix


@dataclass
class _Cache:
    """How one model's cache behaves, as its rules say and its replies have shown."""

    needs_marks: bool
    marks_the_end: bool
    """It takes the end of each prompt for a mark."""
    least: int
    step: int
    written_share: float
    """Without marks: the share of the tokens not read that are billed as a write."""
    lengths: dict[Prefix, int] = field(default_factory=dict)
    """The tokens of the prefixes that the provider has counted."""
    always_warm: set[Prefix] = field(default_factory=set)
    """Those that production keeps warm, through traffic that was not recorded."""
    within: float | None = None
    across: float | None = None
    """The shares of predicted reads that came, from a call's own run and from others."""

    @classmethod
    def shown_by(cls, calls: Sequence[Charge]) -> _Cache:
        """The rules for the model of these calls, mended where their replies contradict them."""
        facts = facts_of(calls[0].answering)
        prompts = [call.prefixes for call in calls if call.prefixes]
        counted = [call for call in calls if call.is_reported]
        marks_the_end = bool(facts and facts.caches == "at breakpoints")
        unmarked = [call for call in counted if call.prefixes and not call.prefixes.marks]
        if marks_the_end:
            needs_marks = all(_cacheable_as_reported(call) in (0, call.sent) for call in unmarked)
        elif any(call.cached for call in unmarked):
            needs_marks = False
        else:
            shown = any(each.takes_marks or each.marks for each in prompts)
            needs_marks = facts.caches == "at marks" if facts else shown
        unread = sum(call.sent - call.cached for call in counted)
        return cls(
            needs_marks,
            marks_the_end,
            min(
                [
                    (facts and facts.least_cached) or _USUAL_LEAST,
                    *filter(None, map(_cacheable_as_reported, counted)),
                ]
            ),
            math.gcd(_STEP, *(call.cached for call in counted)),
            sum(call.written[0] for call in counted) / (unread or 1),
        )

    def marks(self, prompt: Prefixes) -> tuple[Mark, ...]:
        return (*prompt.marks, Mark(prompt.whole, False)) if self.marks_the_end else prompt.marks

    def entries(self, prompt: Prefixes) -> Iterable[Prefix]:
        """The prefixes that a call leaves in the cache."""
        if self.needs_marks:
            return (mark.prefix for mark in self.marks(prompt))
        return chain(prompt.chain, prompt.blocks)

    def hit(self, prompt: Prefixes, holds: Callable[[Prefix], bool]) -> Prefix:
        """The longest prefix that a call could read, of those that the cache `holds`, or 0."""
        blocks, links = prompt.blocks, prompt.chain
        if self.needs_marks:
            ends = (bisect_right(blocks, mark.prefix) for mark in self.marks(prompt))
            near = (prefix for end in ends for prefix in blocks[max(end - _LOOK_BACK, 0) : end])
            return max(filter(holds, near), default=0)
        held = bisect_left(links, True, key=lambda prefix: not holds(prefix))
        start, end = links[held - 1] if held else 0, links[held] if held < len(links) else math.inf
        between = blocks[bisect_right(blocks, start) : bisect_left(blocks, end)]
        return max(filter(holds, between), default=start)

    def tokens(self, hits: _Hits, prefix: Prefix) -> int:
        """The tokens of a prefix of this call's prompt, or 0 if it is too short to be cached."""
        sent = hits.call.sent
        by_size = sent * size_of(prefix) // size_of(hits.prefixes.whole)
        count = min(self.lengths.get(prefix, by_size), sent)
        count -= 0 if self.needs_marks else count % self.step
        return count if count >= self.least else 0

    def could_be(self, hits: _Hits, count: int) -> bool:
        """Whether a reported read could be the length of the call's hit."""
        whole, sent = size_of(hits.prefixes.whole), hits.call.sent
        start, slack = size_of(hits.any), 0 if self.needs_marks else self.step
        # Without marks, the prompts may go on alike until just before the next link of the chain.
        end = start if self.needs_marks else min(start + STRIDE, whole)
        low = sent * start / (start + (whole - start) * _DENSER)
        high = sent * end / (end + (whole - end) / _DENSER)
        return bool(count) and low - slack <= count <= high

    def cacheable(self, hits: _Hits) -> int:
        """The tokens of a call that are either read or written, where the cache goes by marks."""
        if not (marks := self.marks(hits.prefixes)):
            return 0
        is_counted = hits.call.is_reported
        return (
            _cacheable_as_reported(hits.call) if is_counted else self.tokens(hits, marks[-1].prefix)
        )


def _cacheable_as_reported(call: Charge) -> int:
    return call.cached + call.written[0]


class CacheModel:
    """Works out each call's cache reads and writes, for the recorded runs and any others."""

    def __init__(
        self, recorded: Sequence[Bill], traffic: float | None = None, *, is_live: bool = False
    ) -> None:
        """Learn from the recorded runs of distinct inputs how the providers' caches behave.

        `traffic` is the share of production runs that start within `LIFETIME` of another; if it is
        not known, all do. Runs that are `is_live` come from production, so their reads show it.
        """
        self.knows_traffic = traffic is not None
        self._traffic = 1 if traffic is None else traffic
        self._is_live, self._is_idle = is_live, False
        self._caches = {
            model: self._learnt(runs, None, is_recording=True)
            for model, runs in _by_cache(recorded).items()
        }

    def when_idle(self) -> CacheModel:
        """This model, for traffic so rare that each run finds the cache empty."""
        idle = copy(self)
        idle._is_idle = True
        return idle

    def by_size(self) -> CacheModel:
        """This model, with every prefix's tokens judged from its size.

        So a prompt that the provider has counted compares fairly with one that was never sent.
        """
        rough = copy(self)
        rough._caches = {name: replace(each, lengths={}) for name, each in self._caches.items()}
        return rough

    def having_seen(self, bills: Sequence[Bill]) -> CacheModel:
        """This model, with what real calls in these bills show and the recording did not."""
        wiser = copy(self)
        wiser._caches = self._caches | {
            name: self._learnt(runs, self._caches.get(name), is_recording=False)
            for name, runs in _by_cache(bills).items()
        }
        return wiser

    def share_that_came(self, call: Charge) -> float:
        """Of the reads that were due from this call's cache, the least share seen to come."""
        cache = self._caches.get(_cache_of(call))
        across = cache and cache.across and cache.across / (self._traffic or 1)
        shares = (cache.within, across) if cache else ()
        return min((share for share in shares if isinstance(share, int | float)), default=1)

    def billed(self, bills: Sequence[Bill]) -> list[list[Charge]]:
        """The bills of distinct inputs, with the reads and writes that production would have."""
        priced: dict[tuple[int, int], Charge] = {}
        for model, runs in _by_cache(bills).items():
            cache = self._learnt(runs, self._caches.get(model), is_recording=False)
            for number, found in enumerate(_steady_hits(cache, runs)):
                priced |= {(number, id(each.call)): self._priced(cache, each) for each in found}
        return [[priced.get((n, id(c)), c) for c in bill] for n, bill in enumerate(bills)]

    def _priced(self, cache: _Cache, hits: _Hits) -> Charge:
        call, own = hits.call, cache.tokens(hits, hits.own)
        shared = 0 if self._is_idle else max(cache.tokens(hits, hits.any) - own, 0)
        within = 1 if cache.within is None else cache.within
        across = self._traffic * within if cache.across is None else cache.across
        read = round(own * within + shared * across)
        if not cache.needs_marks:
            written = round((call.sent - read) * cache.written_share) * (call.sent >= cache.least)
            return call.with_cache(read, written, 0)
        read = min(read, cacheable := cache.cacheable(hits))
        lasting = max((mark.prefix for mark in hits.prefixes.marks if mark.is_lasting), default=0)
        is_last = bool(lasting) and lasting == hits.prefixes.marks[-1].prefix
        kept = cacheable if is_last else min(cache.tokens(hits, lasting), cacheable)
        return call.with_cache(read, cacheable - read, max(kept - read, 0))

    def _learnt(self, runs: Sequence[Bill], known: _Cache | None, *, is_recording: bool) -> _Cache:
        """A model's cache as `known` from the recording, with what only these runs can show."""
        calls = [call for run in runs for call in run]
        cache = copy(known) if known else _Cache.shown_by(calls)
        found = list(_hits_as_sent(cache, runs))
        counted = [each for each in found if each.call.is_reported]
        cache.lengths = _lengths(cache, found) | cache.lengths
        within, across = _shares_that_came(cache, counted)
        if across is not None and not (is_recording and self._is_live):
            across *= self._traffic
        cache.within = within if cache.within is None else cache.within
        cache.across = across if cache.across is None else cache.across
        if is_recording and self._is_live:
            cache.always_warm = {p for each in counted for p in _read_unforeseen(cache, each)}
        return cache


def at_best(calls: Sequence[Charge], warm: Sequence[int]) -> list[Charge]:
    """One model's calls, in order, with the reads of a cache that is used as well as it can be.

    Nothing expires, and only what a later call reads is written. `warm` has for each call the bytes
    at its start that other traffic keeps in the cache. All the calls must have prefixes.
    """
    facts = facts_of(calls[0].answering)
    if facts and facts.least_cached is None:
        return list(calls)
    least = (facts and facts.least_cached) or _USUAL_LEAST
    step = _STEP if facts and facts.maker == "openai" else 1
    cache = _Cache(needs_marks=False, marks_the_end=False, least=least, step=step, written_share=0)
    best: list[Charge] = []
    read_later: set[Prefix] = set()
    for hits, size in reversed(list(zip(_own_hits(cache, calls), warm, strict=True))):
        read = cache.tokens(hits, max(hits.own, of_size(size)))
        kept = max(read_later.intersection(cache.entries(hits.prefixes)), default=0)
        read_later.add(hits.own)
        written = max(cache.tokens(hits, kept) - read, 0)
        is_better = read > hits.call.cached or written < hits.call.written[0]
        read = max(read, hits.call.cached)
        written = min(written, hits.call.sent - read)
        best.append(hits.call.with_cache(read, written, 0) if is_better else hits.call)
    return best[::-1]


def _cache_of(call: Charge) -> _Name:
    return call.model, bool(call.prefixes and call.prefixes.has_key)


def _by_cache(bills: Sequence[Bill]) -> dict[_Name, list[list[Charge]]]:
    """For each cache, those of its calls in each bill whose prompts are known."""
    found: dict[_Name, list[list[Charge]]] = defaultdict(lambda: [[] for _ in bills])
    for number, bill in enumerate(bills):
        for call in bill:
            if call.prefixes:
                found[_cache_of(call)][number].append(call)
    return found


def _own_hits(cache: _Cache, run: Bill) -> Iterator[_Hits]:
    """Yield each call with its hit among the entries of the calls before it."""
    held: set[Prefix] = set()
    writing: list[Charge] = []
    for call in run:
        assert call.prefixes
        is_lasting = any(mark.is_lasting for mark in call.prefixes.marks)
        if cache.needs_marks and call.pause > (_LASTING_LIFETIME if is_lasting else LIFETIME):
            held, writing = set(), []
        held.update(
            *(cache.entries(w.prefixes) for w in writing if w.prefixes and not w.overlaps(call))
        )
        writing = [*(each for each in writing if each.overlaps(call)), call]
        own = cache.hit(call.prefixes, held.__contains__)
        yield _Hits(call, call.prefixes, own, own)


def _entries_of(cache: _Cache, run: Bill) -> set[Prefix]:
    return set().union(*(cache.entries(call.prefixes) for call in run if call.prefixes))


def _steady_hits(cache: _Cache, runs: Sequence[Bill]) -> Iterator[list[_Hits]]:
    """Yield the hits of each run, in a cache that all the other runs have been through."""
    entries = [_entries_of(cache, run) for run in runs]
    senders = Counter(chain.from_iterable(entries))
    for run, own in zip(runs, entries, strict=True):

        def is_shared(prefix: Prefix, own: set[Prefix] = own) -> bool:
            return senders[prefix] > (prefix in own) or prefix in cache.always_warm

        yield [_with_hit(cache, each, is_shared) for each in _own_hits(cache, run)]


def _hits_as_sent(cache: _Cache, runs: Sequence[Bill]) -> Iterator[_Hits]:
    """Yield each call's hit, in a cache that holds the calls which had ended by its start.

    A run's calls need not be close in time: those served from a recording were sent with it.
    """
    calls = [each for run in runs for each in _own_hits(cache, run)]
    ended = sorted(calls, key=lambda each: -each.call.end_ns)
    held: set[Prefix] = set()
    for hits in sorted(calls, key=lambda each: each.call.start_ns):
        while ended and ended[-1] is not hits and ended[-1].call.end_ns <= hits.call.start_ns:
            held.update(cache.entries(ended.pop().prefixes))
        yield _with_hit(cache, hits, held.__contains__)


def _with_hit(cache: _Cache, hits: _Hits, holds: Callable[[Prefix], bool]) -> _Hits:
    return hits._replace(any=max(hits.own, cache.hit(hits.prefixes, holds)))


def _lengths(cache: _Cache, found: Sequence[_Hits]) -> dict[Prefix, int]:
    """The tokens of each whole prompt, of each that was written up to a mark, and of each hit."""
    reads: dict[Prefix, list[int]] = defaultdict(list)
    exact = {each.prefixes.whole: each.call.sent for each in found}
    for each in (each for each in found if each.call.is_reported):
        if each.any and cache.could_be(each, each.call.cached):
            reads[each.any].append(each.call.cached)
        if cache.needs_marks and (marks := cache.marks(each.prefixes)) and each.call.written[0]:
            exact[marks[-1].prefix] = _cacheable_as_reported(each.call)
    return {prefix: median_low(counts) for prefix, counts in reads.items()} | exact


def _shares_that_came(cache: _Cache, counted: Sequence[_Hits]) -> tuple[float | None, float | None]:
    """The shares of the reads predicted within runs, and across them, that were reported."""
    predicted, came = [0, 0], [0, 0]
    for each in counted:
        own, whole = cache.tokens(each, each.own), cache.tokens(each, each.any)
        read = each.call.cached
        read = whole if read and read >= _NEAR_ENOUGH * whole - cache.step else read
        for side, (due, got) in enumerate([(own, read), (whole - own, read - own)]):
            predicted[side] += max(due, 0)
            came[side] += max(min(got, due), 0)
    within, across = (got / due if due else None for got, due in zip(came, predicted, strict=True))
    return within, across


def _read_unforeseen(cache: _Cache, hits: _Hits) -> Iterable[Prefix]:
    """The prefixes that a call is reported to have read, if no recorded call explains that."""
    call = hits.call
    if _NEAR_ENOUGH * call.cached - cache.step <= cache.tokens(hits, hits.any):
        return ()
    read = size_of(hits.prefixes.whole) * call.cached / call.sent / _NEAR_ENOUGH**cache.needs_marks
    return (prefix for prefix in cache.entries(hits.prefixes) if size_of(prefix) <= read)
