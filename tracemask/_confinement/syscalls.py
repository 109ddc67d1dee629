"""The system calls by which a process changes anything outside itself, and their arguments."""

from __future__ import annotations

from typing import Literal, NamedTuple

MACHINES = ("x86_64", "aarch64")

Kind = Literal[
    "descriptor", "path", "make", "open", "map", "sync", "connect", "clone", "program", "signal",
    "ring", "affinity",
]  # fmt: skip


class Syscall(NamedTuple):
    """A system call that may write, with the places of the arguments that say where."""

    name: str
    kind: Kind
    places: tuple[int | None, ...]
    """A descriptor's. For paths, pairs: that of a folder's descriptor, if any, and the path's."""


_HERE = (None, 0)
# Their numbers on each of `MACHINES`, from the kernel's unistd headers.
_TABLE: list[tuple[str, int | None, int | None, Kind, tuple[int | None, ...]]] = [
    ("write", 1, 64, "descriptor", (0,)),
    ("pwrite64", 18, 68, "descriptor", (0,)),
    ("writev", 20, 66, "descriptor", (0,)),
    ("pwritev", 296, 70, "descriptor", (0,)),
    ("pwritev2", 328, 287, "descriptor", (0,)),
    ("sendto", 44, 206, "descriptor", (0,)),
    ("sendmsg", 46, 211, "descriptor", (0,)),
    ("sendmmsg", 307, 269, "descriptor", (0,)),
    ("sendfile", 40, 71, "descriptor", (0,)),
    ("splice", 275, 76, "descriptor", (2,)),
    ("tee", 276, 77, "descriptor", (1,)),
    ("vmsplice", 278, 75, "descriptor", (0,)),
    ("copy_file_range", 326, 285, "descriptor", (2,)),
    ("ftruncate", 77, 46, "descriptor", (0,)),
    ("fallocate", 285, 47, "descriptor", (0,)),
    ("fchmod", 91, 52, "descriptor", (0,)),
    ("fchown", 93, 55, "descriptor", (0,)),
    ("fsetxattr", 190, 7, "descriptor", (0,)),
    ("fremovexattr", 199, 16, "descriptor", (0,)),
    ("mmap", 9, 222, "map", (4,)),
    ("msync", 26, 227, "sync", ()),
    ("open", 2, None, "open", _HERE),
    ("creat", 85, None, "open", _HERE),
    ("openat", 257, 56, "open", (0, 1)),
    ("openat2", 437, 437, "open", (0, 1)),
    ("mkdir", 83, None, "make", _HERE),
    ("mkdirat", 258, 34, "make", (0, 1)),
    ("mknod", 133, None, "make", _HERE),
    ("mknodat", 259, 33, "make", (0, 1)),
    ("link", 86, None, "make", (None, 1)),
    ("linkat", 265, 37, "make", (2, 3)),
    ("symlink", 88, None, "make", (None, 1)),
    ("symlinkat", 266, 36, "make", (1, 2)),
    ("rename", 82, None, "path", (*_HERE, None, 1)),
    ("renameat", 264, 38, "path", (0, 1, 2, 3)),
    ("renameat2", 316, 276, "path", (0, 1, 2, 3)),
    ("truncate", 76, 45, "path", _HERE),
    ("unlink", 87, None, "path", _HERE),
    ("unlinkat", 263, 35, "path", (0, 1)),
    ("rmdir", 84, None, "path", _HERE),
    ("chmod", 90, None, "path", _HERE),
    ("fchmodat", 268, 53, "path", (0, 1)),
    ("fchmodat2", 452, 452, "path", (0, 1)),
    ("chown", 92, None, "path", _HERE),
    ("lchown", 94, None, "path", _HERE),
    ("fchownat", 260, 54, "path", (0, 1)),
    ("utime", 132, None, "path", _HERE),
    ("utimes", 235, None, "path", _HERE),
    ("utimensat", 280, 88, "path", (0, 1)),
    ("setxattr", 188, 5, "path", _HERE),
    ("lsetxattr", 189, 6, "path", _HERE),
    ("removexattr", 197, 14, "path", _HERE),
    ("lremovexattr", 198, 15, "path", _HERE),
    ("connect", 42, 203, "connect", (0,)),
    ("clone", 56, 220, "clone", ()),
    ("clone3", 435, 435, "clone", ()),
    ("fork", 57, None, "program", ()),
    ("vfork", 58, None, "program", ()),
    ("execve", 59, 221, "program", ()),
    ("execveat", 322, 281, "program", ()),
    ("msgsnd", 69, 189, "program", ()),
    ("mq_timedsend", 242, 182, "program", ()),
    ("kill", 62, 129, "signal", ()),
    # What these queue is never seen as a system call. Their users fall back on the plain ones.
    ("io_uring_setup", 425, 425, "ring", ()),
    ("io_setup", 206, 0, "ring", ()),
    # These write nothing, but must meet the thread's own affinity.
    ("sched_setaffinity", 203, 122, "affinity", ()),
    ("sched_getaffinity", 204, 123, "affinity", ()),
]


def syscalls_of(machine: str) -> dict[int, Syscall]:
    """The calls that may write, by their number on this kind of machine."""
    column = MACHINES.index(machine)
    return {
        number: Syscall(name, kind, places)
        for name, *numbers, kind, places in _TABLE
        if isinstance(number := numbers[column], int)
    }
