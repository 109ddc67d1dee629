"""The redaction of private text in spans, ours or another tool's, before they are saved or sent."""

from __future__ import annotations

import base64
import json
import logging
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from tracemask_collector.chunks import HOLDS_CHUNKS, TAG_KEYS, dumps, edit_events, hide_across
from tracemask_collector.conventions import FIELD_ATTRIBUTES
from tracemask_collector.errors import UsageError
from tracemask_collector.redaction_notes import RULES, merged, note_of
from tracemask_collector.secrets.digests import current_key, keyed_digest, shared_key
from tracemask_collector.spans import Attribute, Span
from tracemask_collector.texts import valid_unicode

Rule = str | re.Pattern[str] | Callable[[str], str]
Rules = Rule | Iterable[Rule]

REDACTED = "tracemask.redacted"
"""The attribute on a span in which something was hidden. An audit calls nothing dead by it."""
PLACEHOLDER = "[redacted]"

_INPUT, _OUTPUT = FIELD_ATTRIBUTES["input"], FIELD_ATTRIBUTES["output"]
_TAGGED_JSON = (
    _INPUT,
    _OUTPUT,
    Attribute.RAISED,
    Attribute.EXPECTED,
    Attribute.STATE,
    Attribute.UNMASKED,
)
# These come from the app's code or from us, and traces are found and priced by them.
_STRUCTURE = {
    *FIELD_ATTRIBUTES.values(),
    RULES,
    Attribute.APP,
    Attribute.OPERATION,
    Attribute.LABEL,
    Attribute.LOCATION,
    Attribute.CODE,
    Attribute.REACH,
    Attribute.FORM,
    Attribute.HOSTED,
    Attribute.VIA,
    Attribute.CROSSING,
    Attribute.VARIANT,
    Attribute.CONTEXT,
    Attribute.AUDIT,
    Attribute.CONDITION,
    Attribute.STATUS,
    Attribute.COPY_OF,
    Attribute.PROVIDER,
    Attribute.RESPONSE_MODEL,
    "llm.model_name",
    "openinference.span.kind",
    "traceloop.span.kind",
    "service.name",
    "service.version",
} - {_INPUT, _OUTPUT}
# A card or phone number may be held as a number; a status or a count is left alone.
_LONG_NUMBER = 100_000


