"""The adapter for the client of the Model Context Protocol's SDK, `mcp`."""

from tracemask.adapter import Adapter, Parts
from tracemask_integrations.mcp import requests, transports

_TYPES = ("mcp.types", "mcp_types._types")  # before release 2, and from it
_PARTS = {
    "CallToolResult": Parts(
        content=("content", "structuredContent", "structured_content"), text="content"
    ),
    "TextContent": Parts(content=("text",), text="text"),
    "ImageContent": Parts(content=("data",)),
    "AudioContent": Parts(content=("data",)),
    "EmbeddedResource": Parts(content=("resource",)),
    "TextResourceContents": Parts(content=("text",), steering=("uri",), text="text"),
    "BlobResourceContents": Parts(content=("blob",), steering=("uri",)),
    "ResourceLink": Parts(content=("name", "title", "description"), steering=("uri",)),
}

ADAPTER = Adapter(
    seams=[*requests.SEAMS, *transports.SEAMS],
    packages=["mcp"],
    parts={f"{module}:{name}": parts for module in _TYPES for name, parts in _PARTS.items()},
)
