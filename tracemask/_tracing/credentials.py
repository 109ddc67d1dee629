"""Keeping credentials out of what is stored."""

from __future__ import annotations

import hashlib
import re
from functools import lru_cache

_NAME = re.compile(
    r"(.*[_-])?(api[_-]?key|(secret|access|private)[_-]?key|client[_-]?secret|password"
    r"|(access|refresh|auth|api|bearer|id)[_-]?token)|(proxy-)?authorization",
    re.IGNORECASE,
)
_IN_URL = re.compile(
    r"([?&][\w-]{0,40}(?:key|token|secret|password|sig|signature)=|://[^/\s:@]{1,200}:(?=[^/\s]*@))"
    r"[^&@\s'\"]+",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def is_credential_name(name: str) -> bool:
    return len(name) <= 64 and _NAME.fullmatch(name) is not None


def is_credential(name: object, value: object) -> bool:
    if type(name) is not str or not is_credential_name(name):
        return False
    if isinstance(value, str | bytes):
        return len(value) > 0
    return hasattr(type(value), "get_secret_value")


def hidden(credential: object) -> str:
    """A digest, so that a mask which changes a credential is still seen to change something."""
    text = str(credential)
    if text.startswith("[credential"):
        return text
    return f"[credential {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}]"


def without_url_credentials(message: str) -> str:
    """HTTP clients quote the whole URL in their errors."""
    return _IN_URL.sub(r"\1[credential]", message)
