"""The pytest plugin. Every pytest run loads it, so it imports the rest only when it is used."""

from __future__ import annotations

import os
import shutil
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tracemask._report.report import Report

_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")


@pytest.fixture
def assert_no_dead_components(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Callable[..., Report]:
    """Audits an app from a committed store, with no model, and fails on a dead component."""
    from tracemask._apps.loading import app_at, load
    from tracemask._audit.api import audit
    from tracemask._audit.fail_on import FailOn
    from tracemask._experiments.proofs import QUIET_ENVIRONMENT
    from tracemask._experiments.statistics import Rule
    from tracemask._options import listed
    from tracemask._report.wording import explanation, listing

    # An SDK wants a key to build its client, though no request will leave.
    for name, value in (QUIET_ENVIRONMENT | dict.fromkeys(_KEYS, "unused")).items():
        monkeypatch.setenv(name, os.getenv(name) or value)

    def check(
        app: Any,
        store: str | os.PathLike[str],
        *,
        fail_on: str | Sequence[str] = "dead",
        baseline: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Report:
        __tracebackhide__ = True
        gate = FailOn(fail_on, baseline)
        if not os.path.isdir(store):  # noqa: PTH112
            pytest.fail(
                f"There is no store {store}. Make it with `tracemask audit --store {store}`."
            )
        copy = shutil.copytree(store, tmp_path_factory.mktemp("tracemask") / "store")
        target = app_at(app, load(app)) if isinstance(app, str) else app
        options.setdefault("budget", 0)
        report = audit(target, store=copy, **options)
        if not report.valid:
            pytest.fail(" ".join(report.problems))
        if found := gate.offenders(report, listed(options.get("keep", ()))):
            pytest.fail("\n".join(f"{c.name} is {c.verdict}: {explanation(c)}" for c in found))
        usable, needed = (
            report.inputs - len(report.left_out),
            Rule(report.threshold, report.confidence).enough,
        )
        if usable < needed:
            pytest.fail(f"{usable} inputs can show nothing dead. Record at least {needed}.")
        if unsettled := [c.name for c in report.components if c.verdict == "inconclusive"]:
            warnings.warn(f"tracemask has no verdict on {listing(unsettled)}", stacklevel=2)
        return report

    return check
