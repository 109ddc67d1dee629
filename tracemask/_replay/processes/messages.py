"""What an audit and its hosts tell each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tracemask._replay.jobs import Job
from tracemask._replay.settings import ReplaySettings
from tracemask_collector.errors import UsageError


@dataclass(frozen=True)
class Remote:
    """The address of a Dask scheduler, and the name of the app to run on its workers."""

    scheduler: str
    target: str
    """The name by which workers load the app."""

    def __post_init__(self) -> None:
        if not isinstance(self.scheduler, str):
            raise UsageError("scheduler should be an address, such as tcp://127.0.0.1:8786.")


@dataclass(frozen=True)
class Setup:
    """What a host needs in order to load the app."""

    target: str
    folder: str
    import_path: Sequence[str]
    """With `folder`, where the audit found the app. A worker without its own copy looks there."""
    environment: Mapping[str, str]
    settings: ReplaySettings
    """Without the user's functions, which stay with the audit."""
    audit_paraphrases: bool
    is_cold: bool
    """Nothing is replayed but what is asked for, and importing the app may not act outside."""
    copies: Mapping[str, str] = field(default_factory=dict)
    """By the real path of a file of the app, an edited copy to read in its place."""


@dataclass(frozen=True)
class Assignment:
    """A job for a host, with the state of the session that sends it."""

    job: Job
    corpus: str = ""
    """The same among jobs that may share what a host learns about their traces."""
    outage: str | None = None
    """Why the model's service is taken to be down."""
