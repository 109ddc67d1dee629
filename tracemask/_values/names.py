"""The matching of what a user typed against component names."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from tracemask_collector.errors import UsageError


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether `name` matches any of `patterns`.

    A pattern is a name or a glob, and may leave out the leading parts of `a/b/c`.
    """
    return any(
        name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"*/{pattern}")
        for pattern in patterns
    )


def allows(peer: str, patterns: Iterable[str]) -> bool:
    """Whether `patterns` name a peer. "file" covers each file, such as "file out/a.parquet"."""
    is_file = peer.startswith("file ")
    return any(matches(peer, [each]) or (is_file and each == "file") for each in patterns)


def resolve(pattern: str, names: Collection[str]) -> list[str]:
    if pattern in names:
        return [pattern]
    if found := sorted(name for name in names if matches(name, [pattern])):
        return found
    raise UsageError(f"There is no component {pattern!r}. {suggest(pattern, names)}")


def suggest(word: str, names: Collection[str]) -> str:
    by_ending = {name.rpartition("/")[2].lower(): name for name in names}
    spellings = by_ending | {name.lower(): name for name in names}
    if nearest := difflib.get_close_matches(word.lower(), spellings, n=1):
        return f"Did you mean {spellings[nearest[0]]!r}?"
    return f"There are: {', '.join(sorted(names)[:20]) or 'none'}."
