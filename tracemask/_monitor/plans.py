"""Keeping watch on the plan that an app applies: which conversations to test, and the result."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import partial

from tracemask._apps import stored_traces
from tracemask._apps.calling import App
from tracemask._apps.stored_traces import StoredTrace
from tracemask._llm.budget import Budget
from tracemask._monitor.harm import Harm, Marks
from tracemask._monitor.history import History
from tracemask._monitor.holdout import REFERENCE, WITH_PLAN, HoldoutTest
from tracemask._monitor.results import Evidence
from tracemask._monitor.settings import MonitorSettings
from tracemask._monitor.window import Plan, Window
from tracemask._sessions.session import Sample
from tracemask._sessions.settings import SessionSettings
from tracemask._shipping.apply import HOLDOUT, loaded_plan
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import Attribute
from tracemask_collector.store import AMONG, Store

_NOT_LOADED = (
    "It is not being replayed, as the monitor does not have this plan. Unless it was rolled back, "
    "give --plan FILE, with --read-first if the app does."
)

Turns = Sequence[StoredTrace]


class PlanWatch:
    """The evidence on the plans of one app. It lasts through restarts and deploys."""

    def __init__(
        self,
        app: App,
        store: Store,
        history: History,
        comparing: SessionSettings,
        settings: MonitorSettings,
    ) -> None:
        self._app, self._store, self._history = app, store, history
        self._comparing, self._settings = comparing, settings
        self._harms: dict[Plan, Harm] = {}
        self._useless: set[str] = set()
        """The conversations that gave no evidence. They are tried again after a restart."""

    @staticmethod
    def can_test(window: Window) -> bool:
        """Whether this process has the window's plan, and there is a holdout to replay it on."""
        plan = window.plan
        return plan is not None and plan == loaded_plan() and bool(window.arm(HOLDOUT, plan))

    def review(self, window: Window, budget: Budget) -> Evidence | None:
        """Test the window's plan on new conversations, and return all the evidence on it."""
        if (plan := window.plan) is None:
            return None
        if self.can_test(window):
            warnings = self._test(plan, window, budget)
        elif window.arm(HOLDOUT, plan):
            warnings = [_NOT_LOADED]
        else:
            warnings = ["It has no holdout to be replayed on. Apply it with `share` below 1."]
        margin = self._comparing.margin
        harm = self._harms.setdefault(plan, Harm(margin, 1 - self._comparing.confidence))
        for marks, when in self._history.marks(plan, skip=harm.added):
            harm.add(marks, when)
        return Evidence(
            **plan._asdict(),
            conversations=harm.conversations,
            bound=harm.bound,
            margin=margin,
            is_harmful=harm.is_harmful,
            alarms=harm.alarms,
            warnings=warnings,
        )

    def _test(self, plan: Plan, window: Window, budget: Budget) -> list[str]:
        if not budget.limit or not (waiting := self._waiting(plan, window)):
            return []
        reference = self._reference(plan)
        sample = Sample([*reference, *waiting], ())
        test = HoldoutTest(self._app, self._store, self._comparing, sample=sample, budget=budget)
        try:
            useless, warnings = test.run(len(reference), partial(self._keep, plan))
        except UsageError as error:
            return [str(error)]
        self._useless &= set(map(_key, window.conversations))
        self._useless |= {_key(input.entries) for input in useless}
        lost = f"{len(useless):,} did not replay, or had a request refused, and are not counted."
        return warnings + [f"Of its holdout's conversations, {lost}"] * bool(useless)

    def _keep(self, plan: Plan, turns: Turns, marks: Marks) -> None:
        trace_ids = [entry.trace_id for entry in turns]
        self._history.save_marks(plan, _key(turns), self._settings.version, trace_ids, marks)

    def _waiting(self, plan: Plan, window: Window) -> list[Turns]:
        """The holdout's conversations that are over and not yet counted, the newest first.

        One that a round has begun comes before them, or long ones would be counted too seldom.
        """
        over = {_key(turns): turns for turns in window.arm(HOLDOUT, plan) if window.is_over(turns)}
        done = self._history.marked(plan, list(over)) | self._useless
        rows = self._store.rows(
            f"""SELECT DISTINCT baseline_id FROM spans
            WHERE source = 'new' AND (attributes ->> '$."{Attribute.VARIANT}"') = ?""",
            [WITH_PLAN.variant],
        )
        begun = {row["baseline_id"] for row in rows}
        return sorted(
            (turns for key, turns in over.items() if key not in done),
            key=lambda turns: (not any(e.trace_id in begun for e in turns), -turns[0].start_ns),
        )

    def _reference(self, plan: Plan) -> list[Turns]:
        """The first conversations that were counted under this version, of those still stored."""
        first = self._history.first_marked(plan, self._settings.version, REFERENCE)
        wanted = ",".join(id for trace_ids in first for id in trace_ids)
        stored = {
            e.trace_id: e for e in stored_traces.entries(self._store, f"trace_id {AMONG}", [wanted])
        }
        return [[stored[id] for id in ids] for ids in first if all(id in stored for id in ids)]


def _key(turns: Turns) -> str:
    """A digest of a conversation's id, since the monitor's history outlives its traces."""
    name = turns[0].conversation or turns[0].trace_id
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:32]
