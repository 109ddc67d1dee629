"""Traces in which a component that matters would look just like a dead one."""

from __future__ import annotations

import json
from collections.abc import Collection

from tracemask._audit.findings import Finding
from tracemask._experiments.engine import Engine
from tracemask._experiments.unusual import longest_conversations
from tracemask._report.wording import counted
from tracemask._values import content


def doubt_redacted(engine: Engine, finding: Finding) -> None:
    """It may matter only for the hidden text, and no replay, of any trace, would show it."""
    ran_in = finding.component.trace_ids  # empty for a step added since the recording
    hidden = sum(not ran_in or not ran_in.isdisjoint(s.trace_ids) for s in engine.corpus.redacted)
    if hidden:
        finding.decide(
            "inconclusive",
            f"{finding.reason}, but it ran on {counted(hidden, 'input')} with redacted text, "
            "and may matter for that text; confirm on made-up inputs, without redact",
        )


def doubt_lone_turns(engine: Engine, finding: Finding) -> None:
    """Sampling or a deploy can cut conversations apart, and hide a reader in the next turn."""
    ran_in = (engine.corpus.by_trace[id].entries for id in finding.component.trace_ids)
    go_on = any(turns[-1].conversation and turns[-1].continues for turns in ran_in)
    if go_on and not longest_conversations(engine, finding.component):
        finding.decide(
            "inconclusive",
            f"{finding.reason}, but a later turn may read it, and no conversation that goes "
            "on after it replays; record every turn",
        )


def doubt_a_fixed_outcome(engine: Engine, findings: Collection[Finding]) -> None:
    """An app that prints or saves its work and returns None would have nothing live in it.

    A chat that closes on a fixed remark would have only its last speaker.
    """
    if (outcome := engine.corpus.fixed_outcome()) is None:
        return
    why = f"the app answers {outcome.shown()[:40]!r} to every input"
    if _answer_is_picked_from_a_chat(engine):
        why += "; if that only closes the chat, pick the real answer with --answer"
    elif any(finding.verdict in ("live", "redundant") for finding in findings):
        return
    else:
        why += " and under every mask; if it prints or saves its work, have it return that instead"
    for finding in findings:
        if finding.verdict == "dead":
            finding.decide("inconclusive", why)


def _answer_is_picked_from_a_chat(engine: Engine) -> bool:
    root = next(input for input in engine.corpus.checked if input.unmasked).recordings[0].root
    parts = content.declared_parts(json.loads(root.output or "null"))
    return engine.replayer.settings.answer is None and bool(parts and parts.answer)
