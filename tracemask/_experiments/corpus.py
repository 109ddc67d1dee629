"""The inputs of an audit. A trace is loaded and checked only when a test reaches it."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from tracemask._apps.stored_traces import StoredTrace
from tracemask._apps.workers import Workers
from tracemask._llm.bills import Charge
from tracemask._replay.baselines import Baseline
from tracemask._replay.cache.recordings import Recording, load_recordings
from tracemask._replay.outcomes import Outcome
from tracemask._replay.replayer import Replayer
from tracemask._replay.run import refusal_of
from tracemask._replay.trials import Trial, Turn
from tracemask._source.usercode import last_edit_ns
from tracemask_collector.errors import UsageError
from tracemask_collector.redaction import REDACTED
from tracemask_collector.spans import Attribute
from tracemask_collector.store import AMONG, Store

_CHUNK = 64
_NEEDS_ITS_STORAGE = (
    "They start from the state in a checkpointer, a session or a memory. If the service attaches "
    "that at start-up, name an object that has one; it may be empty and in memory. "
)


@dataclass(eq=False)
class Input:
    """One input: a trace, or the turns of a conversation."""

    entries: Sequence[StoredTrace]
    recordings: list[Recording] = field(default_factory=list)
    baselines: list[Baseline] = field(default_factory=list)
    """One for each recording, once it has been calibrated."""
    unmasked: Trial | None = None
    """Its unmasked replay, once that has given the recorded outcome."""
    problem: str | None = None
    """Why it is left out."""
    drifted: bool = False
    """It was recorded without fault, but does not replay."""

    @property
    def trace_ids(self) -> list[str]:
        return [entry.trace_id for entry in self.entries]

    @cached_property
    def digest(self) -> str:
        return "".join(entry.input_digest for entry in self.entries)

    @property
    def is_checked(self) -> bool:
        return self.unmasked is not None or self.problem is not None

    @property
    def bill(self) -> Sequence[Charge]:
        """The charges of its unmasked replay, or none until that has succeeded."""
        return self.unmasked.bill if self.unmasked else ()

    def ran(self, name: str) -> bool:
        """Whether the named component ran in its unmasked replay."""
        return self.unmasked is not None and name in self.unmasked.components


class Corpus:
    """The inputs of a session, and which of them replay faithfully."""

    def __init__(
        self,
        conversations: Iterable[Sequence[StoredTrace]],
        store: Store,
        replayer: Replayer,
        workers: Workers,
    ) -> None:
        self.inputs = [Input(entries) for entries in conversations]
        self.by_trace = {id: input for input in self.inputs for id in input.trace_ids}
        # Repeats of an input are one piece of evidence: the latest that succeeded stands for all.
        by_success = sorted(self.inputs, key=lambda s: not any(e.failed for e in s.entries))
        latest = {input.digest: input for input in by_success}
        self.distinct = [latest[digest] for digest in sorted(latest)]
        """In the order of their digests: shuffled, so that a sorted case file is sampled fairly."""
        self._digests = set(latest)
        self._store = store
        self._replayer = replayer
        self._workers = workers
        self._lock = threading.Lock()

    def part(self, distinct: list[Input]) -> Corpus:
        """A view in which only these inputs are usable."""
        part = copy(self)
        part.distinct, part._digests = distinct, {input.digest for input in distinct}
        return part

    def usable(self, inputs: Iterable[Input]) -> Iterator[Input]:
        """Yield the inputs whose unmasked replay gives the recorded outcome with no new call."""
        waiting = (input for input in inputs if input.digest in self._digests)
        while chunk := list(islice(waiting, _CHUNK)):
            self.check(chunk)
            yield from (input for input in chunk if input.unmasked is not None)

    def check(self, inputs: Iterable[Input], *, may_record: bool = False) -> None:
        """Load and calibrate the inputs not yet checked. Each gets `unmasked` or `problem`.

        `may_record`: new traces may follow, so those from before the app's last edit stop nothing
        yet. The caller must call `refuse_own_traffic` once it has recorded.
        """
        with self._lock:
            unchecked = [input for input in dict.fromkeys(inputs) if not input.is_checked]
            if not unchecked:
                return
            trace_ids = [id for input in unchecked for id in input.trace_ids]
            loaded = load_recordings(self._store, trace_ids, self._replayer.settings)
            for input in unchecked:
                input.recordings = [loaded[id] for id in input.trace_ids]
            self.refuse_own_traffic(may_record=may_record)
            self._workers.map(self._check, unchecked)
            # An old trace shows it only when replayed.
            self.refuse_own_traffic(may_record=may_record)

    def refuse_own_traffic(self, *, may_record: bool = False) -> None:
        """Raise if the entry function itself has unreadable traffic, which nothing can serve.

        An edit may have moved that into a component, so the traces made since then decide.
        """
        recordings = [recording for input in self.inputs for recording in input.recordings]
        if any(r.forbidden_peer(r.root) for r in recordings):
            edited = last_edit_ns()
            if may_record or any(e.start_ns > edited for i in self.inputs for e in i.entries):
                recordings = [r for r in recordings if r.root.start_ns > edited]
        found = [(r.root, peer) for r in recordings if (peer := r.forbidden_peer(r.root))]
        if 2 * len(found) > len(recordings) or any(r.unseen_peer for r in recordings):
            raise UsageError(f"{refusal_of(*found[0])}.")

    def _check(self, input: Input) -> None:
        for recording in input.recordings:
            if flaw := recording.flaw():
                input.problem = flaw
                return
        turns = self._replayer.calibrate(input.recordings)
        input.baselines = list(map(self._replayer.baseline, input.recordings))
        input.recordings = [baseline.recording for baseline in input.baselines]
        if problem := next(filter(None, map(_problem, turns)), None):
            for name, peer in list(input.recordings[len(turns) - 1].tools.items())[:1]:
                problem += f"; {name} was served, as {peer} cannot be recorded. If it is safe to "
                problem += f"reach again, pass --allow-tools '{peer}'"
            input.drifted = not any(
                REDACTED in span.attributes for r in input.recordings for span in r.spans
            )
            input.problem = problem if input.drifted else "it does not replay as redacted"
            return
        input.unmasked = self._replayer.summarise(turns)

    @cached_property
    def redacted(self) -> set[Input]:
        """The inputs with redacted text, whether they have been checked or not."""
        rows = self._store.rows(
            f"SELECT DISTINCT trace_id FROM spans WHERE trace_id {AMONG} "
            "AND json_exists(attributes, ?)",
            [",".join(self.by_trace), f'$."{REDACTED}"'],
        )
        return {self.by_trace[row["trace_id"]] for row in rows}

    @property
    def checked(self) -> list[Input]:
        return [input for input in self.inputs if input.is_checked]

    def cached_steps(self) -> set[str]:
        """The steps that some input's replays skip, as the app's own cache answers first."""
        baselines = (baseline for input in self.inputs for baseline in input.baselines)
        return {each.recording.by_id[id].name for each in baselines for id in each.cached}

    def tools(self) -> set[str]:
        """The ordinary steps that replays serve as if they were tools, as they reach a peer."""
        return {name for input in self.inputs for r in input.recordings for name in r.tools}

    def fixed_outcome(self) -> Outcome | None:
        """Return the outcome that all checked inputs share, if there are several and they do."""
        trials = (input.unmasked for input in self.checked if input.unmasked)
        outcomes = [outcome for trial in trials for outcome in trial.outcomes if outcome]
        settings = self._replayer.settings
        is_fixed = len(outcomes) > 1 and all(outcomes[0].same_as(o, settings) for o in outcomes)
        return outcomes[0] if is_fixed else None

    def invalidity(self) -> str | None:
        """Why these traces cannot support an audit, if they cannot."""
        checked = self.checked
        usable = sum(input.unmasked is not None for input in checked)
        drifted = [input for input in checked if input.drifted]
        if len(drifted) > usable:
            roots = (each.root for each in drifted[0].recordings)
            has_state = any(key.startswith(Attribute.STATE) for r in roots for key in r.attributes)
            return (
                f"{len(drifted)} of {len(drifted) + usable} traces do not replay. "
                f"{_NEEDS_ITS_STORAGE * has_state}If the app has changed, record it again. "
                f"For example, {drifted[0].problem}"
            )
        if checked and not usable:
            root, spans = (last := checked[0].recordings[-1]).root, last.spans
            cause = f" ({' '.join(root.error.split())[:300]})" if root.error else ""
            is_at_once = bool(root.error) and not any(span.kind == "model" for span in spans)
            shape = " Each input is passed whole, as the app's one argument." * is_at_once
            return (
                f"No trace can be replayed. For example, {checked[0].problem}{cause}. "
                f"`tracemask show {root.trace_id[:12]}` shows that run.{shape}"
            )
        return None


def _problem(turn: Turn) -> str | None:
    """Say why an unmasked replay of a turn makes its input unusable, or return None."""
    if not turn.recorded.is_whole:
        return "its answer cannot be stored whole; pick a part of the result with --answer"
    if turn.outcome is None:
        return turn.reason
    if turn.changed:
        recorded, replayed = (text[:120] for text in turn.shown())
        return f"with nothing masked, the app now answers {replayed!r} instead of {recorded!r}"
    return None
