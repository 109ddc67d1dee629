"""The reading of foreign traces: those that other tools wrote.

`describe` reads one span as it arrives. `settling` adds what only its whole trace can tell.

A framework, an SDK and an agent often each report the same model call. Of nested spans, the
innermost with tokens counts. Spans side by side count once if they overlap in time, agree in
tokens, and have the same response id or model. A call that stands in two whole traces counts twice.

- Save Phoenix's table as JSON with `orient="records"`. A time without a zone is taken as UTC.
- `vocabularies` says which attribute gives a span's kind, name and tokens. A span with none of
  them, such as an HTTP request, is no component.
- A LangSmith run's start and end must be in one file. A LiteLLM call is a trace, and its cache hits
  are free.
- Links, scopes, scores and feedback are not kept, nor resource attributes other than `service.*`.
  An id that does not fit OpenTelemetry's is replaced by a digest.
- If a trace's root is absent, the longest span without a parent stands in.
- A trace that came in parts is put together by the next command that reads the store. Run one
  before you open the database with another client. All its spans must be in one store.
"""

from tracemask_collector.foreign.vocabularies import IS_FOREIGN, describe, is_foreign

__all__ = ["IS_FOREIGN", "describe", "is_foreign"]