class Redactor:
    """A filter that hides private text in spans and OTLP requests.

    `rules` are regular expressions whose matches are hidden, or functions from text to text.
    """

    def __init__(self, rules: Rules) -> None:
        each = [*rules] if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]
        self._rules = [_compiled(rule) for rule in each]
        self._note = note_of(each)
        self._has_warned = False

    def span(self, span: Span) -> Span:
        """Redact `span` in place, and return it."""
        is_stream = "stream" in span.attributes.get(Attribute.FORM, "")
        before = (span.input, span.output, span.error, _content(span.attributes))
        span.input = span.input and self._attribute(_INPUT, span.input)
        span.output = span.output and self._attribute(_OUTPUT, span.output, is_stream)
        span.error = span.error and self.text(span.error)
        span.attributes = {
            key: self._attribute(key, value, is_stream) for key, value in span.attributes.items()
        }
        if before != (span.input, span.output, span.error, _content(span.attributes)):
            span.attributes[REDACTED] = True
        if span.role == "root" and span.baseline_id is None:
            span.attributes[RULES] = self._note
        return span

    def stored(self, tagged_json: str) -> str:
        """Return a span's input redacted, as it would be stored."""
        return self._json(tagged_json)

    def request(self, request: Any) -> None:
        """Redact an OTLP `ExportTraceServiceRequest` in place."""
        request.DiscardUnknownFields()  # what cannot be read cannot be redacted
        for resource_spans in request.resource_spans:
            self._pairs(resource_spans.resource.attributes)
            for scope_spans in resource_spans.scope_spans:
                self._pairs(scope_spans.scope.attributes)
                for message in scope_spans.spans:
                    self._message(message)

    def _message(self, message: Any) -> None:
        given = {pair.key: pair.value for pair in message.attributes}
        is_stream = Attribute.FORM in given and "stream" in given[Attribute.FORM].string_value
        changes = [
            self._pairs(message.attributes, is_stream),
            self._field(message.status, "message"),
            self._field(message, "trace_state"),
            FIELD_ATTRIBUTES["name"] not in given and self._field(message, "name"),
            *(self._field(event, "name") for event in message.events),
            *(self._pairs(each.attributes) for each in (*message.events, *message.links)),
        ]
        if any(changes):
            mark = (
                given[REDACTED] if REDACTED in given else message.attributes.add(key=REDACTED).value
            )
            mark.bool_value = True
        if (role := given.get(FIELD_ATTRIBUTES["role"])) and role.string_value == "root":
            note = given[RULES] if RULES in given else message.attributes.add(key=RULES).value
            note.string_value = merged(note.string_value, self._note)

    def _field(self, message: Any, name: str) -> bool:
        text = getattr(message, name)
        if (hidden := self.text(text)) != text:
            setattr(message, name, hidden)
        return bool(hidden != text)

    def _pairs(self, pairs: Iterable[Any], is_stream: bool = False) -> bool:
        changed = [pair.key for pair in pairs if self._value(pair.key, pair.value, is_stream)]
        return any(map(_is_content, changed))

    def _value(self, key: str, value: Any, is_stream: bool) -> bool:
        match value.WhichOneof("value"):
            case "array_value":
                return sum(self._value(key, item, False) for item in value.array_value.values) > 0
            case "kvlist_value":
                pairs = value.kvlist_value.values
                return self._pairs(pairs) + sum(self._field(pair, "key") for pair in pairs) > 0
            case "string_value" | "bytes_value" as field:
                held = getattr(value, field)
                hidden = self._attribute(key, held, is_stream)
                setattr(value, field, hidden)
                return bool(hidden != held)
        return False

    def _attribute(self, key: str, value: Any, is_stream: bool = False) -> Any:
        if key in _STRUCTURE:
            return value
        if isinstance(value, tuple | list):
            return type(value)(self._attribute(key, item) for item in value)
        if isinstance(value, dict):
            return self._tree(value)
        if isinstance(value, bytes):
            return self._bytes(value)
        if not isinstance(value, str):
            return value
        if key.startswith(_TAGGED_JSON):
            with suppress(ValueError):
                return self._json(value, is_stream and key in (_OUTPUT, Attribute.UNMASKED))
        hidden = self.text(value)
        if key == Attribute.CONVERSATION and hidden != value:
            # One placeholder for all would make one conversation of them.
            return keyed_digest(value, current_key())
        return hidden

    def _json(self, text: str, is_stream: bool = False) -> str:
        """Redact a text of JSON by parsing it and redacting the values.

        Rules see the texts inside, since an escape would hide a match, or be cut by one.
        """
        try:
            tree = json.loads(text)
            joined = (is_stream or HOLDS_CHUNKS in text) and hide_across(tree, self.text)
            hidden = self._tree(tree)
            return valid_unicode(dumps(hidden)) if joined or hidden != tree else text
        except RecursionError:
            return dumps(PLACEHOLDER)

    def _tree(self, tree: Any) -> Any:
        if isinstance(tree, str):
            return self.text(tree)
        if isinstance(tree, list):
            return [self._tree(item) for item in tree]
        if type(tree) is int and abs(tree) >= _LONG_NUMBER:
            hidden = self._apply(str(tree))
            return tree if hidden == str(tree) else hidden
        if not isinstance(tree, dict):
            return tree
        if "$" not in tree:
            return {self._apply(key): self._tree(value) for key, value in tree.items()}
        if tree["$"] == "bytes":
            with suppress(ValueError, LookupError, TypeError):
                content = self._bytes(base64.b64decode(tree["text"], validate=True))
                return {"$": "bytes", "text": base64.b64encode(content).decode()}
        return {key: item if key in TAG_KEYS else self._tree(item) for key, item in tree.items()}

    def _bytes(self, content: bytes) -> bytes:
        text = content.decode(errors="replace")
        hidden = self.text(text)
        return content if hidden == text else hidden.encode()

    def text(self, text: str) -> str:
        """Redact any text, and the JSON or the stream that it may be."""
        if text.lstrip().startswith(("{", "[", '"')):
            with suppress(ValueError):
                text = self._json(text)
        elif "data:" in text:
            text = edit_events(text, self._events)
        return self._apply(text)

    def _events(self, events: list[Any]) -> list[Any] | None:
        """Redact a model's streamed reply. Return None if it has nothing to hide."""
        joined = hide_across(events, self.text)
        hidden: list[Any] = self._tree(events)
        return hidden if joined or hidden != events else None

    def _apply(self, text: str) -> str:
        if not text:
            return text
        hidden = text
        try:
            for rule in self._rules:
                hidden = rule(hidden)
            return text if hidden == text else valid_unicode(hidden)
        except Exception as error:
            if not self._has_warned:
                self._has_warned = True
                # Without the error's message, which may quote the text.
                logging.getLogger("tracemask").warning(
                    "A redact function failed (%s). Each text that it fails on is hidden whole.",
                    type(error).__name__,
                )
            return PLACEHOLDER


def _compiled(rule: Rule) -> Callable[[str], str]:
    if callable(rule):
        return rule
    try:
        pattern = re.compile(rule)
        matches_nothing = pattern.match("")
    except (re.error, TypeError) as error:
        raise UsageError(f"redact: {rule!r} is not a regular expression: {error}.") from None
    if matches_nothing:
        raise UsageError(f"redact: {pattern.pattern!r} matches empty text, and so everywhere.")
    return partial(pattern.sub, PLACEHOLDER)


def _content(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if _is_content(key)}


def _is_content(key: str) -> bool:
    """Whether a change to this attribute marks its span as redacted.

    A conversation's id only groups traces, and still does as a digest if all machines share the
    key. Otherwise its turns may be split, and a step that only the next turn reads would look dead.
    """
    return key != Attribute.CONVERSATION or not shared_key()
