"""What OpenAI's Responses API keeps between requests."""

from __future__ import annotations

from dataclasses import replace

from tracemask_bite_proofs.scripted.calls import Call, Json
from tracemask_bite_proofs.scripted.errors import ApiError


class StoredResponses:
    """The responses that a scripted model has issued."""

    def __init__(self) -> None:
        self._conversations: dict[str, list[Json]] = {}
        self.reasoning_of: dict[str, str] = {}
        """By the id of a message or a call, that of the reasoning which led to it."""

    def keep(self, call: Call, response: Json) -> None:
        first, *rest = response["output"]
        if first["type"] == "reasoning":
            self.reasoning_of |= {item["id"]: first["id"] for item in rest}
        if call.body.get("store") is not False:
            self._conversations[response["id"]] = [*items_of(call), *response["output"]]

    def continued(self, call: Call) -> Call:
        """The call, with the conversation that it continues put before its input."""
        if (id := call.body.get("previous_response_id")) is None:
            return call
        if id not in self._conversations:
            message = f"No stored response has the id '{id}'."
            raise ApiError(message, "previous_response_id", "previous_response_not_found")
        items = [*self._conversations[id], *items_of(call)]
        return replace(call, body=call.body | {"input": items})


def items_of(call: Call) -> list[Json]:
    given = call.body.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else given
