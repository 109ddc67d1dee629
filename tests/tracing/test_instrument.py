"""`instrument()`: what it patches, where the spans go, and what it leaves alone."""

import copy
import gc
import sys
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import wrapt
from kit import spans
from tracing_kit import APP, PROVIDER, python

import tracemask
from tracemask import component
from tracemask._tracing.export import outbox
from tracemask._tracing.instrument import flush
from tracemask_collector.store import Store

CHAT = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}
FRAMEWORKS = ("lang", "llama", "crewai", "autogen", "openai")


@component
def shout(text):
    return text.upper()


def test_importing_loads_nothing_heavy_and_patches_nothing():
    loaded = python("""
        import json, sys, threading
        start = vars(threading.Thread)["start"]
        import tracemask
        assert tracemask.component(lambda text: text)("a") == "a"
        assert vars(threading.Thread)["start"] is start
        assert threading.active_count() == 1
        print(json.dumps(sorted({name.partition(".")[0] for name in sys.modules})))
    """)
    heavy = ("duckdb", "nanoarrow", "numpy", "pydantic", "httpx", "opentelemetry", "google", "rich")
    assert not [
        name for name in loaded if name.startswith((*heavy, *FRAMEWORKS, "tracemask_integrations"))
    ]
    assert not Path(".tracemask").exists()


def test_no_adapter_imports_its_framework():
    loaded = python("""
        import json, sys
        from importlib.metadata import entry_points
        assert [entry.load() for entry in entry_points(group="tracemask.integrations")]
        print(json.dumps(list(sys.modules)))
    """)

    assert not [name for name in loaded if name.startswith(FRAMEWORKS)]


def test_it_works_before_the_library_is_imported_and_writes_at_exit_without_duckdb(model):
    python(f"""
        import sys, tracemask
        tracemask.instrument()
        assert not {{"httpx", "langchain_core"}} & sys.modules.keys()
        import httpx
        httpx.post("{model.url}/chat/completions", json={CHAT})
        assert "duckdb" not in sys.modules
    """)
    assert [span.model_calls for span in spans()] == [1]


def test_it_can_be_undone_and_done_again():
    def patched():
        return [vars(httpx.HTTPTransport)["handle_request"], vars(threading.Thread)["start"]]

    originals = list(map(id, patched()))
    for text in ("first", "second"):
        tracemask.instrument()
        assert not set(map(id, patched())) & set(originals)
        shout(text)
        tracemask.uninstrument()
        assert list(map(id, patched())) == originals
        shout("unseen")
    assert [span.input for span in spans()] == ['"first"', '"second"']


def test_a_patched_method_can_still_be_copied():
    tracemask.instrument()
    transport = httpx.MockTransport(lambda _: httpx.Response(204))
    assert copy.deepcopy(transport.handle_request)(httpx.Request("GET", "/")).status_code == 204


@pytest.mark.parametrize("other_is_first", [True, False])
def test_twice_and_beside_another_tracer_a_call_is_counted_once(model, monkeypatch, other_is_first):
    seen = []

    def other_tracer(wrapped, _instance, args, kwargs):
        seen.append(args)
        return wrapped(*args, **kwargs)

    transport = httpx.HTTPTransport
    monkeypatch.setattr(transport, "handle_request", vars(transport)["handle_request"])
    steps = [
        lambda: wrapt.wrap_function_wrapper(transport, "handle_request", other_tracer),
        tracemask.instrument,
    ]
    for step in steps if other_is_first else reversed(steps):
        step()
    with httpx.Client() as client:
        for step in (tracemask.instrument, tracemask.uninstrument, tracemask.instrument):
            step()
            client.post(f"{model.url}/chat/completions", json=CHAT)
    tracemask.uninstrument()
    assert (len(seen), [span.model_calls for span in spans()]) == (3, [1, 1])


def test_a_second_call_replaces_the_store_which_stays_put_if_the_app_moves(monkeypatch, tmp_path):
    monkeypatch.setenv("TRACEMASK_STORE", "one")
    tracemask.instrument()
    shout("a")
    tracemask.instrument(store="two")
    monkeypatch.chdir("one")
    shout("b")
    tracemask.uninstrument()
    stored = [Store(tmp_path / name).rows("SELECT input FROM spans") for name in ("one", "two")]
    assert stored == [[{"input": '"a"'}], [{"input": '"b"'}]]


def test_a_store_that_cannot_be_written_costs_the_app_only_a_warning(caplog):
    Path("file").touch()
    tracemask.instrument(store="file/store")
    assert shout("a") == "A"
    tracemask.uninstrument()
    assert "tracemask lost 1 spans" in caplog.text


