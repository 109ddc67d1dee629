"""Find the cheapest version of an LLM app that gives the same answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tracemask_collector.errors import UsageError

if TYPE_CHECKING:
    from tracemask._apps.cases import Case
    from tracemask._audit.api import audit
    from tracemask._compare.judge import Judge
    from tracemask._replay.api import Replay, record, replay
    from tracemask._report.report import Report
    from tracemask._report.trimming.plan import Plan
    from tracemask._report.trimming.verification import Verification
    from tracemask._shipping.apply import apply
    from tracemask._tracing.component import component
    from tracemask._tracing.instrument import instrument, uninstrument
    from tracemask._trim.api import trim, verify

__all__ = [
    "Case",
    "Judge",
    "Plan",
    "Replay",
    "Report",
    "UsageError",
    "Verification",
    "apply",
    "audit",
    "component",
    "instrument",
    "record",
    "replay",
    "trim",
    "uninstrument",
    "verify",
]

# An app that only records should not pay for DuckDB, nor `tracemask --help` for anything.
_LAZY = {
    "Case": "_apps.cases",
    "component": "_tracing.component",
    "instrument": "_tracing.instrument",
    "uninstrument": "_tracing.instrument",
    "apply": "_shipping.apply",
    "audit": "_audit.api",
    "Judge": "_compare.judge",
    "record": "_replay.api",
    "replay": "_replay.api",
    "Replay": "_replay.api",
    "Report": "_report.report",
    "trim": "_trim.api",
    "Plan": "_report.trimming.plan",
    "verify": "_trim.api",
    "Verification": "_report.trimming.verification",
}


def __dir__() -> list[str]:
    return [*__all__, "studies"]


def __getattr__(name: str) -> Any:
    if name == "studies":
        return import_module("tracemask.studies")
    if name not in _LAZY:
        raise AttributeError(f"module 'tracemask' has no attribute {name!r}")
    return getattr(import_module(f"tracemask.{_LAZY[name]}"), name)
