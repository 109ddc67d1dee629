"""Keeping credentials out of what is stored."""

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
    if text.startswith("[credential"):
        return text
    return f"[credential {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}]"


def without_url_credentials(message: str) -> str:
    """HTTP clients quote the whole URL in their errors."""
    return _IN_URL.sub(r"\1[credential]", message)
