"""The rules that find and hide a secret: by its name, its place, its format or a known value."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from tracemask_collector.secrets import formats
from tracemask_collector.secrets.digests import is_guessable
from tracemask_collector.secrets.vault import STAND_IN, VAULT

LONGEST_NAME = 64
_NAME = re.compile(
    r"(.*[_-])?(api[_-]?key|(secret|access|private)[_-]?key|client[_-]?secret|password"
    r"|(access|refresh|auth|api|bearer|id)[_-]?token)|(proxy-)?authorization"
    # These are ordinary words too, so their value decides.
    r"|(?P<ambiguous>(.*[_-])?(secret|cookie|(bot|session|oauth)[_-]token)|token)",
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
_NAME_ENDS = ("key", "token", "secret", "cookie", "zation", "bearer", "basic")
"""A quick test for `_NAMED_BEFORE`, which would otherwise run for every id."""
_NAME_AND_JOINT = 24
_IDENTIFIER = re.compile(r"[a-z_.]+|[A-Z_.]+|[A-Za-z_]+(\.[A-Za-z_]+)+")
_ANY_STAND_IN = re.compile(r"(\[|%5B)credential\b")
_AS_A_VALUE = re.compile(rf"""(?:["=:/>]|Bearer )({STAND_IN.pattern})(?! )""")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PLAIN_WORD = re.compile(r"[a-z_]{1,19}")
LONGER_THAN_A_WORD = re.compile(r"[!-~]{20}")

# These are searched for in JSON, so none may match a quote or a backslash.
_URL = re.compile(
    r"""://(?P<user>[^\s"'\\/?#]*@)?(?P<host>[^\s"'\\/?#]*)(?P<path>[^\s"'\\?#<>]*)"""
)
_ASSIGNED = re.compile(r"""=('[^'"\\]+'|\{[^}"\\]{1,256}\}|[^\s"'\\&;<>#]+)""")
_PAIR_START = re.compile(
    r"""(?:(?P<query>[?&#])|^|"|\n|\\n|; ?|\w=[^\s,]* )(?P<name>[\w.-]{1,64})$""", re.ASCII
)
# A value after its name, as in a settings file, a header, or JSON inside a text. After a quoted
# name it must be quoted too, or it is JSON's own number.
_JOINT = r"""(?:\\{0,7}["'] ?[:=] ?\\{0,7}["']|(?:: ?| = |=(?=[\\"']))(?:\\{0,7}["'])?)"""
_NAMED_BEFORE = re.compile(
    rf"(?:(?<![\w\\-])|(?<=\\[nrt]))(?P<name>[\w-]++){_JOINT}$|\b(?P<scheme>Bearer|Basic) $",
    re.ASCII,
)
_PASSWORD = re.compile(
    rf"passw(?:or)?d{_JOINT}"
    r"""(?P<value>[^\s"'\\,:;()\[\]{}<>`$*][^\s"'\\,;()\[\]{}<>`]{5,127}+)(?![(\[])""",
    re.IGNORECASE,
)
# Words, numbers with a unit and dotted names follow "password:" in prose and in code.
_CHOSEN = re.compile(r"(?![\w.]+\.[a-z_]\w*$|\d+-\w+$).*(\d|[!@#$%^&*+?]\w)")
HOOK = re.compile(r"hook|/services/", re.IGNORECASE)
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
        return LONGER_THAN_A_WORD.search(str(value)) is not None
    if isinstance(value, str | bytes):
        return len(value) > 0
    return hasattr(type(value), "get_secret_value")


@lru_cache(maxsize=4096)
def is_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(name)) and not _NO_SECRET.search(name)


def is_secret_setting(name: object, value: object) -> bool:
    """Whether a variable or a field holds a secret.

    A plain word under a name such as `LOOKUP_KEY` is none.
    """
    if not isinstance(name, str) or len(name) > LONGEST_NAME:
        return False
    if hasattr(type(value), "get_secret_value") or is_credential(name, value):
        return True
    if not isinstance(value, str | bytes) or not is_label(name):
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


