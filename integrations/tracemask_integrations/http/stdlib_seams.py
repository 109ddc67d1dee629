"""Seams for `http.client`, and so for urllib, urllib3, botocore and what is built on them.

A client writes a request in pieces. They go to a stand-in for the socket until the request is
whole, and then it is served, or sent on.
"""

from __future__ import annotations

import io
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from tracemask.adapter import Frame, Seam, contained, current_frame, watched_frame
from tracemask_integrations.http import tapes, wire
from tracemask_integrations.http.apis import is_model_path
from tracemask_integrations.http.exchange import (
    Request,
    begin_exchange,
    describe_or_guard,
    should_resend,
)
from tracemask_integrations.http.outgoing import sending

_LARGEST_HELD = 32 * 2**20
# A request with one of these goes out in stages, and cannot wait until it is whole.
_STAGED = {"transfer-encoding", "expect", "upgrade"}
_HTTPS_PORT = 443


def _put_request(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    """Begin to hold a request back, unless no trace wants it or a client above has its span."""
    result = wrapped(*args, **kwargs)
    if (frame := current_frame()) and frame.call.adapter != "http":
        given = dict(zip(("method", "url"), args, strict=False)) | kwargs
        method, target = given["method"], given["url"] or "/"
        if is_model_path(target.partition("?")[0]) or watched_frame():
            connection.sock = _HeldSocket(connection, method, target)
    return result


def _url(connection: Any, target: str) -> str:
    if not target.startswith("/"):  # as a proxy is asked
        return target
    host, port = connection.host, connection.port
    if connection._tunnel_host:
        host, port = connection._tunnel_host, connection._tunnel_port
    scheme = "https" if connection.default_port == _HTTPS_PORT else "http"
    host = f"[{host}]" if ":" in host and "[" not in host else host
    return f"{scheme}://{host}{'' if port == connection.default_port else f':{port}'}{target}"


class _HeldSocket:
    """A stand-in for a connection's socket, until its request is sent or its reply is served."""

    def __init__(self, connection: Any, method: str, target: str) -> None:
        self._connection: Any = weakref.proxy(connection)
        self._real, self._method, self._target = connection.sock, method, target
        self._written = bytearray()
        self._headers: dict[str, str] | None = None
        self._body_start = 0
        self._reply: io.BufferedReader | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def settimeout(self, seconds: float | None) -> None:
        if self._real is not None:
            self._real.settimeout(seconds)

    def close(self) -> None:
        if self._real is not None:
            self._real.close()

    def makefile(self, *_: Any, **__: Any) -> io.BufferedReader:
        if self._reply is None:  # the body is shorter than was announced
            self._release(None)
        if self._reply is None:
            return self._connection.sock.makefile("rb")  # type: ignore[no-any-return]
        self._connection.sock = self._real
        return self._reply

    def sendall(self, data: Any) -> None:
        if self._reply is not None:
            return
        self._written += data
        if self._headers is None:
            if (end := self._written.find(wire.END_OF_HEAD)) < 0:
                return
            self._headers = wire.headers_in(bytes(self._written[:end]))
            self._body_start = end + len(wire.END_OF_HEAD)
        length = self._headers.get("content-length", "0")
        is_unknown = "content-length" not in self._headers and self._method in ("POST", "PUT")
        is_staged = is_unknown or not _STAGED.isdisjoint(self._headers)
        if is_staged or not length.isdecimal() or int(length) > _LARGEST_HELD:
            self._release(None)
        elif len(self._written) - self._body_start >= int(length):
            self._release(bytes(self._written[self._body_start :]))

    def _release(self, body: bytes | None) -> None:
        """Serve or send what was written. `body` is None if more of it is to come."""
        connection, request = self._connection, None
        connection.sock = self._real
        try:
            with contained("an HTTP request"):
                url = _url(connection, self._target)
                request = Request(self._method, url, self._headers or {}, body)
            frame = begin_exchange(request, describe_or_guard)
            if request is None or frame is None:
                connection.send(self._written)
            elif not frame.served:
                with sending(frame, request):
                    connection.send(self._changed(request) if request.is_changed else self._written)
                _AwaitedReply(connection, frame, request, self._written)
            elif "expect" in request.headers:
                frame.run.stop(f"{frame.span.name} is an upload that cannot be withheld")
            else:
                self._reply = wire.reply_file(self._method, frame.serve(), frame)
                connection.sock = self
        except BaseException as error:
            if not isinstance(error, OSError):  # after which a client may still read a reply
                connection.close()  # or it would refuse the app's next request
            raise

    def _changed(self, request: Request) -> bytes:
        address, target = urlsplit(request.url), request.url
        if self._target.startswith("/"):
            target = address._replace(scheme="", netloc="").geturl()
        headers = {**request.headers, **request.new_headers}
        return wire.head_of(f"{self._method} {target} HTTP/1.1", headers) + (request.body or b"")


class _AwaitedReply:
    """A connection's `response_class` for one request that was sent, which records the reply.

    It holds the connection by a weak proxy, so that dropping that ends the span at once.
    """

    def __init__(self, connection: Any, frame: Frame, request: Request, own: bytearray) -> None:
        """`own` is the request as the app wrote it."""
        self._connection, self._frame, self._request = connection, frame, request
        self._own = own
        self._class: Any = connection.response_class
        if isinstance(self._class, _AwaitedReply):  # nobody asked for the last reply
            self._class = self._class._class
        connection.response_class = self
        self._unasked = weakref.finalize(self, tapes.Tape(frame, 200, {}).end)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._connection.response_class = self._class
        response = self._class(*args, **kwargs)
        if self._unasked.detach():
            response.begin = partial(self._begin, response)
        return response

    def _resend(self, response: Any) -> None:
        """Send the app's own request on a new socket, and have `response` read that reply."""
        response.fp.close()
        self._connection.sock.close()
        self._connection.connect()
        self._connection.sock.sendall(self._own)
        response.fp, response.headers = self._connection.sock.makefile("rb"), None
        response.begin()

    def _begin(self, response: Any) -> None:
        del response.begin
        frame = self._frame
        with sending(frame, self._request) as seen:
            response.begin()
            if self._request.is_changed and should_resend(frame, response.status):
                self._resend(response)
            status, headers = seen(response).status, response.headers
            if not frame.buffered and response.length != 0:
                response.fp = _Tee(response, frame)
                return
            body = tapes.decompressed(headers, response.read()) if frame.buffered else b""
        result, kept = tapes.finish(frame, status, headers, body)
        if frame.buffered:
            will_close, result.extra = response.will_close, {k.lower(): kept[k] for k in kept}
            response.fp = wire.reply_file(self._request.method, result, None)
            response.headers = None
            response.begin()
            response.will_close = will_close


class _Tee:
    """A proxy for a response's file that copies what is read, chunks and all, to a tape."""

    def __init__(self, response: Any, frame: Frame) -> None:
        headers, is_chunked = response.headers, response.chunked

        def decode(raw: bytes) -> bytes:
            return tapes.decompressed(headers, wire.unchunked(raw)[0] if is_chunked else raw)

        self._source, self._left, self._is_chunked = response.fp, response.length, is_chunked
        self._tape = tapes.Tape(frame, response.status, headers, decode)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def read(self, size: int | None = -1) -> bytes:
        data = self._read(self._source.read, size)
        if self._left is None and (size is None or size < 0):
            self._tape.end(is_exhausted=True)
        return data

    def read1(self, size: int = -1) -> bytes:
        return self._read(self._source.read1, size)

    def readline(self, size: int | None = -1) -> bytes:
        return self._read(self._source.readline, size)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _read(self, read: Callable[[Any], bytes], size: int | None) -> bytes:
        try:
            data = self._tape.add(read(size))
        except Exception as error:
            self._tape.fail(error)
            raise
        if self._left is not None:
            self._left -= len(data)
        is_at_end = not data and size != 0
        if self._left == 0 or (is_at_end and self._left is None and not self._is_chunked):
            self._tape.end(is_exhausted=True)
        elif is_at_end and not self._has_last_chunk():
            self._tape.fail(ConnectionError("the reply was cut short"))
        return data

    def _has_last_chunk(self) -> bool:
        try:
            return self._is_chunked and wire.unchunked(self._tape.so_far())[1]
        except ValueError:
            return False

    def close(self) -> None:
        self._tape.end(is_exhausted=self._has_last_chunk())
        self._source.close()


def _connect_late(wrapped: Any, _pool: Any, args: Any, kwargs: Any) -> Any:
    """Keep urllib3 from connecting for a request that may be served. Sending connects anyway."""
    frame = current_frame()
    if not (frame and frame.run.replaying and frame.call.adapter != "http" and watched_frame()):
        wrapped(*args, **kwargs)


SEAMS = [
    Seam("http.client", "HTTPConnection.putrequest", wrapper=_put_request),
    Seam(
        "urllib3.connectionpool",
        "HTTPSConnectionPool._validate_conn",
        wrapper=_connect_late,
        always=True,
    ),
]
