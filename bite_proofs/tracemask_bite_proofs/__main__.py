"""The command that runs the named adapters' bite-proofs and writes the results to a JSON file.

It is a process of its own, so that sabotage never touches an app's runs.
"""

from __future__ import annotations

import json
import os
import sys
import time
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from tracemask._tracing.patching import adapters
from tracemask._tracing.patching.seams import Seam
from tracemask_bite_proofs.bench import Bench, Probe, ProofFailure, bench


def prove(adapter: str, on: Bench) -> dict[str, Any]:
    started = time.perf_counter()
    patches = adapters.install()
    failures: list[str] = []
    probes: list[Probe] = []
    try:
        for entry in entry_points(group="tracemask.bite_proofs", name=adapter):
            probes += entry.load()()
    except Exception as error:
        failures.append(f"its probes did not load: {error!r}")
    if not probes and not failures:
        failures.append("it has no bite-proof")
    seams = adapters.adapters()[adapter].seams
    needed = {seam.name for seam in seams if seam.applies}
    for_others = {seam.name for seam in seams} - needed
    probes = [probe for probe in probes if not (probe.seams and for_others >= set(probe.seams))]
    for probe in probes:
        try:
            probe.check(on)
        except Exception as error:
            why = str(error) if isinstance(error, ProofFailure) else repr(error)
            failures.append(f"{probe.name} ({', '.join(probe.seams)}): {why}")
    covered = {name for probe in probes for name in probe.seams}
    unproved = [
        f"no probe covers the seam {seam.name}"
        for seam in seams
        if probes and seam.name in needed - covered and not seam.only_permits and _is_in_use(seam)
    ]
    moved = [f"the seam {name} has moved" for name in patches.moved.get(adapter, ())]
    return {
        "adapter": adapter,
        "probes": len(probes),
        "failures": moved + failures + unproved,
        "seconds": time.perf_counter() - started,
    }


def _is_in_use(seam: Seam) -> bool:
    return seam.module.partition(".")[0] in sys.modules


def main(output: str, *names: str) -> None:
    with bench() as shared:
        results = [prove(name, shared) for name in names]
    Path(output).write_text(json.dumps(results), encoding="utf-8")
    os._exit(0)  # frameworks leave threads behind that would hold up the exit


if __name__ == "__main__":
    main(*sys.argv[1:])
