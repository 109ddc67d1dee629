"""The digests that stand for secrets, and the key that keeps a guessable one from being guessed.

A random secret has a plain digest, which is the same on every machine. Any other has a keyed one.
The key is never in a store: it comes from TRACEMASK_KEY, or else from a file of this user's.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

KEY_VARIABLE = "TRACEMASK_KEY"

_SHORTEST_RANDOM = 20
_FEWEST_PIECES = 8
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_LONGEST_JUDGED = 256


def is_guessable(secret: str) -> bool:
    """Whether a person may have chosen it: it is short, or made of a few words and numbers."""
    secret = secret[:_LONGEST_JUDGED]
    with suppress(ValueError):  # as in Basic authorisation, which only makes a password look random
        decoded = base64.b64decode(secret.rpartition(" ")[2], validate=True).decode()
        if decoded and decoded.isprintable():
            return is_guessable(decoded.rpartition(":")[2])
    return len(secret) < _SHORTEST_RANDOM or len(_PIECE.findall(secret)) < _FEWEST_PIECES


@lru_cache(maxsize=65_536)
def plain_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


@lru_cache(maxsize=65_536)
def keyed_digest(text: str, key: str) -> str:
    derived = hashlib.blake2s(key.encode(errors="replace")).digest()
    return hashlib.blake2s(text.encode(errors="replace"), key=derived, digest_size=8).hexdigest()


def shared_key() -> str:
    """The key that the user has given to every machine, or "" if there is none."""
    return os.getenv(KEY_VARIABLE, "").strip()


def current_key() -> str:
    return shared_key() or _own_key()


@cache
def _own_key() -> str:
    """Read this user's key, or make it. Where no file can be kept, it lasts for one process."""
    import platformdirs  # here, to keep `import tracemask` quick

    new = os.urandom(32).hex()
    with suppress(OSError, ValueError, RuntimeError):
        folder = Path(os.getenv("TRACEMASK_CACHE") or platformdirs.user_cache_dir("tracemask"))
        file = folder / "secret.key"
        if not file.exists():
            folder.mkdir(parents=True, exist_ok=True)
            draft = folder / f"secret.{os.urandom(8).hex()}"
            draft.touch(0o600)
            try:
                draft.write_text(new)
                with suppress(FileExistsError):  # of processes that start together, the first wins
                    file.hardlink_to(draft)
            finally:
                draft.unlink()
        return file.read_text().strip() or new
    return new
