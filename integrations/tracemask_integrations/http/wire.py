"""HTTP/1.1 messages as bytes: reading a request that a client wrote, and writing a reply to it."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Callable, Mapping
from http.client import responses as reasons
from typing import Any

from tracemask.adapter import Frame, refuse_overrun
from tracemask_integrations.http.responses import Response

END_OF_HEAD = b"\r\n\r\n"
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
}


def headers_in(head: bytes) -> dict[str, str]:
    """The headers of a message, by their names in lower case."""
    headers: dict[str, str] = {}
    for line in head.decode("latin-1").split("\r\n")[1:]:
        name, _, value = line.partition(":")
        earlier = [headers[name.lower()]] if name.lower() in headers else []
        headers[name.lower()] = ", ".join([*earlier, value.strip()])
    return headers


def head_of(first_line: str, headers: Mapping[str, str]) -> bytes:
    lines = [first_line, *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join(lines).encode("latin-1", "replace") + END_OF_HEAD


def unchunked(raw: bytes) -> tuple[bytes, bool]:
    """The data in a chunked body, which may be cut short, and whether it has its last chunk."""
    source = io.BytesIO(raw)
    chunks: list[bytes] = []
    while (line := source.readline()).endswith(b"\n"):
        if not (size := int(line.partition(b";")[0], 16)):
            return b"".join(chunks), True
        chunks.append(source.read(size))
        source.readline()
    return b"".join(chunks), False


def reply_file(method: str, response: Response, frame: Frame | None) -> io.BufferedReader:
    """A reply as a socket's file would give it. `frame`: the span that it is served for."""
    headers, body = response.headers, response.body
    # urllib leaves decompressing to the app, which may not look at the header first.
    if compress := _COMPRESSORS.get(coding := response.kept.get("content-encoding", "")):
        headers["content-encoding"], body = coding, compress(body)
    if method == "HEAD":
        headers["content-length"] = response.kept.get("content-length", "0")
    elif not response.is_partial:
        headers["content-length"] = str(len(body))
    head = head_of(f"HTTP/1.1 {response.status} {reasons.get(response.status, '')}", headers)
    return served_file(head + body, frame)


def served_file(data: bytes, frame: Frame | None) -> io.BufferedReader:
    """A file of served bytes, which refuses a read past the end of a partial recording."""
    return io.BufferedReader(_Served(data, frame))


class _Served(io.RawIOBase):
    def __init__(self, data: bytes, frame: Frame | None) -> None:
        self._data, self._frame = io.BytesIO(data), frame

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (count := self._data.readinto(buffer)) and self._frame:
            refuse_overrun(self._frame)
        return count
