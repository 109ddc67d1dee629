"""HTTP clients whose traffic is not recorded. Their reads run again, and nothing else does."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit

from tracemask.adapter import Seam, unreadable
from tracemask_integrations.http.exchange import READS, is_telemetry


def _http_client(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    method = args[0] if args else kwargs["method"]
    if method.upper() not in READS and not is_telemetry():
        unreadable(f"{method} {connection.host}")
    return wrapped(*args, **kwargs)


def _aiohttp(wrapped: Any, _session: Any, args: Any, kwargs: Any) -> Any:
    given = dict(zip(("method", "str_or_url"), args, strict=False)) | kwargs
    method, url = given.get("method", ""), given.get("str_or_url")
    if method.upper() not in READS and not is_telemetry():
        unreadable(f"{method} {urlsplit(str(url)).hostname}")
    return wrapped(*args, **kwargs)


SEAMS = [
    Seam("http.client", "HTTPConnection.putrequest", wrapper=_http_client),  # urllib, urllib3, boto
    Seam("aiohttp", "ClientSession._request", wrapper=_aiohttp),
]
