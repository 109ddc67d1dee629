"""What replays show of the app's code: the lines that run, and the calls that lead to each step."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from traceback import walk_stack
from types import FrameType
from typing import Any, NamedTuple

from tracemask._flow.watching import Watch
from tracemask._source.usercode import is_user_frame, user_frames
from tracemask._tracing.runs import Frame


class Position(NamedTuple):
    """Where the expression ends that a frame is evaluating."""

    file: str
    line: int | None
    column: int | None


class Footprints(Watch):
    """A watch that keeps only what proposing a patch needs."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, set[int]] = defaultdict(set)
        """By file, those that ran."""
        self.stacks: dict[str, dict[tuple[Position, ...], None]] = defaultdict(dict)
        """By step, the ways to it from the component around it, the outermost call first."""
        self.bodies: dict[str, tuple[str, int]] = {}
        """By step, the file and first line of the app's function that it is."""
        self.packages: dict[str, set[str]] = defaultdict(set)
        """By step, the packages whose code was on the way to it."""

    @contextmanager
    def replay(self, fingerprint: Callable[[object], str] | None = None) -> Iterator[None]:
        with super().replay():
            self._is_open = True
            sys.settrace(self._on_call)
            try:
                yield
            finally:
                self._is_open = False

    def attach(self) -> None:
        if sys.gettrace() is None:
            sys.settrace(self._on_call)

    def note(self, call: Frame) -> None:
        if call.replaces is None:  # or its framework's call was noted, with the app's frames
            self.stacks[call.span.name][tuple(map(_position, user_frames()))[::-1]] = None
        modules = (frame.f_globals.get("__name__") for frame, _ in walk_stack(sys._getframe()))
        self.packages[call.span.name].update(str(each).partition(".")[0] for each in modules)
        if code := getattr(call.call.function, "__code__", None):
            self.bodies[call.span.name] = os.path.realpath(code.co_filename), code.co_firstlineno

    def _on_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        if not self._is_open:
            sys.settrace(None)
        return self._on_line if self._is_open and is_user_frame(frame) else None

    def _on_line(self, frame: FrameType, _event: str, _argument: object) -> Any:
        self.lines[frame.f_code.co_filename].add(frame.f_lineno)
        return self._on_line


def _position(frame: FrameType) -> Position:
    _, line, _, column = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return Position(os.path.realpath(frame.f_code.co_filename), line, column)
