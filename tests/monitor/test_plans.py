"""The monitor of an app that applies a plan: the receipt, and the evidence from the holdout."""

import json
import re
from http import HTTPStatus
from pathlib import Path

import httpx
import pytest
from prometheus_client import CollectorRegistry

import tracemask
from tracemask._interventions.edits import Model
from tracemask._monitor import savings
from tracemask._monitor.metrics import Metrics
from tracemask._monitor.webhook import Webhook
from tracemask._pages.monitor import overview
from tracemask._replay.api import open_store
from tracemask._report import advice, wording
from tracemask._report.results import AuditResult
from tracemask._shipping.plan_file import CutSet, EditOf, PlanFile, PlannedCut
from tracemask._shipping.prompts import Template
from tracemask._tracing.sampling.sampler import chance


class Desk:
    """An app of one model call, with a plan that gives it a smaller model."""

    def __init__(self, site, model):
        self.site, self.model, self.name, self.served = site, model, "gpt-4o", 0
        self.small = self.large = lambda question: f"Desk {question.split()[-1]}"
        self.judge = None
        model.script = self.script
        http = httpx.Client(base_url=model.url)

        @tracemask.component
        def route(question):
            body = {"model": self.name, "messages": [{"role": "user", "content": question}]}
            reply = http.post("/chat/completions", json=body).raise_for_status()
            return reply.json()["choices"][0]["message"]["content"]

        self.app = tracemask.component("desk")(lambda question: route(question))
        self.http = http

    def script(self, request):
        if "<answer" in request.last:
            return self.judge(request.last)
        return (self.small if request.body["model"] == "gpt-4o-mini" else self.large)(request.last)

    def serve(self, count, share=None, version="1"):
        if share is not None:
            self.apply(share)
        tracemask.instrument(version=version)
        chance.seed(count)
        for _ in range(count):
            self.served += 1
            self.app(f"question {self.served}")
        tracemask.uninstrument()
        self.site.wait(hours=2)

    def apply(self, share):
        step = "route/gpt-4o"
        edit = EditOf.spelling(step, Model("gpt-4o-mini"))
        cuts = CutSet(saving=0.9, cuts=[PlannedCut(kind="model", component="route", edits=[edit])])
        any_prompt = Template(model="gpt-4o", clauses=[], system_clauses=None, tools=None)
        sets = {"plain": cuts, "with_read_first": cuts}
        plan = PlanFile(id="p1", entry=None, root="desk", steps={step: [any_prompt]}, **sets)
        Path("plan.json").write_text(plan.model_dump_json())
        tracemask.apply("plan.json", share)

    def round(self, version="1", calls_per_hour=1000, **settings):
        self.monitor = self.site.monitor(
            self.app, version, calls_per_hour=calls_per_hour, **settings
        )
        return self.monitor.run_round()

    def metric(self, name, **labels):
        registry = CollectorRegistry()
        registry.register(Metrics(self.monitor))
        labels |= {"app": self.monitor.app.name, "version": "1", "plan": "p1"}
        return registry.get_sample_value(f"tracemask_{name}", labels)


@pytest.fixture
def desk(site, model, monkeypatch):
    monkeypatch.setattr(savings, "FEWEST", 5)
    monkeypatch.setattr("tracemask._monitor.holdout.REFERENCE", 5)
    monkeypatch.setattr("tracemask._monitor.plans.REFERENCE", 5)
    monkeypatch.setattr("tracemask._llm.retries.sleep", lambda _: None)
    desk = Desk(site, model)
    with desk.http:
        yield desk


def test_a_receipt_is_the_invoice_and_is_posted_once(desk, model):
    desk.serve(24, share=0.5)
    invoiced = {line.model: line.dollars for line in model.invoice.lines}
    with type(model)(lambda _: "thanks") as receiver:
        for _ in range(2):
            receipt = desk.round(webhook=Webhook(receiver.address)).receipt

    assert receipt.before.dollars == pytest.approx(invoiced["gpt-4o"])
    assert receipt.after.dollars == pytest.approx(invoiced["gpt-4o-mini"])
    [posted] = (request.body for request in receiver.requests)
    assert (posted["kind"], posted["receipt"]["promised"]) == ("receipt", 0.9)
    assert desk.metric("saving_ratio", figure="billed") == pytest.approx(0.94)
    assert "The plan promised 90%" in overview(open_store(None), None)


