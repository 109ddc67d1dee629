"""LlamaIndex's starter: index a few documents and query them. It knows nothing of tracemask."""

import os
import re
import zlib

from llama_index.core import Document, VectorStoreIndex
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.llms import LLMMetadata
from llama_index.llms.openai import OpenAI

FACTS = [
    "The Aldermoor ferry leaves from pier 4.",
    "The Brindlewick museum is closed on Tuesdays.",
    "The Corvane bridge was built in 1887.",
    "The Dunmarrow bakery is known for plum tarts.",
    "The Eskerly lighthouse is painted green.",
    "The Fallowmere library lends books for 21 days.",
    "The Glimmerton choir rehearses on Thursdays.",
    "The Harrowgale tram costs 3 crowns.",
    "The Inkwater festival is held in October.",
    "The Juniper Reach hotel has 48 rooms.",
    "The Kestrelby mill grinds rye.",
    "The Larkhaven pool is 33 metres long.",
    "The Mossgrave observatory was founded by Ida Brandt.",
    "The Nettlecombe market opens at 7 in the morning.",
    "The Orrinvale orchard grows quinces.",
    "The Pellam tower has 212 steps.",
    "The Quillfeather theatre seats 340 people.",
    "The Rookhollow mine produced tin.",
    "The Saltmarsh club's mascot is an otter.",
    "The Thistledown clinic is on Weaver Street.",
]


class AnyModel(OpenAI):
    """`OpenAI` refuses a model whose name it does not know."""

    @property
    def metadata(self) -> LLMMetadata:
        return LLMMetadata(context_window=8192, is_chat_model=True, model_name=self.model)


class WordEmbedding(BaseEmbedding):
    """Counts words, so that the example needs no embeddings service."""

    def _get_text_embedding(self, text: str) -> list[float]:
        vector = [0.0] * 512
        for word in re.findall(r"\w{4,}", text.lower()):
            vector[zlib.crc32(word.encode()) % len(vector)] += 1
        return vector

    def _get_query_embedding(self, query: str) -> list[float]:
        return self._get_text_embedding(query)

    async def _aget_query_embedding(self, query: str) -> list[float]:
        return self._get_text_embedding(query)


llm = AnyModel(
    model=os.environ.get("MODEL", "gpt-4o-mini"),
    api_base=os.environ.get("OPENAI_BASE_URL"),
    temperature=0,
    max_tokens=40,
    timeout=300,
)
documents = [Document(text=fact) for fact in FACTS]
index = VectorStoreIndex.from_documents(documents, embed_model=WordEmbedding())
engine = index.as_query_engine(llm=llm)
