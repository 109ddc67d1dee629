"""Getting and setting by dotted path, in dicts and pydantic models. Setting makes a copy."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tracemask._llm.request import NotEditable

Given = dict[str, Any]
"""A request as it is spelt: a JSON body, or a method's arguments by name."""


def get(holder: Any, path: str | None) -> Any:
    """Look up a dotted path through dicts and attributes. None if it is missing."""
    if not path:
        return None
    if "." in path:
        key, _, rest = path.partition(".")
        return None if (inner := get(holder, key)) is None else get(inner, rest)
    is_mapping = type(holder) is dict or isinstance(holder, Mapping)
    return holder.get(path) if is_mapping else getattr(holder, path, None)


def first_set(holder: Any, paths: Iterable[str]) -> str | None:
    """The first of the paths at which the holder has a value."""
    is_dict = type(holder) is dict
    for path in paths:
        if (holder.get(path) if is_dict and "." not in path else get(holder, path)) is not None:
            return path
    return None


def get_first(holder: Any, paths: Iterable[str]) -> Any:
    return get(holder, first_set(holder, paths))


def put(given: Given, path: str | None, value: Any) -> Given:
    """Return a copy of the request with `value` at a dotted path. None removes the key."""
    if path is None:
        raise NotEditable
    key, _, rest = path.partition(".")
    if rest:
        value = put(given.get(key) or {}, rest, value) or None
    return {k: v for k, v in (given | {key: value}).items() if k != key or v is not None}


def with_key(item: Any, key: str, value: Any) -> Any:
    """Return a copy of a dict or a pydantic model with one key set."""
    if isinstance(item, Mapping):
        return {**item, key: value}
    if not hasattr(item, "model_copy"):
        raise NotEditable
    return item.model_copy(update={key: value})
