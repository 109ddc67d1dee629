"""The form in which requests and answers are compared: without ids and ignored text."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tracemask._values.content import without_generated
from tracemask._values.encoding import Tree
from tracemask._values.secrets import scrubbed, without_path_tokens
from tracemask_collector.spans import Attribute, Span

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_GENERATED = re.compile(rf"{UUID.pattern}|(?<= at )0x[0-9a-f]{{6,}}")
_SERVICE_REQUEST = {"path", "query", "body"}
_PROVIDER_TYPES = ("tool_use", "tool_call", "reasoning", "message", "text", "function_call")


def label_of(span: Span) -> str:
    return str(span.attributes.get(Attribute.LABEL, span.name))


@dataclass(frozen=True)
class Keys:
    ignore: Sequence[str | re.Pattern[str]] = ()
    stable_ids: frozenset[str] = field(default_factory=frozenset)
    """UUIDs that are data, such as an order's. Any other is taken to be made anew by each run."""
    _digests: dict[tuple[int, int], str] = field(default_factory=dict, init=False, compare=False)

    def canonical(self, tree: Tree) -> Tree:
        numbers: dict[str, str] = {}

        def renumber(generated: str) -> str:
            return numbers.setdefault(generated, f"<id {len(numbers) + 1}>")

        def clean(text: str) -> str:
            for pattern in self.ignore:
                text = re.sub(pattern, "<ignored>", text)
            text = _GENERATED.sub(
                lambda m: m[0] if m[0] in self.stable_ids else renumber(m[0]), text
            )
            # A trace may hold a secret that was not known for one when it was stored.
            return scrubbed(text)

        def walk(tree: Tree) -> Tree:
            if isinstance(tree, str):
                return clean(tree)
            if isinstance(tree, list):
                return [walk(item) for item in tree]
            if not isinstance(tree, dict):
                return tree
            if tree.keys() == _SERVICE_REQUEST and isinstance(tree["path"], str):
                tree = tree | {"path": without_path_tokens(clean(tree["path"]))}
            return {
                clean(key): renumber(value) if _is_id(tree, key, value) else walk(value)
                for key, value in tree.items()
            }

        return walk(without_generated(tree))

    def text(self, tree: Tree) -> str:
        return json.dumps(self.canonical(tree), sort_keys=True, ensure_ascii=False)

    def of_stored(self, stored: str) -> str:
        return self.text(json.loads(stored))

    def digest(self, stored: str) -> str:
        """Remembered, as every replay of a trace repeats most of its requests."""
        known_by = hash(stored), len(stored)
        if known_by not in self._digests:
            text = self.of_stored(stored).encode(errors="surrogatepass")
            self._digests[known_by] = hashlib.sha256(text).hexdigest()[:32]
        return self._digests[known_by]

    def request(self, span: Span, input: str | None = None) -> str:
        return f"{span.kind} {label_of(span)} {self.digest(input or span.input or 'null')}"


def _is_id(owner: dict[str, Tree], key: str, value: Tree) -> bool:
    """Whether this only links a tool call to its result, or labels a message or a cache.

    An app's own "call_id" is data. So is "previous_response_id", which stands for a conversation.
    """
    if not isinstance(value, str):
        return False
    match key:
        case "tool_call_id" | "tool_use_id" | "prompt_cache_key":
            return True
        case "call_id":
            return (
                "call" in str(owner.get("type"))
                or {"name", "content"} <= owner.keys()
                or _is_tool_call(owner)
            )
        case "tool_id":
            return "tool_name" in owner
        case "id":
            is_message = {"role", "content"} <= owner.keys()
            return is_message or owner.get("type") in _PROVIDER_TYPES or _is_tool_call(owner)
    return False


def _is_tool_call(owner: dict[str, Tree]) -> bool:
    has_arguments = "args" in owner or "arguments" in owner
    return isinstance(owner.get("function"), dict) or ("name" in owner and has_arguments)
