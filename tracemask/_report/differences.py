"""Where two texts differ, word by word.

`difflib` takes quadratic time or worse, so it only gets short stretches. What long texts share is
found first, by looking up phrases, in time that is nearly linear.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

_LETTER = r"[^\W\u0e00-\u0eff\u3000-\u9fff]"
_TOKEN = re.compile(rf"(?<!{_LETTER}){_LETTER}{{1,32}}(?!{_LETTER})|.", re.DOTALL)
"""A word, or else one character: scripts without spaces and encoded data have no words."""
_PHRASE = 8
"""So many equal tokens in a row are no accident."""
_MOST_FOR_DIFFLIB = 120
_CONTEXT = 120

_Tokens = tuple[str, ...]


class Stretch(NamedTuple):
    """A part of the first text, and what stands in its place in the second."""

    old: str
    new: str

    @property
    def is_equal(self) -> bool:
        return self.old == self.new


class _Run(NamedTuple):
    """Tokens that both texts have: where they start in each, and how many they are."""

    old: int
    new: int
    size: int


def stretches(before: str, after: str) -> list[Stretch]:
    """Split two texts into what is equal and what differs, by turns. Nothing is left out."""
    if before == after:
        return [Stretch(before, after)] * bool(before)
    old, new = (tuple(_TOKEN.findall(text)) for text in (before, after))
    found, i, j = [], 0, 0
    for run in _joined(_all_runs(old, new)):
        shared = "".join(old[run.old : run.old + run.size])
        is_inside = any(run[:2]) and (run.old + run.size, run.new + run.size) != (
            len(old),
            len(new),
        )
        is_accident = run.size < _PHRASE and max(run.old - i, run.new - j) > _MOST_FOR_DIFFLIB
        if is_inside and (shared == " " or is_accident):  # the change goes on
            continue
        found += [Stretch("".join(old[i : run.old]), "".join(new[j : run.new]))]
        found += [Stretch(shared, shared)]
        i, j = run.old + run.size, run.new + run.size
    found.append(Stretch("".join(old[i:]), "".join(new[j:])))
    return list(filter(any, found))


def folded(equal: str) -> tuple[str, str, str]:
    """Return the start of a long equal stretch, a note of what is left out, and its end."""
    hidden = len(equal) - 2 * _CONTEXT
    if hidden < _CONTEXT:
        return equal, "", ""
    return equal[:_CONTEXT], f"… [{hidden:,} equal characters] …", equal[-_CONTEXT:]


def condensed(before: str, after: str, most: int) -> tuple[str, str]:
    """Fold what two texts share, if either is longer than `most`. Every difference stays."""
    if max(len(before), len(after)) <= most:
        return before, after
    parts = [
        Stretch(*["".join(folded(each.old))] * 2) if each.is_equal else each
        for each in stretches(before, after)
    ]
    return "".join(each.old for each in parts), "".join(each.new for each in parts)


def _all_runs(old: _Tokens, new: _Tokens) -> Iterator[_Run]:
    """Yield what the texts share, in order."""
    long: list[_Run] = []
    if max(len(old), len(new)) > _MOST_FOR_DIFFLIB:
        # Anchors keep rows that look alike in step, but mislead where one has moved far.
        ways = (list(_long_runs(old, new, anchors)) for anchors in (_anchors(old, new), []))
        long = max(ways, key=lambda runs: sum(run.size for run in runs))
    i = j = 0
    for run in [*long, _Run(len(old), len(new), 0)]:
        for short in _short_runs(old[i : run.old], new[j : run.new]):
            yield _Run(i + short.old, j + short.new, short.size)
        yield run
        i, j = run.old + run.size, run.new + run.size


def _anchors(old: _Tokens, new: _Tokens) -> list[tuple[int, int]]:
    """Return the places of phrases that each text has once: as many as keep their order."""
    places = _lone_phrases(new)
    pairs = [(i, places[phrase]) for phrase, i in _lone_phrases(old).items() if phrase in places]
    ends: list[int] = []
    ranks = []
    for _, j in pairs:  # patience sorting
        ranks.append(rank := bisect_left(ends, j))
        ends[rank : rank + 1] = [j]
    chain: list[tuple[int, int]] = []
    for pair, rank in zip(reversed(pairs), reversed(ranks), strict=True):
        if rank == len(ends) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]


def _lone_phrases(tokens: _Tokens) -> dict[_Tokens, int]:
    phrases = [tokens[n : n + _PHRASE] for n in range(len(tokens) - _PHRASE + 1)]
    counts = Counter(phrases)
    return {phrase: n for n, phrase in enumerate(phrases) if counts[phrase] == 1}


def _long_runs(old: _Tokens, new: _Tokens, anchors: Sequence[tuple[int, int]]) -> Iterator[_Run]:
    """From each anchor to the next, follow both texts while they agree, and again once they do."""
    for (i, j), (old_end, new_end) in pairwise([(0, 0), *anchors, (len(old), len(new))]):
        while True:
            size, most = 0, min(old_end - i, new_end - j)
            while size < most and old[i + size] == new[j + size]:
                size += 1
            if size:
                yield _Run(i, j, size)
            met = _meeting(old, new, range(i + size, old_end), range(j + size, new_end))
            if met is None:
                break
            i, j = met


def _meeting(old: _Tokens, new: _Tokens, left: range, right: range) -> tuple[int, int] | None:
    """Return where the nearest shared phrase starts in these ranges. It reads no further."""
    in_old: dict[_Tokens, int] = {}
    in_new: dict[_Tokens, int] = {}
    for step in range(max(len(left), len(right)) if left and right else 0):
        for tokens, places, seen in ((old, left, in_old), (new, right, in_new)):
            if step < len(places):
                phrase = tokens[places[step] : places[step] + _PHRASE]
                seen.setdefault(phrase, places[step])
                if phrase in in_old and phrase in in_new:
                    return in_old[phrase], in_new[phrase]
    return None


def _short_runs(old: _Tokens, new: _Tokens) -> Iterator[_Run]:
    """Match a stretch that shares no phrase, in pieces that `difflib` is quick on."""
    count = -(-max(len(old), len(new)) // _MOST_FOR_DIFFLIB) if old and new else 0
    cuts = [(len(old) * n // count, len(new) * n // count) for n in range(count)]
    for (i, j), (old_end, new_end) in pairwise([*cuts, (len(old), len(new))]):
        matcher = SequenceMatcher(" ".__eq__, old[i:old_end], new[j:new_end], autojunk=False)
        yield from (_Run(i + a, j + b, size) for a, b, size in matcher.get_matching_blocks())


def _joined(runs: Iterable[_Run]) -> list[_Run]:
    joined: list[_Run] = []
    for run in (run for run in runs if run.size):
        last = joined[-1] if joined else None
        if last and (last.old + last.size, last.new + last.size) == run[:2]:
            joined[-1] = _Run(last.old, last.new, last.size + run.size)
        else:
            joined.append(run)
    return joined
