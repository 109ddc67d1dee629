"""Case files as people save them."""

import json
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

from tracemask import Case, UsageError
from tracemask._apps.casefiles import read_cases, read_values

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
    "fenced.csv": f"```csv\n{table()}```\n",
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
        ("a.json", "[" * 5000 + "]" * 5000, ", line 1: the value nests more than 50 levels deep"),
        ("a.json", "[]", ": the file holds no cases"),
        ("a.csv", "input\n", ": the file holds no cases"),
        ("a.csv", "topic\na", ", line 1: no column is named 'input'"),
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


HISTORY = {"id": 1, "input": "And its price?", "chat_history": ["Tell me about the X1"]}


def test_a_key_that_the_app_is_not_given_is_named_with_the_way_to_give_it(caplog):
    assert read("c.jsonl", json.dumps(HISTORY)) == [Case("And its price?", "1")]
    assert "not given 'chat_history'" in caplog.text
    assert "--input-keys input,chat_history" in caplog.text


def test_input_keys_make_the_input_a_dict(cli, caplog):
    Path("c.jsonl").write_text(json.dumps(HISTORY))
    Path("c.csv").write_text("Cases\nCompany;Date\nACME;2026-01-05\n")
    Path("app.py").write_text("def app(case): return case['chat_history'][0]")
    cli("record app.py:app --inputs c.jsonl --input-keys input,chat_history")
    assert read_cases("c.csv", input_keys="company,date") == [
        Case({"company": "ACME", "date": "2026-01-05"})
    ]
    assert "not given" not in caplog.text
    with pytest.raises(UsageError, match="no case has 'history'"):
        read_cases("c.jsonl", input_keys="input,history")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_its_flag_and_read_with_it(encoding):
    with pytest.raises(UsageError, match="--encoding cp1252"):
        read("c.csv", table().encode(encoding))
    assert read_cases("c.csv", encoding=encoding) == CASES
    with pytest.raises(UsageError, match="no encoding 'morse'"):
        read_cases("c.csv", encoding="morse")


def test_a_workbook_reads_as_the_clean_file_does():
    book = openpyxl.Workbook()
    book.active.append(["Notes on the cases"])
    sheet = book.create_sheet("Cases")
    rows = [
        ["My cases"],
        [],
        ["ID", "Input", "Expected"],
        *(list(row.values()) for row in ROWS),
        [],
    ]
    for row in [*rows, [3, datetime(2026, 1, 31)]]:
        sheet.append(row)
    book.save("c.xlsx")
    assert read_cases("c.xlsx") == [*CASES, Case("2026-01-31", "3")]
    book.copy_worksheet(sheet)
    book.save("c.xlsx")
    with pytest.raises(UsageError, match=r"several sheets hold cases \(Cases, Cases Copy\)"):
        read_cases("c.xlsx")
    with pytest.raises(UsageError, match=r"no \.xlsx workbook"):
        read("c.xlsx", table())


def test_yaml_keeps_what_only_looks_like_a_number_or_a_flag():
    Path("c.yaml").write_text("- [no, 12:30, 010, 1_000, 2026-01-31, true, 10, 0.5, null]")
    typed = ["no", "12:30", "010", "1_000", "2026-01-31", True, 10, 0.5, None]
    assert read_values("c.yaml") == [(1, typed)]
