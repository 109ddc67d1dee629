"""A reply on the wire. The HTTP adapter spells its content, and the rest is filled in here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tracemask_bite_proofs.scripted.calls import Call, Json, at
from tracemask_bite_proofs.scripted.invoice import Line
from tracemask_bite_proofs.scripted.reasoning import with_reasoning, with_reasoning_events
from tracemask_bite_proofs.scripted.usage import usage_fields
from tracemask_integrations.http.apis import Api, ModelReply

_ENVELOPES = ("chunk", "message", "response", "metadata", "delta", "choices", "candidates")
_CUT_SHORT = {
    "finish_reason": "length",
    "stop_reason": "max_tokens",
    "stopReason": "max_tokens",
    "finishReason": "MAX_TOKENS",
}


@dataclass(frozen=True)
class Answer:
    """What the model says to one call, and what that costs."""

    call: Call
    message: ModelReply
    line: Line
    is_cut_short: bool = False
    """Whether it reached the request's limit."""

    def whole(self, api: Api) -> Json:
        body: Json = self._filled(api.write(self.message), usage_fields(self.call.api, self.line))
        return with_reasoning(self.call, self.message.id, body) if self.line.reasoning else body

    def events(self, api: Api) -> list[Json]:
        fields = usage_fields(self.call.api, self.line)
        events = [self._filled(event, fields) for event in api.write_events(self.message)]
        if is_wrapped := "chunk" in events[0]:
            events = [event["chunk"] for event in events]
        if self.line.reasoning:
            events = with_reasoning_events(self.call, self.message.id, events)
        if self.call.api == "chat" and not is_wrapped:
            events = [{k: v for k, v in event.items() if k != "usage"} for event in events]
            if at(self.call.body, "stream_options.include_usage"):
                events.append(events[-1] | {"choices": [], "usage": fields["usage"]})
        return [{"chunk": event} for event in events] if is_wrapped else events

    def _filled(self, part: Any, fields: Json) -> Any:
        """Copy a reply or an event, with its counts, its service tier and why it stopped."""
        if isinstance(part, list):
            return [self._filled(each, fields) for each in part]
        if not isinstance(part, dict):
            return part
        filled = dict(part)
        for key, value in part.items():
            if key in _ENVELOPES or key == "messageStop":
                filled[key] = self._filled(value, fields)
            elif key in fields and (value is not None or key != "usage"):
                filled[key] = fields[key]
            elif key in _CUT_SHORT and value and self.is_cut_short:
                filled[key] = _CUT_SHORT[key]
        if "object" in part and self.line.service_tier:
            filled["service_tier"] = self.line.service_tier
        if self.is_cut_short and part.get("status") == "completed":
            filled["status"] = "incomplete"
            filled["incomplete_details"] = {"reason": "max_output_tokens"}
        if self.is_cut_short and part.get("type") == "response.completed":
            filled["type"] = "response.incomplete"
        return filled
