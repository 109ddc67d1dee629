"""The options of `trim`."""

from __future__ import annotations

from dataclasses import dataclass

from tracemask._options import Names, option
from tracemask._sessions.settings import SearchSettings


@dataclass(frozen=True, kw_only=True)
class TrimSettings(SearchSettings):
    """The settings of `trim`: the shared ones, and the models to try."""

    models: Names = option(
        (),
        "names",
        "Cheaper models to try at each step, or auto for a few of the same provider.",
        see="trim.md",
    )