def grants_secret(request: str, reply: str) -> bool:
    """Whether a reply has a secret as a value of its own, and neither quotes nor echoes it."""
    return any(mark not in request for mark in _AS_A_VALUE.findall(reply))


def scrubbed(text: str, *, is_error: bool = False) -> str:
    """Return any text, or JSON, with stand-ins for its secrets.

    With `is_error`, a URL counts as one that was requested, since an HTTP client's error quotes the
    URL that it asked.
    """
    return VAULT.hide(_scrubbed_by_place(text, is_error))


def without_secrets(text: str) -> str:
    """Delete the secrets that their place in `text`, or their format, gives away.

    The result is the same whatever those secrets are.
    """
    return STAND_IN.sub("", _scrubbed_by_place(text, False))


def _scrubbed_by_place(text: str, is_error: bool) -> str:
    if "://" in text:
        text = _URL.sub(lambda url: _scrubbed_url(url, is_error), text)
    if "=" in text:
        text = _ASSIGNED.sub(_scrubbed_pair, text)
    if "assw" in text or "ASSW" in text:
        text = _PASSWORD.sub(_scrubbed_password, text)
    return without_formatted_keys(text)


def _scrubbed_password(line: re.Match[str]) -> str:
    value = line["value"].rstrip(".")
    if "://" in value or not _CHOSEN.match(value):
        return line[0]
    return hidden(value).join(line[0].rsplit(value, 1))


def without_formatted_keys(text: str) -> str:
    """Replace the keys of a known format, and the random words that follow a secret's name.

    They are found afresh in each text, so the vault need not watch for them.
    """
    if formats.PEM_BEGIN in text:
        text = _replaced(text, formats.private_key_lines(text))
    words = formats.long_words(text)
    return _replaced(text, _keys_in(text, words)) if words else text


def _keys_in(text: str, words: Iterable[formats.Place]) -> Iterator[formats.Place]:
    for start, end in words:
        if keys := list(formats.keys_in_word(text, start, end)):
            yield from keys
        elif text[start - 1 : start] in " \"':" and _is_named(text, start, end):
            yield start, end - (text[end - 1] == ".")


def _is_named(text: str, start: int, end: int) -> bool:
    if not (found := _name_before(text[max(0, start - LONGEST_NAME) : start])):
        return False
    word = text[start:end]
    if found["scheme"] == "Basic":
        return not word.isalpha() and "authorization" in found.string.lower()
    is_call = text[end : end + 1] in ("(", "[")
    return not (is_call or is_guessable(word) or _IDENTIFIER.fullmatch(word))


def _name_before(before: str) -> re.Match[str] | None:
    """Match the end of `before` if that is a secret's name, or a scheme of authorisation."""
    tail = before[-_NAME_AND_JOINT:].lower()
    if not any(map(tail.__contains__, _NAME_ENDS)):
        return None
    found = _NAMED_BEFORE.search(before)
    return found if found and (found["scheme"] or match_name(found["name"])) else None


def _replaced(text: str, places: Iterable[formats.Place]) -> str:
    pieces, done = [], 0
    for start, end in places:
        if start >= done:
            pieces += [text[done:start], VAULT.stand_in(text[start:end])]
            done = end
    return "".join([*pieces, text[done:]]) if pieces else text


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
    hook = HOOK.search(host + path)
    last, start = path.rstrip("/").count("/"), len(host)
    for place, segment in enumerate(segments):
        is_last = place == last
        is_after_hook = hook is not None and start + (place == 0) >= hook.end()
        start += len(segment) + 1
        is_token = _BOT_TOKEN.fullmatch(segment) or (
            (was_asked or is_after_hook) and _RANDOM.fullmatch(segment)
        )
        if is_token or (is_after_hook and is_last and re.fullmatch(r"(?=.*\d)[\w-]{6,}", segment)):
            segments[place] = VAULT.stand_in(segment, is_issued=True)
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
    if is_named or (is_label(name) and (start["query"] or LONGER_THAN_A_WORD.search(value))):
        return f"={hidden(value)}"
    return pair[0]
