"""A help desk that grew. It knows nothing of tracemask.

Nobody reads the `critique` step, what `recipes` finds is never relevant, and the reranker
puts first what was first already.
"""

import os
import re

from llama_index.core import get_response_synthesizer
from llama_index.core.llms import LLMMetadata
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.workflow import Event, StartEvent, StopEvent, Workflow, step
from llama_index.llms.openai import OpenAI


class AnyModel(OpenAI):
    """`OpenAI` refuses a model whose name it does not know."""

    @property
    def metadata(self) -> LLMMetadata:
        return LLMMetadata(context_window=8192, is_chat_model=True, model_name=self.model)


llm = AnyModel(
    model=os.environ.get("MODEL", "gpt-4o-mini"),
    api_base=os.environ.get("OPENAI_BASE_URL"),
    temperature=0,
    max_tokens=40,
)


class Keywords(BaseRetriever):
    def __init__(self, texts: list[str]) -> None:
        super().__init__()
        self.nodes = [TextNode(text=text) for text in texts]

    def _retrieve(self, query_bundle):
        asked = keywords(query_bundle.query_str)
        return [NodeWithScore(node=node) for node in self.nodes if asked & keywords(node.text)]


def keywords(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


class ShortestFirst(BaseNodePostprocessor):
    def _postprocess_nodes(self, nodes, query_bundle=None):
        return sorted(nodes, key=lambda node: len(node.text))


class Question(StartEvent):
    text: str


class Found(Event):
    question: str
    nodes: list[NodeWithScore]


class Draft(Event):
    text: str


class Reviewed(Event):
    text: str
    critique: str


class HelpDesk(Workflow):
    def __init__(self) -> None:
        super().__init__(timeout=300)
        self.manual = Keywords(
            [
                f"E{code}: hold button {code % 7} for {code - 98} seconds."
                for code in range(100, 170)
            ]
        )
        self.recipes = Keywords(["An error in baking: too much salt spoils the dough."])
        self.reranker = ShortestFirst()
        self.writer = get_response_synthesizer(llm=llm)

    @step
    async def search(self, event: Question) -> Found:
        nodes = await self.manual.aretrieve(event.text) + await self.recipes.aretrieve(event.text)
        nodes = self.reranker.postprocess_nodes(nodes, query_str=event.text)
        return Found(question=event.text, nodes=nodes)

    @step
    async def draft(self, event: Found) -> Draft:
        return Draft(text=str(await self.writer.asynthesize(event.question, event.nodes)))

    @step
    async def critique(self, event: Draft) -> Reviewed:
        critique = await llm.acomplete(f"Name one flaw, in five words: {event.text}")
        return Reviewed(text=event.text, critique=critique.text)

    @step
    async def reply(self, event: Reviewed) -> StopEvent:
        # The critique was meant to go into this prompt, and never did.
        return StopEvent((await llm.acomplete(f"Say this politely: {event.text}")).text)


helpdesk = HelpDesk()
