"""Data sets in other tools' layouts: the app gets the question, and never the reference."""

import csv
import json
from pathlib import Path

import pytest

from tracemask import Case, UsageError
from tracemask._apps.casefiles import read_cases

Q, A = "When do you open?", "At nine."
ASKED, ANSWER = {"role": "user", "content": Q}, {"role": "assistant", "content": A}
SYSTEM = {"role": "system", "content": "Give our hours."}
TOOL_USE = [{"role": "assistant", "tool_calls": []}, {"role": "tool", "content": "9"}]
SHARED = [{"from": "human", "value": Q}, {"from": "gpt", "value": A}]
LANGSMITH = {"inputs": {"q": Q}, "outputs": {"a": A}}


def read(row, suffix=".jsonl", dump=json.dumps, **settings):
    file = Path(f"set{suffix}")
    with file.open("w", newline="") as out:
        if suffix == ".csv":
            cells = [cell if isinstance(cell, str) else dump(cell) for cell in row.values()]
            csv.writer(out).writerows([row, cells])
        else:
            json.dump(row, out)
    [case] = read_cases(file, **settings)
    return case


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv"])
@pytest.mark.parametrize(
    ("row", "input"),
    [
        (LANGSMITH, {"q": Q}),
        ({"inputs": {"messages": [ASKED]}, "outputs": {"a": A}}, {"messages": [ASKED]}),
        ({"messages": [ASKED, *TOOL_USE, ANSWER]}, {"messages": [ASKED]}),
        ({"messages": [ASKED], "expected": A}, {"messages": [ASKED]}),
        ({"conversations": SHARED}, {"messages": [ASKED]}),
        ({"messages": [SYSTEM, ANSWER]}, {"messages": [SYSTEM]}),
        ({"inputs": {"q": Q}, "outputs": {"messages": [ASKED, ANSWER]}}, {"q": Q}),
        ({"user_input": Q, "response": "Ten", "reference_contexts": ["9"], "reference": A}, Q),
        ({"question": Q, "answer": "Ten", "ground_truth": A}, Q),
        ({"input": Q, "actual_output": "Ten", "context": ["9"], "expected_output": A}, Q),
        ({"Question": Q, "Answer": A}, Q),
        ({"User Input": Q, "Ground Truth": A}, Q),
    ],
)
def test_the_reference_becomes_expected_and_is_never_advised(caplog, suffix, row, input):
    assert read(row, suffix) == Case(input, expected=A)
    assert "pass --input-keys" not in caplog.text


@pytest.mark.parametrize("names", ["inputs.q outputs.a", "input_q output_a"])
def test_spread_columns_are_gathered(names):
    row = dict(zip(names.split(), (Q, A), strict=True))
    assert read(row, ".csv") == Case({"q": Q}, expected=A)


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
@pytest.mark.parametrize(
    ("row", "settings", "input"),
    [
        ({"Frage": Q, "Antwort": A}, {"input_column": "frage", "expected_column": "Antwort"}, Q),
        (LANGSMITH, {"input_column": "inputs.q"}, Q),
        ({"conversations": SHARED}, {"input_column": "conversations.-1.content"}, Q),
        ({"user_input": Q, "reference": A}, {"input_keys": "user_input"}, {"user_input": Q}),
    ],
)
def test_columns_can_be_named(suffix, row, settings, input):
    assert read(row, suffix, **settings) == Case(input, expected=A)


@pytest.mark.parametrize(
    "row", [{"question": Q}, {"user_input": Q, "id": 1}, {"messages": [ASKED]}, {}]
)
def test_an_object_without_a_reference_is_itself_the_input(caplog, row):
    assert (read(row), caplog.text) == (Case(row), "")


def test_input_keys_still_give_the_app_whatever_they_name():
    row = {"question": Q, "answer": A}
    assert read(row, input_keys="question,answer") == Case(row)


def test_what_is_ambiguous_is_said_with_its_flag(caplog):
    assert read({"topic": Q, "reference": A}).input == {"topic": Q, "reference": A}
    assert "--input-keys topic" in caplog.text
    assert read({"input": [ASKED, ANSWER]}).input == [ASKED, ANSWER]
    assert "ends in the assistant's answer" in caplog.text
    assert read({"user_input": Q, "response": A}) == Case(Q)
    assert "--expected-column" in caplog.text
    with pytest.raises(UsageError, match="'question' or 'query'; pass --input-column"):
        read({"question": Q, "query": "SELECT 9", "answer": A})
    with pytest.raises(UsageError, match=r"no column is named 'input'.*--input-column"):
        read({"text": Q, "kind": "question"}, ".csv")


@pytest.mark.parametrize("dump", [json.dumps, repr])
def test_json_in_a_cell_is_read_or_said_to_be_text(caplog, dump):
    assert read({"input": [ASKED]}, ".csv", dump).input == [ASKED]
    assert read({"input": {"q": Q}}, ".csv", dump, json_columns="input").input == {"q": Q}
    assert not caplog.text
    assert read({"input": {"q": Q}}, ".csv", dump).input == dump({"q": Q})
    assert "--json-columns input" in caplog.text
