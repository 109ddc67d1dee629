"""Retrievers, postprocessors, synthesizers and query engines."""

import asyncio
import json
from pathlib import Path

import pytest
from kit import audited, check_concurrent_runs, check_sampling, components, recorded, roots, spans
from llama_index.core import Document, SQLDatabase, SummaryIndex, VectorStoreIndex
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.indices.query.query_transform import HyDEQueryTransform
from llama_index.core.llms import MockLLM
from llama_index.core.postprocessor import MetadataReplacementPostProcessor, SimilarityPostprocessor
from llama_index.core.query_engine import (
    CustomQueryEngine,
    NLSQLTableQueryEngine,
    RouterQueryEngine,
    TransformQueryEngine,
)
from llama_index.core.retrievers import BaseRetriever, QueryFusionRetriever
from llama_index.core.schema import QueryBundle, TextNode
from llama_index.core.selectors import LLMSingleSelector
from llama_index.core.tools import QueryEngineTool
from llama_index.core.vector_stores import ExactMatchFilter, MetadataFilters
from llamaindex_kit import SECRET, Facts, Noise, Reverse, engine_over, node
from pydantic import BaseModel
from sqlalchemy import create_engine, text

import tracemask
from tracemask._tracing.instrument import flush

EMBEDDING = MockEmbedding(embed_dim=2)


def fused(*retrievers, **options):
    return QueryFusionRetriever(
        list(retrievers), MockLLM(), num_queries=1, similarity_top_k=5, **options
    )


class Three(BaseRetriever):
    def _retrieve(self, query_bundle):
        return [node(f"fact {number}", window=SECRET) for number in range(3)]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("method", ["query", "aquery"])
def test_every_mode_has_the_same_components_and_a_mask_keeps_its_type(llm, method, streaming):
    engine = engine_over(Facts(), llm, streaming=streaming, node_postprocessors=[Reverse()])

    async def app(question):
        response = getattr(engine, method)(question)
        response = await response if method == "aquery" else response
        if streaming and method == "aquery":
            return [type(response).__name__, "".join([t async for t in response.response_gen])]
        return [type(response).__name__, str(response)]

    replay = recorded(app)

    names = ["RetrieverQueryEngine", "Facts", "Reverse", "CompactAndRefine"]
    assert {name.rpartition("/")[2] for name in components()} == set(names)
    [call] = [span for span in spans() if span.model_calls]
    assert call.path[-1].endswith("CompactAndRefine")
    for name in names:
        masked = replay(f"*{name}")
        assert masked.answer[0].endswith("StreamingResponse") == streaming
        assert SECRET not in masked.answer[1]


def test_recording_leaves_a_stream_lazy_and_its_chunks_alone(llm, model):
    engine = engine_over(Facts(), llm, streaming=True)
    untraced = list(engine.query("why").response_gen)
    tracemask.instrument()

    response = engine.query("why")
    assert len(model.requests) == 1
    assert list(response.response_gen) == untraced
    engine.query("never read")
    tracemask.uninstrument()

    read, unread = roots()
    assert tracemask.replay(engine, read.trace_id).changed is False
    assert "never read" in unread.input


def test_a_function_may_return_a_streaming_response(llm):
    engine = engine_over(Facts(), llm, streaming=True)
    replay = recorded(lambda question: engine.query(question))

    text, [source] = replay("*Facts", answer=lambda r: [str(r), r.source_nodes]).answer
    assert text.startswith("Heard:")
    assert source.text in text


def test_fifty_runs_at_once(llm, model):
    check_concurrent_runs(engine_over(Facts(), llm, streaming=True), model, "Facts")


def test_a_mask_covers_metadata_and_keeps_scores_and_distinct_nodes(llm, model):
    stages = [
        SimilarityPostprocessor(similarity_cutoff=0.5),
        MetadataReplacementPostProcessor("window"),
    ]
    engine = engine_over(fused(Three()), llm, node_postprocessors=stages)

    masked = recorded(engine)("Three", answer=lambda response: len(response.source_nodes))

    assert masked.answer == 3
    assert "masked" in model.requests[-1].text
    assert SECRET not in model.requests[-1].text


