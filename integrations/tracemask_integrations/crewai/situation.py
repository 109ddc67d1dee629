"""What the active run is doing here."""

from __future__ import annotations

from tracemask.adapter import Call, current_frame, intercept


def is_being_masked() -> bool:
    """Whether this is inside a component whose output will be replaced when it ends."""
    frame = current_frame()
    around = [frame, *frame.ancestors()] if frame else []
    return any(each.rewrite is not None and not each.span.end_ns for each in around)


def effect(name: str, arguments: object) -> Call:
    """A write that a replay compares with the recorded one and does not make."""
    return Call(name, "tool", arguments, side_effects=True, plumbing=True, adapter="crewai")


def count_as_outcome(name: str, value: object) -> None:
    """For what is handed to code of the app's whose effects nobody can see."""
    intercept(effect(name, value), lambda: None)
