"""The test harness of the bite-proofs, and the kinds of probe that run on it."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tracemask._apps.calling import App
from tracemask._interventions.edits import DROP, NULL
from tracemask._interventions.intervention import Edit
from tracemask._interventions.outputs import Outputs
from tracemask._llm.dialects import request_of
from tracemask._llm.request import EditFunction, ModelRequest
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.conditions import Condition
from tracemask._replay.replayer import Replayer
from tracemask._replay.settings import ReplaySettings
from tracemask._replay.trials import Turn
from tracemask._tracing import oversight
from tracemask._tracing.calls import Call
from tracemask._tracing.context import Process
from tracemask._tracing.crossings import call_unwatched
from tracemask._tracing.overseen import OverseenRun
from tracemask._tracing.patching.seams import sabotaged_seams
from tracemask._tracing.runs import Run
from tracemask._values.names import resolve
from tracemask_bite_proofs.scripted import Script, ScriptedModel, echo
from tracemask_collector.spans import Span
from tracemask_collector.store import Store

CANARY = "canary7f3a"
"""Put it in the output of the component under test, and let it reach the app's answer."""


_EDITED = "edited9c1e"
_TOOTHLESS = "the check passes even with the seam sabotaged"


class ProofFailure(Exception):
    """The error that a probe raises when its check fails."""


def require(condition: object, failure: str) -> None:
    if not condition:
        raise ProofFailure(failure)


class Bench:
    """A test harness that records and replays an app in memory, against a scripted model."""

    def __init__(self, model: ScriptedModel, folder: Path) -> None:
        self.model = model
        self._store = Store(folder)
        self._replayers: dict[str, Replayer] = {}

    def record(self, app: Any, input: Any, settings: ReplaySettings) -> Recording:
        self.model.restart_ids()
        runner = App(app)
        run = OverseenRun(lambda _: None, runner.entry)
        with run.overseen():
            error = runner.run(run, input)
        if error:
            raise ProofFailure(f"the probe's app raised {error!r}") from error
        return Recording(sorted(run.spans, key=lambda span: span.start_ns), settings)

    def replay(
        self, app: Any, recording: Recording, settings: ReplaySettings, masks: dict[str, Edit]
    ) -> Turn:
        self.model.requests.clear()
        replayer = self._replayers.get(recording.trace_id)
        if not (replayer and replayer.app.given is app and replayer.settings == settings):
            replayer = Replayer(App(app), self._store, settings, Outputs(self._store, []))
            self._replayers[recording.trace_id] = replayer
        return replayer.turns([recording], Condition.of(masks))[0]


@dataclass(frozen=True)
class Probe:
    """One named test in a bite-proof: a check, and the seams that it covers."""

    name: str
    seams: Sequence[str]
    """The seams it stands for, as "module:Class.method". It must fail without them."""
    check: Callable[[Bench], None]


@contextmanager
def bench() -> Iterator[Bench]:
    with oversight.paused(), ScriptedModel() as model, tempfile.TemporaryDirectory() as folder:
        yield Bench(model, Path(folder))


@contextmanager
def sabotaged(seams: Sequence[str]) -> Iterator[None]:
    sabotaged_seams.update(seams)
    try:
        yield
    finally:
        sabotaged_seams.clear()


def bites(
    name: str,
    seams: Sequence[str],
    build: Callable[[ScriptedModel], Any],
    component: str,
    *,
    input: Any = "a question",
    script: Script = echo,
    canary: str = CANARY,
    allow_tools: Sequence[str] = (),
) -> Probe:
    """Return a probe that masking `component` keeps the canary from the answer and the model.

    `build` returns the app.
    """
    settings = ReplaySettings(allow_tools=allow_tools)

    def check(bench: Bench) -> None:
        bench.model.script = script
        app = build(bench.model)
        first, second = (bench.record(app, input, settings) for _ in range(2))
        require(_contents(first) == _contents(second), "two recordings differ")
        names = resolve(component, first.by_name)
        unmasked = bench.replay(app, first, settings, {})
        require(unmasked.changed is False, f"an unmasked replay differs: {unmasked.shown()[1]}")
        require(not bench.model.requests, "an unmasked replay made a request")
        require(canary in unmasked.recorded.shown(), "the canary is not in the probe's answer")

        def leak(recording: Recording, mask: Edit) -> str | None:
            turn = bench.replay(app, recording, settings, dict.fromkeys(names, mask))
            if turn.outcome is None:
                # An app may well fail on an empty value, but not on a null one.
                tolerable = mask is DROP and turn.status == "raised" and turn.played.fired
                return None if tolerable else turn.reason
            if not turn.changed or canary in turn.outcome.shown():
                return "the original reached the answer"
            told = any(canary in json.dumps(request.body) for request in bench.model.requests)
            return "the original reached a model" if told else None

        for mask in (NULL, DROP):
            problem = leak(first, mask)
            require(problem is None, f"under the {mask} mask, {problem}")
        with sabotaged(seams):
            require(leak(second, NULL), _TOOTHLESS)

    return Probe(name, seams, check)


