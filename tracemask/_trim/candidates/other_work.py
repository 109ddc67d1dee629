"""Telling the rounds of a loop from calls that each do other work, as two chapters do."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from tracemask._llm.dialects import request_of
from tracemask._replay.cache.recordings import Recording
from tracemask._values import content
from tracemask_collector.spans import Span

_WORD = re.compile(r"[^\W\d_]{2,}")
_QUOTED = 200
_MOST_WORDS = 3000


def does_other_work(calls: Sequence[Span], recording: Recording) -> bool:
    """Whether one speaker's calls in a trace have different tasks, so that none can be left out."""
    return _are_all_delivered(calls, recording) or _is_told_otherwise(
        calls[-2], calls[-1], recording
    )


def _are_all_delivered(calls: Sequence[Span], recording: Recording) -> bool:
    """Whether the answer holds each reply, and not only the one that superseded the others."""
    replies = [content.readable(call.output).strip() for call in calls]
    answer = " ".join(_WORD.findall(content.readable(recording.root.output)))
    starts = [" ".join(_WORD.findall(reply[:_QUOTED])[:-1]) for reply in replies]
    are_apart = not any(a in b for a, b in pairwise(starts))
    return are_apart and all(start in answer for start in starts)


def _is_told_otherwise(earlier: Span, later: Span, recording: Recording) -> bool:
    """Whether the later prompt replaces words by others that nothing since the earlier call gave.

    Between rounds, only a counter and what the last round produced may change.
    """
    since = (
        s for s in recording.spans if s.start_ns >= earlier.start_ns and s.end_ns <= later.start_ns
    )
    produced = {word for span in since for word in _WORD.findall(content.readable(span.output))}
    old, new = map(_words_in, (earlier, later))
    for change, _, _, start, end in SequenceMatcher(None, old, new).get_opcodes():
        unexplained = sum(word not in produced for word in new[start:end])
        if change == "replace" and 2 * unexplained > end - start:
            return True
    return False


def _words_in(call: Span) -> list[str]:
    request = request_of(call)
    return _WORD.findall(" ".join(m.text for m in request.messages) if request else "")[
        :_MOST_WORDS
    ]
