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
    from tracemask._report.trimming.verification import Verification

Stage = Callable[[Any, "str | os.PathLike[str]", str], tuple[Any, Any]]

_EXAMPLES = 3
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")


@pytest.fixture
def _tracemask_stage(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Stage:
    """Gives the app, and a copy of the store, which a test must leave as it was committed."""
    from tracemask._apps.loading import app_at, load
    from tracemask._experiments.proofs import QUIET_ENVIRONMENT

    # An SDK wants a key to build its client, though no request may leave.
    for name, value in (QUIET_ENVIRONMENT | dict.fromkeys(_KEYS, "unused")).items():
        monkeypatch.setenv(name, os.getenv(name) or value)

    def stage(app: Any, store: str | os.PathLike[str], command: str) -> tuple[Any, Any]:
        __tracebackhide__ = True
        if not os.path.isdir(store):  # noqa: PTH112
            pytest.fail(
                f"There is no store {store}. Make it with `tracemask {command} --store {store}`."
            )
        copy = shutil.copytree(store, tmp_path_factory.mktemp("tracemask") / "store")
        return app_at(app, load(app)) if isinstance(app, str) else app, copy

    return stage


@pytest.fixture
def assert_same_answers(_tracemask_stage: Stage) -> Callable[..., Verification]:
    """Verifies an app against a committed store. Only a request that changed reaches a model."""
    from tracemask._report.wording import one_line_each
    from tracemask._trim.api import verify

    def check(app: Any, store: str | os.PathLike[str], **options: Any) -> Verification:
        __tracebackhide__ = True
        target, copy = _tracemask_stage(app, store, "record --repeat 2")
        result = verify(target, store=copy, **options)
        if result.verdict != "same":
            examples = (
                f"{each.input!r}: {before!r} became {after!r}"
                for each in result.differences[:_EXAMPLES]
                for before, after in [one_line_each(each.before, each.after, 300)]
            )
            pytest.fail("\n".join([f"{result.verdict}: {result.reason}", *examples]))
        return result

    return check


@pytest.fixture
def assert_no_dead_components(_tracemask_stage: Stage) -> Callable[..., Report]:
    """Audits an app from a committed store, with no model, and fails on a dead component."""
    from tracemask._audit.api import audit
    from tracemask._audit.fail_on import FailOn, too_few_inputs
    from tracemask._options import listed
    from tracemask._report.wording import explanation, listing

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
        target, copy = _tracemask_stage(app, store, "audit")
        options.setdefault("budget", 0)
        report = audit(target, store=copy, **options)
        if not report.valid:
            pytest.fail(" ".join(report.problems))
        if found := gate.offenders(report, listed(options.get("keep", ()))):
            pytest.fail("\n".join(f"{c.name} is {c.verdict}: {explanation(c)}" for c in found))
        if shortage := too_few_inputs(report):
            pytest.fail(shortage)
        if unsettled := [c.name for c in report.components if c.verdict == "inconclusive"]:
            warnings.warn(f"tracemask has no verdict on {listing(unsettled)}", stacklevel=2)
        return report

    return check
