"""The Responses API's background mode: a call and the polls for its result are one model call."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from tracemask.adapter import Call, Frame, amend, contained, current_frame
from tracemask_integrations.http.responses import Response

_JOBS = "http.background"


@dataclass
class _Job:
    """A model call made in background mode: its frame, and the response that the app was given."""

    frame: Frame
    latest: Response
    is_pending: bool


def note(frame: Frame, response: Response) -> None:
    """Remember a background call, so that later polls for it are recognised.

    `response` is what the app is told of that call.
    """
    name, is_pending = _state(response)
    # A replay waits for a new call. A stored one that is pending has its polls stored as tools.
    if name and not (is_pending and frame.run.replaying):
        frame.run.scratch.setdefault(_JOBS, {})[name] = _Job(frame, response, is_pending)


def poll(method: str, url: str) -> Frame | None:
    """Return a stand-in frame for a request that polls a known background call, or else None."""
    frame, address = current_frame(), urlsplit(url)
    if frame is None or method != "GET" or "stream=true" in address.query:
        return None
    job = frame.run.scratch.get(_JOBS, {}).get(address.path.rpartition("/responses/")[2])
    return _Poll(job, frame) if job else None


def _state(response: Response) -> tuple[str | None, bool]:
    with suppress(ValueError, LookupError, TypeError):
        body = json.loads(response.body)
        return body["id"], body["status"] in ("queued", "in_progress")
    return None, False


class _Poll(Frame):
    """The frame of a request that polls a background call.

    It leaves no span, so a replay need not repeat the waiting.
    """

    buffered = True

    def __init__(self, job: _Job, parent: Frame) -> None:
        call = Call("poll", "tool", None, plumbing=True, adapter="http")
        super().__init__(call, parent.run, parent)
        self._job, self.served, self.dissolved = job, parent.run.replaying, True

    def serve(self) -> Any:
        return super().finish(self._job.latest)

    def finish(self, result: Any, *, partial: bool = False) -> Any:
        with contained("a background response"):
            name, is_pending = _state(result)
            if name and self._job.is_pending and not is_pending:
                amend(self._job.frame, result)
        return super().finish(result)
