"""The secrets of a running app, as its requests and environment show them, and their return."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from tracemask._values.encoding import names_in
from tracemask_collector.secrets.rules import (
    HOOK,
    LONGER_THAN_A_WORD,
    LONGEST_NAME,
    has_stand_in,
    hidden,
    is_credential,
    is_label,
    match_name,
    scrubbed,
    without_path_tokens,
)
from tracemask_collector.secrets.vault import STAND_IN, VAULT

# In a query, a form or a request's JSON, where "key" and "token" seldom mean anything else.
_PARAMETER = re.compile(
    r"(.*[_-])?(api.?key|secret|password|signature)|key|sig|token|(access|auth|refresh|id).?token",
    re.IGNORECASE,
)


def revealed(tree: Any) -> Any:
    """Put the secrets that this process knows back into a stored value, for the app alone."""
    if isinstance(tree, str):
        return VAULT.reveal(tree)
    if isinstance(tree, list):
        return [revealed(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if tree.get("$") == "bytes":
        text = VAULT.reveal(base64.b64decode(tree["text"]).decode(errors="surrogateescape"))
        return tree | {"text": base64.b64encode(text.encode(errors="surrogateescape")).decode()}
    return {VAULT.reveal(key): revealed(value) for key, value in tree.items()}


def without_credentials(request: Any, found: list[object] | None = None) -> Any:
    """The JSON or parameters of a request, with stand-ins. What they stand for goes in `found`."""
    if not isinstance(request, list | dict):
        return request
    if (names := names_in(request)) is not None and not any(map(_may_hold_one, names)):
        return request
    if isinstance(request, list):
        return [without_credentials(item, found) for item in request]
    kept = {}
    for name, value in request.items():
        if isinstance(value, str) and _PARAMETER.fullmatch(name):
            kept[name] = "[credential]"
            if is_credential(name, value):
                VAULT.watch(value)
            if found is not None:
                found.append(value)
        elif is_credential(name, value):
            kept[name] = hidden(value)
        else:
            kept[name] = without_credentials(value, found)
    return kept


@lru_cache(maxsize=4096)
def _may_hold_one(name: str) -> bool:
    return bool(len(name) > LONGEST_NAME or _PARAMETER.fullmatch(name) or match_name(name))


def note_request(method: str, url: str, headers: Mapping[str, str]) -> str:
    """Learn the secrets that an HTTP request is sent with. Gives its path as it may be stored.

    Where no header says who is asking, the address does: a random part of it is then a token.
    """
    address = urlsplit(url)
    sent = [value for name, value in headers.items() if is_label(name)]
    for value in (value for value in sent if not has_stand_in(str(value))):
        _note_header(str(value))
    path = unquote(address.path) if has_stand_in(address.path) else address.path
    stored = without_path_tokens(path, address.hostname or "", was_asked=not sent)
    for mark in STAND_IN.findall(stored) if method != "GET" else ():
        VAULT.watch(VAULT.reveal(mark))
    return stored


def _note_header(value: str) -> None:
    scheme, _, rest = value.strip().partition(" ")
    if "=" in scheme.rstrip("="):  # cookies
        for cookie in value.split(";"):
            if LONGER_THAN_A_WORD.search(secret := cookie.partition("=")[2]):
                VAULT.watch(secret)
        return
    if " " not in rest:  # else a signature, new in each request
        VAULT.watch(rest or scheme)
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(rest).decode().partition(":")
            VAULT.watch(password or user)


_environment: dict[Any, Any] = {}


def note_environment() -> None:
    """Learn what stands in secret-looking variables, and the secrets in any that is an address."""
    global _environment
    # Every run asks, and decoding each variable takes a hundred times as long as comparing them.
    undecoded = getattr(os.environ, "_data", os.environ)
    if undecoded == _environment:
        return
    _environment = dict(undecoded)
    VAULT.load_key()
    for name, value in os.environ.copy().items():
        found = [VAULT.reveal(mark) for mark in STAND_IN.findall(scrubbed(value))]
        if "://" in value:
            found += [unquote(secret) for secret in found]
            is_hook = HOOK.search(name) or is_label(name)
            path = without_path_tokens(value.partition("?")[0], "hook/") if is_hook else ""
            found += map(VAULT.reveal, STAND_IN.findall(path))
        elif is_label(name) and not _is_file(value):
            found.append(value.strip())
        for secret in found:
            VAULT.watch(secret, lasting=True)


def _is_file(value: str) -> bool:
    with suppress(OSError, ValueError):
        return Path(value).is_absolute() and Path(value).exists()
    return False


def forget() -> None:
    """Forget every secret that was met, as if this were a new process."""
    _environment.clear()
    VAULT.clear()
