"""The attributes that the GenAI conventions require, and that our spans only imply."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tracemask_collector.spans import Attribute, Span

ERROR_TYPE = "error.type"

_STATUS = re.compile(r"HTTP (\d{3})\b")
_EXCEPTION = re.compile(r"([A-Za-z_][\w.]*)(?::|\Z)")
# The GenAI conventions' names, for the providers that the HTTP adapter does not name itself.
_PROVIDERS = {
    "openai.com": "openai",
    "anthropic.com": "anthropic",
    "openai.azure.com": "azure.ai.openai",
    "cognitiveservices.azure.com": "azure.ai.openai",
    "ai.azure.com": "azure.ai.inference",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "googleapis.com": "gcp.vertex_ai",
    "cohere.com": "cohere",
    "cohere.ai": "cohere",
    "deepseek.com": "deepseek",
    "groq.com": "groq",
    "mistral.ai": "mistral_ai",
    "perplexity.ai": "perplexity",
    "x.ai": "x_ai",
}


def required(span: Span, agents_provider: str | None) -> dict[str, str]:
    provider = provider_of(span) if span.kind == "model" else agents_provider
    named = {Attribute.PROVIDER: provider} if provider else {}
    return named if span.error is None else named | {ERROR_TYPE: error_type(span)}


def error_type(span: Span) -> str:
    """Name a failure by its HTTP status or its exception's class, and never by its message."""
    found = _STATUS.match(span.error or "") or _EXCEPTION.match(span.error or "")
    return found[1] if found else "_OTHER"


def agents_providers(spans: Sequence[Span]) -> dict[str, str]:
    """Return, by the id of each agent's span, the provider of the first model that it called."""
    by_id = {span.span_id: span for span in spans}
    providers: dict[str, str] = {}
    for call in sorted((s for s in spans if s.kind == "model"), key=lambda s: s.start_ns):
        above = call
        # Each is taken out, since all above it have then had their first call.
        while parent := by_id.pop(above.parent_id or "", None):
            if parent.kind == "agent":
                providers[parent.span_id] = provider_of(call)
            above = parent
    return providers


def provider_of(span: Span) -> str:
    """Name a model call's provider as the GenAI conventions do, guessing if it is unknown."""
    if known := span.attributes.get(Attribute.PROVIDER):
        return str(known)
    if not (host := span.attributes.get(Attribute.HOST)):
        return span.name  # a function of the app's, of which no more is known
    for domain, provider in _PROVIDERS.items():
        if f".{host}".endswith(f".{domain}"):
            return provider
    # A gateway, or the app's own server: the conventions then name the API that it imitates.
    return "anthropic" if "claude" in (span.model or "") else "openai"
