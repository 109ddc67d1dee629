"""Choosing and loading the few stored model calls whose prompts are read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tracemask._llm.bills import Charge, charges_of
from tracemask._llm.prefixes import bytes_in, whole_request_of
from tracemask._llm.request import ModelRequest
from tracemask_collector.spans import Span
from tracemask_collector.store import AMONG, Store

MOST_TRACES = 200
_MOST_CALLS = 1000
_MOST_TOKENS = 3_000_000
_HAS_A_PROMPT = "model_calls = 1 AND input_tokens > 0"


@dataclass(frozen=True)
class Sent:
    """A stored model call, with its request and its charge."""

    span: Span
    request: ModelRequest
    charge: Charge


def sampled(store: Store, trace_ids: Sequence[str]) -> tuple[list[Span], list[Sent]]:
    """Return the roots of the latest traces, and their calls that hold a prompt, in order.

    Traces that start with different steps take turns, so that a busy app does not hide another.
    """
    rows = store.rows(
        f"""
        WITH ranked AS (
            SELECT
                trace_id, sum(input_tokens) AS tokens, count(*) AS calls,
                row_number() OVER (
                    PARTITION BY arg_min(name, start_ns) ORDER BY min(start_ns) DESC
                ) AS turn
            FROM spans WHERE trace_id {AMONG} AND {_HAS_A_PROMPT} GROUP BY trace_id
        )
        SELECT trace_id FROM ranked
        WINDOW so_far AS (ORDER BY turn, trace_id)
        QUALIFY sum(tokens) OVER so_far - tokens < {_MOST_TOKENS}
            AND sum(calls) OVER so_far - calls < {_MOST_CALLS}
        ORDER BY turn, trace_id LIMIT {MOST_TRACES}
        """,
        [",".join(trace_ids)],
    )
    if not rows:
        return [], []
    chosen = ",".join(row["trace_id"] for row in rows)
    spans = store.spans(f"trace_id {AMONG} AND (role = 'root' OR {_HAS_A_PROMPT})", [chosen])
    roots = {span.trace_id: span for span in spans if span.role == "root"}
    by_trace: dict[str, list[Sent]] = defaultdict(list)
    calls = [span for span in spans if span.model_calls == 1 and span.input_tokens]
    for span in sorted(calls, key=lambda span: span.start_ns)[: 2 * _MOST_CALLS]:
        if (request := whole_request_of(span)) and bytes_in(request):
            [charge] = charges_of([span], with_prefixes=False)
            by_trace[span.trace_id].append(Sent(span, request, charge))
    # An input that was recorded twice would seem to be fixed text, and to warm its own cache.
    distinct: dict[object, list[Sent]] = {}
    for trace_id, own in by_trace.items():
        root = roots.get(trace_id)
        said = tuple(message.text for message in own[0].request.messages)
        distinct.setdefault((root and root.input, own[0].span.name, said), own)
    sent = (each for own in distinct.values() for each in own)
    return list(roots.values()), sorted(sent, key=lambda each: each.span.start_ns)
