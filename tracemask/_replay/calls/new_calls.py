"""The calls that one replay really makes, since nothing stored answers them."""

from __future__ import annotations

from tracemask._llm.bills import Charge
from tracemask._replay.cache.keys import label_of
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.calls import Stop
from tracemask._replay.calls.bill import ReplayBill
from tracemask._replay.conditions import Condition
from tracemask._replay.jobs import Runtime
from tracemask._tracing.runs import Frame
from tracemask._values.names import allows, matches
from tracemask_collector.secrets.vault import VAULT
from tracemask_collector.spans import Attribute, Span

_LEAST_ALLOWED = 8
_TIMES_THE_RECORDING = 3


def refusal_of_tool(tool: Span) -> str:
    """Why a replay may not give this tool a new request, and what the user can do about it."""
    return (
        f"the tool {tool.name} would have to run again; if that is safe, pass "
        f"--allow-tools '{tool.name}', and if not, --side-effects '{tool.name}'"
    )


class NewCalls:
    """Permits a new call if it is safe and affordable, and pays for it when it ends."""

    def __init__(
        self,
        recording: Recording,
        condition: Condition,
        runtime: Runtime,
        stop: Stop,
        bill: ReplayBill,
    ) -> None:
        self._recording = recording
        self._condition = condition
        self._settings, self._budget = runtime.settings, runtime.budget
        self._stop = stop
        self._left = max(_LEAST_ALLOWED, _TIMES_THE_RECORDING * len(recording.outside_calls()))
        self._renewing: dict[str, Span] = {}
        self._reserved: dict[Frame, list[Charge]] = {}
        self.in_flight: set[Frame] = set()
        self._bill = bill

    def begin(self, frame: Frame, variant: str, *, is_confined: bool) -> None:
        """Let the call run, or stop the replay.

        Its reply is stored under the label `variant`, and only replays with that label reuse it.
        """
        self._permit(frame, is_confined)
        frame.span.source = "new"
        frame.span.attributes[Attribute.VARIANT] = variant
        self.in_flight.add(frame)

    def _permit(self, frame: Frame, is_confined: bool) -> None:
        span = frame.span
        if self._condition.is_unmasked:
            self._stop(f"{span.name} made a request that was not recorded", "budget")
        if self._settings.is_unknown_tool(span) and not (is_confined and self._is_local(frame)):
            self._stop(refusal_of_tool(span), "blocked")
        is_model = span.kind == "model"
        if is_model and self._recording.wraps_model(label_of(span)):
            return  # the call inside it is the one that costs
        payer = frame.replaces or frame.parent
        if is_model and payer is not None and payer.paid:
            payer.paid = False
            self._reserved[frame] = self._reserved.pop(payer, [])
            return
        if self._condition.is_free:
            self._stop(f"{span.name} would need a new call", "budget")
        self._left -= 1
        if self._left < 0:
            self._stop("the app kept making new calls", "looped")
        if is_model and self._budget.outage:
            self._stop(self._budget.outage)
        if span.kind != "tool":
            likely = self._recording.dearest_like(span) if is_model else []
            if refusal := self._budget.take(model=is_model, likely=likely):
                self._stop(refusal, "budget")
            self._reserved[frame] = likely
        frame.paid = is_model

    def _is_local(self, frame: Frame) -> bool:
        """Whether a tool is the app's, runs in this process, and had no forbidden peer."""
        name = frame.span.name
        recorded = self._recording.by_name.get(name, ())
        peers = (peer for span in recorded for peer in span.attributes.get(Attribute.PEERS, ()))
        allowed = self._settings.allow_tools
        has_peer = name in self._recording.tools or not all(allows(p, allowed) for p in peers)
        return frame.call.function is not None and not (frame.call.is_remote or has_peer)

    def renews_token(self, span: Span, recorded: Span) -> bool:
        """Whether to run an allowed sign-in tool again, to get a fresh access token.

        Its stored reply has only a stand-in for the secret, which this process may not know.
        """
        is_allowed = span.kind == "tool" and matches(span.name, self._settings.allow_tools)
        if is_allowed and VAULT.unknown_in(recorded.output or ""):
            self._renewing[span.span_id] = recorded
        return span.span_id in self._renewing

    def end(self, frame: Frame) -> None:
        """Handle the end of any call, and pay for it if it was new.

        Only a reply that can be reused stays marked as new.
        """
        span = frame.span
        is_billed = frame in self.in_flight and not frame.dissolved and not span.error
        paid, reserved = self._bill.add([span] * is_billed), self._reserved.pop(frame, [])
        if paid or reserved:
            self._budget.pay(paid, reserved)
        self.in_flight.discard(frame)
        if recorded := self._renewing.pop(span.span_id, None):
            VAULT.renew(recorded.output or "", span.output or "")
        if span.source == "new" and not _is_reusable(span):
            span.source = "ran"
        # A reply made with a mask or a side effect inside it holds for this replay alone.
        if span.role == "component" or span.mask or span.side_effects:
            for outer in frame.ancestors():
                if outer.span.source == "new":
                    outer.span.source = "ran"


def _is_reusable(span: Span) -> bool:
    """Whether later trials may be served this reply: it is whole, and not a model wrapper's."""
    whole = not (span.error or span.unreplayable or span.attributes.get(Attribute.PARTIAL))
    is_wrapper = span.kind == "model" and not span.model_calls
    return whole and not is_wrapper
