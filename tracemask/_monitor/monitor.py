"""One round: audit the window, review the standings and the plan, and say what changed."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from tracemask._apps.calling import App
from tracemask._audit.audit import Audit
from tracemask._audit.settings import AuditSettings
from tracemask._experiments.components import components_in
from tracemask._experiments.costs import added_up, spent_from
from tracemask._monitor import alerts, sentences, shares
from tracemask._monitor.history import History
from tracemask._monitor.plans import PlanWatch
from tracemask._monitor.receipts import receipt_for
from tracemask._monitor.results import Round, titled
from tracemask._monitor.settings import MonitorSettings
from tracemask._monitor.standings import Court, thinnest_first
from tracemask._monitor.webhook import Webhook
from tracemask._monitor.window import Window, window_of
from tracemask._report.report import Report
from tracemask._report.wording import counted, dollars, guard_warning, listing, printable, roughly
from tracemask._sessions.session import Sample
from tracemask._values.names import matches
from tracemask_collector.store import Store

logger = logging.getLogger("tracemask.monitor")


@dataclass(frozen=True)
class Status:
    """A snapshot of the monitor after a round, from which the metrics are read."""

    checked: datetime
    round: Round | None
    """The last one of this version."""
    traces: int
    skipped: int
    calls_left: int
    alerts: dict[str, int]


class Monitor:
    """The monitor of one app. Each round audits its recent traces, and raises alerts on changes."""

    def __init__(
        self,
        app: App,
        store: Store,
        auditing: AuditSettings,
        settings: MonitorSettings,
        webhook: Webhook | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.app = app
        self.settings = settings
        self.status: Status | None = None
        self._store = store
        self._auditing = auditing
        self._webhook = webhook
        self._clock = clock
        self._history = History(store, app.name, clock)
        self._plans = PlanWatch(app, store, self._history, auditing, settings)
        self._title = titled(app.name, settings.version)
        self._last: Round | None = None
        self._warned: set[str] = set()

    def run_round(self) -> Round | None:
        """Run one round, deliver its alerts and return it.

        Return None if the window holds nothing to audit.
        """
        version = self.settings.version
        window = window_of(self.app, self._store, self.settings, self._clock())
        round = None
        if window.conversations:
            round = self._last = self._round(window, self._last or self._history.resume(version))
            self._log(round)
        else:
            self._log_waiting(window)
        if self._webhook:
            self._webhook.deliver(self._history)
        own = window.traces_by_version.get(version, 0)
        self.status = Status(
            checked=self._clock(),
            round=self._last,
            traces=own,
            skipped=sum(window.traces_by_version.values()) - own,
            calls_left=self._history.calls_left(self.settings.calls_per_hour),
            alerts=self._history.alert_counts(version),
        )
        return round

    def _round(self, whole: Window, last: Round | None) -> Round:
        version, per_hour = self.settings.version, self.settings.calls_per_hour
        for_plan = (per_hour + 1) // 2 if self._plans.can_test(whole) else 0
        prices = self._auditing.prices or {}
        with self._history.allowance(per_hour, "plan", for_plan) as budget:
            budget.prices = prices
            evidence = self._plans.review(whole, budget)
        window = whole.to_audit()
        standings = last.standings if last else []
        report = self._audit(window, thinnest_first(standings, version), per_hour - for_plan)
        for warning in set(report.warnings) - self._warned:
            logger.warning("%s", printable(warning))
        self._warned = set(report.warnings)
        spent = added_up([report.spent, spent_from(budget)])
        round = Round(
            audit_id=report.audit_id,
            created=self._clock(),
            app=self.app.name,
            version=version,
            traces=report.traces,
            problems=report.problems,
            new_model_calls=report.new_model_calls + budget.model_calls,
            dollars_spent=spent.dollars,
            estimated=spent.estimated,
            receipt=receipt_for(self.app, self._store, self.settings, whole, prices),
            evidence=evidence,
            announced_share=last.announced_share if last else None,
            follows_a_deploy=bool(last and (last.follows_a_deploy or last.version != version)),
        )
        court = Court(round.created, version, self.settings.window, report.confidence)
        results = report.components
        if not report.valid:
            results = [result.model_copy(update={"verdict": "inconclusive"}) for result in results]
        round.standings = court.review(standings, results)
        round.alerts += alerts.about_verdicts(standings, round)
        if report.valid and len(window.conversations) >= self._auditing.rule.enough:
            self._review_share(round, window, court)
        round.alerts += alerts.about_harm(round, self._history.alerts("harm"))
        round.alerts += alerts.about_the_receipt(round, self._history.alerts("receipt"))
        self._history.save(round, to_deliver=self._webhook is not None)
        return round

    def _audit(self, window: Window, queue: list[str], most: int) -> Report:
        # An audit refuses a name that it cannot find, but a window may well lack a component.
        keep = self._auditing.keep
        present = components_in(self._store, window.trace_ids) if keep else {}
        keep = [name for name in present if matches(name, keep)]
        settings = replace(self._auditing, keep=keep, scorer=None)
        audit = Audit(self.app, self._store, settings, sample=Sample(window.conversations, queue))
        with self._history.allowance(self.settings.calls_per_hour, "audit", most) as audit.budget:
            audit.budget.prices = settings.prices or {}
            return audit.run()

    def _review_share(self, round: Round, window: Window, court: Court) -> None:
        dead = [
            standing.name
            for standing in round.standings
            if (ruling := standing.ruling) and ruling.verdict == "dead" and court.is_current(ruling)
            if not ruling.may_be_a_guard
        ]
        share = shares.measure(
            self._store, window, dead, round.version, self._auditing.prices or {}
        )
        announced = round.announced_share
        round.share = share
        round.announced_share, has_moved = shares.compare(
            announced, share, self.settings.share_step, verdict_changed=bool(round.alerts)
        )
        if announced and has_moved:
            round.alerts.append(alerts.about_the_share(announced, share, round))

    def _log(self, round: Round) -> None:
        spent = f"{counted(round.traces, 'trace')}, {counted(round.new_model_calls, 'model call')}"
        fee = roughly(dollars(round.dollars_spent), round.estimated)
        spent += f" ({fee})" * bool(round.dollars_spent)
        verdicts = round.verdicts
        found = [f"{sum(verdict == 'live' for verdict in verdicts.values())} live"]
        for verdict in ("dead", "redundant", "inconclusive", "unauditable"):
            if names := [name for name in verdicts if verdicts[name] == verdict]:
                found.append(f"{verdict}: {listing(names)}")
        logger.info("%s", printable(f"{self._title}: {spent}; {'; '.join(found)}."))
        if warning := guard_warning(round.guards):
            logger.info("%s", printable(f"{self._title}: {warning}"))
        for problem in round.problems:
            logger.error("%s", printable(f"{self._title}: the audit is invalid. {problem}"))
        if round.receipt:
            logger.info("%s", printable(f"{self._title}: {sentences.about_receipt(round.receipt)}"))
        if evidence := round.evidence:
            said = " ".join([sentences.about_evidence(evidence), *evidence.warnings])
            level = logging.WARNING if evidence.warnings else logging.INFO
            logger.log(level, "%s", printable(f"{self._title}: {said}"))
        for alert in (each for each in round.alerts if each.kind != "receipt"):
            logger.warning("ALERT %s", printable(alert.text))

    def _log_waiting(self, window: Window) -> None:
        others = [
            f"{counted(count, 'trace')} {f'of version {version}' if version else 'with no version'}"
            for version, count in window.traces_by_version.items()
            if version != self.settings.version
        ]
        text = f"{self._title}: nothing to audit in the window."
        if others:
            text += f" Skipped {listing(others)}. --app-version names the loaded version."
        elif not window.traces_by_version:
            text += " The app records its traffic only once it calls `tracemask.instrument()`."
        logger.info("%s", printable(text))
