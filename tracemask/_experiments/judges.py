"""Finding the judge for an app, and the standing instructions that it is to judge by."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from urllib.parse import urlsplit

from tracemask._compare.agreement.answers import Answer
from tracemask._compare.agreement.blind_judge import MAX_TOKENS, BlindJudge
from tracemask._compare.judge import Judge
from tracemask._compare.scoring import text_of
from tracemask._experiments.corpus import Input
from tracemask._llm.bills import Charge, Prices, charges_of
from tracemask._llm.client import default_url
from tracemask._llm.dialects import request_of
from tracemask._llm.speakers import LETTERS_PER_TOKEN, Asker, Speaker
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.conditions import UNMASKED
from tracemask._replay.replayer import Replayer
from tracemask._values import content
from tracemask_collector.spans import Attribute, Span

_USUAL_REPLY = 100
"""Tokens."""
_READ_ON = 30
"""The inputs whose prompts are read for instructions."""
_STANDING = 0.8
"""A line that a step sends on this share of its inputs is an instruction."""
_LONGEST_INSTRUCTIONS = 8000
_QUOTED = 60


class Judges:
    """The models that could judge one app's answers."""

    def __init__(
        self, chosen: Judge, replayer: Replayer, inputs: Sequence[Input], own_calls: Asker
    ) -> None:
        """`chosen`: what the user said of the model and its URL, which may be nothing."""
        self._chosen, self._replayer, self._own_calls = chosen, replayer, own_calls
        self._inputs = inputs

    def __iter__(self) -> Iterator[BlindJudge]:
        """Yield the judges in the order in which to try them."""
        return map(self._judge, self._speakers())

    def likely_call(self, recorded: Sequence[Answer]) -> Charge | None:
        """What one call should cost, if there is a model to ask. Nothing is sent."""
        if (speaker := next(self._speakers(), None)) is None:
            return None
        judge = self._judge(speaker)
        letters = fmean(len(judge.prompt(each.input, [each.text] * 3)) for each in recorded)
        return speaker.charge(round(letters / LETTERS_PER_TOKEN), _USUAL_REPLY)

    def _judge(self, speaker: Speaker) -> BlindJudge:
        instructions = standing_instructions([i.recordings[-1] for i in self._inputs[:_READ_ON]])
        ask = partial(self._own_calls.ask, speaker, max_tokens=MAX_TOKENS)
        return BlindJudge(speaker.model, ask, instructions)

    def _speakers(self) -> Iterator[Speaker]:
        """Yield the app's own endpoint, unless a URL was given, then the given or default one."""
        chosen = self._chosen
        if not chosen.url and (dearest := self._dearest()):
            input, call = dearest
            if not self._replayer.app_models:  # the replays ran on a cluster
                self._replayer.watch(input.recordings, UNMASKED)
            if speaker := self._replayer.app_models.nearest(call):
                yield replace(speaker, model=chosen.model or call.model or speaker.model)
            # An edit may have taken the app away from the provider that serves its old model.
            host = call.attributes.get(Attribute.HOST)
            if host == urlsplit(default_url()).hostname and host != (speaker and speaker.host):
                chosen = replace(chosen, model=chosen.model or call.model)
        has_default = os.getenv("OPENAI_BASE_URL") or os.getenv("OPENAI_API_KEY")
        if chosen.url or (chosen.model and has_default):
            yield chosen.speaker()

    def _dearest(self) -> tuple[Input, Span] | None:
        """A call of the model that is likely the ablest: the dearest, or else the most used.

        It must be over HTTP, since the judge is asked at the same address.
        """
        prices = self._replayer.settings.prices or {}
        first: dict[str | None, tuple[Input, Span]] = {}
        tokens: Counter[str | None] = Counter()
        for input in self._inputs:
            for call in (call for each in input.recordings for call in each.generating_calls()):
                if call.adapter == "http":
                    first.setdefault(call.model, (input, call))
                    tokens[call.model] += call.tokens
        ranks = {model: (_price(call, prices), tokens[model]) for model, (_, call) in first.items()}
        return first[max(first, key=ranks.__getitem__)] if first else None


def _price(call: Span, prices: Prices) -> float:
    """Return the dollars that a request of typical size costs at this call's model, or 0."""
    [charge] = charges_of([call])
    return charge.as_typical_call().dollars(prices) or 0


def standing_instructions(recordings: Sequence[Recording]) -> str:
    """The lines that each step sends whatever the input, up to the step that writes the answer.

    Where they are too long, the steps nearest to the answer are kept.
    """
    lines: dict[str, Counter[str]] = defaultdict(Counter)
    runs: Counter[str] = Counter()
    for recording in recordings:
        asked = text_of(recording.case.input)
        first_calls = {call.name: call for call in reversed(_leading_to_answer(recording))}
        for name, call in reversed(first_calls.items()):
            request = request_of(call)
            texts = [message.text for message in request.messages] if request else []
            sent = (text.replace(asked, "[the input]") if asked else text for text in texts)
            lines[name].update(dict.fromkeys((n for t in sent for n in t.splitlines()), 1))
            runs[name] += 1
    steps: list[str] = []
    room = _LONGEST_INSTRUCTIONS
    for name, counts in reversed(lines.items()):
        fixed = (line for line, n in counts.items() if n >= max(_STANDING * runs[name], 2))
        text = "\n".join(filter(str.strip, fixed))
        if text not in ("", "[the input]") and room > 0:
            steps.insert(0, text if len(text) <= room else f"{text[:room]} [cut short]")
            room -= len(text)
    return "".join(f"\nStep {number}:\n{text}\n" for number, text in enumerate(steps, 1))


def _leading_to_answer(recording: Recording) -> list[Span]:
    """Return the model calls up to the last whose reply is in the result. The rest only comment."""
    calls, result = recording.generating_calls(), content.readable(recording.root.output)
    for place in reversed(range(len(calls))):
        start = content.readable(calls[place].output).strip()[:_QUOTED]
        if start and (start in result or json.dumps(start, ensure_ascii=False)[1:-1] in result):
            return calls[: place + 1]
    return calls
