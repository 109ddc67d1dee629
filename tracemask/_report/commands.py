"""The command that repeats one replay of a report."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence


def replay_command(arguments: Sequence[str], trace_id: str, masks: Mapping[str, str]) -> str:
    """`arguments`: the app and its options. Without them there is no command."""
    if not arguments:
        return ""
    target, *options = arguments
    masked = [word for pair in masks.items() for word in ("--mask", "=".join(pair))]
    return shlex.join(["tracemask", "replay", target, trace_id[:12], *masked, *options])
