"""The adapter for the client of the Model Context Protocol's SDK, `mcp`.

Stdio, streamable HTTP and SSE all work, with a session that lasts or one for each run. Where a
framework's tool wraps an MCP tool, that one is the component. In a replay:

- A recorded call: Is answered from the trace. A session that the replay opened starts no server and
  sends nothing.
- A new call of a tool marked `readOnlyHint`: Is sent, if the server still marks it so.
- A new call of any other tool: Stops the replay, unless the tool is in `--allow-tools` or
  `--side-effects`.
- Initialisation, listings, pings, resources and prompts: Are reads: answered from the trace, or
  else sent.

- If the app has not listed a session's tools while traced, tracemask lists them once, for the
  hints.
- What the server does in its own process is out of sight: its model calls, and any writes as it
  starts.
- A served call makes no sampling, elicitation or progress callback.
- A tool of the app's own that calls an MCP tool is judged by itself, as any other tool is.
"""

from tracemask.adapter import Adapter
from tracemask_integrations.mcp import requests, results, transports

ADAPTER = Adapter(seams=[*requests.SEAMS, *transports.SEAMS], packages=["mcp"], parts=results.PARTS)
