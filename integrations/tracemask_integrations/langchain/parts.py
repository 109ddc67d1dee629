"""Which fields of LangChain's and LangGraph's classes are content."""

from tracemask.adapter import Parts, is_release

_SEND = ("node", "arg", "timeout") if is_release("langgraph>=1.2") else ("node", "arg")
_ITEM = ("namespace", "key", "value", "created_at", "updated_at")

PARTS = {
    "langchain_core.messages.base:BaseMessage": Parts(
        content=("content", "additional_kwargs", "artifact"),
        requests=("tool_calls", "invalid_tool_calls", "tool_call_chunks"),
        generated=("id", "response_metadata", "usage_metadata"),
        text="content",
    ),
    # The id is content: a prompt may show it, and an app may look things up by it.
    "langchain_core.documents.base:Document": Parts(content=("page_content", "metadata", "id")),
    "langchain_core.prompt_values:PromptValue": Parts(content=("text", "messages", "image_url")),
    "langgraph.types:Command": Parts(content=("update", "resume"), steering=("goto",)),
    "langgraph.types:Send": Parts(content=("arg",), steering=("node",), constructor=_SEND),
    "langgraph.types:Overwrite": Parts(content=("value",)),
    "langgraph.types:Interrupt": Parts(content=("value",), generated=("id",)),
    "langgraph.store.base:Item": Parts(content=("value",), generated=_ITEM[3:], constructor=_ITEM),
    "langgraph.store.base:SearchItem": Parts(
        content=("value",), generated=_ITEM[3:], constructor=(*_ITEM, "score")
    ),
    "tracemask_integrations.langchain.changes:Change": Parts(content=("value",)),
    "tracemask_integrations.langchain.middleware:Bookkeeping": Parts(generated=("update",)),
}