def test_bypass_gives_the_nodes_as_they_were_before_an_edit_in_place(llm):
    engine = engine_over(
        Three(), llm, node_postprocessors=[MetadataReplacementPostProcessor("window")]
    )
    assert "fact 1" in recorded(engine)("MetadataReplacementPostProcessor", "bypass").answer


def test_an_irrelevant_source_and_an_idle_reranker_are_found(llm, model):
    model.script = lambda request: request.text.partition(SECRET)[2][:16]
    report = audited(engine_over(fused(Facts(), Noise()), llm, node_postprocessors=[Reverse()]))

    assert report.removable == ["Noise"]
    assert report.verdicts["Facts"] == "live"
    assert report["Reverse"].skippable


def test_twin_retrievers_are_told_apart_and_share_an_embedding(llm):
    index = VectorStoreIndex([TextNode(text=SECRET)], embed_model=EMBEDDING)
    engine = engine_over(fused(index.as_retriever(), index.as_retriever(), use_async=False), llm)

    verdicts = audited(engine).verdicts

    assert [verdicts[f"retrievers.{n}/VectorIndexRetriever"] for n in (0, 1)] == ["redundant"] * 2


def test_a_routers_engines_have_their_tools_names(llm, model):
    def script(request):
        if "Some choices" not in request.text:
            return request.text
        return f'[{{"choice": {1 + ("question 1" in request.text)}, "reason": "so"}}]'

    model.script = script
    tools = [
        QueryEngineTool.from_defaults(engine_over(Facts(), llm), name) for name in ("faq", "law")
    ]
    router = RouterQueryEngine(LLMSingleSelector.from_defaults(llm), tools, llm)

    report = audited(router)

    assert {"faq/Facts", "law/Facts", "law/RetrieverQueryEngine"} <= report.verdicts.keys()
    assert "dead" not in report.verdicts.values()


def test_a_query_transform_can_be_bypassed(llm, model):
    model.script = lambda request: "same" if "passage" in request.text else request.text
    engine = TransformQueryEngine(engine_over(Facts(), llm), HyDEQueryTransform(llm))
    assert audited(engine)["HyDEQueryTransform"].skippable


def test_an_engine_that_answers_with_its_sources_needs_them_all(llm):
    engine = engine_over(fused(Facts(), Noise()), llm, response_mode="no_text")
    assert audited(engine).verdicts["Noise"] == "live"


def test_a_structured_response_is_compared_by_value(llm, model):
    class Code(BaseModel):
        known: bool

    model.script = lambda request: json.dumps({"known": SECRET in request.text})
    replay = recorded(engine_over(Facts(), llm, output_cls=Code))
    assert replay("Facts").answer == Code(known=False)


def test_a_custom_engine_names_its_parts_by_its_fields(llm):
    class Own(CustomQueryEngine):
        wiki: BaseRetriever

        def custom_query(self, query_str):
            return llm.complete(self.wiki.retrieve(query_str)[0].text).text

    assert recorded(Own(wiki=Facts()))("wiki/Facts").changed


def index_then_search(note):
    index = VectorStoreIndex.from_documents([Document(text=note)], embed_model=EMBEDDING)
    return index.as_retriever().retrieve("notes")


def insert_then_search(note):
    index = SummaryIndex([])
    index.insert(Document(text=note))
    return index.as_retriever().retrieve("notes")


def filter_by(note):
    filters = MetadataFilters(filters=[ExactMatchFilter(key="topic", value=note[:8])])
    return TOPICS.as_retriever(filters=filters).retrieve("notes")


