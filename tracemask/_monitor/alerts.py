"""Building the alerts that say what changed from one round to the next."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tracemask._monitor import sentences
from tracemask._monitor.results import Alert, Receipt, Round, Share, Standing, titled
from tracemask._report.wording import listing


def about_verdicts(before: Sequence[Standing], round: Round) -> Iterator[Alert]:
    rulings = {standing.name: standing.ruling for standing in before}
    for standing in round.standings:
        old, new = rulings.get(standing.name), standing.ruling
        if new is None:
            continue
        if old and old.verdict != new.verdict:
            change = f"was {old.verdict}{_under(old.version, round)} and is now {new.verdict}"
        elif not old and round.follows_a_deploy and new.verdict != "live":
            change = f"had no verdict and is now {new.verdict}"
        else:
            continue
        yield _alert(
            round,
            f"{standing.name} {change}: {new.reason}",
            kind="verdict",
            component=standing.name,
            before=old and old.verdict,
            after=new.verdict,
            previous_version=old and old.version,
        )


def about_the_share(old: Share, new: Share, round: Round) -> Alert:
    change = f"was {old.value:.0%}{_under(old.version, round)} and is now {new.value:.0%}"
    dead = [name for name in new.dead if name in round.verdicts]
    return _alert(
        round,
        f"the dead share of {new.measure} {change}" + (f", spent on {listing(dead)}" * bool(dead)),
        kind="dead_share",
        before=old.value,
        after=new.value,
        previous_version=old.version,
    )


def about_harm(round: Round, earlier: Sequence[Alert]) -> Iterator[Alert]:
    """Yield an alert if the plan's alarm has rung more often than the `earlier` ones told."""
    if (now := round.evidence) and now.is_harmful:
        told = (alert.evidence for alert in earlier if alert.evidence)
        if (now.plan, now.promised, now.alarms) not in {
            (e.plan, e.promised, e.alarms) for e in told
        }:
            yield _about_the_plan(round, "harm", sentences.about_evidence(now), now.margin / 2)


def about_the_receipt(round: Round, earlier: Sequence[Alert]) -> Iterator[Alert]:
    """Yield a comparison's first saving, and another each time that its interval has halved."""

    def subject(receipt: Receipt, version: str | None) -> object:
        return receipt.plan, receipt.promised, receipt.previous_version and version

    def width(receipt: Receipt) -> float:
        return receipt.interval[1] - receipt.interval[0] if receipt.interval else 0

    if (now := round.receipt) and now.saving is not None:
        own = subject(now, round.version)
        told = (a.receipt for a in earlier if a.receipt and subject(a.receipt, a.version) == own)
        if all(width(now) < width(each) / 2 for each in told):
            yield _about_the_plan(round, "receipt", sentences.about_receipt(now), now.saving)


def _about_the_plan(round: Round, kind: str, text: str, figure: float) -> Alert:
    return _alert(
        round,
        text.removesuffix("."),
        kind=kind,
        before=None,
        after=figure,
        previous_version=round.receipt and round.receipt.previous_version,
        receipt=round.receipt,
        evidence=round.evidence,
    )


def _under(version: str | None, round: Round) -> str:
    return "" if version == round.version else f" in {version or 'the last version'}"


def _alert(round: Round, text: str, **fields: Any) -> Alert:
    return Alert(
        created=round.created,
        app=round.app,
        version=round.version,
        audit_id=round.audit_id,
        text=f"{titled(round.app, round.version)}: {text}.",
        **fields,
    )
