import json
import os
from pathlib import Path

import pytest
from importing_kit import (
    RAG,
    TRACE,
    agent,
    chat,
    inference,
    inference_llm,
    request,
    saved,
    span,
    tool,
    usage,
)
from kit import command
from tracing_kit import PROVIDER, python

from tracemask._apps import stored_traces
from tracemask_collector import otlp, otlp_json
from tracemask_collector.foreign import settling
from tracemask_collector.spool import Spool
from tracemask_collector.store import Store

LEGACY = {"llm.request.type": "chat", "gen_ai.usage.prompt_tokens": "100"}
THREE_LAYERS = [
    span(1, None, "POST /ask"),
    span(2, 1, "invoke_agent helm", agent("helm") | usage(100, 10)),
    span(3, 2, "call_llm", {"gen_ai.request.model": "gpt-4o-mini"} | usage(100, 10)),
    span(4, 3, "generate_content", chat(100, 10)),
    span(5, 4, "openai.chat", LEGACY | {"gen_ai.usage.completion_tokens": 10}),
    span(6, 5, "POST"),
    span(7, 4, "execute_tool list", tool("list")),
]
ROOT = span(1, None, "app", agent("app"))


def with_id(attributes, id):
    return attributes | {"gen_ai.response.id": id}


def protobuf(spans):
    return otlp_json.parse(json.dumps(request(spans)).encode()).SerializeToString()


