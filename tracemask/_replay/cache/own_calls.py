"""Model calls of our own. They count against the budget, and are stored so as to be made once."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from tracemask._llm.bills import Charge
from tracemask._llm.budget import Budget
from tracemask._llm.client import Unanswered
from tracemask._tracing import ids
from tracemask._tracing.export.destinations import spool_sink
from tracemask._tracing.runs import describe_error
from tracemask._tracing.untraced import untraced
from tracemask._values.encoding import dumps
from tracemask_collector.spans import Span

if TYPE_CHECKING:  # a process that only replays need not load DuckDB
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
            reply = self._send(model, prompt, send)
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

    def _send(self, model: str, prompt: str, send: Callable[[str], str]) -> str:
        budget = self._budget
        if budget.outage:
            raise Unanswered(budget.outage)
        if refusal := budget.take(model=True, likely=[_estimated(model, prompt, prompt)]):
            raise Unanswered(refusal)
        try:
            with untraced():
                reply = send(prompt)
        except Exception as error:
            first_line = describe_error(error).partition("\n")[0]
            failure = f"the {self._role} is not answering ({first_line})"
            budget.note_service(failure)
            raise Unanswered(failure) from error
        budget.note_service(None)
        budget.pay([_estimated(model, prompt, reply)])
        return reply


def _estimated(model: str, prompt: str, reply: str) -> Charge:
    """Only the text comes back through an app's own client, and a token is about four letters."""
    return Charge(model, (len(prompt) // 4, len(reply) // 4, 0))
