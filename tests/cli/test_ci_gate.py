"""The gate for a user's CI: the baseline, and the pytest plugin."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from kit import FEW

APP = """
import os
from openai import OpenAI
from tracemask import component

client = OpenAI(max_retries=0)

@component
def writer(question):
    messages = [{"role": "user", "content": question}]
    reply = client.chat.completions.create(model="m", messages=messages)
    return reply.choices[0].message.content

old, new = (component(name)(str.upper) for name in ("old", "new"))

def answer(question):
    old(question)
    if os.getenv("GROWN"):
        new(question)
    return writer(question)
"""
TESTS = """
import pytest

QUICK = {"threshold": 0.3, "confidence": 0.8}

def test_plain(assert_no_dead_components):
    assert_no_dead_components("grown.py:answer", "traces", **QUICK)

def test_kept(assert_no_dead_components):
    assert assert_no_dead_components("grown.py:answer", "traces", keep="old", **QUICK).valid

def test_baseline(assert_no_dead_components):
    assert_no_dead_components("grown.py:answer", "traces", baseline="earlier.json", **QUICK)

def test_too_few(assert_no_dead_components):
    assert_no_dead_components("grown.py:answer", "traces")
"""
AUDIT = "audit grown.py:answer --inputs cases.json --store traces --threshold 0.3 --confidence 0.8"


@pytest.fixture
def project(model):
    Path("grown.py").write_text(APP)
    Path("cases.json").write_text(json.dumps([*FEW, "=HYPERLINK(1)"]))


@pytest.fixture
def earlier_audit(cli, project):
    cli(f"{AUDIT} --json earlier.json")


def test_a_baseline_fails_only_on_new_waste(earlier_audit, cli, monkeypatch):
    cli(f"{AUDIT} --baseline earlier.json")
    monkeypatch.setenv("GROWN", "1")

    for options in ("", "--fail-on dead"):
        errors = cli(f"{AUDIT} --baseline earlier.json {options}", code=1).err
        assert errors.splitlines()[-1] == "The gate failed: new is dead, unlike in the baseline."
    for no_report in ("cases.json", "none.json"):
        cli(f"{AUDIT} --baseline {no_report}", code=2)


def test_the_plugin_runs_from_a_committed_store_with_no_key(earlier_audit, model):
    Path("test_waste.py").write_text(TESTS)
    before = {file: file.read_bytes() for file in Path("traces").rglob("*") if file.is_file()}
    model.requests.clear()
    environment = {name: value for name, value in os.environ.items() if "API_KEY" not in name}

    line = [sys.executable, "-m", "pytest", "-q", "--tb=line"]
    out = subprocess.run(line, env=environment, capture_output=True, text=True).stdout

    assert out.startswith("F..F")
    assert "old is dead: dropping it changed no later request" in out
    assert "7 inputs can show nothing dead. Record at least 65." in out
    assert model.requests == []
    assert {file: file.read_bytes() for file in before} == before


def test_recorded_text_is_no_formula_in_csv(project, cli):
    cli("record grown.py:answer --inputs cases.json --store traces")
    query = "SELECT input ->> '$' AS input, -1 AS number FROM traces ORDER BY 1 LIMIT 1"

    out = cli("sql --store traces --csv", query).out

    assert list(csv.reader(io.StringIO(out))) == [["input", "number"], ["'=HYPERLINK(1)", "-1"]]
