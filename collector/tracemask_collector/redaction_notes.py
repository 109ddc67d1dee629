"""The note on a trace that names its rules of redaction, for a process that replays it later.

A pattern that spells out a letter or a digit may hold the private text itself, and a store must
never name code to run. Such a rule is noted only as being there.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

RULES = "tracemask.redaction"
"""The attribute on a root: a JSON list of regular expressions, with null for any other rule."""

_SYNTAX = re.compile(r"\\[AbBdDsSwWZnrt]|\w-\w(?=[^\[]*\])|\{[\d,]*\}|\(\?P<\w+>|\(\?[aimsux]+[:)]")
_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}


def note_of(rules: Iterable[object]) -> str:
    return json.dumps(list(map(_as_noted, rules)))


def _as_noted(rule: object) -> str | None:
    if isinstance(rule, re.Pattern):
        flags = "".join(letter for letter, flag in _FLAGS.items() if rule.flags & flag)
        rule = f"(?{flags}){rule.pattern}" if flags else rule.pattern
    if not isinstance(rule, str):
        return None
    return None if any(map(str.isalnum, _SYNTAX.sub("", rule))) else rule


def patterns_in(note: str) -> list[str | None]:
    """Read a note. Whatever is no usable pattern counts as a rule that is not named."""
    try:
        rules = json.loads(note)
        return [None if rule is None or re.match(rule, "") else rule for rule in rules]
    except (ValueError, TypeError, re.error):
        return [None]


def merged(earlier: str, note: str) -> str:
    """Return the note of a trace that was redacted twice, as by the app and then the collector."""
    rules = [*patterns_in(earlier or "[]"), *patterns_in(note)]
    return json.dumps(list(dict.fromkeys(rules)))
