"""The kit for writing an adapter. See docs/adapters.md.

- Declare an adapter: `Adapter`, `Seam`, `Call`, `Parts`. `releases="relay>=2"` limits a seam to the
  releases that need it.
- Mask less or more than a call returns: `Shape`, and `Snapshot` for what it changes in a shared
  state.
- Take full control of a call: `Seam(wrapper=...)` with `intercept`, or `begin` and its `Frame`.
- Start a trace cheaply under sampling: `Entry`.
- Let a model's request be edited: `Seam(dialect=Dialect(...))`, which says where its messages and
  tools are, or `ModelCall`.
- Keep a replay from writing: `effect`, `skip_in_replay`, `count_as_outcome`; for a client,
  `crossing` and `Adapter(is_client=True)`.
- Account for a driver's traffic in C: `oversight.permitted`, in a `Seam(only_permits=True)`, which
  needs no probe.
- Let a tool run again that hands on to a read-only service: `note_read_only_hint`.
- Hide a transport whose requests a seam has judged: `untraced`.
- Match a request on more than its arguments: `Call(unstored=...)` with `hidden_inputs`.
- Keep secrets out: `note_request`, `without_credentials`.
- Let `verify` see an edit to a served call: `Call(bodies=...)` for what would run, still bound and
  decorated, and `Call(context=...)` for the app's object that it is passed; `note_file` for a file
  that it opens.
- Point at the user's line: `Call(function=user_function(...))`, or `Call(built=...)`.
"""

from tracemask._llm.bills import Usage
from tracemask._llm.dialects import DIALECTS, Dialect
from tracemask._llm.fitting import reasons_unseen
from tracemask._llm.request import EditFunction, ModelRequest, NotEditable
from tracemask._source.locations import user_function
from tracemask._source.untraced import untraced
from tracemask._source.usercode import (
    call_site,
    is_user_module,
    names_its_calls,
    span_entry,
    variable_holding,
)
from tracemask._tracing import oversight
from tracemask._tracing.calls import Call, Shape
from tracemask._tracing.context import (
    active_run,
    contained,
    current_frame,
    is_accounted_for,
    is_left_over,
    is_replaying,
)
from tracemask._tracing.crossings import (
    Way,
    call_as_client,
    call_unwatched,
    crossing,
    is_by_library,
    note_file,
    sending_frame,
    unreadable,
    wake,
    watched_frame,
)
from tracemask._tracing.hidden_inputs import hidden_inputs, reachable
from tracemask._tracing.interceptor import begin, intercept
from tracemask._tracing.model_calls import ModelCall, amend
from tracemask._tracing.patching.adapters import Adapter
from tracemask._tracing.patching.entries import Entry
from tracemask._tracing.patching.releases import is_release, version_of
from tracemask._tracing.patching.seams import Seam
from tracemask._tracing.patching.threads import carrying_span
from tracemask._tracing.runs import Frame, ReplayStopped
from tracemask._tracing.streams import refuse_overrun
from tracemask._tracing.unwatched import unwatched
from tracemask._values.classes import is_a
from tracemask._values.parts import Arguments, Parts, Reply
from tracemask._values.secrets import note_request, without_credentials
from tracemask._values.states import Snapshot, Write
from tracemask.adapter._effects import (
    back_in,
    count_as_outcome,
    effect,
    frames_around,
    inside,
    is_being_masked,
    note_read_only_hint,
    restate,
    skip_in_replay,
)
from tracemask_collector.secrets.rules import has_stand_in, may_be_secret

__all__ = [
    "DIALECTS",
    "Adapter",
    "Arguments",
    "Call",
    "Dialect",
    "EditFunction",
    "Entry",
    "Frame",
    "ModelCall",
    "ModelRequest",
    "NotEditable",
    "Parts",
    "ReplayStopped",
    "Reply",
    "Seam",
    "Shape",
    "Snapshot",
    "Usage",
    "Way",
    "Write",
    "active_run",
    "amend",
    "back_in",
    "begin",
    "call_as_client",
    "call_site",
    "call_unwatched",
    "carrying_span",
    "contained",
    "count_as_outcome",
    "crossing",
    "current_frame",
    "effect",
    "frames_around",
    "has_stand_in",
    "hidden_inputs",
    "inside",
    "intercept",
    "is_a",
    "is_accounted_for",
    "is_being_masked",
    "is_by_library",
    "is_left_over",
    "is_release",
    "is_replaying",
    "is_user_module",
    "may_be_secret",
    "names_its_calls",
    "note_file",
    "note_read_only_hint",
    "note_request",
    "oversight",
    "reachable",
    "reasons_unseen",
    "refuse_overrun",
    "restate",
    "sending_frame",
    "skip_in_replay",
    "span_entry",
    "unreadable",
    "untraced",
    "unwatched",
    "user_function",
    "variable_holding",
    "version_of",
    "wake",
    "watched_frame",
    "without_credentials",
]
