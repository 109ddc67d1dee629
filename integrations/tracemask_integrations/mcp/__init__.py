"""The adapter for the client of the Model Context Protocol's SDK, `mcp`."""

from tracemask.adapter import Adapter
from tracemask_integrations.mcp import requests, results, transports

ADAPTER = Adapter(seams=[*requests.SEAMS, *transports.SEAMS], packages=["mcp"], parts=results.PARTS)
