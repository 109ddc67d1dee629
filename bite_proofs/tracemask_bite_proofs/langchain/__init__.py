"""The bite-proof of the LangChain adapter. LangGraph's part runs only where it is installed."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.util import find_spec

from tracemask_bite_proofs import Probe


def probes() -> Iterator[Probe]:
    from tracemask_bite_proofs.langchain import components, memory

    yield from components.probes()
    yield from memory.probes()
    if find_spec("langgraph"):
        from tracemask_bite_proofs.langchain import graphs, persistence

        yield from graphs.probes()
        yield from persistence.probes()
