"""What the LangChain tests share."""

import asyncio
from typing import TypedDict

from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.retrievers import BaseRetriever
from langgraph.graph import START, StateGraph

MODES = ["invoke", "ainvoke", "stream", "astream", "batch", "abatch", "events"]


class State(TypedDict, total=False):
    question: str
    note: str
    notes: list
    answer: str


class Parrot(BaseChatModel):
    """A local model. Each call costs 3 + 2 tokens."""

    calls: list = []  # noqa: RUF012 (a pydantic field)

    @property
    def _llm_type(self):
        return "parrot"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.calls.append(messages)
        usage = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}
        reply = AIMessage(f"Heard {messages[-1].text}", usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        reply = self._generate(messages).generations[0].message
        yield ChatGenerationChunk(message=AIMessageChunk(reply.text[:3]))
        last = AIMessageChunk(reply.text[3:], usage_metadata=reply.usage_metadata)
        yield ChatGenerationChunk(message=last)


class Library(BaseRetriever):
    search_kwargs: dict = {}  # noqa: RUF012 (a pydantic field)

    def _get_relevant_documents(self, query, *, run_manager, **options):
        return [Document(f"About {query} {self.search_kwargs} {options}", metadata={"q": query})]


def line(*nodes, state=State, **options):
    builder = StateGraph(state).add_sequence(nodes)
    return builder.add_edge(START, next(iter(builder.nodes))).compile(**options)


def graph_over(llm):
    def critic(state):
        return {"note": llm.invoke(f"Criticise {state['question']}").text}

    def writer(state):
        return {"answer": llm.invoke(state["question"]).text}

    return line(critic, writer)


def asking(graph, config=None, **start):
    def app(question):
        fresh = {key: value.copy() for key, value in start.items()}
        return graph.invoke({"question": question, **fresh}, config)["answer"]

    return app


def called(runnable, mode, input):
    """The whole result, by any of the seven modes."""

    async def acall():
        if mode == "ainvoke":
            return await runnable.ainvoke(input)
        if mode == "abatch":
            return (await runnable.abatch([input]))[0]
        if mode == "astream":
            return joined([chunk async for chunk in runnable.astream(input)])
        return [e async for e in runnable.astream_events(input, version="v2")][-1]["data"]["output"]

    def joined(chunks):
        return "".join(chunks) if isinstance(chunks[0], str) else chunks[-1]

    if mode == "stream":
        return joined(list(runnable.stream(input)))
    if mode == "batch":
        return runnable.batch([input])[0]
    return runnable.invoke(input) if mode == "invoke" else asyncio.run(acall())
