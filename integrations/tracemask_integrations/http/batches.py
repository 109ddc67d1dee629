"""Billing a job of a Batch API to the request that created it.

Its tokens are unknown until the app fetches its results, which it may not do in the same trace.
"""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from tracemask.adapter import Frame
from tracemask_collector.spans import Attribute, Span
from tracemask_integrations.http.apis import Tokens, endpoint_of
from tracemask_integrations.http.counts import note_terms

_CREATES = re.compile(r"(/batches|:batchGenerateContent|/model-invocation-job)$")
_JOBS = "http.batches"
# Where a line of results holds its reply, and by what that reply's format is known.
_REPLIES = (
    ("response", "body", "choices", "/chat/completions"),
    ("response", "body", "output", "/responses"),
    ("result", "message", "content", "/v1/messages"),
)
_MODEL_ENDPOINT = ("input_file_id", "requests", "batch", "modelId")


def note(frame: Frame, status: int, body: Any) -> None:
    """Look at a service's reply in a recording: it may create a job, or hold a job's results."""
    call, jobs = frame.call, frame.run.scratch.get(_JOBS)
    if status >= 300 or frame.run.replaying or Attribute.CROSSING in frame.span.attributes:
        return
    if call.name.startswith("POST") and _creates_a_job(call.input):
        span = frame.span
        span.model_calls, span.attributes[Attribute.UNCOUNTED] = 1, "a batch job's tokens"
        frame.run.scratch.setdefault(_JOBS, []).append(span)
    elif jobs and (replies := _replies_in(body)):
        _bill(jobs.pop(0), replies)


def _creates_a_job(sent: dict[str, Any]) -> bool:
    body = sent.get("body")
    is_of_models = isinstance(body, dict) and not body.keys().isdisjoint(_MODEL_ENDPOINT)
    return is_of_models and _CREATES.search(urlsplit(str(sent["path"])).path) is not None


def _replies_in(body: Any) -> list[tuple[str, Tokens]]:
    """The model and the counts of each reply in a file of results."""
    text = body.decode(errors="replace") if isinstance(body, bytes) else body
    found = []
    for line in text.splitlines() if isinstance(text, str) else [text]:
        for outer, inner, telling, path in _REPLIES:
            with suppress(ValueError, LookupError, TypeError):
                reply = (json.loads(line) if isinstance(line, str) else line)[outer][inner]
                asked = {"model": reply["model"], "messages": [], "input": []}
                if telling in reply and (endpoint := endpoint_of(path, asked)):
                    found.append((reply["model"], endpoint.api.read(reply).usage))
    return found


def _bill(job: Span, replies: list[tuple[str, Tokens]]) -> None:
    models, counts = {model for model, _ in replies}, [tokens for _, tokens in replies]
    if len(models) > 1 or any(
        c.sent is None or any(c.units.values()) or c.iterations for c in counts
    ):
        return  # one span cannot say that, so its price stays unknown

    def total(name: str) -> int:
        return sum(getattr(each, name) or 0 for each in counts)

    job.model, job.model_calls = models.pop(), len(replies)
    job.input_tokens, job.output_tokens, job.cached_tokens = map(
        total, ("sent", "received", "cached")
    )
    whole = Tokens(
        written=total("written"),
        lasting=total("lasting"),
        tier="batch",
        reasoning=total("reasoning"),
    )
    note_terms(job.attributes, whole, job.model, is_estimated=False)
