"""The scrubbing of spans that arrive by OTLP or from a file, by the rules of a recording."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tracemask_collector.conventions import FIELD_ATTRIBUTES
from tracemask_collector.secrets.rules import (
    has_stand_in,
    hidden,
    is_credential,
    is_label,
    scrubbed,
    without_formatted_keys,
)
from tracemask_collector.secrets.vault import VAULT
from tracemask_collector.texts import valid_unicode

_OWN_SCOPE = "tracemask"
_CONTENT = (FIELD_ATTRIBUTES["input"], FIELD_ATTRIBUTES["output"])
_URLS = ("url.full", "http.url", "exception.message", "exception.stacktrace")
_SHORTEST = 8
_DEEPEST_JSON = 4


def scrub(request: Any) -> bool:
    """Replace the secrets in an `ExportTraceServiceRequest`. Return whether there were any."""
    met = VAULT.additions
    changed = _scrub(request)
    if VAULT.additions != met:  # a secret may have been passed before it was known
        changed |= _scrub(request)
    return changed


def _scrub(request: Any) -> bool:
    changed = False
    for resource_spans in request.resource_spans:
        changed |= _pairs(resource_spans.resource.attributes)
        for scope_spans in resource_spans.scope_spans:
            changed |= _pairs(scope_spans.scope.attributes)
            is_own = scope_spans.scope.name == _OWN_SCOPE
            if is_own and not _may_hold_keys(scope_spans):
                continue
            for span in scope_spans.spans:
                changed |= _own_span(span) if is_own else _foreign_span(span)
    return changed


def _may_hold_keys(message: Any) -> bool:
    # Protobuf puts a length before each text, which may read as a letter. Ours start with JSON's
    # punctuation, so that never joins a key.
    text: str = message.SerializeToString().decode("latin-1")
    return without_formatted_keys(text) != text


def _own_span(span: Any) -> bool:
    """Scrub a span that tracemask recorded, perhaps in a release that knew fewer formats.

    Its other secrets are hidden already. To hide a value that only this process knows for one would
    make the trace differ from its replays.
    """
    values = [pair.value for pair in span.attributes if pair.key in _CONTENT]
    return sum(_set(v, "string_value", without_formatted_keys(v.string_value)) for v in values) > 0


def _foreign_span(span: Any) -> bool:
    changed = _pairs(span.attributes) | _set(span, "name", scrubbed(span.name))
    if message := span.status.message:
        changed |= _set(span.status, "message", scrubbed(message, is_error=True))
    for event in span.events:
        changed |= _pairs(event.attributes) | _set(event, "name", scrubbed(event.name))
    for link in span.links:
        changed |= _pairs(link.attributes)
    return changed


def _set(message: Any, field: str, value: str | bytes) -> bool:
    if is_new := value != getattr(message, field):
        setattr(message, field, value)
    return bool(is_new)


def _pairs(pairs: Iterable[Any]) -> bool:
    return sum([_value(pair.key, pair.value) for pair in pairs]) > 0


def _value(key: str, value: Any) -> bool:
    match value.WhichOneof("value"):
        case "string_value":
            return _set(value, "string_value", _named(key, value.string_value))
        case "bytes_value":
            with suppress(UnicodeError):
                return _set(value, "bytes_value", _named(key, value.bytes_value.decode()).encode())
        case "array_value":
            return sum([_value(key, item) for item in value.array_value.values]) > 0
        case "kvlist_value":
            return _pairs(value.kvlist_value.values)
    return False


def _named(key: str, text: str, depth: int = 0) -> str:
    """Scrub the text of an attribute, or of a member of the JSON in one."""
    owner, _, name = key.rpartition(".")
    is_header = owner.endswith(("header", "headers"))
    if is_credential(name, text) or (text and is_header and is_label(name)):
        if is_header and not has_stand_in(text):
            VAULT.watch(text.partition(" ")[2])  # what follows a scheme, such as Bearer
        return hidden(text)
    if len(text) < _SHORTEST:
        return text
    if text[0] in '{["' and depth < _DEEPEST_JSON:
        with suppress(ValueError, RecursionError):
            tree = json.loads(text)
            if (kept := _tree(key, tree, depth + 1)) != tree:
                text = valid_unicode(json.dumps(kept, ensure_ascii=False))
    return scrubbed(text, is_error=key in _URLS) if depth == 0 else text


def _tree(key: str, tree: Any, depth: int) -> Any:
    """Hide the members of parsed JSON that their names give away."""
    if isinstance(tree, str):
        return _named(key, tree, depth)
    if isinstance(tree, list):
        return [_tree(key, item, depth) for item in tree]
    if isinstance(tree, dict):
        owner = key.rpartition(".")[2]
        return {name: _tree(f"{owner}.{name}", item, depth) for name, item in tree.items()}
    return tree
