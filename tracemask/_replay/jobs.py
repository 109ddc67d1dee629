"""What `play` takes and returns. A job and its result are data, which can go between processes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from tracemask._apps.calling import App
from tracemask._interventions.outputs import Outputs
from tracemask._interventions.paraphrases import Paraphraser
from tracemask._llm.bills import Charge
from tracemask._llm.budget import Budget
from tracemask._replay.app_caches import CachesOff, CacheSwitch
from tracemask._replay.baselines import Baseline
from tracemask._replay.boundary.memory import LastingMemory, Memory
from tracemask._replay.cache.replies import OtherTraces, Replies
from tracemask._replay.conditions import Condition, Status
from tracemask._replay.edits.changes import Changes
from tracemask._replay.settings import ReplaySettings
from tracemask._tracing.runs import Sink, discard
from tracemask_collector.spans import Span


@dataclass(frozen=True)
class Job:
    """One replay to make: the turns of a conversation, or a lone trace, under a condition."""

    baselines: Sequence[Baseline]
    paid: Sequence[Replies]
    """For each turn, the replies that its earlier trials paid for."""
    condition: Condition
    in_order: bool = True
    """Calls that overlapped when recorded are answered in the order in which they finished."""
    caches_off: CachesOff = field(default_factory=CachesOff)
    allows_nothing: bool = False
    """It runs as if `allow_tools` were empty, so that every write is withheld."""


@dataclass(frozen=True)
class PlayedTurn:
    """What the app did on one trace of a job."""

    trace_id: str
    spans: Sequence[Span]
    error: str | None
    """What the app raised."""
    stopped: tuple[Status, str] | None
    refusals: int
    """The calls that were refused, from the one at which it stopped."""
    background_tasks: int
    missed: Span | None
    """The first request that was not in the recording."""
    served: Sequence[str]
    """The span ids of the recorded calls that answered."""
    bill: Sequence[Charge]
    """What the app would have paid: for served calls as recorded, and for new ones."""
    fired: frozenset[str]
    """The masked components that were reached."""
    altered: frozenset[str]
    """Those whose output or request really differed from the original."""
    acted: frozenset[int]
    """The places, in the condition, of the interventions that made any difference."""
    edited_tools: frozenset[str]
    """The components that were served or withheld, though something that they reach has changed."""
    untried_edits: frozenset[str]
    """What has changed, by name."""
    contexts: Sequence[tuple[Span, str]]
    """If unmasked, each call with its context. These hold credentials, and stay in the process."""
    needs_calibration: bool
    """It stopped at a context that only an unmasked replay can tell from a mask's effect."""
    took_start_up_reply: bool
    """Another trace answered a request that the app is taken to make only once a process."""
    raised_at: str | None = None
    """The line of the app's own code that `error` came from."""


Played = Sequence[PlayedTurn]
"""A job's turns, up to the first that raised or was stopped."""


@dataclass
class Runtime:
    """What a process supplies to each job that it plays: the app, settings, budget and outputs."""

    app: App
    settings: ReplaySettings
    budget: Budget
    outputs: Outputs
    paraphraser: Paraphraser
    on_interrupt: Sink = discard
    """Given the spans so far, so that what they paid for can be kept."""
    waited: Callable[[], float] = lambda: 0.0
    """The seconds that this process has so far spent waiting for another to answer."""
    breach: str | None = None
    """Set once a replay that was not confined has made a write."""

    def __post_init__(self) -> None:
        self.changes = Changes(self.app.entry)
        self.other_traces = OtherTraces(self.outputs)
        self.cache_switch = CacheSwitch()
        self.lasting_memory = LastingMemory()
        self.memory = Memory(self.lasting_memory)

    def allowing_nothing(self) -> Runtime:
        """This runtime, with an empty `allow_tools`."""
        runtime = copy(self)
        runtime.settings = replace(self.settings, allow_tools=())
        return runtime
