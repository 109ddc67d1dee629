"""`tracemask.apply`, on plans that `trim` wrote, beside the provider's invoice."""

import json
import logging
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

import pytest
from kit import roots
from opentelemetry import baggage, context
from trim_kit import order_in

import tracemask
from tracemask._apps.loading import load
from tracemask._interventions.edits import First, Model
from tracemask._llm.clauses import digests
from tracemask._shipping import apply, cutting, prompts
from tracemask_collector.spans import Attribute

ORDERS = [f"order {number}" for number in range(100, 116)]
SHOP = """import os

import httpx

import tracemask

http = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"])
RULE = "Be exact."


def ask(prompt):
    said = [{"role": "system", "content": RULE}, {"role": "user", "content": prompt}]
    reply = http.post("/chat/completions", json={"model": "gpt-4o", "messages": said})
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


@tracemask.component(kind="retriever")
def search(order):
    return [f"Page {n} of {order}. " + "Text. " * 40 for n in range(5)]


@tracemask.component
def tidy(order, tone):
    return ask(f"Tidy: {order} " + "well " * 50)


def answer(order):
    mood = ask(f"Guess: {order} " + "well " * 50)
    kind = ask(f"Sort: {tidy(order, 'dry')} " + "well " * 50)
    return ask(f"Write: {order}, a {kind}.\\n" + "\\n".join(search(order)))
"""


