"""The few requests to Linux's ptrace that the supervisor makes."""

from __future__ import annotations

import ctypes
import os

_PEEK_SYSCALL, _GET_REGISTERS, _SET_REGISTERS = 0x420E, 0x4204, 0x4205
_RESUME, _DETACH, _SEIZE, _INTERRUPT, _LISTEN = 24, 17, 0x4206, 0x4207, 0x4208
_MARK_SYSCALLS, _FOLLOW_THREADS = 1, 8
_GENERAL_REGISTERS, _ARM_SYSCALL = 1, 0x404
_X86_RESULT, _X86_SYSCALL = 10, 15
_ENTRY = 1

_ptrace = ctypes.CDLL(None).ptrace
_ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_size_t, ctypes.c_size_t]
_ptrace.restype = ctypes.c_long
_info = (ctypes.c_int64 * 11)()  # struct ptrace_syscall_info
_INFO = ctypes.sizeof(_info), ctypes.addressof(_info)


def seize(thread: int) -> bool:
    """Begin to trace a thread, which stops before its next call. False if that is not permitted."""
    is_seized = _ptrace(_SEIZE, thread, 0, _MARK_SYSCALLS | _FOLLOW_THREADS) == 0
    return bool(is_seized and _ptrace(_INTERRUPT, thread, 0, 0) == 0)


def interrupt(thread: int) -> None:
    _ptrace(_INTERRUPT, thread, 0, 0)


def resume(thread: int, signal: int = 0) -> None:
    """Let a stopped thread run until it next enters or leaves a system call."""
    _ptrace(_RESUME, thread, 0, signal)


def detach(thread: int, signal: int = 0) -> None:
    _ptrace(_DETACH, thread, 0, signal)


def stay_stopped(thread: int) -> None:
    """Leave a thread as job control has it, as after Ctrl-Z."""
    _ptrace(_LISTEN, thread, 0, 0)


def is_entering(thread: int) -> bool:
    """Read the call at which a thread stopped. Return whether it is yet to be made."""
    return bool(_ptrace(_PEEK_SYSCALL, thread, *_INFO) > 0 and _info[0] & 0xFF == _ENTRY)


def number_or_result() -> int:
    """Of the call that was read last: its number on entry, and otherwise what it returned."""
    return int(_info[3])


def arguments() -> list[int]:
    return list(_info[4:10])


def refuse(thread: int, error: int) -> None:
    """Have the kernel skip the call that a thread is entering, and return this error number."""
    registers = (ctypes.c_int64 * 34)()
    size = _registers(_GET_REGISTERS, thread, _GENERAL_REGISTERS, registers, 34 * 8)
    if os.uname().machine == "x86_64":
        registers[_X86_RESULT], registers[_X86_SYSCALL] = -error, -1
    else:
        registers[0] = -error
        _registers(_SET_REGISTERS, thread, _ARM_SYSCALL, ctypes.c_int(-1), 4)
    _registers(_SET_REGISTERS, thread, _GENERAL_REGISTERS, registers, size)


def _registers(
    request: int,
    thread: int,
    which: int,
    values: ctypes.Array[ctypes.c_int64] | ctypes.c_int,
    size: int,
) -> int:
    """Get or set a set of registers, and return its size."""
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(values), size)
    _ptrace(request, thread, which, ctypes.addressof(vector))
    return int(vector[1])
