"""The requests that providers refuse. A check raises `ApiError` for the first fault it finds.

The statuses, codes and parameters are the providers'. The messages are our own.
"""

from __future__ import annotations

from collections.abc import Sequence

from tracemask_bite_proofs.scripted.calls import Call
from tracemask_bite_proofs.scripted.errors import ApiError
from tracemask_bite_proofs.scripted.prompts import Block, size_of
from tracemask_bite_proofs.scripted.rules import anthropic, bedrock, gemini, openai
from tracemask_bite_proofs.scripted.stored import StoredResponses

_APIS = {
    "chat": openai.check_chat,
    "anthropic": anthropic.check_messages,
    "gemini": gemini.check_contents,
    "converse": bedrock.check_converse,
}
_MAKERS = {
    "openai": openai.check_model,
    "anthropic": anthropic.check_model,
    "google": gemini.check_model,
}


def check(call: Call, prompt: Sequence[Block], stored: StoredResponses) -> None:
    """Apply the rules of the API, and then those of the model if it is a real one."""
    if call.api == "responses":
        openai.check_responses(call, stored)
    elif call.api in _APIS:
        _APIS[call.api](call)
    if call.api in ("anthropic", "converse"):
        anthropic.check_marks(prompt)
    if (spec := call.spec) is None:
        return
    _MAKERS[spec.maker](call, spec)
    if (call.limit or 0) > spec.writes:
        message = f"max_tokens: {call.limit} is more than the {spec.writes} that this model writes."
        raise ApiError(message, "max_tokens", "invalid_value")
    if (size := size_of(prompt)) > spec.reads:
        message = f"Input is too long: {size} tokens, where this model reads {spec.reads}."
        raise ApiError(message, "messages", "context_length_exceeded")
