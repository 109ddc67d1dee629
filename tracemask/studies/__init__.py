"""Three ablation studies beside the audit: of findings, of checks and of modes.

See docs/studies.md.

Findings: `joint_only` is sought in up to 200 cases, and past 10 agents `smallest_panel` may not be
the very fewest. With `expected`, each agent is also called protective or harmful. `decide` must not
change the findings.

Checks: where a case has `expect`, only those checks count as catching it. Each run gets a fresh
copy of its input. If that is a folder's path, it gets a copy of the folder, up to 10,000 entries.
The path must lie inside the catalog's folder, or be absolute and at least two levels deep, so that
`/etc` and `../..` stay text.

Modes: phrases match as whole words in any case. A run's score is the weighted mean, on a scale of 0
to 1, less a quarter for each critical phrase that it lacks. A failed run has no score, which is not
0. Two saved studies are compared only if the same scorer judged both. The report warns of a gain
within noise, and of under 100 cases.
"""

from tracemask.studies._checks.results import ChecksStudy
from tracemask.studies._checks.study import checks
from tracemask.studies._findings.results import FindingsStudy
from tracemask.studies._findings.sources import stored
from tracemask.studies._findings.study import findings
from tracemask.studies._modes.results import ModesStudy
from tracemask.studies._modes.runs import Masked
from tracemask.studies._modes.study import modes

__all__ = [
    "ChecksStudy",
    "FindingsStudy",
    "Masked",
    "ModesStudy",
    "checks",
    "findings",
    "modes",
    "stored",
]
