"""Comparing a played turn with its baseline: how it ended, and whether its outcome changed."""

from __future__ import annotations

from dataclasses import replace

from tracemask._apps.answers import NoSuchKey
from tracemask._llm.budget import Budget
from tracemask._llm.faults import fell_back, unrecovered_outage
from tracemask._replay.baselines import Baseline
from tracemask._replay.cache import misses
from tracemask._replay.cache.keys import way_of
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.conditions import Condition, Status
from tracemask._replay.jobs import PlayedTurn
from tracemask._replay.outcomes import Outcome
from tracemask._replay.settings import ReplaySettings
from tracemask._replay.trials import Turn, all_spans
from tracemask._tracing.export.replays import ReplayRedaction
from tracemask._tracing.runs import describe_error
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import OUTSIDE_KINDS, Attribute, Span
from tracemask_collector.texts import valid_unicode


def recorded_outcome(recording: Recording, settings: ReplaySettings) -> Outcome:
    """The answer and declared side effects of the recorded run."""
    effects = list(recording.outermost(recording.root, settings.has_side_effects))
    if recording.root.error is not None:
        settings = replace(settings, answer=None)  # there is no result to pick from
    try:
        return Outcome.of(recording.root, effects, recording.spans, recording.keys, settings)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"answer raised {error!r} on a recorded result. It must take what the app returns; "
            "`tracemask show` prints that."
        ) from error


def assess(
    baseline: Baseline, condition: Condition, played: PlayedTurn, settings: ReplaySettings
) -> Turn:
    """Compare a played turn with its baseline, to give its status and whether it changed.

    This runs no app, and alters neither of the two.
    """
    recording, writes = baseline.recording, baseline.writes
    recorded = recorded_outcome(recording, settings)
    status, reason = _status(recording, condition, played)
    if condition.edited and played.raised_at and not played.stopped:
        reason = f"at {played.raised_at}, {reason}"
    outcome = None
    if status == "ok":
        try:
            outcome = _outcome(recording, played, settings)
        except Exception as fault:
            raised = f"answer raised {_shown(recording, describe_error(fault))}"
            status, reason = "raised", "no answer" if isinstance(fault, NoSuchKey) else raised
    written = expected = writes.as_expected(recording.keys)
    if not condition.is_unmasked:
        written = writes.compare(compared_crossings(recording, played, settings), recording.keys)
    recorded = recorded.with_writes(expected.written, expected.made)
    outcome = outcome and outcome.with_writes(written.written, written.made)
    changed: bool | None = True if status in ("raised", "looped") else None
    if outcome is not None:
        changed = not recorded.same_as(outcome, settings)
    if recording.root.error is not None and changed is not None:
        changed = played.error != recording.root.error
    elif changed is False and not recorded.is_whole and not condition.is_unmasked:
        status, outcome, changed = "failed", None, None
        reason = "part of the answer cannot be stored or compared; pick the rest with --answer"
    if written.stale_read and changed is not None:
        # The answer rests on a read that missed a write. A write that differs is a change.
        status, outcome, changed = "blocked", None, written.differs or None
        reason = f"it reads back from {written.stale_read} what a replay may not write there"
    elif changed is False and writes.doubt and not condition.is_unmasked:
        status, outcome, changed, reason = "failed", None, None, writes.doubt
    return Turn(
        baseline=baseline,
        condition=condition,
        played=played,
        status=status,
        reason=valid_unicode(reason),
        recorded=recorded,
        outcome=outcome,
        changed=changed,
        differs_in_figures=written.by_figures_alone,
    )


def compared_crossings(
    recording: Recording, played: PlayedTurn, settings: ReplaySettings
) -> list[Span]:
    """The known clients' reads and writes that count towards the turn's outcome."""
    return [s for s in all_spans(recording, played) if way_of(s) and settings.compares(s)]


def note_service(budget: Budget, recording: Recording, played: PlayedTurn) -> None:
    """Tell the budget whether the model's service answered this turn's new calls."""
    made = _really_made(played)
    outage = unrecovered_outage(made)
    # A 400 may be the mask's doing, and then the other masks can still be tried.
    is_clear = not (outage.error or "").startswith("HTTP 400") if outage else not played.stopped
    if any(span.kind == "model" for span in made) and is_clear:
        is_down = outage is not None and outage.kind == "model"
        budget.note_service(_not_answering(recording, outage) if outage and is_down else None)


def _really_made(played: PlayedTurn) -> list[Span]:
    """The outside calls that really ran, and were not served or withheld."""
    return [s for s in played.spans if s.kind in OUTSIDE_KINDS and s.source in ("new", "ran")]


def _shown(recording: Recording, error: str | None) -> str:
    """A replay's error as a report may quote it."""
    return ReplayRedaction.of_traces([recording.root]).error(error)


def _not_answering(recording: Recording, outage: Span) -> str:
    """The message for a call that failed because its service is down."""
    return f"{outage.name} is not answering ({_shown(recording, outage.error)})"


def _status(recording: Recording, condition: Condition, played: PlayedTurn) -> tuple[Status, str]:
    """How the replay ended and, unless that is "ok", why."""
    made, stopped = _really_made(played), played.stopped
    if outage := unrecovered_outage(made):
        return "failed", _not_answering(recording, outage)
    if stopped and condition.is_unmasked and stopped[0] == "budget" and played.missed:
        may_quote = ReplayRedaction.of_traces([recording.root]).is_complete
        return "failed", misses.explain(played.missed, recording) if may_quote else stopped[1]
    if stopped:
        return stopped
    # Whether the service is down or the mask gave it nonsense, nobody can tell from here.
    answered = {(span.name, span.input) for span in made if span.error is None}
    replaced = fell_back(made)
    for span in (span for span in made if span.span_id not in replaced):
        is_checked = way_of(span) and condition.is_unmasked  # against the recorded answer
        has_raised = Attribute.RAISED in span.attributes and not is_checked
        if has_raised and (span.name, span.input) not in answered:
            return "failed", f"a new call of {span.name} raised {_shown(recording, span.error)}"
    if played.error is not None:
        return "raised", f"the app raised {_shown(recording, played.error)[:240]}"
    return "ok", ""


def _outcome(recording: Recording, played: PlayedTurn, settings: ReplaySettings) -> Outcome:
    """The replay's outcome, counting the side effects recorded inside the calls it was served."""
    root = next(span for span in played.spans if span.role == "root")
    effects = [span for span in played.spans if span.side_effects and not way_of(span)]
    for served in played.served:
        effects += recording.outermost(recording.by_id[served], settings.has_side_effects)
    return Outcome.of(root, effects, all_spans(recording, played), recording.keys, settings)
