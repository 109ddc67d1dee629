import re
import socket

import pytest
from kit import QUICK, ROOT, audited, command, example

import tracemask


def test_all_of_the_tutorial_crew_is_live_and_only_the_model_is_called(model, monkeypatch):
    hosts, resolve = set(), socket.getaddrinfo

    def only_loopback(host, *args, **kwargs):
        hosts.add(host)
        if host != "127.0.0.1":
            raise OSError("this test has no network")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setenv("MODEL", "a-model-nobody-knows")
    app, cases = example("crewai/researcher_writer")
    report = tracemask.audit(app["crew"], cases[:6], **QUICK)

    assert report.verdicts == {"research": "live", "write": "live"}
    assert hosts == {"127.0.0.1"}
    assert {request.body["model"] for request in model.requests} == {"a-model-nobody-knows"}


def clerk(request):
    found = re.search(r"Order \d+ is [^.]*\.", request.text)
    return "Calm." if "Analyst" in request.text else found[0] if found else "I cannot tell."


@pytest.mark.slow
def test_the_support_desks_waste_is_found(model, monkeypatch):
    model.script = clerk
    app, cases = example("crewai/support_desk")

    # Or each run opens a vector database that it never uses. tests/docs runs the Flow as it is.
    monkeypatch.setattr(app["SupportDesk"], "_skip_auto_memory", True, raising=False)

    report = audited(app["SupportDesk"], cases[:6])

    dead = {"mood", "company_news"}
    live = {"find_order", "reply", "draft", "proofread"}
    assert report.verdicts == dict.fromkeys(dead, "dead") | dict.fromkeys(live, "live")
    assert set(report.removable) == dead
    assert report["mood"].new_model_calls == 0
    assert "skipping it changes nothing" in report["proofread"].reason


def test_another_process_replays_what_this_one_recorded(model):
    app, cases = example("crewai/researcher_writer")
    *_, trace = tracemask.record(app["crew"], cases[:2])
    model.requests.clear()
    target = f"{ROOT}/examples/crewai/researcher_writer.py:crew"
    done = command("replay", target, trace, "--mask", "write")

    assert done.returncode == 0, done.stderr
    assert "honey bees" in done.stdout and "masked]" in done.stdout
    assert not model.requests
