"""The HTTP adapter: model calls at the transport, and a step's other requests as tool calls."""

from tracemask.adapter import Adapter, Parts
from tracemask_integrations.http import (
    aiohttp_seams,
    botocore_seams,
    dspy_seams,
    httpx_seams,
    outgoing,
    reply_caches,
    requests_seams,
    signing,
    stdlib_seams,
)

_SDK_REPLY = Parts(
    content=("choices", "output", "content", "data"),
    generated=(
        "id",
        "created",
        "created_at",
        "completed_at",
        "usage",
        "system_fingerprint",
        "timings",
    ),
)
_MESSAGE = Parts(
    content=("content", "refusal", "parsed", "reasoning_content", "thinking", "thinking_blocks"),
    requests=("tool_calls",),
    text="content",
)

ADAPTER = Adapter(
    seams=[
        *httpx_seams.SEAMS,
        *requests_seams.SEAMS,
        *outgoing.SEAMS,
        *stdlib_seams.SEAMS,
        *dspy_seams.SEAMS,
        *aiohttp_seams.SEAMS,
        *botocore_seams.SEAMS,
        *signing.SEAMS,
        *reply_caches.SEAMS,
    ],
    packages=["httpx", "httpx2", "requests", "aiohttp", "botocore"],
    parts={
        "openai.types.chat.chat_completion:ChatCompletion": _SDK_REPLY,
        "openai.types.chat.chat_completion_chunk:ChatCompletionChunk": _SDK_REPLY,
        "openai.types.responses.response:Response": _SDK_REPLY,
        "anthropic.types.message:Message": _SDK_REPLY,
        "openai.types.chat.chat_completion_message:ChatCompletionMessage": _MESSAGE,
        "litellm.types.utils:ModelResponseBase": _SDK_REPLY,
        "litellm.types.utils:Message": _MESSAGE,
        "google.genai.types:GenerateContentResponse": Parts(
            content=("candidates", "parsed"),
            generated=("response_id", "create_time", "usage_metadata", "sdk_http_response"),
        ),
        "google.genai.types:Candidate": Parts(content=("content", "grounding_metadata")),
        "google.genai.types:Content": Parts(content=("parts",)),
        "google.genai.types:Part": Parts(
            content=("text", "inline_data", "function_response", "code_execution_result"),
            requests=("function_call",),
        ),
        "ollama._types:BaseGenerateResponse": Parts(
            content=("message", "response", "thinking", "context", "embeddings"),
            generated=(
                "created_at",
                *(f"{stage}_duration" for stage in ("total", "load", "prompt_eval", "eval")),
                *("prompt_eval_count", "eval_count"),
            ),
        ),
        "ollama._types:Message": _MESSAGE,
    },
)
