"""The reader of LangSmith's runs, as its SDK, its API and its bulk export write them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracemask_collector.foreign import content, usage_details
from tracemask_collector.foreign.formats.records import Exported, Record, as_attributes, is_blank
from tracemask_collector.foreign.vocabularies import LANGSMITH_KIND
from tracemask_collector.spans import Attribute

_MODELS = ("llm", "embedding")
_SIDES = {"input": ("prompt", "input"), "output": ("completion", "output")}


def is_run(record: Record) -> bool:
    """Return whether a record is a run, or the end of one, which need not repeat its type."""
    is_end = "outputs" in record or "dotted_order" in record or record.get("operation") == "patch"
    return "run_type" in record or (is_end and "end_time" in record and "span_id" not in record)


class Halves:
    """The runs of one file that still lack their start or their end.

    The SDK sends those as two records, a post and a patch, and a log may have them in any order.
    """

    def __init__(self) -> None:
        self._open: dict[str, tuple[str, Record]] = {}
        self._done: set[str] = set()

    def joined(self, run: Record, place: str) -> Record | None:
        """Return the run if this record makes it whole. Otherwise keep it."""
        run_id = run.required("id", "run_id")
        if run_id in self._open:
            place, earlier = self._open.pop(run_id)
            first, last = sorted((earlier, run), key=lambda half: bool(half.get("end_time")))
            run = Record(_updated(first.fields, last.fields))
        has_start = all(run.get(name) is not None for name in ("run_type", "start_time", "inputs"))
        if has_start and run.get("end_time") and run.get("outputs", "error"):
            self._done.add(run_id)
            return run
        if run_id not in self._done:  # or it was sent twice
            self._open[run_id] = place, run
        return None

    def rest(self) -> Iterator[tuple[str, Record | str]]:
        """Yield each run that never became whole, or a sentence if too little of it is known."""
        advice = "If that is in another file, join the files."
        for run_id, (place, run) in self._open.items():
            is_model = (run.text("run_type") or "").lower() in _MODELS
            if "run_type" not in run:
                yield place, f"Left out the run {run_id}, which has an end and no start. {advice}"
            elif is_model and not run.get("end_time") and not run.part("outputs").fields:
                yield place, f"Left out the model call {run_id}, which has no end. {advice}"
            else:
                yield place, run


def _updated(old: dict[str, Any], new: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """Lay a run's later fields over its earlier ones. Each half may hold part of the metadata."""
    fields = dict(old)
    for key, value in new.items():
        if key == ("extra", "metadata", None)[depth]:
            fields[key] = _updated(Record(old.get(key)).fields, Record(value).fields, depth + 1)
        elif key not in old or not (is_blank(value) or value in ({}, "{}")):
            fields[key] = value
    return fields


def spans(run: Record, parent: Exported | None = None) -> Iterator[Exported]:
    kind = run.required("run_type").lower()
    is_model = kind in _MODELS
    extra = run.part("extra")
    metadata = extra.part("metadata")
    attributes = {
        LANGSMITH_KIND: kind,
        "langsmith.metadata": metadata.fields or None,
        "langsmith.span.tags": content.parsed(run.get("tags")) or None,
        Attribute.CONVERSATION: metadata.text("thread_id", "session_id", "conversation_id"),
        **as_attributes("input", _input(run, metadata), is_model=is_model),
        **as_attributes("output", _unwrapped(run.get("outputs"), "output"), is_model=is_model),
        **_tokens([run, *_reported(run, metadata)] if is_model else [run]),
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


def _reported(run: Record, metadata: Record) -> Iterator[Record]:
    """Yield each place where a model's run may have its usage, if the server has not seen it."""
    outputs = run.part("outputs")
    yield metadata.part("usage_metadata")
    yield outputs.part("usage_metadata")
    match outputs.get("generations"):
        case [[first, *_], *_] | [first, *_]:  # each choice repeats the usage of the whole call
            message = Record(first).part("message")
            yield Record(message.get("kwargs") or message.fields).part("usage_metadata")
    yield outputs.part("llm_output").part("token_usage", "usage")
    yield outputs.part("usage")


def _tokens(usages: list[Record]) -> dict[str, Any]:
    """Return the first token counts among `usages` as GenAI attributes. A chain's are sums."""
    for usage in usages:
        sent = usage.count("prompt_tokens", "input_tokens")
        received = usage.count("completion_tokens", "output_tokens")
        if sent or received:
            sides = {
                side: usage.part(*(f"{n}_{t}_details" for n in names for t in ("token", "tokens")))
                for side, names in _SIDES.items()
            }
            details = {f"{s}_{k}": n for s, part in sides.items() for k, n in part.counts().items()}
            # Anthropic's own usage leaves the cache's tokens out of the input.
            for name in ("cache_read_input_tokens", "cache_creation_input_tokens"):
                if "input_tokens" in usage and (count := usage.count(name)):
                    details[name], sent = count, (sent or 0) + count
            return usage_details.as_attributes(details) | {
                "gen_ai.usage.input_tokens": sent,
                "gen_ai.usage.output_tokens": received or None,
            }
    return {}
