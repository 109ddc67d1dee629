"""The process in which a worker runs the app. It has no store, and asks the session instead.

Its questions pass through the *relay*, which is the worker's task that started it, to the `Desk`,
the object that answers them in the session's process.
"""

from __future__ import annotations

import os
import pickle
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import starmap, zip_longest
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from tracemask._apps.calling import App
from tracemask._apps.loading import take_over
from tracemask._interventions.outputs import Output, Outputs
from tracemask._interventions.paraphrases import Paraphraser
from tracemask._llm.bills import Charge
from tracemask._llm.budget import Budget
from tracemask._replay.cache.contexts import Contexts
from tracemask._replay.cache.keys import way_of
from tracemask._replay.cache.own_calls import OwnCalls
from tracemask._replay.conditions import UNMASKED
from tracemask._replay.jobs import Job, Played, Runtime
from tracemask._replay.play import play
from tracemask._replay.processes import overlay, same_code
from tracemask._replay.processes.messages import Assignment, Setup
from tracemask._tracing.runs import Frame, Run, discard
from tracemask._tracing.unwatched import unwatched
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import OUTSIDE_KINDS, Span

_IDLE_SECONDS = 600


class _Line:
    """The host's pipes to the relay, which carry jobs and answers in, questions and results out."""

    def __init__(self) -> None:
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        nowhere = os.open(os.devnull, os.O_RDWR)  # for what the app prints or reads
        os.dup2(nowhere, 0)
        os.dup2(nowhere, 1)
        self.jobs: SimpleQueue[bytes] = SimpleQueue()
        self._answers: SimpleQueue[tuple[int, bytes]] = SimpleQueue()
        self._asking, self._sending = threading.Lock(), threading.Lock()
        self._asked = 0
        self._waited = 0.0
        self._waiting_since: float | None = None
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        try:
            while True:
                number, body = pickle.load(self._in)
                if number is None:
                    self.jobs.put(body)
                else:
                    self._answers.put((number, body))
        finally:
            os._exit(0)  # the worker is gone, so nobody would get what a replay pays for

    def send(self, kind: str | int, body: bytes) -> None:
        """Send the relay a question, with its number as `kind`, or else how a job ended."""
        message = pickle.dumps((kind, body))
        with self._sending, unwatched():
            self._out.write(message)
            self._out.flush()

    def ask(self, question: str, *arguments: object) -> Any:
        """Call the method of this name on the session's `Desk`, and wait for its result."""
        with self._asking:
            self._asked += 1
            self._waiting_since = time.monotonic()
            try:
                self.send(self._asked, pickle.dumps((question, arguments)))
                # A replay that ran out of time may have left its answer unread.
                while (answer := self._answers.get())[0] != self._asked:
                    pass
            finally:
                self._waited, self._waiting_since = self.waited(), None
        return pickle.loads(answer[1])

    def waited(self) -> float:
        """The seconds spent so far waiting for answers."""
        started = self._waiting_since
        return self._waited + (0 if started is None else time.monotonic() - started)


class _Budget(Budget):
    """The session's budget, reached over the line."""

    def __init__(self, line: _Line) -> None:
        super().__init__()
        self._line = line

    def take(self, *, model: bool, likely: Sequence[Charge] = ()) -> str | None:
        """Ask leave for one call, which is `likely` to cost so much. Return why not, or None."""
        refusal: str | None = self._line.ask("take", model, likely)
        return refusal

    def pay(self, charges: Sequence[Charge], reserved: Sequence[Charge] = ()) -> None:
        self._line.ask("pay", charges, reserved)


class _Outputs(Outputs):
    """The session's recorded outputs, reached over the line."""

    def __init__(self, line: _Line) -> None:
        self._line = line
        self._by_name = {}

    def reply_to(self, call: Span) -> Output | None:
        """Fetch the reply that another trace recorded for the same request."""
        reply: Output | None = self._line.ask("reply_to", call)
        return reply

    def of(self, name: str) -> list[Output]:
        """Fetch the recorded outputs of the component `name`."""
        if name not in self._by_name:
            self._by_name[name] = self._line.ask("outputs", name)
        return self._by_name[name]


class _OwnCalls(OwnCalls):
    """Paraphrases that are asked for here, and stored by the session."""

    def __init__(self, line: _Line, budget: Budget) -> None:
        super().__init__("paraphraser", None, budget)  # type: ignore[arg-type]
        self._line = line

    def recall(self, request: str) -> str | None:
        reply: str | None = self._line.ask("recall", request)
        return reply

    def remember(self, span: Span) -> None:
        self._line.ask("remember", span)


