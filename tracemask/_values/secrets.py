"""The rules that find and hide a secret: by its name, its place in an address, or a known value."""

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

from tracemask._values.vault import STAND_IN, VAULT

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
# Of an environment variable, a header or a pair in a connection string. SECRET_NAME is none.
_LABEL = re.compile(
    r"(.*(key|secret|token|passw(or)?d|passphrase|credentials?|signature|authorization)"
    r"|(.*[_-])?(auth|pass|pat|sig|cookie)|(.+[_-])pwd)([_-](\d+|base|value|prod|dev|test))?",
    re.IGNORECASE,
)
_NO_SECRET = re.compile(
    r"(page|next|cursor|idempotency|public|partition|sort|cache)", re.IGNORECASE
)
_ANY_STAND_IN = re.compile(r"(\[|%5B)credential\b")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PLAIN_WORD = re.compile(r"[a-z_]{1,19}")
_LONGER_THAN_A_WORD = re.compile(r"[!-~]{20}")

# These are searched for in JSON, so none may match a quote or a backslash.
_URL = re.compile(
    r"""://(?P<user>[^\s"'\\/?#]*@)?(?P<host>[^\s"'\\/?#]*)(?P<path>[^\s"'\\?#<>]*)"""
)
_ASSIGNED = re.compile(r"""=('[^'"\\]+'|\{[^}"\\]+\}|[^\s"'\\&;<>#]+)""")
_PAIR_START = re.compile(
    r"""(?:(?P<query>[?&#])|^|"|\n|\\n|; ?|\w=[^\s,]* )(?P<name>[\w.-]{1,64})$""", re.ASCII
)
_HOOK = re.compile(r"hook|/services/", re.IGNORECASE)
_BOT_TOKEN = re.compile(r"bot\d+:.{16,}")
_RANDOM = re.compile(r"(?=.*[a-z])(?=.*[A-Z])[\w:=~+-]{16,}|(?=.*\d)(?=.*[a-zA-Z])[a-zA-Z\d]{20,}")


@lru_cache(maxsize=4096)
def match_name(name: str) -> re.Match[str] | None:
    return _NAME.fullmatch(_CAMEL_HUMP.sub("_", name))


def may_be_secret(name: str) -> bool:
    """Whether a setting's name hints at a secret. A loose test, as a false alarm costs little."""
    return _SETTING.search(name) is not None


def is_credential(name: object, value: object) -> bool:
    if type(name) is not str or len(name) > LONGEST_NAME or not (match := match_name(name)):
        return False
    if match["ambiguous"] and isinstance(value, str | bytes):
        return _LONGER_THAN_A_WORD.search(str(value)) is not None
    if isinstance(value, str | bytes):
        return len(value) > 0
    return hasattr(type(value), "get_secret_value")


@lru_cache(maxsize=4096)
def _is_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(name)) and not _NO_SECRET.search(name)


def is_secret_setting(name: object, value: object) -> bool:
    """Whether a variable or a field holds a secret.

    A plain word under a name such as `LOOKUP_KEY` is none.
    """
    if not isinstance(name, str) or len(name) > LONGEST_NAME:
        return False
    if hasattr(type(value), "get_secret_value") or is_credential(name, value):
        return True
    if not isinstance(value, str | bytes) or not _is_label(name):
        return False
    return not (name.lower().endswith("key") and _PLAIN_WORD.fullmatch(str(value)))


def hidden(credential: Any) -> str:
    """Return a credential's stand-in, and have the vault recognise its value in later text."""
    is_plain = isinstance(credential, str | bytes)
    text = str(credential if is_plain else credential.get_secret_value())
    if _ANY_STAND_IN.match(text):
        return text
    VAULT.watch(text)
    return VAULT.stand_in(text)


def has_stand_in(text: str) -> bool:
    return _ANY_STAND_IN.search(text) is not None


def scrubbed(text: str, *, is_error: bool = False) -> str:
    """Return any text, or JSON, with stand-ins for its secrets.

    With `is_error`, a URL counts as one that was requested, since an HTTP client's error quotes the
    URL that it asked.
    """
    return VAULT.hide(_scrubbed_by_place(text, is_error))


def without_secrets(text: str) -> str:
    """Delete the secrets that their place in `text` gives away.

    The result is the same whatever those secrets are.
    """
    return STAND_IN.sub("", _scrubbed_by_place(text, False))


def _scrubbed_by_place(text: str, is_error: bool) -> str:
    if "://" in text:
        text = _URL.sub(lambda url: _scrubbed_url(url, is_error), text)
    return _ASSIGNED.sub(_scrubbed_pair, text) if "=" in text else text


def _scrubbed_url(url: re.Match[str], was_asked: bool) -> str:
    user, host, path = url["user"] or "", url["host"], url["path"]
    name, colon, password = user[:-1].partition(":")
    if password or _RANDOM.fullmatch(name):
        user = f"{name}{colon}{hidden(password)}@" if password else f"{hidden(name)}{colon}@"
    return f"://{user}{host}{without_path_tokens(path, host, was_asked=was_asked)}"


def without_path_tokens(path: str, host: str = "", *, was_asked: bool = True) -> str:
    """Return a URL's path with stand-ins for the segments that are tokens.

    A path that was not asked for may be any link, so only a webhook's or a bot's token counts in
    it.
    """
    segments = path.split("/")
    hook = _HOOK.search(host + path)
    for place, segment in enumerate(segments):
        is_last = place == len(path.rstrip("/").split("/")) - 1
        is_after_hook = (
            hook is not None and len(host + "/".join(segments[:place])) >= hook.end() - 1
        )
        is_token = _BOT_TOKEN.fullmatch(segment) or (
            (was_asked or is_after_hook) and _RANDOM.fullmatch(segment)
        )
        if is_token or (is_after_hook and is_last and re.fullmatch(r"(?=.*\d)[\w-]{6,}", segment)):
            segments[place] = VAULT.stand_in(segment)
    return "/".join(segments)


def _scrubbed_pair(pair: re.Match[str]) -> str:
    """Hide the value of a `name=value` pair if it is a secret.

    That applies in a query, a form or a connection string, but not in a sentence or a line of code.
    """
    start = _PAIR_START.search(pair.string[max(0, pair.start() - 128) : pair.start()])
    if start is None or "(" in pair[1][:-1]:
        return pair[0]
    name, value = start["name"], pair[1]
    is_named = is_credential(name, value) or name.lower() in ("pwd", "passwd")
    if is_named or (_is_label(name) and (start["query"] or _LONGER_THAN_A_WORD.search(value))):
        return f"={hidden(value)}"
    return pair[0]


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
    if isinstance(request, list):
        return [without_credentials(item, found) for item in request]
    if not isinstance(request, dict):
        return request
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


def note_request(method: str, url: str, headers: Mapping[str, str]) -> str:
    """Learn the secrets that an HTTP request is sent with. Gives its path as it may be stored.

    Where no header says who is asking, the address does: a random part of it is then a token.
    """
    address = urlsplit(url)
    sent = [value for name, value in headers.items() if _is_label(name)]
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
            if _LONGER_THAN_A_WORD.search(secret := cookie.partition("=")[2]):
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
    for name, value in os.environ.copy().items():
        found = [VAULT.reveal(mark) for mark in STAND_IN.findall(scrubbed(value))]
        if "://" in value:
            found += [unquote(secret) for secret in found]
            is_hook = _HOOK.search(name) or _is_label(name)
            path = without_path_tokens(value.partition("?")[0], "hook/") if is_hook else ""
            found += map(VAULT.reveal, STAND_IN.findall(path))
        elif _is_label(name) and not _is_file(value):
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
