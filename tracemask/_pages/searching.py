"""Finding the traces that hold a text, as a page shows it and not as the store spells it."""

from __future__ import annotations

import json
import re

from tracemask._report.wording import printable
from tracemask._values.content import readable
from tracemask_collector.store import Store

_LONGEST_QUERY = 500
_MOST_WORDS = 8
_GAP = r"(?:\s|\\+[nrt])"
_PIECE = re.compile(r"\\+x[01789][0-9a-f]|\\+|\s*[,:{}\[\]]\s*|\s+|.", re.DOTALL)
_ADDED_BY_A_ROW = re.compile(r"^(?:→|caught(?= \w+:| HTTP \d)) (?=\S)|(?<=.)…$")
_RECORDED_BETWEEN = "baseline_id IS NULL AND start_ns BETWEEN ? AND ?"


def traces_with(store: Store, text: str, start_ns: int, end_ns: int) -> set[str]:
    """Return the ids of the recordings between two times that hold `text`, in any letter case."""
    text = _ADDED_BY_A_ROW.sub("", text)[:_LONGEST_QUERY]
    rows = store.rows(
        f"""
        SELECT DISTINCT trace_id FROM spans WHERE {_RECORDED_BETWEEN}
            AND regexp_matches(concat_ws(' ', name, input, output, error, attributes), ?, 'i')
        """,
        [start_ns, end_ns, "".join(map(_pattern, _PIECE.findall(text)))],
    )
    found = {row["trace_id"] for row in rows}
    return found | _with_objects(store, text, start_ns, end_ns) if is_like_json(text) else found


def is_like_json(text: str) -> bool:
    """Whether it may be part of an object or a list. Such a search is slower."""
    return bool(re.search(r'[{}\[\]]|"\s*[:,]', text))


def _pattern(piece: str) -> str:
    """Match a piece of text as it is, in compact or indented JSON, and in JSON inside JSON."""
    if control := re.fullmatch(r"\\+x(..)", piece):  # as a page shows a control character
        return rf"(?:\\+(?:x|u00){control[1]}|\x{control[1]})"
    if piece[0] == "\\":
        return r"\\+"
    if piece.isspace():
        return f"{_GAP}+"
    if (sign := piece.strip()) in ",:{}[]":
        return rf"{_GAP}*\{sign}{_GAP}*"
    escaped = json.dumps(piece)[1:-1].replace("\\", r"\\+")
    plain = rf"\x{{{ord(piece):x}}}"
    return plain if escaped == piece else f"(?:{plain}|{escaped})"


def _with_objects(store: Store, text: str, start_ns: int, end_ns: int) -> set[str]:
    """Search the values that are stored with their classes, which a page leaves out.

    Only those that have the text's longest words are read.
    """
    words = sorted(set(re.findall("[a-z0-9]+", text.lower())), key=len)[-_MOST_WORDS:]
    wanted, found = _squeezed(text), set()
    for column in ("input", "output"):
        has_parts = " AND ".join([f"contains(lower({column}), ?)"] * (len(words) + 1))
        rows = store.rows(
            f"SELECT trace_id, {column} FROM spans WHERE {_RECORDED_BETWEEN} AND {has_parts}",
            [start_ns, end_ns, '"$":', *words],
        )
        found |= {row["trace_id"] for row in rows if wanted in _squeezed(readable(row[column]))}
    return found


def _squeezed(text: str) -> str:
    return printable("".join(text.split())).lower()