def shop(request):
    text, order = request.last, order_in(request.last)
    if not text.startswith("Write"):
        return f"{text[:4]} order {order}"
    needs = (f"Page 1 of order {order}.", f"Sort order {order}")
    is_right = request.body["model"] == "gpt-4o" and all(each in text for each in needs)
    return f"Sent {order}" if is_right else "No idea"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Where the plan file is kept, once the first test has had `trim` make it."""
    return tmp_path_factory.mktemp("plan") / "plan.json"


@pytest.fixture
def app(model, made):
    model.script = shop
    Path("shop.py").write_text(SHOP)
    answer = load("shop.py:answer")
    if not made.exists():
        options = {"models": "gpt-4o-mini", "margin": 0.36, "store": "trimmed"}
        tracemask.trim(answer, ORDERS, plan=made, **options)
    shutil.copy(made, "plan.json")
    return answer


def calls(model, app, order="order 900"):
    model.requests.clear()
    assert app(order) == f"Sent {order[6:]}"
    return [request.body["model"] for request in model.requests]


CUT, WHOLE = ["gpt-4o-mini", "gpt-4o"], ["gpt-4o"] * 4


@pytest.mark.parametrize("sample", [None, 1, 0.01])
def test_the_invoice_falls_as_promised_with_or_without_recording(model, app, sample):
    def invoice():
        model.invoice.clear()
        assert [app(f"order {n}") for n in range(900, 905)] == [
            f"Sent {n}" for n in range(900, 905)
        ]
        return model.invoice.dollars

    before, plan = invoice(), json.loads(Path("plan.json").read_text())
    assert {cut["kind"] for cut in plan["plain"]["cuts"]} == {"remove", "skip", "model", "items"}
    if sample:
        tracemask.instrument(sample=sample)
    tracemask.apply("plan.json")
    assert 1 - invoice() / before == pytest.approx(plan["plain"]["saving"], abs=0.01)
    assert "order 1" not in Path("plan.json").read_text()
    tracemask.apply(None)
    assert calls(model, app) == WHOLE


@pytest.mark.parametrize("command", [["shop.py"], ["-c", "import shop"]])
def test_the_first_run_is_cut_although_apply_stands_above_the_entry(model, app, command):
    above = SHOP.replace("RULE = ", 'tracemask.apply("plan.json")\nRULE = ')
    Path("shop.py").write_text(f"import sys\n{above}print(answer('order 900'), sys.gettrace())")
    model.requests.clear()
    assert subprocess.check_output([sys.executable, *command], text=True) == "Sent 900 None\n"
    assert [request.body["model"] for request in model.requests] == CUT


def test_fixed_text_that_goes_with_a_deleted_step_does_not_switch_the_plan_off(model, ask):
    model.script = lambda request: f"Sent {order_in(request.text)}"
    news = tracemask.component("news")(lambda: "Our office dog has turned five. " * 9)

    @tracemask.component
    def app(order):
        return ask(f"Be exact.\n{news()}\nWrite on {order}", "gpt-4o")

    plan = tracemask.trim(app, ORDERS, margin=0.36, plan="plan.json", keep="section")
    assert [(cut.kind, cut.component) for cut in plan.cuts] == [("remove", "news")]
    tracemask.apply("plan.json")
    model.requests.clear()
    assert [app("order 900"), app("order 901")] == ["Sent 900", "Sent 901"]
    assert ["dog" in request.text for request in model.requests] == [False, False]


@contextmanager
def conversation(name):
    token = context.attach(baggage.set_baggage(Attribute.CONVERSATION, name))
    yield
    context.detach(token)


def test_a_share_picks_whole_conversations_and_each_trace_says_which_it_was(model, app):
    tracemask.instrument()
    tracemask.apply("plan.json", share=0.5)
    made = {}
    for number in range(20):
        with conversation(f"chat {number}"):
            made[f"chat {number}"] = [calls(model, app) for _ in range(2)]
    tracemask.uninstrument()
    arms = {r.attributes[Attribute.CONVERSATION]: r.attributes[Attribute.PLAN_ARM] for r in roots()}
    assert made == {name: [CUT if arm == "applied" else WHOLE] * 2 for name, arm in arms.items()}
    assert 5 <= list(arms.values()).count("applied") <= 15
    assert {tracemask.replay(app, root.trace_id).reason for root in roots()[:12]} == {""}


def test_emptying_the_file_is_the_rollback_but_a_conversation_keeps_its_plan(model, app):
    tracemask.apply("plan.json")
    with conversation("under way"):
        assert calls(model, app) == CUT
        Path("plan.json").write_text("")
        assert calls(model, app) == CUT
    assert calls(model, app) == WHOLE


@pytest.mark.parametrize("rule", ["Be brief.", "Be exact. Never refund."])
def test_the_whole_plan_switches_off_when_a_prompt_has_changed(model, app, own_log, rule):
    tracemask.apply("plan.json")
    app.__globals__["RULE"] = rule
    calls(model, app)
    assert calls(model, app) == calls(model, app) == WHOLE
    [line] = own_log.messages
    assert "switched off" in line and "is not what was tested" in line


def test_a_date_is_no_part_of_a_template():
    monday, tuesday = (
        "Today is Monday, 4 May 2026. Be kind.",
        "Today is Tuesday, 16 June 2026. Be kind.",
    )
    assert digests(monday) == digests(tuesday)
    assert digests("Refund up to 50 euros.") != digests("Refund up to 90 euros.")


def test_every_request_is_answered_whatever_fails(model, app, monkeypatch):
    chance = random.Random(0)
    is_refused = lambda request: request.body["model"] != "gpt-4o" and chance.random() < 0.3  # noqa: E731
    model.script = lambda r: (
        HTTPStatus(chance.choice([400, 404, 503])) if is_refused(r) else shop(r)
    )

    def faulty(function):
        return lambda *args, **kwargs: 1 / 0 if chance.random() < 0.1 else function(*args, **kwargs)

    breakable = [
        (Model, "apply"),
        (First, "shortened"),
        (cutting, "_output"),
        (apply.Rollout, "refresh"),
    ]
    tracemask.apply("plan.json")
    for owner, name in [*breakable, (prompts.Template, "fits"), (cutting.Cutter, "_should_resend")]:
        monkeypatch.setattr(owner, name, faulty(getattr(owner, name)))
    made = {tuple(calls(model, app, f"order {number}")) for number in range(200, 300)}
    assert len(made) > 3


def test_verify_tests_an_app_that_applies_a_plan(model, app, cli):
    tracemask.record(app, ORDERS)
    with Path("shop.py").open("a") as source:
        source.write('\ntracemask.apply("plan.json", share=0.1)\n')
    del sys.modules["shop"]
    result = json.loads(cli("verify shop.py:answer --margin 0.36 --json -").out)
    promised = json.loads(Path("plan.json").read_text())["plain"]["saving"]
    assert (result["verdict"], result["saving"]) == ("same", pytest.approx(promised, abs=0.01))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[:-20],
        lambda text: text.replace('"Model"', '"Function"'),
        lambda text: text.replace('"value": null', '"value": {"$": "object", "type": "os:system"}'),
    ],
)
def test_a_file_that_is_no_plan_makes_no_cut_and_runs_no_code(model, app, own_log, spoil):
    Path("plan.json").write_text(spoil(Path("plan.json").read_text()))
    tracemask.apply("plan.json")
    assert calls(model, app) == WHOLE and "no cut is made" in own_log.messages[0]


def test_a_cut_that_it_cannot_make_is_named_at_start_up_and_not_promised(model, own_log):
    model.script = shop
    fallback = 'spare = tidy(order + "!", 2)\n    if not order:\n        return spare\n    '
    source = SHOP.replace('return ask(f"Write', fallback + 'return ask(f"Write')
    source = source.replace("{tidy(order, 'dry')}", "{order}")
    Path("shop.py").write_text(source)
    plan = tracemask.trim(load("shop.py:answer"), ORDERS, margin=0.36, plan="plan.json")
    [deferred] = (cut for cut in plan.cuts if cut.kind == "defer")
    with own_log.at_level(logging.WARNING):
        tracemask.apply("plan.json")
    assert "not applied: defer at tidy" in own_log.text
    promised = json.loads(Path("plan.json").read_text())["plain"]["saving"]
    assert promised == pytest.approx(plan.saving - deferred.saving, abs=0.01)
