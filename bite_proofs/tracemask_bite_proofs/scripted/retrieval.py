"""The scripted model's embeddings and rankings, which go by shared words."""

from __future__ import annotations

import zlib
from typing import Any


def embed(text: str) -> list[float]:
    """Embed `text` as a bag of words, so that texts which share words are near each other."""
    vector = [0.0] * 64
    for word in text.lower().split():
        vector[zlib.crc32(word.strip(".,?!").encode()) % len(vector)] += 1.0
    return vector


def rank(query: str, documents: list[str]) -> list[dict[str, Any]]:
    words = set(query.split())
    scores = [len(words & set(document.split())) for document in documents]
    ranked = sorted(enumerate(scores), key=lambda pair: -pair[1])
    return [{"index": index, "relevance_score": score} for index, score in ranked]
