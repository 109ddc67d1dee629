"""The model calls that tracemask makes for itself, such as for a paraphrase.

They count against the budget, and are stored so as to be made once.
"""

from __future__ import annotations

import json
import threading
import time
from functools import cached_property
from typing import TYPE_CHECKING

from tracemask._llm.bills import Charge
from tracemask._llm.budget import Budget
from tracemask._llm.speakers import LETTERS_PER_TOKEN, CannotAsk, OverBudget, Speaker, Unanswered
from tracemask._source.untraced import untraced
from tracemask._tracing import ids
from tracemask._tracing.export.replays import ReplaySink
from tracemask._tracing.runs import describe_error
from tracemask._values.encoding import dumps
from tracemask_collector.redaction import REDACTED
from tracemask_collector.secrets.rules import scrubbed
from tracemask_collector.spans import Attribute, Span

if TYPE_CHECKING:  # a process that only replays need not load DuckDB
    from tracemask_collector.store import Store

_FAILURES_BEFORE_GIVING_UP = 4


class OwnCalls:
    """Asks a model for one purpose, the `role`. Threads may share it."""

    def __init__(self, role: str, store: Store, budget: Budget) -> None:
        self._role = role
        self._name = f"tracemask.{role}"
        self._store = store
        self._budget = budget
        self._lock = threading.Lock()
        self._longest_reply = 0
        self._failures: dict[Speaker, list[str]] = {}
        """Since each one's last reply. They say nothing of the app's own service."""
        self.last_failure: str | None = None
        """Why a call got no reply, if any has not."""

    @cached_property
    def _replies(self) -> dict[str | None, str]:
        spans = self._store.spans("name = ? AND parent_id IS NULL", [self._name])
        whole = (span for span in spans if REDACTED not in span.attributes)
        return {span.input: json.loads(span.output or '""') for span in whole}

    def recall(self, request: str) -> str | None:
        """The stored reply to this request, if there is one."""
        return self._replies.get(request)

    def remember(self, span: Span) -> None:
        """Keep this call's reply for `recall`, and write its span to the spool."""
        self._replies[span.input] = json.loads(span.output or '""')
        ReplaySink(self._store.folder)([span])

    def ask(self, speaker: Speaker, prompt: str, max_tokens: int) -> str:
        """Return the stored reply, or else a new one. Raises `Unanswered`."""
        request = scrubbed(dumps({"model": speaker.model, "prompt": prompt}))
        with self._lock:
            if (stored := self.recall(request)) is not None:
                return stored
            likely = self._permit(speaker, prompt, max_tokens)
        started = time.time_ns()
        try:
            reply, charge = self._send(speaker, prompt, max_tokens)
            self._budget.pay([charge])
        finally:
            self._budget.pay([], [likely])
        sent, received, cached = charge.tokens or (0, 0, 0)
        self._longest_reply = max(self._longest_reply, received)
        terms = {
            Attribute.PROVIDER: charge.provider,
            Attribute.HOST: charge.host,
            Attribute.ESTIMATED: charge.is_estimated,
        }
        span = Span(
            trace_id=ids.trace_id(),
            span_id=ids.span_id(),
            parent_id=None,
            name=self._name,
            kind="model",
            role="call",
            start_ns=started,
            end_ns=time.time_ns(),
            input=request,
            output=scrubbed(dumps(reply)),
            model=speaker.model,
            model_calls=1,
            input_tokens=sent,
            output_tokens=received,
            cached_tokens=cached,
            attributes={name: value for name, value in terms.items() if value},
        )
        self.remember(span)
        return reply

    def _permit(self, speaker: Speaker, prompt: str, max_tokens: int) -> Charge:
        """Take one call from the budget, and return the most that it should cost."""
        if len(failures := self._failures.get(speaker, [])) >= _FAILURES_BEFORE_GIVING_UP:
            raise CannotAsk(failures[-1])
        reply = min(2 * self._longest_reply or max_tokens, max_tokens)
        likely = speaker.charge(len(prompt) // LETTERS_PER_TOKEN, reply)
        if refusal := self._budget.take(model=True, likely=[likely]):
            raise OverBudget(refusal)
        return likely

    def _send(self, speaker: Speaker, prompt: str, max_tokens: int) -> tuple[str, Charge]:
        try:
            with untraced():
                reply, usage = speaker.ask(speaker.model, prompt, max_tokens)
        except Exception as error:
            first_line = describe_error(error).partition("\n")[0]
            failure = f"the {self._role} {speaker.model} is not answering ({first_line})"
            (failures := self._failures.setdefault(speaker, [])).append(failure)
            self.last_failure = failure
            # Calls that run side by side have all begun before the first of them fails.
            is_down = len(failures) > _FAILURES_BEFORE_GIVING_UP
            raise (CannotAsk if is_down else Unanswered)(failure) from error
        self._failures.pop(speaker, None)
        if usage.input_tokens is None or usage.output_tokens is None:
            sent, received = (len(text) // LETTERS_PER_TOKEN for text in (prompt, reply))
            return reply.strip(), speaker.charge(sent, received)._replace(is_estimated=True)
        cached = usage.cached_tokens or 0
        return reply.strip(), speaker.charge(usage.input_tokens, usage.output_tokens, cached)
