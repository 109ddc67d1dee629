"""What an audit and a trim start from: an app, its traces, a budget, and an engine over them."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Generic, TypeVar

from tracemask._apps import stored_traces
from tracemask._apps.calling import App, nearby, target_of
from tracemask._apps.cases import Case
from tracemask._apps.marks import Marks
from tracemask._apps.past_writes import never_writes, past_writes
from tracemask._apps.recorder import Recorded, Recorder
from tracemask._apps.stored_traces import StoredTrace
from tracemask._apps.workers import Workers
from tracemask._compare.scoring import Scoring
from tracemask._experiments import proofs
from tracemask._experiments.agreement import Comparer
from tracemask._experiments.components import Component, adapters_in, components_in
from tracemask._experiments.corpus import Corpus, Input
from tracemask._experiments.costs import Ledger, spent_from
from tracemask._experiments.engine import Engine
from tracemask._experiments.judges import Judges
from tracemask._experiments.traffic import cache_model
from tracemask._interventions.outputs import Outputs
from tracemask._llm.budget import Budget
from tracemask._llm.caching import Bill, CacheModel
from tracemask._options import listed
from tracemask._replay import side_by_side
from tracemask._replay.cache.own_calls import OwnCalls
from tracemask._replay.conditions import UNMASKED, Condition
from tracemask._replay.processes.connection import Cluster, connect
from tracemask._replay.processes.messages import Remote
from tracemask._replay.processes.naming import importable_name
from tracemask._replay.processes.replayer import ClusterReplayer
from tracemask._replay.replayer import Replayer
from tracemask._replay.trials import Trial
from tracemask._report.results import Cost, Proof
from tracemask._report.wording import counted, listing
from tracemask._sessions import left_out
from tracemask._sessions.settings import SearchSettings, SessionSettings
from tracemask._tracing.patching import adapters
from tracemask._verdicts.examiner import Examiner
from tracemask_collector.errors import UsageError
from tracemask_collector.locations import DEFAULT_STORE
from tracemask_collector.store import Store

Settings = TypeVar("Settings", bound=SessionSettings)

_CACHED = (
    "A cache in the app seems to keep replays from running {steps}. The recorded cost stays in the "
    "bill, but no cut can be tried there. Turn that cache off, or record again if the app changed."
)


@dataclass(frozen=True)
class Progress:
    """Where a command has got to, for a progress line."""

    stage: str
    replays: int
    spent: Cost
    advice: str | None = None
    """To be shown at once, while the user can still stop the audit."""


@dataclass(frozen=True)
class Sample:
    """The monitor's choice of traces. Of their replays, only those that tell something are kept."""

    conversations: Sequence[Sequence[StoredTrace]]
    queue: Sequence[str]
    """Components, in the order in which they get at the budget."""


