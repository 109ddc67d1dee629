"""The bite-proof of the LlamaIndex adapter."""

from __future__ import annotations

from collections.abc import Iterator

from tracemask_bite_proofs import Probe


def probes() -> Iterator[Probe]:
    from tracemask_bite_proofs.llamaindex import components, flows, storage

    yield from components.probes()
    yield from flows.probes()
    yield from storage.probes()
