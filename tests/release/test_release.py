"""What 0.1.0 offered is still there, and means the same. Anything may be added."""

import json
import logging
import signal
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
import typer
from kit import FEW, audited, collecting
from pydantic import create_model
from release_kit import GROUPS, breaks, facts_of, facts_of_command, facts_of_json, facts_of_schema

import tracemask
from tracemask import component

RELEASED = json.loads(Path(__file__).with_name("0.1.0.json").read_text())
MASKS = (
    "null drop swap bypass paraphrase drop-null drop-swap swap-route raise drop-values fill undo"
)
SETTINGS = """
[tool.tracemask]
store = "elsewhere"
inputs = "cases.jsonl"
answer = "text"
compare = "exact"
budget = 5
allow-tools = ["search"]
side_effects = "send"
keep = ["guard"]
ignore = ["today"]
workers = 2
scheduler = "tcp://127.0.0.1:8786"
threshold = 0.1
confidence = 0.9
timeout = 1.5
scorer = "judge"
judge = { model = "m", url = "http://127.0.0.1", rubric = { right = "?" }, weights = { right = 2 } }
margin = 0.2
greedy = true
placebo = true
paraphraser = "m"
replicate = true
baseline = "before.json"
fail-on = ["dead"]
calls-per-hour = 10
window = "12h"
every = "1m"
idle = "2m"
max-traces = 100
share-step = 0.1
prices = { m = [1, 2.5] }
"""


@component
def editor(text):
    return f"{text}, edited"


def app(question):
    return editor(question)


@pytest.fixture
def as_before_the_monitor(monkeypatch):
    """The command takes over its logger and SIGTERM."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    logger = logging.getLogger("tracemask.monitor")
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logger, name, getattr(logger, name))


@pytest.mark.parametrize("group", RELEASED)
def test_nothing_released_is_gone_or_changed(group, cli, as_before_the_monitor):
    current = GROUPS[group]()
    cli("--version")  # which hands the process back

    assert breaks(RELEASED[group], current) == []


def test_replay_takes_every_mask_that_a_report_may_print():
    trace, _ = tracemask.record(app, FEW[:2])

    for mask in MASKS.split():
        replay = tracemask.replay(app, trace, {"editor": mask}, paraphraser="So: {}".format)
        assert replay.status in ("ok", "raised"), (mask, replay.reason)
    with pytest.raises(tracemask.UsageError):
        tracemask.replay(app, trace, {"editor": "unheard-of"})


def test_every_setting_is_still_known(cli):
    tracemask.record(app, FEW[:1], store="elsewhere")

    Path("pyproject.toml").write_text(SETTINGS)
    assert len(cli.json("traces")) == 1
    Path("pyproject.toml").write_text(f"{SETTINGS}unheard-of = 1")
    cli("traces", code=2)


def test_every_route_still_answers():
    report = audited(app)
    example = report["editor"].examples[0]
    pages = ["/", "/health", "/traces", "/audits", "/monitor", f"/audits/{report.audit_id}"]
    pages += [f"/traces/{example.trace_id}", f"/replays/{example.replay_id}"]

    with (
        collecting() as (_, url),
        httpx.Client(base_url=url, follow_redirects=True, timeout=60) as client,
    ):
        assert {page: client.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)
        assert client.post("/v1/traces", json={"resourceSpans": []}).status_code == 200
        assert client.get("/health").json().keys() >= {
            *("status", "reason", "accepted_spans", "rejected_spans"),
            *("refused_requests", "backlog_bytes"),
        }


def function(signature):
    scope = {}
    exec(f"def f{signature}: ...", scope)
    return facts_of({"f": scope["f"]})


@pytest.mark.parametrize(
    ("signature", "holds"),
    [
        ("(a: int, b: str = '', c=0, *, e=2, d: int | None = 1, f=3) -> int", True),
        ("(a: int, *, d: int = 1, e=2) -> int", False),
        ("(a: int, c: str = '', *, d: int = 1, e=2) -> int", False),
        ("(a: int, b: str = '', *, d: int = 2, e=2) -> int", False),
        ("(a: int, b: str, *, d: int = 1, e=2) -> int", False),
        ("(a: int, b: str = '', *, d: int = 1, e=2, f) -> int", False),
        ("(a: int, c=0, b: str = '', *, d: int = 1, e=2) -> int", False),
        ("(a: int, /, b: str = '', *, d: int = 1, e=2) -> int", False),
        ("(a: str, b: str = '', *, d: int = 1, e=2) -> int", False),
        ("(a: int, b: str = '', *, d: int = 1, e=2) -> int | None", False),
    ],
)
def test_the_check_tells_an_addition_to_a_function_from_a_break(signature, holds):
    released = function("(a: int, b: str = '', *, d: int = 1, e=2) -> int")

    assert (breaks(released, function(signature)) == []) == holds


def test_the_check_sees_a_lost_member_flag_or_key():
    @dataclass
    class Old:
        size: int

        def show(self): ...

    @dataclass
    class New:
        size: int

    def command(function):
        cli = typer.Typer(add_completion=False)
        cli.command()(function)
        return facts_of_command("c", typer.main.get_command(cli))

    def schema(**fields):
        return facts_of_schema("r", create_model("R", **fields).model_json_schema())

    assert breaks(facts_of({"C": Old}), facts_of({"C": New})) == ["C.show is gone"]
    assert breaks(command(lambda size=1: 0), command(lambda size=1, more=2: 0)) == []
    assert breaks(command(lambda size=1: 0), command(lambda count=1: 0)) == ["c --size is gone"]
    assert breaks(command(lambda size=1: 0), command(lambda size=2: 0))
    assert breaks(schema(a=int), schema(a=int, b=str)) == []
    assert breaks(schema(a=int), schema(a=int | None))
    assert breaks(facts_of_json("j", [{"a": 1}]), facts_of_json("j", [{"a": "1"}]))
