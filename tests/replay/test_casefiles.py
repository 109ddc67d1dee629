"""Case files as people save them."""

import json
from pathlib import Path

import pytest

from tracemask import Case, UsageError
from tracemask._apps.casefiles import read_cases

CASES = [Case('Say "hi"; then, stop', "1", "hi"), Case("Où?\nIci", "2", "là")]
ROWS = [{"id": int(case.id), "input": case.input, "expected": case.expected} for case in CASES]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


def table(delimiter=",", header=("id", "input", "expected")):
    rows = [header, ("1", '"Say ""hi""; then, stop"', "hi"), ("2", '"Où?\nIci"', "là")]
    return "".join(delimiter.join(row) + "\n" for row in rows)


def read(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cases(name)


FILES = {
    "plain.jsonl": "\n".join(LINES),
    "blank lines.jsonl": "\n" + "\n \n".join(LINES) + "\n\n",
    "capitals.jsonl": "\n".join(LINES).replace('"input"', '"Input"'),
    "pretty.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "really json.jsonl": json.dumps(ROWS),
    "really jsonl.json": "\n".join(LINES),
    "plain.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"tags": ["a"], "cases": ROWS}),
    "json.txt": json.dumps(ROWS),
    "plain.csv": table(),
    "semicolons.CSV": table(";"),
    "tabs.tsv": table("\t"),
    "spaced.csv": table(", ", ("ID", "Input ", "Expected")),
    "excel.csv": "sep=;\nMy cases;;\n\n" + table(";") + ";;\n",
    "extra column.csv": table(header=("id", "input", "expected", "notes")),
    "header again.csv": table() + "id,input,expected\n",
}


@pytest.mark.parametrize("name", FILES)
def test_each_form_reads_as_the_clean_file_does(name):
    assert read(name, FILES[name]) == CASES
    assert read(name, "\ufeff" + FILES[name].replace("\n", "\r\n")) == CASES


@pytest.mark.parametrize(
    ("name", "content", "inputs"),
    [
        ("a.jsonl", '"one"\n[1, 2]\n', ["one", [1, 2]]),
        ("a.jsonl", "[1, 2]\n", [[1, 2]]),
        ("a.jsonl", '{"topic": "tea"}\n', [{"topic": "tea"}]),
        ("a.jsonl", '"a\u2028b"\n', ["a\u2028b"]),
        ("a.json", '["one", "two"]', ["one", "two"]),
        ("a.json", '{"input": [0]}', [[0]]),
        (
            "a.csv",
            'input\nHello, you\n"Hamlet" is by whom?\n',
            ["Hello, you", '"Hamlet" is by whom?'],
        ),
        ("a.csv", "input,category\n007,a\nNA,b\n", ["007", "NA"]),
    ],
)
def test_inputs_are_taken_as_written(name, content, inputs):
    assert [case.input for case in read(name, content)] == inputs


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '"a"\n\n{"input": "b"\n"c"', ", line 3: this is not valid JSON"),
        (
            "a.jsonl",
            '```jsonl\n"a"\n```',
            ", line 1: this is not valid JSON (Expecting value at '```jsonl')",
        ),
        (
            "a.json",
            '[\n"a",\n// old\n"b"]',
            ", line 3: this is not valid JSON (Expecting value at '// old')",
        ),
        ("a.jsonl", '"a" "b"', ", line 1: this is not valid JSON (more text follows"),
        ("a.jsonl", '{"input": "a"}\n{"imput": "b"}', ", line 2: this object has no 'input'"),
        ("a.json", '[{"input": "a"},\n {"input": " "}]', ", line 2: the input is empty"),
        ("a.json", '{"a": [1], "b": [2]}', ": the object holds several lists (a, b)"),
        ("a.json", "[" * 5000, ", line 1: the value nests more than 50 levels deep"),
        ("a.json", "[]", ": the file holds no cases"),
        ("a.csv", "input\n", ": the file holds no cases"),
        ("a.csv", "question\na", ", line 1: no column is named 'input'"),
        ("a.csv", "input,Input\na,b", ", line 1: 'input' is given twice"),
        ("a.csv", "id,input\n1,a\n1,b", ", line 3: the id '1' is also on line 2"),
        ("a.csv", "id,input\n1,a, b", ", line 2: the row has 3 cells and the header 2"),
        ("a.csv", 'id,input\n1,"a\n2,b\n', ", line 2: a double quote opens a cell"),
        ("a.csv", "input\ncafé".encode("cp1252"), ", line 2: this is not UTF-8 text"),
        ("a.csv", "input\na".encode("utf-16"), ", line 1: this is not UTF-8 text"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_fault_is_named_with_its_line(name, content, message):
    with pytest.raises(UsageError) as raised:
        read(name, content)
    assert str(raised.value).startswith(name + message)


def test_a_missing_file_is_named():
    with pytest.raises(UsageError, match=r"none\.csv: there is no such file"):
        read_cases("none.csv")
