"""The app's own running threads, and the places in memory that their code can reach."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from types import FrameType

from tracemask._source.usercode import is_user_frame, stacks_by_thread
from tracemask._tracing.places import Places

_RUNNERS = ("tracemask._apps.", "tracemask._replay.")


def app_threads() -> list[threading.Thread]:
    """The running threads, but for the main one and tracemask's own."""
    main = threading.main_thread()
    threads = (thread for thread in threading.enumerate() if thread is not main)
    return [thread for thread in threads if not thread.name.startswith("tracemask")]


def own_frames(threads: Iterable[threading.Thread]) -> list[list[FrameType]]:
    """For each of these threads that is not running the app for us, its own frames."""
    by_thread = stacks_by_thread()
    stacks = (by_thread.get(thread.ident or 0, []) for thread in threads)
    return [
        list(filter(is_user_frame, stack))
        for stack in stacks
        if not any(frame.f_globals.get("__name__", "").startswith(_RUNNERS) for frame in stack)
    ]


def places_of(frames: Iterable[FrameType]) -> Places:
    places = Places()
    for frame in frames:
        places.add_running(frame.f_code, frame.f_globals, list(frame.f_locals.values()))
    return places
