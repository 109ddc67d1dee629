"""Warnings about how the app's answer is being read."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from tracemask._apps import answers
from tracemask._audit.findings import Finding
from tracemask._audit.settings import AuditSettings
from tracemask._experiments.corpus import Corpus
from tracemask._replay.cache.recordings import Recording
from tracemask._report.results import QualityArm
from tracemask._report.wording import counted, listing
from tracemask._values import content
from tracemask._values.decoding import decode
from tracemask._values.names import matches, suggest


def cautions(
    corpus: Corpus, findings: Mapping[str, Finding], settings: AuditSettings, arm: QualityArm | None
) -> Iterator[str]:
    usable = [input for input in corpus.checked if input.unmasked is not None]
    if not usable:
        return
    if not findings:
        yield "The app has no components. Use a supported framework, or @tracemask.component."
    if settings.replay.answer is None:
        yield from _about_the_answer(usable[0].recordings[0])
    models = {span.model for recording in usable[0].recordings for span in recording.spans}
    if arm and arm.judge and arm.judge.model in models:
        yield f"The judge, {arm.judge.model}, is the app's own model, and may favour its own words."
    if arm and arm.remark:
        yield arm.remark
    if any(finding.verdict == "dead" for finding in findings.values()) and corpus.fixed_outcome():
        yield "Every input got the same answer. Check that the app works before deleting anything."
    yield from _about_the_halves(findings)
    yield from _about_writes(corpus)
    names = {name for input in usable for r in input.recordings for name in r.by_name}
    for option in ("allow_tools", "side_effects"):
        for pattern in getattr(settings.replay, option):
            if not any(matches(name, [pattern]) for name in names | findings.keys()):
                yield f"{option}: nothing recorded is called {pattern!r}. {suggest(pattern, names)}"
    turns = [len(input.entries) for input in usable if input.entries[0].conversation]
    if turns and max(turns) == 1:
        yield (
            "The app keeps conversations, but each trace is a first turn. A component that is "
            "read only in a later turn would look dead: record conversations of several turns."
        )
    elif turns and len(turns) < settings.rule.enough:
        yield (
            f"{counted(sum(turns), 'trace')} are the turns of {counted(len(turns), 'conversation')}"
            ", and a conversation is one input. If they are unrelated, give each its own thread."
        )


def _about_writes(corpus: Corpus) -> Iterator[str]:
    for writer, target in {w.component or "The app": w.target for w in corpus.writes()}.items():
        yield (
            f"{writer} writes {target}, in masked replays too, and what feeds only that write "
            "will look dead. If it matters, make it in a component named in --side-effects."
        )


def _about_the_halves(findings: Mapping[str, Finding]) -> Iterator[str]:
    if disputed := [name for name, finding in findings.items() if finding.halves_disagree]:
        yield f"The two halves of the inputs disagree about {listing(disputed)}."
    if short := [
        name
        for name, finding in findings.items()
        if finding.verdict != "inconclusive" and "inconclusive" in (finding.halves or ())
    ]:
        yield f"Half of the inputs is too few to replicate the verdict on {listing(short)}."


def _about_the_answer(recording: Recording) -> Iterator[str]:
    result = decode(json.loads(recording.root.output or "null"), lenient=True)
    keys = set(map(str, answers.fields_of(result)))
    written = set()
    for span in recording.spans:
        output = (
            content.plain(json.loads(span.output or "null")) if span.role == "component" else None
        )
        if isinstance(output, dict) and span.output != recording.root.output:
            written |= output.keys() & keys
    if answers.last_message(result) is None:
        if len(written) > 1:
            yield (
                "The answer is the app's whole state, so every step that writes to it looks live. "
                f"Name the key that callers read with --answer: {listing(sorted(keys))}."
            )
    elif others := sorted(written - {"messages", "structured_response"}):
        yield (
            f"The answer is the last message. If callers also read {listing(others)}, say so "
            "with --answer, or what writes there will look dead."
        )


def advice(finding: str, settings: AuditSettings, has_expected: bool) -> str:
    remedies = []
    if settings.scorer is None:
        scorer = "expected" if has_expected else "judge"
        remedies.append(f"--scorer {scorer} tells which components improve the answer")
    if settings.replay.compare in ("exact", "text"):
        remedies.append("--compare semantic overlooks wording")
    if not settings.greedy:
        remedies.append("--greedy records and replays at temperature 0")
    return " ".join(
        [
            f"{finding}, so a change alone says little about a component that a model reads.",
            *(f"{remedy}." for remedy in remedies),
        ]
    )
