"""Naming what another process's descriptors and paths stand for, from Linux's /proc."""

from __future__ import annotations

import os
import socket
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tracemask._confinement.claims import Target
from tracemask._confinement.mappings import regions

_WORKING_FOLDER = -100  # AT_FDCWD
_PAGE = 4096
_DNS = ":53"
_SYSTEM_SERVICES = ("/run/nscd/", "/var/run/nscd/", "/run/systemd/", "/var/lib/sss/")
_LISTENING = "0A"
_MOST_REMEMBERED = 4096


def is_device(path: str) -> bool:
    return path.startswith(("/dev/", "/proc/", "/sys/")) and not path.startswith("/dev/shm/")


class Inspected:
    """The supervised process, while one of its threads is stopped."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._folder = f"/proc/{pid}"
        self._memory = os.open(f"{self._folder}/mem", os.O_RDONLY)
        self._connected: dict[int, str] = {}
        self._channels: dict[int, tuple[str | None, bool]] = {}
        """By inode: a socket's or pipe's name, and whether its other end came to this process."""

    def number_at(self, address: int) -> int:
        return int.from_bytes(os.pread(self._memory, 8, address), "little")

    def path(self, folder: int | None, address: int, *, follows: bool) -> str:
        """The real path that a call names. `follows`: the call goes through a final symlink."""
        spelt = b""
        while address and b"\0" not in spelt and len(spelt) < _PAGE:
            start = address + len(spelt)
            spelt += os.pread(self._memory, _PAGE - start % _PAGE, start)
        base = "cwd" if folder is None or _int(folder) == _WORKING_FOLDER else f"fd/{_int(folder)}"
        path = Path(os.fsdecode(spelt.partition(b"\0")[0]))
        path = path if path.is_absolute() else self._link(base) / path
        if is_device(str(path)):  # where "self" would be the supervisor
            return str(path)
        return str(path.resolve() if follows else path.parent.resolve() / path.name)

    def file(self, path: str) -> Target:
        return Target.file(path, self._link("cwd"))

    def status(self, descriptor: int) -> os.stat_result:
        return os.stat(f"{self._folder}/fd/{_int(descriptor)}")  # noqa: PTH116 (a Path is slow)

    def mapped_file(self, address: int) -> str | None:
        """The file that changes with the memory at this address, if one does."""
        return next((r.path for r in regions(str(self.pid)) if address in r.addresses), None)

    def note_connection(self, descriptor: int, address: int, size: int) -> None:
        """Remember the peer of a socket that is connecting, which /proc hides for a Unix one."""
        if len(self._connected) > _MOST_REMEMBERED:
            self._connected.clear()
        if peer := self.peer_at(address, size):
            self._connected[self.status(descriptor).st_ino] = peer

    def peer_at(self, address: int, size: int) -> str | None:
        """Spell the socket address that is in the process's memory."""
        given = os.pread(self._memory, min(size & 0xFFFFFFFF, 128), address) if address else b""
        family = int.from_bytes(given[:2], "little")
        if family == socket.AF_UNIX:
            return os.fsdecode(given[2:].strip(b"\0").partition(b"\0")[0])
        host = {socket.AF_INET: given[4:8], socket.AF_INET6: given[8:24]}.get(family)  # type: ignore[call-overload]
        return host and f"{_host(host)}:{int.from_bytes(given[2:4], 'big')}"

    def target(
        self, descriptor: int, status: os.stat_result, peer: str | None, *, is_native: bool
    ) -> Target | None:
        """What writing to a descriptor reaches, or None if that is no write.

        Output streams, devices, nameless files, and channels within the process are none. Nor is
        a native thread's reply to a peer that came to this process, as a notebook's output is.
        """
        mode, inode, link = status.st_mode, status.st_ino, self._link(f"fd/{_int(descriptor)}")
        if not link.startswith(("/", "socket:", "pipe:")) or is_device(link):
            return None
        for stream in (1, 2):
            with suppress(OSError):
                if os.path.samestat(status, self.status(stream)):
                    return None
        if link.startswith("/"):
            return self.file(link) if status.st_nlink else None
        if peer:
            return None if _is_a_look_up(peer) else Target(f"socket {peer}", f"{link} {peer}")
        if inode not in self._channels:
            if len(self._channels) > _MOST_REMEMBERED:
                self._channels.clear()
            is_pipe = stat.S_ISFIFO(mode)
            found = self._reader(link) if is_pipe else self._socket(descriptor, inode)
            self._channels[inode] = found
        name, is_accepted = self._channels[inode]
        return Target(name, link) if name and not (is_accepted and is_native) else None

    def _link(self, name: str) -> str:
        return os.readlink(f"{self._folder}/{name}")  # noqa: PTH115

    def _reader(self, pipe: str) -> tuple[str | None, bool]:
        """Name the program that reads a pipe, or None if only this process does.

        One that is no child, such as a test runner, counts as having come to this process.
        """
        children = Path(self._folder, "task").glob("*/children")
        for child in (each for listed in children for each in _read(listed).split()):
            if any(link == pipe and reads for link, reads in _descriptors(child)):
                program = _read(Path(f"/proc/{child}/cmdline")).partition("\0")[0]
                return f"run {Path(program).name}", False
        is_own = any(link == pipe and reads for link, reads in _descriptors(str(self.pid)))
        return None if is_own else "another process", True

    def _socket(self, descriptor: int, inode: int) -> tuple[str | None, bool]:
        link = f"{self._folder}/fd/{_int(descriptor)}"
        protocol = os.getxattr(link, "system.sockprotoname").rstrip(b"\0").decode()
        peer = self._connected.get(inode)
        if protocol == "NETLINK" or (peer and _is_a_look_up(peer)):
            return None, False
        if peer:
            return f"socket {peer}", False
        own = {link for link, _ in _descriptors(str(self.pid))}
        rows = [row.split() for row in self._table(protocol)]
        if protocol.startswith("UNIX"):
            path = next((row[7:] for row in rows if row[6:7] == [str(inode)]), None)
            is_pair = not path and own & {f"socket:[{inode + step}]" for step in (-1, 1)}
            return None if is_pair else f"socket {path[0] if path else 'of Unix'}", bool(path)
        for _, local, remote, *_ in (row for row in rows if row[9:10] == [str(inode)]):
            listening = (row for row in rows if row[3] == _LISTENING)
            ports = {row[1][-4:] for row in listening if f"socket:[{row[9]}]" in own}
            peer = _address(remote)
            return None if _is_a_look_up(peer) else f"socket {peer}", local[-4:] in ports
        return f"socket of {protocol}", False

    def _table(self, protocol: str) -> list[str]:
        """The rows of the kernel's list of the sockets of a protocol, such as "TCPv6"."""
        name = protocol.partition("-")[0].lower().replace("v6", "6")
        return _read(Path(self._folder, "net", name)).splitlines()[1:]


