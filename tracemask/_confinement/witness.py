"""The interface of the two witnesses."""

from __future__ import annotations

import socket
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple


class Report(NamedTuple):
    """A write that nothing accounts for."""

    thread: int
    """The system's id of the thread that made it, or `board.NATIVE` if that is not known."""
    peer: str
    is_judged: bool = False
    """The supervisor saw it coming: it had no permit, and in a replay it was refused."""


class Witness(ABC):
    """Something that sees this process's writes from outside the interpreter."""

    confines: ClassVar[bool]
    """It refuses a replay's unexplained writes, and does not only see them afterwards."""

    def set_state(self, thread: int, state: int) -> None:  # noqa: B027
        """Say what a thread may do, in the bits of `board`."""

    def vouch(self, thread: int, kind: int, paths: Sequence[str] = ()) -> None:  # noqa: B027
        """Say that a seam has judged the thread's next call of this kind, which is to `paths`."""

    def note_send(self, connection: socket.socket) -> None:  # noqa: B027
        """Say that a seam sees what is sent on this socket."""

    def disown(self, descriptor: int) -> None:  # noqa: B027
        """Say that no seam sees what is written to this file from now on."""

    def stop(self) -> None:  # noqa: B027
        """End whatever it has started."""

    def restart(self, *, is_urgent: bool) -> None:  # noqa: B027
        """Say that a run begins, with none under way. `is_urgent`: a costly look is worth it."""

    def allow(self, patterns: Sequence[str]) -> None:  # noqa: B027
        """Name the peers that replays may write to."""

    @abstractmethod
    def own(self, descriptor: int | None, path: str | None) -> None:
        """Say that a seam sees what is written to this file, while it is open."""

    @abstractmethod
    def claim(self, *paths: str) -> None:
        """Say that all writes to these files and folders are accounted for."""

    @abstractmethod
    def cover(self, thread: int, *, is_new_run: bool) -> bool:
        """Get ready for a thread that is about to work for a run. False if it cannot."""

    @abstractmethod
    def reports(self, *, claims: bool = False) -> list[Report]:
        """The unexplained writes since it was last asked.

        `claims`: they are a known client's.
        """
