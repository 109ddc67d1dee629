"""Bite-proofs: sabotage tests that an adapter must pass before its verdicts count.

The names here are the kit for writing one. See docs/adapters.md.
"""

from tracemask_bite_proofs.bench import (
    CANARY,
    Bench,
    Probe,
    ProofFailure,
    bites,
    edits,
    enters,
    holds,
    isolates,
)
from tracemask_bite_proofs.scripted import ApiError, Reply, Request, ScriptedModel, ToolCall

__all__ = [
    "CANARY",
    "ApiError",
    "Bench",
    "Probe",
    "ProofFailure",
    "Reply",
    "Request",
    "ScriptedModel",
    "ToolCall",
    "bites",
    "edits",
    "enters",
    "holds",
    "isolates",
]
