"""Running an app on cases, and storing each trace as soon as it ends."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tracemask._apps.budgeted import CUT_SHORT, BudgetedRun, Precedents
from tracemask._apps.calling import App
from tracemask._apps.cases import Case
from tracemask._apps.marks import Marks
from tracemask._apps.past_writes import possible_write
from tracemask._apps.stored_traces import digest_of
from tracemask._apps.workers import Fate, Workers, fate_of
from tracemask._apps.write_notice import WriteNotice
from tracemask._llm.bills import Charge, charges_of
from tracemask._llm.budget import Budget
from tracemask._options import Names
from tracemask._source.untraced import untraced
from tracemask._tracing import background, oversight
from tracemask._tracing.export.destinations import spool_sink
from tracemask._tracing.reach import digests
from tracemask._tracing.reach.walk import Reach
from tracemask._tracing.runs import describe_error
from tracemask._values.encoding import encode
from tracemask_collector.spans import Attribute, Span
from tracemask_collector.store import Store
from tracemask_collector.texts import valid_unicode


@dataclass(frozen=True)
class Recorded:
    """A summary of one recorded run: its trace, any error, and whether it was rate-limited."""

    trace_id: str
    error: str | None
    model_calls: int
    seconds: float
    fate: Fate


class Recorder:
    """A runner that calls the real app on cases, within a budget, and stores the traces."""

    def __init__(
        self,
        app: App,
        store: Store,
        workers: Workers,
        budget: Budget,
        greedy: bool = False,
        side_effects: Names = (),
    ) -> None:
        digests.forget()
        self._side_effects = side_effects
        store.spool.require_writable()
        oversight.claim(*store.folders)
        self.app, self.workers, self._budget, self._greedy = app, workers, budget, greedy
        self.store = store
        self._sink = spool_sink(store.folder)
        self._marks = Marks(store, app.name)
        self._dearest: list[Charge] = []
        self._precedents = Precedents(budget.prices)
        self._notice: WriteNotice | None = None
        self._reach = _reach_of(app)

    def record(
        self, cases: Sequence[Case], on_recorded: Callable[[Recorded], None] = lambda _: None
    ) -> list[Recorded]:
        """Run the app on each case, and return a summary of each run.

        It ends early once the costliest case so far would no longer fit in the budget.
        """
        self.app.after_replays.close()
        # The very first runs alone, so that the user hears of its writes before there are more.
        alone = int(self._notice is None)
        self._notice = notice = self._notice or WriteNotice(is_due=len(cases) > 1)

        def record(case: Case) -> Recorded | None:
            if not self._budget.can_afford(self._dearest):
                return None
            recorded = self.workers.paced(lambda: self._record(case, notice), lambda r: r.fate)
            on_recorded(recorded)
            return recorded

        waves = (self.workers.map(record, wave) for wave in (cases[:alone], cases[alone:]))
        return [recorded for wave in waves for recorded in wave if recorded]

    def _record(self, case: Case, notice: WriteNotice) -> Recorded:
        late: list[Span] = []

        def store_late(spans: Sequence[Span]) -> None:
            """Store the spans of work that the app left running, such as a mail being sent."""
            if spans is not run.spans:
                late.extend(spans)
                self._sink(spans)

        run = BudgetedRun(store_late, self.app.entry, self._budget, self._precedents)
        run.root_attributes.update(_describe(self.app, case), **self._reach)
        if self._greedy:
            run.greedy = run.root_attributes[Attribute.GREEDY] = True
        with self._marks.running(digest_of(case.input)):
            with run.overseen():
                error = self.app.run(run, _copy(case.input))
                background.wait_for(run.background)
            failure = None if error is None else describe_error(error)
            if run.is_cut_short:  # whatever the app made of that, it is not its answer
                failure = run.spans[-1].error = f"{CUT_SHORT} {self._budget.out_of_money}"
            # Stored here, since the run would swallow a full disk, as an app's run must.
            self._sink(run.spans)
        run.pay_for_the_rest()
        bill = charges_of((span for span in run.spans if not span.error), with_prefixes=False)
        self._dearest = max(self._dearest, bill, key=lambda b: (sum(c.size for c in b), len(b)))
        notice.give([*run.spans, *late])
        return Recorded(
            run.trace_id,
            failure,
            sum(span.model_calls for span in run.spans),
            max(span.seconds for span in run.spans),
            _fate([*run.spans, *late], self._side_effects),
        )


def _fate(spans: Sequence[Span], side_effects: Names) -> Fate:
    """How the provider treated a run. One that may have written must not be made again."""
    fate = fate_of(spans)
    return (
        Fate(is_slowed=fate.is_slowed)
        if fate.is_lost and possible_write(spans, side_effects)
        else fate
    )


def _reach_of(app: App) -> dict[str, str]:
    """The root's attribute for all that the app can reach, unless it has yet to import a part."""
    with untraced():
        reach = Reach([app.entry])
    is_whole = reach.entries and not reach.unloaded
    return {Attribute.REACH: digests.serialised(reach)} if is_whole else {}


def _describe(app: App, case: Case) -> dict[str, str]:
    described = {
        Attribute.APP: app.name,
        Attribute.CASE_ID: case.id,
        Attribute.CATEGORY: case.category,
        Attribute.EXPECTED: None if case.expected is None else encode(case.expected).text,
    }
    return {key: valid_unicode(str(value)) for key, value in described.items() if value is not None}


def _copy(input: object) -> object:
    """Return a deep copy of an input, or the input itself if it cannot be copied.

    Apps and frameworks write into their input, for example to give messages ids.
    """
    try:
        return copy.deepcopy(input)
    except Exception:
        return input
