"""Getting the counts of a chat stream whose request does not ask for them.

When we run the app, we ask, and take the event that holds them out of what the app reads.
"""

from __future__ import annotations

import re
from urllib.parse import parse_qs, urlsplit

from tracemask.adapter import DIALECTS
from tracemask_integrations.http import sse
from tracemask_integrations.http.apis import Api, Json

# Other servers of this API may refuse the option, and most send the counts unasked.
_TAKES_THE_OPTION = re.compile(r"(.*/)?(gpt-|o\d|gemini-)")
_FIRST_AZURE_VERSION = "2024-09"
_EVENT = re.compile(r"^data:.*(\r?\n){1,2}", re.MULTILINE)


def asking(api: Api, url: str, request: Json) -> Json | None:
    """The request with its counts asked for, or None if it needs no change or cannot take it."""
    options = request.get("stream_options") or {}
    if (
        api.dialect is not DIALECTS["chat"]
        or not request.get("stream")
        or options.get("include_usage")
    ):
        return None
    [version, *_] = parse_qs(urlsplit(url).query).get("api-version", [_FIRST_AZURE_VERSION])
    can_ask = _TAKES_THE_OPTION.match(str(request.get("model"))) or "reasoning_effort" in request
    if not can_ask or version < _FIRST_AZURE_VERSION:
        return None
    return request | {"stream_options": options | {"include_usage": True}}


def without_counts(stream: str) -> str:
    """The stream without the event that holds only its counts."""

    def kept(event: re.Match[str]) -> str:
        is_counts = any(e.get("usage") and not e.get("choices") for e in sse.read(event[0]))
        return "" if is_counts else event[0]

    return _EVENT.sub(kept, stream)
