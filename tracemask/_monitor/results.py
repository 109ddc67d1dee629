"""The models of a round's results. The store's history and the webhook's body are these, dumped."""

from __future__ import annotations

import os
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from tracemask._report.results import WASTE, Verdict


class Ruling(BaseModel):
    """A conclusive verdict, from the last round that gave it."""

    verdict: Verdict
    reason: str
    changed: int
    tried: int
    version: str | None
    given: datetime
    may_be_a_guard: bool = False
    """If so it must stay, and its cost is no part of the dead share."""


class Standing(BaseModel):
    """The monitor's record of one component, which is handed on from version to version."""

    name: str
    verdict: Verdict = "inconclusive"
    """The ruling's, if that is of this version and within the window."""
    ruling: Ruling | None = None
    latest: Verdict | None = None
    """What this round's audit said. None: the component is in none of its traces."""
    tried: int = 0
    calls: int = 0
    """Model calls that have bought evidence on it since its ruling."""
    challenged: datetime | None = None
    """Since when rounds have found that it matters less than the ruling says."""
    reversals: int = 0
    """How often it proved to matter more, with no deploy to explain that."""


class Share(BaseModel):
    """The part of the window's cost that goes to dead components."""

    value: float
    error: float
    """The standard error."""
    measure: str
    dead: list[str]
    version: str | None


class Billed(BaseModel):
    """One side of a receipt."""

    conversations: int
    runs: int
    dollars: float | None
    """Of a run, on average. None: a price or a usage is unknown."""
    estimated: bool


class Receipt(BaseModel):
    """What a run was billed without and with a plan, or in the last version and in this one."""

    before: Billed
    after: Billed
    saving: float | None = None
    """A share of the bill. It is given only with its interval."""
    interval: tuple[float, float] | None = None
    plan: str | None = None
    promised: float | None = None
    previous_version: str | None = None
    """Set in place of the plan, if the sides were not drawn by lot."""


class Evidence(BaseModel):
    """What all the replays of a plan on its holdout show."""

    plan: str
    promised: float
    conversations: int
    """Those that the bound rests on. An alarm starts the count again."""
    bound: float
    """The share of conversations that it harms is under this."""
    margin: float
    is_harmful: bool
    alarms: int
    warnings: list[str]


AlertKind = Literal["verdict", "dead_share", "harm", "receipt"]


class Alert(BaseModel):
    """A notice of a changed verdict or dead share, of a plan's harm, or of a receipt."""

    id: str = Field(default_factory=lambda: os.urandom(8).hex())
    created: datetime
    app: str
    kind: AlertKind
    component: str | None = None
    before: Verdict | float | None
    after: Verdict | float
    version: str | None
    previous_version: str | None
    """The version of which `before` was true."""
    audit_id: str
    text: str
    receipt: Receipt | None = None
    evidence: Evidence | None = None


class Round(BaseModel):
    """The result of one round of the monitor: its audit, standings, dead share and alerts."""

    audit_id: str
    created: datetime
    app: str
    version: str | None
    traces: int
    problems: list[str]
    """Why the audit is invalid. Such a round changes no ruling."""
    new_model_calls: int
    dollars_spent: float | None = None
    estimated: bool = False
    """Some of the tokens spent were judged from the length of the text."""
    follows_a_deploy: bool = False
    """An earlier version was monitored, so even a component's first verdict is news."""
    standings: list[Standing] = Field(default_factory=list)
    share: Share | None = None
    announced_share: Share | None = None
    """What the next round's share is compared with."""
    receipt: Receipt | None = None
    evidence: Evidence | None = None
    alerts: list[Alert] = Field(default_factory=list)

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {standing.name: standing.verdict for standing in self.standings if standing.latest}

    @property
    def guards(self) -> list[str]:
        """The components whose verdict is dead or redundant, but which may be guards."""
        waste = (each for each in self.standings if each.latest and each.verdict in WASTE)
        return [each.name for each in waste if each.ruling and each.ruling.may_be_a_guard]


def titled(app: str, version: str | None) -> str:
    return app if version is None else f"{app} {version}"