class _Host:
    """The loaded app, which plays one job at a time."""

    def __init__(self, line: _Line, setup: Setup) -> None:
        self._line = line
        budget = _Budget(line)
        paraphraser = Paraphraser(
            _OwnCalls(line, budget),
            self._paraphrase if setup.audit_paraphrases else setup.settings.paraphraser,
        )
        for variable, value in setup.environment.items():
            os.environ.setdefault(variable, value)
        self._modules = set(sys.modules)
        _make_importable(setup)
        if setup.copies:
            overlay.read_instead(setup.copies)
        self._is_cold = setup.is_cold
        app = _load_quietly(setup.target) if setup.is_cold else take_over(setup.target)
        self._runtime = Runtime(
            app, setup.settings, budget, _Outputs(line), paraphraser, waited=line.waited
        )
        self._corpus = ""
        self._contexts: dict[tuple[str, ...], list[Contexts]] = {}
        self._check_new_modules()

    def work(self, assignment: Assignment) -> Played:
        """Play an assigned job, after any unmasked replay that this process needs for it."""
        if assignment.corpus != self._corpus:
            self._corpus, self._contexts = assignment.corpus, {}
            self._runtime = replace(self._runtime, outputs=_Outputs(self._line))
        self._runtime.budget.outage = assignment.outage
        job = assignment.job
        if job.condition.is_unmasked and job.baselines[0].is_calibrated:
            self._play(job)  # a repeat must meet the caches that its first replay filled elsewhere
        if job.condition.is_unmasked or job.condition.edited or self._is_cold:
            played = self._play(job)
            if not played[-1].needs_calibration:
                return _without_contexts(played)
        return _without_contexts(self._play(self._with_own_contexts(job)))

    def _with_own_contexts(self, job: Job) -> Job:
        """The job with the contexts of an unmasked replay here, which differ between processes."""
        recordings = [baseline.recording for baseline in job.baselines]
        key = tuple(recording.trace_id for recording in recordings)
        if key not in self._contexts:
            played = self._play(replace(job, condition=UNMASKED))
            self._line.ask("check_unmasked", _without_contexts(played))
            seen = zip_longest(recordings, (turn.contexts for turn in played), fillvalue=())
            self._contexts[key] = list(starmap(Contexts.of_replay, seen))
        pairs = zip(job.baselines, self._contexts[key], strict=True)
        return replace(job, baselines=[replace(baseline, contexts=own) for baseline, own in pairs])

    def _play(self, job: Job) -> Played:
        played = play(job, self._runtime)
        self._check_new_modules()
        return played

    def _check_new_modules(self) -> None:
        new = set(sys.modules) - self._modules
        self._modules |= new
        if modules := same_code.app_modules(new):
            self._line.ask("check_app", modules)

    def _paraphrase(self, text: str) -> str:
        paraphrase = self._line.ask("paraphrase", text)
        if isinstance(paraphrase, Exception):
            raise paraphrase
        return str(paraphrase)


def _without_contexts(played: Played) -> Played:
    """The turns without the headers and hidden inputs of their calls, which must stay here.

    They may hold credentials.
    """
    return [replace(turn, contexts=()) for turn in played]


class _Import(Run):
    """The run in which the app is imported a second time. It may not call a model or write."""

    replaying = watches_imports = True

    def decide(self, frame: Frame) -> None:
        """Skip a write that need not be repeated, and stop at any other call but a read."""
        if way_of(frame.span) == "setup":
            frame.answer_with(None)
        elif frame.span.kind in OUTSIDE_KINDS and way_of(frame.span) != "read":
            self.guard(frame.span.name, frame)

    def guard(self, name: str, frame: Frame) -> None:
        """Stop the import, which was about to reach the peer or model `name`."""
        self.stopped = ("blocked", name)
        self.stop(name)


def _load_quietly(target: str) -> App:
    """Import the app. Raises `UsageError` if the import would call a model or write."""
    loaded: list[App] = []
    run = _Import(discard)
    error = App(lambda _: loaded.append(take_over(target))).run(run, None)
    if run.stopped:
        raise UsageError(f"importing it again would reach {run.stopped[1]}")
    if error:
        raise UsageError(str(error))
    return loaded[0]


def _make_importable(setup: Setup) -> None:
    """Add the session's folders to the import path, unless the worker has its own copy of the app.

    They are there on a shared disk.
    """
    source = setup.target.rpartition(":")[0]
    if source.endswith(".py"):
        has_own = Path(source).is_file() and not Path(source).is_absolute()
    else:
        has_own = bool(source) and find_spec(source.partition(".")[0]) is not None
    if not has_own:
        with suppress(OSError):
            os.chdir(setup.folder)
        sys.path += [folder for folder in setup.import_path if folder not in sys.path]


def serve() -> None:
    """Run the host: play the jobs on standard input, until it closes or none comes for a while."""
    line = _Line()
    host = None
    while True:
        try:
            message = line.jobs.get(timeout=_IDLE_SECONDS)
        except Empty:
            os._exit(0)  # the app's own threads would keep the process alive
        if host is None:
            # Before the job is read, which only the same code is sure to understand.
            line.ask("check_installation", *same_code.installation())
        setup, pickled = pickle.loads(message)
        try:
            host = host or _Host(line, setup)
        except UsageError as error:
            line.send("refused", f"cannot load the app: {error}".rstrip(".").encode())
        else:
            assignment = pickle.loads(pickled)  # a job may refer to the app's own functions
            line.send("done", pickle.dumps(host.work(assignment) if assignment else []))
