"""The keys that their format gives away, wherever in a text they stand.

Every stored text passes here, so patterns are tried only at the start of a long word. Those are
found by a byte search, and each is tried once, which keeps the time linear.
"""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from functools import cache, lru_cache
from pkgutil import resolve_name

Place = tuple[int, int]
"""A start and an end in a text."""

# The detectors whose first pattern knows a key by itself, and not by the words around it.
_DETECTORS = (
    "aws:AWSKeyDetector",
    "discord:DiscordBotTokenDetector",
    "github_token:GitHubTokenDetector",
    "jwt:JwtTokenDetector",
    "mailchimp:MailchimpDetector",
    "sendgrid:SendGridDetector",
    "slack:SlackDetector",
    "square_oauth:SquareOAuthDetector",
    "stripe:StripeDetector",
)
# How the keys start that detect-secrets lacks, most of them those of models' providers.
_PREFIXES = {
    "OpenAI": "sk-(?:proj|svcacct|admin)-",
    "Anthropic": "sk-ant-",
    "OpenRouter": "sk-or-",
    "Google": "AIza",
    "Groq": "gsk_",
    "xAI": "xai-",
    "Perplexity": "pplx-",
    "Hugging Face": "hf_",
    "LangSmith": "lsv2_",
    "GitHub": "github_pat_",
    "GitLab": "glpat-",
    "npm": "npm_",
    "Stripe": "[rs]k_(?:live|test)_|whsec_",
    "OpenAI, older": "sk-(?=[0-9A-Za-z]{32})",
}
_RANDOM_PART = r"(?=[\w-]{0,60}?[0-9A-Za-z]{16})[0-9A-Za-z_-]{20,}"

_WORD = (string.ascii_letters + string.digits + "_-.+/~").encode()
_AS_WORDS = bytes(ord("w") if byte in _WORD else ord(" ") for byte in range(256))
_LONG_WORD = b"w" * 20
_MOST_PARTS = 12
"""How many parts of a word, such as the segments of a path, may come before a key."""
_LONGEST_CACHED = 256
_NAME = re.compile(r"[a-z_./-]+")
_MODULE = re.compile(r"[a-z_.]++:[A-Za-z]")
"""As in the name of a stored class. Most long words are these, and no key is."""

PEM_BEGIN = "-----BEGIN "
_PEM = re.compile(
    PEM_BEGIN + r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:\s|\\++[nrt])*+[\w-]{1,20}+: [\w ,.-]{1,80}+)*+"  # headers, such as the cipher
    r"(?P<body>(?:\s|\\++[nrt])*+(?=[A-Za-z0-9+/]{20})"
    r"(?:[A-Za-z0-9+/=]{8,}+(?:\s|\\++[nrt])*+)++)"
)
_PEM_LINE = re.compile(r"\\+[nrt]|(?P<line>[A-Za-z0-9+/=]+)")


def long_words(text: str) -> list[Place]:
    """Return the places of the runs of 20 or more characters that keys are made of."""
    words = text.encode("ascii", "replace").translate(_AS_WORDS)
    places, end = [], 0
    while (start := words.find(_LONG_WORD, end)) >= 0:
        end = words.find(b" ", start)
        end = len(words) if end < 0 else end
        if not _MODULE.match(text, start):
            places.append((start + _escape_length(text, start), end))
    return places


def _escape_length(text: str, start: int) -> int:
    """How many characters at `start` finish an escape of JSON or of a URL."""
    before = text[start - 1] if start else ""
    if before == "\\":
        return 5 if text[start] == "u" else 1
    return 2 if before == "%" and text[start] in "0234" else 0


def keys_in_word(text: str, start: int, end: int) -> Iterator[Place]:
    """Yield the places of the keys in one long word. A key may run on past it, as after an `=`."""
    if end - start <= _LONGEST_CACHED and text[end : end + 1] not in ("=", "%"):
        yield from ((start + a, start + b) for a, b in _keys_in_short(text[start:end]))
    else:
        yield from _keys_from(text, start, end)


@lru_cache(maxsize=4096)
def _keys_in_short(word: str) -> list[Place]:
    return list(_keys_from(word, 0, len(word)))


def _keys_from(text: str, start: int, end: int) -> Iterator[Place]:
    while start < end and (found := key_pattern().match(text, start, end + _LONGEST_CACHED)):
        if not _NAME.fullmatch(found["key"]):  # such as npm_config_…, or a placeholder
            yield found.span("key")
        start = found.end()


@cache
def key_pattern() -> re.Pattern[str]:
    """The pattern of any key, within the first parts of a word."""
    published = (resolve_name(f"detect_secrets.plugins.{each}").denylist for each in _DETECTORS)
    own = f"(?:{'|'.join(_PREFIXES.values())}){_RANDOM_PART}"
    firsts = (next(iter(patterns)) for patterns in published)
    formats = "|".join([own, *(f"(?{'i' * bool(p.flags & re.I)}:{p.pattern})" for p in firsts)])
    return re.compile(
        rf"(?:[0-9A-Za-z]*+[_.+/~-]){{0,{_MOST_PARTS}}}?(?P<key>(?:{formats})[0-9A-Za-z]*)"
    )


def private_key_lines(text: str) -> Iterator[Place]:
    """Yield the places of a PEM private key's lines.

    Each is a secret of its own, so that it reads the same however the line ends are escaped.
    """
    for block in _PEM.finditer(text):
        lines = _PEM_LINE.finditer(text, *block.span("body"))
        yield from (line.span() for line in lines if line["line"])