def search_by_embedding(note):
    return TOPICS.as_retriever(similarity_top_k=1).retrieve(
        QueryBundle("notes", embedding=[1.0, 0.0] if "about" in note else [0.0, 1.0])
    )


TOPICS = VectorStoreIndex(
    [
        TextNode(text="near", metadata={"topic": "about qu"}, embedding=[1.0, 0.0]),
        TextNode(text="far", embedding=[0.0, 1.0]),
    ],
    embed_model=EMBEDDING,
)


@pytest.mark.parametrize(
    "search", [index_then_search, insert_then_search, filter_by, search_by_embedding]
)
def test_what_reaches_a_retriever_beside_its_query_is_live(search):
    @tracemask.component
    def summarise(question):
        return f"about {question}"

    report = audited(lambda question: [found.text for found in search(summarise(question))])
    assert report.verdicts["summarise"] == "live"


def test_a_write_to_a_lasting_index_is_compared_and_never_repeated():
    index = SummaryIndex([])

    @tracemask.component
    def summarise(question):
        return f"about {question}"

    def app(question):
        index.insert(Document(text=summarise(question)))
        return question

    assert audited(app).verdicts == {"summarise": "live"}
    assert len(index.docstore.docs) == 6


def test_sql_that_writes_is_not_run_in_a_replay(llm, model):
    database = create_engine("sqlite:///shop.db")
    with database.begin() as connection:
        connection.execute(text("CREATE TABLE orders AS SELECT 1 AS id"))

    def script(request):
        if "SQL Response" in request.text:
            return request.text
        return "DELETE FROM orders" if "masked" in request.text else "SELECT id FROM orders"

    @tracemask.component
    def rewrite(question):
        return question

    model.script = script
    engine = NLSQLTableQueryEngine(SQLDatabase(database), llm=llm, embed_model=EMBEDDING)

    masked = recorded(lambda question: engine.query(rewrite(question)))("rewrite")
    assert masked.changed is not False
    with database.connect() as connection:
        assert connection.execute(text("SELECT count(*) FROM orders")).scalar() == 1


def test_ten_megabytes_of_nodes_are_stored_whole():
    class Pages(BaseRetriever):
        def _retrieve(self, query_bundle):
            return [node(f"{number} " * 25_000) for number in range(200)]

    recorded(lambda question: sum(len(page.text) for page in Pages().retrieve(question)))

    [stored] = spans("kind = 'retriever' AND baseline_id IS NULL")
    assert len(stored.output) > 10**7


def test_a_local_model_is_served_chunk_for_chunk():
    class Counting(MockLLM):
        def stream_complete(self, prompt, formatted=False, **kwargs):
            calls.append(prompt)
            return super().stream_complete(prompt)

    async def app(question):
        return [chunk.delta async for chunk in await Counting().astream_complete(question)]

    calls = []
    replay = recorded(app, "why")
    assert calls == ["why"]
    assert replay("*Counting", str.upper).answer == ["WHY"]


def test_two_calls_in_one_task_are_two_traces(llm):
    engine = engine_over(Facts(), llm)

    async def main():
        return [await engine.aquery("one"), await engine.aquery("two")]

    tracemask.instrument()
    asyncio.run(main())
    tracemask.uninstrument()

    assert [tracemask.replay(engine, root.trace_id).changed for root in roots()] == [False, False]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_query_is_sampled_whole_though_its_model_is_called_as_it_is_read(streaming):
    engine = engine_over(Facts(), MockLLM(), streaming=streaming)
    check_sampling(lambda: str(engine.query("why")))


@pytest.mark.parametrize("method", ["chat", "stream_chat"])
def test_an_unsampled_chat_gets_its_reply_and_leaves_no_trace(method):
    tracemask.instrument(sample=0)
    reply = getattr(SimpleChatEngine.from_defaults(llm=MockLLM()), method)("why")
    assert "why" in (reply.response if method == "chat" else "".join(reply.response_gen))
    flush()
    assert not Path(".tracemask").exists()
