"""Digests of a step's fixed prompt text, by which `apply` sees that it is still what was tested."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile

from pydantic import BaseModel, ConfigDict

from tracemask._llm.clauses import digests
from tracemask._llm.request import ModelRequest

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
        if request.model != self.model or self.tools not in (None, _tools(request)):
            return False
        system, user = _instructions(request)
        size, missing = _beyond(system, self.clauses)
        for text in user:  # these vary, so each that is read costs every call its time
            missing = missing and missing.difference(digests(text))
        return self.system_clauses in (None, size) and not missing

    def taking(self, request: ModelRequest) -> Template:
        """A copy without what this request does not share."""
        system, clauses = _clauses_of(request)
        return Template(
            model=self.model,
            clauses=self.clauses & clauses,
            system_clauses=self.system_clauses if self.system_clauses == system else None,
            tools=self.tools if self.tools == _tools(request) else None,
        )


def templates(by_input: Sequence[Sequence[ModelRequest]], data: Iterable[str]) -> list[Template]:
    """Describe one step's requests. `data` is text in them that is not the app's own."""
    foreign = {clause for text in data for clause in digests(text)}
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


def widened(known: Sequence[Template], requests: Iterable[ModelRequest]) -> list[Template]:
    """Make a step's templates fit these requests too, by changing the nearest for each."""
    found = list(known)
    for request in requests:
        own = [each for each in found if each.model == request.model]
        if own and not any(each.fits(request) for each in own):
            nearest = min(own, key=lambda each: len(each.clauses - _clauses_of(request)[1]))
            found[found.index(nearest)] = nearest.taking(request)
    return found


def _template(sent: Sequence[tuple[int, ModelRequest]], foreign: set[int]) -> Template:
    requests = [request for _, request in sent]
    sizes, clauses = zip(*map(_clauses_of, requests), strict=True)
    is_known, tools = _inputs(sent) >= _ENOUGH_INPUTS, set(map(_tools, requests))
    system = [[digests(m.text) for m in each.messages if m.role == "system"] for each in requests]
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
    return digests(request.messages[0].text)[:1] if request.messages else ()


def _clauses_of(request: ModelRequest) -> tuple[int, frozenset[int]]:
    """The number of the system prompt's clauses, and all clauses before the first reply."""
    system, user = _instructions(request)
    size = sum(len(digests(text)) for text in system)
    return size, frozenset().union(*map(digests, (*system, *user)))


def _instructions(request: ModelRequest) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The texts before the first reply: the system's, and the user's."""
    opening = list(takewhile(lambda each: each.role in ("system", "user"), request.messages))
    system = tuple(each.text for each in opening if each.role == "system")
    return system, tuple(each.text for each in opening if each.role == "user")


@lru_cache(maxsize=64)
def _beyond(system: tuple[str, ...], clauses: frozenset[int]) -> tuple[int, frozenset[int]]:
    """The number of a system prompt's clauses, and those of some others that it lacks."""
    own = list(map(digests, system))
    return sum(map(len, own)), clauses.difference(*own)


def _tools(request: ModelRequest) -> int:
    return zlib.crc32(
        " ".join(sorted(tool.name for tool in request.tools)).encode(errors="replace")
    )
