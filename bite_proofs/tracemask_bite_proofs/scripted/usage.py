"""A call's token counts, in the fields of each API."""

from __future__ import annotations

from tracemask_bite_proofs.scripted.calls import Json
from tracemask_bite_proofs.scripted.invoice import Line


def usage_fields(api: str, line: Line) -> Json:
    """Every key under which a reply may give counts, with its value for this call."""
    sent, received = line.sent, line.received
    thoughts = {"cachedContentTokenCount": line.read, "thoughtsTokenCount": line.reasoning}
    return {
        "usage": _usage(api, line),
        "usageMetadata": {
            "promptTokenCount": sent,
            "candidatesTokenCount": received - line.reasoning,
            "totalTokenCount": sent + received,
        }
        | {key: count for key, count in thoughts.items() if count},
        "amazon-bedrock-invocationMetrics": {
            "inputTokenCount": sent - line.read - line.written,
            "outputTokenCount": received,
            "invocationLatency": 0,
            "firstByteLatency": 0,
        },
        **dict.fromkeys(("prompt_eval_count", "prompt_token_count", "inputTextTokenCount"), sent),
        **dict.fromkeys(("eval_count", "generation_token_count"), received),
    }


def _usage(api: str, line: Line) -> Json:
    total, fresh = line.sent + line.received, line.sent - line.read - line.written
    by_lifetime = {"1h": line.written_for_an_hour, "5m": line.written - line.written_for_an_hour}
    if api == "anthropic":
        return {
            "input_tokens": fresh,
            "output_tokens": line.received,
            "cache_read_input_tokens": line.read,
            "cache_creation_input_tokens": line.written,
            "cache_creation": {f"ephemeral_{k}_input_tokens": n for k, n in by_lifetime.items()},
        }
    if api == "converse":
        usage = {"inputTokens": fresh, "outputTokens": line.received, "totalTokens": total}
        cached = {
            "cacheReadInputTokens": line.read,
            "cacheWriteInputTokens": line.written,
            "cacheDetails": [{"ttl": k, "inputTokens": n} for k, n in by_lifetime.items() if n],
        }
        return usage | cached if fresh < line.sent else usage
    if api in ("embeddings", "rerank"):
        return {"prompt_tokens": line.sent, "total_tokens": total}
    sent, received = ("input", "output") if api == "responses" else ("prompt", "completion")
    return {
        f"{sent}_tokens": line.sent,
        f"{received}_tokens": line.received,
        "total_tokens": total,
        f"{sent}_tokens_details": {"cached_tokens": line.read, "cache_write_tokens": line.written},
        f"{received}_tokens_details": {"reasoning_tokens": line.reasoning},
    }