@pytest.mark.parametrize(
    ("name", "count", "said"),
    [
        ("gpt-4o-mini", 6, "The saving is 94%"),
        ("gpt-4o-mini", 4, "too few to give a saving"),
        ("home-made", 6, "1,000 runs: ? in this version"),
    ],
)
def test_after_a_patch_it_compares_versions(desk, caplog, name, count, said):
    desk.serve(6)
    desk.name = name
    desk.serve(count, version="2")

    assert desk.round("2").receipt.previous_version == "1"
    assert said in caplog.text and "not a randomised comparison" in caplog.text


def test_each_conversation_counts_once_within_half_the_budget(desk, model):
    desk.serve(12, share=0)
    model.requests.clear()
    counts = []
    for minutes in (0, 30, 31, 61):
        desk.site.wait(minutes=minutes)
        counts.append(desk.round(calls_per_hour=30).evidence.conversations)

    assert counts == [7, 7, 12, 12]
    assert sum(request.body["model"] == "gpt-4o-mini" for request in model.requests) == 12
    assert desk.metric("plan_conversations") == 12


def test_drift_raises_one_alert_which_outlasts_the_rollback(desk):
    desk.serve(6, share=0)
    assert desk.round().alerts == []
    desk.small = lambda _: "No idea"
    desk.serve(20)

    [alert] = desk.round().alerts
    assert (alert.kind, desk.metric("plan_harmful")) == ("harm", 1)
    Path("plan.json").write_text("")
    later = desk.round()
    assert later.alerts == [] and "does not have this plan" in later.evidence.warnings[0]
    assert "Plan p1 is harming answers" in overview(open_store(None), None)


@pytest.mark.parametrize("failing", ["small", "large"])
def test_a_providers_passing_fault_is_no_evidence(desk, failing):
    desk.serve(6, share=0)
    working = getattr(desk, failing)
    setattr(desk, failing, lambda _: HTTPStatus.SERVICE_UNAVAILABLE)
    evidence = desk.round().evidence
    assert evidence.conversations == 0 and evidence.warnings

    setattr(desk, failing, working)
    assert desk.round().evidence.conversations == 6


def test_prose_waits_for_the_judge_whose_gate_is_paid_for_once(desk, model):
    def judge(prompt):
        number = re.search(r"<input>question (\d+)", prompt)[1]
        answers = re.findall(r'<answer id="(\w)">(.*?)</answer>', prompt, re.S)
        right = (f"Your {say(number)}", f"The {say(number)}")
        return json.dumps({"worse": [id for id, text in answers if text not in right]})

    def say(question):
        return f"order {question.split()[-1]} is on its way, and will be with you in 3 days."

    desk.large, desk.small = (lambda q: f"Your {say(q)}"), (lambda q: f"The {say(q)}")
    desk.judge = lambda _: HTTPStatus.SERVICE_UNAVAILABLE
    desk.serve(6, share=0)
    assert desk.round().evidence.conversations == 0

    desk.judge = judge
    evidence = desk.round().evidence
    assert (evidence.conversations, evidence.warnings) == (6, [])
    desk.serve(2)
    model.requests.clear()
    round = desk.round()
    assert (round.evidence.conversations, round.new_model_calls) == (8, len(model.requests))
    assert sum("<answer" in request.last for request in model.requests) == 2


def test_a_history_from_before_plans_still_opens(desk):
    desk.serve(6)
    desk.round()
    with open_store(None).connect(write=True) as database:
        database.execute("DROP TABLE monitor_evidence")
        gone = '{"receipt": null, "evidence": null}'
        database.execute("UPDATE monitor_rounds SET round = json_merge_patch(round, ?)", [gone])

    assert "Verdicts over time" in overview(open_store(None), None)
    desk.serve(6, share=0)
    assert desk.round().evidence.conversations == 6


def test_its_report_does_not_advise_a_deletion_that_it_has_not_rehearsed(site, ask):
    unread = tracemask.component("unread")(lambda question: ask(f"Muse on {question}"))

    def answer(question):
        unread(question)
        return question

    site.serve(answer)
    site.monitor(answer).run_round()
    [row] = open_store(None).rows("SELECT report FROM audits")
    report = AuditResult.model_validate_json(row["report"])

    assert report.removable == ["unread"]
    said = f"{advice.to_do(report)} {wording.conclusion(report)} {wording.lead(report)}"
    assert "Confirm it with `tracemask audit`" in said
    assert not re.search("Delete it|Remove unread|can go", said)
