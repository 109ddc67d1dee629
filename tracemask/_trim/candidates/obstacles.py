"""Why a provider would refuse a step's requests after an edit, as far as the recordings show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tracemask._interventions.intervention import RequestEdit
from tracemask._llm.dialects.paths import get
from tracemask._llm.models import context_window, facts_of
from tracemask._llm.request import Message, ModelRequest
from tracemask._trim.candidates.steps import ModelStep

_SIGNED = ("thinking", "redacted_thinking", "reasoningContent")
_UNSIGNED = (
    "the model's signed thinking is bound to all that precedes it, so the provider would refuse "
    "the shorter request"
)


def to_model(step: ModelStep, name: str) -> str | None:
    """Return why a model cannot do a step's job, or None if nothing shows that."""
    longest = max((span.input_tokens or 0 for span in step.spans), default=0)
    if (window := context_window(name)) and longest > window:
        return f"it reads {window:,} tokens, and a recorded prompt has {longest:,}"
    if (facts := facts_of(name)) is None:
        return None
    for request in step.sent:
        kinds = (each.kind for message in request.messages for each in message.attachments)
        if not facts.takes_images and any("image" in kind for kind in kinds):
            return "it reads no images"
        if not facts.takes_tools and request.tools:
            return "it takes no tools"
        if not facts.takes_prefill and [m.role for m in request.messages[-1:]] == ["assistant"]:
            return "it takes no prefilled answer"
    return None


def to_edit(step: ModelStep, edit: RequestEdit) -> str | None:
    """Return why a step's requests cannot be shortened by an edit, or None if they can."""
    return _UNSIGNED if any(spoils_signature(own, edit) for own in step.requests) else None


def spoils_signature(requests: Sequence[ModelRequest], edit: RequestEdit) -> bool:
    """Whether an edit would send signed thinking after another prefix than it was signed for.

    `requests` are those of one step on one input. Thinking that answered one of them will be signed
    for the edited request. Any other was signed for the prefix as it stands.
    """
    for request in filter(_binds_signatures, requests):
        edited = edit.apply(request)
        signed = {id(m.original): n for n, m in enumerate(request.messages) if _is_signed(m)}
        asked = [_prefix(each, None) for each in requests]
        for place, message in enumerate(edited.messages):
            if (was := signed.get(id(message.original))) is None:
                continue
            answered = replace(request, messages=request.messages[:was])
            answered = edit.apply(answered) if _prefix(answered, None) in asked else answered
            if _prefix(answered, None) != _prefix(edited, place):
                return True
    return False


def _binds_signatures(request: ModelRequest) -> bool:
    facts = facts_of(request.model)
    mismatch = get(request.settings, "thinking.block_binding.prefix_mismatch_behavior")
    return bool(facts and facts.binds_signatures) and mismatch != "drop_block"


def _is_signed(message: Message) -> bool:
    return any(each.kind in _SIGNED for each in message.attachments)


def _prefix(request: ModelRequest, end: int | None) -> object:
    """What a signature covers of the tools, and of the messages before `end`."""
    return [t.name for t in request.tools], [(m.role, m.text) for m in request.messages[:end]]
