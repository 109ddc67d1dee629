import json
import re
from pathlib import Path

import pytest
from kit import FEW, command

APP = """
from tracemask import component

@component
def writer(question):
    print("chatter")
    return f"[bold]<b>|\\x1b[2J About {question}"

@component
def critic(draft):
    return f"Fine: {draft}"

def answer(question):
    draft = writer(question)
    critic(draft)
    return draft

def shout(text):
    return text.upper() + "!"
"""
AUDIT = "audit shop.py:answer --inputs cases.jsonl --threshold 0.3 --confidence 0.8"


@pytest.fixture(autouse=True)
def shop():
    Path("shop.py").write_text(APP)
    Path("cases.jsonl").write_text("\n".join(json.dumps({"input": text}) for text in FEW))


def first_trace(cli):
    return cli.json("traces")[-1]["trace_id"]


def test_the_table_leads_with_the_conclusion_and_shows_a_change(cli):
    out = cli(AUDIT).out

    assert re.match(r"1 of 2 components can go: \d+% of time\nRemove critic\.", out)
    assert re.search(r"critic +dead +0/5", out)
    assert "With writer=null on trace" in out
    assert r"[bold]<b>|\x1b[2J About question" in out
    assert "chatter" not in out
    assert cli("report").out == out


def test_what_the_app_logs_in_replays_is_dropped(cli, own_log):
    logs = APP.replace('print("chatter")', 'import logging; logging.error("provider failed")')
    Path("shop.py").write_text(logs)

    cli(AUDIT)

    assert own_log.messages == ["provider failed"] * len(FEW)


def test_json_and_markdown(cli):
    cli(AUDIT, "--json", "r.json", "--markdown", "r.md")

    report = json.loads(Path("r.json").read_text())
    assert (report["schema_version"], report["removable"]) == (1, ["critic"])
    assert all({"name", "kind", "verdict", "reason"} <= c.keys() for c in report["components"])
    assert "| critic | dead | 0/5 |" in Path("r.md").read_text()
    assert r"\[bold\]&lt;b&gt;\|" in Path("r.md").read_text()
    assert json.loads(cli("report --json -").out) == report


@pytest.mark.parametrize(
    ("options", "code"),
    [("--fail-on dead", 1), ("--fail-on redundant", 0), ("--fail-on dead --keep critic", 0)],
)
def test_fail_on(cli, options, code):
    cli(f"{AUDIT} {options}", code=code)


def test_a_gate_that_could_not_have_failed_says_so(cli):
    errors = cli("audit shop.py:answer --inputs cases.jsonl --fail-on dead").err
    assert "The gate passed, but 6 inputs can show nothing dead. Record at least 65." in errors
    assert "The gate" not in cli(f"{AUDIT} --fail-on dead --keep critic").err


def test_settings_in_pyproject_yield_to_the_command_line(cli):
    settings = "inputs = 'cases.jsonl'\nthreshold = 0.3\nconfidence = 0.8\nfail-on = 'dead'"
    Path("pyproject.toml").write_text(f"[tool.tracemask]\nstore = 'kept'\n{settings}")

    cli("audit shop.py:answer", code=1)
    cli("audit shop.py:answer --threshold 0.05")
    assert Path("kept/traces.duckdb").exists()


def test_record_replay_show_and_sql(cli):
    assert "Recorded 6 traces of shop:answer" in cli("record shop:answer --inputs cases.jsonl").out
    trace = first_trace(cli)[:8]

    assert "The outcome is the same" in cli(f"replay shop.py:answer {trace} --mask critic").out
    shouted = cli(f"replay shop.py:answer {trace} --mask writer=shop.py:shout").out
    assert re.search("About question 0.*ABOUT QUESTION 0", shouted)
    assert re.search(r"writer.*in: question 0.*critic.*out: Fine", cli(f"show {trace}").out, re.S)
    query = "SELECT condition, changed FROM masked_vs_unmasked ORDER BY ALL"
    assert cli.json("sql", query) == [
        {"condition": "critic=null", "changed": False},
        {"condition": "writer=function", "changed": True},
    ]


