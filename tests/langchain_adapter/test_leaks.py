"""Ways for an output to get around a mask. Each would make a live step look dead."""

from typing import Annotated

import pytest
from kit import FEW, recorded, using
from langchain.agents import create_agent
from langchain.tools import InjectedState, ToolRuntime
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_kit import Library, Parrot, State, asking, line
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from pydantic import BaseModel

import tracemask


def repeat_notes(state):
    return {"answer": str(state["notes"])}


@pytest.mark.parametrize("returns", [lambda state: None, lambda state: state])
def test_a_change_in_place_is_masked_and_what_was_there_is_not(returns):
    def noter(state):
        state["notes"].append("secret")
        return returns(state)

    masked = recorded(asking(line(noter, repeat_notes), notes=["old"]))
    assert masked("noter").answer == "['old', '[a mas']"
    assert masked("noter", "drop").answer == "['old']"


def test_a_node_that_returns_the_whole_state_has_only_its_changes_masked():
    class Model(BaseModel):
        question: str
        note: str = ""
        answer: str = ""

    def critic(state):
        state.note = "unread"
        return state

    def writer(state):
        return state.model_copy(update={"answer": state.question})

    masked = recorded(asking(line(critic, writer, state=Model)))
    for kind in ("null", "drop"):
        assert (masked("critic", kind).changed, masked("critic", kind).reason) == (False, "")
    assert masked("writer").changed


def test_a_lambda_that_adds_a_key_has_only_that_key_masked():
    def critic(given):
        return {**given, "note": "unread"}

    masked = recorded(RunnableLambda(critic) | (lambda given: given["q"]), {"q": "why"})
    assert [masked("critic", kind).changed for kind in ("null", "drop")] == [False, False]


@pytest.mark.parametrize("stream_mode", ["messages", "custom"])
def test_a_node_that_only_streams_is_live(stream_mode, llm):
    def speaker(state):
        get_stream_writer()({"said": llm.invoke(state["question"]).text})
        return {"note": "done"}

    graph = line(speaker)

    def app(question):
        chunks = graph.stream({"question": question}, stream_mode=stream_mode)
        return "".join(c["said"] if stream_mode == "custom" else c[0].text for c in chunks)

    assert tracemask.audit(app, FEW).verdicts == {"speaker": "live"}


def test_a_command_from_a_tool_is_masked(llm, model):
    @tool
    def lookup(query: str, runtime: ToolRuntime) -> Command:
        """Look something up."""
        result = ToolMessage("secret", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [*runtime.state["messages"], result]})

    model.script = using("lookup")
    masked = recorded(create_agent(llm, [lookup]))
    for kind in ("null", "drop"):
        replay = masked("lookup", kind)
        assert replay.status == "ok", replay.reason
        assert "secret" not in replay.answer


def test_an_artifact_is_masked(llm, model):
    @tool(response_format="content_and_artifact")
    def lookup(query: str):
        """Look something up."""
        return "found", [Document("secret")]

    model.script = using("lookup")
    agent = create_agent(llm, [lookup])
    masked = recorded(
        lambda q: agent.invoke({"messages": q})["messages"][2].artifact[0].page_content
    )
    assert masked("lookup").answer == "[b mas"


class Grade(BaseModel):
    text: str


class Parsing(Parrot):
    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        reply = AIMessage(kwargs["text"], additional_kwargs={"parsed": Grade(text="secret")})
        return ChatResult(generations=[ChatGeneration(message=reply)])


@pytest.mark.parametrize("text", ['{"text": "secret"}', ""])
def test_a_local_models_parsed_output_is_masked(text):
    masked = recorded(lambda q: Parsing().invoke(q, text=text).additional_kwargs["parsed"].text)
    assert masked("Parsing").answer == "[a mas"


def test_structured_output_is_masked(llm, model):
    model.script = lambda _: '{"text": "secret"}'
    grader = llm.with_structured_output(Grade)
    assert recorded(lambda q: grader.invoke(q).text)("scripted").answer == "[a mas"


def test_a_documents_metadata_is_masked():
    assert "question" not in recorded(lambda q: str(Library().invoke(q)))("Library").answer


def test_a_reranker_is_bypassed_with_the_input_it_was_given():
    class Reranker(BaseDocumentCompressor):
        def compress_documents(self, documents, query, callbacks=None):
            documents[0].page_content = "edited"
            return documents[:1]

    def app(question):
        ranked = Reranker().compress_documents([Document("a"), Document("b")], question)
        return [document.page_content for document in ranked]

    assert recorded(app)("Reranker", "bypass").answer == ["a", "b"]


def classifier(state):
    return {"note": f"topic of {state['question']}"}


@tool
def injected(state: Annotated[dict, InjectedState]) -> str:
    """Read the state."""
    return state["note"]


@tool
def with_runtime(runtime: ToolRuntime) -> str:
    """Read the state."""
    return runtime.state["note"]


@pytest.mark.parametrize("reader", [injected, with_runtime])
def test_a_node_that_feeds_a_tool_through_the_state_is_live(reader):
    class Both(MessagesState):
        question: str
        note: str

    def ask(state):
        return {
            "messages": AIMessage("", tool_calls=[{"name": reader.name, "args": {}, "id": "1"}])
        }

    graph = line(("classifier", RunnableLambda(classifier)), ask, ToolNode([reader]), state=Both)
    masked = recorded(graph, {"question": "why"})
    assert masked("classifier").changed is not False
    assert masked("classifier", allow_tools=reader.name).changed


@tool
def configured(query: str, config: RunnableConfig) -> str:
    """Read the config."""
    return config["configurable"]["topic"]


def through_config(topic):
    return configured.invoke("fixed", {"configurable": {"topic": topic}})


def through_closure(topic):
    return tool("closed", description="Read the closure.")(lambda query: topic).invoke("fixed")


def through_filter(topic):
    return Library(search_kwargs={"filter": topic}).invoke("fixed")[0].page_content


def through_keyword(topic):
    return Library().invoke("fixed", filter=topic)[0].page_content


def through_index(topic):
    index = InMemoryVectorStore.from_texts([topic], DeterministicFakeEmbedding(size=4))
    return index.as_retriever().invoke("fixed")[0].page_content


def through_helper(topic):
    index = InMemoryVectorStore.from_texts([topic], DeterministicFakeEmbedding(size=4))

    def nearest(query):
        return index.similarity_search(query)[0].page_content

    return tool("search", description="Search.")(lambda query: nearest(query)).invoke("fixed")


@pytest.mark.parametrize(
    "path",
    [
        through_config,
        through_closure,
        through_filter,
        through_keyword,
        through_index,
        through_helper,
    ],
)
def test_a_node_that_reaches_a_served_call_beside_its_arguments_is_live(path):
    def writer(state):
        return {"answer": path(state.get("note", ""))}

    report = tracemask.audit(asking(line(classifier, writer)), FEW, allow_tools="*")
    assert report.verdicts["classifier"] == "live", report["classifier"].reason


def test_a_command_that_a_subgraph_raises_to_its_parent_is_masked():
    def hand_over(state):
        return Command(graph=Command.PARENT, update={"notes": ["secret"]}, goto="repeat_notes")

    builder = StateGraph(State).add_node("team", line(hand_over)).add_node(repeat_notes)
    masked = recorded(asking(builder.add_edge(START, "team").compile(), notes=[]))
    for name in ("team", "team/hand_over"):
        assert masked(name).answer == "['[a mas']"
        assert masked(name, "drop").answer == "[]"