class Session(Generic[Settings]):
    """One run of a command on one app. It finds or records the traces, and keeps the budget."""

    def __init__(
        self,
        app: App,
        store: Store,
        settings: Settings,
        on_progress: Callable[[Progress], None] = lambda _: None,
        *,
        sample: Sample | None = None,
        target: str = "",
        greedy: bool = False,
        dry_run: bool = False,
        budget: Budget | None = None,
    ) -> None:
        """Set up the budget, the workers and the scorer.

        `target` is the name by which another process loads the app.

        `greedy` works from traces at temperature 0. A `dry_run` records nothing and asks no model.
        A `budget` takes the place of the limits in the settings.
        """
        self.app = app
        self._sample = sample
        self._target = target
        self.store = store
        self._recorded = stored_traces.Loaded(store)
        self._marks = Marks(store, app.name)
        self.settings = settings
        self._greedy, self._is_dry_run = greedy, dry_run
        self.id = os.urandom(8).hex()
        self.budget = Budget(0) if dry_run else budget or settings.new_budget()
        self.workers = Workers(settings.workers or "auto")
        self._is_undecided = self.workers.is_auto
        self._on_progress = on_progress
        self._stage = ""
        self._lock = threading.Lock()
        self._replays = 0
        self._calls_by_component: Counter[str] = Counter()
        self._cases: dict[str, Case] = {}
        self._unrecorded = 0
        self._warnings: list[str] = []
        self._left_out: list[str] = []
        self._cluster: Cluster | None = None
        self._judge_calls = OwnCalls("judge", store, self.budget)
        self._scoring = None
        if (scorer := settings.judge if settings.has_judge else settings.scorer) is not None:
            self._scoring = Scoring(scorer, settings.compare, self._judge_calls)

    @contextmanager
    def _replaying(self, scheduler: str | None) -> Iterator[None]:
        """The block in which replays are made: on the Dask cluster at this address, if given.

        All of them are in the store afterwards.
        """
        with self.app.after_replays, ExitStack() as self._at_end:
            if scheduler is not None:
                self._enter("Loading the app on the cluster")
                remote = Remote(scheduler, self._target)
                cluster = connect(remote, self.settings, proofs.QUIET_ENVIRONMENT)
                self._cluster = self._at_end.enter_context(cluster)
                self.workers = Workers(max(self.workers.count, self._cluster.threads))
                self._is_undecided = False
            yield

    def _start(self, cases: Sequence[Case] | None, settings: SearchSettings) -> Examiner:
        """Record what is missing, run the bite-proofs, and check that the traces replay."""
        if cases is None:
            engine = self._engine_for(self._stored_conversations())
        else:
            wait = partial(self._enter, "Waiting for another command that is recording this app")
            with nullcontext() if self._is_dry_run else self._marks.alone(wait):
                engine = self._record(cases, again=settings.record_again)
        corpus, trace_ids = engine.corpus, list(engine.corpus.by_trace)
        corpus.refuse_own_traffic()
        self._enter("Running the bite-proofs")
        proved = self._prove(adapters_in(self._recorded, trace_ids))
        self._enter("Replaying with nothing masked")
        first = list(islice(corpus.usable(corpus.distinct), side_by_side.FIRST))
        self._try_side_by_side(engine, first)
        ledger = Ledger(self._recorded, trace_ids, self.settings.prices or {})
        usable = [input for input in corpus.distinct if input.unmasked]
        bills = [input.bill for input in usable]
        ledger.use(self._cache_model(usable, bills), bills)
        queue = self._sample.queue if self._sample else ()
        components = self._components(engine)
        if cached := sorted(corpus.cached_steps()):
            self._warnings.append(_CACHED.format(steps=listing(cached)))
        keep = listed(settings.keep)
        return Examiner(engine, components, proved, ledger, keep, self._enter, queue)

    def _cache_model(self, inputs: Sequence[Input], bills: Sequence[Bill]) -> CacheModel:
        return cache_model(self._recorded, [input.recordings[0].root for input in inputs], bills)

    def _importable_name(self) -> str | None:
        return self._found_name

    @cached_property
    def _found_name(self) -> str | None:
        """Kept, as the search goes through every loaded module."""
        with suppress(UsageError):
            return self._target or importable_name(self.app.given)
        return None

    def _replay_arguments(self) -> list[str]:
        """The app and its options for `tracemask replay`, if a command line can name them all."""
        settings = self.settings
        folders = os.pathsep.join(str(nearby(folder)) for folder in self.store.folders)
        given: list[tuple[str, object]] = [
            *(("--store", folders),) * (folders != DEFAULT_STORE),
            *(("--answer", settings.answer),) * (settings.answer is not None),
            *(("--compare", settings.compare),) * (settings.compare != "text"),
            *(("--allow-tools", name) for name in settings.allow_tools),
            *(("--side-effects", name) for name in settings.side_effects),
            *(("--logs", name) for name in settings.logs),
            *(("--ignore", getattr(pattern, "pattern", pattern)) for pattern in settings.ignore),
        ]
        words = [self.app.target or self._importable_name()]
        for flag, value in given:
            words += [flag, value if isinstance(value, str) else target_of(value)]
        return [word for word in words if word] if all(words) else []

    def _stored_conversations(self) -> Sequence[Sequence[StoredTrace]]:
        if self._sample:
            return self._sample.conversations
        with self.store.held() as held:
            entries = stored_traces.entries_of(self.app, held)
        greedy = [entry for entry in entries if entry.greedy]
        if self._greedy and not greedy:
            raise UsageError(
                "--greedy needs traces that were recorded at temperature 0. Give --inputs, and "
                "they will be."
            )
        sampled = [entry for entry in entries if not entry.greedy]
        return stored_traces.conversations(greedy if self._greedy else sampled or greedy)

    def _engine_for(self, conversations: Sequence[Sequence[StoredTrace]]) -> Engine:
        # In an order that ids do not decide, so that recording again leads to the same replays.
        entries = sorted(
            (e for turns in conversations for e in turns), key=lambda e: e.input_digest
        )
        outputs = Outputs(self._recorded, [entry.trace_id for entry in entries])
        settings = self.settings
        kind = partial(ClusterReplayer, self._cluster) if self._cluster else Replayer
        replayer = kind(
            self.app, self.store, settings, outputs, self.budget, self.id, not self._sample
        )
        self._at_end.callback(replayer.flush)
        corpus = Corpus(conversations, self._recorded, replayer, self.workers)
        return Engine(replayer, corpus, self.workers, settings.rule, self._count_trial)

    def _record(self, cases: Sequence[Case], *, again: bool) -> Engine:
        """Record the cases that have no trace which still replays. So an audit can be resumed.

        One that may have written before is left out, unless it is to be recorded `again`.
        """
        digests = [stored_traces.digest_of(case.input) for case in cases]
        self._cases = dict(zip(digests, cases, strict=True))
        greedy = self._greedy

        def stored() -> Engine:
            with self.store.held() as held:
                entries = stored_traces.entries(held)
            own = [e for e in entries if (e.app, e.greedy) == (self.app.name, greedy)]
            return self._engine_for(_latest(stored_traces.conversations(own), Counter(digests)))

        self._enter("Checking the stored traces")
        engine = stored()
        engine.corpus.check(engine.corpus.distinct, may_record=True)
        current = {e.input_digest for s in engine.corpus.distinct if s.unmasked for e in s.entries}
        if adapters.install().moved and engine.corpus.inputs:
            return engine  # new traces would replay no better, and would repeat the app's writes
        if self._is_dry_run and not current:
            raise UsageError(
                f"A dry run works from stored traces, and none of these {len(cases)} inputs has "
                "one that replays. Record a few with `tracemask record` first."
            )
        checked, wanted = engine.corpus, set(digests) - current
        writes = {} if again else self._earlier_writes(wanted)

        def among(chosen: Set[str]) -> list[Case]:
            return [case for case, digest in zip(cases, digests, strict=True) if digest in chosen]

        if self._is_dry_run:
            self._unrecorded = len(among(wanted - writes.keys()))
        elif missing := among(wanted - writes.keys()):
            engine = self._run_app(missing, stored, has_traces=bool(current))
            # The new traces may show that a run which was cut short wrote nothing.
            cut_short = {digest for digest, write in writes.items() if write is None}
            if cut_short and not self._earlier_writes(cut_short):
                engine, writes = self._run_app(among(cut_short), stored, has_traces=True), {}
        self._left_out = left_out.warnings_for(cases, digests, writes, checked)
        if writes and not engine.corpus.inputs:
            raise UsageError(" ".join(self._left_out))
        self._warnings += self._left_out
        return engine

    def _run_app(
        self, missing: Sequence[Case], stored: Callable[[], Engine], *, has_traces: bool
    ) -> Engine:
        """Record these cases, and return `stored()`. `has_traces`: some others already replay."""
        done = 0

        def count(recorded: Recorded) -> None:
            nonlocal done
            with self._lock:
                done += 1
            self._enter(f"Recording {done} of {len(missing)}")

        self._enter(f"Recording {len(missing)}")
        here = Workers(self.settings.workers or 1)  # a cluster only replays
        recorder = Recorder(
            self.app, self.store, here, self.budget, self._greedy, self.settings.side_effects
        )
        first = recorder.record(missing[: side_by_side.FIRST], count)
        if rest := missing[side_by_side.FIRST :]:
            corpus = (engine := stored()).corpus
            corpus.check(tried := [i for r in first if (i := corpus.by_trace.get(r.trace_id))])
            left = f"the other {counted(len(rest), 'input')} were not recorded"
            if sum(input.drifted for input in tried) == side_by_side.FIRST and not has_traces:
                self._enter(self._stage, f"The first traces do not replay, so {left}.")
                return engine
            if first and all(r.error and not r.fate.answered for r in first) and not has_traces:
                anyway = "`tracemask record` runs them all"
                self._enter(self._stage, f"The first runs all failed, so {left}. {anyway}.")
                return engine
            recordings = [recording for input in tried for recording in input.recordings]
            self._try_side_by_side(engine, [input for input in tried if input.unmasked])
            if here.is_auto and self.workers.count > 1:
                if not side_by_side.recordings_interfere(recordings, self.settings):
                    here.widen()
            elif here.count == 1 and not here.is_auto:
                self._enter(self._stage, side_by_side.advice(recordings, len(rest)))
        recorder.record(rest, count)
        if not (done or has_traces):
            raise UsageError(f"Nothing could be recorded, as {self.budget.out_of_money}.")
        return stored()

    def _earlier_writes(self, digests: set[str]) -> dict[str, str | None]:
        """What each of these inputs may have written. None: its run left no trace to tell by."""
        if not digests:
            return {}
        app, declared = self.app.name, self.settings.side_effects
        unfinished = digests & self._marks.unfinished()  # first, as a mark gives way to a trace
        with self.store.held() as held:
            if unfinished and never_writes(held, app, declared):
                return {}
            return {**dict.fromkeys(unfinished), **past_writes(held, app, digests, declared)}

    def _try_side_by_side(
        self, engine: Engine, inputs: Sequence[Input], condition: Condition = UNMASKED
    ) -> None:
        conversations = [input.recordings for input in inputs[: side_by_side.FIRST]]
        recordings = [recording for turns in conversations for recording in turns]
        if self._is_undecided and conversations[1:] and side_by_side.waits(recordings):
            self._is_undecided = False
            if side_by_side.replays_interfere(engine.replayer, conversations, condition):
                self._enter(self._stage, "The app's runs share state, so they go one by one.")
            else:
                self.workers.widen()

    def _prove(self, used: Sequence[str]) -> list[Proof]:
        # A seam that has moved leaves no span, so the traces alone would not name its adapter.
        moved = adapters.install().moved
        known = adapters.adapters()
        results = proofs.prove(name for name in (*used, *moved) if name in known)
        for proof in results:
            lost = (f"the seam {seam} has moved" for seam in moved.get(proof.adapter, ()))
            proof.failures = list(dict.fromkeys([*lost, *proof.failures]))
        missing = ["it is not installed"]
        return results + [
            Proof(adapter=name, probes=0, failures=missing, seconds=0)
            for name in used
            if name not in known
        ]

    def _comparer(self, engine: Engine, inputs: Sequence[Input]) -> Comparer:
        """`inputs`: loaded ones, whose recordings say which model is to judge, and by what."""
        judges = Judges(self.settings.judge, engine.replayer, inputs, self._judge_calls)
        return Comparer(self.settings, self._scoring, self._cases, judges)

    def _require_proofs(self, results: Sequence[Proof]) -> None:
        for proof in results:
            if not proof.passed:
                raise UsageError(
                    f"The bite-proof of {proof.adapter} failed: {proof.failures[0]}. That is "
                    "the test that its masks work here, so no advice can be trusted. "
                    "docs/frameworks.md lists the releases that pass."
                )

    def _components(self, engine: Engine) -> dict[str, Component]:
        """Those of the app as it is now, which may have gained or lost a step since recording."""
        corpus = engine.corpus
        recorded = components_in(self._recorded, list(corpus.by_trace))
        if corpus.invalidity():
            return recorded
        usable = [input for input in corpus.checked if input.unmasked is not None]
        for input in usable:
            for recording in input.recordings:
                for name, [span, *_] in list(recording.by_name.items()):
                    if name not in recorded and input.ran(name):
                        recorded[name] = Component(
                            name, span.kind, [span.adapter or ""], list(span.path)
                        )

        cached = corpus.cached_steps()
        for name, component in recorded.items():
            component.is_cached = name in cached
            now = (b.locations.get(name) for input in usable for b in input.baselines)
            component.location = next(filter(None, now), component.location)
        latest = {id for input in corpus.distinct for id in input.trace_ids}

        def is_gone(component: Component) -> bool:
            if component.trace_ids and latest.isdisjoint(component.trace_ids):
                return True
            if component.is_cached:
                return False
            met = [s for s in usable if not component.trace_ids.isdisjoint(s.trace_ids)]
            return bool(met) and not any(input.ran(component.name) for input in met)

        return {name: component for name, component in recorded.items() if not is_gone(component)}

    def _count_trial(self, trial: Trial) -> None:
        with self._lock:
            self._replays += 1
            if len(trial.condition.edits) == 1:
                self._calls_by_component[min(trial.condition.edits)] += trial.new_model_calls
        self._enter(self._stage)

    def _enter(self, stage: str, advice: str | None = None) -> None:
        self._stage = stage
        self._on_progress(Progress(stage, self._replays, spent_from(self.budget), advice))


def _latest(
    conversations: Sequence[Sequence[StoredTrace]], wanted: Counter[str]
) -> list[Sequence[StoredTrace]]:
    """Pick each input's latest conversations, as many as `wanted`, preferring those that worked.

    Earlier ones may be of the app as it used to be.
    """
    chosen: list[Sequence[StoredTrace]] = []
    by_success = sorted(conversations, key=lambda turns: not any(turn.failed for turn in turns))
    for turns in reversed(by_success):
        if any(wanted[turn.input_digest] > 0 for turn in turns):
            wanted.subtract(turn.input_digest for turn in turns)
            chosen.append(turns)
    return chosen[::-1]