def test_run_records_a_script_that_a_later_process_audits(cli):
    script = "\nif __name__ == '__main__':\n    import sys\n    [*map(answer, sys.argv[2:])]\n"
    Path("shop.py").write_text(APP.replace("def answer", "@component\ndef answer") + script)

    assert command("run", "shop.py", "--flag", *FEW).stdout == "chatter\n" * 6
    out = cli("audit shop.py:answer --threshold 0.3 --confidence 0.8 --json -").out
    assert json.loads(out)["removable"] == ["critic"]


@pytest.mark.parametrize(
    ("files", "line", "message"),
    [
        ({}, "audit shop.py", "as in shop.py:answer"),
        ({}, "audit shpo.py:answer", "There is no file shpo.py"),
        ({}, "audit shop.py:anser", "Did you mean 'answer'?"),
        ({"bad.py": "\nimport nothing"}, "audit bad.py:f", "'nothing' (bad.py, line 2)"),
        ({}, "audit shop.py:answer", "is empty"),
        ({}, "traces", "is empty"),
        ({}, "report", "is empty"),
        ({"cases.jsonl": '"a"\n{"input": \n"b"'}, AUDIT, "cases.jsonl, line 2"),
        ({".tracemask/FORMAT": "99"}, "traces", "from a newer version"),
        ({}, f"{AUDIT} --compare txet", "Did you mean 'text'?"),
        ({}, f"{AUDIT} --ignore (", "no regular expression"),
        ({}, f"{AUDIT} --fail-on daed", "Did you mean 'dead'?"),
        ({}, f"{AUDIT} --json no/r.json", "there is no folder no"),
        ({}, f"{AUDIT} --answer reply", "has no 'reply'"),
        ({"pyproject.toml": "[tool.tracemask]\nbugdet = 1"}, AUDIT, "Did you mean 'budget'?"),
        ({"pyproject.toml": "[tool.tracemask]\nbudget = 'x'"}, AUDIT, "budget: Input should be"),
        ({}, "prove htp", "Did you mean 'http'?"),
    ],
)
def test_bad_input_gets_exit_2_and_one_line(cli, files, line, message):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)

    out, errors = cli(line, code=2)

    assert (out, errors.count("\n")) == ("", 1)
    assert message in errors


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("replay shop.py:answer TRACE --mask critc", "Did you mean 'critic'?"),
        ("replay shop.py:answer TRACE --mask critic=nul", "Did you mean 'null'?"),
        ("show zzz", "No trace starts with 'zzz'"),
        ("report", "has no audit yet"),
        ("sql SELEC", "The query failed"),
        ("sql TRUNCATE/**/spans", "read-only"),
    ],
)
def test_bad_input_on_a_store_with_traces(cli, line, message):
    cli("record shop.py:answer --inputs cases.jsonl")

    errors = cli(line.replace("TRACE", first_trace(cli)), code=2).err
    assert errors.count("\n") == 1
    assert message in errors


def test_a_dry_run_prices_the_rest_and_saves_no_audit(cli):
    asking = APP.replace(
        "    return draft\n", "    return component('llm', kind='model')(shout)(draft)\n"
    )
    Path("shop.py").write_text(asking)
    cli("record shop.py:answer --inputs cases.jsonl")

    out = cli(f"{AUDIT} --dry-run").out

    assert out.splitlines()[0] == "Dry run: 1 of 3 components would need new model calls"
    assert "The rest should take about 12 model calls (price unknown) if writer" in out
    cli("report", code=2)


def test_a_judge_from_the_settings_that_fails_its_gate_exits_1(cli, model):
    Path("pyproject.toml").write_text("[tool.tracemask.judge]\nrubric = { warmth = 'It is kind.' }")
    model.script = lambda _: "warmth: 7"

    out = cli(f"{AUDIT} --judge-model scripted", code=1).out

    assert "No score counts: the judge scripted failed its gate" in out
    assert "warmth: It is kind." in model.requests[0].text


def test_the_quality_arm_and_the_controls_get_their_tables(cli):
    Path("shop.py").write_text(APP + "\ndef score(case, answer):\n    return 'About' in answer\n")

    out = cli(f"{AUDIT} --scorer shop.py:score --placebo --replicate --markdown -").out

    assert "| writer | helps | +1.00 |" in out
    assert "name one with --paraphraser" in out
    assert "| Replicated | First half | Second half |" in out
