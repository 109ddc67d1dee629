"""Parts for the LlamaIndex tests."""

from kit import FEW
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.workflow import Event

import tracemask

SECRET = "the vault code is 7741"


def node(text, score=0.9, **metadata):
    return NodeWithScore(node=TextNode(text=text, metadata=metadata), score=score)


class Facts(BaseRetriever):
    def _retrieve(self, query_bundle):
        return [node(f"{SECRET} for {query_bundle.query_str}")]


class Noise(BaseRetriever):
    def _retrieve(self, query_bundle):
        return [node(f"plum tart number {len(query_bundle.query_str)}")]


class Reverse(BaseNodePostprocessor):
    def _postprocess_nodes(self, nodes, query_bundle=None):
        return nodes[::-1]


class Text(Event):
    text: str


def engine_over(retriever, llm, **options):
    return RetrieverQueryEngine.from_args(retriever, llm=llm, **options)


def keywords(inputs=FEW):
    return [tracemask.Case({"query": input}) for input in inputs]
