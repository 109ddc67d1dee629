"""The span as it is recorded, stored and read back, and the names of its attributes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["step", "agent", "model", "tool", "retriever"]

# root: the app itself. component: gets a verdict. call: charged to the component around it.
# unplaced: another tool's span, until its trace is settled.
Role = Literal["root", "component", "call", "unplaced"]

# Where a replayed span's output came from. "new" ones answer later replays too; "reused" did so.
Source = Literal["ran", "recorded", "new", "reused", "skipped"]

# Kinds that reach outside the process, so that a replay serves them from the recording.
NOT_GENERATING = ("embeddings", "rerank")
"""The operations of a model that write nothing."""
OUTSIDE_KINDS = frozenset({"model", "tool", "retriever"})


@dataclass(slots=True)
class Span:
    """The record of one call in a trace.

    The fields are the columns of the `spans` table; `input` and `output` are tagged JSON.
    """

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    kind: Kind
    role: Role
    start_ns: int
    end_ns: int = 0
    path: tuple[str, ...] = ()  # the components around it, outermost first
    adapter: str | None = None
    input: str | None = None
    output: str | None = None
    error: str | None = None
    unreplayable: str | None = None  # why the output could not be stored whole
    side_effects: bool | None = None
    model: str | None = None
    model_calls: int = 0  # 0 on a model span that only wraps another
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    baseline_id: str | None = None
    source: Source | None = None
    mask: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    @property
    def is_estimated(self) -> bool:
        return bool(self.attributes.get(Attribute.ESTIMATED))

    @property
    def seconds(self) -> float:
        return (self.end_ns - self.start_ns) / 1e9


class Attribute:
    """The names of the keys in `Span.attributes`. They are part of the store's format."""

    # On the root of a recording.
    APP = "tracemask.app"
    CASE_ID = "tracemask.case.id"
    EXPECTED = "tracemask.case.expected"
    CATEGORY = "tracemask.case.category"
    CONVERSATION = "gen_ai.conversation.id"
    CONTINUES = "tracemask.conversation.continues"
    GREEDY = "tracemask.greedy"  # its model calls were made at temperature 0
    STATE = "tracemask.state."  # a prefix: state that the run started from
    PLAN = "tracemask.plan.id"  # of the plan file that the process followed
    PLAN_ARM = "tracemask.plan.arm"  # "applied" or "holdout"
    PLAN_SAVING = "tracemask.plan.saving"  # the share of the bill that it promised
    SAMPLED = "tracemask.sampled"  # the share of production's traces that was kept, if not all
    WATCHED = "tracemask.watched"  # it has a span for every write that a replay would withhold

    # On any span.
    OPERATION = "gen_ai.operation.name"
    HOST = "server.address"
    EVENTS = "otel.events"  # each with its name, time_ns and attributes
    INFERRED = "tracemask.inferred"  # only in transit: the keys that the exporter worked out
    LABEL = "tracemask.label"  # the callee's own name, where the span's name adds its place
    CALLERS = "tracemask.callers"
    LOCATION = "tracemask.location"  # "path:line" in the app's own code
    CODE = "tracemask.code"  # a digest of a tool's own source, in traces that lack REACH
    REACH = "tracemask.reach"  # JSON: a digest of each function and setting that the call can use
    FILES = "tracemask.files"  # a digest and the path of each file that the call read
    FORM = "tracemask.form"
    PARTIAL = "tracemask.partial"  # a stream that its reader left early
    RAISED = "tracemask.raised"
    OUTAGE = "tracemask.outage"  # the failure was the service's, not the request's
    HOSTED = "tracemask.hosted"  # what a model call may change at its provider
    VIA = "tracemask.via"  # the framework model that made this HTTP call
    DIALECT = "tracemask.dialect"  # the format of a model call's request
    PLAN_REFUSED = "tracemask.plan.refused"  # its edited request failed, so the original was sent
    MARKED = "tracemask.marked"  # the cache marks that a replay added to what it sent
    VARIANT = "tracemask.variant"
    CONTEXT = "tracemask.context"  # a digest of what the call read but is not stored
    UNMASKED = "tracemask.unmasked_output"
    CROSSING = "tracemask.crossing"  # a known client's read, write, setup, handed or scratch
    TOUCHES = "tracemask.touches"  # a crossing's tables or keys, in a replay
    NESTED = "tracemask.nested"  # a crossing that is the HTTP request of a retriever, model or tool
    ABRIDGED = "tracemask.abridged"  # too little of a nested read's reply is stored to serve it
    UNREADABLE = "tracemask.unreadable"  # the peers of its traffic that could not be recorded
    UNSEEN = "tracemask.unseen"  # no seam saw some of that traffic, so none could have stopped it
    PEERS = "tracemask.peers"  # the same as UNREADABLE, for a tool
    ONLY_READ = "tracemask.only_read"  # an undeclared tool's call was seen to change nothing
    READ_ONLY_HINT = "tracemask.read_only_hint"  # it hands its call to a service that only reads

    # On another tool's model call: the parts of its request that are no messages, as JSON.
    INSTRUCTIONS = "gen_ai.system_instructions"
    TOOLS = "gen_ai.tool.definitions"

    # On a model call, for its price.
    PROVIDER = "gen_ai.provider.name"
    RESPONSE_MODEL = "gen_ai.response.model"
    CACHE_WRITES = "gen_ai.usage.cache_creation.input_tokens"  # part of the input tokens
    LASTING_CACHE_WRITES = "tracemask.usage.cache_creation_1h.input_tokens"  # part of those
    REASONING = "gen_ai.usage.reasoning.output_tokens"  # part of the output tokens
    ESTIMATED = "tracemask.usage.estimated"  # its tokens were judged from the length of its text
    UNCOUNTED = "tracemask.usage.uncounted"  # what is billed, but was not counted
    TIER = "tracemask.usage.tier"  # such as "flex" or "batch", unless it is the standard one
    UNITS = "tracemask.usage.units"  # JSON: audio tokens, searches and such, by genai-prices' names
    # JSON: billed steps that the tokens leave out, each [model, sent, received, cached, written].
    ITERATIONS = "tracemask.usage.iterations"

    # On the root of a replay.
    AUDIT = "tracemask.replay.audit"
    CONDITION = "tracemask.replay.condition"
    STATUS = "tracemask.replay.status"
    CHANGED = "tracemask.replay.changed"
    ANSWER = "tracemask.replay.answer"
    BASELINE_ANSWER = "tracemask.replay.baseline_answer"
    WRITTEN = "tracemask.replay.written"  # of a second answer: what it would have written, as JSON
    BASELINE_WRITTEN = "tracemask.replay.baseline_written"  # the same for the recorded answer
    TOOL_CALLS = "tracemask.replay.tool_calls"  # of a second answer: those that may act, as JSON

    # On a copy for the app's own tracer provider.
    COPY_OF = "tracemask.copy_of"  # the recording's trace id
