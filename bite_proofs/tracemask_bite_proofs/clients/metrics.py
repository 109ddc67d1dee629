"""The probes of the seams for metrics clients. None of them sends anything."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from tracemask._tracing.patching.seams import Seam
from tracemask_bite_proofs.bench import Probe
from tracemask_bite_proofs.clients.kit import Client, withholds
from tracemask_integrations.clients.system.metrics import SEAMS


class _Reached(Exception):
    """The error that ends a client's method at its first use of the client or of an argument."""


def _dropped(seam: Seam, _: Path) -> Client:
    """A call that is counted if it gets past the seam, and is ended before it can do anything."""
    reached: list[str] = []

    def reach(*_: object) -> NoReturn:
        reached.append(seam.name)
        raise _Reached

    def look_up(instance: object, name: str) -> object:
        return object.__getattribute__(instance, name) if name.startswith("__") else reach()

    class_name, _dot, name = seam.target.rpartition(".")
    module = import_module(seam.module)
    owner = getattr(module, class_name) if class_name else module
    trap = type("Trap", (), {"__getattribute__": look_up, "__str__": reach})()
    parameters = inspect.signature(getattr(owner, name)).parameters.values()
    given = [trap for each in parameters if each.default is each.empty]

    def send(_: str) -> None:
        with suppress(_Reached):
            getattr(owner, name)(*given)

    return send, lambda: len(reached)


def _labelled(_: Path) -> Client:
    from prometheus_client import Counter

    counter: Any = Counter("probe", "", ["label"], registry=None)
    return lambda text: counter.labels(text) and None, lambda: len(counter.collect()[0].samples)


def probes() -> Iterator[Probe]:
    for seam in SEAMS:
        try:
            import_module(seam.module)
        except ImportError:
            continue
        build = _labelled if seam.target.endswith(".labels") else partial(_dropped, seam)
        yield withholds(seam.name, [seam.name], build, shows="")
