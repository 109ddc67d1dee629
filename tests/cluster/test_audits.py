"""An audit on a cluster gives what a local one gives, or else a sentence."""

import os
import sys
from pathlib import Path

import pytest
from kit import FEW, QUICK, audited, command, spans

import tracemask
from tracemask import UsageError
from tracemask._replay.processes import connection

SHOP = """
import os
import httpx
from tracemask import component

# A header that differs in each process must not pass for a mask's doing.
client = httpx.Client(headers={"x-process": str(os.getpid())})

def ask(prompt):
    body = {"model": "m", "temperature": 0, "messages": [{"role": "user", "content": prompt}]}
    reply = client.post("URL/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]["content"]

@component
def draft(question):
    return ask(f"Write a short draft for {question}")

@component
def critic(text):
    return ask(f"Criticise {text}")

@component
def guard(question):
    return "fine"

@component
def notice_a():
    return "No refunds."

@component
def notice_b():
    return "No refunds."

def answer(question):
    print("what the app prints does no harm")
    if guard(question) == "abuse":
        return "No."
    text = draft(question)
    critic(text)
    first, second = notice_a(), notice_b()
    return ask(f"Polish {text}") + (first or second)
"""

REFUNDS = """
import os
from tracemask import component

@component
def amount(question):
    return question

@component(kind="tool")
def refund(amount):
    os.mkdir(f"FOLDER/{len(os.listdir('FOLDER'))}")
    return "refunded"

def answer(question):
    return refund(amount(question))
"""

GREETER = """
import os
from tracemask import component

@component
def greeting(question):
    return "Goodbye" if os.path.exists("rude") else "Hello"

def answer(question):
    return f"{greeting(question)}, {question}"
"""


@pytest.fixture
def shop(install, model):
    return install(SHOP.replace("URL", model.url))


def findings(report):
    return {c.name: (c.verdict, c.reason) for c in report.components}, report.removable


def test_two_workers_keep_to_the_commands_budget(cluster, install, model):
    app = install(SHOP.replace("URL", model.url) + "def answer(q): return ask(draft(q))[:9] + q")
    tracemask.record(app, FEW[:3])
    model.requests.clear()
    cluster.scale(2)
    options = f"--scheduler {cluster.address} --budget 5 --json -"

    done = command("audit", "shop.py:answer", *options.split())

    assert done.returncode == 0, done.stderr
    assert len(model.requests) == 5
    assert "the budget of 5 new calls is spent" in done.stdout


def test_a_lost_worker_changes_no_verdict_and_the_store_can_resume(cluster, shop, model):
    local = audited(shop, store="local")
    tracemask.record(shop, FEW)
    cluster.scale(2)
    echo, lives = model.script, [1]

    def script(request):
        if lives and lives.pop():
            cluster.kill_a_busy_worker()
        return echo(request)

    model.script = script
    report = tracemask.audit(shop, scheduler=cluster.address, **QUICK)

    assert len(cluster.workers) == 1
    assert findings(report) == findings(local)
    assert report.verdicts.items() >= {
        ("draft", "live"),
        ("critic", "dead"),
        ("guard", "dead"),
        ("notice_a", "redundant"),
    }
    assert "guard" not in report.removable
    assert not [file for folder in cluster.workers for file in folder.iterdir()]
    assert spans("source = 'new'") and spans("mask IS NOT NULL")
    model.requests.clear()
    assert findings(tracemask.audit(shop, budget=0, **QUICK)) == findings(local)
    assert not model.requests


def test_the_placebos_calls_are_stored_here(cluster, install, model):
    app = install(SHOP.replace("URL", model.url) + "def answer(q): return draft(q)")
    plain = "Here is a short and plain draft"
    model.script = lambda r: f"{plain} too" if r.text.startswith("Text:") else plain

    report = tracemask.audit(app, FEW[:3], scheduler=cluster.address, placebo=True, **QUICK)

    assert (report["draft"].placebo.tried, report["draft"].placebo.changed) == (3, 3)
    assert len(spans("name = 'tracemask.paraphraser'")) == 1


def test_verify_runs_the_edited_app_on_the_cluster(cluster, worker_folder, install, model):
    source = SHOP.replace("URL", model.url)
    source += "def answer(q): critic(q); return draft(q)\n"
    source += "def edited(q): return draft(q)\n"
    source += "def broken(q): return ask(f'Process {os.getpid()} says {q}')\n"
    tracemask.record(install(source), FEW)
    shop = sys.modules["shop"]
    model.requests.clear()

    here = tracemask.verify(shop.edited)
    there = tracemask.verify(shop.edited, scheduler=cluster.address)

    assert (there.verdict, there.saving) == (here.verdict, here.saving)
    assert there.saving > 0.3 and not model.requests

    assert tracemask.verify(shop.broken, scheduler=cluster.address).verdict == "different"
    assert model.requests
    assert not any(f"Process {os.getpid()} " in request.text for request in model.requests)


def test_a_tools_writes_are_withheld_on_a_worker(cluster, install, tmp_path):
    (refunds := tmp_path / "refunds").mkdir()
    app = install(REFUNDS.replace("FOLDER", str(refunds)))

    report = audited(app, scheduler=cluster.address, answer=lambda r: r)

    assert len(list(refunds.iterdir())) == len(FEW)
    assert report.verdicts["amount"] == "live"


@pytest.mark.parametrize(
    ("files", "sentence"),
    [
        ({"shop.py": GREETER + "# edited"}, r"has another version of .*shop\.py"),
        ({"shop.py": "import absent"}, "cannot load the app: shop does not import: .*'absent'"),
        ({"shop.py": "import os; os._exit(3)"}, r"lost the process .* \(exit code 3\)"),
        ({"shop.py": GREETER, "rude": ""}, "does not replay trace .* 'Goodbye, question"),
        (
            {"wrapt-0.1.dist-info/METADATA": "Name: wrapt\nVersion: 0.1\n"},
            "has wrapt 0.1, but this machine has",
        ),
    ],
    ids=["other code", "no import", "crash", "other settings", "other package"],
)
def test_an_unfit_worker_ends_the_audit(
    cluster, worker_folder, install, monkeypatch, files, sentence
):
    monkeypatch.setattr(connection, "_ATTEMPTS", 2)
    for name, text in files.items():
        (worker_folder / name).parent.mkdir(exist_ok=True)
        (worker_folder / name).write_text(text)

    with pytest.raises(UsageError, match=f"The worker at tcp://127.0.0.1:\\d+ {sentence}"):
        audited(install(GREETER), scheduler=cluster.address)


def test_a_worker_that_goes_astray_after_the_traces_were_checked_is_caught(
    cluster, worker_folder, install
):
    (worker_folder / "shop.py").write_text(GREETER)

    def scorer(case, answer):  # first called between the unmasked replays and the masked ones
        Path(worker_folder, "rude").touch()
        return 1.0

    with pytest.raises(UsageError, match="does not replay trace"):
        audited(install(GREETER), scheduler=cluster.address, scorer=scorer)
    assert not spans("mask IS NOT NULL")
