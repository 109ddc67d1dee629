"""Model calls of our own. They count against the budget, and are stored so as to be made once."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from functools import cached_property

from tracemask._llm.budget import Budget
from tracemask._llm.client import Unanswered
from tracemask._tracing import ids
from tracemask._tracing.context import untraced
from tracemask._tracing.export.destinations import spool_sink
from tracemask._tracing.frames import describe_error
from tracemask._values.encoding import dumps
from tracemask_collector.spans import Span
from tracemask_collector.store import Store


class OwnCalls:
    def __init__(self, role: str, store: Store, budget: Budget) -> None:
        self._role = role
        self._name = f"tracemask.{role}"
        self._store = store
        self._budget = budget

    @cached_property
    def _replies(self) -> dict[str | None, str]:
        spans = self._store.spans("name = ? AND parent_id IS NULL", [self._name])
        return {span.input: json.loads(span.output or '""') for span in spans}

    def recall(self, request: str) -> str | None:
        return self._replies.get(request)

    def remember(self, span: Span) -> None:
        self._replies[span.input] = json.loads(span.output or '""')
        spool_sink(self._store.folder)([span])

    def ask(self, model: str, prompt: str, send: Callable[[str], str]) -> str:
        request = dumps({"model": model, "prompt": prompt})
        if (reply := self.recall(request)) is None:
            started = time.time_ns()
            reply = self._send(prompt, send)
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
                output=dumps(reply),
                model=model,
                model_calls=1,
            )
            self.remember(span)
        return reply

    def _send(self, prompt: str, send: Callable[[str], str]) -> str:
        budget = self._budget
        if budget.outage:
            raise Unanswered(budget.outage)
        if not budget.take(model=True):
            raise Unanswered(budget.spent_reason)
        try:
            with untraced():
                reply = send(prompt)
        except Exception as error:
            first_line = describe_error(error).partition("\n")[0]
            failure = f"the {self._role} is not answering ({first_line})"
            budget.note_service(failure)
            raise Unanswered(failure) from error
        budget.note_service(None)
        return reply
