import json
import os
import re
import shlex
from pathlib import Path

import pytest
from docs_kit import blocks, is_shown_in
from kit import ROOT, command


def test_the_demo_finds_its_planted_waste_and_says_where_its_replies_come_from(tmp_path):
    wide = os.environ | {"TMPDIR": str(tmp_path), "COLUMNS": "250"}
    done = command("demo", "--json", "plan.json", env=wide)

    assert done.returncode == 0
    assert json.loads(Path("plan.json").read_text())["confirmed"]
    assert "SmolLM2" in done.stdout
    assert is_shown_in(*blocks("README.md", "text"), done.stdout)
    assert "Warning" not in done.stdout
    assert not Path(".tracemask").exists()
    replay = shlex.split(re.search(r"tracemask replay .*", done.stdout)[0])
    assert "The outcome is the same. 0 new model calls" in command(*replay[1:]).stdout
    audit = shlex.split(re.search(r"`tracemask (audit .*)`", done.stdout)[1])
    report = json.loads(command(*audit, "--json", "-").stdout)
    assert {c["name"]: c["verdict"] for c in report["components"]} == {
        "order_by_regex": "redundant",
        "order_by_model": "redundant",
        "search_blog": "dead",
        "look_up_order": "live",
        "delivery_day": "live",
        "greeting": "live",
        "critic": "dead",
    }
    assert (ROOT / "tracemask/_demo/replies.json").stat().st_size < 1_000_000


@pytest.mark.slow
def test_live_asks_the_endpoint(cli, model):
    model.script = lambda _: "Nothing to say."

    out = cli("demo --live --model scripted --store traces").out

    assert "The replies came from scripted at 127.0.0.1" in out
    assert "tracemask replay" not in out
    assert len(model.requests) >= 4 * 70
