"""An undeclared tool that is given a new request, which only the kernel's confinement allows."""

import json
import logging
import socket
import sqlite3
import sys
from pathlib import Path
from types import ModuleType

import duckdb
import httpx
import pytest
from boundary_kit import only_observing

import tracemask
from tracemask import component
from tracemask._replay.outcomes import _may_act
from tracemask._replay.settings import ReplaySettings
from tracemask_collector.store import Store

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux confines")

pick = component("pick")(lambda question: question[-1])


def replayed_with_another_key(tool, **options):
    def app(question):
        return tool(pick(question))

    [trace] = tracemask.record(app, ["order 1"])
    return tracemask.replay(app, trace, mask={"pick": lambda _: "2"}, **options)


def test_a_tool_that_only_reads_runs():
    database = duckdb.connect("shop.duckdb")
    database.execute(
        "CREATE TABLE orders AS FROM (VALUES ('1', 'sent'), ('2', 'lost')) t(id, state)"
    )

    @component(kind="tool")
    def look_up(id):
        return database.execute("SELECT state FROM orders WHERE id = ?", [id]).fetchone()[0]

    assert replayed_with_another_key(look_up).answer == "lost"
    with only_observing():
        assert replayed_with_another_key(look_up).status == "blocked"


def test_its_write_by_a_known_client_is_withheld_and_compared():
    database = sqlite3.connect("shop.db")
    database.execute("CREATE TABLE refunds (id)")

    @component(kind="tool")
    def refund(id):
        with database:
            database.execute("INSERT INTO refunds VALUES (?)", [id])

    replay = replayed_with_another_key(refund)

    assert (replay.status, replay.changed) == ("ok", True)
    assert database.execute("SELECT * FROM refunds").fetchall() == [("1",)]


def exports(id):
    duckdb.sql("SELECT 1").write_csv("exported.csv")


def sends(id):
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
        Path("exported.csv").touch()


@pytest.mark.parametrize("act", [exports, sends])
def test_what_it_does_only_for_the_new_request_is_refused(act):
    @component(kind="tool")
    def handle(id):
        return act(id) if id == "2" else None

    replay = replayed_with_another_key(handle)

    assert (replay.status, Path("exported.csv").exists()) == ("blocked", False)
    assert "--allow-tools" in replay.reason


@pytest.mark.parametrize("cancelled", [("1", "2"), ("2",)])
def test_a_change_to_the_apps_memory_is_a_write(cancelled):
    orders = {"1": {"state": "open"}, "2": {"state": "open"}}

    @component(kind="tool")
    def cancel(id):
        order = orders[id]
        if id in cancelled:
            order["state"] = "cancelled"

    assert replayed_with_another_key(cancel).status == "blocked"
    assert orders["2"] == {"state": "open"}


def test_a_declared_side_effect_never_runs():
    @component(kind="tool", side_effects=True)
    def page(id):
        return f"paged about {id}"

    assert replayed_with_another_key(page).answer == "paged about 1"


def agent(model, tool):
    """Its model, if it is the small one, looks up one more order on the way to the same answer."""
    client = httpx.Client(base_url=model.url)
    offered = [{"type": "function", "function": {"name": "look_up", "parameters": {}}}]

    def script(request):
        return json.dumps(
            [
                request.body["messages"][0]["content"][-1],
                *["0"] * (request.body["model"] != "gpt-4o"),
            ]
        )

    def app(question):
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": question}]}
        reply = client.post("/chat/completions", json=body | {"tools": offered}).json()
        ids = json.loads(reply["choices"][0]["message"]["content"])
        answer, *_ = map(tool, ids)
        return answer

    model.script = script
    return app


ORDERS = [f"order {n}" for n in range(1, 9)]


def test_another_way_to_read_is_no_harm(model):
    look_up = component("look_up", kind="tool")(lambda id: f"order {id} is sent")

    plan = tracemask.trim(agent(model, look_up), ORDERS, models=["gpt-4o-mini"])

    assert "model" in [cut.kind for cut in plan.cuts]
    assert not any("--allow-tools" in warning for warning in plan.warnings)


def test_trim_stops_before_it_spends_if_a_tool_needs_a_service(model):
    with socket.create_server(("127.0.0.1", 0), backlog=64) as server:

        @component(kind="tool")
        def look_up(id):
            socket.create_connection(server.getsockname()).close()
            return f"order {id} is sent"

        plan = tracemask.trim(agent(model, look_up), ORDERS, models=["gpt-4o-mini"])

    assert len(model.requests) == len(ORDERS)
    assert any("--allow-tools 'look_up'" in warning for warning in plan.warnings)


log = logging.getLogger("shop")
STATES = {"1": "sent"}
CONFIRMATION = "The refund is on its way"

SHELF = """
class Notes:
    def __init__(self):
        self._kept, self._count = ["first"], 0

    def keep(self, text):
        self._kept.append(text)
        return "kept"

    def count(self, text):
        self._count += 1
        return "counted"

    def find(self, text):
        return f"found {self._kept[0]}"
"""


@pytest.fixture
def notes(monkeypatch):
    """An object from an installed library."""
    library = ModuleType("shelf")
    library.__file__ = "/site-packages/shelf.py"
    monkeypatch.setitem(sys.modules, "shelf", library)
    exec(compile(SHELF, library.__file__, "exec"), vars(library))
    return library.Notes()


def is_missed(function):
    """Whether a trim sees harm in a model that no longer calls this tool."""
    tool = component("act", kind="tool")(function)

    def app(question):
        if key := pick(question):
            tool(key)
        return "Done."

    [trace] = tracemask.record(app, ["order 1"])
    spans = list(Store(".tracemask").each_span("trace_id = ?", [trace]))
    return any(_may_act(span, ReplaySettings()) for span in spans if span.kind == "tool")


def prints(id):
    print("Refunding", id)
    return f"Refunded order {id}"


def logs(id):
    log.info("A refund was asked for")
    return CONFIRMATION


def prints_and_agrees(id):
    return print("Refunding", id) or True


def logs_a_look_up(id):
    log.info("Looking up %s", id)
    return STATES[id]


def logs_for_debugging(id):
    log.debug("Looking up %s", id)
    return f"Order {id} is {STATES[id]}"


@pytest.mark.parametrize("tool", [prints, logs, prints_and_agrees])
def test_printing_or_logging_may_be_a_tools_action(tool):
    assert is_missed(tool)


@pytest.mark.parametrize("tool", [logs_a_look_up, logs_for_debugging])
def test_a_look_up_may_be_logged(tool):
    assert not is_missed(tool)


@pytest.mark.parametrize(("method", "acts"), [("keep", True), ("count", True), ("find", False)])
def test_a_librarys_tool_acts_if_it_changes_its_private_memory(method, acts, notes):
    assert is_missed(getattr(notes, method)) is acts


def test_a_tool_that_hands_data_to_a_librarys_object_acts(notes):
    def remember(text):
        notes.keep(text)
        return "I will remember that"

    assert is_missed(remember)
