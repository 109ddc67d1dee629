"""A run's outcome: its answer, the arguments of its side effects, and what it writes."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tracemask._apps import answers, transcripts
from tracemask._apps.calling import settled
from tracemask._apps.transcripts import Transcript
from tracemask._compare.comparisons import comparison_named
from tracemask._replay.cache.keys import Keys, label_of
from tracemask._replay.settings import ReplaySettings
from tracemask._values import content
from tracemask._values.decoding import Opaque, decode
from tracemask._values.encoding import Tree, encode, to_tree
from tracemask_collector.errors import UsageError
from tracemask_collector.secrets.rules import grants_secret
from tracemask_collector.spans import Attribute, Span

_HTTP_READS = ("GET ", "HEAD ", "OPTIONS ")


@dataclass(frozen=True)
class Outcome:
    """What one run returned and did."""

    answer: Any
    comparable: Tree
    effects: Counter[str]
    is_whole: bool
    """False if part of the answer could not be stored, so that a change in it would be missed."""
    classes: Sequence[str] = ()
    written: Sequence[tuple[str, Tree]] = ()
    """The target and content of each effect, for answers that are compared by what they say."""
    tool_calls: Sequence[tuple[str, Tree]] = ()
    """The name and arguments of each call of a tool that may act, as nobody has said otherwise."""
    with_classes: Tree = None
    """`comparable`, with the name of each of `classes` where it stands, if there are any."""
    transcript: Transcript | None = None
    """If the answer is the last message of a conversation."""

    @classmethod
    def of(
        cls,
        root: Span,
        effects: Sequence[Span],
        calls: Iterable[Span],
        keys: Keys,
        settings: ReplaySettings,
    ) -> Outcome:
        """Build a run's outcome from its spans.

        `effects`: the run's declared side effects. `calls`: all of its spans.
        """
        # From the stored form on both sides, so that storing a value never counts as a change.
        result = decode(json.loads(root.output or "null"), lenient=True)
        streamed = "stream" in root.attributes.get(Attribute.FORM, "") and isinstance(result, list)
        answer, messages, transcript = result, [], None
        if not isinstance(result, Opaque):
            answer = answers.pick(result, settings.answer, streamed=streamed)
        if not (streamed or isinstance(result, Opaque)):
            picked = answers.conversation_in(result, settings.answer)
            if found := picked or answers.conversation_in(result, None):
                messages = transcripts.since_input(found, json.loads(root.input or "null"))
            if picked:
                transcript = Transcript.of(messages)
                transcript = replace(transcript, replies=_plain(transcript.replies, keys))
        stored = encode(answer)
        tree = json.loads(stored.text)
        canonical, classes = keys.canonical(tree), content.own_classes(tree)
        return cls(
            answer,
            content.plain(canonical),
            Counter(_describe(effect, keys) for effect in effects),
            is_whole=stored.problem is None,
            classes=classes,
            with_classes=content.plain_with_classes(canonical) if classes else None,
            written=[(effect.name, _labelled_arguments(effect, keys)) for effect in effects],
            tool_calls=_tool_calls(calls, messages, keys, settings),
            transcript=transcript,
        )

    def with_writes(self, writes: Iterable[str], made: Iterable[tuple[str, Tree]]) -> Outcome:
        """This outcome plus known clients' writes: the text of each, and its target and content."""
        return replace(self, effects=self.effects + Counter(writes), written=[*self.written, *made])

    def same_as(self, other: Outcome, settings: ReplaySettings) -> bool:
        """Whether both the side effects and the answers agree."""
        return self.effects == other.effects and self.same_answer(other, settings)

    def same_answer(self, other: Outcome, settings: ReplaySettings) -> bool:
        """Whether the answers agree, by the comparison that `settings.compare` gives."""
        same = comparison_named(settings.compare)
        if not callable(settings.compare):
            return self.classes == other.classes and same(self.comparable, other.comparable)
        try:
            return bool(settled(same(self.answer, other.answer)))
        except Exception as error:
            if self.comparable == other.comparable:
                raise UsageError(
                    f"compare raised {error!r} on the recorded answer. It must take two answers, "
                    "and return whether they are the same."
                ) from error
            return False  # the masked answer is so unlike a real one that it cannot be compared

    def shown(self, beside: Outcome | None = None) -> str:
        """The answer as text, with the side effects that `beside` does not share."""
        answer = self.comparable
        text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
        own = self.effects - beside.effects if beside else Counter()
        return "\n".join([text, *(f"side effect: {effect}" for effect in own.elements())])


def _plain(value: Any, keys: Keys) -> Tree:
    """The value as plain JSON in canonical form, ready to be compared."""
    return content.plain(keys.canonical(to_tree(value)))


def _tool_calls(
    spans: Iterable[Span], messages: Sequence[Any], keys: Keys, settings: ReplaySettings
) -> list[tuple[str, Tree]]:
    """The name and arguments of each call of a tool that may change something, sorted.

    The calls of a tool that has no span are taken from the messages.
    """
    tools = [span for span in spans if span.kind == "tool" and span.role != "root"]
    calls = [
        (span.name, _labelled_arguments(span, keys)) for span in tools if _may_act(span, settings)
    ]
    seen = set(map(label_of, tools))
    asked = (call for call in transcripts.tool_calls(messages) if call[0] not in seen)
    calls += ((name, _plain(arguments, keys)) for name, arguments in asked)
    return sorted(calls, key=json.dumps)


def _may_act(tool: Span, settings: ReplaySettings) -> bool:
    """Whether this call of an undeclared tool was made, and may have changed something.

    An app makes a download or a sign-in only as it starts, so a replay may rightly lack one.
    """
    is_declared = tool.side_effects is not None or settings.has_side_effects(tool)
    is_made = (
        tool.source != "skipped" and not tool.error and Attribute.CROSSING not in tool.attributes
    )
    is_sign_in = tool.adapter == "http" and grants_secret(tool.input or "", tool.output or "")
    only_fetches = is_sign_in or label_of(tool).startswith(_HTTP_READS)
    only_fetches |= Attribute.ONLY_READ in tool.attributes
    return is_made and not is_declared and not only_fetches


def _labelled_arguments(call: Span, keys: Keys) -> Tree:
    """The call's arguments in canonical form, labelled with the names of the app's classes."""
    return content.plain_with_classes(keys.canonical(json.loads(call.input or "null")))


def _arguments(effect: Span, keys: Keys) -> Tree:
    """The call's arguments as plain JSON in canonical form, without class names."""
    return content.plain(keys.canonical(json.loads(effect.input or "null")))


def _describe(effect: Span, keys: Keys) -> str:
    """A side effect as the text by which it is compared: `name(arguments)`, classes and context."""
    arguments = _arguments(effect, keys)
    classes = content.own_classes(json.loads(effect.input or "null"))
    context = "".join(f" {name}" for name in classes) + effect.attributes.get(Attribute.VARIANT, "")
    return f"{effect.name}({json.dumps(arguments, sort_keys=True, ensure_ascii=False)}){context}"
