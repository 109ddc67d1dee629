"""A provider's error, and its spelling in each API."""

from __future__ import annotations

from dataclasses import dataclass
from http.client import responses
from typing import Any

# By status: its name at OpenAI, Anthropic, Google and Bedrock.
_NAMES = {
    400: ("invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT", "Validation"),
    401: ("invalid_request_error", "authentication_error", "UNAUTHENTICATED", "AccessDenied"),
    403: ("invalid_request_error", "permission_error", "PERMISSION_DENIED", "AccessDenied"),
    404: ("invalid_request_error", "not_found_error", "NOT_FOUND", "ResourceNotFound"),
    429: ("rate_limit_error", "rate_limit_error", "RESOURCE_EXHAUSTED", "Throttling"),
    500: ("server_error", "api_error", "INTERNAL", "InternalServer"),
    503: ("server_error", "api_error", "UNAVAILABLE", "ServiceUnavailable"),
    529: ("server_error", "overloaded_error", "UNAVAILABLE", "ServiceUnavailable"),
}


@dataclass
class ApiError(Exception):
    """An error that the model answers with. A rule raises one, and a script may return one."""

    message: str = ""
    param: str | None = None
    code: str | None = None
    status: int = 400
    in_stream: bool = False
    """Send it as an event, after a 200 and the stream's first event, if a stream was asked for."""

    def body(self, form: str) -> dict[str, Any]:
        """The error as JSON. `form` is the name of an API, or "bedrock"."""
        openai, anthropic, google, _ = self._names
        message = self.message or responses.get(self.status, "Overloaded")
        shapes: dict[str, dict[str, Any]] = {
            "anthropic": {"type": "error", "error": {"type": anthropic, "message": message}},
            "gemini": {"error": {"code": self.status, "message": message, "status": google}},
            "bedrock": {"message": message},
            "ollama": {"error": message},
        }
        usual = {"message": message, "type": openai, "param": self.param, "code": self.code}
        return shapes.get(form, {"error": usual})

    def headers(self, form: str) -> dict[str, str]:
        return {"x-amzn-errortype": f"{self._names[3]}Exception"} if form == "bedrock" else {}

    def event(self, form: str) -> dict[str, Any]:
        """The error as an event of a stream."""
        body = self.body(form)
        if form == "bedrock":
            name = self._names[3]
            return {"error": body | {"type": f"{name[0].lower()}{name[1:]}Exception"}}
        if form == "responses":
            code = self.code or body["error"]["type"]
            return {**body["error"], "type": "error", "code": code, "sequence_number": 1}
        return body

    @property
    def _names(self) -> tuple[str, str, str, str]:
        return _NAMES.get(self.status) or _NAMES[500 if self.status >= 500 else 400]
