"""AWS signs a request's path and body, so one that we change must be signed again."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from tracemask.adapter import Seam, contained, current_frame

_SIGNATURE = re.compile(
    r"AWS4-\S+ Credential=(?P<key>[^/]*)/\d+/(?P<scope>[^,]+), ?SignedHeaders=(?P<headers>[^,]+)"
)
_DIGEST = "x-amz-content-sha256"
_SIGNERS = "http.signers"


def identity(headers: Mapping[str, str]) -> str | None:
    """Who signed it and for which region, which is all that two signatures have in common."""
    signature = _SIGNATURE.match(headers.get("authorization", ""))
    return f"{signature['key']} {signature['scope']}" if signature else None


def signer_of(headers: Mapping[str, str]) -> Any:
    frame = current_frame()
    return frame.run.scratch.get(_SIGNERS, {}).get(identity(headers)) if frame else None


def signed(signer: Any, url: str, headers: Mapping[str, str], body: bytes) -> dict[str, str]:
    """The headers to set on a POST that had `headers` before it was changed."""
    from botocore.awsrequest import AWSRequest

    signature = _SIGNATURE.match(headers["authorization"])
    names = signature["headers"].split(";") if signature else []
    kept = {name: headers[name] for name in names if name in headers and name != "content-length"}
    if _DIGEST in kept:
        kept[_DIGEST] = hashlib.sha256(body).hexdigest()
    request = AWSRequest("POST", url, kept, body)
    signer.add_auth(request)
    return {name.lower(): value for name, value in request.headers.items()}


def _add_auth(wrapped: Any, signer: Any, args: Any, kwargs: Any) -> Any:
    """boto, Anthropic's SDK and LiteLLM all sign with this."""
    result = wrapped(*args, **kwargs)
    with contained("a signature"):
        [request] = args or kwargs.values()
        if (frame := current_frame()) and (who := identity(request.headers)):
            frame.run.scratch.setdefault(_SIGNERS, {})[who] = signer
    return result


SEAMS = [Seam("botocore.auth", "SigV4Auth.add_auth", wrapper=_add_auth)]
