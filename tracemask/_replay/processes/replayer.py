"""A replayer whose app runs on a cluster. It assesses and stores as any other does."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tracemask._interventions.outputs import Output
from tracemask._llm.bills import Charge
from tracemask._replay.conditions import UNMASKED
from tracemask._replay.jobs import Job, Played
from tracemask._replay.processes.connection import Cluster, Desk, Unfit
from tracemask._replay.processes.messages import Assignment
from tracemask._replay.replayer import Replayer
from tracemask._replay.trials import Turn
from tracemask._tracing.runs import describe_error
from tracemask_collector.spans import Span


class ClusterReplayer(Replayer):
    """A replayer that sends its jobs to a cluster."""

    def __init__(self, cluster: Cluster, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._cluster = cluster
        self._corpus = os.urandom(8).hex()
        self._running_here = threading.Lock()

    def _replay(self, job: Job) -> list[Turn]:
        assignment = Assignment(job, self._corpus, self.budget.outage)
        worker, played = self._cluster.run(assignment, ReplayDesk(self, job))
        turns = self.assess(job, played)
        return self._second_opinion(worker, job, turns) if job.condition.is_unmasked else turns

    def _second_opinion(self, worker: str, job: Job, theirs: list[Turn]) -> list[Turn]:
        """Repeat here an unmasked replay that failed there. If it works, the worker is unfit.

        An answer may also be unreadable only until the app, run here, has imported its class.
        """
        complaint = _complaint(theirs)
        if complaint is None and all(turn.recorded.is_whole for turn in theirs):
            return theirs
        with self._running_here:
            ours = super()._replay(job)
        if complaint and not _complaint(ours):
            self._cluster.reject(worker, complaint)
        return ours


class ReplayDesk(Desk):
    """Answers a host's questions during one job, from the session's budget and store."""

    def __init__(self, replayer: Replayer, job: Job) -> None:
        self._replayer = replayer
        self._job = job
        self._own_calls = replayer.own_calls

    def check_unmasked(self, played: Played) -> None:
        """Raise `Unfit` if the host's unmasked replay differs from the recording."""
        turns = self._replayer.assess(replace(self._job, condition=UNMASKED), played)
        if complaint := _complaint(turns):
            raise Unfit(complaint)

    def take(self, model: bool, likely: Sequence[Charge]) -> str | None:
        """Take one call from the budget. Return the reason if it is refused."""
        return self._replayer.budget.take(model=model, likely=likely)

    def pay(self, charges: Sequence[Charge], reserved: Sequence[Charge]) -> None:
        self._replayer.budget.pay(charges, reserved)

    def outputs(self, name: str) -> list[Output]:
        """The recorded outputs of the component of this name."""
        return self._replayer.outputs.of(name)

    def reply_to(self, call: Span) -> Output | None:
        """The latest reply that any trace recorded to this very request."""
        return self._replayer.outputs.reply_to(call)

    def recall(self, request: str) -> str | None:
        """The stored reply to this request for a paraphrase, if there is one."""
        return self._own_calls.recall(request)

    def remember(self, span: Span) -> None:
        """Store a paraphrase that the host paid for."""
        self._own_calls.remember(span)

    def paraphrase(self, text: str) -> str | Exception:
        """Run the user's paraphraser. An error is returned, for the host to raise."""
        function = self._replayer.settings.paraphraser
        assert callable(function)
        try:
            return str(function(text))
        except Exception as error:
            return RuntimeError(describe_error(error))  # its own class may be unknown to the host


def _complaint(unmasked: Iterable[Turn]) -> str | None:
    """What to say of a worker that played these turns, if any differs from its recording."""
    for turn in unmasked:
        if turn.changed is not False:
            recorded, replayed = (text[:120] for text in turn.shown())
            why = turn.reason or f"it answers {replayed!r} instead of {recorded!r}"
            return (
                f"does not replay trace {turn.recording.trace_id[:8]} with nothing masked, "
                f"though that has worked elsewhere ({why}). Give it the settings and files that "
                "the app has on this machine"
            )
    return None