def _int(argument: int) -> int:
    """The C int in a register."""
    return (argument + 2**31) % 2**32 - 2**31


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="surrogateescape")
    except OSError:  # it has just ended, or this kernel has no such list
        return ""


def _descriptors(pid: str) -> Iterator[tuple[str, bool]]:
    """Yield what each of a process's descriptors links to, and whether it is open for reading."""
    with suppress(OSError):
        for entry in list(Path(f"/proc/{pid}/fd").iterdir()):
            with suppress(OSError):
                yield str(entry.readlink()), bool(entry.lstat().st_mode & stat.S_IRUSR)


def _is_a_look_up(peer: str) -> bool:
    """Whether the peer only tells the system of hosts and users, or takes its log."""
    return peer.endswith(_DNS) or peer.startswith(_SYSTEM_SERVICES)


def _host(packed: bytes) -> str:
    family = socket.AF_INET if len(packed) == 4 else socket.AF_INET6
    return socket.inet_ntop(family, packed).removeprefix("::ffff:")


def _address(listed: str) -> str:
    """Spell an address from /proc/net, which has it as words in hex."""
    host, port = listed.split(":")
    words = struct.unpack(f">{len(host) // 8}I", bytes.fromhex(host))
    return f"{_host(struct.pack(f'={len(words)}I', *words))}:{int(port, 16)}"
