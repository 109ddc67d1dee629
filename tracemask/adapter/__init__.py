"""The kit for writing an adapter. See docs/adapters.md."""

from tracemask._llm.dialects import Dialect
from tracemask._llm.request import ModelRequest
from tracemask._source.locations import user_function
from tracemask._source.usercode import call_site, is_user_module, variable_holding
from tracemask._tracing.calls import Call, Shape, Usage
from tracemask._tracing.context import active_run, current_frame, is_replaying
from tracemask._tracing.frames import Frame, contained
from tracemask._tracing.hidden_inputs import reachable, surroundings
from tracemask._tracing.interceptor import begin, intercept
from tracemask._tracing.model_calls import ModelCall
from tracemask._tracing.patching.adapters import Adapter
from tracemask._tracing.patching.seams import Seam
from tracemask._tracing.patching.threads import carrying_span
from tracemask._tracing.runs import ReplayStopped
from tracemask._tracing.sampling.entry_points import Entry
from tracemask._tracing.streams import refuse_overrun
from tracemask._values.classes import is_a
from tracemask._values.parts import Arguments, Parts, Reply

__all__ = [
    "Adapter",
    "Arguments",
    "Call",
    "Dialect",
    "Entry",
    "Frame",
    "ModelCall",
    "ModelRequest",
    "Parts",
    "ReplayStopped",
    "Reply",
    "Seam",
    "Shape",
    "Usage",
    "active_run",
    "begin",
    "call_site",
    "carrying_span",
    "contained",
    "current_frame",
    "intercept",
    "is_a",
    "is_replaying",
    "is_user_module",
    "reachable",
    "refuse_overrun",
    "surroundings",
    "user_function",
    "variable_holding",
]
