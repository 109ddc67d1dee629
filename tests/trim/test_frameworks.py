"""The same waste in each framework, through its own client: documents, a passage and a model."""

import asyncio
from http import HTTPStatus

import pytest
from trim_kit import (
    HISTORY,
    PADDING,
    QUESTIONS,
    RULE,
    WIDE,
    clerk,
    documents,
    judging,
    made,
    order_in,
    trimmed,
    without_pleasantries,
)

import tracemask
from tracemask_bite_proofs import Request, ToolCall

LARGE, SMALL = "gpt-4o", "gpt-4o-mini"


def openai_responses(k, prompt):
    from openai import OpenAI

    client = OpenAI()

    def answer(question):
        asked = "Documents:\n{}\nQuestion: {}".format("\n".join(documents(question, k)), question)
        return client.responses.create(model=LARGE, instructions=prompt, input=asked).output_text

    return answer


def anthropic_messages(k, prompt):
    from anthropic import Anthropic

    client = Anthropic()

    def answer(question):
        asked = "Documents:\n{}\nQuestion: {}".format("\n".join(documents(question, k)), question)
        messages = [{"role": "user", "content": asked}]
        reply = client.messages.create(model=LARGE, system=prompt, messages=messages, max_tokens=99)
        return reply.content[0].text

    return answer


def langgraph(k, prompt):
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_kit import line
    from langchain_openai import ChatOpenAI

    class Shelf(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return list(map(Document, documents(query, k)))

    llm, shelf = ChatOpenAI(model=LARGE), Shelf()

    def retrieve(state):
        return {"notes": shelf.invoke(state["question"])}

    def reply(state):
        asked = "\n".join([*(each.page_content for each in state["notes"]), state["question"]])
        return {"answer": llm.invoke([("system", prompt), ("user", asked)]).text}

    graph = line(retrieve, reply)
    return lambda question: graph.invoke({"question": question})["answer"]


def llamaindex(k, prompt):
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.llms.openai import OpenAI
    from llamaindex_kit import engine_over, node

    class Shelf(BaseRetriever):
        def _retrieve(self, query_bundle):
            return list(map(node, documents(query_bundle.query_str, k)))

    engine = engine_over(Shelf(), OpenAI(model=LARGE, system_prompt=prompt))
    return lambda question: str(engine.query(question))


def crewai(k, prompt):
    from crewai import LLM, Agent, Crew, Task

    def answer(question):
        agent = Agent(role="Clerk", goal="Help", backstory=f"Clerk.\n\n{prompt}\n\n", llm=llm)
        task = Task(
            description="Documents:\n{found}\nQuestion: {q}", expected_output="Days", agent=agent
        )
        given = {"q": question, "found": "\n".join(documents(question, k))}
        return Crew(agents=[agent], tasks=[task]).kickoff(given).raw

    llm = LLM(model=LARGE)
    return answer


def autogen(k, prompt):
    from autogen_agentchat.agents import AssistantAgent
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    async def run(question):
        client = OpenAIChatCompletionClient(model=LARGE)
        asked = "Documents:\n{}\nQuestion: {}".format("\n".join(documents(question, k)), question)
        result = await AssistantAgent("clerk", client, system_message=prompt).run(task=asked)
        await client.close()
        return result.messages[-1].content

    return lambda question: asyncio.run(run(question))


@pytest.mark.filterwarnings("ignore:Resolved model mismatch")
@pytest.mark.parametrize(
    "build", [openai_responses, anthropic_messages, langgraph, llamaindex, crewai, autogen]
)
@pytest.mark.slow
def test_trim_and_verify(build, model):
    model.script = clerk()
    plan = trimmed(build(6, f"{RULE}\n\n{HISTORY}"), QUESTIONS[:20], models=SMALL, prices={})
    assert plan.confirmed
    assert made(plan.cuts) >= {("items", 2), ("model", SMALL)}
    offered = made([*plan.cuts, *plan.unconfirmed])  # a passage saves little on the small model
    assert ("section", HISTORY) in offered and ("section", RULE) not in offered
    judged = [request for request in model.requests if request.answers]
    assert {(each.path, each.body["model"]) for each in judged} == {(model.requests[0].path, LARGE)}
    assert all(RULE in each.text for each in judged)
    assert tracemask.verify(build(2, RULE), **WIDE).verdict == "same"
    assert tracemask.verify(build(1, RULE), **WIDE).verdict == "different"


def test_an_agents_tools_and_a_conversations_history(model):
    from langchain.agents import create_agent
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    tracked = []

    @tool
    def track(order: int) -> list[str]:
        """Finds a parcel."""
        tracked.append(order)
        return documents(f"order {order}")

    @tool(description=PADDING)
    def weather(city: str) -> str:
        return city

    def script(request):
        if request.messages[-1]["role"] == "assistant":
            return HTTPStatus.BAD_REQUEST
        if request.messages[-1]["role"] == "user":
            return ToolCall("track", {"order": order_in(request.last)})
        asked = [each["content"] for each in request.messages if each["role"] == "user"][-1]
        return own(Request("", {"prompt": f"{asked} {RULE} {request.last}"}))

    model.script, own = judging(script, without_pleasantries), clerk()
    agent = create_agent(ChatOpenAI(model=LARGE), [track, weather], checkpointer=InMemorySaver())

    def answer(turn):
        config = {"configurable": {"thread_id": turn["thread"]}}
        return agent.invoke({"messages": [("user", turn["text"])]}, config)["messages"][-1].text

    turns = [
        {"thread": str(thread), "text": f"How long for order {100 + 3 * thread + n}?"}
        for thread in range(14)
        for n in range(2)
    ]
    plan = trimmed(answer, turns, prices={}, margin=0.55)
    assert plan.confirmed
    assert made(plan.cuts) >= {("items", 0), ("items", 2)}
    assert ("tool", "track") not in made([*plan.cuts, *plan.failed])
    assert len(tracked) == len(turns)
