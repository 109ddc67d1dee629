"""Text that notes what the app's own code compares it with."""

from __future__ import annotations

import sys
from typing import Any

from tracemask._interventions.intervention import OutputEdit, Site
from tracemask._source.usercode import is_user_frame
from tracemask._tracing.context import active_run
from tracemask._tracing.runs import Run
from tracemask._values import content
from tracemask._values.encoding import Tree, to_tree


def tests_made(run: Run) -> set[str]:
    """The texts that were looked for and not found. "" stands for a look-up in a set or dict."""
    found: set[str] = run.scratch.setdefault("tracemask.tripwires", set())
    return found


def _note(*sought: object) -> None:
    run = active_run()
    if run is not None and is_user_frame(sys._getframe(2)):
        tests_made(run).update(text for text in sought if type(text) is str)


def _testing(method: Any) -> Any:
    def test(self: str, sought: Any, *rest: Any) -> Any:
        result = method(self, sought, *rest)
        if sought and result is (method is str.__ne__):
            _note(*(sought if isinstance(sought, tuple) else [sought]))
        return result

    return test


def _tidying(method: Any) -> Any:
    return lambda self, *rest: Tripwire(method(self, *rest))


class Tripwire(str):
    __slots__ = ()
    __eq__, __ne__, __contains__, startswith, endswith = map(
        _testing, (str.__eq__, str.__ne__, str.__contains__, str.startswith, str.endswith)
    )
    lower, upper, casefold, strip = map(_tidying, (str.lower, str.upper, str.casefold, str.strip))

    def __hash__(self) -> int:
        _note("")
        return str.__hash__(self)


def _wired(value: Tree) -> Tree:
    return to_tree(Tripwire(value)) if isinstance(value, str) else value


class _Wiring(OutputEdit):
    def apply(self, output: Tree, site: Site) -> Tree:
        return content.edit_content(output, _wired)


TRIPWIRE = _Wiring(when="instead")
