"""How the results of requests are stored, and which parts of a tool's result a mask replaces."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tracemask.adapter import Parts, Shape, is_release

_TYPES = ("mcp.types", "mcp_types._types")  # before release 2, and from it
_RENAMED = ("structuredContent", "structured_content", "isError", "is_error")
_PARTS = {
    "CallToolResult": Parts(content=("content", "meta", *_RENAMED), text="content"),
    "TextContent": Parts(content=("text",), text="text"),
    "ImageContent": Parts(content=("data",)),
    "AudioContent": Parts(content=("data",)),
    "EmbeddedResource": Parts(content=("resource",)),
    "TextResourceContents": Parts(content=("text",), steering=("uri",), text="text"),
    "BlobResourceContents": Parts(content=("blob",), steering=("uri",)),
    "ResourceLink": Parts(content=("name", "title", "description"), steering=("uri",)),
}
PARTS = {f"{module}:{name}": parts for module in _TYPES for name, parts in _PARTS.items()}


class ReadResult(Shape):
    """The shape of a read's result: the JSON that the server sent."""

    def __init__(self, result_type: Any) -> None:
        self._type = result_type

    def capture(self, result: Any) -> Any:
        return result.model_dump(by_alias=True, mode="json", exclude_unset=True)

    def restore(self, contribution: Any) -> Any:
        validate = getattr(self._type, "validate_python", None) or self._type.model_validate
        return validate(contribution)


class ToolResult(Shape):
    """The shape of a tool's result, with its resources' addresses as text."""

    def capture(self, result: Any) -> Any:
        return _with_uris(result, str)

    def restore(self, contribution: Any) -> Any:
        from mcp.types import CallToolResult
        from pydantic import AnyUrl

        if contribution is None:  # a withheld call that was never recorded
            return CallToolResult(content=[])
        return _with_uris(contribution, AnyUrl if is_release("mcp<2") else str)


def _with_uris(part: Any, convert: Callable[[Any], object]) -> Any:
    """Return a result, or a part of one, with each resource's `uri` converted."""
    if hasattr(part, "uri"):
        return part.model_copy(update={"uri": convert(part.uri)})
    if hasattr(part, "resource"):
        return part.model_copy(update={"resource": _with_uris(part.resource, convert)})
    if isinstance(blocks := getattr(part, "content", None), list):
        return part.model_copy(update={"content": [_with_uris(each, convert) for each in blocks]})
    return part
