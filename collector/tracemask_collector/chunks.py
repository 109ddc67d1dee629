"""Hiding text in a stream, whose chunks may split it anywhere."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, pairwise, takewhile
from operator import eq
from typing import Any

from tracemask_collector.texts import valid_unicode

TAG_KEYS = ("$", "type", "dtype", "factory")
HOLDS_CHUNKS = '"chunks":['
"""In JSON, an adapter's own record of a stream."""
_EVENT = re.compile(r"^data: ?(\{.*\})(?=\r?$)", re.MULTILINE)

dumps = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))


def hide_across(chunks: Any, hide: Callable[[str], str]) -> bool:
    """Apply `hide`, in place, to each text that these chunks spell. Return whether any changed.

    The chunk in which a change begins gets all of it, and those before and after stay as they are.
    """
    pieces: dict[tuple[str, ...], list[tuple[Any, Any]]] = defaultdict(list)
    for path, holder, key in texts_in(chunks):
        pieces[path].append((holder, key))
    changed = False
    for places in pieces.values():
        texts = [holder[key] for holder, key in places]
        is_cumulative = all(map(texts[-1].startswith, texts))
        whole = texts[-1] if is_cumulative else "".join(texts)
        if len(set(texts)) > 1 and (hidden := hide(whole)) != whole:
            changed = True
            ends = map(len, texts) if is_cumulative else accumulate(map(len, texts))
            cuts = pairwise([0, *_moved(ends, whole, hidden)])
            for (holder, key), (start, end) in zip(places, cuts, strict=True):
                holder[key] = hidden[0 if is_cumulative else start : end]
    return changed


def _moved(ends: Iterator[int], whole: str, hidden: str) -> list[int]:
    """Where in `hidden` the chunks end that ended at these offsets of `whole`."""
    head = _shared_start(whole[:-1], hidden)
    tail = _shared_start(whole[head:][::-1], hidden[head:][::-1])
    return [end if end <= head else len(hidden) - min(len(whole) - end, tail) for end in ends]


def _shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def edit_events(body: str, edit: Callable[[list[Any]], list[Any] | None]) -> str:
    """Rewrite the JSON in a body of server-sent events, unless `edit` returns None."""
    try:
        events = edit([json.loads(data) for data in _EVENT.findall(body)])
    except (ValueError, RecursionError):
        return body
    if events is None:
        return body
    rewritten = iter(events)
    return valid_unicode(_EVENT.sub(lambda _: f"data: {dumps(next(rewritten))}", body))


def texts_in(tree: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Yield each text's path, without list positions, and the holder and key to replace it by."""
    if not isinstance(tree, dict | list):
        return
    for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
        below = (*path, key) if isinstance(key, str) else path
        if not isinstance(item, str):
            yield from texts_in(item, below)
        elif not (key in TAG_KEYS and "$" in tree):
            yield below, tree, key
