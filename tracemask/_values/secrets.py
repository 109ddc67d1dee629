"""What a secret is, and keeping it out of what is stored."""

from __future__ import annotations

import hashlib
import re
from functools import lru_cache
from typing import Any

LONGEST_NAME = 64
_NAME = re.compile(
    r"(.*[_-])?(api[_-]?key|(secret|access|private)[_-]?key|client[_-]?secret|password"
    r"|(access|refresh|auth|api|bearer|id)[_-]?token)|(proxy-)?authorization"
    # These are ordinary words too, so their value decides.
    r"|(?P<ambiguous>(.*[_-])?(secret|cookie|(bot|session|oauth)[_-]token)|token)",
    re.IGNORECASE,
)
# In a query, a form or a request's JSON, where "key" and "token" seldom mean anything else.
_PARAMETER = re.compile(
    r"(.*[_-])?(api.?key|secret|password|signature)|key|sig|token|(access|auth|refresh|id).?token",
    re.IGNORECASE,
)
_SETTING = re.compile(r"key|secret|password|credential|auth|(^|_)token$")
_STAND_IN = re.compile(r"(\[|%5B)credential\b")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_LONGER_THAN_A_WORD = re.compile(r"[!-~]{20}")
_IN_URL = re.compile(
    r"([?&][\w-]{0,40}(?:key|token|secret|password|sig|signature)=|://[^/\s:@]{1,200}:(?=[^/\s]*@))"
    r"[^&@\s'\"]+",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def match_name(name: str) -> re.Match[str] | None:
    return _NAME.fullmatch(_CAMEL_HUMP.sub("_", name))


def may_be_secret(name: str) -> bool:
    """For the name of a setting, where a false alarm costs little."""
    return _SETTING.search(name) is not None


def is_credential(name: object, value: object) -> bool:
    if type(name) is not str or len(name) > LONGEST_NAME or not (match := match_name(name)):
        return False
    if match["ambiguous"] and isinstance(value, str | bytes):
        return _LONGER_THAN_A_WORD.search(str(value)) is not None
    if isinstance(value, str | bytes):
        return len(value) > 0
    return hasattr(type(value), "get_secret_value")


def hidden(credential: Any) -> str:
    """A digest, so that a mask which changes a credential is still seen to change something."""
    is_plain = isinstance(credential, str | bytes)
    text = str(credential if is_plain else credential.get_secret_value())
    if _STAND_IN.match(text):
        return text
    return f"[credential {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}]"


def without_url_credentials(message: str) -> str:
    """HTTP clients quote the whole URL in their errors."""
    return _IN_URL.sub(r"\1[credential]", message)


def without_credentials(request: Any, found: list[object] | None = None) -> Any:
    """The JSON or parameters of a request, with stand-ins. What they stand for goes in `found`."""
    if isinstance(request, list):
        return [without_credentials(item, found) for item in request]
    if not isinstance(request, dict):
        return request
    kept = {}
    for name, value in request.items():
        if isinstance(value, str) and _PARAMETER.fullmatch(name):
            kept[name] = "[credential]"
            if found is not None:
                found.append(value)
        elif is_credential(name, value):
            kept[name] = hidden(value)
        else:
            kept[name] = without_credentials(value, found)
    return kept


def has_stand_in(text: str) -> bool:
    return _STAND_IN.search(text) is not None
