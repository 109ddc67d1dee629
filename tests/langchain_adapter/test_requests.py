"""Editing a model's request, and where components are."""

from dataclasses import replace

from kit import edited, located, using
from langchain.agents import create_agent
from langchain_core.embeddings import FakeEmbeddings
from langchain_core.language_models import LLM
from langchain_core.tools import tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_kit import Library, Parrot, asking, graph_over

import tracemask


def smaller(request):
    return replace(request, model="small")


class Served(LLM):
    model: str = "big"

    @property
    def _llm_type(self):
        return "served"

    def _call(self, prompt, *_, **__):
        return f"{self._asked()} says {prompt}"

    def _asked(self):
        return self.model


class Loaded(Served):
    weights: str = "big"

    def _asked(self):
        return self.weights


def test_the_request_beneath_a_provider_is_edited(llm, model):
    _, results = edited(asking(graph_over(llm)), smaller)

    assert results == [True, True]
    assert [request.body["model"] for request in model.requests] == ["small"] * 2


def test_a_copy_of_a_local_model_is_given_the_other_name():
    llm = Served()
    (call, root), results = edited(lambda question: llm.invoke(question), smaller, "why")

    assert (results, root.output, call.model, llm.model) == (
        [True],
        '"small says why"',
        "small",
        "big",
    )
    assert '"model":"small"' in call.input


def test_a_model_that_never_reads_its_name_cannot_be_swapped():
    (call, _), results = edited(lambda question: Loaded().invoke(question), smaller)

    assert (results, call.model) == ([None], "big")


def test_a_bound_tool_can_be_left_out():
    class Counting(Parrot):
        def _generate(self, messages, stop=None, run_manager=None, tools=()):
            self.calls.append([each["name"] for each in tools])
            return Parrot()._generate(messages)

    llm = Counting(calls=[])
    bound = llm.bind(tools=[{"name": "find"}, {"name": "send"}])
    edited(lambda question: bound.invoke(question), lambda r: replace(r, tools=r.tools[1:]))

    assert llm.calls == [["send"]]


shelf = InMemoryVectorStore(FakeEmbeddings(size=2)).as_retriever()


def test_where_components_are(llm, model):
    @tool
    def lookup(query: str) -> str:
        """Look it up."""
        return query

    model.script = lambda r: using("lookup")(r) if r.body.get("tools") else "so"
    graph, agent = graph_over(llm), create_agent(llm, [lookup])

    def app(question):
        shelf.invoke(question), Library().invoke(question), asking(graph)(question)
        agent.invoke({"messages": question})
        return llm.invoke(question).text

    tracemask.record(app, ["why"])

    assert {name.rpartition("/")[2]: line.split("(")[0] for name, line in located().items()} == {
        "VectorStoreRetriever": "shelf = InMemoryVectorStore",
        "Library": "def _get_relevant_documents",
        "critic": "def critic",
        "writer": "def writer",
        "lookup": "def lookup",
        "model": "agent.invoke",
        "tools": "agent.invoke",
        "scripted": "return llm.invoke",
    }
