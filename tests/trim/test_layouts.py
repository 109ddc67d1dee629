"""Edits to calls, signatures and lists, in the layouts that real code has."""

import ast
import subprocess
from itertools import combinations
from pathlib import Path

import pytest

from tracemask._trim.patching.files import SourceFile, edited, unified
from tracemask._trim.patching.items import Items

HOLDERS = ast.Call | ast.Dict | ast.List | ast.Tuple | ast.BinOp | ast.FunctionDef


def changed(code, without=(), added=()):
    """The code's file and splices, with the items named so deleted from its outermost holder."""
    Path("app.py").write_bytes(code.encode())
    file = SourceFile(Path("app.py"), "app.py")
    holder = next(node for node in file.nodes if isinstance(node, HOLDERS))
    gone = [node for node in file.nodes if vars(node).get("id") in set(without)]
    return file, Items(file, holder).edited(gone, added)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "without", "added", "new"),
    [
        ("f()", "", ["n=1"], "f(n=1)"),
        ("f('é', (a))  # (x)", "", ["n=1"], "f('é', (a), n=1)  # (x)"),
        ("f(\n\tk=a,  # of a)\n)", "", ["n=1"], "f(\n\tk=a,  # of a)\n\tn=1,\n)"),
        ("f(\n  k=a  # of a\n)\n", "", ["n=1"], "f(\n  k=a,  # of a\n  n=1,\n)\n"),
        ("f(j=a,\n  k=b)", "", ["n=1"], "f(j=a,\n  k=b,\n  n=1)"),
        ("{1: (\n  a  # c\n)}", "", ["2: 3"], "{1: (\n  a  # c\n), 2: 3}"),
        ("f(i=a, j=b, k=c)", "bc", ["n=1"], "f(i=a, n=1)"),
        ("f(k=a)", "a", ["n=1"], "f(n=1)"),
        ("[\n  a,  # of a\n  b,  # of b\n]", "b", [], "[\n  a,  # of a\n]"),
        ("[\n  a,  # of a\n  # of b\n  b\n]", "a", [], "[\n  # of b\n  b\n]"),
        ("[(a), (b or c)]", "a", [], "[(b or c)]"),
        ("{1: a, **b}", "a", [], "{**b}"),
        ("x = (a, b)", "a", [], "x = (b,)"),
        ("x = (a), (b)", "b", [], "x = (a),"),
        ("x = (a) | (b)  # c", "b", [], "x = (a)  # c"),
        ("(\n  a  # of a\n  | b  # of b\n)", "b", [], "(\n  a  # of a\n)"),
        ("def f(a, /): ...", "", ["n=1"], "def f(a, /, n=1): ..."),
        ("def f(a=(1)) -> (int): ...", "", ["**k"], "def f(a=(1), **k) -> (int): ..."),
        ("def f(\n  a,  # b: c\n): ...", "", ["**k"], "def f(\n  a,  # b: c\n  **k,\n): ..."),
    ],
)
def test_an_item_comes_or_goes_and_the_rest_stays(old, without, added, new, newline):
    _, splices = changed(old.replace("\n", newline), without, added)
    Path("edit.patch").write_bytes(unified(splices).encode())
    subprocess.run(["git", "apply", "edit.patch"], check=True, capture_output=True)
    assert Path("app.py").read_bytes().decode() == new.replace("\n", newline)


@pytest.mark.parametrize("added", [[], ["n", "m"]])
@pytest.mark.parametrize("end", ["", ",", "\n", ",  # (end), #\n"])
@pytest.mark.parametrize("gap", [", ", ",\n ", ",  # so, (it)\n\t", "\n , ", " ,\\\n "])
@pytest.mark.parametrize("start", ["", "\n "])
def test_any_items_can_go_from_any_layout(start, gap, end, added):
    code = f"f({start}{gap.join(['a', '(b)', '( c  # (of c),' + chr(10) + ')'])}{end})"
    for without in (each for size in range(4) for each in combinations("abc", size)):
        file, splices = changed(code, without, added)
        call = ast.parse(edited(splices).get(file, code), mode="eval").body
        assert [each.id for each in call.args] == [*(n for n in "abc" if n not in without), *added]