def isolates(
    name: str,
    seams: Sequence[str],
    build: Callable[[ScriptedModel], tuple[Any, Callable[[], object]]],
    *,
    input: Any = "a question",
    script: Script = echo,
    mask: str | None = None,
    blocked: bool = False,
) -> Probe:
    """Return a probe that a replay leaves real state alone.

    `build` returns an app, and a function to read that state. `mask` names a component to null
    meanwhile. With `blocked`, the replay must stop instead of finishing.
    """
    settings = ReplaySettings()

    def check(bench: Bench) -> None:
        bench.model.script = script
        app, read_state = build(bench.model)
        recording = bench.record(app, input, settings)
        masks: dict[str, Edit] = (
            dict.fromkeys(resolve(mask, recording.by_name), NULL) if mask else {}
        )
        before = read_state()
        turn = bench.replay(app, recording, settings, masks)
        require(read_state() == before, "a replay changed real state")
        require(turn.status == ("blocked" if blocked else "ok"), f"{turn.status}: {turn.reason}")
        require(masks or not turn.changed, "an unmasked replay differs")
        with sabotaged(seams):
            bench.replay(app, recording, settings, masks)
        require(read_state() != before, _TOOTHLESS)

    # Without the boundary, which would make up for a seam that does not hold.
    return Probe(name, seams, check if blocked else partial(call_unwatched, check))


def enters(
    name: str,
    seams: Sequence[str],
    build: Callable[[ScriptedModel], tuple[Any, Callable[[], object]]],
    *,
    script: Script = echo,
) -> Probe:
    """Return a probe that a call of a framework's object is recorded as one trace.

    The call is made as under `instrument`, and the object must then replay that trace. `build`
    returns the object, and a function that calls it as an app would.
    """
    settings = ReplaySettings()

    def problem(bench: Bench) -> str | None:
        bench.model.script = script
        target, call = build(bench.model)
        traces: list[Sequence[Span]] = []
        Process.start_run = lambda: Run(traces.append)
        try:
            call()
        finally:
            Process.start_run = None
        if len(traces) != 1:
            return f"one call gave {len(traces)} traces"
        turn = bench.replay(target, Recording(traces[0], settings), settings, {})
        return None if turn.changed is False else f"its replay differs: {turn.shown()[1]}"

    def check(bench: Bench) -> None:
        found = problem(bench)
        require(found is None, str(found))
        with sabotaged(seams):
            require(problem(bench), _TOOTHLESS)

    return Probe(name, seams, check)


def edits(
    name: str, seams: Sequence[str], build: Callable[[ScriptedModel], Any], *, script: Script = echo
) -> Probe:
    """Return a probe that an edited request is the one that the model gets, and that is stored.

    `build` returns an app that puts its input to a model, which repeats it in the answer.
    """

    def reworded(request: ModelRequest) -> ModelRequest:
        said = [replace(m, text=m.text.replace(CANARY, _EDITED)) for m in request.messages]
        return replace(request, messages=tuple(said))

    def check(bench: Bench) -> None:
        bench.model.script = script
        app = App(build(bench.model))
        for edit, kept, gone in ((lambda same: same, CANARY, _EDITED), (reworded, _EDITED, CANARY)):
            bench.model.requests.clear()
            run = _Editing(edit, app.entry)
            error = app.run(run, CANARY)
            require(error is None, f"the probe's app raised {error!r}")
            require(run.results == {edit is reworded}, f"edit_request gave {run.results}")
            seen = [span.input for span in run.spans if span.kind == "model"]
            seen += [run.spans[-1].output, *(str(each.body) for each in bench.model.requests)]
            require(
                all(kept in str(text) and gone not in str(text) for text in seen),
                "the model was not sent the request as it was edited",
            )
            stored = [request_of(span) for span in run.spans if span.kind == "model"]
            require(
                all(each and any(kept in m.text for m in each.messages) for each in stored),
                "the request cannot be read from the trace",
            )

    return holds(name, seams, check)


class _Editing(Run):
    """A run that edits every model request, and collects what `edit_request` returns."""

    def __init__(self, edit: EditFunction, entry: object) -> None:
        super().__init__(lambda _: None, entry)
        self._edit = edit
        self.results: set[bool | None] = set()

    def edit_request(self, call: Call, span: Span) -> None:
        self.results.update(call.edit_request([self._edit]) or [None])


def holds(name: str, seams: Sequence[str], check: Callable[[Bench], None]) -> Probe:
    """Return a probe from any check, which must pass, and must raise with the seams sabotaged."""

    def both_ways(bench: Bench) -> None:
        check(bench)
        with sabotaged(seams):
            try:
                check(bench)
            except Exception:
                return
        raise ProofFailure(_TOOTHLESS)

    return Probe(name, seams, both_ways)


def built(app: Any) -> Callable[[object], Any]:
    """Wrap a ready app as the `build` function of a probe that needs no model."""
    return lambda _: app


def _contents(recording: Recording) -> list[tuple[object, ...]]:
    """Return a recording's spans without ids or times, sorted so that parallel calls compare."""

    def stored(text: str | None) -> str:
        return recording.keys.text(json.loads(text or "null"))

    return sorted(
        (span.path, span.name, span.kind, stored(span.input), stored(span.output))
        for span in recording.spans
    )
