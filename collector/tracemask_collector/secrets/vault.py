"""The secrets that this process has met, by value. They stay in its memory.

Stored text has a stand-in for each: a short digest, so that a mask which changes a secret is still
seen to change something, and so that a replay can be given the secret back if it is known here.
"""

from __future__ import annotations

import json
import re
import threading
from collections import OrderedDict
from functools import lru_cache
from urllib.parse import quote, quote_plus

from tracemask_collector.secrets.digests import (
    current_key,
    is_guessable,
    keyed_digest,
    plain_digest,
)

STAND_IN = re.compile(r"\[credential [0-9a-f]{8}(?:-[0-9a-f]{4})?\]")
KEYED_STAND_IN = re.compile(r"\[credential [0-9a-f]{8}-[0-9a-f]{4}\]")
"""That of a guessable secret. Its last part tells which key made it."""

_SHORTEST = 8
_MAX_VALUES = 10_000
_MAX_WATCHED = 64
# "postgres" and "not-needed" are the passwords of many a laptop, and turn up in ordinary text.
# So do numbers, stand-ins and a mask's filler.
_TOO_PLAIN = re.compile(r"[a-z_-]{,11}|[\d.eE+-]*|.*(\[credential|masked\]).*")
# Where a secret may start and end in JSON, the widest first.
_CANDIDATES = [
    re.compile(rf"(?<!\\){character}{{{_SHORTEST},}}")
    for character in (r'[^\s"\\]', r"[\w.~+/-]", r"[\w.:~+-]", r"[\w-]")
]


def _plain(secret: str) -> str:
    return f"[credential {plain_digest(secret)}]"


class Vault:
    """An in-memory registry of secrets, which swaps them for stand-ins in text, and back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.clear()

    def clear(self) -> None:
        self.additions = 0
        """How many secrets have been met, for seeing whether text needs a second look."""
        self._values: OrderedDict[str, str] = OrderedDict()
        self._aliases: dict[str, str] = {}
        self._lasting: set[str] = set()
        self._recent: OrderedDict[str, None] = OrderedDict()
        self._spellings: list[tuple[str, str]] = []
        self._sought: set[str] = set()
        self._key = ""
        self._plain_of: OrderedDict[str, str] = OrderedDict()
        """For each keyed stand-in, the plain one that a trace from before keys would have."""

    def load_key(self) -> None:
        """Read the key now, so that no file is opened in the middle of the app's call."""
        self._key = current_key()

    def _keyed(self, secret: str) -> str:
        key = self._key = self._key or current_key()
        return f"[credential {keyed_digest(secret, key)[:8]}-{keyed_digest('', key)[:4]}]"

    def has_key_of(self, mark: str) -> bool:
        """Whether a keyed stand-in was made with this process's key."""
        return mark.partition("-")[2] == self._keyed("").partition("-")[2]

    def stand_in(self, secret: str, *, is_issued: bool = False) -> str:
        """Return the secret's stand-in. `is_issued`: no person chose it, however it looks."""
        mark = plain = _plain(secret)
        if alias := self._aliases.get(secret):
            mark = alias
        elif not is_issued and is_guessable(secret):
            keyed = self._keyed(secret)
            self._keep(self._plain_of, keyed, plain)
            self._remember(plain, secret)
            self._remember(keyed, secret)
            # A trace that has the plain one has given it away already, and must still replay.
            return plain if plain in self._sought else keyed
        self._remember(mark, secret)
        return mark

    def _remember(self, mark: str, secret: str) -> None:
        if len(secret) >= _SHORTEST:
            self._keep(self._values, mark, secret)

    def _keep(self, table: OrderedDict[str, str], mark: str, value: str) -> None:
        if mark not in table:
            with self._lock:
                table[mark] = value
                if len(table) > _MAX_VALUES:
                    table.popitem(last=False)

    def unkeyed(self, text: str) -> str:
        """Spell `text` as a trace from before keys would. It is never to be stored."""
        return KEYED_STAND_IN.sub(lambda mark: self._plain_of.get(mark[0], mark[0]), text)

    def _as_sought(self, keyed: re.Match[str]) -> str:
        plain = self._plain_of.get(keyed[0], "")
        return plain if plain in self._sought else keyed[0]

    def watch(self, secret: str, *, lasting: bool = False) -> None:
        """Have `hide` replace this secret wherever it stands. Each costs a search of every text."""
        if len(secret) < _SHORTEST or secret in self._lasting or _TOO_PLAIN.fullmatch(secret):
            return None
        with self._lock:
            if secret in self._recent and not lasting:
                return self._recent.move_to_end(secret)
            if lasting:
                self._lasting.add(secret)
            else:
                self._recent[secret] = None
                if len(self._recent) > _MAX_WATCHED:
                    self._recent.popitem(last=False)
            spellings = [pair for s in (*self._lasting, *self._recent) for pair in _spellings(s)]
            self._spellings = sorted(spellings, key=lambda pair: -len(pair[0]))
            self.additions += 1
        self.stand_in(secret)
        return None

    def seek(self, stored: str) -> None:
        """Have `hide` recognise, by digest, the secrets behind the stand-ins in `stored`.

        A replay never sends them anywhere, so it would not otherwise learn them.
        """
        if new := set(STAND_IN.findall(stored)) - self._sought:
            self._sought |= new
            self.additions += 1

    def unknown_in(self, stored: str) -> list[str]:
        return [mark for mark in STAND_IN.findall(stored) if mark not in self._values]

    def renew(self, old: str, new: str) -> None:
        """Give the secrets in a new reply the stand-ins of the unknown ones in a stored reply."""
        for was, now in zip(STAND_IN.findall(old), STAND_IN.findall(new), strict=False):
            if was not in self._values and (secret := self._values.get(now)):
                self._aliases[secret] = was
                self.stand_in(secret)

    def hide(self, text: str) -> str:
        """Replace the known secrets in `text`, which may be JSON, with their stand-ins."""
        for pattern in _CANDIDATES if self._sought else ():
            for word in set(pattern.findall(text)):
                is_sought = _plain(word) in self._sought or self._keyed(word) in self._sought
                if is_sought and not _TOO_PLAIN.fullmatch(word):
                    text = text.replace(word, self.stand_in(word))
        if self._sought:  # one store may hold both spellings
            text = KEYED_STAND_IN.sub(self._as_sought, text)
        for spelling, secret in self._spellings:
            if spelling in text:
                text = text.replace(spelling, self.stand_in(secret))
        return text

    def reveal(self, text: str) -> str:
        return STAND_IN.sub(lambda mark: self._values.get(mark[0], mark[0]), text)


@lru_cache(maxsize=1024)
def _spellings(secret: str) -> list[tuple[str, str]]:
    """Return the forms that a secret may take, each as (its spelling in JSON, the form).

    The forms are the secret itself, and the secret as quoted in a URL or in more JSON.
    """
    forms = {secret, quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1]}
    return [(json.dumps(form, ensure_ascii=False)[1:-1], form) for form in forms]


VAULT = Vault()
