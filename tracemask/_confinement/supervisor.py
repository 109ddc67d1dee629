"""The supervisor: a small process that traces its parent's threads while they work for a run.

It uses ptrace, which alone covers threads that were already running, and ends without a trace.
A seccomp filter or a Landlock rule would stay on the caller's thread for good, and a fork would
lose the app's threads. If the supervisor dies, the kernel simply lets the threads go.
"""

from __future__ import annotations

import os
import signal
from collections import Counter
from itertools import pairwise
from pathlib import Path

from tracemask._confinement import ptrace
from tracemask._confinement.board import NATIVE, NEXT_PROGRAM, PYTHON, WATCHED, Board
from tracemask._confinement.inspection import Inspected
from tracemask._confinement.policy import Policy
from tracemask._confinement.processor import Processor
from tracemask._confinement.syscalls import Syscall, syscalls_of

ATTACH = signal.SIGUSR1
"""Asks it to trace every thread that is watched or native. It answers with a byte."""
_ALL_THREADS = 0x40000000  # __WALL
_AT_A_SYSCALL = signal.SIGTRAP | 0x80
_STOP_EVENT = 128
_JOB_CONTROL = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_NEED_THEIR_AFFINITY = ("affinity", "clone", "program", "signal")
"""The kinds of call that read or set it, pass it on, or may end the supervisor."""
_TICK_SECONDS = 0.5
_IDLE_STOPS = 32
"""Attaching again costs about as much as this many stops of a thread that is between runs."""


class Supervisor:
    """Attaches to threads when asked, judges their calls, and detaches once they are idle."""

    def __init__(self, pid: int, board: int, orders: int, reports: int, answers: int) -> None:
        """The rest are descriptors: the three files that it shares, and a pipe to the parent."""
        _close_all_but(board, orders, reports, answers)
        self._pid, self._answers, self._board = pid, answers, Board(board)
        self._files = orders, reports
        self._syscalls = syscalls_of(os.uname().machine)
        self._processor = Processor()
        self._threads: set[int] = set()
        self._idle_stops: Counter[int] = Counter()
        self._was_busy = False

    def serve(self) -> None:
        """Run until the parent ends. It first waits to be asked, and so to be permitted."""
        signal.pthread_sigmask(signal.SIG_BLOCK, [ATTACH])
        os.write(self._answers, b".")
        if signal.sigtimedwait([ATTACH], 60) is None:
            return
        self._policy = Policy(Inspected(self._pid), self._board, *self._files)
        signal.signal(ATTACH, self._attach)
        signal.signal(signal.SIGALRM, self._tick)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
        self._attach()
        while True:
            try:
                thread, status = os.waitpid(-1, _ALL_THREADS)
            except ChildProcessError:
                signal.pause()
                continue
            if os.WIFSTOPPED(status):
                self._stopped(thread, os.WSTOPSIG(status), status >> 16)
            else:
                self._forget(thread)

    def _attach(self, *_: object) -> None:
        states, traced = self._board.states, self._board.traced
        self._was_busy, is_new = True, True
        while is_new:  # one may start another meanwhile
            listed = {int(each.name) for each in Path(f"/proc/{self._pid}/task").iterdir()}
            wanted = (t for t in listed - self._threads if states[t] & WATCHED or not states[t])
            seized = set(filter(ptrace.seize, wanted))
            self._threads |= seized
            is_new = any(not states[thread] for thread in seized)
        for thread in (NATIVE, *self._threads):
            traced[thread] = True
        os.write(self._answers, b".")

    def _tick(self, *_: object) -> None:
        """End with the parent, and wake the threads that are to be let go."""
        if os.getppid() != self._pid:
            os._exit(0)
        self._processor.leave()
        if not self._was_busy and not self._board.states[NATIVE] & WATCHED:
            for thread in list(self._threads):
                self._idle_stops[thread] = _IDLE_STOPS
                ptrace.interrupt(thread)
        self._was_busy = False

    def _stopped(self, thread: int, number: int, event: int) -> None:
        states = self._board.states
        state = states[thread] or states[NATIVE]
        passed_on = 0 if event or number == _AT_A_SYSCALL else number
        if thread not in self._threads:  # started by one that is traced
            self._threads.add(thread)
            self._board.traced[thread] = True
        if state & WATCHED:
            self._was_busy, self._idle_stops[thread] = True, 0
        else:
            self._idle_stops[thread] += 1
            if self._idle_stops[thread] > _IDLE_STOPS and self._let_go(thread, passed_on):
                return
        if number == _AT_A_SYSCALL:
            is_entering = ptrace.is_entering(thread)
            call = self._syscalls.get(ptrace.number_or_result()) if is_entering else None
            if state & WATCHED and call:
                self._judge(thread, state, call)
            elif state & WATCHED and not is_entering and thread in self._policy.opening:
                self._policy.opened(thread, ptrace.number_or_result())
            if call and call.kind in _NEED_THEIR_AFFINITY:
                self._processor.put_back(*self._threads)  # as it may concern another thread
            elif state & PYTHON:  # these take turns anyway, but native ones may work side by side
                self._processor.resume(thread, is_entering=is_entering)
                return
        self._processor.put_back(thread)
        if event == _STOP_EVENT and number in _JOB_CONTROL:
            ptrace.stay_stopped(thread)
        else:
            ptrace.resume(thread, passed_on)

    def _judge(self, thread: int, state: int, call: Syscall) -> None:
        """Judge the call that a thread is entering."""
        if error := self._policy.refusal(thread, state, call, ptrace.arguments()):
            ptrace.refuse(thread, error)
        if call.kind in ("clone", "program"):
            self._board.vouched[thread] &= ~NEXT_PROGRAM

    def _let_go(self, thread: int, passed_on: int) -> bool:
        """Detach from an idle thread, unless a run that needs it begins just now."""
        states, traced = self._board.states, self._board.traced
        signal.pthread_sigmask(signal.SIG_BLOCK, [ATTACH])
        traced[thread] = False
        if not states[thread] & PYTHON:
            traced[NATIVE] = False  # before the state is read, as the parent does the reverse
        if is_idle := not (states[thread] or states[NATIVE]) & WATCHED:
            self._processor.put_back(thread)
            ptrace.detach(thread, passed_on)
            self._forget(thread)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [ATTACH])
        return is_idle

    def _forget(self, thread: int) -> None:
        self._threads.discard(thread)
        self._processor.forget(thread)
        self._idle_stops.pop(thread, None)
        self._policy.opening.pop(thread, None)
        self._board.traced[thread] = False


def _close_all_but(*kept: int) -> None:
    """Let go of the pipes, sockets and locks that the parent's libraries in C have passed on."""
    edges = [2, *sorted(kept), os.sysconf("SC_OPEN_MAX")]
    for before, after in pairwise(edges):
        os.closerange(before + 1, after)
