"""Seams for files. A replay writes to its own copies, and what it wrote joins its outcome."""

from __future__ import annotations

import errno
import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tracemask.adapter import Frame, Seam, current_frame, oversight, unwatched, watched_frame
from tracemask_integrations.clients.system import handles, snapshots
from tracemask_integrations.clients.system.changes import Changes
from tracemask_integrations.clients.system.places import WRITING, absolute, is_scratch, temporary
from tracemask_integrations.clients.system.shadows import Shadows

_FLAGS = {"w": os.O_WRONLY | os.O_TRUNC, "a": os.O_WRONLY | os.O_APPEND, "x": os.O_WRONLY}


def _watched(args: Any, kwargs: Any) -> tuple[str, Frame] | None:
    """Return a call's absolute path and the frame, or None if the path is not one to watch."""
    if not args or any(name.endswith("dir_fd") and fd is not None for name, fd in kwargs.items()):
        return None
    path = absolute(args[0])
    frame = path and watched_frame()
    return (path, frame) if path and frame and not is_scratch(path, frame) else None


def _to_read(path: str, frame: Frame, *, content: bool = True) -> Path | None:
    if not frame.run.replaying:
        snapshots.before_reading(path, frame)
        return None
    with unwatched():
        return Shadows.of(frame).find(path, frame, to_read=content)


def _to_write(path: str, frame: Frame, flags: int) -> Path | None:
    """Note a write to `path`. Return the copy to write to instead, or None for the real file."""
    is_updated = not flags & (os.O_TRUNC | os.O_APPEND)
    if not Path(path).parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    reads_too = is_updated or bool(flags & os.O_RDWR)
    if not frame.run.replaying:
        snapshots.before_writing(path, frame, reads_too=reads_too and not flags & os.O_TRUNC)
    changes = Changes.of(frame)
    if not changes.is_withheld("append" if flags & os.O_APPEND else "write", path):
        return None
    with unwatched():
        shadows = Shadows.of(frame)
        shadow = shadows.to_write(path, frame, to_read=reads_too and not flags & os.O_TRUNC)
        if flags & os.O_TRUNC:
            shadows.forget_content(path)
        changes.follow(path, shadow, appends=bool(flags & os.O_APPEND))
    return shadow


def _open(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    if not args and "file" in kwargs:
        args, kwargs = (kwargs["file"],), {k: v for k, v in kwargs.items() if k != "file"}
    mode = args[1] if args[1:] else kwargs.get("mode", "r")
    if not isinstance(mode, str) or (watched := _watched(args, {})) is None:
        return wrapped(*args, **kwargs)
    flags = sum(flag for letter, flag in _FLAGS.items() if letter in mode)
    flags |= os.O_RDWR if "+" in mode else 0
    shadow = _to_write(*watched, flags) if flags else _to_read(*watched)
    if shadow is not None:  # through an opener, so that the file keeps its name
        args, kwargs = args[:7], kwargs | {"opener": lambda _, how: os.open(shadow, how, 0o666)}
    with unwatched():
        file = wrapped(*args, **kwargs)
        return handles.watch_new(file, *watched) if flags and watched[1].run.is_ours else file


def _os_open(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    _note_temporary(args)
    if len(args) < 2 or (watched := _watched(args, kwargs)) is None:
        return wrapped(*args, **kwargs)
    shadow = _to_write(*watched, args[1]) if args[1] & WRITING else _to_read(*watched)
    with unwatched():
        descriptor = wrapped(shadow or args[0], *args[1:], **kwargs)
    if args[1] & WRITING and watched[1].run.oversight:
        watched[1].run.oversight.lend(descriptor)
    return descriptor


def _note_temporary(args: Any) -> None:
    caller: Any = sys._getframe(2)
    while caller.f_globals.get("__name__", "").startswith((Seam.__module__, "wrapt")):
        caller = caller.f_back
    frame = current_frame()
    if frame and caller.f_code.co_name in ("_mkstemp_inner", "mkdtemp"):
        temporary(frame).add(path := absolute(args[0]) or "")
        if frame.run.oversight:
            oversight.claim(path)


def _stat(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    watched = _watched(args, kwargs)
    shadow = watched and _to_read(*watched, content=False)
    return wrapped(shadow, *args[1:], **kwargs) if shadow else wrapped(*args, **kwargs)


def _change(verb: str, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Intercept a call that changes the one path that it is given, such as `os.remove`."""
    if verb == "mkdir":
        _note_temporary(args)
    if (watched := _watched(args, kwargs)) is None:
        return wrapped(*args, **kwargs)
    path, frame = watched
    if verb == "mkdir" and os.path.lexists(path):
        Changes.of(frame).is_withheld(verb, path)  # on a new machine it would be needed
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), args[0])
    if verb == "mkdir":
        os.stat(Path(path).parent)  # noqa: PTH116
    elif not kwargs.get("ignore_errors"):
        os.lstat(args[0])
    if not frame.run.replaying:
        snapshots.before_writing(path, frame, reads_too=verb == "remove", is_going=verb == "remove")
    detail = args[1:] if verb in ("chmod", "truncate") else None
    is_withheld = Changes.of(frame).is_withheld(verb, path, detail)
    with unwatched():
        if not is_withheld:
            return wrapped(*args, **kwargs)
        shadows = Shadows.of(frame)
        shadow = shadows.to_write(path, frame, to_read=verb != "remove")
        shadows.forget_content(path)
        return wrapped(shadow, *args[1:], **kwargs)


def _rename(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    ends = [_watched([end], kwargs) for end in args]
    if len(ends) != 2 or not any(ends) or Path(os.fsdecode(args[0])).is_dir():
        return wrapped(*args, **kwargs)
    os.lstat(args[0])
    source, target = ends
    moved: list[Any] = list(args)
    if source:
        path, frame = source
        if not frame.run.replaying:
            snapshots.before_writing(path, frame, reads_too=True)
        if Changes.of(frame).is_withheld("remove", path):
            with unwatched():
                moved[0] = Shadows.of(frame).to_write(path, frame, to_read=True)
    if target:
        moved[1] = _to_write(*target, os.O_TRUNC) or args[1]
    move: Callable[..., Any] = wrapped if moved == list(args) else shutil.move
    with unwatched():
        move(*moved)
    return None


SEAMS = [
    Seam("builtins", "open", wrapper=_open),
    Seam("io", "open", wrapper=_open),
    Seam("os", "open", wrapper=_os_open),
    *(Seam("os", name, wrapper=_stat) for name in ("stat", "lstat")),
    *(Seam("os", name, wrapper=_rename) for name in ("rename", "replace")),
    *(
        Seam("os", name, wrapper=partial(_change, "remove"))
        for name in ("remove", "unlink", "rmdir")
    ),
    *(
        Seam("os", name, wrapper=partial(_change, name))
        for name in ("mkdir", "chmod", "utime", "truncate")
    ),
    Seam("shutil", "rmtree", wrapper=partial(_change, "remove")),
]
