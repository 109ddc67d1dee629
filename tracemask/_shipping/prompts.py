"""Digests of a step's fixed prompt text, by which `apply` sees that it is still what was tested."""

from __future__ import annotations

import calendar
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile

from pydantic import BaseModel, ConfigDict

from tracemask._llm.request import ModelRequest

_NAMES = (*calendar.day_name, *calendar.day_abbr, *calendar.month_name, *calendar.month_abbr)
# A date is the same throughout one day's recordings, and is no part of the template.
_DATES = re.compile(rf"\d+(?:st|nd|rd|th)?|\b(?:{'|'.join(filter(None, _NAMES))}|[AP]M)\b")
_IS_DATED = re.compile(rf"\d{{4}}|\d:\d\d|\b(?:{'|'.join(filter(None, _NAMES))})\b")
_CLAUSE = re.compile(r"\S.*?(?:[.!?:](?=\s)|$)", re.MULTILINE)
_MOST_TEMPLATES = 8
_ENOUGH_INPUTS = 3


class Template(BaseModel):
    """What all the requests of one kind share, as digests."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str | None
    clauses: frozenset[int]
    """Of the instructions: the sentences, lines and labels that were always there."""
    system_clauses: int | None
    """How many the system prompt has, if that never varied."""
    tools: int | None

    def fits(self, request: ModelRequest) -> bool:
        system, clauses = _clauses_of(request)
        is_same_size = self.system_clauses in (None, system) and self.tools in (
            None,
            _tools(request),
        )
        return request.model == self.model and is_same_size and self.clauses <= clauses


def templates(by_input: Sequence[Sequence[ModelRequest]], data: Iterable[str]) -> list[Template]:
    """Describe one step's requests. `data` is text in them that is not the app's own."""
    foreign = {clause for text in data for clause in _digests(text)}
    kinds: dict[object, list[tuple[int, ModelRequest]]] = defaultdict(list)
    for number, requests in enumerate(by_input):
        for request in requests:
            kinds[request.model, _opening(request)].append((number, request))
    if len(kinds) > _MOST_TEMPLATES or any(_inputs(own) < _ENOUGH_INPUTS for own in kinds.values()):
        sent = [each for own in kinds.values() for each in own]
        kinds = {
            model: [e for e in sent if e[1].model == model] for model in {r.model for _, r in sent}
        }
    return sorted((_template(own, foreign) for own in kinds.values()), key=repr)


def _template(sent: Sequence[tuple[int, ModelRequest]], foreign: set[int]) -> Template:
    requests = [request for _, request in sent]
    sizes, clauses = zip(*map(_clauses_of, requests), strict=True)
    is_known, tools = _inputs(sent) >= _ENOUGH_INPUTS, set(map(_tools, requests))
    system = [[_digests(m.text) for m in each.messages if m.role == "system"] for each in requests]
    holds_data = any(not foreign.isdisjoint(own) for each in system for own in each)
    return Template(
        model=requests[0].model,
        clauses=frozenset.intersection(*clauses) - foreign if is_known else frozenset(),
        system_clauses=sizes[0] if is_known and len(set(sizes)) == 1 and not holds_data else None,
        tools=tools.pop() if is_known and len(tools) == 1 else None,
    )


def _inputs(sent: Sequence[tuple[int, ModelRequest]]) -> int:
    return len({number for number, _ in sent})


def _opening(request: ModelRequest) -> tuple[int, ...]:
    return _digests(request.messages[0].text)[:1] if request.messages else ()


def _clauses_of(request: ModelRequest) -> tuple[int, frozenset[int]]:
    """The number of the system prompt's clauses, and all clauses before the first reply."""
    opening = list(takewhile(lambda each: each.role in ("system", "user"), request.messages))
    system = sum(len(_digests(each.text)) for each in opening if each.role == "system")
    return system, frozenset().union(*(_digests(each.text) for each in opening))


def _tools(request: ModelRequest) -> int:
    return zlib.crc32(
        " ".join(sorted(tool.name for tool in request.tools)).encode(errors="replace")
    )


@lru_cache(maxsize=256)
def _digests(text: str) -> tuple[int, ...]:
    clauses = (_DATES.sub("#", c) if _IS_DATED.search(c) else c for c in _CLAUSE.findall(text))
    return tuple(zlib.crc32(clause.encode(errors="replace")) for clause in clauses)
