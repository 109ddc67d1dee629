"""HTTP: model calls at the transport, and any other request that a step makes, as a tool."""

from tracemask.adapter import Adapter, Parts
from tracemask_integrations.http import guards, httpx_seams, outgoing, requests_seams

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

ADAPTER = Adapter(
    seams=[*httpx_seams.SEAMS, *requests_seams.SEAMS, *outgoing.SEAMS, *guards.SEAMS],
    packages=["httpx", "httpx2", "requests", "aiohttp"],
    parts={
        "openai.types.chat.chat_completion:ChatCompletion": _SDK_REPLY,
        "openai.types.chat.chat_completion_chunk:ChatCompletionChunk": _SDK_REPLY,
        "openai.types.responses.response:Response": _SDK_REPLY,
        "anthropic.types.message:Message": _SDK_REPLY,
        "openai.types.chat.chat_completion_message:ChatCompletionMessage": Parts(
            content=("content", "refusal", "parsed", "reasoning_content"),
            requests=("tool_calls",),
            text="content",
        ),
    },
)
