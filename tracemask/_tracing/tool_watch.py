"""Telling whether a call of an undeclared tool did anything in this process but read.

A tool may have acted if it:

- changes the app's variables or, if it is a library's tool, that library's private ones;
- returns nothing;
- prints, logs above `debug`, or hands data to a library's object, unless it replies with data
  alone. Words of its own, as in `f"Refunded {id}"`, may confirm an action.

A call whose result is thrown away, on a lasting object from a library in C or Rust, counts as a
write, as in `index.add(rows)`.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterator
from functools import partial
from types import ModuleType

from tracemask._tracing.app_state import AppState
from tracemask._tracing.hidden_inputs import called_for_effect_by, statements_in, texts_in
from tracemask._tracing.places import MUTABLE, Places
from tracemask._tracing.runs import Frame
from tracemask._values.content import nodes, plain

_MOST_ITEMS = 1_000_000
"""Of the data that a tool can reach. With more, it is taken to change some."""
_EMPTY = ("null", '""')
_SAYING = "print pprint echo secho write log info success warn warning error critical"
_FOR_THE_DEVELOPER = ("debug", "exception")


class ToolWatch:
    """The code and the memory that one call of a tool can reach, as they were before it."""

    def __init__(self, frame: Frame) -> None:
        call, self._span = frame.call, frame.span
        library = _package_of(call.bodies[0]) if call.bodies and not call.function else ""
        self.state = AppState(Places(["model"], items=_MOST_ITEMS, library=library))
        self.state.add(call.function, *call.bodies, frame.given, call.context)
        self._places = self.state.places

    def has_changed_memory(self) -> bool:
        return bool(self.state.changed()) or not self._places.is_whole

    def is_called_for_its_reply(self) -> bool:
        """Whether the call has told the app something, which may be all that it was for.

        A tool that also hands something out, if only to a log, may be for that. Then its reply
        must be data alone, since words of its own may confirm an action.
        """
        span = self._span
        if not self._places.codes or (span.output in _EMPTY and not span.error):
            return False
        return bool(span.error) or not self._hands_out() or self._replies_with_data()

    def _hands_out(self) -> bool:
        """Whether its code prints, logs, or gives a library's object data and asks nothing back."""
        codes, places = self._places.codes, self._places
        called = {name for code in codes for name in called_for_effect_by(code)}
        if called.intersection(_SAYING.split()) or any("print" in c.co_names for c in codes):
            return True
        statements = (each for code in codes for each in statements_in(code))
        return any(
            not issubclass(type(held), (*MUTABLE, ModuleType, type, type(None)))
            and not places.follows(type(held).__module__)
            for statement in statements
            if statement.method not in _FOR_THE_DEVELOPER
            for held in places.values_named(statement.receiver)
        )

    def _replies_with_data(self) -> bool:
        """Whether the reply holds a text or a number, and none of the tool's own words."""
        found = nodes(plain(json.loads(self._span.output or "null")))
        reply = " ".join(str(node) for node in found if type(node) in (str, int, float))
        return bool(reply) and not any(words in reply for words in self._own_words())

    def _own_words(self) -> Iterator[str]:
        literals = [text for code in self._places.codes for text in texts_in(code)]
        settings = [value for *_, value in self._places.variables.values() if type(value) is str]
        texts = (text.partition("{")[0].partition("%")[0] for text in (*literals, *settings))
        return (text.strip() for text in texts if any(map(str.isalpha, text)))


def _package_of(body: object) -> str:
    """The package whose code a library's tool runs."""
    while isinstance(body, partial):
        body = body.func
    module = getattr(inspect.unwrap(body), "__module__", None) if callable(body) else None
    return str(module or "").partition(".")[0]
