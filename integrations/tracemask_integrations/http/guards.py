"""Clients whose traffic is not recorded. A replay stops before it would send with one."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit

from tracemask.adapter import Seam, current_frame
from tracemask_integrations.http.exchange import is_telemetry

_READS = ("GET", "HEAD", "OPTIONS")


def _guard(name: str) -> None:
    frame = current_frame()
    if frame is not None and frame.run.replaying and not is_telemetry():
        frame.run.guard(name, frame)


def _smtp(wrapped: Any, _client: Any, args: Any, kwargs: Any) -> Any:
    _guard("SMTP")
    return wrapped(*args, **kwargs)


def _http_client(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    method = args[0] if args else kwargs["method"]
    if method.upper() not in _READS:
        _guard(f"{method} {connection.host}")
    return wrapped(*args, **kwargs)


def _aiohttp(wrapped: Any, _session: Any, args: Any, kwargs: Any) -> Any:
    given = dict(zip(("method", "str_or_url"), args, strict=False)) | kwargs
    method, url = given.get("method", ""), given.get("str_or_url")
    if method.upper() not in _READS:
        _guard(f"{method} {urlsplit(str(url)).hostname}")
    return wrapped(*args, **kwargs)


SEAMS = [
    Seam("smtplib", "SMTP.connect", wrapper=_smtp),
    Seam("smtplib", "SMTP.sendmail", wrapper=_smtp),
    Seam("http.client", "HTTPConnection.putrequest", wrapper=_http_client),  # urllib, urllib3, boto
    Seam("aiohttp", "ClientSession._request", wrapper=_aiohttp),
]
