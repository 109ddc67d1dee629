"""What Bedrock's Converse API refuses. The rules of the model's maker apply too."""

from __future__ import annotations

from tracemask_bite_proofs.scripted.calls import Call, at, listed
from tracemask_bite_proofs.scripted.errors import ApiError
from tracemask_bite_proofs.scripted.rules.anthropic import check_choice, check_pairs, has_blank_text


def check_converse(call: Call) -> None:
    body, messages = call.body, call.body["messages"]
    if not messages or messages[0]["role"] != "user":
        raise ApiError("A conversation must start with a user message.")
    if has_blank_text(body.get("system")):
        raise ApiError("system: a text block may not be blank.")
    for place, message in enumerate(messages):
        said = [block for block in listed(message["content"]) if not at(block, "cachePoint")]
        if not said or has_blank_text(said):
            raise ApiError(f"messages.{place}: neither it nor a text block in it may be blank.")
    uses = [[id for b in m["content"] if (id := at(b, "toolUse.toolUseId"))] for m in messages]
    check_pairs(messages, uses, "toolResult.toolUseId")
    tools = listed(at(body, "toolConfig.tools"))
    if (any(uses) or "toolConfig" in body) and all("cachePoint" in tool for tool in tools):
        raise ApiError("toolConfig must list tools, and a history with tool blocks needs it.")
    if tools and "cachePoint" in tools[0]:
        raise ApiError("toolConfig: a cachePoint must follow a tool.")
    names = [at(tool, "toolSpec.name") for tool in tools]
    check_choice(at(body, "toolConfig.toolChoice.tool.name"), names)
