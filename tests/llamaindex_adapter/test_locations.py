from kit import located, using
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.postprocessor import LongContextReorder
from llama_index.core.workflow import StartEvent, StopEvent, Workflow, step
from llamaindex_kit import Facts, engine_over

import tracemask


def lookup(query: str) -> str:
    """Look it up."""
    return query


def test_where_components_are(llm, model):
    model.script = lambda request: using("lookup")(request) if "tools" in request.body else "so"
    reorder = LongContextReorder()
    engine = engine_over(Facts(), llm, node_postprocessors=[reorder])
    agent = FunctionAgent(name="goose_finder", llm=llm, tools=[lookup])

    class Desk(Workflow):
        @step
        async def answer(self, event: StartEvent) -> StopEvent:
            found = await engine.aquery(event.query)
            return StopEvent(str(await agent.run(str(found))))

    tracemask.record(Desk(), [tracemask.Case({"query": "why"})])

    assert {name.rpartition("/")[2]: line.split("(")[0] for name, line in located().items()} == {
        "answer": "async def answer",
        "RetrieverQueryEngine": "found = await engine.aquery",
        "Facts": "def _retrieve",
        "LongContextReorder": "reorder = LongContextReorder",
        "CompactAndRefine": "found = await engine.aquery",
        "goose_finder": "agent = FunctionAgent",
        "lookup": "def lookup",
    }
