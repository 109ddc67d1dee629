"""Proposals that change one literal, or one passage, wherever the app keeps it."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator, Sequence

from tracemask._trim.patching.files import Hunk, SourceFile, Splice
from tracemask._trim.patching.project import Place, Project, assigned_by, name_read_by

_HOPS = 4
# Around a value in a YAML, TOML, JSON or INI file.
_KEY = r"""^[ \t-]*["']?([\w-]+)["']?\s*[:=]\s*["']?(?:\w+/)?"""
_END = r"""["']?[ \t]*(?:[,#\r\n]|\Z)"""
_GAP = r"""(?:\s|\\[nt\r\n]|["']\s*\n\s*f?["'])+"""
"""What may stand for white space in a literal or a YAML text, such as the seam of two strings."""


def spelt(value: object) -> str:
    """A JSON value as Python."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{spelt(k)}: {spelt(each)}" for k, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(spelt, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def changing(
    project: Project, near: Sequence[Place], old: int | str, new: int | str
) -> Iterator[Hunk]:
    """Yield a change of each literal that spells `old`, those that `near` leads to first."""
    reached = dict.fromkeys(each for _, each in _reached(project, near))
    elsewhere = (Place(file, node) for file in project.code for node in file.nodes)
    in_code = [each for each in dict.fromkeys([*reached, *elsewhere]) if _spells(each.node, old)]
    in_code = [each for each in in_code if project.is_tried(each)]
    yield from (changed(each, old, new) for each in in_code if each in reached)
    setting = re.compile(f"{_KEY}({re.escape(str(old))}){_END}", re.MULTILINE)
    named = {name_read_by(each.node) for each in reached}
    in_data = [(file, found) for file in project.data for found in setting.finditer(file.text)]
    for file, found in sorted(in_data, key=lambda each: each[1][1] not in named):
        if project.is_key_tried(found[1]):
            yield (Splice(file, *found.span(2), str(new)),)
    yield from (changed(each, old, new) for each in in_code if each not in reached)


def nearest(project: Project, near: Sequence[Place], value: int) -> Iterator[tuple[int, Place]]:
    """Yield the tried literals of a value that `near` leads to, each after its distance."""
    seen: set[Place] = set()
    for hops, each in _reached(project, near):
        if _spells(each.node, value) and each not in seen and project.is_tried(each):
            seen.add(each)
            yield hops, each


def _spells(node: ast.AST, old: int | str) -> bool:
    """Whether it is the value, the value as text, or a model's name after its provider's."""
    if not isinstance(node, ast.Constant) or isinstance(node.value, bool):
        return False
    return re.fullmatch(rf"([\w-]+[/:])?{re.escape(str(old))}", str(node.value)) is not None


def changed(literal: Place, old: int | str, new: int | str) -> Hunk:
    before, _, after = literal.source.rpartition(str(old))
    return (literal.file.replacing(literal.node, f"{before}{new}{after}"),)


def _reached(project: Project, near: Sequence[Place]) -> Iterator[tuple[int, Place]]:
    """Yield the nodes in these places, then in the definitions that they name, and so on.

    Each comes after the number of names that led to it.
    """
    seen: set[str] = set()
    for hops in range(_HOPS):
        own = [Place(file, node) for file, whole in near for node in ast.walk(whole)]
        yield from ((hops, each) for each in own)
        names = {name for each in own if (name := name_read_by(each.node))} - seen
        seen |= names
        near = [
            Place(file, node)
            for file in project.code
            for node in file.nodes
            if isinstance(node, ast.stmt)
            and names.intersection([*assigned_by(node), vars(node).get("name")])
        ]


def passages(project: Project, text: str) -> Iterator[Splice]:
    """Yield each range of a tried literal, or of a prompt file, that reads as this text."""
    pattern = re.compile(_GAP.join("".join(map(_as_written, word)) for word in text.split()))
    for file in (*project.code, *project.data):
        for found in pattern.finditer(file.text):
            if not file.tree or _is_in_tried_literal(project, file, found.start()):
                yield Splice(file, *found.span(), found[0])


def _as_written(character: str) -> str:
    """A pattern for a character in a literal, where a quote may be escaped and a brace doubled."""
    plain = re.escape(character)
    return (
        rf"\\?{plain}" if character in "\"'" else f"{plain}{plain}?" if character in "{}" else plain
    )


def _is_in_tried_literal(project: Project, file: SourceFile, offset: int) -> bool:
    texts = (n for n in file.nodes if isinstance(n, ast.Constant | ast.JoinedStr))
    holding = (node for node in texts if offset in range(*file.span(node)))
    return any(project.is_tried(Place(file, node)) for node in list(holding)[:1])


def without_passage(project: Project, text: str) -> Iterator[Hunk]:
    """Yield deletions of a passage, with the blank lines after it or else with those before."""
    for found in passages(project, text):
        source, (file, start, end, _) = found.file.text, found
        after = re.compile(r"(?:[ \t]*(?:\r?\n|\\n))*[ \t]*").match(source, end)
        before = re.search(r"(?:(?:\r?\n|\\n)[ \t]*)*\Z", source[max(start - 80, 0) : start])
        if after and after[0].strip(" \t"):
            yield (Splice(file, start, after.end(), ""),)
        yield (Splice(file, start - len(before[0] if before else ""), end, ""),)


def adding_after(project: Project, text: str, added: str) -> Iterator[Hunk]:
    """Yield insertions of a paragraph after a fixed text, and any white space that it ends in."""
    spaces = re.compile(rf"(?:\r\n|\s|\\[nt]){{0,{len(text) - len(text.rstrip())}}}")
    for file, _, end, _ in passages(project, text):
        indent = re.match(r"[ \t]*", file.text[file.text.rfind("\n", 0, end) + 1 :])
        trailing = spaces.match(file.text, end)
        gap = r"\n\n" if file.tree else file.newline * 2 + (indent[0] if indent else "")
        yield (file.inserting(trailing.end() if trailing else end, gap + added),)