# What the trace holds, then its model calls and input tokens.
SHAPES = {
    "one call on three spans": (THREE_LAYERS, 1, 100),
    "tokens only on the outer span": (
        [ROOT, span(2, 1, "a", chat(100, 10)), span(3, 2, "b", chat()), span(4, 3, "c", chat())],
        1,
        100,
    ),
    "no tokens at all": ([ROOT, span(2, 1, "a", chat()), span(3, 2, "b", chat())], 1, 0),
    "tokens only on the agent": (
        [span(1, None, "app", agent("app") | usage(100, 10)), span(2, 1, "a", chat())],
        1,
        100,
    ),
    "two calls in one wrapper": (
        [
            span(1, None, "generate", chat(300, 30)),
            span(2, 1, "a", chat(100, 10)),
            span(3, 1, "a", chat(200, 20)),
        ],
        2,
        300,
    ),
    "a tool's call inside a model's span": (
        [
            span(1, None, "a", chat(100, 10)),
            span(2, 1, "t", tool("t")),
            span(3, 2, "a", chat(7, 1)),
        ],
        2,
        107,
    ),
    "an embedding inside a chat": (
        [
            span(1, None, "a", chat(100, 10)),
            span(2, 1, "e", inference("EMBEDDING") | {"llm.token_count.prompt": 7}),
        ],
        2,
        107,
    ),
    "LlamaIndex building a request": (
        [
            ROOT,
            span(2, 1, "OpenAI._prepare_chat_with_tools", inference("LLM")),
            span(3, 1, "OpenAI.achat", inference("LLM")),
            span(4, 3, "OpenAI.achat", inference_llm(100, 10)),
        ],
        1,
        100,
    ),
    "two tracers side by side": (
        [
            ROOT,
            span(2, 1, "ChatOpenAI", inference_llm(100, 10)),
            span(3, 1, "openai.chat", chat(100, 10, "gpt-4o-mini-2024-07-18")),
        ],
        1,
        100,
    ),
    "two callbacks that start and end in turn": (
        [
            ROOT,
            span(2, 1, "ChatOpenAI", inference_llm(100, 10), during=(2, 8)),
            span(3, 1, "ChatOpenAI.chat", chat(100, 10, "openai/gpt-4o-mini"), during=(3, 9)),
        ],
        1,
        100,
    ),
    "two tracers, of which one saw no tokens": (
        [ROOT, span(2, 1, "a", chat()), span(3, 1, "b", inference_llm(100, 10))],
        1,
        100,
    ),
    "two tracers on two like calls at once": (
        [
            ROOT,
            span(2, 1, "a", chat(100, 10)),
            span(3, 1, "b", inference_llm(100, 10)),
            span(4, 1, "b", inference_llm(100, 10)),
            span(5, 1, "a", chat(100, 10)),
        ],
        2,
        200,
    ),
    "one prompt sampled twice at once": (
        [ROOT, span(2, 1, "chat", chat(100, 1)), span(3, 1, "chat", chat(100, 1))],
        2,
        200,
    ),
    "two models asked at once": (
        [ROOT, span(2, 1, "a", chat(100, 1)), span(3, 1, "b", chat(100, 1, "gpt-4o"))],
        2,
        200,
    ),
    "like calls with different ids": (
        [
            ROOT,
            span(2, 1, "a", with_id(chat(100, 1), "one")),
            span(3, 1, "b", with_id(chat(100, 1), "two")),
        ],
        2,
        200,
    ),
    "like calls one after the other": (
        [ROOT, span(2, 1, "a", chat(9, 1), during=(2, 3)), span(3, 1, "b", chat(9, 1))],
        2,
        18,
    ),
    "parents in a cycle": (
        [span(1, 2, "a", chat(100, 10)), span(2, 1, "b", chat(100, 10)), span(3, 3, "self")],
        1,
        100,
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("arrival", ["together", "parents first", "children first"])
def test_each_model_call_is_counted_once(shape, arrival):
    written, calls, tokens = SHAPES[shape]
    spans = list(otlp.decode(protobuf(written)))
    order = spans[::-1] if arrival == "children first" else spans
    for count in range(len(spans) if arrival == "together" else 1, len(spans) + 1):
        settling.whole(order[:count])
    assert sum(each.model_calls for each in spans) == calls
    assert sum(each.input_tokens or 0 for each in spans) == tokens


@pytest.mark.parametrize(
    ("bare", "during", "calls"),
    [
        (inference_llm(1000, 200), (6, 900), 1),
        (chat(1000, 200), (6, 900), 1),
        (chat(1000, 200), (6, 999), 2),
        (chat(1000, 201), (6, 900), 2),
        (chat(1000, 200, "gpt-4o"), (6, 900), 2),
    ],
)
def test_a_call_that_a_second_tracer_put_in_a_trace_of_its_own_counts_once(
    cli, bare, during, calls
):
    own_trace = span(1, None, "ChatCompletion", bare, trace="cd" * 16, during=during)
    cli("import", saved([own_trace, *RAG]))
    total = cli.json("cost")
    assert (total["model_calls"], total["input_tokens"]) == (calls, calls * 1000)
    assert {row["name"]: row["model_calls"] for row in total["components"]}["write"] == 1


def test_cost_per_component_is_shown_at_once_and_again_from_the_store(cli):
    imported = cli("import", saved(RAG)).out
    assert "1 trace, 5 spans, 1 model call: 1,000 input tokens, 200 output tokens" in imported
    assert cli("cost").out == imported
    Path("pyproject.toml").write_text("[tool.tracemask.prices]\ngpt-4o-mini = [1000, 5000]")
    total = cli.json("cost")
    assert total["dollars"] == 2
    assert [(row["name"], row["kind"], row["dollars"]) for row in total["components"]] == [
        ("rag", "step", 2),
        ("write", "step", 2),
        ("search", "retriever", 0),
    ]
    assert "no traces of other" in cli("cost", "--app", "other", code=2).err


def test_an_unknown_price_is_not_shown_as_zero(cli):
    done = cli("import", saved([ROOT, span(2, 1, "chat", chat(5, 1, "our-own-model"))]))
    assert "$" not in done.out
    assert "no known price" in done.err


def test_spans_that_reach_a_collector_late_join_their_trace(cli):
    for late in (THREE_LAYERS[4:], THREE_LAYERS[1:3], THREE_LAYERS[:4]):
        Spool(".tracemask").append(protobuf(late))
        [trace] = cli.json("traces")
    assert (trace["app"], trace["spans"], trace["model_calls"]) == ("POST /ask", 7, 1)
    query = "SELECT name, path, input_tokens, model FROM spans WHERE input_tokens > 0"
    assert cli.json("sql", query) == [
        {"name": "openai.chat", "path": ["helm"], "input_tokens": 100, "model": "gpt-4o-mini"}
    ]
    assert [row["name"] for row in cli.json("cost")["components"]] == ["helm", "list"]


def test_a_trace_without_its_root_is_listed_and_shown(cli):
    cli("import", saved([*RAG[1:], span(9, 8, "stray")]))
    [trace] = cli.json("traces")
    assert (trace["app"], trace["input"], trace["tokens"]) == ("rag", '"Why tides?"', 1200)
    shown = cli("show", TRACE[:6]).out
    assert shown.count("its parent is absent") == 2
    assert "in: tides" in shown and "1,200 tokens" in shown


def test_a_very_deep_trace_with_odd_values_is_shown(cli):
    chain = [span(n, n - 1, f"step {n}", inference("CHAIN", {"$": "map"})) for n in range(1, 400)]
    cli("import", saved(chain))
    assert '{"$": "map"}' in cli("traces").out
    assert "step 399" in cli("show", TRACE).out


def test_a_name_that_the_terminal_cannot_encode_is_escaped():
    file = saved([ROOT, span(2, 1, "step", tool("größe"))])
    done = command("import", file, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, r"gr\xf6\xdfe" in done.stdout) == (0, True)


def test_each_of_several_stores_is_settled(cli):
    Spool("a").append(protobuf(THREE_LAYERS))
    Spool("b").append(protobuf([each | {"traceId": "cd" * 16} for each in RAG]))
    total = cli.json("cost", "--store", f"a{os.pathsep}b")
    assert (total["traces"], total["model_calls"], total["input_tokens"]) == (2, 2, 1100)


def test_copies_that_come_back_from_the_apps_provider_are_neither_audited_nor_counted_twice(cli):
    python(
        PROVIDER,
        """
        import tracemask
        from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

        ask = tracemask.component("ask", kind="model")(lambda prompt: prompt.upper())
        write = tracemask.component("write")(lambda question: ask(question))
        with trace.get_tracer("web").start_as_current_span("POST /ask"):
            tracemask.record(lambda question: write(question), ["why"])
            theirs = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 1000}
            trace.get_tracer("other").start_span("chat", attributes=theirs).end()
        with open("copies.pb", "wb") as file:
            file.write(encode_spans(exporter.get_finished_spans()).SerializeToString())
        """,
    )
    cli("import", "copies.pb")
    cli("import", "copies.pb", "--store", "alone")

    assert len(stored_traces.entries(Store(".tracemask"))) == 1 and not stored_traces.entries(
        Store("alone")
    )
    for store in (".tracemask", "alone"):
        cost = cli.json("cost", "--store", store)
        assert (cost["traces"], cost["model_calls"], cost["tokens"]) == (1, 2, 1000)
        assert {c["name"]: c["model_calls"] for c in cost["components"]}["write"] == 1
