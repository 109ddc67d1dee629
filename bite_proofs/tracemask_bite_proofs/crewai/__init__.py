"""The bite-proof of the CrewAI adapter."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator

from tracemask_bite_proofs import Probe

_storage = tempfile.TemporaryDirectory(prefix="tracemask-crewai-")


def probes() -> Iterator[Probe]:
    os.environ["CREWAI_STORAGE_DIR"] = _storage.name  # a kickoff overwrites the user's last one
    from tracemask_bite_proofs.crewai import components, effects, memories

    yield from components.probes()
    yield from effects.probes()
    yield from memories.probes()
