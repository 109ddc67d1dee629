"""A harm that the margin would hide: one on a rare route, such as a guard's refusals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from tracemask._compare.agreement.panel import Triangle
from tracemask._compare.agreement.triangle import chance_of_so_many
from tracemask._experiments.corpus import Input


def broken_route(triangles: Mapping[Input, Triangle], alpha: float) -> list[Input]:
    """The inputs of a route on which most new answers stand out, far more than elsewhere.

    Noise alone makes at most a quarter of a route's answers odd, so "most" spares a noisy route.
    """
    routes: dict[frozenset[str], list[Input]] = defaultdict(list)
    for input in triangles:
        routes[frozenset(name for each in input.recordings for name in each.by_name)].append(input)
    for inputs in routes.values():
        odd = sum(triangles[input].lean > 0 for input in inputs)
        if 2 * odd > len(inputs):
            others = [triangles[input] for input in triangles.keys() - inputs]
            elsewhere = sum(each.lean != 0 for each in others)
            if chance_of_so_many(odd, len(inputs), elsewhere, len(others)) < alpha / len(routes):
                return inputs
    return []
