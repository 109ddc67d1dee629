"""Seams that turn off LiteLLM's cache of replies in a replay.

It answers before any request is sent, so it would hide an edit, and it would keep an edit's reply.
"""

from __future__ import annotations

from tracemask.adapter import Seam, skip_in_replay

SEAMS = [
    Seam("litellm.caching.caching", f"Cache.{name}", wrapper=skip_in_replay)
    for name in (
        "get_cache",
        "async_get_cache",
        "add_cache",
        "async_add_cache",
        "async_add_cache_pipeline",
    )
]
