"""The reader of LangSmith's runs, as its SDK, its API and its bulk export write them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracemask_collector.foreign import content, usage_details
from tracemask_collector.foreign.formats.records import Exported, Record, as_attributes
from tracemask_collector.foreign.vocabularies import LANGSMITH_KIND
from tracemask_collector.spans import Attribute


def is_run(record: Record) -> bool:
    return "run_type" in record


def spans(run: Record, parent: Exported | None = None) -> Iterator[Exported]:
    kind = run.required("run_type").lower()
    is_model = kind in ("llm", "embedding")
    extra = run.part("extra")
    metadata = extra.part("metadata")
    attributes = {
        LANGSMITH_KIND: kind,
        "langsmith.metadata": metadata.fields or None,
        "langsmith.span.tags": content.parsed(run.get("tags")) or None,
        Attribute.CONVERSATION: metadata.text("thread_id", "session_id", "conversation_id"),
        **as_attributes("input", _input(run, metadata), is_model=is_model),
        **as_attributes("output", _unwrapped(run.get("outputs"), "output"), is_model=is_model),
        **_tokens(run, metadata if is_model else Record({})),
    }
    if is_model:
        asked_for = extra.part("invocation_params").text("model", "model_name")
        attributes["gen_ai.request.model"] = metadata.text("ls_model_name") or asked_for
        attributes[Attribute.PROVIDER] = metadata.text("ls_provider")
        if tools := extra.part("invocation_params").get("tools"):
            attributes[Attribute.TOOLS] = content.dumps(tools)
    run_id, start = run.required("id", "run_id"), run.time("start_time")
    parent_id = parent.span_id if parent else run.text("parent_run_id")
    # A trace has the id of its root.
    trace_id = parent.trace_id if parent else run.required("trace_id") if parent_id else run_id
    span = Exported(
        run.text("trace_id") or trace_id,
        run_id,
        parent_id,
        run.text("name") or kind,
        start,
        run.time("end_time", default=start),
        attributes,
        run.text("error"),
    )
    yield span
    for child in run.parts("child_runs"):
        yield from spans(child, span)


def _input(run: Record, metadata: Record) -> Any:
    """Return a run's input, without LangSmith's wrapping.

    `@traceable` keeps a function's arguments by name, so a lone argument is taken out.
    """
    inputs = content.parsed(run.get("inputs"))
    if metadata.get("ls_method") == "traceable" and isinstance(inputs, dict) and len(inputs) == 1:
        return next(iter(inputs.values()))
    return _unwrapped(inputs, "input")


def _unwrapped(value: Any, key: str) -> Any:
    """Take a value out of `{key: value}`, in which LangSmith puts whatever is not an object."""
    value = content.parsed(value)
    is_wrapped = isinstance(value, dict) and value.keys() == {key}
    return value[key] if is_wrapped and not isinstance(value[key], dict) else value


def _tokens(run: Record, metadata: Record) -> dict[str, Any]:
    """Return a run's token counts as GenAI attributes.

    They are the server's counts, which on a chain are sums, or the SDK's if the server has not seen
    the run.
    """
    reported = metadata.part("usage_metadata"), run.part("outputs").part("usage_metadata")
    for usage in (run, *reported) if metadata.fields else (run,):
        sent = usage.count("prompt_tokens", "input_tokens")
        received = usage.count("completion_tokens", "output_tokens")
        if sent or received:
            sides = {
                "input": usage.part("prompt_token_details", "input_token_details"),
                "output": usage.part("completion_token_details", "output_token_details"),
            }
            details = {f"{s}_{k}": n for s, part in sides.items() for k, n in part.counts().items()}
            return usage_details.as_attributes(details) | {
                "gen_ai.usage.input_tokens": sent,
                "gen_ai.usage.output_tokens": received or None,
            }
    return {}
