"""The options of `trim`."""

from __future__ import annotations

import os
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
    plan: str | os.PathLike[str] | None = option(
        None,
        str,
        "Write the file that `tracemask.apply` reads.",
        metavar="FILE",
        see="shipping.md",
        in_file=False,
    )
    diff: str | os.PathLike[str] | None = option(
        None,
        str,
        "Write the proved edits as a patch for `git apply`.",
        metavar="FILE",
        see="shipping.md",
        in_file=False,
    )
