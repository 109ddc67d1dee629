"""A scripted model on loopback, which refuses, caches and bills as the real providers do.

Its rules, cache and invoice are the yardstick for tracemask's own estimates, so they share no code
or table with those.
"""

from tracemask_bite_proofs.scripted.errors import ApiError
from tracemask_bite_proofs.scripted.model import ScriptedModel
from tracemask_bite_proofs.scripted.scripts import Reply, Request, Script, ToolCall, echo

__all__ = ["ApiError", "Reply", "Request", "Script", "ScriptedModel", "ToolCall", "echo"]
