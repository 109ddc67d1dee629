"""The parts of what `trim` and `verify` found."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from tracemask._report.results import Verdict

CutKind = Literal[
    "remove", "skip", "defer", "items", "rounds", "model", "effort", "section", "tool",
    "cache", "move", "brief", "clip",
]  # fmt: skip


class Answers(BaseModel):
    """The app's answers to one input, before and after an edit."""

    trace_id: str
    input: str
    before: str
    after: str
    difference: str = ""
    """Why the new one is worse, if it is."""


class Change(BaseModel):
    """An edit to the app, and where to make it."""

    kind: CutKind
    component: str
    location: str | None
    edit: str
    """In a sentence."""
    keep: int | None = None
    model: str | None = None
    effort: str | None = None
    text: str | None = None
    tool: str | None = None
    hunk: str | None = None
    """With `--diff`, the edit to the source that was proved to make it, as a patch."""
    replay: str | None = None
    """The command that replays one trace with this cut alone."""


class ReportedCut(Change):
    """An edit that showed no harm, with what it saves."""

    saving: float
    """A share of the whole bill, from 0 to 1."""
    dollars_per_thousand: float | None
    seconds_per_run: float
    read_first: bool
    why_read_first: str | None = None
    example: Answers | None = None


class FailedCut(Change):
    """An edit that must not be made, and why."""

    why: str
    example: Answers | None = None


class StepCost(BaseModel):
    """One component's share of the bill, and how much of that the plan saves."""

    name: str
    parent: str | None
    location: str | None
    verdict: Verdict | None
    """Where an audit that calls no model reaches one."""
    share: float
    """Of the bill before any cut, with all that is inside it."""
    saving: float
    """The part of `share` that the plan's cuts save, wherever they are made."""


class SenseResult(BaseModel):
    """How often one criterion marked only the new answer, and how often only the old one."""

    sense: str
    odd_after: int
    odd_before: int
    excess: float
    bound: float | None


class AgreementResult(BaseModel):
    """The result of comparing the new answers with the app's own."""

    model_config = ConfigDict(extra="allow")  # a stored result keeps all that it was saved with

    verdict: Literal["same", "different", "unclear"]
    inputs: int
    margin: float
    bound: float
    """The share of inputs that may be harmed, at most."""
    senses: list[SenseResult]
    different_in: list[str] = Field(default_factory=list)
    is_sure: bool = False
    """It is `different` because of an answer that was worse every time."""
    more_inputs: int | None = None
    """That `same` would take, if any number would do."""
    remedy: str | None = None
    """For `unclear`: what is likeliest to settle it."""
    method: str | None = None
    """Which fields were compared in which way."""
