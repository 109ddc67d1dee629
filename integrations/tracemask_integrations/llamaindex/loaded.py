"""Asking about LlamaIndex's objects without importing it."""

from tracemask import adapter

CORE = "llama_index.core"

MODULES = {
    "AsyncStreamingResponse": f"{CORE}.base.response.schema",
    "StreamingResponse": f"{CORE}.base.response.schema",
    "BaseChatEngine": f"{CORE}.chat_engine.types",
    "StreamingAgentChatResponse": f"{CORE}.chat_engine.types",
    "BaseMemory": f"{CORE}.memory.types",
    "BaseNode": f"{CORE}.schema",
    "NodeWithScore": f"{CORE}.schema",
    "BaseQueryEngine": f"{CORE}.base.base_query_engine",
    "BaseRetriever": f"{CORE}.base.base_retriever",
    "MetadataFilters": f"{CORE}.vector_stores.types",
    "StructuredLLM": f"{CORE}.llms.structured_llm",
    "BaseTool": f"{CORE}.tools.types",
    "BaseToolAsyncAdapter": f"{CORE}.tools.types",
    "ToolOutput": f"{CORE}.tools.types",
    "FunctionTool": f"{CORE}.tools.function_tool",
    "QueryEngineTool": f"{CORE}.tools.query_engine",
    "RetrieverTool": f"{CORE}.tools.retriever_tool",
    "Context": "workflows.context.context",
    "InMemoryStateStore": "workflows.context.state_store",
    "Event": "workflows.events",
    "StartEvent": "workflows.events",
    "Workflow": "workflows.workflow",
}


def is_a(value: object, *names: str) -> bool:
    return any(adapter.is_a(value, MODULES[name], name) for name in names)