def test_a_stalled_export_drops_traces_rather_than_grow(monkeypatch):
    monkeypatch.setattr(outbox, "_MAX_SPANS", 3)
    monkeypatch.setattr(outbox, "_INTERVAL_SECONDS", 600)
    counts = tracemask.instrument()
    assert [shout(text) for text in "abcde"] == list("ABCDE")
    assert (len(spans()), counts.exported, counts.dropped) == (3, 3, 2)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes_store_their_own_traces_once(method):
    python(
        APP,
        f"""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        tracemask.instrument()
        if __name__ == "__main__":
            outer("parent")
            context = multiprocessing.get_context("{method}")
            with ProcessPoolExecutor(1, context) as pool:
                assert pool.submit(outer, "executor").result() == "EXECUTOR"
        """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
    assert [span.input for span in spans("role = 'root'")] == ['"parent"', '"executor"']


def test_memory_is_flat_over_ten_thousand_runs_some_failing():
    @component(kind="tool")
    def lookup(number):
        return 1 / (number % 10)

    entry = component("entry")(lambda number: lookup(number))

    def blocks_after(runs):
        for number in range(runs - 1):
            with suppress(ZeroDivisionError):
                entry(number)
        flush()
        entry(1)  # the exporter holds its last batch for a moment, so that is made small
        flush()
        gc.collect()
        return sys.getallocatedblocks()

    tracemask.instrument()
    warm = blocks_after(1_000)
    assert blocks_after(9_000) - warm < 500  # a leak on failures alone would be 900 or more
    [counts] = Store(".tracemask").rows("SELECT count(*) runs, count(error) failed FROM traces")
    assert counts == {"runs": 10_000, "failed": 1_000}


def test_an_endpoint_gets_whole_spans_at_exit_whatever_the_sdk_settings(receiver):
    python(
        APP,
        "tracemask.instrument(); outer('a' * 100)",
        TRACEMASK_ENDPOINT=receiver.url,
        OTEL_SDK_DISABLED="true",
        OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="5",
        OTEL_SERVICE_NAME="shop",
    )
    inner, outer = receiver.spans
    assert receiver.paths == ["/v1/traces"]
    assert (inner.parent_id, inner.kind, inner.output) == (outer.span_id, "tool", f'"{"A" * 100}"')
    assert inner.attributes["gen_ai.operation.name"] == "execute_tool"
    assert outer.attributes["service.name"] == "shop"
    assert not Path(".tracemask").exists()


def test_an_endpoint_that_refuses_costs_the_app_only_a_warning(receiver, caplog):
    receiver.status = 400
    tracemask.instrument(endpoint=f"{receiver.url}/own/path")
    assert shout("a") == "A"
    tracemask.uninstrument()
    assert receiver.paths == ["/own/path"]
    assert "tracemask lost 1 spans: 127.0.0.1 did not accept the spans" in caplog.text


@pytest.mark.parametrize(
    "endpoint", ["127.0.0.1:4318", "http://127.0.0.1:x", "http://a:b@127.0.0.1"]
)
def test_an_endpoint_must_be_a_url(endpoint):
    with pytest.raises(tracemask.UsageError, match="should be like http://localhost:4318"):
        tracemask.instrument(endpoint=endpoint)


REQUEST = """
with trace.get_tracer("app").start_as_current_span("request"):
    outer("private")
assert trace.get_tracer_provider() is provider
"""
EXPORTED = """
done = exporter.get_finished_spans()
names = {span.context.span_id: span.name for span in done}
print(json.dumps([
    [span.name, span.parent and names[span.parent.span_id], "private" in span.to_json()]
    for span in done
]))
"""
INSTRUMENT = "tracemask.instrument()"


@pytest.mark.parametrize(
    ("order", "capture"), [((PROVIDER, INSTRUMENT), False), ((INSTRUMENT, PROVIDER), True)]
)
def test_the_apps_provider_stays_and_gets_copies_with_content_only_on_request(order, capture):
    variable = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": str(capture)}
    assert python(APP, *order, REQUEST, EXPORTED, **variable) == [
        ["execute_tool inner", "invoke_workflow outer", capture],
        ["invoke_workflow outer", "request", capture],
        ["request", None, False],
    ]
    assert [span.input for span in spans()] == ['"private"'] * 2


def test_no_provider_is_set_for_an_app_that_has_none():
    python(
        APP,
        """
        from opentelemetry import trace
        tracemask.instrument()
        outer("a")
        tracemask.uninstrument()
        assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
        """,
    )

    assert len(spans()) == 2


@pytest.mark.parametrize(("disabled", "exported"), [("false", 2), ("true", 0)])
def test_record_works_with_the_sdk_disabled_and_replays_reach_no_provider(disabled, exported):
    replay = """
        [recorded] = tracemask.record(outer, ["a"])
        assert tracemask.replay(outer, recorded, {"inner": "null"}).changed
    """
    assert len(python(APP, PROVIDER, replay, EXPORTED, OTEL_SDK_DISABLED=disabled)) == exported
