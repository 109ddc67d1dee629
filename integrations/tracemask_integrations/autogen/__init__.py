"""AutoGen's two APIs, which are installed apart and so are proved apart. See docs/autogen.md."""

from tracemask_integrations.autogen.agentchat import AGENTCHAT
from tracemask_integrations.autogen.classic import CLASSIC

__all__ = ["AGENTCHAT", "CLASSIC"]
