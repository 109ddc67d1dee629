"""Recording a reply on its way to the app, for any HTTP client."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from tracemask.adapter import Frame
from tracemask_integrations.http import framing, nested, sse
from tracemask_integrations.http.responses import Response


class Tape:
    """A recorder of a reply's bytes as the client reads them. It ends the span when that stops."""

    def __init__(
        self,
        frame: Frame,
        status: int,
        headers: Mapping[str, str],
        decode: Callable[[bytes], bytes] = bytes,
    ) -> None:
        self._frame, self._status, self._headers, self._decode = frame, status, headers, decode
        self._chunks: list[bytes] = []
        # An app may drop a reply unread and never close it, and a replay must know of that write.
        self._is_provisional = nested.is_nested(frame) and not frame.run.replaying
        if self._is_provisional:
            unread = replace(Response.of(status, headers, b""), is_partial=True)
            frame.finish(unread, partial=True)

    def add(self, chunk: bytes) -> bytes:
        self._chunks.append(chunk)
        return chunk

    def so_far(self) -> bytes:
        return b"".join(self._chunks)

    def fail(self, error: Exception) -> None:
        if self._is_provisional:
            self.end()
        self._frame.fail(error, outage=not nested.is_nested(self._frame))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Wrap a loop over the whole reply, and end or fail the span when the loop is left."""
        try:
            yield
            self.end(is_exhausted=True)
        except Exception as error:
            self.fail(error)
            raise
        finally:
            self.end()

    def end(self, *, is_exhausted: bool = False) -> None:
        if self._frame.span.end_ns and not self._is_provisional:
            return
        self._is_provisional = False
        try:
            response = Response.of(self._status, self._headers, self._decode(self.so_far()))
            if not is_exhausted:
                form = framing.framing_of(response.content_type, response.body)
                is_marked = form == framing.EVENTS or self._frame.span.kind == "model"
                text = framing.stored(form, response.body) if is_marked else ""
                response.is_partial = not sse.is_finished(text)
        except Exception as fault:
            self.fail(fault)
            return
        self._frame.finish(response, partial=response.is_partial)


def finish(
    frame: Frame, status: int, headers: Mapping[str, str], body: bytes
) -> tuple[Response, dict[str, str]]:
    """End the span with a reply that was read whole. Gives what to hand on, and its headers."""
    is_rewritten = frame.rewrite is not None
    result: Response = frame.finish(Response.of(status, headers, body))
    if is_rewritten and not frame.span.error:
        return result, result.headers
    # An error keeps its Retry-After.
    kept = {k: v for k, v in headers.items() if not k.lower().startswith(("content-", "transfer-"))}
    return result, kept | {"content-type": result.content_type}


def decompressed(headers: Mapping[str, str], raw: bytes) -> bytes:
    if "content-encoding" not in headers:
        return raw
    import httpx

    coding = {"content-encoding": headers["content-encoding"]}
    return httpx.Response(200, headers=coding, content=raw).content
